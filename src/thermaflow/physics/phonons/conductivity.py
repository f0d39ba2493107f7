"""Lattice thermal conductivity from force constants. docs/solver.md describes the method."""

import math
import os
import resource
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError, UnconvergedError
from thermaflow.physics.phonons.force_constants import Cell, ForceConstants
from thermaflow.physics.phonons.harmonic import DynamicalMatrix, require_real
from thermaflow.physics.phonons.masses import masses_and_variances
from thermaflow.physics.phonons.solver import crystal, spectra
from thermaflow.physics.phonons.solver import long_waves as alloy_waves
from thermaflow.physics.phonons.solver.extrapolation import no_step, step_error, step_from
from thermaflow.physics.phonons.solver.mesh import build_mesh
from thermaflow.physics.phonons.solver.modes import find_modes
from thermaflow.physics.phonons.solver.settings import SolverSettings
from thermaflow.physics.phonons.solver.solution import LOOSEST_TOLERANCE, Solution, solve_on_mesh
from thermaflow.physics.phonons.solver.terms.base import Gas
from thermaflow.physics.symmetry import Symmetry

__all__ = ["Conductivity", "SolverSettings", "default_mesh", "solve_conductivity"]

MOST_ATOMS = 80
# Of the solutions that serve only to estimate the mesh error.
MESH_ERROR_TOLERANCE = 0.02
# Extrapolation about doubles the sampling error.
TIGHTER_FOR_EXTRAPOLATION = 0.6
# Beyond this many atoms a triplet is dear and the default mesh coarse, so that its own error is the
# larger. The tolerance then grows with the cell.
LARGE_CELL = 16
# Where an alloy's long waves are integrated, this share of the points does, and this many times
# the tolerance, which is still well under their error.
ALLOY_DENSITY, ALLOY_LOOSENING = 0.55, 2.0
GIGABYTE = 1e9
MOST_KEPT_BYTES = 4 * GIGABYTE


@dataclass(frozen=True)
class Conductivity:
    """Conductivities in W/(m K), one for each temperature. A scalar is a third of the trace."""

    temperatures: np.ndarray  # K
    particle_tensor: np.ndarray  # (temperatures, 3, 3), in the axes of the given cell
    coherent_tensor: np.ndarray  # the same for the heat carried between bands, on the mesh
    kappa_single_mode: np.ndarray  # what `kappa_particle` is in the relaxation-time approximation
    kappa_on_mesh: np.ndarray  # `kappa` before any extrapolation
    sampling_error: np.ndarray  # 95% half-width about the sum of every triplet
    mesh_error: np.ndarray  # 95% half-width about an endless mesh; zero if it was skipped
    mesh: tuple[int, int, int]  # of the primitive cell, unless the settings gave it
    long_waves: float  # how far κ relies on integrating an alloy's long waves, from 0 to 1
    solution: Solution = field(repr=False)
    _matrix: DynamicalMatrix = field(repr=False)

    @property
    def kappa_tensor(self) -> np.ndarray:
        return self.particle_tensor + self.coherent_tensor

    @property
    def kappa(self) -> np.ndarray:
        return self.kappa_particle + self.kappa_coherent

    @property
    def kappa_particle(self) -> np.ndarray:
        return self.particle_tensor.trace(0, 1, 2) / 3

    @property
    def kappa_coherent(self) -> np.ndarray:
        return self.coherent_tensor.trace(0, 1, 2) / 3

    @property
    def rates(self) -> dict[str, np.ndarray]:
        """1/τ in 1/ps by the kind of scattering, each (stars of the mesh, bands, temperatures)."""
        return self.solution.rates

    @property
    def overdamped(self) -> np.ndarray:
        """The share of the modes whose anharmonic lifetime is under 1/ω."""
        modes, rates = self.solution.modes, (self.rates.get(k, 0) for k in alloy_waves.ANHARMONIC)
        is_short = 2 * np.pi * modes.frequencies[..., None] < sum(rates)
        weights = modes.alive * modes.mesh.weights[:, None]
        return np.tensordot(weights, is_short, 2) / weights.sum()

    def report(self) -> dict[str, Any]:
        """Curves as plain lists, computed now. docs/solver.md lists the keys and units."""
        return {
            "temperatures": self.temperatures.tolist(),
            "dispersion": spectra.dispersion(self._matrix),
            **spectra.mode_curves(self.solution),
        }


