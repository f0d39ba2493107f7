"""Several models, each fitted to its own random part of the labelled rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from thermaflow.learning.base import Regressor

MODELS = 10
TRAINING_SIZE = 40


def training_sets(
    pool: np.ndarray, generator: np.random.Generator, count: int = MODELS, size: int = TRAINING_SIZE
) -> list[np.ndarray]:
    """`count` different sets of `size` rows of the pool, or as many as there are."""
    size = min(size, len(pool))
    sets: dict[bytes, np.ndarray] = {}
    while len(sets) < min(count, math.comb(len(pool), size)):
        rows = np.sort(generator.choice(pool, size, replace=False))
        sets[rows.tobytes()] = rows
    return list(sets.values())


@dataclass(frozen=True)
class Committee:
    """For a positive target, whose logarithm is what gets averaged."""

    models: list[Any]

    @classmethod
    def fit(
        cls, estimator: Regressor, X: np.ndarray, y: np.ndarray, sets: Sequence[np.ndarray]
    ) -> Self:
        """Each model gets its own seed, counting up from the estimator's."""
        models = [clone(estimator) for _ in sets]
        for number, (model, rows) in enumerate(zip(models, sets, strict=True)):
            if hasattr(model, "random_state"):
                model.random_state += number
            model.fit(X[rows], y[rows])
        return cls(models)

    def predict(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The geometric mean (rows,) of the models, and the spread of their natural logarithms."""
        logs = np.log([model.predict(X) for model in self.models])
        return np.exp(logs.mean(axis=0)), logs.std(axis=0)

    def selection_frequencies(self) -> np.ndarray:
        """For each feature, the share of the forests that chose it."""
        chosen = np.concatenate([model.selected_ for model in self.models])
        return np.bincount(chosen, minlength=self.models[0].n_features_in_) / len(self.models)
