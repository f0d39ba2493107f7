"""What an alloy's disorder does to its phonons, as functions of frequency."""

from dataclasses import dataclass

import numpy as np

from thermaflow.units import BOLTZMANN_EV, SQRT_EIGENVALUE_TO_THZ, THZ_TO_EV


@dataclass(frozen=True)
class DisorderRates:
    """Rows are for the three lowest bands and, where there is a fourth, for all the others."""

    frequencies: np.ndarray  # (bins,), THz
    added: np.ndarray  # (4, bins): the rate beyond that of the masses, over ν⁴, in 1/(ps THz⁴)
    kept: np.ndarray  # (4, bins): the share of the masses' rate that is left, at most 1
    elastic: np.ndarray  # (bins,): the mean of the whole rate, 1/ps
    # (3, bins): Σ (γ − γ̄)² q² / (M ν²) over a bin's modes in one cell, for each band of sound.
    couplings: np.ndarray

    def damping(self, frequencies: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
        """Akhiezer's, in 1/ps, of sound with `frequencies` (..., 3): (..., 3, temperatures).

            1/τ = T q² Σ C (γ − γ̄)² Γ / (Γ² + ω²) / M

        Sound shifts the thermal modes of one frequency unequally, and disorder exchanges them at
        the rate Γ, which takes its energy.
        """
        sound = np.maximum(frequencies[..., None], 1e-9)
        response = self.elastic / (self.elastic**2 + (2 * np.pi * sound) ** 2)
        response *= self.couplings * sound**2 * np.clip(self.frequencies / sound - 1, 0, 1)
        half = np.minimum(
            THZ_TO_EV * self.frequencies[:, None] / (2 * BOLTZMANN_EV * temperatures), 300
        )
        energies = BOLTZMANN_EV * temperatures * (half / np.sinh(half)) ** 2
        return response @ energies * (2 * np.pi * SQRT_EIGENVALUE_TO_THZ) ** 2
