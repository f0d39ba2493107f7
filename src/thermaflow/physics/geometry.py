"""Distances in a periodic crystal."""

import numpy as np
from ase import Atoms

from thermaflow.kernels.neighbours import find_bonds


def nearest_neighbor_distance(atoms: Atoms) -> float:
    """The shortest distance of any pair, periodic images included, in Å."""
    # No packing of spheres keeps its atoms further apart than the close-packed one.
    close_packed = (np.sqrt(2) * atoms.get_volume() / len(atoms)) ** (1 / 3)
    return float(find_bonds(atoms, 1.01 * close_packed).lengths.min())
