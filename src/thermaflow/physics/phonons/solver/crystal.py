"""The primitive cell of a set of force constants, and the symmetry that they really have."""

from dataclasses import replace
from typing import Any

import numpy as np
import spglib

from thermaflow.physics.phonons.force_constants import Cell, ForceConstants, Tensors
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.lattices import reciprocal_basis, reduced_basis
from thermaflow.physics.symmetry import POSITION_TOLERANCE, Symmetry, ask_spglib

# Of the largest dynamical-matrix element. Constants that break a symmetry by more do not have it.
SYMMETRY_TOLERANCE = 1e-3
GENERAL_POINT = np.array([[0.137, 0.291, 0.413]])


def primitive_cell(cell: Cell) -> tuple[Cell, np.ndarray]:
    """The primitive cell with the shortest vectors, and which of its atoms each given atom is."""
    options = {"to_primitive": True, "no_idealize": True, "symprec": POSITION_TOLERANCE}
    found = ask_spglib(spglib.standardize_cell, cell, **options)
    multiple = np.rint(cell.lattice @ np.linalg.inv(found[0]))
    return _in_lattice(cell, np.linalg.solve(multiple, cell.lattice))


def to_primitive(constants: ForceConstants) -> ForceConstants:
    """The same constants in the smallest cell that they repeat with, not rotated."""
    cell, sites = primitive_cell(constants.cell)
    if not _repeats(constants, cell, sites):
        cell, sites = _in_lattice(constants.cell, constants.cell.lattice)
    kept = np.unique(sites, return_index=True)[1]
    orders: dict[str, Any] = {
        name: _moved(tensors[np.isin(tensors.atoms[:, 0], kept)], constants.cell, cell, sites)
        for name, tensors in constants.orders.items()
    }
    born = constants.born and replace(constants.born, charges=constants.born.charges[kept])
    return replace(constants, cell=cell, born=born, **orders)


def operations_of(matrix: DynamicalMatrix) -> Symmetry:
    """The operations that the phonons obey, the identity first.

    Constants from a lopsided supercell or a magnetic state have fewer than their cell.
    """
    group = Symmetry.of(matrix.cell)
    point = GENERAL_POINT[0] @ reciprocal_basis(matrix.cell.lattice)
    images = group.on_wavevectors @ point
    matrices = matrix.matrices(np.vstack([point, images]))[:, 0]
    moves = np.einsum(
        "oab,oij,oa->obiaj",
        np.eye(len(matrix.masses))[group.images],
        group.rotations,
        np.exp(-1j * np.vecdot(group.shifts @ matrix.cell.lattice, images[:, None])),
    ).reshape(matrices[1:].shape)
    change = np.abs(moves @ matrices[0] @ moves.conj().mT - matrices[1:]).max(axis=(1, 2))
    change /= np.abs(matrices[0]).max()
    tolerance = SYMMETRY_TOLERANCE
    change[change < 1e-9] = 0
    while not _is_closed(group.rotations[change <= tolerance]):
        tolerance = change[change <= tolerance].max() / 2
    group = group.subset(np.tile(np.flatnonzero(change <= tolerance), 2))
    group = replace(group, reversals=np.repeat([False, True], len(group) // 2))
    on_lattice = matrix.cell.lattice @ group.on_wavevectors @ np.linalg.inv(matrix.cell.lattice)
    _, distinct = np.unique(np.rint(on_lattice).astype(int), axis=0, return_index=True)
    nearest_identity = np.argsort(
        -np.trace(on_lattice[distinct], axis1=1, axis2=2).round(), kind="stable"
    )
    return group.subset(distinct[nearest_identity])


def _is_closed(rotations: np.ndarray) -> bool:
    products = (rotations[:, None] @ rotations).reshape(-1, 9)
    return bool(np.all((products @ rotations.reshape(-1, 9).T).max(axis=1) > 2.9))


def _in_lattice(cell: Cell, lattice: np.ndarray) -> tuple[Cell, np.ndarray]:
    lattice = reduced_basis(lattice)
    positions = cell.positions @ cell.lattice @ np.linalg.inv(lattice)
    offsets = positions[:, None] - positions
    same = np.linalg.norm((offsets - np.rint(offsets)) @ lattice, axis=2) < 0.1
    kept, sites = np.unique(same.argmax(axis=1), return_inverse=True)
    own = {name: each[kept] for name, each in cell.site_arrays.items() if each is not None}
    return Cell(lattice, positions[kept] % 1, cell.numbers[kept], **own), sites


def _moved(tensors: Tensors, given: Cell, cell: Cell, sites: np.ndarray) -> Tensors:
    """Constants of the `given` cell, in the smaller `cell`."""
    multiple = np.rint(given.lattice @ np.linalg.inv(cell.lattice)).astype(int)
    homes = np.rint(given.positions @ multiple - cell.positions[sites]).astype(int)
    shifts = tensors.shifts @ multiple + homes[tensors.atoms]
    return Tensors(sites[tensors.atoms], shifts, tensors.blocks)


def _repeats(constants: ForceConstants, cell: Cell, sites: np.ndarray) -> bool:
    """Whether the pairs are the same in every copy of the smaller `cell`."""
    pairs, copies = constants.pairs, len(sites) // len(cell.numbers)
    if copies == 1:
        return True
    _, which = np.unique(_moved(pairs, constants.cell, cell, sites).keys(), return_inverse=True)
    means = np.zeros_like(pairs.blocks)
    np.add.at(means, which, pairs.blocks / copies)
    largest = np.abs(pairs.blocks).max()
    return bool(np.abs(pairs.blocks - means[which]).max() <= SYMMETRY_TOLERANCE * largest)
