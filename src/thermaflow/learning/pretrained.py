"""A model that was fitted elsewhere, held in plain arrays. scripts/predictors/ makes them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from thermaflow.learning.base import checked_level

FEW_COMPOUNDS = 3


class Estimate(NamedTuple):
    value: float | None
    interval: list[float] | None
    doubt: str | None  # why there is no value, or why it deserves less trust than the others


@dataclass(frozen=True)
class Pretrained:
    """A Gaussian process as a plane plus random waves, on a logarithmic or square-root scale.

    In that form (Rahimi and Recht, 2007) it holds no training row.
    """

    names: np.ndarray  # (features,)
    origin: np.ndarray  # (features,)
    lengths: np.ndarray  # (features,)
    bounds: np.ndarray  # (2, features), to which a feature is clipped
    wavenumbers: np.ndarray  # (waves,), in random directions
    ripples: np.ndarray  # (features, some): wavenumbers along one feature alone
    weights: np.ndarray  # of `terms`
    is_logarithmic: np.ndarray  # ()
    spread: np.ndarray  # weights of `spread_terms`, which give the logarithm of the usual error
    scores: np.ndarray  # evenly spaced quantiles of held-out errors, over their usual size
    centres: np.ndarray  # (clusters, features) of the training rows, scaled
    far: np.ndarray  # (), from the nearest centre; one held-out crystal in fifty lies further
    elements: np.ndarray  # symbols
    compounds: np.ndarray  # that were trained on with each

    def scaled(self, X: np.ndarray) -> np.ndarray:
        return (X.clip(*self.bounds) - self.origin) / self.lengths

    def predict(self, X: np.ndarray, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """(3, rows): values with their low and high bounds. And the nearest centre's distance."""
        U = self.scaled(X)
        middle = (terms(U, self.wavenumbers, self.ripples) @ self.weights).astype(float)
        distances = cdist(U, self.centres).min(axis=1)
        score = np.quantile(self.scores, checked_level(level))
        half = score * np.exp(spread_terms(U, middle, distances) @ self.spread)
        found = np.array([middle, middle - half, middle + half])
        return np.exp(found) if self.is_logarithmic else found.clip(1) ** 2, distances

    def estimate(
        self, features: Mapping[str, float], symbols: Iterable[str], level: float
    ) -> Estimate:
        known = dict(zip(self.elements.tolist(), self.compounds.tolist(), strict=True))
        counts = {symbol: known.get(symbol, 0) for symbol in sorted(set(symbols))}
        if unknown := [symbol for symbol, count in counts.items() if not count]:
            return Estimate(None, None, f"no training compound contains {' or '.join(unknown)}")
        found, [distance] = self.predict(np.array([[features[k] for k in self.names]]), level)
        doubts = [
            f"the training set has only {count} with {symbol}"
            for symbol, count in counts.items()
            if count < FEW_COMPOUNDS
        ]
        doubts += ["it is unlike the training crystals"] * bool(distance > self.far)
        value, *interval = found[:, 0].tolist()
        return Estimate(value, interval, "; ".join(doubts) or None)


def terms(U: np.ndarray, wavenumbers: np.ndarray, ripples: np.ndarray) -> np.ndarray:
    waves = U.astype(np.float32) @ _directions(U.shape[1], len(wavenumbers)) * wavenumbers
    phases = np.hstack([waves, (U[:, :, None] * ripples).reshape(len(U), -1)], dtype=np.float32)
    return np.hstack([np.ones((len(U), 1)), U, np.cos(phases), np.sin(phases)], dtype=np.float32)


@cache
def _directions(features: int, waves: int) -> np.ndarray:
    # NumPy promises that this generator's numbers never change.
    return np.random.RandomState(0).standard_normal((features, waves)).astype(np.float32)


def spread_terms(U: np.ndarray, middle: np.ndarray, distances: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(U)), middle, np.log(distances + 0.05), U])
