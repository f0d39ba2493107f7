"""The lattice and the energy that each station's samples point to."""

from dataclasses import replace

import numpy as np

from thermaflow.physics.phonons.force_constants import ForceConstants
from thermaflow.physics.tdep.batches import Sample, stacked
from thermaflow.physics.tdep.station import Rest, Station
from thermaflow.physics.thermal.crystal import HALFWAY, Expansion, cubic_step, thermal_step


def measure_expansion(
    rest: Rest,
    stations: list[Station],
    constants: list[ForceConstants],
    anharmonicity: list[float],
    halfway: Station | None,
) -> Expansion:
    """`halfway` has that share of the coolest station's heat."""
    lattice, coolest = rest.lattice, constants[0]
    shifts, energies = [], []
    pressure = -np.trace(np.mean([each.stress for each in rest.samples], axis=0)) / 3
    for station, own, share in zip(stations, constants, anharmonicity, strict=True):
        shifts.append(_shift(rest, station, own, share, coolest))
        # With the work against the pressure, this gives Gibbs's free energy.
        work = pressure * (own.cell.volume - lattice.rest.volume) / len(own.cell.numbers)
        mean, at_rest = (np.mean([s.energy for s in each.samples]) for each in (station, rest))
        energies.append(mean - at_rest + work)
    if halfway is not None:
        own = replace(coolest, pairs=halfway.update())
        shifts.append(_shift(rest, halfway, own, anharmonicity[0] * HALFWAY**0.5, coolest))
    return Expansion(lattice, np.array(shifts), np.array(energies))


def _shift(
    rest: Rest, station: Station, own: ForceConstants, anharmonicity: float, coolest: ForceConstants
) -> np.ndarray:
    """The third order's load on the very samples is taken off, and their scatter with it. That on
    a whole mesh of waves takes its place."""
    supercell, lattice = station.harmonic.supercell, rest.lattice

    def third_order(samples: list[Sample]) -> np.ndarray:
        moves = stacked(samples)[0].reshape(-1, 3 * len(supercell.atoms))
        correlations = supercell.correlations(own.triplets, moves.T @ moves / len(moves))
        return cubic_step(lattice, own, correlations)

    shift = station.balance(rest, anharmonicity) - third_order(station.samples)
    shift += third_order(rest.samples)
    if own is not coolest:
        ours, theirs = (thermal_step(lattice, each, station.temperature) for each in (own, coolest))
        shift += station.sampler.share * (ours - theirs)
    return shift
