"""Cutoffs from a crystal's geometry."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from thermaflow.errors import InputError
from thermaflow.kernels.neighbours import find_bonds
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.physics.phonons.force_constants import BornCharges, Cell
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.basis import Basis
from thermaflow.physics.tdep.clusters import estimate_parameters
from thermaflow.physics.tdep.fit import ForceModel
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell

# Default cutoffs take in whole shells, up to this many neighbours of the average atom, by order.
NEIGHBOURS = {2: 200, 3: 46, 4: 18}
# Low symmetry multiplies the parameters; past this, an order's default cutoff is drawn in.
DEFAULT_PARAMETERS = {2: 5000, 3: 5000, 4: 1500}
MAX_PARAMETERS = 15_000
MAX_NEIGHBOURS = {3: 300, 4: 60}


def build_model(
    supercell: Supercell,
    cutoffs: tuple[float, float] | None = None,
    born: BornCharges | None = None,
    fourth_order: bool | float = False,
    budget: float = 1.0,
) -> ForceModel:
    """The model with these pair and triplet cutoffs (Å), or with the default ones.

    `fourth_order` adds quartets, within the default cutoff or that many Å. Cutoffs are reduced to
    what the supercell can tell apart from its periodic images. `budget` scales the number of
    parameters that the default cutoffs of triplets and quartets may bring.
    """
    unit, group = supercell.unit, Symmetry.of(supercell.unit)
    reach = supercell.reach - 2 * SITE_TOLERANCE
    nearest = nearest_neighbor_distance(unit.to_atoms())
    if reach < nearest:
        raise InputError(
            f"the supercell is too small: its periodic images are {2 * supercell.reach:.2f} Å "
            f"apart, and nearest neighbours {nearest:.2f} Å"
        )
    default = partial(_default_cutoff, group, reach)
    wanted = list(cutoffs or (default(2), default(3, budget)))
    if fourth_order is True:
        wanted.append(min(default(4, budget), wanted[1]))
    elif fourth_order is not False:
        wanted.append(fourth_order)
    require_neighbours(unit, wanted)
    radii = {order: min(cutoff, reach) for order, cutoff in enumerate(wanted, 2)}
    if (
        any(radii.get(n, 0) > _radius_holding(unit, most) for n, most in MAX_NEIGHBOURS.items())
        or sum(estimate_parameters(group, *each) for each in radii.items()) > MAX_PARAMETERS
    ):
        raise InputError(
            f"cutoffs of {in_words(radii.values())} pass the limit of {MAX_PARAMETERS} parameters, "
            f"or of {MAX_NEIGHBOURS[3]} neighbours in triplets and {MAX_NEIGHBOURS[4]} in "
            "quartets; use smaller ones"
        )
    orders = [Basis(supercell, group, order, radius) for order, radius in radii.items()]
    return ForceModel(supercell, orders, group, born)


def in_words(cutoffs: Iterable[float]) -> str:
    *others, last = (f"{cutoff:.2f}" for cutoff in cutoffs)
    return f"{', '.join(others)} and {last} Å"


def require_neighbours(cell: Cell, cutoffs: Sequence[float]) -> None:
    nearest = nearest_neighbor_distance(cell.to_atoms())
    if not all(cutoff >= nearest for cutoff in cutoffs):
        raise InputError(
            f"the cutoffs {in_words(cutoffs)} must each reach the nearest "
            f"neighbour, at {nearest:.3f} Å"
        )


def _radius_holding(cell: Cell, atoms: float) -> float:
    volume = abs(np.linalg.det(cell.lattice)) / len(cell.numbers)
    return float(np.cbrt(3 * atoms * volume / (4 * np.pi)))


def _default_cutoff(group: Symmetry, reach: float, order: int, budget: float = 1.0) -> float:
    cell, neighbours = group.cell, NEIGHBOURS[order]
    radius = min(_radius_holding(cell, 2 * neighbours), reach)
    distances = np.sort(find_bonds(cell.to_atoms(), radius).lengths)
    ends = np.flatnonzero(np.diff(distances, append=np.inf) > SITE_TOLERANCE)
    shells = distances[ends[ends < neighbours * len(cell.numbers)]] + SITE_TOLERANCE / 2
    affordable = bisect_right(
        shells.tolist(),
        budget * DEFAULT_PARAMETERS[order],
        key=lambda radius: estimate_parameters(group, order, radius),
    )
    return float(shells[max(affordable - 1, 0)])
