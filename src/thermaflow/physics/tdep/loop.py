"""From a crystal to its temperature-dependent force constants: draw, evaluate, fit, repeat."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ase import Atoms

from thermaflow.errors import CalculationError, UnconvergedError, UnstableError
from thermaflow.physics.cell import Cell, as_cell
from thermaflow.physics.phonons.conductivity import SolverSettings
from thermaflow.physics.phonons.force_constants import BornCharges, ForceConstants, Tensors
from thermaflow.physics.phonons.harmonic import highest_frequency, require_stable
from thermaflow.physics.tdep.batches import (
    Batches,
    OutOfConfigurationsError,
    ensemble_covariance,
    stacked,
)
from thermaflow.physics.tdep.cutoffs import build_model
from thermaflow.physics.tdep.expansion import measure_expansion
from thermaflow.physics.tdep.fit import Fit, ForceModel, on_one_blas_thread
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.prior import Noise, Prior
from thermaflow.physics.tdep.sampling import Sampler
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.physics.tdep.station import (
    EQUATIONS_PER_PARAMETER,
    FINAL_EQUATIONS,
    Rest,
    Station,
    at_gamma,
)
from thermaflow.physics.tdep.stiffening import stiffened
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell, choose_supercell
from thermaflow.physics.tdep.uncertainty import configuration_error
from thermaflow.physics.thermal.crystal import APART, HALFWAY, ThermalCrystal, heat
from thermaflow.physics.thermal.lattice import Lattice
from thermaflow.records import Evaluate

SHORTENING = 0.8
# At max_configurations, an error within this many targets is reported with the result.
NEAR_MISS = 3
ROUGH_ERROR = 3  # times the fit's residual: about what the fewest configurations leave in κ
REST_DISPLACEMENT, REST_EQUATIONS = 0.02, 2  # Å, and for each parameter
# One station serves heats within the first factor of each other, and two within the second.
NARROW, WIDE = 1.12, 2.6
HALFWAY_SAMPLES = 5


@dataclass(frozen=True)
class SampledConstants:
    """The outcome of the loop. Its lists have an item for each station, from the coolest."""

    crystal: ThermalCrystal
    fits: list[Fit]
    force_sets: list[ForceSet]  # the configurations that were fitted
    errors: list[float]  # the 95% half-width that they leave in κ, as a fraction of it
    anharmonicity: list[float]  # the share of the forces that the pairs leave unexplained
    displacements: list[float]  # root mean square, as a fraction of the bonds (Lindemann's ratio)
    stiffening: list[float]  # the share that `stiffened` added
    problems: dict[float, CalculationError]  # of each temperature that has no constants
    is_stable_at_rest: bool
    highest_frequency: float  # THz, of the lattice at rest if that was sampled
    evaluated: int  # all configurations, the discarded ones too
    rejected: int  # those whose forces were unphysical
    softness: float  # the supercell's mean stiffness times its mean compliance; 1 if all are equal

    def state(self, temperature: float) -> dict[str, Any]:
        """What is known of one temperature: why it failed, or how far to trust it."""
        stations, problem = self.crystal.temperatures, self.problems.get(temperature)
        nearest = float(np.clip(temperature, stations[0], stations[-1]))
        # Away from the stations, mean squares grow as the heat does.
        growth = heat(self.crystal.spectrum, temperature) / heat(self.crystal.spectrum, nearest)
        squares = np.interp(temperature, stations, np.square(self.displacements))
        return {
            "temperature": temperature,
            "reason": problem and str(problem),
            "error": np.interp(temperature, stations, self.errors),
            "anharmonicity": np.interp(temperature, stations, self.anharmonicity),
            "stiffening": np.interp(temperature, stations, self.stiffening),
            "lindemann_ratio": np.sqrt(growth * squares),
        }


@on_one_blas_thread
def sample_force_constants(
    primitive: Atoms,
    debye_temperature: float | None,
    settings: SamplingSettings,
    evaluate: Evaluate,
    born: BornCharges | None = None,
    evaluate_units: Evaluate | None = None,
) -> SampledConstants:
    """Fit the constants of a relaxed crystal, calling `evaluate` on a few batches of supercells.

    `debye_temperature` sizes the samples if they are not self-consistent. `evaluate_units`, by
    default the same function, gets strained primitive cells. The cells that are asked for depend
    only on the arguments and on the earlier answers.
    """
    supercell = supercell_for(as_cell(primitive), settings)
    model = build_model(
        supercell, settings.cutoffs, born, settings.fourth_order, settings.parameter_share
    )
    loop = _Loop(model, settings, evaluate)
    if settings.self_consistent:
        loop.settle(evaluate_units or evaluate)
    else:
        loop.fix(debye_temperature)
    return loop.run()


def supercell_for(unit: Cell, settings: SamplingSettings) -> Supercell:
    given = np.array(settings.supercell)
    if given.ndim == 0:
        return choose_supercell(unit, int(given))
    return Supercell.from_matrix(unit, np.diag(given) if given.ndim == 1 else given)


class _Loop:
    def __init__(self, model: ForceModel, settings: SamplingSettings, evaluate: Evaluate) -> None:
        self.model, self.settings = model, settings
        self.harmonic, self.batches = model.harmonic(), Batches(model, settings, evaluate)
        self.temperatures = settings.sampled_temperatures()
        self.sampler = Sampler(model.supercell, self.temperatures[0])
        self.stations: list[Station] = []
        self.problems: dict[float, CalculationError] = {}
        self.rest: Rest | None = None
        self.rest_pairs: Tensors | None = None
        self.rest_constants, self.spectrum = np.zeros(0), np.ones(1)
        self.prior: Prior | None = None
        self.stiffening: list[float] = []
        self.may_shorten = settings.cutoffs is None and not settings.self_consistent

    def fix(self, debye_temperature: float | None) -> None:
        """One station, whose samples come from central springs."""
        station = Station(self.sampler, self.harmonic, self.batches)
        station.amplitudes = self.sampler.amplitudes(self.sampler.debye_springs(debye_temperature))
        if self.settings.displacement is not None:
            station.amplitudes = _sized(station.amplitudes, self.settings.displacement)
        self.stations = [station]
        self.may_shorten &= debye_temperature is not None

    def settle(self, evaluate_units: Evaluate) -> None:
        """Find the coolest and the hottest temperature that has an ensemble, and one between."""
        self.rest_constants = self._at_rest(evaluate_units)
        heats = {each: heat(self.spectrum, each) for each in self.temperatures}
        waiting = list(self.temperatures)
        if self.settings.stations == 1 or heats[waiting[-1]] < NARROW * heats[waiting[0]]:
            waiting = waiting[(len(waiting) - 1) // 2 :: -1]  # from the middle down
        while waiting and not self._try(waiting.pop(0)):
            pass
        if not self.stations:
            raise next(iter(self.problems.values()))
        coolest = self.stations[0]
        waiting = [each for each in waiting if each > coolest.temperature]
        trial = waiting[-1] if waiting else None
        while trial is not None:  # by bisection
            if self._try(trial):
                waiting = [each for each in waiting if each > trial]
            else:
                self.problems |= {each: self.problems[trial] for each in waiting if each > trial}
                waiting = [each for each in waiting if each < trial]
            trial = waiting[len(waiting) // 2] if waiting else None
        hottest = self.stations[-1]
        low, high = heats[coolest.temperature], heats[hottest.temperature]
        if high > WIDE * low and len(self.stations) < self.settings.stations:
            between = np.linspace(coolest.temperature, hottest.temperature, 41)
            middle = min(between, key=lambda t: abs(heat(self.spectrum, t) - (low + high) / 2))
            self._try(round(middle))
        ends = [coolest, hottest][: 1 + (high > NARROW * low)]
        inner = [each for each in self.stations[1:-1] if high > WIDE * low]
        self.stations = [
            ends[0],
            *inner[len(inner) // 2 :][: self.settings.stations > 2],
            *ends[1:],
        ]

    def run(self) -> SampledConstants:
        settings, batches = self.settings, self.batches
        model = self.model.drifting(len(self.stations) - 1)
        wanted = max(
            math.ceil(settings.configurations / len(batches.signs)),
            model.samples_with_prior(FINAL_EQUATIONS)
            if self.prior
            else model.samples_needed(EQUATIONS_PER_PARAMETER),
        )
        doubled = False
        while True:
            for station in self.stations:
                station.grow(math.ceil(wanted / len(self.stations)), settings.self_consistent)
            count = sum(len(station.samples) for station in self.stations)
            fits, crystal = self._fit(model)
            unstable = self._instabilities(crystal)
            may_double = settings.error_target or settings.self_consistent
            if unstable and not doubled and may_double and batches.room() >= count:
                doubled, wanted = True, 2 * count  # noise can tip a soft mode over
            elif unstable and self.may_shorten and self._fits_are_stable(fits):
                # Neither a strain nor a wave that fits the supercell is unstable, so the fault
                # lies in how the farthest pairs interpolate between those.
                model = self._shortened()
            elif len(unstable) + len(self.problems.keys() & self.temperatures) == len(
                self.temperatures
            ):
                raise (unstable | self.problems)[self.temperatures[0]]
            else:
                errors = self._errors(fits, unstable)
                target, error = settings.error_target or np.inf, max(errors)
                if error <= target or (batches.room() < len(fits) and error <= NEAR_MISS * target):
                    return self._outcome(crystal, fits, errors, unstable)
                wanted = count + self._more(count, error, target)

    def _at_rest(self, evaluate_units: Evaluate) -> np.ndarray:
        """Small displacements give the harmonic constants, which the stations start from."""
        sampler, harmonic, supercell = self.sampler, self.harmonic, self.model.supercell
        amplitudes = _sized(sampler.amplitudes(sampler.debye_springs(None)), REST_DISPLACEMENT)
        samples = self.batches.draw(sampler, amplitudes, harmonic.samples_needed(REST_EQUATIONS))
        self.rest_pairs = pairs = harmonic.fit(*stacked(samples)).constants.pairs
        if self.settings.mirror_pairs:
            self.prior = Prior(
                supercell.unit,
                pairs,
                Noise.of(
                    harmonic.supercell, harmonic.group, harmonic.dense(pairs), *stacked(samples)
                ),
            )
        constants = harmonic.dense(self.rest_pairs)
        self.spectrum = sampler.frequencies(constants)
        if self.settings.expansion:
            homes = (
                supercell.atoms == np.arange(len(supercell.unit.numbers))[:, None]
            ) / supercell.size
            folded = at_gamma(homes, constants)
            lattice = Lattice.of(supercell.unit, folded, evaluate_units)
            self.rest = Rest(lattice, samples, self.spectrum, homes, folded)
        return constants

    def _try(self, temperature: float) -> bool:
        sampler = self.sampler.at(temperature)
        station = Station(sampler, self.harmonic, self.batches, self.rest, self.prior)
        constants, x = self.rest_constants, station.x
        if cooler := [each for each in self.stations if each.temperature < temperature]:
            growth = heat(self.spectrum, temperature) / heat(self.spectrum, cooler[-1].temperature)
            constants, x = cooler[-1].constants, cooler[-1].x * growth
        try:
            station.settle(constants, x)
        except CalculationError as error:
            if isinstance(error, OutOfConfigurationsError) or error.details.get("transient"):
                raise
            if type(error) is UnconvergedError and not self.sampler.is_stable(self.rest_constants):
                error = UnstableError(
                    f"dynamically unstable at rest, and at {temperature:g} K {error}"
                )
            self.problems[temperature], self.batches.rejected = error, 0
            return False
        self.stations = sorted([*self.stations, station], key=lambda each: each.temperature)
        return True

    def _fit(self, model: ForceModel) -> tuple[list[Fit], ThermalCrystal]:
        stations, rest = self.stations, self.rest
        heats = np.array([heat(self.spectrum, each.temperature) for each in stations])
        places = (heats - heats.mean()) / (np.ptp(heats) or 1)
        counts = [len(each.samples) * len(self.batches.signs) for each in stations]
        samples = [sample for station in stations for sample in station.samples]
        ensembles = [ensemble_covariance(each.samples) for each in stations if self.prior]
        fits = model.fit_along(
            *stacked(samples), np.repeat(places, counts), places, self.prior, ensembles
        )
        if rest is not None:
            cells = [rest.lattice.cell(np.mean(each.places, axis=0)) for each in stations]
            fits = [fit.on(cell) for fit, cell in zip(fits, cells, strict=True)]
        self.stiffening = [0.0] * len(fits)
        for index, fit in enumerate(fits if self.settings.self_consistent else ()):
            fits[index], self.stiffening[index] = stiffened(fit, model)
        temperatures = np.array([each.temperature for each in stations])
        return fits, ThermalCrystal([fit.constants for fit in fits], temperatures, self.spectrum)

    def _instabilities(self, crystal: ThermalCrystal) -> dict[float, CalculationError]:
        unstable: dict[float, CalculationError] = {}
        for temperature in (each for each in self.temperatures if each not in self.problems):
            constants = crystal.constants(temperature)
            try:
                require_stable(constants.cell, constants.pairs, constants.born)
            except UnstableError as error:
                unstable[temperature] = error
        return unstable

    def _fits_are_stable(self, fits: list[Fit]) -> bool:
        return all(self.sampler.is_stable(self.model.dense(fit.constants.pairs)) for fit in fits)

    def _errors(self, fits: list[Fit], unstable: dict[float, CalculationError]) -> list[float]:
        """The ends bound those between. Far below 300 K, κ needs waves that a coarse mesh lacks."""
        if not (self.settings.for_transport or self.settings.error_target):
            return [ROUGH_ERROR * fit.residual for fit in fits]
        usable = [
            i for i, each in enumerate(self.stations) if each.temperature not in unstable
        ] or [0]
        ends = sorted({usable[0], usable[-1]})
        errors: list[float] = []
        for index in reversed(ends):
            if (
                errors
                and errors[0] > (self.settings.error_target or np.inf)
                and self.batches.room() > 3
            ):
                errors.append(errors[0])  # more samples are needed in any case
            else:
                judged = SolverSettings(
                    temperatures=(max(self.stations[index].temperature, 300.0),)
                )
                errors.append(configuration_error(fits[index], judged)[0])
        return np.interp(range(len(fits)), ends, errors[::-1]).tolist()

    def _shortened(self) -> ForceModel:
        model, self.may_shorten = self.model, False
        third = model.cutoffs[1] + SITE_TOLERANCE
        cutoffs = (max(SHORTENING * model.cutoffs[0], third), third)
        self.model = build_model(model.supercell, cutoffs, model.born, self.settings.fourth_order)
        return self.model

    def _more(self, count: int, error: float, target: float) -> int:
        room = self.batches.room() - len(self.stations) + 1
        if room < 1:
            raise UnconvergedError(
                f"{self.batches.evaluated} configurations leave an error of {error:.1%} in the "
                f"conductivity; raise max_configurations or error_target ({target:g})"
            )
        # A few samples give a rough error, so the set grows by a half at least, and more than
        # twofold only if that would not do even for an error that fell as 1/count.
        growth = np.clip((error / target) ** 2, 1.5, np.clip(0.75 * error / target, 2, 4))
        return min(math.ceil(count * growth) - count, room)

    def _outcome(
        self,
        crystal: ThermalCrystal,
        fits: list[Fit],
        errors: list[float],
        unstable: dict[float, CalculationError],
    ) -> SampledConstants:
        force_sets, anharmonicity = [], []
        for station, fit in zip(self.stations, fits, strict=True):
            sites = self.model.supercell.reshaped(fit.constants.cell)
            moves, fitted = stacked(station.samples)
            forces = np.concatenate([sample.forces for sample in station.samples])
            force_sets.append(ForceSet(sites.unit, sites.cell, moves, forces, station.temperature))
            dense = self.model.dense(fit.constants.pairs)
            misfit = fitted.reshape(len(moves), -1) + moves.reshape(len(moves), -1) @ dense
            anharmonicity.append(float(np.linalg.norm(misfit) / np.linalg.norm(forces)))
        stiffness = np.sort(np.abs(np.linalg.eigvalsh(dense)))[3:]
        if self.rest is not None:
            expansion = measure_expansion(
                self.rest, self.stations, crystal.stations, anharmonicity, self._halfway()
            )
            crystal = replace(crystal, expansion=expansion)
        problems = {k: v for k, v in (self.problems | unstable).items() if k in self.temperatures}
        counts = self.batches.evaluated, self.batches.rejected
        softness = float(stiffness.mean() * np.mean(1 / stiffness))
        return SampledConstants(
            crystal,
            fits,
            force_sets,
            errors,
            anharmonicity,
            [each.sampler.lindemann_ratio(each.amplitudes) for each in self.stations],
            self.stiffening,
            problems,
            *self._rest_state(fits[0].constants),
            *counts,
            softness,
        )

    def _rest_state(self, coolest: ForceConstants) -> tuple[bool, float]:
        """Its stability, for the waves that fit the supercell, and its highest frequency."""
        if self.rest_pairs is None:
            return True, highest_frequency(coolest.cell, coolest.pairs, coolest.born)
        is_stable = self.sampler.is_stable(self.rest_constants)
        return is_stable, highest_frequency(
            self.model.supercell.unit, self.rest_pairs, coolest.born
        )

    def _halfway(self) -> Station | None:
        """Close stations do not tell the lattice's slope from its curvature, but one more does."""
        coolest = self.stations[0]
        low, high = (heat(self.spectrum, self.stations[i].temperature) for i in (0, -1))
        if high > APART * low or self.settings.stations == 1:
            return None
        if not self.sampler.is_stable(self.rest_constants):  # then it is not smooth down to rest
            return None
        sampler = self.sampler.at(coolest.temperature, HALFWAY)
        station = Station(sampler, self.harmonic, self.batches, self.rest, self.prior)
        constants = self.rest_constants + HALFWAY * (coolest.constants - self.rest_constants)
        try:
            station.settle(constants, HALFWAY * coolest.x)
            station.grow(HALFWAY_SAMPLES, adapting=False)
        except CalculationError as error:
            if error.details.get("transient"):
                raise
            return None
        return station


def _sized(amplitudes: np.ndarray, displacement: float) -> np.ndarray:
    return amplitudes * (displacement * len(amplitudes) ** 0.5 / np.linalg.norm(amplitudes))
