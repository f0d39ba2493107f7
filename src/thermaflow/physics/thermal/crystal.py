"""A crystal at any temperature of a range, from its constants at up to three of them.

Thermal change is smooth in the heat h, the phonons' energy with the zero-point part, where it is
not in T. So constants and lattices are polynomials in h through the sampled stations.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from thermaflow.physics.phonons.force_constants import ForceConstants
from thermaflow.physics.thermal.gas import PhononGas, Thermodynamics, oscillators
from thermaflow.physics.thermal.lattice import Lattice, cubic_load

LOAD_POINTS, THERMODYNAMIC_POINTS = 2000, 24_000  # of a mesh, times the atoms
_STEP = 0.02  # of the temperature, in central differences
# Stations whose heats are closer than this factor do not tell a slope from a curvature.
APART = 1.6
HALFWAY = 0.5  # of the coolest's heat, where the lattice is then sampled too


def heat(spectrum: np.ndarray, temperature: float) -> float:
    """eV per atom, of the modes with these frequencies in THz."""
    return 3 * float(oscillators(spectrum, temperature).energy.mean())


def weights_through(points: np.ndarray, at: float) -> np.ndarray:
    """What each point's value counts for in the polynomial through them all (Lagrange's)."""
    return np.linalg.solve(np.vander(points / at).T, np.ones(len(points)))


@dataclass(frozen=True)
class Expansion:
    """What the samples say beyond the third order, at each station."""

    lattice: Lattice
    # (stations, coordinates): the lattice, less what the coolest's third order would make of it.
    # A further row is that of HALFWAY.
    shifts: np.ndarray
    energies: np.ndarray  # eV per atom: the mean energy above rest, less the harmonic part


class Warm(NamedTuple):
    """The lattice at one temperature."""

    volume: float  # Å³ per atom
    expansion: np.ndarray  # (3, 3), 1/K


@dataclass(frozen=True)
class ThermalCrystal:
    stations: list[ForceConstants]  # on the same clusters
    temperatures: np.ndarray  # K, of the stations
    spectrum: np.ndarray  # THz; it defines the heat
    expansion: Expansion | None = None

    @property
    def heats(self) -> np.ndarray:
        return np.array([heat(self.spectrum, each) for each in self.temperatures])

    def weights(self, temperature: float) -> np.ndarray:
        if len(self.stations) == 1:
            return np.ones(1)
        return weights_through(self.heats, heat(self.spectrum, temperature))

    def constants(self, temperature: float) -> ForceConstants:
        first, weights = self.stations[0], self.weights(temperature)
        if len(weights) == 1:
            return first

        def mixed(part: str, name: str) -> np.ndarray:
            values = [getattr(getattr(each, part), name) for each in self.stations]
            return np.tensordot(weights, values, 1)

        cell = first.cell.reshaped(mixed("cell", "lattice"), mixed("cell", "positions"))
        pairs = replace(first.pairs, blocks=mixed("pairs", "blocks"))
        triplets = replace(first.triplets, blocks=mixed("triplets", "blocks"))
        return replace(first, cell=cell, pairs=pairs, triplets=triplets)

    def lattice_at(self, temperature: float) -> Warm:
        assert self.expansion is not None
        lattice = self.expansion.lattice
        cooler, warmer = self._coordinates(temperature * np.array([1 - _STEP, 1 + _STEP]))
        volume = lattice.cell((cooler + warmer) / 2).volume / len(lattice.rest.numbers)
        return Warm(volume, lattice.strain(warmer - cooler) / (2 * _STEP * temperature))

    def gas(self, temperature: float) -> PhononGas:
        return PhononGas(self.constants(temperature), THERMODYNAMIC_POINTS)

    def thermodynamics(self, temperature: float, gas: PhononGas | None = None) -> Thermodynamics:
        """Per atom, of that temperature's `gas`. The energies count from the crystal at rest."""
        harmonic = (gas or self.gas(temperature)).per_atom(temperature)
        if self.expansion is None:
            return harmonic
        # What the harmonic energy leaves out is zero without heat, and mostly goes as its square.
        heats = self.heats / heat(self.spectrum, temperature)
        powers = [2, 1, 3][: len(heats) if heats.max() > APART * heats.min() else 1]
        excess = np.linalg.lstsq(heats[:, None] ** powers, self.expansion.energies)[0].sum()
        return harmonic._replace(
            energy=harmonic.energy + excess, free_energy=harmonic.free_energy + excess
        )

    def gruneisen(self, temperature: float) -> float:
        """The modes' −d ln ω / d ln V, weighted by their heat capacities."""
        constants = self.constants(temperature)
        gas = PhononGas(constants, LOAD_POINTS)
        capacities = oscillators(gas.frequencies, temperature).heat_capacity
        change = gas.correlations(constants.triplets, capacities)
        _, virial = cubic_load(constants.cell, constants.triplets, change)
        return float(-np.trace(virial) / 3 / capacities.sum(axis=1).mean())

    def _coordinates(self, temperatures: np.ndarray) -> np.ndarray:
        """The third order gives the shape in T, and a polynomial in the heat the small rest."""
        assert self.expansion is not None
        shifts, heats = self.expansion.shifts, self.heats
        powers = np.arange(min(len(shifts), 3 if len(heats) == len(shifts) else 2))
        if len(heats) == len(shifts) and heats[-1] < APART * heats[0]:
            powers = powers[:1]
        heats = np.append(heats, HALFWAY * heats[0])[: len(shifts), None]
        terms = np.linalg.lstsq(heats**powers, shifts / heats)[0]
        wanted = np.array([[heat(self.spectrum, each)] for each in temperatures])
        steps = thermal_step(self.expansion.lattice, self.stations[0], temperatures)
        return steps + wanted ** (powers + 1) @ terms


def thermal_step(
    lattice: Lattice, constants: ForceConstants, temperatures: float | np.ndarray
) -> np.ndarray:
    """`cubic_step` of all the crystal's waves, at one temperature or each of several."""
    gas, steps = PhononGas(constants, LOAD_POINTS), []
    for temperature in np.atleast_1d(temperatures):
        energies = oscillators(gas.frequencies, temperature).energy
        steps.append(cubic_step(lattice, constants, gas.correlations(constants.triplets, energies)))
    return np.reshape(steps, (*np.shape(temperatures), -1))


def cubic_step(lattice: Lattice, constants: ForceConstants, correlations: np.ndarray) -> np.ndarray:
    """How far the third order's load would move a lattice that kept its stiffness at rest."""
    load = cubic_load(constants.cell, constants.triplets, correlations)
    return -lattice.compliance @ lattice.gradient(np.zeros(len(lattice.compliance)), *load)
