"""The conductivity on one mesh, with the sample of triplets grown until it is precise enough."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from thermaflow.errors import UnconvergedError
from thermaflow.physics.phonons.solver.boltzmann import Equation, conducting_capacities
from thermaflow.physics.phonons.solver.coherent import coherent_conductivity
from thermaflow.physics.phonons.solver.deltas import choose_widths
from thermaflow.physics.phonons.solver.isotopes import isotope_rates
from thermaflow.physics.phonons.solver.modes import Modes
from thermaflow.physics.phonons.solver.sample import Sample
from thermaflow.physics.phonons.solver.scattering import Scattering
from thermaflow.physics.phonons.solver.settings import SolverSettings
from thermaflow.physics.phonons.solver.tables import Couplings

# Draws for each star of the outermost shell, for nine bands and a tolerance of 1%.
OPENING_DRAWS = 400
# The tolerance is this many standard deviations, so that a result is almost never outside it.
DEVIATIONS = 3.0
# The estimated bias is taken off; this share of it is counted as error that may remain.
BIAS_DOUBT = 0.25
# A sample that has to grow aims this far inside the tolerance, so that once is enough.
AIM = 0.7
# In kT. Most heat is carried near 4 kT, so a mesh that starts above this misses it.
HIGHEST_LOWEST_ENERGY = 8.0
# Of κ. See `_Problem.iterative`.
LARGEST_IMBALANCE = 0.25
# Of Σ C v². Modes that never scatter are left out if together they are no more than this.
UNSCATTERED_SHARE = 1e-6


@dataclass(frozen=True)
class Solution:
    """Conductivities in W/(m K). The first axis is temperature, or else (stars, bands, T)."""

    modes: Modes
    tensor: np.ndarray  # of the particles, as are `kappa` and its error
    single_mode: np.ndarray
    coherent: np.ndarray  # a tensor
    sampling_error: np.ndarray
    lifetimes: np.ndarray  # ps
    mode_kappa: np.ndarray  # each mode's part of `kappa`, for its whole star
    draws: np.ndarray

    @property
    def kappa(self) -> np.ndarray:
        return np.trace(self.tensor, axis1=1, axis2=2) / 3


@dataclass(frozen=True)
class _Estimate:
    """A conductivity from the present sample. Errors are relative, (shells, temperatures)."""

    departure: np.ndarray
    # Adding the residual of the iteration to the drive leaves κ an error of second order in it.
    drive: np.ndarray
    raw: np.ndarray  # (temperatures, 3, 3), before the bias is taken off
    variance: np.ndarray
    bias: np.ndarray

    @property
    def correction(self) -> np.ndarray:
        return 1 / (1 + self.bias.sum(axis=0))

    @property
    def kappa(self) -> np.ndarray:
        return np.trace(self.raw, axis1=1, axis2=2) / 3 * self.correction

    @property
    def half_width(self) -> np.ndarray:
        doubt = BIAS_DOUBT * self.bias.sum(axis=0)
        return self.kappa * (1.96 * np.sqrt(self.variance.sum(axis=0)) + doubt)

    def loads(self, tolerance: float) -> np.ndarray:
        """(shells,), which sum to 1 or less when the tolerance is met at every temperature."""
        loads = (
            self.variance * (DEVIATIONS / tolerance) ** 2 + 2 * BIAS_DOUBT * self.bias / tolerance
        )
        return loads[:, loads.sum(axis=0).argmax()]


def solve_on_mesh(
    couplings: Couplings,
    modes: Modes,
    variances: np.ndarray,
    settings: SolverSettings,
    memory: float,
    draws: np.ndarray | None = None,
) -> Solution:
    """`memory` is the bytes for keeping processes. With `draws`, the sample is fixed."""
    _require_thermal_phonons(modes, min(settings.temperatures))
    sample = Sample(modes.mesh, settings.seed)
    if draws is not None:
        sample.grow(draws)
    elif settings.tolerance:
        bands = modes.frequencies.shape[1]
        sample.grow(sample.opening_draws(OPENING_DRAWS * 9 / bands * 0.01 / settings.tolerance))
    else:
        sample.grow(np.full(len(sample.draws), modes.mesh.size))
    needs_one_pass = sample.complete and settings.solver == "rta"
    problem = _Problem(
        couplings, modes, variances, settings, sample, 0 if needs_one_pass else memory
    )

    def grew(result: _Estimate) -> bool:
        if draws is not None or sample.complete or result.loads(settings.tolerance).sum() <= 1:
            return False
        sample.grow(sample.draws_for(result.loads(settings.tolerance), AIM))
        return True

    start = None
    while True:
        if not problem.update_rates():
            if sample.complete:
                raise UnconvergedError(
                    "some phonons that carry heat never scatter on this mesh; use a finer mesh,"
                    " a wider smearing or a boundary length"
                )
            sample.grow(2 * sample.draws)
            continue
        single = final = problem.single_mode()
        if grew(single):
            continue
        if settings.solver == "iterative":
            final = problem.iterative(start)
            start = final.departure
            if grew(final):
                continue
        return problem.solution(single, final)


def _require_thermal_phonons(modes: Modes, temperature: float) -> None:
    energies = modes.reduced_energies(np.array([temperature]))[modes.alive]
    if not energies.size or energies.min() > HIGHEST_LOWEST_ENERGY:
        raise UnconvergedError(
            f"at {temperature:g} K the heat is in waves longer than this mesh holds;"
            " use a finer mesh or a higher temperature"
        )


class _Problem:
    """What stays fixed while the sample grows, and the rates of the present sample."""

    def __init__(
        self,
        couplings: Couplings,
        modes: Modes,
        variances: np.ndarray,
        settings: SolverSettings,
        sample: Sample,
        memory: float,
    ) -> None:
        self._modes, self._temperatures = modes, np.array(settings.temperatures)
        tdep = settings.convention == "tdep"
        widths = choose_widths(modes, settings.smearing, tdep)
        self._gaussian = widths.shape.gaussian
        self._scattering = Scattering(couplings, modes, widths, sample, self._temperatures, memory)
        products = modes.velocity_products()
        squares = np.maximum(np.trace(products, axis1=2, axis2=3), 0)[..., None]
        self._other_rates = isotope_rates(modes, widths, variances, tdep)[..., None]
        if settings.boundary_length is not None:
            self._other_rates += np.sqrt(squares) / (1e4 * settings.boundary_length)
        capacities = conducting_capacities(modes, self._temperatures)
        self._capacities = capacities * modes.mesh.weights[:, None, None]
        self._carried = self._capacities * squares
        velocities = self._scattering.symmetric(modes.velocities)
        self._drive = np.sqrt(capacities)[..., None] * velocities[:, :, None]
        # What bands that cross have beyond their mean velocity. It relaxes as a single mode.
        self._crossing = products - velocities[..., None] * velocities[..., None, :]

    def update_rates(self) -> bool:
        """Whether every mode that carries heat now scatters."""
        plain, self._balanced = self._scattering.rates()
        self._rates = np.maximum(plain + self._other_rates, 0)
        unscattered = np.sum(self._carried * (self._rates == 0), axis=(0, 1))
        return bool(np.all(unscattered <= UNSCATTERED_SHARE * self._carried.sum(axis=(0, 1))))

    def single_mode(self) -> _Estimate:
        equation = self._equation(self._rates)
        return self._estimate(equation, equation.single_mode(), None)

    def iterative(self, start: np.ndarray | None) -> _Estimate:
        """With the balanced rates on its diagonal, Ω is positive and conserves momentum.

        Other programs put 1/τ there, so runs with Gaussians do too, to be comparable. They stop
        doing so where the momentum that this creates or destroys would decide the result.
        """
        if self._gaussian:
            equation = self._equation(self._rates)
            with suppress(UnconvergedError):
                start, residual = equation.iterate(start)
                imbalance = self._rates - self._balanced - self._other_rates
                effect = equation.tensor(start, imbalance[..., None] * start).trace(0, 1, 2)
                kappa = equation.tensor(self._drive, start).trace(0, 1, 2)
                if np.all(np.abs(effect) <= LARGEST_IMBALANCE * kappa):
                    return self._estimate(equation, start, residual)
            start = None
        equation = self._equation(self._balanced + self._other_rates)
        return self._estimate(equation, *equation.iterate(start))

    def solution(self, single: _Estimate, final: _Estimate) -> Solution:
        lifetimes = _inverse(self._rates)
        parts = (
            np.sum(final.drive * final.departure, axis=3) * self._modes.mesh.weights[:, None, None]
        )
        parts += self._crossing.trace(0, 2, 3)[..., None] * self._capacities * lifetimes
        return Solution(
            self._modes,
            final.raw * final.correction[:, None, None],
            single.kappa,
            coherent_conductivity(self._modes, self._rates, self._temperatures),
            final.half_width,
            lifetimes,
            parts * final.correction / 3,
            self._scattering.sample.draws,
        )

    def _equation(self, diagonal: np.ndarray) -> Equation:
        return Equation(
            self._scattering, self._drive, _inverse(diagonal), diagonal - self._balanced
        )

    def _estimate(
        self, equation: Equation, departure: np.ndarray, residual: np.ndarray | None
    ) -> _Estimate:
        """The `residual` is None for single modes."""
        drive = self._drive if residual is None else self._drive + residual
        crossing = np.tensordot(
            self._capacities * _inverse(self._rates), self._crossing, ([0, 1], [0, 1])
        )
        raw = equation.tensor(drive, departure) + self._modes.mesh.operations.average(crossing)
        sample = self._scattering.sample
        if sample.complete:
            return _Estimate(departure, drive, raw, *np.zeros((2, len(sample.draws), len(raw))))
        variance, bias = self._scattering.noise(departure, equation.lifetimes, residual is not None)
        trace = np.maximum(raw.trace(0, 1, 2), 1e-100)
        return _Estimate(departure, drive, raw, variance / trace**2, bias / trace)


def _inverse(rates: np.ndarray) -> np.ndarray:
    return np.divide(1, rates, out=np.zeros_like(rates), where=rates > 0)
