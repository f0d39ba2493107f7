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
_WIDE = 1.6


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
    shifts: np.ndarray  # (stations, coordinates): the lattice, less the third order's share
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
        cooler, warmer = (self._coordinates(temperature * (1 + s)) for s in (-_STEP, _STEP))
        volume = lattice.cell((cooler + warmer) / 2).volume / len(lattice.rest.numbers)
        return Warm(volume, lattice.strain(warmer - cooler) / (2 * _STEP * temperature))

    def thermodynamics(self, temperature: float) -> Thermodynamics:
        """Per atom. The energies count from the relaxed crystal at rest."""
        harmonic = PhononGas(self.constants(temperature), THERMODYNAMIC_POINTS).per_atom(
            temperature
        )
        if self.expansion is None:
            return harmonic
        excess = self._from_rest(self.expansion.energies, temperature)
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

    def _coordinates(self, temperature: float) -> np.ndarray:
        assert self.expansion is not None
        constants, lattice = self.constants(temperature), self.expansion.lattice
        gas = PhononGas(constants, LOAD_POINTS)
        energies = oscillators(gas.frequencies, temperature).energy
        correlations = gas.correlations(constants.triplets, energies)
        step = cubic_step(lattice, constants, correlations)
        return self._from_rest(self.expansion.shifts, temperature) + step

    def _from_rest(self, values: np.ndarray, temperature: float) -> np.ndarray:
        """What the lowest order leaves out is zero without heat, and mostly goes as its square."""
        heats = self.heats / heat(self.spectrum, temperature)
        powers = [2, 1, 3][: len(heats) if heats.max() > _WIDE * heats.min() else 1]
        return np.linalg.lstsq(heats[:, None] ** powers, values)[0].sum(axis=0)


def cubic_step(lattice: Lattice, constants: ForceConstants, correlations: np.ndarray) -> np.ndarray:
    """How far the third order's load would move a lattice that kept its stiffness at rest."""
    load = cubic_load(constants.cell, constants.triplets, correlations)
    return -lattice.compliance @ lattice.gradient(np.zeros(len(lattice.compliance)), *load)
