"""What the estimators share: input checks, scaling, folds and intervals."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from thermaflow.errors import InputError

FOLDS = 10
MIN_FIT_ROWS = 3


def held_out_folds(rows: int) -> list[np.ndarray]:
    """Row numbers of ten shuffled folds; one row each when there are fewer than ten."""
    return np.array_split(np.random.default_rng(0).permutation(rows), min(FOLDS, rows))


def cross_validation(
    Z: np.ndarray, y: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each fold's row numbers, with the predictors and labels of all the other rows."""
    for fold in held_out_folds(len(y)):
        yield fold, np.delete(Z, fold, axis=0), np.delete(y, fold)


def subsample(rows: int, limit: int) -> np.ndarray:
    """Every row number, or a fixed random choice of `limit` of them."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:limit])


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def spread(values: np.ndarray) -> np.ndarray:
    """Standard deviation down the rows; infinite where that is only rounding, so that
    dividing by it switches a constant column off."""
    deviation = values.std(axis=0, ddof=1)
    return np.where(deviation > 1e-10 * np.abs(values).max(axis=0), deviation, np.inf)


def conformal_quantile(scores: np.ndarray, level: float) -> float:
    """The size that a new score stays below with probability `level` (at most the largest)."""
    rank = min(math.ceil((len(scores) + 1) * checked_level(level)), len(scores))
    return float(np.sort(np.abs(scores))[rank - 1])


def terms(names: Sequence[str], **columns: np.ndarray) -> list[dict[str, Any]]:
    """One record per predictor. A user's column name would not be a safe key in a store."""
    return [
        {"predictor": name, **{key: float(values[i]) for key, values in columns.items()}}
        for i, name in enumerate(names)
    ]


def checked_level(level: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9; got {level}")
    return level


class Regressor(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor that validates itself while it fits, and gives intervals.

    Subclasses see standardised predictors. Their `_fit` sets `cv_residuals_`: for each
    training row, the label minus its prediction from the other folds (NaN if not worked out).
    One that fits a transform of the target gives `_predict` on that scale, and has `_restore`.
    """

    cv_residuals_: np.ndarray

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """X is (rows, predictors) and y is (rows,)."""
        values, labels = validate_data(self, X, y, dtype=float, y_numeric=True)
        if len(labels) < MIN_FIT_ROWS:
            raise InputError(f"a fit needs {MIN_FIT_ROWS} rows; got n_samples = {len(labels)}")
        self.centre_, self.scale_ = values.mean(axis=0), spread(values)
        self._fit((values - self.centre_) / self.scale_, labels.astype(float))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._restore(self._predict(self._standardised(X)))

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold a new measurement with probability `level`."""
        Z = self._standardised(X)
        centre, half_width = self._predict(Z), self._half_width(Z, level)
        return self._restore(centre - half_width), self._restore(centre + half_width)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        """What the fit found, as plain values, given the predictors' names."""
        return {}

    @property
    def cv_rmse_(self) -> float:
        """The ten-fold cross-validation score on the training rows."""
        return rms(self._known_residuals())

    def _known_residuals(self) -> np.ndarray:
        check_is_fitted(self)
        return self.cv_residuals_[np.isfinite(self.cv_residuals_)]

    def _standardised(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return (validate_data(self, X, dtype=float, reset=False) - self.centre_) / self.scale_

    def _half_width(self, Z: np.ndarray, level: float) -> np.ndarray | float:
        return conformal_quantile(self._known_residuals(), level)

    def _restore(self, values: np.ndarray) -> np.ndarray:
        return values

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        raise NotImplementedError
