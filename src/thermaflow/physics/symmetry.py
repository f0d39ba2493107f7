"""Space-group symmetry: standard cells, and the strains and displacements that keep it.

Atoms that differ in mass or magnetic moment are distinct, so a magnetic order keeps its cell.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import spglib
from ase import Atoms

from thermaflow.errors import CalculationError, InputError
from thermaflow.material import moved
from thermaflow.physics.cell import Cell, as_cell

EXACT = 1e-5  # Å; for cells that are already symmetrised
POSITION_TOLERANCE = 1e-3  # Å; for cells from files

VOIGT_PAIRS = ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1))


def _unit_strains() -> np.ndarray:
    strains = np.zeros((6, 3, 3))
    for strain, (i, j) in zip(strains, VOIGT_PAIRS, strict=True):
        strain[i, j] = strain[j, i] = 1.0 if i == j else np.sqrt(0.5)
    return strains


UNIT_STRAINS = _unit_strains()  # an orthonormal basis of the symmetric tensors, in Voigt order


class NoSymmetryError(InputError, CalculationError):
    """spglib cannot make sense of a cell, whether the user gave it or a relaxation reached it."""


@dataclass(frozen=True)
class Symmetry:
    """Operations of a cell's space group, several for each rotation if it is not primitive."""

    cell: Cell
    turns: np.ndarray  # (operations, 3, 3), integer, acting on fractional positions
    translations: np.ndarray  # (operations, 3)
    tolerance: float  # Å
    number: int = 0
    symbol: str = ""
    reversals: np.ndarray | bool = False  # (operations,), whether time is reversed too

    @classmethod
    def of(cls, cell: Cell, tolerance: float = POSITION_TOLERANCE) -> "Symmetry":
        found = ask_spglib(spglib.get_symmetry_dataset, cell, symprec=tolerance)
        operations = found.rotations.astype(np.int64), found.translations
        return cls(cell, *operations, tolerance, int(found.number), found.international)

    def __len__(self) -> int:
        return len(self.turns)

    def subset(self, keep: np.ndarray) -> "Symmetry":
        chosen = {"turns": self.turns[keep], "translations": self.translations[keep]}
        return replace(self, **chosen, reversals=self.signs[keep] < 0)

    @property
    def signs(self) -> np.ndarray:
        return np.where(self.reversals, -1.0, np.ones(len(self)))

    @cached_property
    def rotations(self) -> np.ndarray:
        """(operations, 3, 3), Cartesian, acting on displacements."""
        return self.cell.lattice.T @ self.turns @ np.linalg.inv(self.cell.lattice.T)

    @cached_property
    def exact_rotations(self) -> np.ndarray:
        """The same, exactly orthogonal even if the lattice is given to few digits."""
        metric = self.cell.lattice @ self.cell.lattice.T
        exact = np.linalg.cholesky((self.turns.mT @ metric @ self.turns).mean(axis=0))
        lattice = exact @ np.linalg.solve(np.linalg.cholesky(metric), self.cell.lattice)
        return lattice.T @ self.turns @ np.linalg.inv(lattice.T)

    @cached_property
    def on_wavevectors(self) -> np.ndarray:
        """(operations, 3, 3), Cartesian, acting on wavevectors and group velocities."""
        return np.ascontiguousarray(self.signs[:, None, None] * np.linalg.inv(self.rotations).mT)

    @cached_property
    def images(self) -> np.ndarray:
        """(operations, atoms), the atom that each atom becomes."""
        return np.array([self.cell.locate(each)[0] for each in self._moved()])

    @cached_property
    def shifts(self) -> np.ndarray:
        """(operations, atoms, 3), the integer lattice vector of that atom's cell."""
        return np.rint(self._moved() - self.cell.positions[self.images]).astype(np.int64)

    def _moved(self) -> np.ndarray:
        return self.cell.positions @ self.turns.mT + self.translations[:, None]

    def average(self, tensors: np.ndarray) -> np.ndarray:
        """The part of the crystal's `tensors` (..., 3, 3) that every operation leaves alone."""
        turns = self.on_wavevectors
        return np.tensordot(tensors, np.einsum("oai,obj->ijab", turns, turns) / len(turns))

    def average_on_atoms(self, tensors: np.ndarray) -> np.ndarray:
        """The same for a tensor on each atom, (atoms, 3, 3)."""
        rotations = self.exact_rotations[:, None]
        return (rotations.mT @ tensors[self.images] @ rotations).mean(axis=0)

    def strain_basis(self, keep_volume: bool) -> np.ndarray:
        """Orthonormal strains that keep the symmetry: (strains, 3, 3)."""
        projector = strain_rotations(self.rotations).mean(axis=0)
        if keep_volume:
            projector[:3, :3] -= 1 / 3
        return np.einsum("ak,aij->kij", _range_of(projector), UNIT_STRAINS)

    def displacement_basis(self) -> np.ndarray:
        """Orthonormal displacements that keep the symmetry and the centre: (modes, atoms, 3)."""
        count = self.images.shape[1]
        projector = np.zeros((count, 3, count, 3))
        for rotation, images in zip(self.rotations, self.images, strict=True):
            projector[images, :, np.arange(count), :] += rotation / len(self.rotations)
        projector -= self.rotations.mean(axis=0)[None, :, None, :] / count
        return _range_of(projector.reshape(3 * count, -1)).T.reshape(-1, count, 3)


def strain_rotations(rotations: np.ndarray) -> np.ndarray:
    """How each acts on the components along UNIT_STRAINS: (rotations, 6, 6)."""
    turned = rotations[:, None] @ UNIT_STRAINS @ rotations[:, None].swapaxes(2, 3)
    return np.einsum("aij,obij->oab", UNIT_STRAINS, turned)


def find_symmetry(atoms: Atoms, tolerance: float = EXACT) -> Symmetry:
    return Symmetry.of(as_cell(atoms), tolerance)


def standard_primitive(atoms: Atoms, tolerance: float) -> Atoms:
    """The symmetrised primitive cell in spglib's standard orientation, sorted by element."""
    cell = as_cell(atoms)
    lattice, fractional, kinds = ask_spglib(
        spglib.standardize_cell, cell, to_primitive=True, symprec=tolerance
    )
    order = np.argsort(kinds, kind="stable")
    alike = (kinds[order, None] == cell.kinds).argmax(axis=1)
    return moved(atoms[alike], lattice, fractional[order] @ lattice)


def ask_spglib(function: Any, cell: Cell, **options: Any) -> Any:
    """The answer is shared with later calls for the same cell, so leave it as it is."""
    rows = (tuple(map(tuple, each.tolist())) for each in (cell.lattice, cell.positions))
    if (found := _asked(function, (*rows, tuple(cell.kinds.tolist())), **options)) is None:
        raise NoSymmetryError("the symmetry of the cell cannot be found; do two atoms overlap?")
    return found


@lru_cache(maxsize=16)
def _asked(function: Any, cell: tuple, **options: Any) -> Any:
    return function(cell, **options)


def _range_of(projector: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh((projector + projector.T) / 2)
    return vectors[:, values > 0.5]
