"""The conductivity at each temperature from that temperature's own constants.

One solution on the fine mesh serves all, with the constants of the middle temperature. Each other
one is then scaled by what its own constants change on a mesh of half the divisions, where both
solutions share their sample of processes.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from thermaflow.physics.phonons.conductivity import Conductivity, SolverSettings, solve_conductivity
from thermaflow.physics.thermal.crystal import ThermalCrystal

RATIO_TOLERANCE = 0.04
RATIO_DOUBT = 0.15  # of a ratio's logarithm, which counts as the coarser mesh's error
COLDEST_RATIO = 150.0  # K; below it a coarse mesh lacks the waves that carry the heat
_FEWEST_DIVISIONS = 9


def solve_temperatures(
    crystal: ThermalCrystal, settings: SolverSettings, density: float = 1
) -> Conductivity:
    """`density` scales the number of points of the default mesh."""
    temperatures = np.array(settings.temperatures)
    middle = np.sort(temperatures)[(len(temperatures) - 1) // 2]
    reference = crystal.constants(middle)
    fine = solve_conductivity(reference, settings, density=density)
    if len(crystal.stations) == 1 or np.ptp(temperatures) == 0:
        return fine
    mesh = np.array(fine.mesh)
    mesh = mesh // 2 | 1 if mesh.max() >= 2 * _FEWEST_DIVISIONS else mesh
    smearing = settings.smearing and settings.smearing * max(fine.mesh) / mesh.max()
    tolerance = max(settings.tolerance, RATIO_TOLERANCE) * (settings.tolerance > 0)
    particle, coherent, single_mode = (
        np.tile(np.eye(3), (len(temperatures), 1, 1)),
        *np.ones((2, len(temperatures))),
    )
    judged = np.maximum(temperatures, COLDEST_RATIO)
    coarse = replace(settings, mesh=tuple(mesh.tolist()), smearing=smearing, tolerance=tolerance)
    solve = partial(solve_conductivity, estimate_mesh_error=False, long_waves=fine.long_waves)
    before = solve(reference, replace(coarse, temperatures=tuple(judged)))
    for index in np.flatnonzero(temperatures != middle):
        own = replace(coarse, temperatures=(judged[index],))
        after = solve(crystal.constants(temperatures[index]), own, like=before)
        particle[index] = _root(after.particle_tensor[0]) @ np.linalg.pinv(
            _root(before.particle_tensor[index])
        )
        coherent[index] = after.kappa_coherent[0] / max(before.kappa_coherent[index], 1e-300)
        single_mode[index] = after.kappa_single_mode[0] / before.kappa_single_mode[index]
    scaled = replace(
        fine,
        particle_tensor=particle @ fine.particle_tensor @ particle.mT,
        coherent_tensor=coherent[:, None, None] * fine.coherent_tensor,
        kappa_single_mode=single_mode * fine.kappa_single_mode,
    )
    ratios = scaled.kappa / fine.kappa
    return replace(
        scaled,
        kappa_on_mesh=ratios * fine.kappa_on_mesh,
        sampling_error=ratios * fine.sampling_error,
        mesh_error=np.hypot(ratios * fine.mesh_error, RATIO_DOUBT * np.log(ratios) * scaled.kappa),
        solution=fine.solution.scaled(scaled.kappa_particle / fine.kappa_particle),
    )


def _root(tensor: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(tensor)
    return (axes * np.sqrt(np.maximum(values, 0))) @ axes.T
