"""The conductivity on one mesh, with each term's sample grown until it is precise enough."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thermaflow.errors import UnconvergedError
from thermaflow.physics.phonons.solver.boltzmann import Equation, conducting_capacities, ratio
from thermaflow.physics.phonons.solver.coherent import coherent_conductivity, coherent_slopes
from thermaflow.physics.phonons.solver.modes import Modes
from thermaflow.physics.phonons.solver.terms.alloy import Akhiezer, BondDisorder, MassDisorder
from thermaflow.physics.phonons.solver.terms.base import Gas, Term
from thermaflow.physics.phonons.solver.terms.boundaries import Boundaries
from thermaflow.physics.phonons.solver.terms.four_phonon.term import FourPhonon
from thermaflow.physics.phonons.solver.terms.isotopes import Isotopes
from thermaflow.physics.phonons.solver.terms.three_phonon.term import ThreePhonon

TERMS: tuple[type[Term], ...] = (
    ThreePhonon,
    FourPhonon,
    Isotopes,
    MassDisorder,
    BondDisorder,
    Akhiezer,
    Boundaries,
)

# The tolerance is this many standard deviations, so that a result is almost never outside it.
DEVIATIONS = 3.0
# The estimated bias is taken off; this share of it is counted as error that may remain.
BIAS_DOUBT = 0.25
# A sample that has to grow aims this far inside the tolerance, so that once is enough.
AIM = 0.7
# A smaller sample cannot measure its own error.
LOOSEST_TOLERANCE = 0.05
# Of the particles' κ. A smaller coherent term is given their relative error, to save a sweep.
SLIGHT_COHERENCE = 0.2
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
    noise_gain: np.ndarray  # from that error to the one of both terms' sum
    lifetimes: np.ndarray  # ps
    mode_kappa: np.ndarray  # each mode's part of `kappa`, for its whole star
    rates: dict[str, np.ndarray]  # 1/ps, by the name of the term
    plans: dict[str, Any]  # the terms' samples

    @property
    def kappa(self) -> np.ndarray:
        return np.trace(self.tensor, axis1=1, axis2=2) / 3

    def scaled(self, factors: np.ndarray) -> "Solution":
        """With every lifetime at each temperature longer by its factor."""
        rates = {name: each / factors for name, each in self.rates.items()}
        changed = {"lifetimes": self.lifetimes * factors, "mode_kappa": self.mode_kappa * factors}
        return replace(self, **changed, rates=rates)


@dataclass(frozen=True)
class _Estimate:
    """A conductivity from the present samples."""

    departure: np.ndarray
    # Adding the residual of the iteration to the drive leaves κ an error of second order in it.
    drive: np.ndarray
    raw: np.ndarray  # (temperatures, 3, 3), before the bias is taken off
    noise: dict[Term, np.ndarray]  # relative variance and bias, (2, strata, temperatures)

    @property
    def total_noise(self) -> np.ndarray:
        return sum((each.sum(axis=1) for each in self.noise.values()), np.zeros((2, len(self.raw))))

    @property
    def correction(self) -> np.ndarray:
        return 1 / (1 + self.total_noise[1])

    @property
    def kappa(self) -> np.ndarray:
        return np.trace(self.raw, axis1=1, axis2=2) / 3 * self.correction

    @property
    def half_width(self) -> np.ndarray:
        variance, bias = self.total_noise
        return self.kappa * (1.96 * np.sqrt(variance) + BIAS_DOUBT * bias)

    def refine(self, tolerance: np.ndarray) -> bool:
        """Grow the samples if they miss the tolerance at any temperature, and say so."""
        if not self.noise:
            return False
        weights = np.array([(DEVIATIONS / tolerance) ** 2, 2 * BIAS_DOUBT / tolerance])
        totals = np.sum(weights * self.total_noise, axis=0)
        if totals.max() <= 1:
            return False
        worst = totals.argmax()
        loads = {term: weights[:, worst] @ each[..., worst] for term, each in self.noise.items()}
        # The cheapest way to share an error among samples (Neyman allocation).
        efforts = {term: np.sqrt(load.sum() * term.cost) for term, load in loads.items()}
        for term, load in loads.items():
            if load.sum() > (target := AIM * efforts[term] / sum(efforts.values())):
                term.refine(load, target)
        return True


def solve_on_mesh(gas: Gas, like: Solution | None = None) -> Solution:
    """With `like`, an earlier solution on the same mesh, the samples are fixed to be its own."""
    _require_thermal_phonons(gas.modes, min(gas.settings.temperatures))
    plans = like.plans if like else {}
    terms = [kind(gas, plans.get(kind.name)) for kind in TERMS if kind.applies(gas)]
    problem, start = _Problem(gas, terms), None
    tolerance = max(gas.settings.tolerance, *(term.finest for term in terms))
    while True:
        if not problem.update_rates():
            if any(term.redouble() for term in terms):
                continue
            raise UnconvergedError(
                "some phonons that carry heat never scatter on this mesh; use a finer mesh,"
                " a wider smearing or a boundary length"
            )
        single = final = problem.single_mode()
        gain = problem.noise_gain(single)
        both = 1 + ratio(problem.coherent.trace(0, 1, 2) / 3, single.kappa)
        allowed = np.minimum(tolerance * both / gain, LOOSEST_TOLERANCE)
        if like is None and single.refine(allowed):
            continue
        if gas.settings.solver == "iterative":
            final = problem.iterative(start)
            start = final.departure
            if like is None and final.refine(allowed):
                continue
        return problem.solution(single, final, gain)


def _require_thermal_phonons(modes: Modes, temperature: float) -> None:
    energies = modes.reduced_energies(np.array([temperature]))[modes.alive]
    if not energies.size or energies.min() > HIGHEST_LOWEST_ENERGY:
        raise UnconvergedError(
            f"at {temperature:g} K the heat is in waves longer than this mesh holds;"
            " use a finer mesh or a higher temperature"
        )


class _Problem:
    """What stays fixed while the samples grow, and the rates of the present ones."""

    def __init__(self, gas: Gas, terms: list[Term]) -> None:
        self._gas, self._terms, modes = gas, terms, gas.modes
        capacities = conducting_capacities(modes, gas.temperatures)
        self._capacities = capacities * modes.mesh.weights[:, None, None]
        velocities = modes.mesh.symmetric(modes.velocities)
        self._drive = np.sqrt(capacities)[..., None] * velocities[:, :, None]
        # What bands that cross have beyond their mean velocity. It relaxes as a single mode.
        self._crossing = modes.velocity_products - velocities[..., None] * velocities[..., None, :]

    def update_rates(self) -> bool:
        """Whether every mode that carries heat now scatters."""
        nothing = np.zeros(self._capacities.shape)
        self._rates = np.maximum(sum((term.rates for term in self._terms), nothing), 0)
        self._balanced = sum((term.balanced for term in self._terms), nothing)
        self._lifetimes = ratio(1, self._rates)
        self.coherent = coherent_conductivity(self._gas.modes, self._rates, self._gas.temperatures)
        carried = self._capacities * self._gas.modes.speeds[..., None] ** 2
        unscattered = np.sum(carried * (self._rates == 0), axis=(0, 1))
        return bool(np.all(unscattered <= UNSCATTERED_SHARE * carried.sum(axis=(0, 1))))

    def single_mode(self) -> _Estimate:
        equation = self._equation(self._rates)
        return self._estimate(equation, equation.single_mode(), None)

    def noise_gain(self, single: _Estimate) -> np.ndarray:
        """From the particles' sampling error to that of both terms, whose errors may go together.

        In a large cell the coherent term is spread over all modes, and has little noise.
        """
        modes, particles = self._gas.modes, single.raw.trace(0, 1, 2)
        beside = ratio(self.coherent.trace(0, 1, 2), particles)
        if beside.max() < SLIGHT_COHERENCE or not single.noise:
            return 1 + beside
        slopes = np.abs(coherent_slopes(modes, self._rates, self._gas.temperatures))
        # The departure whose f·Ωf depends on each rate as strongly.
        stand_in = np.sqrt(slopes / modes.mesh.weights[:, None, None] / 3)[..., None].repeat(3, 3)
        variance = sum(
            term.noise(stand_in, self._lifetimes, False)[0].sum(0) for term in single.noise
        )
        return 1 + np.sqrt(ratio(variance, single.total_noise[0] * particles**2))

    def iterative(self, start: np.ndarray | None) -> _Estimate:
        """With the balanced rates on its diagonal, Ω is positive and conserves momentum.

        Other programs put 1/τ there, so runs with Gaussians do too, to be comparable. They stop
        doing so where the momentum that this creates or destroys would decide the result.
        """
        if self._gas.widths.shape.gaussian:
            equation = self._equation(self._rates)
            with suppress(UnconvergedError):
                start, residual = equation.iterate(start)
                effect = equation.tensor(start, (self._rates - self._balanced)[..., None] * start)
                kappa = equation.tensor(self._drive, start).trace(0, 1, 2)
                if np.all(np.abs(effect.trace(0, 1, 2)) <= LARGEST_IMBALANCE * kappa):
                    return self._estimate(equation, start, residual)
            start = None
        equation = self._equation(self._balanced)
        return self._estimate(equation, *equation.iterate(start))

    def solution(self, single: _Estimate, final: _Estimate, gain: np.ndarray) -> Solution:
        modes = self._gas.modes
        parts = np.sum(final.drive * final.departure, axis=3) * modes.mesh.weights[:, None, None]
        parts += self._crossing.trace(0, 2, 3)[..., None] * self._capacities * self._lifetimes
        return Solution(
            modes,
            final.raw * final.correction[:, None, None],
            single.kappa,
            self.coherent,
            final.half_width,
            gain,
            self._lifetimes,
            parts * final.correction / 3,
            {term.name: np.broadcast_to(term.rates, parts.shape) for term in self._terms},
            {term.name: term.plan for term in self._terms},
        )

    def _equation(self, diagonal: np.ndarray) -> Equation:
        mixing = [term for term in self._terms if term.mixes]
        extra = diagonal - sum(term.balanced for term in mixing)
        return Equation(self._gas.modes.mesh, mixing, self._drive, ratio(1, diagonal), extra)

    def _estimate(
        self, equation: Equation, departure: np.ndarray, residual: np.ndarray | None
    ) -> _Estimate:
        """The `residual` is None for single modes."""
        drive = self._drive if residual is None else self._drive + residual
        crossing = np.tensordot(self._capacities * self._lifetimes, self._crossing, ((0, 1),) * 2)
        raw = equation.tensor(drive, departure) + equation.mesh.operations.average(crossing)
        trace = np.maximum(raw.trace(0, 1, 2), 1e-100)
        scales = np.array([trace**2, trace])[:, None]
        noise = {
            term: term.noise(departure, equation.lifetimes, residual is not None) / scales
            for term in self._terms
            if term.cost
        }
        return _Estimate(departure, drive, raw, noise)
