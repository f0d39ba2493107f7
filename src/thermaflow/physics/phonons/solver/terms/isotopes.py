"""Scattering by mass disorder, after Tamura, Phys. Rev. B 27, 858:

    1/τ = (π/2N) ω² Σ′ Σ_atoms g |e*·e′|² δ(ω − ω′)

The sum over the second mode is a 3×3 density of states for each atom, tabulated once.
"""

from typing import Any

import numpy as np

from thermaflow.kernels.compiling import compiled
from thermaflow.kernels.simd import WIDTH, load, maximum, splat, store
from thermaflow.physics.phonons.solver.deltas import Widths, delta
from thermaflow.physics.phonons.solver.modes import Modes
from thermaflow.physics.phonons.solver.terms.base import Gas, Term

MOST_BINS = 20_000


class Isotopes(Term):
    name = "isotopes"

    def __init__(self, gas: Gas, plan: Any = None) -> None:
        self.rates = mass_rates(gas, gas.variances)[..., None]

    @staticmethod
    def applies(gas: Gas) -> bool:
        return bool(gas.variances.any())


def mass_rates(gas: Gas, variances: np.ndarray) -> np.ndarray:
    """In TDEP's convention, the overlap is Σ|e_i||e′_i| over Cartesian components."""
    modes, widths = gas.modes, gas.widths
    vectors = modes.eigenvectors.mT.reshape(modes.frequencies.size, -1, 3)
    operations = modes.mesh.operations
    if gas.settings.convention == "tdep":
        own, others = _outer(np.abs(vectors)), np.zeros((*vectors.shape[:2], 9))
        for rotation, targets in zip(operations.rotations, operations.images, strict=True):
            others[:, targets] += _outer(np.abs(vectors @ rotation.T)) / len(operations)
    else:
        own = _outer(vectors)
        # Only the leader of each star is at hand; the operations supply the other points.
        mixing = np.zeros((len(variances), 9, len(variances), 9))
        for rotation, targets in zip(operations.rotations, operations.images, strict=True):
            mixing[np.arange(len(targets)), :, targets] += np.kron(rotation, rotation).T
        others = np.tensordot(own, mixing) / len(operations)
    grid, density = density_of_states(
        modes, widths, (others * variances[:, None]).reshape(len(own), -1)
    )

    place = np.maximum(modes.frequencies.ravel(), 0) / grid[1]
    lower = place.astype(int)
    below, above = (np.vecdot(density[lower + k], own.reshape(len(own), -1)) for k in (0, 1))
    overlap = (below + (place - lower) * (above - below)).reshape(modes.frequencies.shape)
    return modes.shared(np.pi**2 * modes.frequencies**2 * overlap)


def _outer(vectors: np.ndarray) -> np.ndarray:
    return (vectors[..., None] * vectors[..., None, :].conj()).real.reshape(*vectors.shape[:2], 9)


def density_of_states(
    modes: Modes, widths: Widths, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies from zero (bins,), and Σ values δ(ν − ν′)/N (bins, k) of `values` (modes, k)."""
    floor, gaussian, _ = widths.shape
    reaches = np.sqrt(floor**2 + np.sum(widths.slopes**2, axis=2))
    top = (modes.frequencies + reaches).max()
    step = max(reaches.mean() / (60 if gaussian else 15), top / MOST_BINS)
    grid = step * np.arange(int(top / step) + 2 * WIDTH, dtype=float)
    density = np.zeros((values.shape[1], len(grid)), dtype=np.float32)
    shares = modes.alive * modes.mesh.weights[:, None] / modes.mesh.size
    _deposit(
        grid.astype(np.float32),
        modes.frequencies.ravel(),
        np.maximum(reaches, 3 * step).ravel(),
        gaussian,
        values * shares.reshape(-1, 1),
        density,
    )
    return grid, np.array(density.T, dtype=float, order="C")


@compiled
def _deposit(
    grid: np.ndarray,
    centres: np.ndarray,
    reaches: np.ndarray,
    gaussian: bool,
    values: np.ndarray,
    density: np.ndarray,
) -> None:
    for mode in range(len(centres)):
        inverse = splat(1 / reaches[mode] ** 2)
        first = max(0, int((centres[mode] - reaches[mode]) / grid[1]))
        for start in range(first, int((centres[mode] + reaches[mode]) / grid[1]) + 1, WIDTH):
            offset = load(grid, start) - splat(centres[mode])
            inside = maximum(splat(1.0) - offset * offset * inverse, splat(0.0))
            height = delta(splat(1.0) - inside, inverse, gaussian)
            for k in range(len(density)):
                place = k * len(grid) + start
                store(density, place, load(density, place) + splat(values[mode, k]) * height)