def solve_conductivity(
    constants: ForceConstants,
    settings: SolverSettings | None = None,
    *,
    estimate_mesh_error: bool = True,
    like: Conductivity | None = None,
    density: float = 1.0,
    long_waves: float = 0.0,
) -> Conductivity:
    """Solve the phonon Boltzmann equation, for the conductivity in W/(m K).

    Raises `UnstableError` for an imaginary frequency on the mesh, and `UnconvergedError` when
    nothing limits the flow of heat.

    constants: up to the third or fourth order, in eV and Å.
    settings: with a mesh they give the result on that mesh. Without one, it is extrapolated from
        the default mesh to an infinite one.
    estimate_mesh_error: False skips the coarser meshes from which that error comes.
    like: an earlier result for the same cell and settings. Its sample of triplets is used again, so
        that the two results differ only through their force constants.
    density: the default mesh's number of points, relative to the usual.
    long_waves: the fraction of an alloy's long waves to add to a result on a given mesh.
    """
    settings = settings or SolverSettings()
    if settings.four_phonon and constants.quartets is None:
        raise InputError("four_phonon needs force constants of the fourth order")
    if settings.four_phonon is False:
        constants = replace(constants, quartets=None)
    _check_constants(constants)
    given = constants.cell
    constants = crystal.to_primitive(constants)
    cell, extrapolate = constants.cell, settings.mesh is None
    meshed = cell if extrapolate and len(given.numbers) > len(cell.numbers) else given
    require_few_atoms(len(cell.numbers))
    divisions = np.broadcast_to(settings.mesh or default_mesh(meshed, density), 3)
    masses, variances = masses_and_variances(cell, settings.isotopes)
    matrix = DynamicalMatrix(cell, constants.pairs, constants.born, masses)
    operations = crystal.operations_of(matrix)
    points = math.prod(divisions.tolist()) * len(meshed.numbers) // len(cell.numbers)
    memory = _spare_memory(divisions, points, len(operations), constants, settings)

    def solve(divisions: np.ndarray, settings: SolverSettings, like: Any = None) -> Solution:
        mesh = build_mesh(cell.lattice, operations, divisions[:, None] * meshed.lattice)
        modes = find_modes(matrix, mesh, break_ties=constants.quartets is not None)
        require_real(modes.frequencies, mesh.wavevectors, given.lattice)
        return solve_on_mesh(Gas(constants, modes, variances, settings, memory), like)

    # The solver has its own threads; a second pool inside BLAS would only fight them.
    with threadpool_limits(1, user_api="blas"):
        reliance = 0.0
        is_alloy = constants.disorder is not None or cell.occupancies is not None
        if is_alloy and (extrapolate or estimate_mesh_error):
            trial = replace(settings, tolerance=LOOSEST_TOLERANCE, solver="rta", smearing=None)
            with suppress(UnconvergedError):
                reliance = alloy_waves.reliance(solve(np.maximum(divisions // 3 | 1, 5), trial))
        factor = 1.0
        if extrapolate:
            factor = np.interp(reliance, (0, 1), (TIGHTER_FOR_EXTRAPOLATION, ALLOY_LOOSENING))
            factor *= max(1, len(cell.numbers) / LARGE_CELL)
            if reliance == 1:
                divisions = np.array(default_mesh(meshed, density * ALLOY_DENSITY))
        settings = replace(settings, tolerance=min(settings.tolerance * factor, LOOSEST_TOLERANCE))
        rough = replace(settings, tolerance=max(settings.tolerance, MESH_ERROR_TOLERANCE))
        fine = solve(divisions, settings, like and like.solution)
        step, error = no_step(fine), np.zeros(len(fine.tensor))
        if reliance < 1 and (extrapolate or estimate_mesh_error):
            step = step_from(fine, divisions, 2, settings if extrapolate else rough, solve)
            if estimate_mesh_error:
                error = step_error(fine, step, step_from(fine, divisions, 3, rough, solve))
        if share := reliance or long_waves:
            missing, doubt = alloy_waves.missing_waves(matrix, fine, settings, constants.disorder)
            step, error = step.towards(missing, fine, share), error + reliance * (doubt - error)
    tensor, single_mode, sampling_error = fine.tensor, fine.single_mode, fine.sampling_error
    if extrapolate or long_waves:
        tensor, single_mode = tensor + step.tensor, single_mode + step.single_mode
        sampling_error = step.sampling_error
    mesh_error = (error + (0 if extrapolate else np.abs(step.kappa))) * estimate_mesh_error
    coherent = fine.coherent.trace(0, 1, 2) / 3
    return Conductivity(
        temperatures=np.array(settings.temperatures),
        particle_tensor=tensor,
        coherent_tensor=fine.coherent,
        kappa_single_mode=single_mode,
        kappa_on_mesh=fine.kappa + coherent,
        sampling_error=sampling_error * fine.noise_gain,
        mesh_error=mesh_error,
        mesh=tuple(divisions.tolist()),
        long_waves=reliance,
        solution=fine,
        _matrix=matrix,
    )


def default_mesh(cell: Cell, density: float = 1.0) -> tuple[int, int, int]:
    """A uniform mesh that keeps the symmetry of the cell; `density` scales its number of points.

    A primitive cell of three atoms gets 35³ points. Larger cells have smaller zones and shorter
    mean free paths, and get fewer, in proportion to atoms^−1.5.
    """
    primitive = crystal.primitive_cell(cell)[0]
    atoms = len(primitive.numbers)
    points = density * 35**3 * (3 / max(atoms, 2)) ** 1.5 * atoms / len(cell.numbers)
    turns = cell.lattice @ Symmetry.of(primitive).rotations.mT @ np.linalg.inv(cell.lattice)
    # Axes that a rotation mixes need the same number of divisions.
    mixed = np.abs(turns).max(axis=0) > 0.01
    mixed = np.linalg.matrix_power(mixed | mixed.T, 2)
    logs = mixed @ -np.log(np.linalg.norm(cell.lattice, axis=1)) / mixed.sum(axis=1)
    divisions = np.exp(logs - logs.mean()) * points ** (1 / 3)
    # Odd divisions stay off the faces of the zone, where bands stick together.
    return tuple(np.maximum(divisions // 2 * 2 + 1, 3).astype(int).tolist())


def require_few_atoms(atoms: int) -> None:
    if atoms > MOST_ATOMS:
        raise InputError(f"the primitive cell has {atoms} atoms; the limit is {MOST_ATOMS}")


def _check_constants(constants: ForceConstants) -> None:
    atoms = len(constants.cell.numbers)
    if constants.born is not None and len(constants.born.charges) != atoms:
        raise InputError(f"{len(constants.born.charges)} Born charges were given for {atoms} atoms")
    for clusters in constants.orders.values():
        order = ("second", "third", "fourth")[clusters.order - 2]
        if not np.isfinite(clusters.blocks).all():
            raise InputError(f"the {order}-order force constants hold NaN or infinity")
        if not clusters.blocks.any():
            raise InputError(
                f"the {order}-order force constants are all zero; is the cutoff too short?"
            )


def _spare_memory(
    divisions: np.ndarray,
    points: int,
    operations: int,
    constants: ForceConstants,
    settings: SolverSettings,
) -> float:
    """Bytes left for keeping processes. Refuses a problem whose tables alone do not fit."""
    bands, temperatures = 3 * len(constants.cell.numbers), len(settings.temperatures)
    per_star = 200 * bands**2 + 400 * bands * max(temperatures, 4)
    per_star += 0 if constants.quartets is None else 700 * bands * temperatures
    needed = points * (8 * bands**2 + 16 * bands + 200 + per_star / operations)
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = min(each for each in (physical, *caps) if each > 0) / 2
    if needed > limit:
        raise InputError(
            f"mesh {'×'.join(map(str, divisions))} needs about {needed / GIGABYTE:,.1f} GB of"
            f" memory; the limit is {limit / GIGABYTE:.1f} GB, half of what this process may use"
        )
    return min(MOST_KEPT_BYTES, (limit - needed) / 2)
