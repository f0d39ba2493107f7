"""Draw configurations of a supercell, have them evaluated, and keep those that are physical."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from thermaflow.errors import CalculationError, UnconvergedError
from thermaflow.physics.cell import Cell
from thermaflow.physics.phonons.dipole import dipole_supercell_constants
from thermaflow.physics.tdep.fit import ForceModel
from thermaflow.physics.tdep.sampling import Sampler
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.records import Evaluate

# Forces this many times the median of their batch come from a hole in the potential.
OUTLIER_FORCES = 4.0


@dataclass(frozen=True)
class Sample:
    """One configuration, or one ± pair."""

    unit: Cell  # the lattice and the mean positions that it was drawn about
    displacements: np.ndarray  # (1 or 2, atoms, 3)
    forces: np.ndarray
    # The same forces, with the dipole part of the lattice at rest, which is the model's.
    fitted_forces: np.ndarray
    amplitudes: np.ndarray  # of the ensemble that it was drawn from
    spread: np.ndarray
    stress: np.ndarray  # (3, 3), the mean with the atoms' kinetic part
    energy: float  # eV per atom, the mean less the harmonic part


def stacked(samples: list[Sample]) -> tuple[np.ndarray, np.ndarray]:
    return (
        np.concatenate([sample.displacements for sample in samples]),
        np.concatenate([sample.fitted_forces for sample in samples]),
    )


def ensemble_covariance(samples: list[Sample]) -> np.ndarray:
    """⟨u u⟩ that these samples would have without their scatter, (3 × atoms, 3 × atoms)."""
    batches = [[*batch] for _, batch in groupby(samples, lambda sample: id(sample.amplitudes))]
    parts = (len(batch) * (batch[0].amplitudes @ batch[0].amplitudes.T) for batch in batches)
    return sum(parts, np.zeros(1)) / len(samples)


class Batches:
    """The cells that it asks for depend only on the settings and on the earlier answers."""

    def __init__(self, model: ForceModel, settings: SamplingSettings, evaluate: Evaluate) -> None:
        self.model, self.settings, self.evaluate = model, settings, evaluate
        self.signs = np.array([1, -1] if settings.mirror_pairs else [1])
        self.evaluated = self.rejected = 0

    def room(self) -> int:
        """How many more samples `max_configurations` allows."""
        return (self.settings.max_configurations - self.evaluated) // len(self.signs)

    def draw(
        self, sampler: Sampler, amplitudes: np.ndarray, count: int, unit: Cell | None = None
    ) -> list[Sample]:
        """About `unit`, which is by default the crystal at rest."""
        if count > self.room():
            raise OutOfConfigurationsError(
                f"the fit needs more than max_configurations ({self.settings.max_configurations})"
            )
        model = self.model
        sites = model.supercell if unit is None else model.supercell.reshaped(unit)
        cell, rng = sites.cell, np.random.default_rng([self.settings.seed, self.evaluated])
        draws = [sampler.draw(amplitudes, rng) for _ in range(count)]
        answers = self.evaluate([sites.displaced(s * u) for u, _ in draws for s in self.signs])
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
        fitted = forces
        if unit is not None and model.born is not None:
            blocks = dipole_supercell_constants(unit, model.born, cell).transpose(0, 2, 1, 3)
            change = blocks.reshape(3 * len(blocks), -1) - model.dipoles
            fitted = forces + (displacements.reshape(*shape[:2], -1) @ change).reshape(shape)
        # By the virial theorem, f·u is minus twice the kinetic energy. Sample by sample it also
        # cancels the harmonic part of the stress and of the energy, which is most of their noise.
        virials = (forces.mT @ displacements).mean(axis=1)
        stresses = np.reshape([a.stress for a in answers], shape).mean(axis=1)
        stresses += (virials + virials.mT) / 2 / cell.volume
        energies = np.reshape([a.energy for a in answers], shape[:2]).mean(axis=1)
        energies = (energies + virials.trace(0, 1, 2) / 2) / len(cell.numbers)
        spread = sampler.spread(amplitudes)
        kept = [
            Sample(
                sites.unit,
                displacements[i],
                forces[i],
                fitted[i],
                amplitudes if draws[i][1] == 1 else amplitudes * draws[i][1],
                spread * draws[i][1] ** 2,
                stresses[i],
                energies[i],
            )
            for i in np.flatnonzero(sound)
        ]
        missing = count - len(kept)
        return kept + self.draw(sampler, amplitudes, missing, unit) if missing else kept


class OutOfConfigurationsError(UnconvergedError):
    """It is the whole sampling's trouble, and not that of one temperature."""
