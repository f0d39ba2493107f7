"""Telling a crystal from a slab, a wire or a molecule in a box."""

import numpy as np
from ase import Atoms
from ase.data.vdw_alvarez import vdw_radii

from thermaflow.errors import CalculationError
from thermaflow.physics.geometry import find_bonds

# Å between van der Waals spheres. Layered and molecular crystals touch across less.
WIDEST_CONTACT = 2.0
_UNTABULATED_RADIUS = 2.8  # Å; of Pm and of most elements from Po on
_SHAPES = ("a molecule or cluster", "a wire or chain", "a slab or monolayer")


def require_bulk(atoms: Atoms) -> None:
    """Raise CalculationError if vacuum parts the atoms from their periodic images."""
    if (count := connected_dimensions(atoms)) < 3:
        raise CalculationError(
            f"it is {_SHAPES[count]} in vacuum, so a bulk property would depend on the size of "
            "its box. Give the bulk crystal"
        )


def is_bulk(atoms: Atoms) -> bool:
    return connected_dimensions(atoms) == 3


def connected_dimensions(atoms: Atoms, gap: float = WIDEST_CONTACT) -> int:
    """In how many directions touching atoms go on for ever. A porous framework has three."""
    radii = np.nan_to_num(vdw_radii, nan=_UNTABULATED_RADIUS).take(atoms.numbers, mode="clip")
    bonds = find_bonds(atoms, 2 * radii.max() + gap)
    touching = bonds.lengths < radii[bonds.first] + radii[bonds.second] + gap
    first, second, vectors, _ = (each[touching] for each in bonds)

    places, body = np.zeros((len(atoms), 3)), np.full(len(atoms), -1)
    while (body < 0).any():
        body[body.argmin()] = body.max() + 1
        while (outward := np.flatnonzero((body[first] >= 0) & (body[second] < 0))).size:
            steps = outward[np.unique(second[outward], return_index=True)[1]]
            places[second[steps]] = places[first[steps]] + vectors[steps]
            body[second[steps]] = body.max()
    # With each body laid out in one piece, any other contact leads to one of its images.
    periods = places[first] + vectors - places[second]
    spans = [periods[body[first] == each] for each in range(body.max() + 1)]
    return max(int(np.linalg.matrix_rank(each.T @ each, tol=1e-3)) for each in spans)
