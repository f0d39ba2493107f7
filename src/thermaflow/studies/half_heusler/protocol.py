"""One run of the paper's protocol: a baseline, active sampling, and a control, on one split."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from thermaflow.learning.active_sampling import Coverage, Pick
from thermaflow.learning.base import rms
from thermaflow.learning.forests.committee import training_sets
from thermaflow.learning.forests.selection import rank_correlations

TEST_SIZE = 35
LOWEST = 5  # these are kept out of the pool
PICKS = 3
DISTANCES_SHOWN = 10


@dataclass(frozen=True)
class Split:
    """All are row numbers."""

    pool: np.ndarray
    test: np.ndarray
    lowest: np.ndarray
    sets: list[np.ndarray]  # the baseline's ten training sets
    farthest: dict[str, list[Pick]]  # by feature tier; the first PICKS are added to the sets
    stops_after: dict[str, int]  # by feature tier: how many picks the stopping rule would make
    random_picks: list[int]

    @classmethod
    def draw(cls, tiers: Mapping[str, np.ndarray], y: np.ndarray, seed: int) -> Self:
        """`tiers` has the features (rows, features) of each tier."""
        generator = np.random.default_rng(seed)
        lowest, others = np.split(np.argsort(y, kind="stable"), [LOWEST])
        drawn, pool = np.split(generator.permutation(others), [TEST_SIZE - LOWEST])
        test = np.sort([*lowest, *drawn])
        covers = {t: Coverage.of(X, pool) for t, X in tiers.items()}
        return cls(
            np.sort(pool),
            test,
            lowest,
            training_sets(pool, generator),
            {t: list(islice(c.farthest_first(), DISTANCES_SHOWN)) for t, c in covers.items()},
            {t: len(c.picks()) for t, c in covers.items()},
            generator.choice(test, PICKS, replace=False).tolist(),
        )

    def added(self, sampling: str | None) -> list[int]:
        """`sampling` is a feature tier, "random", or None for the baseline."""
        if sampling in self.farthest:
            return [pick.row for pick in self.farthest[sampling][:PICKS]]
        return self.random_picks if sampling else []

    def sets_with(self, sampling: str | None) -> list[np.ndarray]:
        return [np.array([*rows, *self.added(sampling)]) for rows in self.sets]

    @property
    def scored(self) -> np.ndarray:
        """The test rows that no model was trained on."""
        seen = [row for sampling in (*self.farthest, "random") for row in self.added(sampling)]
        return np.setdiff1d(self.test, seen)

    def scores(self, predicted: np.ndarray, y: np.ndarray) -> dict[str, float | None]:
        """Errors are in the natural logarithm. `predicted` has a value for every row."""
        errors, rows = np.log(predicted / y), self.scored
        low = np.intersect1d(rows, self.lowest)
        return {
            "spearman": spearman(predicted[rows], y[rows]),
            "r2": float(1 - np.mean(errors[rows] ** 2) / np.log(y[rows]).var()),
            "rmse": rms(errors[rows]),
            "low_rmse": rms(errors[low]) if len(low) else None,
        }


def spearman(predicted: np.ndarray, truth: np.ndarray) -> float:
    return float(rank_correlations(predicted[:, None], truth)[0])
