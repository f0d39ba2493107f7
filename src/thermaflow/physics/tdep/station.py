"""The ensemble of one temperature, iterated until it reproduces its own constants and lattice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thermaflow.errors import UnconvergedError, UnstableError
from thermaflow.physics.phonons.force_constants import Tensors
from thermaflow.physics.phonons.harmonic import require_stable
from thermaflow.physics.tdep.batches import Batches, Sample, stacked
from thermaflow.physics.tdep.fit import ForceModel
from thermaflow.physics.tdep.prior import Prior
from thermaflow.physics.tdep.sampling import Sampler
from thermaflow.physics.thermal.crystal import heat
from thermaflow.physics.thermal.lattice import Lattice

EQUATIONS_PER_PARAMETER = 3
# With a prior: for each round of a station, and for the final fit.
ROUND_EQUATIONS, FINAL_EQUATIONS = 0.7, 1.5
# The samples are self-consistent once their mean squares are this near to those of their fit,
CONSISTENCY = 0.06
# and their strain is within this much, plus that share of the whole, of where their stress points.
STRAIN_TOLERANCE, STRAIN_SHARE = 4e-4, 0.03
MAX_ROUNDS = 12
# Soft modes make each round's fit scatter by more than that, so each further one widens it by this.
PATIENCE = 0.5
NOISE_ALLOWED = 2  # standard errors of the lattice
LONGEST_STEP, LARGEST_EXPANSION = 0.03, 0.1  # strains
# A solid's moduli fall about as this power of its volume (the Anderson-Grüneisen parameter).
SOFTENING = 4.0
# Gaussian samples lack the skew of real motion, which adds to the thermal load. In molecular
# dynamics of NaCl, Al and PbTe, that is 0.40 to 0.53 times the forces' squared anharmonic share.
SKEW = 0.42
_LARGEST_SHARE, _LARGEST_SCALE = 0.8, 1.3


@dataclass(frozen=True)
class Rest:
    """What nearly undisplaced supercells gave. An engine's offset in stress then cancels."""

    lattice: Lattice
    samples: list[Sample]
    spectrum: np.ndarray  # THz
    homes: np.ndarray  # (unit atoms, supercell atoms): takes the mean over each atom's copies
    pairs: np.ndarray  # at Γ

    def gradient(self, x: np.ndarray, sample: Sample) -> np.ndarray:
        """Of the free energy, as one sample estimates it."""
        forces = sample.forces.mean(axis=0) - np.mean([s.forces for s in self.samples], (0, 1))
        stress = sample.stress - np.mean([each.stress for each in self.samples], axis=0)
        return self.lattice.gradient(x, self.homes @ forces, stress * sample.unit.volume)


