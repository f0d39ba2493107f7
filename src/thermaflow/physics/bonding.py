"""Predictors from a crystal's geometry.

A molecular solid melts without breaking its strong bonds, so its cohesive energy overstates
its melting temperature. These tell molecules, chains and layers from frameworks.
"""

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from thermaflow.physics.geometry import Bonds, find_bonds

BONDING = (
    "coordination",
    "packing_fraction",
    "bond_stretch",
    "chain_gap",
    "layer_gap",
    "framework_gap",
)


def bonding_predictors(atoms: Atoms) -> dict[str, float]:
    """A bond's stretch is its length over the sum of the covalent radii.

    `bond_stretch` is the mean over the atoms of their least stretch, and `coordination` a smooth
    count of the bonds near it. Each gap is the logarithm of how much further bonds must
    stretch before they join up along one, two and three directions. All are 0 in rock salt.
    """
    radii = covalent_radii[atoms.numbers]
    volume = atoms.get_volume() / len(atoms)
    bonds = find_bonds(atoms, max(6.5, 2 * volume ** (1 / 3)))
    stretch = bonds.lengths / (radii[bonds.first] + radii[bonds.second])
    if len(set(atoms.numbers)) > 1:
        # Metallic radii are far larger than a cation, and would bond the cations to each other.
        like = radii[bonds.first] + radii[bonds.second]
        stretch = bonds.lengths / np.minimum(like, 2 * radii.mean())
    least = np.full(len(atoms), stretch.max(initial=1.0))
    np.minimum.at(least, bonds.first, stretch)
    weights = np.exp(1 - np.minimum(stretch / least[bonds.first], 2) ** 6)
    gaps = np.log(np.maximum(_percolation_stretches(atoms, bonds, stretch) / least.mean(), 1))
    values = (
        weights.sum() / len(atoms),
        4 / 3 * np.pi * np.mean(radii**3) / volume,
        least.mean(),
        *gaps,
    )
    return {name: float(value) for name, value in zip(BONDING, values, strict=True)}


def _percolation_stretches(atoms: Atoms, bonds: Bonds, stretch: np.ndarray) -> np.ndarray:
    """Add bonds from the least stretched on, and note when a cluster first meets its own
    periodic images along one, two and three directions."""
    cluster = np.arange(len(atoms))
    places = np.zeros((len(atoms), 3))  # of each atom, within its cluster
    periods: dict[int, np.ndarray] = {atom: np.empty((0, 3)) for atom in range(len(atoms))}
    reached: list[float] = []
    for bond in np.argsort(stretch, kind="stable"):
        first, second = bonds.first[bond], bonds.second[bond]
        ours, theirs = cluster[first], cluster[second]
        offset = places[first] + bonds.vectors[bond] - places[second]
        if ours == theirs:
            new = offset[None]
        else:
            joining = cluster == theirs
            places[joining] += offset
            cluster[joining] = ours
            new = periods.pop(theirs)
        for vector in new:
            remainder = vector - periods[ours].T @ (periods[ours] @ vector)
            if (size := np.linalg.norm(remainder)) > 1e-3:
                periods[ours] = np.vstack([periods[ours], remainder / size])
        reached += [stretch[bond]] * (len(periods[ours]) - len(reached))
        if len(reached) == 3:
            break
    return np.array(reached + [stretch.max(initial=1.0)] * (3 - len(reached)))
