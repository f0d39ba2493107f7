"""Triplets of wavevectors that sum to zero, each listed once for all its symmetric copies.

A triplet belongs to the earliest star among its three points, and starts with that star's leader.
Its weight counts the ordered triplets that it stands for: rotated, reversed and permuted.
"""

from typing import NamedTuple

import numpy as np

from thermaflow.kernels.compiling import compiled
from thermaflow.kernels.simd import WIDTH
from thermaflow.physics.phonons.solver.mesh import Mesh, turned_point


class Blocks(NamedTuple):
    """Triplets in blocks of sixteen that share their first point, padded with zero weights."""

    points: np.ndarray  # (blocks, 3, 16)
    weights: np.ndarray  # (blocks, 16)


def owned_triplets(mesh: Mesh, stars: np.ndarray, draws: np.ndarray, offsets: np.ndarray) -> Blocks:
    """The triplets of `stars` whose second point is one of `draws`, moved on by a star's offset."""
    most = len(stars) * (len(draws) // WIDTH + 1)
    blocks = Blocks(np.zeros((most, 3, WIDTH), np.int32), np.zeros((most, WIDTH), np.float32))
    geometry = (mesh.addresses, mesh.divisions, mesh.turns, mesh.star, mesh.leaders)
    used = _list((*geometry, mesh.little_group), stars, draws, offsets, blocks)
    return Blocks(blocks.points[:used].copy(), blocks.weights[:used].copy())


@compiled
def _list(
    geometry: tuple, owners: np.ndarray, draws: np.ndarray, offsets: np.ndarray, blocks: Blocks
) -> int:
    addresses, divisions, turns, star, leaders, little_group = geometry
    points, weights = blocks
    count = 0
    for owner in owners:
        first = leaders[owner]
        group = np.flatnonzero(little_group[owner])
        for draw in draws:
            second = draw + offsets[owner]
            second -= len(star) * (second >= len(star))
            third = 0
            for axis in range(3):
                opposite = -addresses[first, axis] - addresses[second, axis]
                opposite += divisions[axis] * (opposite < 0)
                third = third * divisions[axis] + opposite + divisions[axis] * (opposite < 0)
            if (star[second] < owner) | (star[third] < star[second]):
                continue
            # Of the copies under the leader's own symmetry, keep the one with the lowest index.
            fixing = 1
            for index in group[1:]:
                image = turned_point(addresses, divisions, turns[index], second)
                if image < second:
                    break
                fixing += image == second
            else:
                orders = (6, 3, 1)[int(star[second] == owner) + int(star[third] == star[second])]
                block, lane = count // WIDTH, count % WIDTH
                points[block, 0, lane] = first
                points[block, 1, lane] = second
                points[block, 2, lane] = third
                weights[block, lane] = orders * len(turns) / fixing
                count += 1
        for _ in range(-count % WIDTH):  # a repeat opens no tile that the others leave shut
            for member in range(3):
                points[count // WIDTH, member, count % WIDTH] = points[count // WIDTH, member, 0]
            count += 1
    return count // WIDTH
