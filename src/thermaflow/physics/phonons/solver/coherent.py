"""Heat carried between bands: Eq. 9 of Isaeva et al., Nat. Commun. 10, 3853 (2019).

    κ = (1/NV) Σ c_ss′ v_ss′ ⊗ v_s′s · γ / (γ² + (ω − ω′)²),   γ = (1/τ + 1/τ′) / 2
    c_ss′ = k x x′ (n′ − n) / (x − x′),                         x = ħω/kT

The terms with s = s′ are the single-mode conductivity.
"""

import numpy as np

from thermaflow.physics.phonons.solver.boltzmann import conducting_capacities
from thermaflow.physics.phonons.solver.modes import Modes
import os


def green_kubo_conductivity(
    modes: Modes, rates: np.ndarray, temperatures: np.ndarray
) -> np.ndarray:
    """A third of the trace in W/(m K), s = s′ included, from `rates` (stars, bands, T) in 1/ps."""
    operator = modes.velocity_operator
    speeds = np.sum(operator.real**2 + operator.imag**2, axis=1) * modes.mesh.weights[:, None, None]
    if os.environ.get("NJC"):
        f = np.maximum(modes.frequencies, 1e-3)
        speeds *= (f[:, :, None] + f[:, None]) ** 2 / 4 / f[:, :, None] / f[:, None]
    gaps = 2 * np.pi * (modes.frequencies[:, :, None] - modes.frequencies[:, None])
    roots = np.sqrt(conducting_capacities(modes, temperatures))
    energies = modes.reduced_energies(temperatures)
    totals = []
    for root, energy, rate in zip(
        *(np.moveaxis(a, 2, 0) for a in (roots, energies, rates)), strict=True
    ):
        half = np.maximum(np.abs(energy[:, :, None] - energy[:, None]) / 2, 1e-9)
        capacity = root[:, :, None] * root[:, None] * np.sinh(half) / half
        width = (rate[:, :, None] + rate[:, None]) / 2
        totals.append(np.sum(capacity * speeds * width / np.maximum(width**2 + gaps**2, 1e-200)))
    return np.array(totals) / 3
