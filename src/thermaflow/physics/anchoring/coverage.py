"""An order of a family's crystals in which every prefix covers the family well."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from thermaflow.physics.geometry import find_bonds, nearest_neighbor_distance

_ELEMENT_WEIGHT = 3.0  # against 1 for a bond


def covering_order(crystals: Sequence[Atoms], count: int) -> list[int]:
    """The indices of `count` crystals, each chosen to add the most that is still unseen.

    Elements count most, then bonded pairs of elements, then the distance from the chosen
    crystals in volume, mass and mass spread. A crystal returns only after all have been chosen.
    """
    traits = [_traits(crystal) for crystal in crystals]
    names = sorted(set().union(*traits))
    has = np.array([[name in each for name in names] for each in traits], dtype=float)
    weights = np.array([_ELEMENT_WEIGHT if len(name) == 1 else 1.0 for name in names])
    weights *= has.sum(axis=0) ** 0.5  # what many crystals share deserves more cells
    features = np.log([_features(crystal) for crystal in crystals])
    features /= features.std(axis=0) + 1e-6
    distances = np.linalg.norm(features[:, None] - features, axis=2)

    order: list[int] = []
    for _ in range(count):
        seen = has[order].sum(axis=0)
        new_elements = has @ [
            len(name) == 1 and not times for name, times in zip(names, seen, strict=True)
        ]
        gain = has @ (weights / (1 + seen) ** 2) + (distances[order].min(axis=0) if order else 0)
        uses = np.bincount(order, minlength=len(crystals))
        order.append(int(np.lexsort([-gain.round(6), -new_elements, uses])[0]))
    return order


def _traits(crystal: Atoms) -> set[tuple[int, ...]]:
    bonds = find_bonds(crystal, 1.1 * nearest_neighbor_distance(crystal))
    pairs = np.sort(crystal.numbers[np.c_[bonds.first, bonds.second]], axis=1)
    return {(number,) for number in crystal.numbers.tolist()} | set(map(tuple, pairs.tolist()))


def _features(crystal: Atoms) -> list[float]:
    masses = crystal.get_masses()
    return [crystal.get_volume() / len(crystal), masses.mean(), masses.max() / masses.min()]
