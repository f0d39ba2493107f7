"""Fit a Gaussian process to a table of features and labels, and store it as a `Pretrained`."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import inv, solve
from scipy.spatial.distance import cdist
from scipy.stats import chi2
from sklearn.cluster import KMeans
from sklearn.linear_model import GammaRegressor
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from thermaflow.learning.base import subsample
from thermaflow.learning.kernels import BROAD, Kernel, fit_kernel
from thermaflow.learning.pretrained import Pretrained, spread_terms, terms

TUNING_ROWS, CLUSTERS = 1000, 60
RIPPLES = np.arange(0.25, 6, 0.5)  # radians in a standard deviation
TELLING = ["element_beyond_binary"]  # of the size of an error
DISPUTED_NOISE = 6  # times the variance of another label
MARGIN = 1.0  # standard deviations beyond the training range, at which a feature is clipped


@dataclass(frozen=True)
class Design:
    is_logarithmic: bool  # or else the root of the label is fitted
    groups: dict[str, float]  # the prefix of some features' names, and their weight
    relevance: float  # how freely each feature's length is tuned
    tail: float  # Student's degrees of freedom, as some labels have gross errors
    additive: float  # the variance of a sum of one rough function of each feature
    waves: int
    lead: str | None = None  # a feature that the label is roughly linear in


DESIGNS = {
    "conductivity": Design(True, {"probe_": 1}, 0.7, 4, 0.05, 6000, "probe_log_kappa_300nm"),
    "melting": Design(False, {"probe_": 0.7, "element_": 1, "learned_": 1}, 0, 8, 0.15, 24000),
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
    tuned = rest[rows].clip(-2, 2) if design.lead else rest[rows]  # what it leaves has outliers
    kernel = fit_kernel(Z[rows], tuned, "matern", True, design.relevance, BROAD)
    U, lengths = Z / kernel.lengths, scales * kernel.lengths
    wavenumbers, variances = _spectrum(kernel, len(names), design)
    ripples = np.outer(1 / (U.std(axis=0) + 1e-6), RIPPLES).astype(np.float32)
    basis = terms(U, wavenumbers, ripples)
    basis *= np.sqrt(variances)
    covariance = (basis @ basis.T).astype(float)
    noise = _noise(covariance, rest, kernel, table.disputed.to_numpy(), design.tail)
    inverse = inv(covariance + np.diag(noise))
    pulls = inverse @ rest
    weights = size * np.sqrt(variances) * (pulls.astype(np.float32) @ basis)
    weights[: 1 + len(names)] += [y.mean(), *line * lengths]

    # Each fold's errors follow from its block of the inverse covariance.
    errors, distances = np.empty((2, len(y)))
    for training, fold in folds(table):
        errors[fold] = size * solve(inverse[np.ix_(fold, fold)], pulls[fold])
        distances[fold] = cdist(U[fold], _centres(U[training])).min(axis=1)
    sizing = spread_terms(U, y - errors, distances)
    spread, scores = _calibrated(sizing, names, np.abs(errors), table)
    counts = Counter(symbol for system in table.system for symbol in system.split("-"))
    return Pretrained(
        np.array(names),
        origin,
        lengths,
        np.array([X.min(axis=0) - margin, X.max(axis=0) + margin]),
        wavenumbers,
        ripples,
        weights.astype(np.float32),
        np.array(design.is_logarithmic),
        spread,
        np.quantile(scores, np.linspace(0, 1, 201)),
        _centres(U),
        np.quantile(distances, 0.98),
        np.array(list(counts)),
        np.array(list(counts.values())),
    )


def _centres(U: np.ndarray) -> np.ndarray:
    found = KMeans(CLUSTERS, n_init=1, max_iter=30, random_state=0).fit(U)
    return found.cluster_centers_[np.bincount(found.labels_) > 2].astype(np.float16)


def _noise(
    covariance: np.ndarray, y: np.ndarray, kernel: Kernel, disputed: np.ndarray, tail: float
) -> np.ndarray:
    """Each label's variance. It grows for those that the fit cannot follow."""
    noise = usual = kernel.noise * np.where(disputed, DISPUTED_NOISE, 1)
    for _ in range(2):
        misses = noise * solve(covariance + np.diag(noise), y, assume_a="pos")
        noise = usual * (tail + (misses / (1.48 * np.median(np.abs(misses)))) ** 2) / (tail + 1)
    return noise


def _spectrum(kernel: Kernel, features: int, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The wavenumbers, and the prior variance of each of `terms`.

    A Matérn 3/2 kernel is a mixture of Gaussians whose squared lengths go as χ² with three degrees
    of freedom, over 3. Short ones hold the detail, so they are drawn more often and weigh less.
    The ripples add an exponential kernel in each feature, whose spectrum is Cauchy's.
    """
    drawn = chi2(1.5).ppf((np.arange(design.waves) + 0.5) / design.waves)
    shares = kernel.signal * chi2(3).pdf(drawn) / chi2(1.5).pdf(drawn) / design.waves
    cauchy = 1 / (1 + (1.5 * RIPPLES) ** 2)
    shares = np.r_[shares, np.tile(design.additive * cauchy / cauchy.sum() / features, features)]
    variances = np.r_[1, np.full(features, kernel.trend), shares, shares]
    return np.sqrt(3 / drawn).astype(np.float32), variances


def _calibrated(
    X: np.ndarray, names: list[str], errors: np.ndarray, table: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """A log-linear model of an error's size, and each error over its size as the others give it."""
    scaler = StandardScaler().fit(X[:, 1:])
    # The prediction, the distance and the telling features matter. The rest are held back.
    scale = scaler.scale_ * np.r_[0.2, 0.2, np.where(np.isin(names, TELLING), 0.05, 1)]
    Z, sizes = (X[:, 1:] - scaler.mean_) / scale, errors.clip(1e-6, np.quantile(errors, 0.95))
    model = GammaRegressor(alpha=5 * Z.shape[1] / len(Z) * Z.shape[1] / 50, max_iter=300)
    scores = np.empty(len(Z))
    for training, fold in folds(table, 5):
        scores[fold] = errors[fold] / model.fit(Z[training], sizes[training]).predict(Z[fold])
    slopes = model.fit(Z, sizes).coef_ / scale
    return np.r_[model.intercept_ - slopes @ scaler.mean_, slopes], scores
