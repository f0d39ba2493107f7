"""Heat carried between bands: Eq. 9 of Isaeva et al., Nat. Commun. 10, 3853 (2019).

κ = (1/NV) Σ_{s≠s′} c_ss′ v_ss′ ⊗ v_s′s · γ / (γ² + (ω − ω′)²),   γ = (1/τ + 1/τ′) / 2
c_ss′ = k x x′ (n′ − n) / (x − x′),                                x = ħω/kT
"""

from collections.abc import Iterator

import numpy as np

from thermaflow.physics.phonons.solver.boltzmann import conducting_capacities, ratio
from thermaflow.physics.phonons.solver.modes import Modes


def coherent_conductivity(modes: Modes, rates: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """(temperatures, 3, 3) in W/(m K), from `rates` (stars, bands, temperatures) in 1/ps."""
    operator = modes.velocity_operator.reshape(len(modes.sets), 3, -1)
    apart, within = modes.sets[:, :, None] != modes.sets[:, None], _within_sets(modes)
    totals = np.zeros((len(temperatures), 3, 3))
    for total, (weights, _, _) in zip(totals, _pairs(modes, rates, temperatures), strict=True):
        total += np.tensordot(weights.diagonal(0, 1, 2), within)
        weights = (weights * apart).reshape(len(operator), 1, -1)
        for part in (operator.real, operator.imag):
            total += np.sum((weights * part) @ part.mT, axis=0)
    # Each star was summed as if all its points were its leader.
    return modes.mesh.operations.average(totals)


def coherent_slopes(modes: Modes, rates: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """What the tensor's trace gains with the rate of each star's band, shaped as the `rates`."""
    squares = np.sum(np.abs(modes.velocity_operator) ** 2, axis=1)
    squares *= modes.sets[:, :, None] != modes.sets[:, None]
    squares += _within_sets(modes).trace(0, 2, 3)[..., None] * np.eye(squares.shape[1])
    slopes = [
        np.sum(squares * weights * ratio(gaps - width**2, width * (gaps + width**2)), axis=2)
        for weights, width, gaps in _pairs(modes, rates, temperatures)
    ]
    return np.stack(slopes, axis=2)


def _pairs(
    modes: Modes, rates: np.ndarray, temperatures: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    """For each temperature, the factor of v ⊗ v, γ and (ω − ω′)², each (stars, bands, bands)."""
    gaps = (2 * np.pi * (modes.frequencies[:, :, None] - modes.frequencies[:, None])) ** 2
    roots = np.sqrt(conducting_capacities(modes, temperatures))
    energies = modes.reduced_energies(temperatures)
    for index in range(len(temperatures)):
        root, energy, rate = roots[..., index], energies[..., index], rates[..., index]
        half = np.maximum(np.abs(energy[:, :, None] - energy[:, None]) / 2, 1e-9)
        capacity = root[:, :, None] * root[:, None] * np.sinh(half) / half
        width = (rate[:, :, None] + rate[:, None]) / 2
        weights = capacity * width / np.maximum(width**2 + gaps, 1e-200)
        yield weights * modes.mesh.weights[:, None, None], width, gaps


def _within_sets(modes: Modes) -> np.ndarray:
    """Σ v_ss′ ⊗ v_s′s between the bands of a degenerate set, shared out as (stars, bands, 3, 3).

    Where bands meet in a cone, this depends on the direction from which the point is reached.
    The mean over directions is taken, which is half of the whole for a round cone.
    """
    mean = modes.velocities
    cones = modes.set_products() - mean[..., None] * mean[..., None, :]
    result = np.zeros_like(cones)
    split = np.trace(cones, axis1=2, axis2=3) > 1e-8
    squares, axes = np.linalg.eigh(cones[split])
    slopes = np.sqrt(np.maximum(squares, 0))
    across = slopes**2 * (1 - slopes / slopes.sum(axis=1, keepdims=True))
    result[split] = axes * across[:, None] @ axes.mT
    return result
