"""Cutoffs from a crystal's geometry."""

from bisect import bisect_right

import numpy as np

from thermaflow.errors import InputError
from thermaflow.physics.phonons.force_constants import BornCharges, Cell
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.basis import Basis
from thermaflow.physics.tdep.clusters import estimate_parameters, find_clusters
from thermaflow.physics.tdep.fit import ForceModel
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell

# Default cutoffs take in whole shells, up to this many neighbours of the average atom.
PAIR_NEIGHBOURS = 200
TRIPLET_NEIGHBOURS = 46
# Low symmetry multiplies the parameters; past this, an order's default cutoff is drawn in.
DEFAULT_PARAMETERS = 5000
MAX_PARAMETERS = 15_000
MAX_TRIPLET_NEIGHBOURS = 300


def build_model(
    supercell: Supercell,
    cutoffs: tuple[float, float] | None = None,
    born: BornCharges | None = None,
) -> ForceModel:
    """The model with these pair and triplet cutoffs (Å), or with the default ones.

    Cutoffs are reduced to what the supercell can tell apart from its periodic images.
    """
    unit, group = supercell.unit, Symmetry.of(supercell.unit)
    reach = supercell.reach - 2 * SITE_TOLERANCE
    nearest = nearest_distance(unit)
    if reach < nearest:
        raise InputError(
            f"the supercell is too small: its periodic images are {2 * supercell.reach:.2f} Å "
            f"apart, and nearest neighbours {nearest:.2f} Å"
        )
    if cutoffs is None:
        cutoffs = (
            _default_cutoff(group, 2, PAIR_NEIGHBOURS, reach),
            _default_cutoff(group, 3, TRIPLET_NEIGHBOURS, reach),
        )
    require_neighbours(unit, cutoffs)
    second, third = (min(cutoff, reach) for cutoff in cutoffs)
    if (
        third > _radius_holding(unit, MAX_TRIPLET_NEIGHBOURS)
        or estimate_parameters(group, 2, second) + estimate_parameters(group, 3, third)
        > MAX_PARAMETERS
    ):
        raise InputError(
            f"cutoffs of {second:.2f} and {third:.2f} Å pass the limit of {MAX_PARAMETERS} "
            f"parameters or {MAX_TRIPLET_NEIGHBOURS} neighbours in triplets; use smaller ones"
        )
    pairs, triplets = Basis(supercell, group, 2, second), Basis(supercell, group, 3, third)
    return ForceModel(supercell, pairs, triplets, group, born)


def require_neighbours(cell: Cell, cutoffs: tuple[float, float]) -> None:
    nearest = nearest_distance(cell)
    if not all(cutoff >= nearest for cutoff in cutoffs):
        raise InputError(
            f"the cutoffs {cutoffs[0]:g} and {cutoffs[1]:g} Å must both reach the nearest "
            f"neighbour, at {nearest:.3f} Å"
        )


def nearest_distance(cell: Cell) -> float:
    """The shortest distance between two atoms, Å."""
    return float(_distances(cell, _radius_holding(cell, 12))[0])


def _radius_holding(cell: Cell, atoms: float) -> float:
    volume = abs(np.linalg.det(cell.lattice)) / len(cell.numbers)
    return float(np.cbrt(3 * atoms * volume / (4 * np.pi)))


def _distances(cell: Cell, radius: float) -> np.ndarray:
    """From each atom of the cell to each of its neighbours, ascending."""
    bonds = find_clusters(cell, 2, radius).vectors(cell)[:, 1]
    return np.sort(np.linalg.norm(bonds, axis=1))[len(cell.numbers) :]


def _default_cutoff(group: Symmetry, order: int, neighbours: int, reach: float) -> float:
    cell = group.cell
    distances = _distances(cell, min(_radius_holding(cell, 2 * neighbours), reach))
    ends = np.flatnonzero(np.diff(distances, append=np.inf) > SITE_TOLERANCE)
    shells = distances[ends[ends < neighbours * len(cell.numbers)]] + SITE_TOLERANCE / 2
    affordable = bisect_right(
        shells.tolist(),
        float(DEFAULT_PARAMETERS),
        key=lambda radius: estimate_parameters(group, order, radius),
    )
    return float(shells[max(affordable - 1, 0)])
