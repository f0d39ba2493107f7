"""Ordinary and partial least squares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from thermaflow.errors import InputError
from thermaflow.learning.base import Regressor, checked_level, cross_validation, terms

RANK_TOLERANCE = 1e-9


def column_space(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis (rows, rank) of Z, and the map (columns, rank) from Z onto it."""
    left, singular, right = np.linalg.svd(Z, full_matrices=False)
    kept = singular > RANK_TOLERANCE * singular.max(initial=0)
    return left[:, kept], right[kept].T / singular[kept]


class OrdinaryLeastSquares(Regressor):
    """Least squares with an intercept. Constant and collinear columns cost no degree of freedom.

    After `fit`: `coef_` and `intercept_` in the table's units, `standardized_coef_`, and
    `residual_std_`.
    """

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        basis, self.whitening_ = column_space(Z)
        self.rows_, self.mean_ = len(y), y.mean()
        self.degrees_of_freedom_ = len(y) - basis.shape[1] - 1
        if self.degrees_of_freedom_ < 1:
            raise InputError(
                f"least squares cannot fit {Z.shape[1]} predictors to {len(y)} rows; "
                "use fewer predictors, or the pls or gpr model"
            )
        self.slopes_ = self.whitening_ @ (basis.T @ (y - self.mean_))
        self.coef_ = self.slopes_ / self.scale_
        self.intercept_ = self.mean_ - self.centre_ @ self.coef_
        self.standardized_coef_ = self.slopes_ / (y.std(ddof=1) or 1.0)
        residuals = y - self._predict(Z)
        self.residual_std_ = np.sqrt(residuals @ residuals / self.degrees_of_freedom_)
        self.cv_residuals_ = np.empty(len(y))
        for fold, rest, labels in cross_validation(Z, y):
            centre = rest.mean(axis=0)
            slopes = np.linalg.lstsq(rest - centre, labels - labels.mean(), RANK_TOLERANCE)[0]
            self.cv_residuals_[fold] = y[fold] - labels.mean() - (Z[fold] - centre) @ slopes

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self.mean_ + Z @ self.slopes_

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        columns = {"coefficient": self.coef_, "standardized_coefficient": self.standardized_coef_}
        return {"intercept": float(self.intercept_), "terms": terms(names, **columns)}

    def confidence_interval(
        self, X: ArrayLike, level: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on the mean response: the error bars of the paper's Fig. 6."""
        Z = self._standardised(X)
        centre, half_width = self._predict(Z), self._half_width(Z, level, noise=0.0)
        return centre - half_width, centre + half_width

    def _half_width(self, Z: np.ndarray, level: float, noise: float = 1.0) -> np.ndarray:
        leverage = 1 / self.rows_ + np.square(Z @ self.whitening_).sum(axis=1)
        student = stdtrit(self.degrees_of_freedom_, (1 + checked_level(level)) / 2)
        return student * self.residual_std_ * np.sqrt(noise + leverage)


def pls_path(Z: np.ndarray, y: np.ndarray, factors: int) -> np.ndarray:
    """Slopes (factors, columns) with 1, 2, ... latent factors, for centred Z and y.

    The paper's Table 1, on the covariance matrices so that a step does not depend on the
    number of rows. Once the factors run out, the last slopes repeat.
    """
    gram, covariance = Z.T @ Z, Z.T @ y
    floor = RANK_TOLERANCE * np.linalg.norm(covariance)
    rotations, loadings = np.zeros((2, factors, Z.shape[1]))
    steps = np.zeros_like(rotations)
    for h in range(factors):
        size = np.linalg.norm(covariance)
        if size <= floor:
            break
        weight = covariance / size
        rotations[h] = weight - (loadings[:h] @ weight) @ rotations[:h]
        projected = gram @ rotations[h]
        score_norm = rotations[h] @ projected
        loadings[h] = projected / score_norm
        coefficient = rotations[h] @ covariance / score_norm
        covariance = covariance - coefficient * projected
        steps[h] = coefficient * rotations[h]
    return np.cumsum(steps, axis=0)


class PartialLeastSquares(Regressor):
    """Partial least squares on standardised predictors.

    After `fit`: `factors_`, `coef_`, `intercept_`, and `cv_curve_`, the score with 1, 2, ...
    factors.

    factors: how many; None lets ten-fold validation choose.
    """

    def __init__(self, factors: int | None = None) -> None:
        self.factors = factors

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        if self.factors is not None and self.factors < 1:
            raise InputError(f"factors must be at least 1; got {self.factors}")
        most = self.factors or min(Z.shape[1], max(1, len(y) // 2), 50)
        residuals = np.empty((len(y), most))
        for fold, rest, labels in cross_validation(Z, y):
            centre = rest.mean(axis=0)
            path = pls_path(rest - centre, labels - labels.mean(), most)
            residuals[fold] = (y[fold] - labels.mean())[:, None] - (Z[fold] - centre) @ path.T
        self.cv_curve_ = np.sqrt(np.mean(residuals**2, axis=0))
        self.factors_ = self.factors or int(np.argmin(self.cv_curve_)) + 1
        self.cv_residuals_ = residuals[:, self.factors_ - 1]
        self.mean_ = y.mean()
        self.slopes_ = pls_path(Z, y - self.mean_, self.factors_)[-1]
        self.coef_ = self.slopes_ / self.scale_
        self.intercept_ = self.mean_ - self.centre_ @ self.coef_

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self.mean_ + Z @ self.slopes_

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        line = {"intercept": float(self.intercept_), "terms": terms(names, coefficient=self.coef_)}
        return {"factors": self.factors_, **line}
