"""The error that a finite set of configurations leaves in the conductivity."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from thermaflow.errors import CalculationError, UnconvergedError
from thermaflow.physics.phonons.conductivity import (
    Conductivity,
    SolverSettings,
    default_mesh,
    solve_conductivity,
)

if TYPE_CHECKING:
    from thermaflow.physics.tdep.fit import Fit

# The 97.5% points of Student's t with 1 to 9 degrees of freedom.
_STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
COARSE_DENSITY = 0.05  # of the default number of mesh points
COARSE_TOLERANCE = 0.05
# A coarse mesh lacks the longest waves, which feel noise in the constants most, and a loop that
# stops at a small estimate tends to stop at a low one.
COARSE_ALLOWANCE = 1.4


def configuration_error(fit: "Fit", settings: SolverSettings) -> np.ndarray:
    """The 95% half-width at each temperature, as a fraction of κ: a jackknife on a coarse mesh."""
    coarse = replace(settings, tolerance=COARSE_TOLERANCE, smearing=None)
    # Where a gap closes most channels, a coarse mesh may leave a phonon with no way to scatter.
    for density in (COARSE_DENSITY, 4 * COARSE_DENSITY, 1):
        coarse = replace(coarse, mesh=default_mesh(fit.constants.cell, density))
        solve = partial(solve_conductivity, settings=coarse, estimate_mesh_error=False)
        try:
            best = solve(fit.constants)
            break
        except UnconvergedError:
            if density == 1:
                raise
    try:
        changes = (
            np.array([solve(each, like=best).kappa for each in fit.replicates]) / best.kappa - 1
        )
    except CalculationError:  # the noise reaches as far as an instability
        return np.ones(len(best.kappa))
    scatter = _STUDENT[len(changes) - 2] * np.linalg.norm(changes - changes.mean(axis=0), axis=0)
    # Noise in the constants adds scattering of its own. The replicates' steps sum to zero, so
    # what is left in the sum of their changes is that bias. A prior takes off half or more.
    bias = np.abs(changes.sum(axis=0)) / (1 + fit.has_prior)
    return COARSE_ALLOWANCE * (scatter + bias)


def summarise(found: Conductivity, relative_error: float | np.ndarray | None) -> dict[str, Any]:
    """Plain values. The random errors add in quadrature; the mesh's is a bias, and adds whole."""
    parts = {
        "configurations": None if relative_error is None else relative_error * found.kappa,
        "sampling": found.sampling_error,
        "mesh": found.mesh_error,
    }
    total = np.hypot(
        (0 if relative_error is None else relative_error) * found.kappa, found.sampling_error
    )
    total += found.mesh_error
    return {
        "temperatures": found.temperatures.tolist(),
        "kappa": found.kappa.tolist(),
        "kappa_error": total.tolist(),
        "kappa_particle": found.kappa_particle.tolist(),
        "kappa_single_mode": found.kappa_single_mode.tolist(),
        "kappa_coherent": found.kappa_coherent.tolist(),
        "kappa_tensor": found.kappa_tensor.tolist(),
        "kappa_on_mesh": found.kappa_on_mesh.tolist(),
        "kappa_error_parts": {k: None if v is None else v.tolist() for k, v in parts.items()},
        "mesh": list(found.mesh),
    }
