"""Force constants as arrays over a supercell's atoms, the form that phono3py and symfc use.

An array need not have a row for every atom: `homes` holds the atom that each row describes.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from thermaflow.errors import InputError
from thermaflow.physics.phonons.dipole import dipole_supercell_constants
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants, Tensors
from thermaflow.physics.phonons.lattices import NEIGHBOURS, reduced_basis
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell


@dataclass(frozen=True)
class SupercellConstants:
    """Arrays as a fit over a whole supercell gives them, the dipole part included."""

    supercell: Supercell
    homes: np.ndarray
    second: np.ndarray  # (homes, atoms, 3, 3), eV/Å²
    third: np.ndarray | None  # (homes, atoms, atoms, 3, 3, 3), eV/Å³

    def pairs(self, born: BornCharges | None) -> Tensors:
        return unfold_pairs(self.supercell, self.second, self.homes, born)

    def unfolded(self, born: BornCharges | None) -> ForceConstants:
        assert self.third is not None
        triplets = unfold(self.supercell, self.third, self.homes)
        return ForceConstants(self.supercell.unit, self.pairs(born), triplets, born)

    def harmonic_forces(self, displacements: np.ndarray) -> np.ndarray:
        """−Φu, in the shape of `displacements`: (configurations, atoms, 3)."""
        sites, forces = self.supercell, np.empty_like(displacements)
        for home in sites.homes:
            row = _row_of(sites, self.second, self.homes, home)
            for atom in np.flatnonzero(sites.atoms == sites.atoms[home]):
                shifts = sites.shifts + sites.shifts[home] - sites.shifts[atom]
                blocks = row[sites.index(sites.atoms, shifts)]
                forces[:, atom] = -np.tensordot(displacements, blocks, ([1, 2], [0, 2]))
        return forces


def fold(supercell: Supercell, constants: Tensors, homes: np.ndarray) -> np.ndarray:
    """Sum over periodic images: (homes, atoms, 3, 3) or (homes, atoms, atoms, 3, 3, 3)."""
    others, shifts = constants.order - 1, constants.shifts[:, 1:]
    dense = np.zeros((len(homes), *(len(supercell.atoms),) * others, *(3,) * (others + 1)))
    for row, home in zip(dense, homes, strict=True):
        ours = constants.atoms[:, 0] == supercell.atoms[home]
        indices = supercell.index(constants.atoms[ours, 1:], shifts[ours] + supercell.shifts[home])
        np.add.at(row, tuple(indices.T), constants.blocks[ours])
    return dense


def whole_pairs(supercell: Supercell, constants: ForceConstants, homes: np.ndarray) -> np.ndarray:
    """The second order with the dipole part that a polar crystal's pairs leave out."""
    dense = fold(supercell, constants.pairs, homes)
    if constants.born is not None:
        dense += dipole_supercell_constants(supercell.unit, constants.born, supercell.cell, homes)
    return dense


def holding_supercell(cell: Cell, clusters: Tensors) -> Supercell:
    """A small diagonal supercell in which no two of the clusters are periodic images."""
    bonds, lengths = clusters.vectors(cell)[:, 1], np.linalg.norm(cell.lattice, axis=1)
    width = lengths.min()
    while not _holds(np.ceil(width / lengths.round(3))[:, None] * cell.lattice, bonds):
        width *= 1.05
    return Supercell.from_matrix(cell, np.diag(np.ceil(width / lengths.round(3)).astype(int)))


def holding_multiple(cell: Cell, lattice: np.ndarray, clusters: Tensors) -> int:
    """The same, as a multiple of the vectors of a supercell."""
    bonds = clusters.vectors(cell)[:, 1]
    return next(multiple for multiple in itertools.count(1) if _holds(multiple * lattice, bonds))


def _holds(lattice: np.ndarray, bonds: np.ndarray) -> bool:
    """`bonds` join each cluster's first two atoms. Permutations supply the other sides."""
    images = NEIGHBOURS[1:] @ reduced_basis(lattice)
    lengths = np.linalg.norm(images, axis=1)
    return bool((bonds @ images.T / lengths < lengths / 2 - 2 * SITE_TOLERANCE).all())


def unfold_pairs(
    supercell: Supercell, dense: np.ndarray, homes: np.ndarray, born: BornCharges | None
) -> Tensors:
    """Share each block among the pair's nearest images, after taking off the dipole part."""
    if born is not None:
        dense = dense - dipole_supercell_constants(supercell.unit, born, supercell.cell, homes)
    return unfold(supercell, dense, homes)


def _row_of(supercell: Supercell, dense: np.ndarray, homes: np.ndarray, atom: int) -> np.ndarray:
    """One atom's row, from that of any atom which a translation of the crystal takes it to."""
    cell = supercell.cell
    for index in np.argsort(supercell.atoms[homes] != supercell.atoms[atom], kind="stable"):
        positions = cell.positions + cell.positions[homes[index]] - cell.positions[atom]
        try:
            moved = Supercell(supercell.unit, replace(cell, positions=positions))
        except InputError:
            continue
        images = supercell.index(moved.atoms, moved.shifts)
        return dense[index][np.ix_(*[images] * (dense.ndim // 2 - 1))]
    raise InputError(f"the constants have no row for atom {atom + 1} of the supercell")


def unfold(supercell: Supercell, dense: np.ndarray, homes: np.ndarray) -> Tensors:
    """Share each block among the images nearest to each of its atoms in turn, as phono3py does."""
    unit, order = supercell.unit, dense.ndim // 2
    places = (unit.positions[supercell.atoms] + supercell.shifts) @ unit.lattice
    parts = []
    for home in supercell.homes:
        row = _row_of(supercell, dense, homes, home)
        owners, vectors = supercell.nearest_images(places - places[home])
        shares = 1 / np.bincount(owners)[owners]
        atom, atoms = supercell.atoms[home], supercell.atoms[owners]
        shifts = (
            vectors @ np.linalg.inv(unit.lattice) + unit.positions[atom] - unit.positions[atoms]
        )
        present = np.abs(row).reshape(*row.shape[: order - 1], -1).max(axis=-1) > 1e-12
        chosen = np.argwhere(present[np.ix_(*[owners] * (order - 1))])
        weights = shares[chosen].prod(axis=1).reshape(-1, *(1,) * order)
        members, blocks = np.insert(atoms[chosen], 0, atom, axis=1), row[tuple(owners[chosen].T)]
        parts.append((members, np.rint(shifts).astype(np.int64)[chosen], blocks * weights))
    return Tensors(*map(np.concatenate, zip(*parts, strict=True))).permutation_mean()
