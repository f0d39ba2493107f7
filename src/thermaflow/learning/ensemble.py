"""A Gaussian process averaged with extra trees: the most accurate model here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from thermaflow.learning.base import Regressor, conformal_quantile, cross_validation, rms
from thermaflow.learning.gaussian_process import GaussianProcess

SPLIT_CANDIDATES = 0.4  # the share of the predictors tried at each split
# Dividing by a predictor must shrink the spread of the target's logarithm to this share.
PROPORTIONAL = 0.85


class Ensemble(Regressor):
    """A Matérn GP with a linear trend and a length per predictor, averaged with extra trees.

    A positive target is fitted as its square root, since errors grow with the value. Trees
    cannot follow a trend, so if the target is roughly proportional to one predictor, they learn
    the ratio. Each tree leaves out one fold, which gives held-out residuals for free. The two are
    weighted by their inverse squared errors there, and the GP's spread is scaled to the rest.

    trees_per_fold: how many extra trees leave out each fold.
    random_state: their seed.
    """

    def __init__(self, trees_per_fold: int = 12, random_state: int = 0) -> None:
        self.trees_per_fold = trees_per_fold
        self.random_state = random_state

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.rooted_ = bool(y.min() > 0)
        target = np.sqrt(y) if self.rooted_ else y
        self.process_ = GaussianProcess("matern", trend=True, relevance=1.0).fit(Z, target)
        self._choose_divisor(Z, y)
        divisor = self._divisor(Z)
        by_trees = divisor * self._grow_trees(Z.astype(np.float32), target / divisor)
        errors = rms(self.process_.cv_residuals_) ** 2, rms(target - by_trees) ** 2
        self.tree_share_ = errors[0] / (sum(errors) or 1.0)
        held_out = self._mix(target - self.process_.cv_residuals_, by_trees)
        self.scores_ = (target - held_out) / self.process_.cv_std_
        self.cv_residuals_ = y - self._restore(held_out)

    def _choose_divisor(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.divisor_: int | None = None
        varied = np.flatnonzero(np.isfinite(self.scale_))
        X = Z[:, varied] * self.scale_[varied] + self.centre_[varied]
        positive = X.min(axis=0) > 1e-9 * X.max(axis=0)
        if self.rooted_ and positive.any():
            spreads = np.log(y[:, None] / X[:, positive]).std(axis=0)
            if spreads.min() < PROPORTIONAL * np.log(y).std():
                self.divisor_ = int(varied[positive][spreads.argmin()])

    def _divisor(self, Z: np.ndarray) -> np.ndarray:
        if (column := self.divisor_) is None:
            return np.ones(len(Z))
        return np.sqrt(np.maximum(Z[:, column] * self.scale_[column] + self.centre_[column], 0))

    def _grow_trees(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each row's prediction by the trees that did not see it."""
        generator = np.random.RandomState(self.random_state)
        self.trees_: list[ExtraTreeRegressor] = []
        held_out = np.zeros(len(y))
        with config_context(skip_parameter_validation=True):
            for fold, rest, labels in cross_validation(Z, y):
                for _ in range(self.trees_per_fold):
                    tree = ExtraTreeRegressor(max_features=SPLIT_CANDIDATES, random_state=generator)
                    self.trees_.append(tree.fit(rest, labels, check_input=False))
                    held_out[fold] += tree.predict(Z[fold], check_input=False)
        return held_out / self.trees_per_fold

    def _half_width(self, Z: np.ndarray, level: float) -> np.ndarray:
        return conformal_quantile(self.scores_, level) * self.process_.predict_std(Z, noise=True)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {
            "proportional_to": None if self.divisor_ is None else names[self.divisor_],
            "tree_share": self.tree_share_,
            "terms": self.process_.describe(names)["terms"],
        }

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        single = np.ascontiguousarray(Z, dtype=np.float32)
        by_trees = np.mean(
            [tree.predict(single, check_input=False) for tree in self.trees_], axis=0
        )
        return self._mix(self.process_.predict(Z), self._divisor(Z) * by_trees)

    def _restore(self, values: np.ndarray) -> np.ndarray:
        return np.square(np.maximum(values, 0)) if self.rooted_ else values

    def _mix(self, process: np.ndarray, trees: np.ndarray) -> np.ndarray:
        return process + self.tree_share_ * (trees - process)
