"""The clusters of atoms within a cutoff, and their orbits under the crystal's symmetry."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thermaflow.kernels.neighbours import find_bonds
from thermaflow.physics.cell import Cell
from thermaflow.physics.phonons.force_constants import Clusters, permutations
from thermaflow.physics.symmetry import Symmetry


def find_clusters(cell: Cell, order: int, cutoff: float) -> Clusters:
    """Every cluster of `order` atoms, repeats included, with no two more than `cutoff` apart."""
    bonds = find_bonds(cell.to_atoms(), max(cutoff, 1) + 0.01)
    atoms, shifts = [], []
    for home, position in enumerate(cell.positions):
        ours = (bonds.first == home) & (bonds.lengths <= cutoff)
        sites, vectors = np.r_[home, bonds.second[ours]], np.r_[[[0, 0, 0]], bonds.vectors[ours]]
        cells = np.rint(position + vectors @ np.linalg.inv(cell.lattice) - cell.positions[sites])
        chosen = np.c_[: len(sites)] * [0, 1] if order > 1 else np.zeros((1, 1), int)
        for _ in range(order - 2):
            near = np.linalg.norm(vectors[:, None] - vectors, axis=2) <= cutoff
            rows, added = np.nonzero(near[chosen[:, 1:]].all(axis=1))
            chosen = np.column_stack([chosen[rows], added])
        atoms.append(sites[chosen])
        shifts.append(cells.astype(np.int64)[chosen])
    return Clusters(np.concatenate(atoms).astype(np.int64), np.concatenate(shifts))


@dataclass(frozen=True)
class Orbit:
    """Clusters that symmetry relates, and the tensors that it allows them."""

    members: np.ndarray  # (members,), indices of the clusters
    tensors: np.ndarray  # (members, 3**order, free components)


def estimate_parameters(group: Symmetry, order: int, cutoff: float) -> float:
    """About how many free components the clusters have, without finding their orbits."""
    count = len(find_clusters(group.cell, order, cutoff))
    return count * 3**order / (len(group) * math.factorial(order))


def find_orbits(group: Symmetry, clusters: Clusters) -> Iterator[Orbit]:
    """The orbits under symmetry and permutation that lie wholly within `clusters`."""
    order, turns = clusters.order, group.exact_rotations
    for _ in range(order - 1):
        turns = np.einsum("gij,gkl->gikjl", turns, group.exact_rotations)
        turns = turns.reshape(len(turns), 3 * turns.shape[1], -1)
    components = np.arange(3**order).reshape((3,) * order)
    reordered = np.array([components.transpose(p).ravel() for p in permutations(order)])
    indices, seen = clusters.indices(), np.zeros(len(clusters), bool)
    for first, atoms in enumerate(clusters.atoms):
        if seen[first]:
            continue
        shifts = clusters.shifts[first] @ group.turns.mT + group.shifts[:, atoms]
        images = Clusters(group.images[:, atoms], shifts).permuted().keys().tolist()
        found = np.array([indices.get(image, -1) for image in images])
        members, actions = np.unique(found, return_index=True)
        seen[members[members >= 0]] = True
        if members[0] >= 0:
            turn, swap = np.divmod(np.flatnonzero(found == first), len(reordered))
            values, vectors = np.linalg.eigh(turns[turn[:, None], reordered[swap]].mean(axis=0))
            turn, swap = np.divmod(actions, len(reordered))
            yield Orbit(members, (turns @ vectors[:, values > 0.5])[turn[:, None], reordered[swap]])
