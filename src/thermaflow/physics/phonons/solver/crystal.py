"""The primitive cell of a set of force constants, and the symmetry that they really have."""

from dataclasses import dataclass, replace

import numpy as np
import spglib

from thermaflow.errors import InputError
from thermaflow.physics.phonons.force_constants import Cell, ForceConstants, Pairs, Triplets
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.lattices import reciprocal_basis, reduced_basis

POSITION_TOLERANCE = 1e-3  # Å
# Of the largest dynamical-matrix element. Constants that break a symmetry by more do not have it.
SYMMETRY_TOLERANCE = 1e-3
GENERAL_POINT = np.array([[0.137, 0.291, 0.413]])


@dataclass(frozen=True)
class Operations:
    """Space-group operations, each also combined with time reversal where that is new."""

    rotations: np.ndarray  # (operations, 3, 3), Cartesian, acting on displacements
    signs: np.ndarray  # (operations,), −1 with time reversal
    targets: np.ndarray  # (operations, atoms), the atom that each atom becomes
    shifts: np.ndarray  # (operations, atoms, 3), the Cartesian lattice vector of its cell

    @property
    def on_wavevectors(self) -> np.ndarray:
        """(operations, 3, 3), acting on wavevectors and group velocities."""
        return self.signs[:, None, None] * np.linalg.inv(self.rotations).mT

    def subset(self, keep: np.ndarray) -> "Operations":
        return Operations(*(values[keep] for values in vars(self).values()))

    def average(self, tensors: np.ndarray) -> np.ndarray:
        """The part of `tensors` (..., 3, 3) that every operation leaves alone."""
        turns = self.on_wavevectors
        projector = np.einsum("oai,obj->ijab", turns, turns) / len(turns)
        return np.tensordot(tensors, projector)


def primitive_cell(cell: Cell) -> tuple[Cell, np.ndarray]:
    """The primitive cell with the shortest vectors, and which of its atoms each given atom is."""
    found = spglib.standardize_cell(
        _as_tuple(cell), to_primitive=True, no_idealize=True, symprec=POSITION_TOLERANCE
    )
    if found is None:
        raise InputError("the symmetry of the cell cannot be found; do two atoms overlap?")
    multiple = np.rint(cell.lattice @ np.linalg.inv(found[0]))
    return _in_lattice(cell, np.linalg.solve(multiple, cell.lattice))


def to_primitive(constants: ForceConstants) -> ForceConstants:
    """The same constants in the smallest cell that they repeat with, not rotated."""
    cell, sites = primitive_cell(constants.cell)
    if not _repeats(constants, cell, sites):
        cell, sites = _in_lattice(constants.cell, constants.cell.lattice)
    kept = np.unique(sites, return_index=True)[1]

    def moved(clusters: Pairs | Triplets) -> list[np.ndarray]:
        keep = np.isin(clusters.atoms[:, 0], kept)
        shifts = _shifts_in(cell, sites, constants.cell, clusters)
        return [sites[clusters.atoms[keep]], shifts[keep], clusters.blocks[keep]]

    born = constants.born and replace(constants.born, charges=constants.born.charges[kept])
    pairs, triplets = Pairs(*moved(constants.pairs)), Triplets(*moved(constants.triplets))
    return ForceConstants(cell, pairs, triplets, born)


def space_group(cell: Cell) -> Operations:
    """Every operation of the cell, several for each rotation if the cell is not primitive."""
    found = spglib.get_symmetry(_as_tuple(cell), symprec=POSITION_TOLERANCE)
    if found is None:
        raise InputError("the symmetry of the cell cannot be found; do two atoms overlap?")
    turns, moves = found["rotations"], found["translations"]
    offsets = (cell.positions @ turns.mT + moves[:, None])[:, :, None] - cell.positions
    targets = np.linalg.norm(offsets - np.rint(offsets), axis=3).argmin(axis=2)
    cells = np.rint(np.take_along_axis(offsets, targets[..., None, None], axis=2)[:, :, 0])
    rotations = cell.lattice.T @ turns @ np.linalg.inv(cell.lattice.T)
    return Operations(rotations, np.ones(len(turns)), targets, cells @ cell.lattice)


