"""The three-phonon collision operator of a sample of triplets."""

import threading
from collections.abc import Callable, Iterator

import numba
import numpy as np

from thermaflow.physics.phonons.solver import collisions
from thermaflow.physics.phonons.solver.collisions import TEMPERATURES_AT_ONCE
from thermaflow.physics.phonons.solver.complex_lanes import aligned_zeros
from thermaflow.physics.phonons.solver.deltas import Widths
from thermaflow.physics.phonons.solver.lanes import WIDTH
from thermaflow.physics.phonons.solver.modes import Modes
from thermaflow.physics.phonons.solver.processes import Processes, ProcessFinder
from thermaflow.physics.phonons.solver.sample import Batch, Sample
from thermaflow.physics.phonons.solver.tables import Couplings, phonon_table
from thermaflow.physics.phonons.solver.threads import in_threads
from thermaflow.units import AMU, ANGSTROM, ELECTRON_VOLT, HBAR

# πħ/8 for strengths in eV, Å, amu and THz and rates in 1/ps. A triplet's weight counts ordered
# triplets, a third of which start with each member.
PREFACTOR = (
    np.pi * HBAR / 8 * (ELECTRON_VOLT / ANGSTROM**3) ** 2 / AMU**3 / (2e12 * np.pi) ** 4 * 1e-12 / 3
)
# Keeps products of √(n(n+1)) within float32. Modes this cold carry no heat.
COLDEST = 1e-12
# The work is cut the same way for up to this many threads, so they all round alike.
SHARES = 8


