"""Heat carried between bands: Eq. 9 of Isaeva et al., Nat. Commun. 10, 3853 (2019).

κ = (1/NV) Σ_{s≠s′} c_ss′ v_ss′ ⊗ v_s′s · γ / (γ² + (ω − ω′)²),   γ = (1/τ + 1/τ′) / 2
c_ss′ = k x x′ (n′ − n) / (x − x′),                                x = ħω/kT
"""

import numpy as np

from thermaflow.physics.phonons.solver.boltzmann import conducting_capacities
from thermaflow.physics.phonons.solver.modes import Modes


def coherent_conductivity(modes: Modes, rates: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """A third of the trace in W/(m K), from `rates` (stars, bands, temperatures) in 1/ps."""
    operator, bands = modes.velocity_operator, np.arange(modes.sets.shape[1])
    speeds = np.sum(operator.real**2 + operator.imag**2, axis=1)
    speeds[modes.sets[:, :, None] == modes.sets[:, None]] = 0
    speeds[:, bands, bands] = _within_sets(modes)
    speeds *= modes.mesh.weights[:, None, None]
    gaps = (2 * np.pi * (modes.frequencies[:, :, None] - modes.frequencies[:, None])) ** 2
    roots = np.sqrt(conducting_capacities(modes, temperatures))
    energies = modes.reduced_energies(temperatures)
    totals = np.zeros(len(temperatures))
    for index in range(len(temperatures)):
        root, energy, rate = roots[..., index], energies[..., index], rates[..., index]
        half = np.maximum(np.abs(energy[:, :, None] - energy[:, None]) / 2, 1e-9)
        capacity = root[:, :, None] * root[:, None] * np.sinh(half) / half
        width = (rate[:, :, None] + rate[:, None]) / 2
        totals[index] = np.sum(capacity * speeds * width / np.maximum(width**2 + gaps, 1e-200)) / 3
    return totals


def _within_sets(modes: Modes) -> np.ndarray:
    """Σ|v_ss′|² between the bands of a degenerate set, shared out as (stars, bands).

    Where bands meet in a cone, this depends on the direction from which the point is reached.
    The mean over directions is taken, which is half of the whole for a round cone.
    """
    mean = modes.velocities
    cones = modes.set_products() - mean[..., None] * mean[..., None, :]
    result = np.zeros(modes.sets.shape)
    split = np.trace(cones, axis1=2, axis2=3) > 1e-8
    slopes = np.sqrt(np.maximum(np.linalg.eigvalsh(cones[split]), 0))
    result[split] = np.sum(slopes**2, axis=1) - np.sum(slopes**3, axis=1) / slopes.sum(axis=1)
    return result
