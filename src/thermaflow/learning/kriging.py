"""Kriging: choose what to measure or compute next from a Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, ndtri
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.learning.base import checked_level
from thermaflow.learning.surrogate import Surrogate

GOALS = {"max": 1.0, "min": -1.0}
# A pick only lowers the others' scores, so a batch is looked for among this many of the best.
CONTENDERS = 2000


def log_probability_of_improvement(gain: np.ndarray, std: np.ndarray) -> np.ndarray:
    """It orders the rows as Eq. 15's z-score does. `gain` is the prediction minus the best."""
    return log_ndtr(gain / std)


def log_expected_improvement(gain: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The logarithm keeps hopeless candidates in order, where the value itself underflows."""
    z = np.maximum(gain / std, -1e4)
    below, above = np.minimum(z, 0), np.maximum(z, 0)
    peak = 1 / np.sqrt(2 * np.pi)
    tail = np.log(peak + below * erfcx(-below / np.sqrt(2)) / 2) - below**2 / 2
    body = np.log(peak * np.exp(-(above**2) / 2) + above * ndtr(above))
    return np.log(std) + np.where(z < 0, tail, body)


ACQUISITIONS = {
    "z_score": log_probability_of_improvement,
    "expected_improvement": log_expected_improvement,
}


@dataclass(frozen=True)
class Suggestion:
    """A row to observe next, with what the model expects of it before any of the batch is in."""

    row: int
    prediction: float  # the median
    std: float  # half the width of the 68% interval
    low: float  # the bounds of the interval at the search's `level`
    high: float
    probability_of_improvement: float


@dataclass(frozen=True)
class Kriging:
    """A search for the highest or lowest value in a fixed pool of candidates.

    log: True models the logarithm of the values. By default the values choose their scale.
    """

    goal: str = "max"
    acquisition: str = "expected_improvement"
    batch: int = 1
    log: bool = False
    level: float = 0.9

    def __post_init__(self) -> None:
        for key, allowed in (("goal", GOALS), ("acquisition", ACQUISITIONS)):
            if (value := getattr(self, key)) not in allowed:
                raise InputError(f"{key} must be one of {', '.join(allowed)}; got {value!r}")
        if self.batch < 1:
            raise InputError(f"batch must be at least 1; got {self.batch}")
        checked_level(self.level)

    def best_row(self, y: np.ndarray) -> int:
        return int(np.nanargmax(GOALS[self.goal] * y))

    def suggest(self, X: np.ndarray, y: np.ndarray) -> list[Suggestion]:
        """The next batch from the pool X (rows, predictors); y is NaN where unobserved."""
        model = Surrogate.of(X, y, self.log)
        return self.choose(model, np.isnan(y), y[self.best_row(y)])

    def choose(self, model: Surrogate, chances: np.ndarray, best: float | None) -> list[Suggestion]:
        """The batch that is likeliest to improve on the value `best`, or else on the worst.

        `chances` (rows,) is the probability that a row counts; 0 rules it out. Each pick is then
        taken as observed at its predicted value, which shrinks the uncertainty around it, so that
        a batch does not fill up with near copies.
        """
        sign, rows = GOALS[self.goal], np.flatnonzero(chances)
        if not len(rows):
            return []
        # A record is set by an observation, so the scatter counts towards the variance.
        mean, std = sign * model.mean[rows], model.std[rows]
        record = mean.min() if best is None else sign * float(model.scale.forward(best))
        acquisition, weight = ACQUISITIONS[self.acquisition], np.log(chances[rows].astype(float))
        kept = np.argsort(-acquisition(mean - record, std) - weight, kind="stable")
        rows, mean, std, weight = (
            each[kept[: max(CONTENDERS, self.batch)]] for each in (rows, mean, std, weight)
        )
        improving, variance = ndtr((mean - record) / std), std**2
        picks = [0]
        explained: list[np.ndarray] = []
        while len(picks) < min(self.batch, len(rows)):
            covariance = model.covariance(rows, pick := picks[-1])
            covariance -= sum(earlier * earlier[pick] for earlier in explained)
            explained.append(covariance / np.sqrt(variance[pick]))
            variance = np.maximum(variance - explained[-1] ** 2, model.scatter**2)
            record = max(record, mean[pick])
            score = acquisition(mean - record, np.sqrt(variance)) + weight
            score[picks] = -np.inf
            picks.append(int(np.argmax(score)))
        chosen, reach = rows[picks], ndtri((1 + self.level) / 2)
        at = partial(model.value, rows=chosen)
        columns = chosen, at(0), (at(1) - at(-1)) / 2, at(-reach), at(reach), improving[picks]
        return [Suggestion(*each) for each in zip(*(c.tolist() for c in columns), strict=True)]

    def replay(self, X: np.ndarray, y: np.ndarray, start: int = 12, seed: int = 0) -> list[int]:
        """On known values: rows in the order observed, from `start` random ones until a row
        with the best value is among them."""
        best = y[self.best_row(y)]
        return replay_search(
            lambda known: [] if best in known else [s.row for s in self.suggest(X, known)],
            y,
            start,
            seed,
        )


def replay_search(
    next_rows: Callable[[np.ndarray], list[int]], y: np.ndarray, start: int, seed: int
) -> list[int]:
    """Reveal `start` random values of y, then those that `next_rows` asks for, until it stops."""
    order: list[int] = []
    known = np.full(len(y), np.nan)
    rows = np.random.default_rng(seed).permutation(len(y))[:start].tolist()
    with threadpool_limits(1):
        while rows:
            order += rows
            known[rows] = y[rows]
            rows = next_rows(known)
    return order


def random_search_expectation(rows: int, start: int) -> float:
    """Mean observations that random picks need, counting the whole starting set as kriging does."""
    return float(np.maximum(np.arange(1, rows + 1), start).mean())