class Scattering:
    """Arrays are (stars, bands, temperatures), with a last axis of 3 for vectors.

    Processes are kept while they fit in `memory` bytes, and otherwise found again when needed.
    """

    def __init__(
        self,
        couplings: Couplings,
        modes: Modes,
        widths: Widths,
        sample: Sample,
        temperatures: np.ndarray,
        memory: float,
    ) -> None:
        self.modes, self.sample = modes, sample
        self._inputs = (
            couplings,
            phonon_table(modes, widths),
            modes.frequencies.shape[1],
            widths.shape,
        )
        self._memory = memory
        self._finders: list[ProcessFinder] = []
        self._lock = threading.Lock()
        self._places = collisions.places_of(modes.mesh)
        self._projectors = modes.mesh.projectors(modes.mesh.little_group)
        energies = modes.reduced_energies(temperatures)
        self._occupations = 1 / np.expm1(energies)
        self._spreads = np.maximum(0.5 / np.sinh(energies / 2), COLDEST)

    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """1/τ and the balanced rate (see `collisions`), in 1/ps."""
        state = _pack(np.stack([self._occupations, self._spreads, 1 / self._spreads], axis=3))

        def add(found: Processes, scale: float, shell: int, total: np.ndarray) -> None:
            for part, result in zip(state, total, strict=True):
                collisions.add_rates(found, scale, self.modes.mesh.star, part, result)

        total = self._per_mode(self._sweep(add, state.shape, self.sample.batches))
        return total[..., 0], total[..., 1]

    def apply(self, departure: np.ndarray) -> np.ndarray:
        """Ωf in 1/ps, with the balanced rate on its diagonal."""
        state, size = self._state(departure)

        def add(found: Processes, scale: float, shell: int, total: np.ndarray) -> None:
            for part, result in zip(state, total, strict=True):
                collisions.add_collisions(found, scale, self._places, part, result)

        total = self._per_mode(self._sweep(add, state.shape, self.sample.batches))
        return self.symmetric(total[..., :3]) * size[:, None]

    def symmetric(self, vectors: np.ndarray) -> np.ndarray:
        """The part of `vectors` that the symmetry of each wavevector allows."""
        return (vectors.reshape(len(vectors), -1, 3) @ self._projectors.mT).reshape(vectors.shape)

    def noise(
        self, departure: np.ndarray, lifetimes: np.ndarray, coupled: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variance and the bias that sampling gives Σ f·Ωf, (shells, temperatures) each.

        The variance is the first-order effect of the noise in Ω. The bias is the second-order one:
        conductivity goes as 1/Ω, so noise in a mode's rate raises it on average.
        """
        state, size = self._state(departure)
        inverse = _pack(
            (lifetimes / self.modes.mesh.weights[:, None, None])[..., None] * np.ones(3)
        )

        def add(found: Processes, scale: float, shell: int, total: np.ndarray) -> None:
            for part, diagonal, moments in zip(state, inverse, total[shell], strict=True):
                collisions.add_moments(found, scale, coupled, self._places, part, diagonal, moments)

        missing = 1 - self.sample.fractions
        batches = [batch for batch in self.sample.batches if missing[batch.shell]]
        moments = self._sweep(add, (len(missing), len(state), 5, WIDTH), batches)[..., ::4]
        moments = moments.transpose(2, 0, 1, 3).reshape(5, len(missing), -1)[..., : len(size)]
        total, squares, crossed, weight_squares, noise = moments
        mean = total / self.sample.drawn_weights()[:, None]
        scatter = np.maximum(squares - 2 * mean * crossed + mean**2 * weight_squares, 0)
        return missing[:, None] * scatter * size**4, missing[:, None] * noise * size**2

    def _state(self, departure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = np.maximum(np.abs(departure).max(axis=(0, 1, 3)), 1e-300)
        spreads = self._spreads[..., None]
        return _pack(np.concatenate([departure / size[:, None] / spreads, spreads], axis=3)), size

    def _per_mode(self, packed: np.ndarray) -> np.ndarray:
        stars, bands, temperatures = self._spreads.shape
        values = packed.transpose(1, 2, 0, 3).reshape(stars, bands, -1, 4)[:, :, :temperatures]
        return self.modes.shared(values / self.modes.mesh.weights[:, None, None, None])

    def _sweep(
        self,
        add: Callable[[Processes, float, int, np.ndarray], None],
        shape: tuple[int, ...],
        batches: list[Batch],
    ) -> np.ndarray:
        scales = self.sample.scales() * PREFACTOR / self.modes.mesh.size
        shares: list[list[Batch]] = [[] for _ in range(max(SHARES, numba.get_num_threads()))]
        loads = np.zeros(len(shares))
        for batch in sorted(batches, key=lambda batch: -batch.cost):
            shares[loads.argmin()].append(batch)
            loads[loads.argmin()] += batch.cost

        def work(share: list[Batch]) -> np.ndarray:
            total = aligned_zeros(int(np.prod(shape))).reshape(shape)
            for batch in share:
                for found in batch.kept if batch.kept is not None else self._find(batch):
                    add(found, scales[batch.shell], batch.shell, total)
            return total

        return sum(in_threads(work, [share for share in shares if share]), np.zeros(shape))

    def _find(self, batch: Batch) -> Iterator[Processes]:
        with self._lock:
            finder = self._finders.pop() if self._finders else ProcessFinder(*self._inputs)
        kept: list[Processes] = []
        for found in finder.find(self.sample.triplets(batch)):
            yield found
            if self._memory > 0:
                kept.append(Processes._make(array.copy() for array in found))
                with self._lock:
                    self._memory -= sum(array.nbytes for array in found)
        if self._memory > 0:
            batch.kept = kept
        self._finders.append(finder)


def _pack(values: np.ndarray) -> np.ndarray:
    """(stars, bands, temperatures, ≤4) as (groups of temperatures, stars, bands, 16) in float32."""
    stars, bands, temperatures, width = values.shape
    groups = -(-temperatures // TEMPERATURES_AT_ONCE)
    packed = aligned_zeros(groups * stars * bands * WIDTH).reshape(groups, stars, bands, -1, 4)
    for index in range(temperatures):
        group, place = divmod(index, TEMPERATURES_AT_ONCE)
        packed[group, :, :, place, :width] = values[:, :, index]
    return packed.reshape(groups, stars, bands, WIDTH)
