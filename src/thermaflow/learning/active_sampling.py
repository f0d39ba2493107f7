"""Active sampling: the candidates that lie far from every known row in principal components."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from thermaflow.errors import InputError
from thermaflow.learning.base import spread, terms

# The paper stops at "a marked drop" in distance. Here a row is far if it is over twice as far
# from the known ones as nine in ten of those are from their own nearest neighbour.
USUAL_SHARE = 0.9
FAR = 2.0
MOST_MAPPED = 10_000


@dataclass(frozen=True)
class Components:
    """The leading principal components of standardised features."""

    centre: np.ndarray  # (features,)
    scale: np.ndarray  # (features,)
    axes: np.ndarray  # (features, components)
    explained_variance: np.ndarray  # the share of every component, not only the leading ones
    explained_by_feature: np.ndarray  # the share of each feature's variance in the leading ones

    @classmethod
    def of(cls, X: np.ndarray, count: int = 2) -> Self:
        """X (rows, features) holds the known rows and the candidates together."""
        if len(X) < 2 or not np.isfinite(scale := spread(X)).any():
            raise InputError("principal components need two rows that differ")
        Z = (X - X.mean(axis=0)) / scale
        variances, axes = np.linalg.eigh(Z.T @ Z / (len(Z) - 1))
        variances, axes = np.maximum(variances[::-1], 0), axes[:, ::-1][:, :count]
        # An axis has no sign of its own; this makes it the same on every machine.
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        shares = variances / variances.sum()
        return cls(X.mean(axis=0), scale, axes, shares, axes**2 @ variances[:count])

    def coordinates(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) / self.scale @ self.axes


class Pick(NamedTuple):
    row: int
    distance: float  # from the nearest row that was known or picked before it


@dataclass(frozen=True)
class Coverage:
    """How well the `known` rows (two or more) cover all the `points` (rows, components)."""

    points: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, known: np.ndarray, components: int = 2) -> Self:
        """In the principal components of all the rows of X (rows, features)."""
        return cls(Components.of(X, components).coordinates(X), known)

    @cached_property
    def radius(self) -> float:
        """A row is covered up to this distance from a known one."""
        distinct = np.unique(self.points[self.known], axis=0)
        if len(distinct) < 2:
            return 0.0
        neighbours = KDTree(distinct).query(distinct, k=2)[0][:, 1]
        return FAR * float(np.quantile(neighbours, USUAL_SHARE))

    @cached_property
    def distances(self) -> np.ndarray:
        """From each row to the nearest known one."""
        return KDTree(self.points[self.known]).query(self.points)[0]

    @property
    def covered(self) -> np.ndarray:
        """The rows (a mask) that can be pruned: computing them would add little that is new."""
        return self.distances <= self.radius

    def farthest_first(self) -> Iterator[Pick]:
        """Every other row. Each is the farthest from the known ones and the picks before it."""
        distances = self.distances.copy()
        distances[self.known] = -1
        while distances[row := int(distances.argmax())] >= 0:
            yield Pick(row, float(distances[row]))
            distances = np.minimum(
                distances, np.linalg.norm(self.points - self.points[row], axis=1)
            )
            distances[row] = -1

    def picks(self, most: int | None = None) -> list[Pick]:
        """The stopping rule: farthest first, until every row is covered."""
        far = takewhile(lambda pick: pick.distance > self.radius, self.farthest_first())
        return list(islice(far, most))

    def doubts(self) -> list[str | None]:
        """For each row, why a prediction from the known rows cannot be trusted, or None."""
        return [
            f"in principal components it lies {distance:.2g} from the nearest known compound, "
            f"and they cover {self.radius:.2g}"
            if distance > self.radius
            else None
            for distance in self.distances
        ]


def component_map(
    X: np.ndarray, count: int, known: np.ndarray, names: Sequence[str], features: Sequence[str]
) -> dict[str, Any]:
    """Plain values for a plot of the rows in principal components; the first 10,000 of them."""
    components = Components.of(X, count)
    return {
        "explained_variance": components.explained_variance.tolist(),
        "explained_by_feature": terms(features, share=components.explained_by_feature),
        "names": list(names[:MOST_MAPPED]),
        "coordinates": components.coordinates(X[:MOST_MAPPED]).tolist(),
        "known": [names[row] for row in known],
    }
