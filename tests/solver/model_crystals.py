"""Crystals of several symmetries with exact force constants, from a Morse spring on each bond."""

from dataclasses import replace

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.neighborlist import neighbor_list
from ase.spacegroup import crystal

from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants, Tensors


def spring_constants(atoms, cutoff, stiffness=3.0, softening=1.5):
    """Every bond is at rest, with a stiffness (eV/Å² at 2.5 Å) that falls as its length grows."""
    a, b, shifts, bonds = neighbor_list("ijSD", atoms, cutoff)
    lengths = np.linalg.norm(bonds, axis=1)
    along = bonds / lengths[:, None]
    across = np.eye(3) - along[:, :, None] * along[:, None]
    second = stiffness * (2.5 / lengths) ** 5
    hessians = np.einsum("n,ni,nj->nij", second, along, along)
    bending = np.einsum("n,ni,njk->nijk", second / lengths, along, across)
    cubic = np.einsum("n,ni,nj,nk->nijk", -3 * softening * second, along, along, along)
    cubic += bending + bending.transpose(0, 2, 1, 3) + bending.transpose(0, 2, 3, 1)
    home = np.zeros_like(shifts)
    ends = [(a, home, -1), (b, shifts, 1)]
    pairs = _merged([((a, i), (r,), -s * hessians) for i, r, s in ends])
    triplets = _merged(
        [((a, i, j), (r, t), -s * u * cubic) for i, r, s in ends for j, t, u in ends]
    )
    cell = Cell(atoms.cell.array, atoms.get_scaled_positions(wrap=False), atoms.numbers)
    return ForceConstants(cell, pairs, triplets)


def with_quartets(constants, cutoff, strength=6.0):
    """Add k s⁴/24 for the stretch s of each bond, and of the sum of each two bonds of an atom."""
    cell = constants.cell
    atoms = Atoms(cell.numbers, scaled_positions=cell.positions, cell=cell.lattice, pbc=True)
    a, b, shifts, bonds = neighbor_list("ijSD", atoms, cutoff)
    lengths = np.linalg.norm(bonds, axis=1)
    pulls = bonds / lengths[:, None] * (2.5 / lengths[:, None])
    i, j = np.nonzero(a[:, None] == a)
    members = np.column_stack([a[i], b[i], b[j]])
    cells = np.stack([0 * shifts[i], shifts[i], shifts[j]], axis=1)
    slopes = np.stack([-pulls[i] - pulls[j], pulls[i], pulls[j]], axis=1)
    chosen = np.array(list(np.ndindex(3, 3, 3, 3)))
    factors = slopes[:, chosen].reshape(-1, 4, 3).transpose(1, 0, 2)
    blocks = strength / 16 * np.einsum("ni,nj,nk,nl->nijkl", *factors)
    listed = Tensors(members[:, chosen].reshape(-1, 4), cells[:, chosen].reshape(-1, 4, 3), blocks)
    parts = [(listed.atoms.T, listed.shifts.transpose(1, 0, 2)[1:], blocks)]
    return replace(constants, quartets=_merged(parts))


def _merged(parts):
    order = len(parts[0][0])
    keys = np.concatenate([np.column_stack([*atoms, *shifts]) for atoms, shifts, _ in parts])
    keys, which = np.unique(keys, axis=0, return_inverse=True)
    blocks = np.zeros((len(keys), *[3] * order))
    np.add.at(blocks, which, np.concatenate([part[2] for part in parts]))
    return Tensors(keys[:, :order], keys[:, order:], blocks)


def rock_salt(cubic=False):
    return spring_constants(bulk("MgO", "rocksalt", 4.2, cubic=cubic), 3.2)


def diamond():
    """Light and stiff, so that normal processes dominate."""
    return spring_constants(bulk("C", "diamond", 3.57), 2.7, stiffness=2.0, softening=1.2)


def hexagonal():
    """Wurtzite: four atoms, with no centre of inversion."""
    return spring_constants(bulk("ZnO", "wurtzite", a=3.25, c=5.2, u=0.38), 3.4)


def monoclinic():
    """P2₁/m, four atoms."""
    sites = [(0.13, 0.25, 0.27), (0.63, 0.75, 0.22)]
    return spring_constants(
        crystal("MgS", sites, spacegroup=11, cellpar=[3.9, 3.6, 5.3, 90, 101, 90]), 4.0
    )


def triclinic():
    """P1, three atoms."""
    lattice = [[3.6, 0.2, 0.1], [0.5, 3.8, -0.3], [0.3, 0.6, 4.1]]
    positions = [[0, 0, 0], [0.47, 0.52, 0.08], [0.1, 0.45, 0.55]]
    return spring_constants(Atoms("SiGeO", cell=lattice, scaled_positions=positions, pbc=True), 4.0)


def ten_atoms():
    """Corundum."""
    sites = [(0, 0, 0.352), (0.306, 0, 0.25)]
    cellpar = [4.76, 4.76, 12.99, 90, 90, 120]
    return spring_constants(
        crystal("AlO", sites, spacegroup=167, cellpar=cellpar, primitive_cell=True), 3.4
    )


def twenty_atoms():
    """An orthorhombic perovskite."""
    sites = [(0.036, 0.25, 0.993), (0, 0, 0.5), (0.484, 0.25, 0.071), (0.289, 0.037, 0.711)]
    cellpar = [5.44, 7.64, 5.38, 90, 90, 90]
    return spring_constants(
        crystal(["Ca", "Ti", "O", "O"], sites, spacegroup=62, cellpar=cellpar), 3.5
    )


def born_charges(cell):
    """For a binary oxide; uniaxial unless the cell has only two atoms."""
    stretch = np.diag([1, 1, 1 if len(cell.numbers) == 2 else 1.15])
    signs = np.where(cell.numbers == 8, -1.0, 1.0)
    return BornCharges(1.5 * signs[:, None, None] * stretch, 3 * stretch @ stretch)
