"""Heat carried between bands: Eq. 9 of Isaeva et al., Nat. Commun. 10, 3853 (2019).

κ = (1/NV) Σ_{s≠s′} c_ss′ v_ss′ ⊗ v_s′s · γ / (γ² + (ω − ω′)²),   γ = (1/τ + 1/τ′) / 2
c_ss′ = k x x′ (n′ − n) / (x − x′),                                x = ħω/kT
"""

import numpy as np

from thermaflow.physics.phonons.solver.boltzmann import conducting_capacities
from thermaflow.physics.phonons.solver.modes import Modes


def coherent_conductivity(modes: Modes, rates: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """(temperatures, 3, 3) in W/(m K), from `rates` (stars, bands, temperatures) in 1/ps."""
    operator = modes.velocity_operator.reshape(len(modes.sets), 3, -1)
    apart, within = modes.sets[:, :, None] != modes.sets[:, None], _within_sets(modes)
    gaps = (2 * np.pi * (modes.frequencies[:, :, None] - modes.frequencies[:, None])) ** 2
    roots = np.sqrt(conducting_capacities(modes, temperatures))
    energies = modes.reduced_energies(temperatures)
    totals = np.zeros((len(temperatures), 3, 3))
    for index in range(len(temperatures)):
        root, energy, rate = roots[..., index], energies[..., index], rates[..., index]
        half = np.maximum(np.abs(energy[:, :, None] - energy[:, None]) / 2, 1e-9)
        capacity = root[:, :, None] * root[:, None] * np.sinh(half) / half
        width = (rate[:, :, None] + rate[:, None]) / 2
        weights = capacity * width / np.maximum(width**2 + gaps, 1e-200)
        weights *= modes.mesh.weights[:, None, None]
        totals[index] = np.tensordot(weights.diagonal(0, 1, 2), within)
        weights = (weights * apart).reshape(len(operator), 1, -1)
        for part in (operator.real, operator.imag):
            totals[index] += np.sum((weights * part) @ part.mT, axis=0)
    # Each star was summed as if all its points were its leader.
    return modes.mesh.operations.average(totals)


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
