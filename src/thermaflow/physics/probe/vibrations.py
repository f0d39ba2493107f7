"""The phonons of fitted springs, and a rough conductivity from them.

Each bond is taken to scatter by itself: its cubic term couples a mode to two others with no
regard for their wavevectors. A linewidth is then a convolution of the bond's own spectrum, which
costs next to nothing. The conductivity is the Wigner sum (Simoncelli, Marzari and Mauri, 2019).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.stats import qmc

from thermaflow import units
from thermaflow.physics.probe.springs import Springs

# Frequencies are angular, in √(eV/amu)/Å, which makes ħ this:
HBAR = units.THZ_TO_EV * units.SQRT_EIGENVALUE_TO_THZ
PER_SECOND = 2e12 * np.pi * units.SQRT_EIGENVALUE_TO_THZ
THERMAL_ENERGY = 300 * units.BOLTZMANN_EV
BINS = 512
SMEARING = 0.04  # of the median frequency
SOFTEST = 0.15  # of a typical mode at its wavevector; a fit's softer and imaginary modes get this


@dataclass(frozen=True)
class Vibrations:
    """Modes at 300 K, each array (wavevectors, bands) unless it says otherwise."""

    weights: np.ndarray  # they sum to one
    frequencies: np.ndarray
    imaginary: np.ndarray  # whether it was
    velocities: np.ndarray  # (3, wavevectors, bands, bands), the operator
    shares: np.ndarray  # (wavevectors, atoms, bands), of a mode's kinetic energy
    linewidths: np.ndarray  # inverse lifetimes
    gruneisen: np.ndarray
    density: float  # modes in a m³

    @property
    def speeds(self) -> np.ndarray:
        return np.linalg.norm(np.einsum("aqii->aqi", self.velocities), axis=0)

    @property
    def capacities(self) -> np.ndarray:
        """As a share of the classical one."""
        half = HBAR * self.frequencies / (2 * THERMAL_ENERGY)
        return (half / np.sinh(half)) ** 2

    def mean(self, values: np.ndarray) -> float:
        return float((self.weights * values).sum())

    def particle_conductivity(self, rates: np.ndarray) -> float:
        """In W/(m K), with these inverse lifetimes."""
        return self._in_si(self.capacities * self.speeds**2 / (3 * rates))

    def coherent_conductivity(self) -> float:
        def summed(values: np.ndarray) -> np.ndarray:
            return values[:, :, None] + values[:, None]

        frequencies, widths = self.frequencies, summed(self.linewidths) / 2
        gaps = frequencies[:, :, None] - frequencies[:, None]
        capacities = summed(frequencies) * summed(self.capacities / frequencies) / 4
        pairs = (np.abs(self.velocities) ** 2).mean(axis=0) * capacities * widths
        pairs *= (1 - np.eye(frequencies.shape[1])) / (gaps**2 + widths**2)
        return self._in_si(pairs.sum(axis=2))

    def _in_si(self, diffusivities: np.ndarray) -> float:
        scale = self.density * units.BOLTZMANN * units.ANGSTROM**2 * PER_SECOND
        return scale * self.mean(diffusivities)


def vibrations_of(springs: Springs) -> Vibrations:
    crystal, bonds = springs.crystal, springs.bonds
    count = len(crystal)
    # Points crowd towards Γ, where a few long waves carry much of the heat.
    even = qmc.Halton(3, scramble=False).random(np.clip(500 // count, 8, 160) + 1)[1:]
    even = (even + 0.13) % 1 - 0.5
    reach = 2 * np.abs(even).max(axis=1)
    wavevectors = 2 * np.pi * (even * reach[:, None]) @ crystal.cell.reciprocal().array
    weights = np.outer(reach**3 / (reach**3).sum(), np.full(3 * count, 1 / (3 * count)))

    lightness = crystal.get_masses().repeat(3) ** -0.5
    hessian = springs.hessian(wavevectors) + block_diag(*springs.on_site())
    squares, modes = np.linalg.eigh(hessian * np.outer(lightness, lightness))
    frequencies = np.sqrt(np.abs(squares))
    typical = np.quantile(frequencies, 0.3)
    zone = np.linalg.norm(wavevectors, axis=1) * (crystal.get_volume() / count) ** (1 / 3) / np.pi
    frequencies = np.maximum(frequencies, SOFTEST * typical * np.minimum(zone, 1)[:, None])
    moves = (modes * lightness[:, None]).astype(np.complex64)
    slopes = np.array(
        [springs.hessian(wavevectors, 1j * each) for each in bonds.vectors.T], dtype=np.complex64
    )
    velocities = moves.conj().mT @ slopes @ moves / (frequencies[:, :, None] + frequencies[:, None])

    linewidths, softening = _scattering(springs, wavevectors, weights, frequencies, moves)
    return Vibrations(
        weights,
        frequencies,
        squares < 0,
        velocities,
        (np.abs(modes) ** 2).reshape(len(modes), count, 3, -1).sum(axis=2),
        linewidths,
        gruneisen=-softening / (6 * frequencies**2),
        density=3 * count / (crystal.get_volume() * units.ANGSTROM**3),
    )


def _scattering(
    springs: Springs,
    wavevectors: np.ndarray,
    weights: np.ndarray,
    frequencies: np.ndarray,
    moves: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's linewidth, and the slope of its squared frequency under a uniform stretch."""
    first, second, vectors, _ = springs.bonds
    one_way = vectors @ np.sqrt([1.0, 2, 3]) > 0
    chosen = np.flatnonzero(one_way & springs.cubic.any(axis=1))
    if not len(chosen):
        return np.full(frequencies.shape, 1e-6), np.zeros(frequencies.shape)
    chosen = chosen[np.argsort(springs.orbits[chosen])]
    _, starts, sizes = np.unique(springs.orbits[chosen], return_index=True, return_counts=True)
    lengths = springs.bonds.lengths[chosen]

    moves = moves.reshape(len(moves), -1, 3, moves.shape[-1])
    phases = np.exp(1j * wavevectors @ vectors[chosen].T).astype(np.complex64)
    relative = moves[:, second[chosen]] * phases[:, :, None, None] - moves[:, first[chosen]]
    unit = (vectors[chosen] / lengths[:, None]).astype(np.float32)
    along = np.abs((relative * unit[:, :, None]).sum(axis=2)) ** 2
    across = (np.abs(relative) ** 2).sum(axis=2) - along
    # (orbits, modes), summed over each orbit's bonds.
    along, across = (
        np.add.reduceat(each, starts, axis=1).swapaxes(0, 1).reshape(len(starts), -1)
        for each in (along, across)
    )

    omega = frequencies.ravel()
    step = 3.3 * omega.max() / BINS  # the sums of two frequencies must not wrap onto the modes
    times = 2 * np.pi * np.fft.rfftfreq(BINS, step)
    occupations = 1 / np.expm1(HBAR * omega / THERMAL_ENERGY)
    amplitudes = weights.ravel() * frequencies.shape[1] * HBAR / (2 * omega)
    turns = np.outer(omega, times).astype(np.float32)
    sines = np.sin(turns)
    even = (amplitudes * (2 * occupations + 1)).astype(np.float32)[:, None] * np.cos(turns)
    odd = amplitudes.astype(np.float32)[:, None] * sines
    # Each bond's correlations in time, along it and in one direction across it.
    lengthwise, sideways = (
        (each @ even - 1j * (each @ odd)) / (share * sizes[:, None])
        for each, share in ((along, 1), (across, 2))
    )
    a, b = springs.cubic[chosen[starts]].T[:, :, None]
    smearing = max(SMEARING * np.median(omega), step)
    window = np.exp(-((smearing * times) ** 2) / 2) * times[1]
    noises = a**2 / 2 * lengthwise**2 + b**2 * sideways**2, b**2 * lengthwise * sideways
    damping = sum(
        (each.T @ (-noise.imag * window).astype(np.float32) * sines).sum(axis=1)
        for each, noise in zip((along, across), noises, strict=True)
    )
    linewidths = np.maximum(2 * damping / (HBAR * omega), 1e-5 * omega)
    softening = lengths[starts] @ (a * along + b * across)
    return linewidths.reshape(frequencies.shape), softening.reshape(frequencies.shape)