def at_gamma(homes: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """The dense pair constants, as the unit cell's atoms feel them when all copies move alike."""
    together = np.kron(homes, np.eye(3))
    return together @ constants @ together.T / homes.max()


class Station:
    """`x` is the lattice's coordinates, and is empty if the lattice stays at rest."""

    def __init__(
        self,
        sampler: Sampler,
        harmonic: ForceModel,
        batches: Batches,
        rest: Rest | None = None,
        prior: Prior | None = None,
    ) -> None:
        self.sampler, self.harmonic, self.batches, self.rest = sampler, harmonic, batches, rest
        self.prior = prior
        self.temperature = sampler.temperature
        self.x = np.zeros(0 if rest is None else len(rest.lattice.compliance))
        self.samples: list[Sample] = []
        self.places: list[np.ndarray] = []  # each sample's x
        self.constants = self.amplitudes = self.compliance = np.zeros(0)
        self.noise = 0.0  # the standard error of the lattice, as a strain

    def settle(self, constants: np.ndarray, x: np.ndarray) -> None:
        """From a guess at the dense pair constants and at the lattice."""
        sampler, fewest = self.sampler, self.harmonic.samples_needed(EQUATIONS_PER_PARAMETER)
        if self.prior is not None:
            fewest = self.harmonic.samples_with_prior(ROUND_EQUATIONS)
        self.x, self.amplitudes = x, sampler.amplitudes(constants)
        for round_ in range(MAX_ROUNDS):
            self.add(max(fewest, 1 + (round_ > 0)) + round_ // 2)
            pairs = self.update()
            target, slack = sampler.spread(self.amplitudes), 1 + PATIENCE * max(round_ - 1, 0)
            if self._misfit(range(len(self.samples)), target) < slack and round_:
                sampler.require_solid(self.amplitudes)
                return
            if self._misfit([-1], target) > 1.5 and round_:
                # Wide samples stiffen the fit, which then draws narrow ones; halfway damps that.
                self.amplitudes = sampler.amplitudes(constants := (constants + self.constants) / 2)
            else:
                constants = self.constants
            near = [i for i in range(len(self.samples)) if self._misfit([i], target) < 2 + slack]
            self.samples, self.places = (
                [self.samples[i] for i in near],
                [self.places[i] for i in near],
            )
        require_stable(self.harmonic.supercell.unit, pairs, self.harmonic.born)
        sampler.require_solid(self.amplitudes)
        raise UnconvergedError(f"the sampling is not self-consistent after {MAX_ROUNDS} rounds")

    def grow(self, wanted: int, adapting: bool) -> None:
        """Add samples until there are as many as wanted."""
        while (missing := wanted - len(self.samples)) > 0:
            # Drawing each step from the fit to all before it makes up for their errors.
            self.add(min(missing, max(len(self.samples), 4)) if adapting else missing)
            if adapting and len(self.samples) < wanted:
                self.update()

    def add(self, count: int) -> None:
        unit = None if self.rest is None else self.rest.lattice.cell(self.x)
        self.samples += self.batches.draw(self.sampler, self.amplitudes, count, unit)
        self.places += [self.x] * count

    def balance(self, rest: Rest, anharmonicity: float) -> np.ndarray:
        """The lattice that the samples' own stress and forces point to."""
        # In zero-point motion, the skew is a third of what the same classical amplitude has.
        frozen = heat(rest.spectrum, 1.0) / heat(rest.spectrum, self.temperature)
        skew = SKEW * min(anharmonicity, _LARGEST_SHARE) ** 2 * (1 - 2 / 3 * frozen**2)
        return self._aims(rest).mean(axis=0) / (1 - skew)

    def _aims(self, rest: Rest) -> np.ndarray:
        gradients = np.array(list(map(rest.gradient, self.places, self.samples)))
        return self.places - gradients @ self.compliance

    def update(self) -> Tensors:
        """Fit the pairs, and move the ensemble and the lattice to where the samples point."""
        fit = self.harmonic.fit(*stacked(self.samples), self.prior)
        pairs = fit.constants.pairs
        self.constants = self.harmonic.dense(pairs)
        self.amplitudes = self.sampler.amplitudes(self.constants)
        if (rest := self.rest) is not None:
            change = at_gamma(rest.homes, self.constants) - rest.pairs
            self.compliance = rest.lattice.compliance_after(change)
            aims, count = self._aims(rest), len(self.samples)
            scatter = np.hypot.reduce([rest.lattice.distance(x) for x in aims - aims.mean(axis=0)])
            self.noise = scatter / np.sqrt(count * max(count - 1, 1))
            self.x = self._aim(rest, fit.residual)
        return pairs

    def _aim(self, rest: Rest, anharmonicity: float) -> np.ndarray:
        lattice, place = rest.lattice, np.mean(self.places, axis=0)
        # The thermal load goes as the bonds' mean square stretch, in which few samples scatter.
        drawn = self.sampler.stretch(stacked(self.samples)[0])
        scale = self.sampler.spread(self.amplitudes)[1].mean() / drawn
        scale = min(scale, _LARGEST_SCALE)  # a mode that noise left too soft must not swell it
        step = scale * self.balance(rest, anharmonicity) - place
        step *= math.exp(SOFTENING * np.clip(np.trace(lattice.strain(place)), 0, 0.15))
        aim = place + step * min(1, LONGEST_STEP / max(lattice.size(step), 1e-12))
        if np.abs(lattice.strain(aim)).max() > LARGEST_EXPANSION:
            raise UnstableError(
                f"not a stable solid at {self.temperature:g} K: it expands without limit"
            )
        return aim

    def _misfit(self, chosen: Sequence[int], target: np.ndarray) -> float:
        """Of these samples together, from the present ensemble and lattice; under 1 will do."""
        drawn = np.mean([self.samples[i].spread for i in chosen], axis=0)
        misfit = float(np.sqrt(np.mean(np.log(drawn / target) ** 2))) / CONSISTENCY
        if self.rest is None:
            return misfit
        lattice, place = self.rest.lattice, np.mean([self.places[i] for i in chosen], axis=0)
        tolerance = STRAIN_TOLERANCE + STRAIN_SHARE * lattice.distance(self.x)
        tolerance = math.hypot(tolerance, NOISE_ALLOWED * self.noise)
        return max(misfit, lattice.distance(self.x - place) / tolerance)
