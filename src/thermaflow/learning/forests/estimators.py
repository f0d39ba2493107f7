"""scikit-learn's random forest on the features and hyperparameters that a search chose."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from thermaflow.learning.base import Regressor, conformal_quantile
from thermaflow.learning.forests.selection import ForestSearch, best_first, members

FINAL_TREES = 100


class ExhaustiveForest(Regressor):
    """The model of Tranås et al. (2022). A positive target is fitted as its logarithm.

    Intervals come from the out-of-bag residuals. After `fit`: `selected_` (column numbers),
    `shape_`, `cv_spearman_` and `forest_`.

    trees, folds: of each forest of the search, and of its validation.
    random_state: the seed.
    checkpoints: a folder that lets the search resume.
    """

    def __init__(
        self,
        trees: int = 100,
        folds: int = 5,
        random_state: int = 0,
        checkpoints: Path | None = None,
    ) -> None:
        self.trees = trees
        self.folds = folds
        self.random_state = random_state
        self.checkpoints = checkpoints

    def _select(self, search: ForestSearch, Z: np.ndarray, y: np.ndarray) -> list[int]:
        return members(int(best_first(search.exhaustive(Z, y, self.checkpoints))[0]))

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.logarithmic_ = bool(y.min() > 0)
        # Standardised and rounded, the labels are the same in any unit, and so are the ties.
        raw = np.log(y) if self.logarithmic_ else y
        self.mean_, self.std_ = raw.mean(), raw.std() or 1.0
        target = ((raw - self.mean_) / self.std_).round(9)
        search = ForestSearch(self.trees, self.folds, self.random_state)
        varied = np.flatnonzero(np.isfinite(self.scale_)) if Z.any() else np.array([0])
        self.selected_ = varied[self._select(search, Z[:, varied], target)]
        chosen = Z[:, self.selected_]
        self.shape_, self.cv_spearman_ = search.tune(chosen, target)
        self.forest_ = RandomForestRegressor(
            FINAL_TREES, oob_score=True, random_state=self.random_state, **asdict(self.shape_)
        ).fit(chosen, target)
        self.scores_ = target - self.forest_.oob_prediction_
        self.cv_residuals_ = y - self._restore(self.forest_.oob_prediction_)

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self.forest_.predict(Z[:, self.selected_])

    def _half_width(self, Z: np.ndarray, level: float) -> float:
        return conformal_quantile(self.scores_, level)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {
            "selected": [names[column] for column in self.selected_],
            "hyperparameters": asdict(self.shape_),
            "cv_spearman": self.cv_spearman_,
        }

    def _restore(self, values: np.ndarray) -> np.ndarray:
        raw = self.mean_ + self.std_ * values
        return np.exp(raw) if self.logarithmic_ else raw


class ForwardForest(ExhaustiveForest):
    """For more features than an exhaustive search can take: it adds them one at a time.

    trees, folds, random_state, checkpoints: as for `ExhaustiveForest`.
    """

    def _select(self, search: ForestSearch, Z: np.ndarray, y: np.ndarray) -> list[int]:
        return search.forward(Z, y)
