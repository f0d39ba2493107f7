"""What to compute next in a search for the lowest, or highest, of a positive property."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thermaflow.learning.active_sampling import Coverage
from thermaflow.learning.kriging import GOALS, Kriging, replay_search, search_process


class Choice(NamedTuple):
    row: int
    chosen_by: str


@dataclass(frozen=True)
class Discovery:
    """`pca` picks until the candidates are covered; `kriging` seeks the best; `both` is the two
    in turn. X is (rows, features), and y is NaN where there is no value."""

    sampling: str = "both"
    goal: str = "min"
    acquisition: str = "expected_improvement"
    components: int = 2

    def coverage(self, X: np.ndarray, known: np.ndarray) -> Coverage:
        return Coverage.of(X, np.flatnonzero(known), self.components)

    def choose(
        self, X: np.ndarray, y: np.ndarray, count: int, failed: np.ndarray | None = None
    ) -> list[Choice]:
        """Up to `count` rows. `failed` masks those that were tried and gave no value."""
        failed = np.zeros(len(y), bool) if failed is None else failed
        if self.sampling != "kriging":
            picks = self.coverage(X, np.isfinite(y) | failed).picks(count)
            if picks or self.sampling == "pca":
                return [Choice(pick.row, "pca") for pick in picks]
        rows = np.flatnonzero(~failed)
        kriging = Kriging(self.goal, self.acquisition, count)
        suggestions = kriging.suggest(logarithmic(X)[rows], np.log(y[rows]))
        return [Choice(int(rows[suggestion.row]), "kriging") for suggestion in suggestions]

    def estimates(self, X: np.ndarray, y: np.ndarray, level: float) -> np.ndarray:
        """The value, or else the prediction, and the prediction's bounds: (3, rows)."""
        known, features = np.isfinite(y), logarithmic(X)
        process = search_process(features.shape[1]).fit(features[known], np.log(y[known]))
        estimates = np.exp([process.predict(features), *process.predict_interval(features, level)])
        estimates[0, known] = y[known]
        return estimates

    def ranking(self, values: np.ndarray, failed: np.ndarray) -> np.ndarray:
        """The rows from the best down, without those that failed."""
        order = np.argsort(-GOALS[self.goal] * values, kind="stable")
        return order[~failed[order]]

    def replay(self, X: np.ndarray, y: np.ndarray, start: int, wanted: int, seed: int) -> list[int]:
        """Rows in the order observed, from `start` random ones until the `wanted` best are in."""
        best = self.ranking(y, np.zeros(len(y), bool))[:wanted]

        def next_rows(known: np.ndarray) -> list[int]:
            return [c.row for c in self.choose(X, known, 1)] if np.isnan(known[best]).any() else []

        return replay_search(next_rows, y, start, seed)


def logarithmic(X: np.ndarray) -> np.ndarray:
    """The logarithm of each positive column, since such properties go as powers of them."""
    return np.log(X, out=X.copy(), where=X.min(axis=0) > 0)
