"""Support vector regression, tuned on the paper's 7×7 grid."""

import heapq
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.svm import SVR

from thermaflow.learning.base import Regressor, held_out_folds, subsample

GRID = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)
MAX_TUNING_ROWS = 600
SEARCH_TOLERANCE = 1e-2  # a tenth of ε ranks the grid as libsvm's default does, a third faster


class SupportVectorRegression(Regressor):
    """ε-SVR with the kernel exp(−γ|x − x′|²); ten-fold validation picks γ and C.

    Predictors and target are standardised, as in R's e1071, which the paper used. Large tables are
    tuned on 600 random rows and fitted on all. After `fit`: `gamma_` and `cost_`.

    gammas, costs: the values of γ and C to try, for data in standard deviations.
    epsilon: the error that costs nothing, in the target's standard deviations.
    """

    def __init__(
        self, gammas: Sequence[float] = GRID, costs: Sequence[float] = GRID, epsilon: float = 0.1
    ) -> None:
        self.gammas = gammas
        self.costs = costs
        self.epsilon = epsilon

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.mean_, self.std_ = y.mean(), y.std(ddof=1) or 1.0
        target = (y - self.mean_) / self.std_
        rows = subsample(len(y), MAX_TUNING_ROWS)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            self.gamma_, self.cost_, residuals = self._search(Z[rows], target[rows])
        self.cv_residuals_ = np.full(len(y), np.nan)
        self.cv_residuals_[rows] = residuals * self.std_
        self.machine_ = SVR(gamma=self.gamma_, C=self.cost_, epsilon=self.epsilon, cache_size=600)
        self.machine_.fit(Z, target)

    def _search(self, Z: np.ndarray, y: np.ndarray) -> tuple[float, float, np.ndarray]:
        """The grid point with the lowest validation error, and its residuals.

        The point with the least squared error so far always gets the next fold. Errors only
        add up, so the first to finish is the best, and hopeless points stop early.
        """
        distances = cdist(Z, Z, "sqeuclidean")
        kernels = {gamma: np.exp(-gamma * distances) for gamma in self.gammas}
        folds = held_out_folds(len(y))
        grid = list(itertools.product(self.gammas, self.costs))
        residuals = np.empty((len(grid), len(y)))
        queue = [(0.0, point, 0) for point in range(len(grid))]
        while True:
            squares, point, done = heapq.heappop(queue)
            gamma, cost = grid[point]
            if done == len(folds):
                return gamma, cost, residuals[point]
            held = folds[done]
            rest = np.delete(np.arange(len(y)), held)
            columns = kernels[gamma].take(rest, axis=1)
            fit = SVR(kernel="precomputed", C=cost, epsilon=self.epsilon, tol=SEARCH_TOLERANCE).fit(
                columns[rest], y[rest]
            )
            predicted = columns[held][:, fit.support_] @ fit.dual_coef_[0] + fit.intercept_[0]
            residuals[point, held] = errors = y[held] - predicted
            heapq.heappush(queue, (squares + errors @ errors, point, done + 1))

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self.mean_ + self.std_ * self.machine_.predict(Z)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {"gamma": self.gamma_, "cost": self.cost_, "epsilon": self.epsilon}
