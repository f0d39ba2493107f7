"""A Gaussian process averaged with extra trees: the most accurate model here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import ExtraTreesRegressor

from thermaflow.learning.base import Regressor, conformal_quantile
from thermaflow.learning.gaussian_process import GaussianProcess

TREE_SHARE = 0.3
# Trees times rows; past this, more trees cost memory and add little.
TREE_BUDGET = 500_000


class Ensemble(Regressor):
    """A Matérn GP with a linear trend and a length per predictor, averaged with extra trees.

    A positive target is fitted as its square root, since errors grow with the value.
    Intervals are the GP's spread, scaled to cover the stated share of held-out residuals.
    """

    def __init__(self, trees: int = 200, random_state: int = 0) -> None:
        self.trees = trees
        self.random_state = random_state

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.rooted_ = bool(y.min() > 0)
        target = np.sqrt(y) if self.rooted_ else y
        self.process_ = GaussianProcess("matern", trend=True, relevance=0.7).fit(Z, target)
        self.forest_ = ExtraTreesRegressor(
            min(self.trees, max(50, TREE_BUDGET // len(y))),
            max_features=0.4,
            bootstrap=True,
            oob_score=True,
            random_state=self.random_state,
        ).fit(Z, target)
        held_out = self._mix(target - self.process_.cv_residuals_, self.forest_.oob_prediction_)
        self.scores_ = (target - held_out) / self.process_.cv_std_
        self.cv_residuals_ = y - self._restore(held_out)

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self._restore(self._centre(Z))

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        Z = self._standardised(X)
        centre = self._centre(Z)
        half_width = conformal_quantile(self.scores_, level) * self.process_.predict_std(Z, True)
        return self._restore(centre - half_width), self._restore(centre + half_width)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {"terms": self.process_.describe(names)["terms"]}

    def _centre(self, Z: np.ndarray) -> np.ndarray:
        return self._mix(self.process_.predict(Z), self.forest_.predict(Z))

    @staticmethod
    def _mix(process: np.ndarray, forest: np.ndarray) -> np.ndarray:
        return (1 - TREE_SHARE) * process + TREE_SHARE * forest

    def _restore(self, values: np.ndarray) -> np.ndarray:
        return np.square(np.maximum(values, 0)) if self.rooted_ else values
