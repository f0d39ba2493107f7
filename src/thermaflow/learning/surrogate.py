"""What a search believes of every candidate in a pool, from the few that have a value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from thermaflow.errors import InputError
from thermaflow.learning.base import MIN_FIT_ROWS, conformal_quantile, spread, subsample
from thermaflow.learning.gaussian_process import GaussianProcess
from thermaflow.learning.kernels import Prior

# A dozen observations cannot tell curvature from scatter, so the prior decides.
SMOOTH = Prior((0.7, 0.5, 0.25), (0.7, 0.5, 0.5), (1.2, 0.4))
# What is left of a good estimate is mostly scatter.
RESIDUAL = Prior((0.3, 0.1, 0.6), (0.7, 0.5, 0.5), (1.2, 0.4))
RELEVANCE = 0.5
SOFTENING = 0.1  # of the median size, below which the soft logarithm is linear
SCALE_ROWS = 150  # are enough to tell which scale suits the values


class Scale(NamedTuple):
    """An increasing function of the values, on which they are modelled."""

    forward: Callable[[Any], Any]
    back: Callable[[Any], Any]


LINEAR, LOGARITHMIC = Scale(np.asarray, np.asarray), Scale(np.log, np.exp)


class PoolProcess(GaussianProcess):
    """On predictors that the whole pool has standardised, since a few rows misjudge a spread."""

    @classmethod
    def of(cls, Z: np.ndarray, y: np.ndarray, prior: Prior) -> Self:
        process = cls("matern", trend=True, relevance=RELEVANCE, prior=prior)
        process._fit(Z, y)
        return process


@dataclass(frozen=True)
class Surrogate:
    """A Matérn Gaussian process with a linear trend. `mean` and `std` (rows,) are on its `scale`,
    and the second is that of a new observation."""

    process: PoolProcess
    points: np.ndarray  # (rows, predictors), standardised
    scale: Scale
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def of(
        cls, X: np.ndarray, y: np.ndarray, log: bool = False, estimate: np.ndarray | None = None
    ) -> Self:
        """y is NaN where unobserved. Given an `estimate` of every row, it learns its error."""
        known = np.isfinite(y)
        if known.sum() < MIN_FIT_ROWS:
            raise InputError(
                f"kriging needs {MIN_FIT_ROWS} rows with a value to start; got {known.sum()}"
            )
        if log and (lowest := y[known].min()) <= 0:
            raise InputError(f"a log scale needs values above 0, and one is {lowest:g}")
        Z = (X - X.mean(axis=0)) / spread(X)
        Z = Z[:, Z.any(axis=0)] if Z.any() else Z
        scale, process = LOGARITHMIC if log else LINEAR, None
        if estimate is None and not log:
            scale, process = _likelier_scale(Z[known], y[known])
        base = np.zeros(len(y)) if estimate is None else scale.forward(estimate)
        if process is None:
            prior = SMOOTH if estimate is None else RESIDUAL
            process = PoolProcess.of(Z[known], scale.forward(y[known]) - base[known], prior)
        mean, std = process._posterior(Z, noise=True)
        return cls(process, Z, scale, base + mean, std)

    @property
    def scatter(self) -> float:
        return float(self.process.std_ * np.sqrt(self.process.kernel_.noise))

    def value(self, deviations: float = 0, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """In the target's unit, this many standard deviations above the median."""
        return self.scale.back(self.mean[rows] + deviations * self.std[rows])

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Scaled so that it would have held `level` of the known values, each left out in turn."""
        reach = conformal_quantile(self.process.cv_residuals_ / self.process.cv_std_, level)
        return self.value(-reach), self.value(reach)

    def chance_above(self, limit: float) -> np.ndarray:
        if self.scale is LOGARITHMIC and limit <= 0:
            return np.ones(len(self.mean))
        return ndtr((self.mean - self.scale.forward(limit)) / self.std)

    def covariance(self, rows: np.ndarray, place: int) -> np.ndarray:
        """Of each of these rows with the one at `place` among them."""
        return self.process._covariance(self.points[rows], place)


def _likelier_scale(Z: np.ndarray, y: np.ndarray) -> tuple[Scale, PoolProcess | None]:
    """Values of one sign often span decades, and then a few large ones would hide the rest.

    The logarithm is softened near zero, where a single value would do the same. The process comes
    with the scale if it has seen all the rows.
    """
    if y.min() < 0 < y.max() or not np.ptp(y):
        return LINEAR, None
    size = SOFTENING * np.median(np.abs(y[y != 0]))
    soft = Scale(lambda value: np.arcsinh(value / size), lambda value: size * np.sinh(value))
    rows = subsample(len(y), SCALE_ROWS)
    plain, warped = (PoolProcess.of(Z[rows], s.forward(y[rows]), SMOOTH) for s in (LINEAR, soft))
    jacobian = -np.log(np.hypot(size, y[rows])).sum()
    is_soft = warped.evidence_ + jacobian > plain.evidence_
    scale, process = (soft, warped) if is_soft else (LINEAR, plain)
    return scale, process if len(rows) == len(y) else None
