"""A relaxed parent in its alloy's axes, origin and order of sites.

Each parent is reduced to its own standard cell, which may be turned, shifted or smaller.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.linalg import polar

from thermaflow.errors import UnstableError
from thermaflow.physics.cell import Cell
from thermaflow.physics.phonons.force_constants import BornCharges, Tensors

# How far a parent's shape may lie from the alloy's: in length, in degrees, and in position over
# the spacing of atoms.
LENGTH, ANGLE, POSITION = 0.15, 10, 0.3


@dataclass(frozen=True)
class Alignment:
    relaxed: Cell  # the parent's own cell
    frame: Cell
    matrix: np.ndarray  # (3, 3), the frame's lattice vectors in terms of the parent's
    origin: np.ndarray  # (3,), of the parent's cell, in fractions of the frame
    rotation: np.ndarray  # (3, 3), from the parent's axes to the frame's
    atoms: np.ndarray  # (sites,), the parent's atom on each site of the frame
    shifts: np.ndarray  # (sites, 3), and its lattice vector

    def cell(self, own: Cell | None = None) -> Cell:
        """The parent's cell, at rest or as heat has strained it."""
        own = own or self.relaxed
        positions = self._fractions(own.positions[self.atoms] + self.shifts)
        return self.frame.reshaped(self.matrix @ own.lattice @ self.rotation.T, positions)

    def turned(self, blocks: np.ndarray) -> np.ndarray:
        """A stack of Cartesian tensors of any rank."""
        for _ in range(blocks.ndim - 1):
            blocks = np.tensordot(blocks, self.rotation, (1, 1))
        return blocks

    def tensors(self, own: Tensors) -> Tensors:
        sites, rows = np.nonzero(self.atoms[:, None] == own.atoms[:, 0])
        places = self.relaxed.positions[own.atoms[rows]] + own.shifts[rows]
        atoms, shifts, _ = self.cell().locate(
            self._fractions(places + self.shifts[sites, None]).reshape(-1, 3)
        )
        return Tensors(
            atoms.reshape(len(rows), -1),
            shifts.reshape(places.shape),
            self.turned(own.blocks[rows]),
        )

    def born(self, own: BornCharges) -> BornCharges:
        charges, dielectric = (
            self.turned(own.charges[self.atoms]),
            self.turned(own.dielectric[None]),
        )
        return replace(own, charges=charges, dielectric=dielectric[0])

    def _fractions(self, places: np.ndarray) -> np.ndarray:
        return places @ np.linalg.inv(self.matrix) + self.origin


def align(frame: Cell, relaxed: Cell) -> Alignment:
    """`frame` has the parent's elements. Raises UnstableError if the parent has left it."""
    found = _match(
        *((_rows(c.lattice), tuple(c.numbers), _rows(c.positions)) for c in (frame, relaxed))
    )
    if found is None:
        raise UnstableError("it relaxes away from the alloy's structure")
    matrix, origin = found[0], found[1]
    rotation, _ = polar(np.linalg.solve(frame.lattice, matrix @ relaxed.lattice), "left")
    atoms, shifts, _ = relaxed.locate((frame.positions - origin) @ matrix)
    return Alignment(relaxed, frame, matrix, origin, rotation, atoms, shifts)


def _rows(array: np.ndarray) -> tuple:
    return tuple(map(tuple, array.tolist()))


@lru_cache(maxsize=64)
def _match(frame: tuple, relaxed: tuple) -> tuple | None:
    from pymatgen.analysis.structure_matcher import StructureMatcher
    from pymatgen.core import Structure

    matcher = StructureMatcher(
        LENGTH, POSITION, ANGLE, primitive_cell=False, attempt_supercell=True
    )
    return matcher.get_transformation(Structure(*frame), Structure(*relaxed))
