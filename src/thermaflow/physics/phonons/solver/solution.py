"""The conductivity on one mesh, with the sample of triplets grown until it is precise enough."""

from dataclasses import dataclass

import numpy as np

from thermaflow.errors import UnconvergedError
from thermaflow.physics.phonons.solver.boltzmann import Equation, conducting_capacities
from thermaflow.physics.phonons.solver.coherent import green_kubo_conductivity
from thermaflow.physics.phonons.solver.deltas import choose_widths
from thermaflow.physics.phonons.solver.isotopes import isotope_rates
from thermaflow.physics.phonons.solver.modes import Modes
from thermaflow.physics.phonons.solver.sample import Sample
from thermaflow.physics.phonons.solver.scattering import Scattering
from thermaflow.physics.phonons.solver.settings import SolverSettings
from thermaflow.physics.phonons.solver.tables import Couplings
import os

# Draws for each star of the outermost shell, for nine bands and a tolerance of 1%.
OPENING_DRAWS = 200
# The tolerance is this many standard deviations, so that a result is almost never outside it.
DEVIATIONS = 3.0
# The estimated bias is taken off; this share of it is counted as error that may remain.
BIAS_DOUBT = 0.25
# A sample that has to grow aims this far inside the tolerance, so that once is enough.
AIM = 0.7
# Of Σ C v². Modes that never scatter are left out if together they are no more than this.
UNSCATTERED_SHARE = 1e-6


@dataclass(frozen=True)
class Solution:
    """Conductivities in W/(m K). The first axis is temperature, or else (stars, bands, T)."""

    modes: Modes
    tensor: np.ndarray
    single_mode: np.ndarray
    coherent: np.ndarray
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
        return self.kappa * np.hypot(1.96 * np.sqrt(self.variance.sum(axis=0)), doubt)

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
    temperatures = np.array(settings.temperatures)
    iterative, tolerance = settings.solver == "iterative", settings.tolerance
    widths = choose_widths(modes, settings.smearing)
    products = modes.velocity_products()
    squares = np.trace(products, axis1=2, axis2=3)
    fixed_rates = isotope_rates(modes, widths, variances)
    if settings.boundary_length is not None:
        fixed_rates += np.sqrt(squares) / (1e4 * settings.boundary_length)
    capacities = conducting_capacities(modes, temperatures)
    carried = capacities * (modes.mesh.weights[:, None] * squares / 3)[..., None]

    sample = Sample(modes.mesh, settings.seed)
    if draws is not None:
        sample.grow(draws)
    elif tolerance:
        sample.grow(sample.opening_draws(OPENING_DRAWS * 9 / squares.shape[1] * 0.01 / tolerance))
    else:
        sample.grow(np.full(len(sample.draws), modes.mesh.size))
    one_pass = sample.complete and not iterative
    scattering = Scattering(
        couplings, modes, widths, sample, temperatures, 0 if one_pass else memory
    )
    velocities = scattering.symmetric(modes.velocities)
    drive = np.sqrt(capacities)[..., None] * velocities[:, :, None]
    # What bands that cross have beyond their mean velocity. It relaxes as a single mode.
    crossing = products - velocities[..., None] * velocities[..., None, :]

    def estimate(equation: Equation, departure: np.ndarray, coupled: bool) -> _Estimate:
        factors = capacities * equation.lifetimes * modes.mesh.weights[:, None, None]
        raw = modes.mesh.operations.average(np.tensordot(factors, crossing, axes=([0, 1], [0, 1])))
        raw += equation.tensor(drive, departure)
        if sample.complete:
            return _Estimate(departure, raw, *np.zeros((2, len(sample.draws), len(raw))))
        variance, bias = scattering.noise(departure, equation.lifetimes, coupled)
        trace = np.maximum(np.trace(raw, axis1=1, axis2=2), 1e-100)
        return _Estimate(departure, raw, variance / trace**2, bias / trace)

    def grew(result: _Estimate) -> bool:
        if os.environ.get("DBG"):
            print(
                sample.draws,
                int(sample.costs @ sample.fractions),
                np.sqrt(result.variance.sum(0)).round(4),
                result.bias.sum(0).round(4),
                result.loads(tolerance or 1).round(2),
            )
        if draws is not None or sample.complete or result.loads(tolerance).sum() <= 1:
            return False
        sample.grow(sample.draws_for(result.loads(tolerance), AIM))
        return True

    start = None
    while True:
        plain, balanced = scattering.rates()
        rates = np.maximum(
            (balanced if os.environ.get("BAL") == "2" else plain) + fixed_rates[..., None], 0
        )
        lifetimes = _inverse(rates)
        if np.any(
            np.sum(carried * (lifetimes == 0), (0, 1)) > UNSCATTERED_SHARE * carried.sum((0, 1))
        ):
            if sample.complete:
                raise UnconvergedError(
                    "some phonons that carry heat never scatter on this mesh; use a finer mesh,"
                    " a wider smearing or a boundary length"
                )
            sample.grow(2 * sample.draws)
            continue
        diagonal = balanced + fixed_rates[..., None] if os.environ.get("BAL") else rates
        equation = Equation(scattering, drive, lifetimes, rates - balanced)
        single = final = estimate(equation, equation.single_mode(), coupled=False)
        if grew(single):
            continue
        if iterative:
            equation = Equation(scattering, drive, _inverse(diagonal), diagonal - balanced)
            start = equation.iterate(start)
            final = estimate(equation, start, coupled=True)
            if grew(final):
                continue
        break

    extra = np.trace(crossing, axis1=2, axis2=3)[..., None] * capacities * equation.lifetimes
    parts = (
        (np.sum(drive * final.departure, axis=3) + extra) * modes.mesh.weights[:, None, None] / 3
    )
    both = green_kubo_conductivity(modes, rates * (lifetimes > 0), temperatures)
    return Solution(
        modes,
        final.raw * final.correction[:, None, None],
        single.kappa,
        np.maximum(both - single.kappa / single.correction, 0),
        final.half_width,
        lifetimes,
        parts * final.correction,
        sample.draws,
    )


def _inverse(rates: np.ndarray) -> np.ndarray:
    return np.divide(1, rates, out=np.zeros_like(rates), where=rates > 0)
