"""Distances in a periodic crystal."""

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from thermaflow.kernels.neighbours import find_bonds


def contact_length(atoms: Atoms, numbers: np.ndarray) -> float:
    """The mean sum of covalent radii over the nearest pairs, with these elements on the sites."""
    bonds = find_bonds(atoms, 1.05 * nearest_neighbor_distance(atoms))
    radii = covalent_radii[numbers]
    return float((radii[bonds.first] + radii[bonds.second]).mean())


def nearest_neighbor_distance(atoms: Atoms) -> float:
    """The shortest distance of any pair, periodic images included, in Å."""
    # No packing of spheres keeps its atoms further apart than the close-packed one.
    close_packed = (np.sqrt(2) * atoms.get_volume() / len(atoms)) ** (1 / 3)
    return float(find_bonds(atoms, 1.01 * close_packed).lengths.min())
