"""What to compute next in a search for the lowest, or highest, value in a pool."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from thermaflow.learning.active_sampling import Coverage
from thermaflow.learning.base import MIN_FIT_ROWS
from thermaflow.learning.kriging import GOALS, Kriging, replay_search
from thermaflow.learning.surrogate import Surrogate


class Choice(NamedTuple):
    row: int
    chosen_by: str


@dataclass(frozen=True)
class Discovery:
    """`pca` picks until the candidates are covered; `kriging` seeks the best; `both` is the two
    in turn."""

    sampling: str = "both"
    goal: str = "min"
    acquisition: str = "expected_improvement"
    components: int = 2
    log: bool = True

    def order(self, values: np.ndarray, among: np.ndarray) -> np.ndarray:
        """The rows of the mask `among`, from the best value down."""
        order = np.argsort(-GOALS[self.goal] * values, kind="stable")
        return order[among[order]]

    def replay(self, X: np.ndarray, y: np.ndarray, start: int, wanted: int, seed: int) -> list[int]:
        """Rows in the order observed, from `start` random ones until the `wanted` best are in."""
        best = self.order(y, np.isfinite(y))[:wanted]

        def next_rows(known: np.ndarray) -> list[int]:
            if not np.isnan(known[best]).any():
                return []
            return [each.row for each in Progress(self, X, known, np.isfinite(known)).choose(1)]

        return replay_search(next_rows, y, start, seed)


class Limit(NamedTuple):
    """A bound on another quantity, which is known only for the rows that were tried."""

    values: np.ndarray  # (rows,), NaN where unknown
    bound: float
    is_lower: bool


@dataclass(frozen=True)
class Progress:
    """How far a discovery has come. X is (rows, predictors), and the other arrays are (rows,)."""

    discovery: Discovery
    X: np.ndarray
    y: np.ndarray  # NaN without a value
    tried: np.ndarray
    estimate: np.ndarray | None = None  # of y, from elsewhere
    limits: list[Limit] = field(default_factory=list)

    @cached_property
    def model(self) -> Surrogate:
        return Surrogate.of(self.X, self.y, self.discovery.log, self.estimate)

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage.of(self.X, np.flatnonzero(self.tried), self.discovery.components)

    @cached_property
    def chances(self) -> np.ndarray:
        """That a row which was not tried keeps within the limits; 0 for the others."""
        chances = np.ones(len(self.y))
        for values, bound, is_lower in self.limits:
            if np.isfinite(values).sum() >= MIN_FIT_ROWS:
                above = Surrogate.of(self.X, values).chance_above(bound)
                chances *= above if is_lower else 1 - above
        return np.where(self.tried, 0, np.maximum(chances, 1e-12))

    def choose(self, count: int, admitted: np.ndarray | None = None) -> list[Choice]:
        """Up to `count` rows, to improve on the best of the `admitted`, by default of all."""
        discovery = self.discovery
        if discovery.sampling != "kriging" and np.ptp(self.X, axis=0).any():
            picks = self.coverage.picks(count)
            if picks or discovery.sampling == "pca":
                return [Choice(pick.row, "pca") for pick in picks]
        leaders = discovery.order(self.y, np.isfinite(self.y) if admitted is None else admitted)
        best = self.y[leaders[0]] if len(leaders) else None
        kriging = Kriging(discovery.goal, discovery.acquisition, count)
        return [Choice(s.row, "kriging") for s in kriging.choose(self.model, self.chances, best)]
