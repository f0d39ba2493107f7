"""The pairs and triplets within a cutoff, and their orbits under the crystal's symmetry."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import spglib

from thermaflow.errors import InputError
from thermaflow.physics.phonons.force_constants import Cell
from thermaflow.physics.phonons.lattices import reduced_basis
from thermaflow.physics.tdep.supercell import integer_box

SYMMETRY_TOLERANCE = 1e-3  # Å


@dataclass(frozen=True)
class Clusters:
    """Ordered tuples of atoms of the infinite crystal. The first is in the home cell."""

    atoms: np.ndarray  # (clusters, order), indices into the cell
    shifts: np.ndarray  # (clusters, order, 3), integer lattice vectors; the first is zero

    def __len__(self) -> int:
        return len(self.atoms)

    def __getitem__(self, chosen: np.ndarray) -> "Clusters":
        return Clusters(self.atoms[chosen], self.shifts[chosen])

    @property
    def order(self) -> int:
        return self.atoms.shape[1]

    def sides(self, cell: Cell) -> np.ndarray:
        """The vector from each atom to the next, (clusters, order, 3), Å."""
        places = (cell.positions[self.atoms] + self.shifts) @ cell.lattice
        return np.roll(places, -1, axis=1) - places

    def diameters(self, cell: Cell) -> np.ndarray:
        """The longest side of each cluster, Å."""
        return np.linalg.norm(self.sides(cell), axis=2).max(axis=1)

    def table(self) -> np.ndarray:
        """One sortable key for each cluster."""
        rows = np.hstack([self.atoms, self.shifts.reshape(-1, 3 * self.order)]).astype(np.int32)
        return rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]

    def positions(self) -> dict[bytes, int]:
        """Each cluster's index by its key."""
        return {key: index for index, key in enumerate(self.table().tolist())}


def find_clusters(cell: Cell, order: int, cutoff: float) -> Clusters:
    """Every cluster of 1, 2 or 3 atoms, repeats included, with no side longer than `cutoff`."""
    count = len(cell.numbers)
    if order == 1:
        return Clusters(np.arange(count)[:, None], np.zeros((count, 1, 3), np.int64))
    basis = reduced_basis(cell.lattice)
    inverse = np.linalg.inv(basis)
    box = integer_box(np.floor(cutoff * np.linalg.norm(inverse, axis=0) + 0.5).astype(int))
    to_cell = np.rint(basis @ np.linalg.inv(cell.lattice))
    atoms, shifts = [], []
    for home in range(count):
        steps = (cell.positions - cell.positions[home]) @ cell.lattice @ inverse
        cells = box - np.rint(steps)[:, None]
        vectors = (steps[:, None] + cells) @ basis
        near = np.linalg.norm(vectors, axis=2) <= cutoff
        if order == 2:
            chosen = np.arange(near.sum())[:, None]
        else:
            gaps = np.linalg.norm(vectors[near][:, None] - vectors[near], axis=2)
            chosen = np.argwhere(gaps <= cutoff)
        atoms.append(np.insert(np.nonzero(near)[0][chosen], 0, home, axis=1))
        shifts.append(np.insert((cells[near] @ to_cell)[chosen], 0, 0, axis=1))
    return Clusters(np.concatenate(atoms), np.concatenate(shifts).astype(np.int64))


@dataclass(frozen=True)
class Orbit:
    """Clusters that symmetry relates, and the tensors that it allows them."""

    members: np.ndarray  # (members,), indices of the clusters
    tensors: np.ndarray  # (members, 3**order, free components)


class SpaceGroup:
    """How a crystal's symmetry moves its atoms and turns tensors."""

    def __init__(self, cell: Cell) -> None:
        found = spglib.get_symmetry(
            (cell.lattice, cell.positions, cell.kinds),  # type: ignore[arg-type]
            symprec=SYMMETRY_TOLERANCE,
        )
        if found is None:
            raise InputError("the unit cell has no symmetry group; do two atoms overlap?")
        self._rotations = found["rotations"].astype(np.int64)
        images = cell.positions @ self._rotations.mT + found["translations"][:, None]
        self._atoms = np.empty(images.shape[:2], np.int64)
        for atom in range(len(cell.numbers)):
            steps = images[:, atom, None] - cell.positions
            misses = np.linalg.norm((steps - np.rint(steps)) @ cell.lattice, axis=2)
            self._atoms[:, atom] = misses.argmin(axis=1)
        self._shifts = np.rint(images - cell.positions[self._atoms]).astype(np.int64)
        # A lattice given to few digits is made exactly symmetric, or the sum rules would not close.
        metric = cell.lattice @ cell.lattice.T
        exact = (self._rotations.mT @ metric @ self._rotations).mean(axis=0)
        lattice = np.linalg.cholesky(exact) @ np.linalg.solve(
            np.linalg.cholesky(metric), cell.lattice
        )
        self._cartesian = lattice.T @ self._rotations @ np.linalg.inv(lattice.T)

    @property
    def independent_atoms(self) -> np.ndarray:
        """The first atom of each set that symmetry relates."""
        return np.unique(self._atoms.min(axis=0))

    def spread(self, tensors: np.ndarray) -> np.ndarray:
        """Every atom's 3×3 tensor from those of the independent atoms."""
        result = np.empty((self._atoms.shape[1], 3, 3))
        for atom, tensor in zip(self.independent_atoms, tensors, strict=True):
            turned = self._cartesian @ tensor @ self._cartesian.mT
            for image in np.unique(self._atoms[:, atom]):
                result[image] = turned[self._atoms[:, atom] == image].mean(axis=0)
        return result

    def estimate_parameters(self, clusters: Clusters) -> float:
        """About how many free components the clusters have, without finding their orbits."""
        operations = len(self._rotations) * math.factorial(clusters.order)
        return len(clusters) * 3**clusters.order / operations

    def orbits(self, clusters: Clusters) -> Iterator[Orbit]:
        """The orbits under symmetry and permutation that lie wholly within `clusters`."""
        order = clusters.order
        permutations = np.array(list(itertools.permutations(range(order))))
        turns = self._cartesian
        for _ in range(order - 1):
            turns = np.einsum("gij,gkl->gikjl", turns, self._cartesian)
            turns = turns.reshape(len(turns), 3 * turns.shape[1], -1)
        components = np.arange(3**order).reshape((3,) * order)
        reordered = np.array([components.transpose(p).ravel() for p in permutations])
        actions = turns[:, reordered].reshape(-1, 3**order, 3**order)
        positions = clusters.positions()
        seen = np.zeros(len(clusters), bool)
        for first in range(len(clusters)):
            if seen[first]:
                continue
            atoms = clusters.atoms[first]
            shifts = clusters.shifts[first] @ self._rotations.mT + self._shifts[:, atoms]
            shifts = shifts[:, permutations].reshape(-1, order, 3)
            moved = self._atoms[:, atoms][:, permutations].reshape(-1, order)
            images = Clusters(moved, shifts - shifts[:, :1]).table().tolist()
            found = np.array([positions.get(image, -1) for image in images])
            members, operations = np.unique(found, return_index=True)
            seen[members[members >= 0]] = True
            if members[0] >= 0:
                values, vectors = np.linalg.eigh(actions[found == first].mean(axis=0))
                yield Orbit(members, actions[operations] @ vectors[:, values > 0.5])
