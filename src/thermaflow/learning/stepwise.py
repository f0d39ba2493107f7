"""Bidirectional stepwise selection of linear predictors by Akaike's criterion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thermaflow.learning.base import Regressor, cross_validation, terms
from thermaflow.learning.linear import OrdinaryLeastSquares

# A column that the chosen ones explain to this share of its variance adds nothing.
COLLINEAR = 1e-9


@dataclass(frozen=True)
class Step:
    """One move of the search, and the model it leads to."""

    action: str  # "add" or "drop"
    column: int
    selected: tuple[int, ...]
    aic: float  # n log(RSS / n) + 2 (predictors + 1), as R's stepAIC prints it
    rmse: float  # on the rows fitted


def stepwise_path(X: np.ndarray, y: np.ndarray) -> list[Step]:
    """From the intercept alone, make the addition or removal that lowers AIC most, until none does.

    A model holds at most one predictor for every three rows, since AIC falls without bound
    as a fit nears saturation.
    """
    rows, columns = X.shape
    centred = np.column_stack([X, y])
    centred = centred - centred.mean(axis=0)
    # Sweeping a column in or out of this matrix refits every candidate model at once.
    swept = centred.T @ centred
    totals = swept.diagonal().copy()
    if totals[-1] == 0:
        return []

    def aic(squares: np.ndarray, size: np.ndarray | int) -> np.ndarray:
        return rows * np.log(np.maximum(squares, COLLINEAR * totals[-1]) / rows) + 2 * (size + 1)

    path: list[Step] = []
    selected: list[int] = []
    while True:
        inside = np.isin(np.arange(columns), selected)
        pivots = swept.diagonal()[:-1]
        room = len(selected) < max(1, rows // 3)
        allowed = inside | (room & (pivots > COLLINEAR * totals[:-1]))
        squares = swept[-1, -1] - swept[-1, :-1] ** 2 / np.where(allowed, pivots, 1.0)
        scores = np.where(allowed, aic(squares, len(selected) + 1 - 2 * inside), np.inf)
        best = int(np.argmin(scores))
        if scores[best] >= aic(swept[-1, -1], len(selected)) - 1e-9:
            return path
        pivot, line = swept[best, best], swept[best].copy()
        swept -= np.outer(line, line) / pivot
        swept[best] = swept[:, best] = line / abs(pivot)
        swept[best, best] = -1 / pivot
        selected = [c for c in selected if c != best] if inside[best] else [*selected, best]
        rmse = float(np.sqrt(max(squares[best], 0) / rows))
        action = "drop" if inside[best] else "add"
        path.append(Step(action, best, tuple(selected), float(scores[best]), rmse))


class StepwiseLeastSquares(Regressor):
    """Least squares on the predictors that stepwise AIC selects.

    After `fit`: `path_`, `selected_` (column numbers, in order of entry), and for every column
    `standardized_coef_` (0 if left out) and `correlations_` with the target. Validation repeats
    the selection in each fold.
    """

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.path_ = stepwise_path(Z, y)
        self.selected_ = self.path_[-1].selected if self.path_ else ()
        mask = np.isin(np.arange(Z.shape[1]), self.selected_)
        self.model_ = OrdinaryLeastSquares().fit(Z * mask, y)
        self.standardized_coef_ = np.where(mask, self.model_.standardized_coef_, 0.0)
        self.correlations_ = Z.T @ (y - y.mean()) / ((len(y) - 1) * (y.std(ddof=1) or 1.0))
        self.cv_residuals_ = np.empty(len(y))
        for fold, rest, labels in cross_validation(Z, y):
            path = stepwise_path(rest, labels)
            kept = list(path[-1].selected) if path else []
            design = np.column_stack([np.ones(len(y)), Z[:, kept]])
            slopes = np.linalg.lstsq(np.delete(design, fold, axis=0), labels)[0]
            self.cv_residuals_[fold] = y[fold] - design[fold] @ slopes

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self.model_.predict(Z)

    def confidence_interval(
        self, X: ArrayLike, level: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on the mean response, taking the selection as given."""
        return self.model_.confidence_interval(self._standardised(X), level)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {
            "path": [
                {"action": s.action, "predictor": names[s.column], "aic": s.aic, "rmse": s.rmse}
                for s in self.path_
            ],
            "selected": [names[column] for column in self.selected_],
            "terms": terms(
                names,
                standardized_coefficient=self.standardized_coef_,
                correlation=self.correlations_,
            ),
        }
