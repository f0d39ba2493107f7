"""Kriging: choose what to measure or compute next from a Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, ndtr
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.learning.base import MIN_FIT_ROWS
from thermaflow.learning.gaussian_process import GaussianProcess
from thermaflow.learning.kernels import Prior

GOALS = {"max": 1.0, "min": -1.0}


def search_process(predictors: int) -> GaussianProcess:
    """A dozen observations cannot tell curvature from scatter, so the prior decides. It starts from
    a trend, with the more scatter the fewer predictors there are to explain the target."""
    size = np.sqrt(2 * predictors)
    prior = Prior((size / 20, 1.0, 1 / size), (1.5, 0.5, 0.5))
    return GaussianProcess("matern", trend=True, relevance=1.0, prior=prior)


def z_score(gain: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Eq. 15, where `gain` is the predicted value minus the best so far."""
    return gain / std


def log_expected_improvement(gain: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The logarithm keeps hopeless candidates in order, where the value itself underflows."""
    z = np.maximum(gain / std, -1e4)
    below, above = np.minimum(z, 0), np.maximum(z, 0)
    peak = 1 / np.sqrt(2 * np.pi)
    tail = np.log(peak + below * erfcx(-below / np.sqrt(2)) / 2) - below**2 / 2
    body = np.log(peak * np.exp(-(above**2) / 2) + above * ndtr(above))
    return np.log(std) + np.where(z < 0, tail, body)


ACQUISITIONS = {"z_score": z_score, "expected_improvement": log_expected_improvement}


@dataclass(frozen=True)
class Suggestion:
    """A row to observe next, with what the model expects of it before any of the batch is in."""

    row: int
    prediction: float
    std: float
    probability_of_improvement: float


@dataclass(frozen=True)
class Kriging:
    """A search for the highest or lowest value in a fixed pool of candidates."""

    goal: str = "max"
    acquisition: str = "z_score"
    batch: int = 1

    def __post_init__(self) -> None:
        for key, allowed in (("goal", GOALS), ("acquisition", ACQUISITIONS)):
            if (value := getattr(self, key)) not in allowed:
                raise InputError(f"{key} must be one of {', '.join(allowed)}; got {value!r}")
        if self.batch < 1:
            raise InputError(f"batch must be at least 1; got {self.batch}")

    def best_row(self, y: np.ndarray) -> int:
        return int(np.nanargmax(GOALS[self.goal] * y))

    def suggest(self, X: np.ndarray, y: np.ndarray) -> list[Suggestion]:
        """The next batch from the pool X (rows, predictors); y is NaN where unobserved.

        Each pick is then taken as observed at its predicted value, which shrinks the
        uncertainty around it, so that a batch does not fill up with near copies.
        """
        observed = np.isfinite(y)
        if observed.sum() < MIN_FIT_ROWS:
            raise InputError(
                f"kriging needs {MIN_FIT_ROWS} rows with a value to start; got {observed.sum()}"
            )
        candidates = np.flatnonzero(~observed)
        if not len(candidates):
            return []
        sign = GOALS[self.goal]
        process = search_process(X.shape[1])
        process.fit(X[observed], sign * y[observed])
        pool = X[candidates]
        # A record is set by an observation, so the scatter counts towards the variance.
        mean, std = process.predict(pool), process.predict_std(pool, noise=True)
        best = np.max(sign * y[observed])
        chance = ndtr(z_score(mean - best, std))
        variance, noise = std**2, process.kernel_.noise * process.std_**2
        picks: list[int] = []
        explained: list[np.ndarray] = []
        while True:
            score = ACQUISITIONS[self.acquisition](mean - best, np.sqrt(variance))
            score[picks] = -np.inf
            picks.append(pick := int(np.argmax(score)))
            if len(picks) == min(self.batch, len(pool)):
                break
            covariance = process.predict_covariance(pool, pick)
            covariance -= sum(earlier * earlier[pick] for earlier in explained)
            explained.append(covariance / np.sqrt(variance[pick]))
            variance = np.maximum(variance - explained[-1] ** 2, noise)
            best = max(best, mean[pick])
        return [
            Suggestion(int(candidates[i]), float(sign * mean[i]), float(std[i]), float(chance[i]))
            for i in picks
        ]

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
