"""Distances in a periodic crystal."""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from pymatgen.optimization.neighbors import find_points_in_spheres


class Bonds(NamedTuple):
    """Every ordered pair within a cutoff, periodic images included."""

    first: np.ndarray  # (bonds,)
    second: np.ndarray  # (bonds,)
    vectors: np.ndarray  # (bonds, 3), from first to second, Å
    lengths: np.ndarray  # (bonds,), Å


def find_bonds(atoms: Atoms, cutoff: float) -> Bonds:
    # A reduced cell keeps the search small however skewed the given one is.
    lattice = np.ascontiguousarray(atoms.cell.minkowski_reduce()[0].array)
    positions = (atoms.positions @ np.linalg.inv(lattice)) % 1.0 @ lattice
    first, second, shifts, lengths = find_points_in_spheres(
        positions, positions, float(cutoff), np.ones(3, dtype=np.int64), lattice
    )
    distinct = (first != second) | shifts.any(axis=1)
    vectors = positions[second] + shifts @ lattice - positions[first]
    return Bonds(first[distinct], second[distinct], vectors[distinct], lengths[distinct])


def nearest_neighbor_distance(atoms: Atoms) -> float:
    """The shortest distance of any pair, periodic images included, in Å."""
    # No packing of spheres keeps its atoms further apart than the close-packed one.
    close_packed = (np.sqrt(2) * atoms.get_volume() / len(atoms)) ** (1 / 3)
    return float(find_bonds(atoms, 1.01 * close_packed).lengths.min())
