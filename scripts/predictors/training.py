"""Fit a Gaussian process to a table of features and labels, and condense it to a `Pretrained`."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, inv, solve
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.linear_model import GammaRegressor
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from thermaflow.learning.base import subsample
from thermaflow.learning.kernels import BROAD, Kernel, fit_kernel
from thermaflow.learning.pretrained import Pretrained, spread_terms, terms

TUNING_ROWS = 1000
DISPUTED_NOISE = 6  # times the variance of another label
MARGIN = 1.0  # standard deviations beyond the training range, at which a feature is clipped


@dataclass(frozen=True)
class Design:
    is_logarithmic: bool  # or else the root of the label is fitted
    groups: dict[str, float]  # the prefix of some features' names, and their weight
    relevance: float  # how freely each feature's length is tuned
    centres: float  # for each row
    tail: float | None = None  # Student's degrees of freedom, for labels with gross errors
    lead: str | None = None  # a feature that the label is roughly linear in


DESIGNS = {
    "conductivity": Design(True, {"probe_": 1.0}, 0.7, 0.3, 4.0, "probe_log_kappa_300nm"),
    "melting": Design(False, {"probe_": 1.0, "element_": 1.0, "learned_": 1.0}, 0.0, 0.6),
}


def folds(table: pd.DataFrame, count: int = 10, seed: int = 0) -> list[tuple]:
    """Training and held-out row numbers, with each chemical system on one side."""
    return list(GroupKFold(count, shuffle=True, random_state=seed).split(table, None, table.system))


def fit(table: pd.DataFrame, design: Design) -> Pretrained:
    names, scales = [], []
    for prefix, weight in design.groups.items():
        group = table.filter(regex=f"^{prefix}")
        deviations = group.std().to_numpy() + 1e-6
        if prefix == "learned_":  # principal components, whose relative sizes mean something
            deviations[:] = np.sqrt(np.mean(deviations**2))
        names, scales = [*names, *group], [*scales, *deviations / weight]
    X, y = (
        table[names].to_numpy(),
        (np.log if design.is_logarithmic else np.sqrt)(table.label.values),
    )
    origin, margin = X.mean(axis=0), MARGIN * X.std(axis=0)
    line = np.zeros(len(names))
    if design.lead:
        line[names.index(design.lead)] = np.polyfit(table[design.lead], y, 1)[0]
    rest = y - y.mean() - (X - origin) @ line
    size, Z = rest.std(), (X - origin) / scales
    rest /= size

    trusted = np.flatnonzero(~table.disputed)
    rows = trusted[subsample(len(trusted), TUNING_ROWS)]
    tuned = rest[rows].clip(-2, 2) if design.tail else rest[rows]
    kernel = fit_kernel(Z[rows], tuned, "matern", True, design.relevance, BROAD)
    U, lengths = Z / kernel.lengths, scales * kernel.lengths
    covariance = kernel.between(Z, Z)
    noise = _noise(covariance, rest, kernel, table.disputed.to_numpy(), design.tail)

    clusters = KMeans(int(design.centres * len(U)), init="random", n_init=1, random_state=0).fit(U)
    centres = clusters.cluster_centers_.astype(np.float16)
    weights = size * _condensed(U, rest, noise, centres, kernel)
    weights[: 1 + len(names)] += [y.mean(), *line * lengths]

    # Each fold's errors follow from its block of the inverse covariance.
    inverse = inv(covariance + np.diag(noise), assume_a="pos")
    errors, distances = np.empty((2, len(y)))
    pulls, apart = inverse @ rest, cdist(U, centres)
    for _, fold in folds(table):
        errors[fold] = size * solve(inverse[np.ix_(fold, fold)], pulls[fold])
        for row in fold:  # nor may a centre count that its own system is part of
            own = clusters.labels_[(table.system.values == table.system.values[row])]
            distances[row] = np.delete(apart[row], own).min()
    spread, scores = _calibrated(spread_terms(U, y - errors, distances), np.abs(errors), table)
    counts = Counter(symbol for system in table.system for symbol in system.split("-"))
    return Pretrained(
        np.array(names),
        origin,
        lengths,
        np.array([X.min(axis=0) - margin, X.max(axis=0) + margin]),
        centres,
        weights,
        np.array(design.is_logarithmic),
        spread,
        np.quantile(scores, np.linspace(0, 1, 201)),
        np.quantile(distances, 0.98),
        np.array(list(counts)),
        np.array(list(counts.values())),
    )


def _noise(
    covariance: np.ndarray, y: np.ndarray, kernel: Kernel, disputed: np.ndarray, tail: float | None
) -> np.ndarray:
    """Each label's variance. With a `tail`, it grows for those that the fit cannot follow."""
    noise = usual = kernel.noise * np.where(disputed, DISPUTED_NOISE, 1)
    for _ in range(2 if tail else 0):
        misses = noise * solve(covariance + np.diag(noise), y, assume_a="pos")
        noise = usual * (tail + (misses / (1.48 * np.median(np.abs(misses)))) ** 2) / (tail + 1)
    return noise


def _condensed(
    U: np.ndarray, y: np.ndarray, noise: np.ndarray, centres: np.ndarray, kernel: Kernel
) -> np.ndarray:
    """The process's most probable function among those of these centres: a ridge regression."""
    basis = terms(U, cdist(U, centres, "sqeuclidean"))
    between = terms(centres[:, :0], cdist(centres, centres, "sqeuclidean"))[:, 1:]
    between += 1e-6 * np.eye(len(centres))
    prior = block_diag(1, np.eye(U.shape[1]) / kernel.trend, between / kernel.signal)
    weighted = basis.T / noise
    return solve(weighted @ basis + prior, weighted @ y, assume_a="pos")


def _calibrated(
    X: np.ndarray, errors: np.ndarray, table: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """A log-linear model of an error's size, and each error over its size as the others give it."""
    scaler = StandardScaler().fit(X[:, 1:])
    # The prediction and the distance are trusted to matter; the many features are held back.
    scale = scaler.scale_ * np.r_[0.2, 0.2, np.ones(X.shape[1] - 3)]
    Z, sizes = (X[:, 1:] - scaler.mean_) / scale, errors.clip(1e-6, np.quantile(errors, 0.95))
    model = GammaRegressor(alpha=5 * Z.shape[1] / len(Z) * Z.shape[1] / 50, max_iter=300)
    scores = np.empty(len(Z))
    for training, fold in folds(table, 5):
        scores[fold] = errors[fold] / model.fit(Z[training], sizes[training]).predict(Z[fold])
    slopes = model.fit(Z, sizes).coef_ / scale
    return np.r_[model.intercept_ - slopes @ scaler.mean_, slopes], scores
