"""From a crystal to a ± pair of strained and thermally displaced cells."""

import numpy as np
from ase import Atoms
from ase.geometry import minkowski_reduce

from thermaflow.kernels.neighbours import find_bonds
from thermaflow.physics.elasticity import strained


def supercell(crystal: Atoms, size: int, rng: np.random.Generator) -> Atoms:
    """A random shape, so that the samples hold many wave vectors."""
    diagonal = np.ones(3, int)
    for prime in (2, 2, 2, 2, 3, 3, 5, 7, 11, 13):
        if size % prime == 0:
            diagonal[rng.integers(3)] *= prime
            size //= prime
    cell = Atoms(crystal.numbers, crystal.positions, cell=crystal.cell, pbc=True).repeat(diagonal)
    hermite = np.diag(diagonal) + np.triu(rng.integers(0, diagonal, (3, 3)), 1)
    cell.set_cell(minkowski_reduce(hermite @ crystal.cell.array)[0])
    return cell


def thermal_moves(cell: Atoms, size: float, rng: np.random.Generator) -> np.ndarray:
    """Between white noise and the heat of a spring model; `size` is in bond lengths."""
    count = len(cell)
    if count == 1:
        return np.zeros((1, 3))
    bonds = find_bonds(cell, max(3.5, 1.6 * (cell.get_volume() / count) ** (1 / 3)))
    unit = bonds.vectors / bonds.lengths[:, None]
    springs = (unit[:, :, None] * unit[:, None] + 0.06 * np.eye(3)) / bonds.lengths[
        :, None, None
    ] ** 6
    blocks = np.zeros((count, count, 3, 3))
    np.add.at(blocks, (bonds.first, bonds.second), -springs)
    np.add.at(blocks, (bonds.first, bonds.first), springs)
    values, modes = np.linalg.eigh(blocks.swapaxes(1, 2).reshape(3 * count, -1))
    softness = (values[3:] + 0.03 * np.median(values[3:]) + 1e-9) ** -rng.uniform(0.25, 0.55)
    moves = modes[:, 3:] @ (
        softness / np.sqrt(np.mean(softness**2)) * rng.normal(size=len(softness))
    )
    return size * (cell.get_volume() / count) ** (1 / 3) * moves.reshape(-1, 3)


def random_strain(size: float, rng: np.random.Generator) -> np.ndarray:
    strain = rng.normal(scale=size, size=(3, 3))
    return (strain + strain.T) / 2 + np.eye(3) * rng.normal(scale=size / 2)


def pair_of(cell: Atoms, elastic: bool, rng: np.random.Generator) -> list[Atoms]:
    """Two cells on either side of a centre, which is mostly the crystal near its own volume."""
    wide = rng.random() < 0.06
    centre = strained(cell, np.eye(3) * rng.normal(-0.006, 0.045 if wide else 0.012))
    if wide or rng.random() < 0.12:
        centre = strained(centre, random_strain(0.03 if wide else 0.012, rng))
        centre.positions += thermal_moves(centre, 0.04 if wide else 0.02, rng)
    size = rng.uniform(0, 0.015) if elastic else np.exp(rng.uniform(np.log(0.012), np.log(0.08)))
    moves = thermal_moves(centre, size, rng)
    strain = random_strain(rng.uniform(0.007, 0.02) if elastic else rng.uniform(0, 0.012), rng)
    cells = []
    for sign in (1, -1):
        moved = centre.copy()
        moved.positions += sign * moves
        cells.append(strained(moved, sign * strain))
    return cells
