"""From a crystal to its temperature-dependent force constants: draw, evaluate, fit, repeat."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from ase import Atoms

from thermaflow.errors import CalculationError, UnconvergedError, UnstableError
from thermaflow.physics.cell import as_cell
from thermaflow.physics.phonons.conductivity import SolverSettings
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, Tensors
from thermaflow.physics.phonons.harmonic import require_stable
from thermaflow.physics.tdep.cutoffs import build_model
from thermaflow.physics.tdep.dense import fold
from thermaflow.physics.tdep.fit import Fit, ForceModel, on_one_blas_thread
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.sampling import Sampler
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell, choose_supercell
from thermaflow.physics.tdep.uncertainty import configuration_error
from thermaflow.records import Evaluation

Evaluate = Callable[[list[Atoms]], list[Evaluation]]

# The samples are self-consistent once their mean squares are this near to those of their fit.
CONSISTENCY = 0.06
MAX_ROUNDS = 12
SHORTENING = 0.8
# At max_configurations, an error within this many targets is reported with the result.
NEAR_MISS = 3
EQUATIONS_PER_PARAMETER = 3
# Forces this many times the median of their batch come from a hole in the potential.
OUTLIER_FORCES = 4.0


@dataclass(frozen=True)
class SampledConstants:
    """The outcome of the loop."""

    fit: Fit
    force_set: ForceSet  # the configurations that were fitted
    error: float  # the 95% half-width that they leave in κ, as a fraction of it
    evaluated: int  # all configurations, the discarded ones too
    rejected: int  # those whose forces were unphysical
    softness: float  # the supercell's mean stiffness times its mean compliance; 1 if all are equal


@dataclass(frozen=True)
class _Sample:
    """One configuration, or one ± pair."""

    displacements: np.ndarray  # (1 or 2, atoms, 3)
    forces: np.ndarray
    spread: np.ndarray  # of the ensemble that it was drawn from


@on_one_blas_thread
def sample_force_constants(
    primitive: Atoms,
    debye_temperature: float | None,
    settings: SamplingSettings,
    evaluate: Evaluate,
    born: BornCharges | None = None,
) -> SampledConstants:
    """Fit the constants of a relaxed crystal, calling `evaluate` on a few batches of supercells.

    The cells that are asked for depend only on the arguments and on the earlier answers.
    """
    unit = as_cell(primitive)
    model = build_model(_supercell(unit, settings), settings.cutoffs, born, settings.fourth_order)
    return _Loop(model, settings, evaluate).run(debye_temperature)


def _supercell(unit: Cell, settings: SamplingSettings) -> Supercell:
    given = np.array(settings.supercell)
    if given.ndim == 0:
        return choose_supercell(unit, int(given))
    return Supercell.from_matrix(unit, np.diag(given) if given.ndim == 1 else given)


class _Loop:
    def __init__(self, model: ForceModel, settings: SamplingSettings, evaluate: Evaluate) -> None:
        self.model, self.settings, self.evaluate = model, settings, evaluate
        self.harmonic = model.harmonic()
        self.sampler = Sampler(model.supercell, settings.temperature)
        self.signs = np.array([1, -1] if settings.mirror_pairs else [1])
        self.evaluated = self.rejected = 0

    def run(self, debye_temperature: float | None) -> SampledConstants:
        settings = self.settings
        wanted = max(
            math.ceil(settings.configurations / len(self.signs)),
            self.model.samples_needed(EQUATIONS_PER_PARAMETER),
        )
        springs = self.sampler.debye_springs(debye_temperature)
        samples: list[_Sample] = []
        amplitudes = self.sampler.amplitudes(springs)
        if settings.displacement is not None:
            amplitudes *= (
                settings.displacement * len(amplitudes) ** 0.5 / np.linalg.norm(amplitudes)
            )
        if settings.self_consistent:
            samples, amplitudes = self._settle(amplitudes)
        # Far below room temperature κ rests on long waves, which a coarse mesh lacks.
        judged = SolverSettings(temperatures=(max(settings.temperature, 300.0),))
        doubled = False
        may_shorten = settings.cutoffs is None and debye_temperature is not None
        while True:
            samples, amplitudes = self._grow(samples, amplitudes, wanted)
            fit = self.model.fit(*_stack(samples))
            try:
                require_stable(fit.constants.cell, fit.constants.pairs, fit.constants.born)
                error = float(configuration_error(fit, judged)[0])
            except UnstableError:
                if not doubled and settings.error_target and self._room() >= len(samples):
                    doubled, wanted = True, 2 * len(samples)  # noise can tip a soft mode over
                elif may_shorten and self.sampler.is_stable(self._dense(fit.constants.pairs)):
                    # Neither a strain nor a wave that fits the supercell is unstable, so the
                    # fault lies in how the farthest pairs interpolate between those.
                    may_shorten = False
                    self._shorten_pairs()
                else:
                    raise
            else:
                if settings.error_target is None or error <= settings.error_target:
                    break
                if self._room() < 1 and error <= NEAR_MISS * settings.error_target:
                    break
                wanted = len(samples) + self._more(len(samples), error, settings.error_target)
        supercell = self.model.supercell
        force_set = ForceSet(supercell.unit, supercell.cell, *_stack(samples), settings.temperature)
        stiffness = np.sort(np.abs(np.linalg.eigvalsh(self._dense(fit.constants.pairs))))[3:]
        softness = float(stiffness.mean() * np.mean(1 / stiffness))
        return SampledConstants(fit, force_set, error, self.evaluated, self.rejected, softness)

    def _settle(self, amplitudes: np.ndarray) -> tuple[list[_Sample], np.ndarray]:
        """Iterate the second order until it reproduces the ensemble that it was fitted to."""
        sampler = self.sampler
        fewest = self.harmonic.samples_needed(EQUATIONS_PER_PARAMETER)
        # Only the size of the Debye model's samples is right, so they are not kept.
        constants = self._dense(self._fit_pairs(self._batch(amplitudes, fewest)))
        samples: list[_Sample] = []
        for round_ in range(MAX_ROUNDS):
            samples += self._batch(sampler.amplitudes(constants), max(fewest, 2) + round_ // 2)
            pairs = self._fit_pairs(samples)
            fitted = self._dense(pairs)
            amplitudes = sampler.amplitudes(fitted)
            target = sampler.spread(amplitudes)
            if _mismatch(samples, target) < CONSISTENCY:
                sampler.require_solid(amplitudes)
                return samples, amplitudes
            samples = [s for s in samples if _mismatch([s], target) < 3 * CONSISTENCY]
            # Wide samples stiffen the fit, which then draws narrow ones; halfway damps that.
            constants = (constants + fitted) / 2
        require_stable(self.model.supercell.unit, pairs, self.model.born)
        sampler.require_solid(amplitudes)
        raise UnconvergedError(f"the sampling is not self-consistent after {MAX_ROUNDS} rounds")

    def _grow(
        self, samples: list[_Sample], amplitudes: np.ndarray, wanted: int
    ) -> tuple[list[_Sample], np.ndarray]:
        """Add samples until there are as many as wanted."""
        if not self.settings.self_consistent:
            return samples + self._batch(amplitudes, wanted - len(samples)), amplitudes
        # Drawing each step from the fit to all before it makes up for their errors.
        while len(samples) < wanted:
            count = min(wanted - len(samples), max(len(samples), 4))
            samples = samples + self._batch(amplitudes, count)
            amplitudes = self.sampler.amplitudes(self._dense(self._fit_pairs(samples)))
        return samples, amplitudes

    def _shorten_pairs(self) -> None:
        model = self.model
        third = model.cutoffs[1] + SITE_TOLERANCE
        cutoffs = (max(SHORTENING * model.cutoffs[0], third), third)
        self.model = build_model(model.supercell, cutoffs, model.born, self.settings.fourth_order)
        self.harmonic = self.model.harmonic()

    def _fit_pairs(self, samples: list[_Sample]) -> Tensors:
        return self.harmonic.fit(*_stack(samples)).constants.pairs

    def _room(self) -> int:
        return (self.settings.max_configurations - self.evaluated) // len(self.signs)

    def _more(self, count: int, error: float, target: float) -> int:
        if self._room() < 1:
            raise UnconvergedError(
                f"{self.evaluated} configurations leave an error of {error:.1%} in the "
                f"conductivity; raise max_configurations or error_target ({target:g})"
            )
        # A few samples give a rough error, so the set grows by a half at least, and more than
        # twofold only if that would not do even for an error that fell as 1/count.
        growth = np.clip((error / target) ** 2, 1.5, np.clip(0.75 * error / target, 2, 4))
        return min(math.ceil(count * growth) - count, self._room())

    def _batch(self, amplitudes: np.ndarray, count: int) -> list[_Sample]:
        if count > self._room():
            raise UnconvergedError(
                f"the fit needs more than max_configurations ({self.settings.max_configurations})"
            )
        cell = self.model.supercell.cell
        rng = np.random.default_rng([self.settings.seed, self.evaluated])
        draws = [self.sampler.draw(amplitudes, rng) for _ in range(count)]
        answers = self.evaluate(
            [
                self.model.supercell.displaced(sign * moves)
                for moves, _ in draws
                for sign in self.signs
            ]
        )
        self.evaluated += len(answers)
        shape = (count, len(self.signs), -1, 3)
        steps = np.array([a.atoms.get_scaled_positions(wrap=False) for a in answers])
        steps -= cell.positions
        displacements = ((steps - np.rint(steps)) @ cell.lattice).reshape(shape)
        forces = np.array([answer.forces for answer in answers], dtype=float).reshape(shape)
        sizes = np.nan_to_num(np.sqrt(np.mean(forces**2, axis=(2, 3))), nan=np.inf)
        sound = np.isfinite(forces).all(axis=(1, 2, 3))
        sound &= sizes.max(axis=1) <= OUTLIER_FORCES * np.median(sizes.min(axis=1))
        self.rejected += len(self.signs) * int(np.sum(~sound))
        if self.rejected > 4 + self.evaluated // 3:
            raise CalculationError(
                f"the engine gave unphysical forces for {self.rejected} of {self.evaluated} "
                "thermal configurations"
            )
        spread = self.sampler.spread(amplitudes)
        kept = [
            _Sample(displacements[i], forces[i], spread * draws[i][1] ** 2)
            for i in np.flatnonzero(sound)
        ]
        return kept if sound.all() else kept + self._batch(amplitudes, count - len(kept))

    def _dense(self, pairs: Tensors) -> np.ndarray:
        supercell, dipoles = self.model.supercell, self.model.dipoles
        blocks = fold(supercell, pairs, np.arange(len(supercell.atoms)))
        matrix = blocks.transpose(0, 2, 1, 3).reshape(3 * len(blocks), -1)
        return matrix if dipoles is None else matrix + dipoles


def _stack(samples: list[_Sample]) -> tuple[np.ndarray, np.ndarray]:
    return (
        np.concatenate([sample.displacements for sample in samples]),
        np.concatenate([sample.forces for sample in samples]),
    )


def _mismatch(samples: list[_Sample], target: np.ndarray) -> float:
    drawn = np.mean([sample.spread for sample in samples], axis=0)
    return float(np.sqrt(np.mean(np.log(drawn / target) ** 2)))
