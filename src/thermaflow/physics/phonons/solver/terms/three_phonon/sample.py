"""A random sample of the triplets of a mesh, which can grow until it is all of them.

The stars are grouped in shells around Γ. Each star of a shell tries the same number of second
points, drawn without replacement. Inner shells get more, since their long-lived modes carry most
of the heat and have few ways to scatter.
"""

from dataclasses import dataclass, field

import numpy as np

from thermaflow.kernels.threads import in_threads
from thermaflow.physics.phonons.solver.mesh import Mesh
from thermaflow.physics.phonons.solver.terms.three_phonon.processes import Processes
from thermaflow.physics.phonons.solver.terms.three_phonon.triplets import Blocks, owned_triplets

POINTS_IN_FIRST_SHELL = 16
# A shell with fewer sampled triplets than this has no trustworthy variance.
FEWEST_TRIPLETS = 100
MOST_DRAWS_IN_BATCH = 200_000
FEWEST_BATCHES = 64


@dataclass
class Batch:
    """Some stars of one shell, and a run of their draws."""

    shell: int
    stars: np.ndarray
    draws: range
    cost: float  # the number of triplets expected
    weight: float = 0.0  # their summed weight, if the shell is incomplete
    kept: list[Processes] | None = field(default=None, repr=False)


class Sample:
    def __init__(self, mesh: Mesh, seed: int) -> None:
        self.mesh = mesh
        self._seed = seed
        covered = np.cumsum(mesh.weights) / mesh.size
        halvings = max(1, int(np.log2(mesh.size / POINTS_IN_FIRST_SHELL)))
        inner = np.searchsorted(covered, 0.5 ** np.arange(1, halvings + 1), side="right")
        self._edges = np.unique([0, *inner, len(covered)])
        self._extents = covered[self._edges[1:] - 1]
        # The chance that a draw gives a triplet that the star owns, roughly.
        beyond = 1 - covered + mesh.weights / mesh.size
        self._yields = beyond**2 / 2 * mesh.weights / len(mesh.turns)
        self.costs = np.add.reduceat(self._yields, self._edges[:-1]) * mesh.size
        self.draws = np.zeros(len(self.costs), dtype=int)
        self.batches: list[Batch] = []
        self._totals = np.zeros(0)
        self._order = self._offsets = np.zeros(0, dtype=np.int64)

    @property
    def fractions(self) -> np.ndarray:
        """(shells,), the share of its triplets that each shell has drawn."""
        return self.draws / self.mesh.size

    @property
    def complete(self) -> bool:
        return bool(np.all(self.draws == self.mesh.size))

    def opening_draws(self, outermost: float) -> np.ndarray:
        """A first guess for each shell, in proportion to the lifetimes, which go as 1/q²."""
        fewest = FEWEST_TRIPLETS / self.costs * self.mesh.size
        return np.maximum(outermost * self._extents ** (-2 / 3), fewest)

    def grow(self, draws: np.ndarray) -> None:
        """Take each shell up to this many draws for each of its stars."""
        size = self.mesh.size
        # Close to complete, the rest costs little and removes the error.
        wanted = np.maximum(self.draws, np.where(draws > 0.7 * size, size, np.ceil(draws)))
        wanted = wanted.astype(int)
        batch_cost = self.costs @ (wanted - self.draws) / size / FEWEST_BATCHES
        added = []
        for shell in np.flatnonzero(wanted > self.draws):
            run = range(self.draws[shell], wanted[shell])
            stars = np.arange(self._edges[shell], self._edges[shell + 1])
            costs = self._yields[stars] * len(run)
            parts = max(costs.sum() / batch_cost, len(stars) * len(run) / MOST_DRAWS_IN_BATCH)
            for part in np.array_split(stars, min(int(parts) + 1, len(stars))):
                added.append(Batch(int(shell), part, run, self._yields[part].sum() * len(run)))
        self.draws = wanted
        self.batches += added
        if not self.complete:
            self._prepare_draws()
            in_threads(self._weigh, [batch for batch in added if wanted[batch.shell] < size])

    def triplets(self, batch: Batch) -> Blocks:
        if len(batch.draws) == self.mesh.size:  # in order, since neighbours are screened alike
            unmoved = np.zeros(len(self.mesh.leaders), dtype=np.int64)
            return owned_triplets(self.mesh, batch.stars, np.arange(self.mesh.size), unmoved)
        draws = self._order[batch.draws.start : batch.draws.stop]
        return owned_triplets(self.mesh, batch.stars, draws, self._offsets)

    def drawn_weights(self) -> np.ndarray:
        shells, weights = zip(*((b.shell, b.weight) for b in self.batches), strict=True)
        return np.maximum(np.bincount(shells, weights), 1)

    def scales(self) -> np.ndarray:
        """(shells,), what brings the weight drawn up to the exact weight of the whole shell."""
        if self.complete:
            return np.ones(len(self.draws))
        return np.where(self.fractions < 1, self._totals / self.drawn_weights(), 1)

    def draws_for(self, loads: np.ndarray, target: float) -> np.ndarray:
        """The cheapest draws that bring the sum of the shells' `loads` down to `target`.

        A load is a variance, which goes as 1/fraction − 1 (Neyman allocation).
        """
        now = self.fractions
        unit_loads = loads * now / np.maximum(1 - now, 1e-12)
        efforts = np.sqrt(unit_loads / self.costs)
        levels = 1.1 ** np.arange(400) * (now / np.maximum(efforts, 1e-30)).min()
        options = np.clip(levels[:, None] * efforts, now, 1)
        options[-1] = 1
        return self.mesh.size * options[np.argmax((1 / options - 1) @ unit_loads <= target)]

    def _prepare_draws(self) -> None:
        if len(self._order):
            return
        random = np.random.default_rng(self._seed)
        self._order = random.permutation(self.mesh.size)
        self._offsets = random.integers(self.mesh.size, size=len(self.mesh.leaders))
        self._totals = -np.diff(in_threads(self.mesh.triplets_from, list(self._edges)))

    def _weigh(self, batch: Batch) -> None:
        batch.weight = float(self.triplets(batch).weights.sum(dtype=float))