def operations_of(matrix: DynamicalMatrix) -> Operations:
    """The operations that the phonons obey, the identity first.

    Constants from a lopsided supercell or a magnetic state have fewer than their cell.
    """
    group = space_group(matrix.cell)
    point = GENERAL_POINT[0] @ reciprocal_basis(matrix.cell.lattice)
    images = group.on_wavevectors @ point
    matrices = matrix.matrices(np.vstack([point, images]))[:, 0]
    moves = np.einsum(
        "oab,oij,oa->obiaj",
        np.eye(len(matrix.masses))[group.targets],
        group.rotations,
        np.exp(-1j * np.vecdot(group.shifts, images[:, None])),
    ).reshape(matrices[1:].shape)
    change = np.abs(moves @ matrices[0] @ moves.conj().mT - matrices[1:]).max(axis=(1, 2))
    change /= np.abs(matrices[0]).max()
    tolerance = SYMMETRY_TOLERANCE
    change[change < 1e-9] = 0
    while not _is_closed(group.rotations[change <= tolerance]):
        tolerance = change[change <= tolerance].max() / 2
    group = group.subset(np.tile(np.flatnonzero(change <= tolerance), 2))
    group = replace(group, signs=np.repeat([1.0, -1.0], len(group.signs) // 2))
    on_lattice = matrix.cell.lattice @ group.on_wavevectors @ np.linalg.inv(matrix.cell.lattice)
    _, distinct = np.unique(np.rint(on_lattice).astype(int), axis=0, return_index=True)
    nearest_identity = np.argsort(
        -np.trace(on_lattice[distinct], axis1=1, axis2=2).round(), kind="stable"
    )
    return group.subset(distinct[nearest_identity])


def _is_closed(rotations: np.ndarray) -> bool:
    products = (rotations[:, None] @ rotations).reshape(-1, 9)
    return bool(np.all((products @ rotations.reshape(-1, 9).T).max(axis=1) > 2.9))


def _as_tuple(cell: Cell) -> tuple:
    return cell.lattice, cell.positions, cell.kinds


def _in_lattice(cell: Cell, lattice: np.ndarray) -> tuple[Cell, np.ndarray]:
    lattice = reduced_basis(lattice)
    positions = cell.positions @ cell.lattice @ np.linalg.inv(lattice)
    offsets = positions[:, None] - positions
    same = np.linalg.norm((offsets - np.rint(offsets)) @ lattice, axis=2) < 0.1
    kept, sites = np.unique(same.argmax(axis=1), return_inverse=True)
    own = (cell.masses, cell.moments, cell.variances)
    properties = (None if each is None else each[kept] for each in own)
    return Cell(lattice, positions[kept] % 1, cell.numbers[kept], *properties), sites


def _shifts_in(
    cell: Cell, sites: np.ndarray, given: Cell, clusters: Pairs | Triplets
) -> np.ndarray:
    """The lattice vectors of clusters of the `given` cell, in the smaller `cell`."""
    multiple = np.rint(given.lattice @ np.linalg.inv(cell.lattice)).astype(int)
    homes = np.rint(given.positions @ multiple - cell.positions[sites]).astype(int)
    steps = homes[clusters.atoms[:, 1:]] - homes[clusters.atoms[:, :1]]
    return clusters.shifts @ multiple + steps.reshape(clusters.shifts.shape)


def _repeats(constants: ForceConstants, cell: Cell, sites: np.ndarray) -> bool:
    """Whether the pairs are the same in every copy of the smaller `cell`."""
    pairs, copies = constants.pairs, len(sites) // len(cell.numbers)
    if copies == 1:
        return True
    keys = np.hstack([sites[pairs.atoms], _shifts_in(cell, sites, constants.cell, pairs)])
    _, which = np.unique(keys, axis=0, return_inverse=True)
    means = np.zeros_like(pairs.blocks)
    np.add.at(means, which, pairs.blocks / copies)
    largest = np.abs(pairs.blocks).max()
    return bool(np.abs(pairs.blocks - means[which]).max() <= SYMMETRY_TOLERANCE * largest)
