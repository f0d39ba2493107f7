"""Gaussian process regression (the paper's Eq. 12 to 14)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, cholesky, lapack

from thermaflow.errors import InputError
from thermaflow.learning.base import Regressor, conformal_quantile, held_out_folds, subsample, terms
from thermaflow.learning.kernels import BROAD, SHAPES, Prior, fit_kernel

# The covariance matrix takes 8 bytes times the square of this: 3.2 GB.
MAX_ROWS = 20_000
MAX_TUNING_ROWS = 600
BLOCK = 512


def _blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, rows, BLOCK))


class GaussianProcess(Regressor):
    """Exact GP regression, with the kernel's parameters fitted to the training rows.

    shape: "gaussian" is the paper's kernel, and "matern" is rougher.
    trend: add a linear term.
    relevance: above 0, each predictor has its own length scale, and this is the prior's
        standard deviation of their logarithms.
    prior: beliefs about the kernel's variances.

    The noise is always fitted, so rows with equal predictors are welcome. Large tables are
    tuned on 600 random rows and fitted on all. After `fit`: `kernel_`, and `evidence_`, the log
    likelihood of the labels up to a constant.
    """

    def __init__(
        self,
        shape: str = "gaussian",
        trend: bool = False,
        relevance: float = 0.0,
        prior: Prior = BROAD,
    ) -> None:
        self.shape = shape
        self.trend = trend
        self.relevance = relevance
        self.prior = prior

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        if self.shape not in SHAPES:
            raise InputError(f"shape must be one of {', '.join(SHAPES)}; got {self.shape!r}")
        if len(y) > MAX_ROWS:
            raise InputError(
                f"a Gaussian process takes at most {MAX_ROWS:,} rows, not {len(y):,}; "
                "use the ols, pls or svr model"
            )
        self.mean_, self.std_ = y.mean(), y.std(ddof=1) or 1.0
        target = (y - self.mean_) / self.std_
        rows = subsample(len(y), MAX_TUNING_ROWS)
        self.kernel_ = fit_kernel(
            Z[rows], target[rows], self.shape, self.trend, self.relevance, self.prior
        )
        self.inputs_ = Z
        self.root_, _ = lapack.dtrtri(self._cholesky(Z), lower=True, overwrite_c=True)
        self.weights_ = self.root_.T @ (self.root_ @ target)
        self.evidence_ = (
            np.log(self.root_.diagonal() / self.std_).sum() - target @ self.weights_ / 2
        )
        self._cross_validate()

    def _cholesky(self, Z: np.ndarray) -> np.ndarray:
        """One matrix, overwritten in turn by the covariance, its factor and that one's inverse."""
        matrix = np.empty((len(Z), len(Z)))
        while True:
            for block in _blocks(len(Z)):
                matrix[block, block.start :] = self.kernel_.between(Z[block], Z[block.start :])
            matrix.flat[:: len(Z) + 1] += self.kernel_.noise
            try:
                return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
            except np.linalg.LinAlgError:
                # Many near-identical rows can have less noise than the rounding of their matrix.
                if not self.kernel_.noise < 1:
                    raise
                self.kernel_ = replace(self.kernel_, noise=10 * self.kernel_.noise)

    def _cross_validate(self) -> None:
        """Each fold's residuals follow from its block of the inverse covariance."""
        self.cv_residuals_, self.cv_std_ = np.empty((2, len(self.weights_)))
        for fold in held_out_folds(len(self.weights_)):
            columns = self.root_[:, fold]
            covariance = np.linalg.inv(columns.T @ columns)
            self.cv_residuals_[fold] = self.std_ * (covariance @ self.weights_[fold])
            self.cv_std_[fold] = self.std_ * np.sqrt(covariance.diagonal())

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        parts = [self.kernel_.between(Z[b], self.inputs_) @ self.weights_ for b in _blocks(len(Z))]
        return self.mean_ + self.std_ * np.concatenate(parts)

    def predict_std(self, X: ArrayLike, noise: bool = False) -> np.ndarray:
        """The root of Eq. 14; with `noise`, the spread of a new measurement."""
        return self._std(self._standardised(X), noise)

    def _std(self, Z: np.ndarray, noise: bool) -> np.ndarray:
        return self._posterior(Z, noise)[1]

    def _posterior(self, Z: np.ndarray, noise: bool) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation, from one pass over the covariances."""
        mean, variance = np.empty(len(Z)), self.kernel_.variance(Z) + noise * self.kernel_.noise
        for block in _blocks(len(Z)):
            between = self.kernel_.between(Z[block], self.inputs_)
            mean[block] = between @ self.weights_
            whitened = blas.dtrmm(1.0, self.root_, between.T, lower=True, overwrite_b=True)
            variance[block] -= np.einsum("ij,ij->j", whitened, whitened)
        return self.mean_ + self.std_ * mean, self.std_ * np.sqrt(np.maximum(variance, 1e-12))

    def _covariance(self, Z: np.ndarray, row: int) -> np.ndarray:
        """The posterior covariance (rows,) of every row of Z with one of them."""
        through = self.root_.T @ (self.root_ @ self.kernel_.between(self.inputs_, Z[[row]]))
        covariance = self.kernel_.between(Z, Z[[row]])
        for block in _blocks(len(Z)):
            covariance[block] -= self.kernel_.between(Z[block], self.inputs_) @ through
        return self.std_**2 * covariance[:, 0]

    def _half_width(self, Z: np.ndarray, level: float) -> np.ndarray:
        """The GP's own spread, scaled so that it covers `level` of the validation residuals."""
        return conformal_quantile(self.cv_residuals_ / self.cv_std_, level) * self._std(Z, True)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        noise = float(self.std_ * np.sqrt(self.kernel_.noise))
        return {"noise": noise, "terms": terms(names, length_scale=self.kernel_.lengths)}
