"""A Γ-centred mesh of wavevectors, reduced by symmetry."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thermaflow.kernels.compiling import compiled, inlined
from thermaflow.physics.phonons.lattices import (
    diagonal_form,
    reciprocal_basis,
    shortest_images,
)
from thermaflow.physics.symmetry import Symmetry


@dataclass(frozen=True)
class Mesh:
    """A star is a set of points related by symmetry. Stars are ordered outwards from Γ."""

    operations: Symmetry  # those that map the mesh onto itself
    divisions: np.ndarray  # (3,), the range of an address
    steps: np.ndarray  # (3, 3), Cartesian; a point's wavevector is address @ steps
    turns: np.ndarray  # (operations, 3, 3), integer; an address becomes address @ turn
    addresses: np.ndarray  # (points, 3)
    star: np.ndarray  # (points,), the star of each point
    operation: np.ndarray  # (points,), what takes the star's leader to the point
    leaders: np.ndarray  # (stars,), one point of each star
    weights: np.ndarray  # (stars,), the number of points in each
    wavevectors: np.ndarray  # (stars, 3), the leaders in the first zone, 1/Å
    little_group: np.ndarray  # (stars, operations), whether the leader stays on its point

    @property
    def size(self) -> int:
        return len(self.star)

    def projectors(self, groups: np.ndarray) -> np.ndarray:
        """(stars, 3, 3), onto the vectors that the flagged operations of each star preserve."""
        shares = groups / groups.sum(axis=1, keepdims=True)
        return np.tensordot(shares, self.operations.on_wavevectors, axes=1)

    def symmetric(self, vectors: np.ndarray) -> np.ndarray:
        """The part of `vectors` (stars, ..., 3) that the symmetry of each wavevector allows."""
        return (vectors.reshape(len(vectors), -1, 3) @ self._allowed.mT).reshape(vectors.shape)

    @cached_property
    def _allowed(self) -> np.ndarray:
        return self.projectors(self.little_group)

    def triplets_from(self, star: int) -> float:
        """How many ordered triplets that sum to zero have no point in an earlier star."""
        allowed = np.fft.fftn((self.star >= star).reshape(self.divisions)).real
        return float(np.rint(np.sum(allowed * allowed * allowed) / self.size))


def build_mesh(lattice: np.ndarray, operations: Symmetry, period: np.ndarray) -> Mesh:
    """The wavevectors of a crystal's `lattice` whose waves repeat with the lattice `period`."""
    divisions, mixing = diagonal_form(np.rint(period @ np.linalg.inv(lattice)))
    steps = reciprocal_basis(mixing @ period)
    turns = steps @ operations.on_wavevectors.mT @ np.linalg.inv(steps)
    fits = np.abs(turns - np.rint(turns)).max(axis=(1, 2)) < 1e-4
    turns = np.rint(turns[fits]).astype(np.int64)
    addresses = np.ascontiguousarray(
        np.indices(divisions.tolist(), dtype=np.int32).reshape(3, -1).T
    )
    leader, operation, fixes = _find_stars(addresses, divisions, turns)
    leaders = np.flatnonzero(leader == np.arange(len(leader)))
    wavevectors = shortest_images(addresses[leaders] @ steps, reciprocal_basis(lattice))
    order = np.argsort(np.linalg.norm(wavevectors, axis=1).round(6), kind="stable")
    leaders = leaders[order]
    rank = np.zeros(len(leader), dtype=np.int32)
    rank[leaders] = np.arange(len(leaders))
    star = rank[leader]
    return Mesh(
        operations.subset(fits),
        divisions,
        steps,
        turns,
        addresses,
        star,
        operation,
        leaders,
        np.bincount(star),
        wavevectors[order],
        fixes[leaders],
    )


@inlined
def turned_point(addresses: np.ndarray, divisions: np.ndarray, turn: np.ndarray, point: int) -> int:
    image = 0
    for axis in range(3):
        moved = 0
        for k in range(3):
            moved += addresses[point, k] * turn[k, axis]
        image = image * divisions[axis] + moved % divisions[axis]
    return image


@compiled
def _find_stars(
    addresses: np.ndarray, divisions: np.ndarray, turns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    leader = np.full(len(addresses), -1, dtype=np.int32)
    operation = np.zeros(len(addresses), dtype=np.int32)
    fixes = np.zeros((len(addresses), len(turns)), dtype=np.bool_)
    for point in range(len(addresses)):
        if leader[point] >= 0:
            continue
        for index in range(len(turns)):
            image = turned_point(addresses, divisions, turns[index], point)
            fixes[point, index] = image == point
            if leader[image] < 0:
                leader[image], operation[image] = point, index
    return leader, operation, fixes
