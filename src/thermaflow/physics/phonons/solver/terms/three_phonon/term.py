"""Three-phonon scattering, over a sample of the triplets q + q′ + q″ = G:

    1/τ = (πħ/8N) Σ |V|²/(ω ω′ ω″) [(n′ + n″ + 1) δ(ω − ω′ − ω″) + 2 (n′ − n″) δ(ω + ω′ − ω″)]

`processes` gives V, and `collisions` what the term does off the diagonal.
"""

import threading
from collections.abc import Callable, Iterator

import numba
import numpy as np

from thermaflow.kernels.simd import WIDTH, aligned_zeros
from thermaflow.kernels.threads import in_threads
from thermaflow.physics.phonons.solver.terms.base import Gas, Term
from thermaflow.physics.phonons.solver.terms.three_phonon import collisions
from thermaflow.physics.phonons.solver.terms.three_phonon.collisions import TEMPERATURES_AT_ONCE
from thermaflow.physics.phonons.solver.terms.three_phonon.couplings import arrange_couplings
from thermaflow.physics.phonons.solver.terms.three_phonon.processes import Processes, ProcessFinder
from thermaflow.physics.phonons.solver.terms.three_phonon.sample import Batch, Sample
from thermaflow.units import AMU, ANGSTROM, ELECTRON_VOLT, HBAR

# πħ/8 for strengths in eV, Å, amu and THz and rates in 1/ps. A triplet's weight counts ordered
# triplets, a third of which start with each member.
PREFACTOR = (
    np.pi * HBAR / 8 * (ELECTRON_VOLT / ANGSTROM**3) ** 2 / AMU**3 / (2e12 * np.pi) ** 4 * 1e-12 / 3
)
# Draws for each star of the outermost shell, for nine bands and a tolerance of 1%.
OPENING_DRAWS = 400
# Fewer would cost as much, since a star's triplets are taken sixteen at once.
FEWEST_DRAWS = 2 * WIDTH
# The work is cut the same way for up to this many threads, so they all round alike.
SHARES = 8


class ThreePhonon(Term):
    """Processes are kept while they fit in memory, and otherwise found again when needed."""

    name, mixes = "three_phonon", True

    def __init__(self, gas: Gas, plan: np.ndarray | None = None) -> None:
        self.modes, self._spreads, settings = gas.modes, gas.spreads, gas.settings
        self.sample, bands = Sample(gas.modes.mesh, settings.seed), gas.spreads.shape[1]
        couplings = arrange_couplings(gas.constants.triplets, bands // 3)
        self._inputs = (couplings, gas.table, bands, gas.widths.shape)
        self._finders: list[ProcessFinder] = []
        self._lock = threading.Lock()
        self._places = collisions.places_of(gas.modes.mesh)
        self._occupations = 1 / np.expm1(gas.modes.reduced_energies(gas.temperatures))
        if plan is None and settings.tolerance:
            draws = OPENING_DRAWS * 9 / bands * 0.01 / settings.tolerance
            plan = self.sample.opening_draws(max(draws, FEWEST_DRAWS))
        elif plan is None:
            plan = np.full(len(self.sample.draws), gas.modes.mesh.size)
        self.sample.grow(plan)
        needs_one_pass = self.sample.complete and settings.solver == "rta"
        self._memory = 0 if needs_one_pass else gas.memory
        self._update()

    @property
    def balanced(self) -> np.ndarray:
        return self._balanced

    def refine(self, loads: np.ndarray, target: float) -> None:
        self.sample.grow(self.sample.draws_for(loads, target))
        self._update()

    def redouble(self) -> bool:
        if self.sample.complete:
            return False
        self.sample.grow(2 * self.sample.draws)
        self._update()
        return True

    def _update(self) -> None:
        state = _pack(np.stack([self._occupations, self._spreads, 1 / self._spreads], axis=3))

        def add(found: Processes, scale: float, shell: int, total: np.ndarray) -> None:
            for part, result in zip(state, total, strict=True):
                collisions.add_rates(found, scale, self.modes.mesh.star, part, result)

        total = self._per_mode(self._sweep(add, state.shape, self.sample.batches))
        self.rates, self._balanced, self.plan = total[..., 0], total[..., 1], self.sample.draws
        triplets = self.sample.costs @ self.sample.fractions
        self.cost = 0 if self.sample.complete else triplets * self._spreads.shape[1] ** 3

    def apply(self, departure: np.ndarray) -> np.ndarray:
        state, size = self._state(departure)

        def add(found: Processes, scale: float, shell: int, total: np.ndarray) -> None:
            for part, result in zip(state, total, strict=True):
                collisions.add_collisions(found, scale, self._places, part, result)

        total = self._per_mode(self._sweep(add, state.shape, self.sample.batches))
        return self.modes.mesh.symmetric(total[..., :3]) * size[:, None]

    def noise(self, departure: np.ndarray, lifetimes: np.ndarray, coupled: bool) -> np.ndarray:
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
        return missing[:, None] * np.array([scatter * size**4, noise * size**2])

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
            total = aligned_zeros(*shape)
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
    packed = aligned_zeros(groups, stars, bands, TEMPERATURES_AT_ONCE, 4)
    for index in range(temperatures):
        group, place = divmod(index, TEMPERATURES_AT_ONCE)
        packed[group, :, :, place, :width] = values[:, :, index]
    return packed.reshape(groups, stars, bands, WIDTH)
