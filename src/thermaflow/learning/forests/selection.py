"""Choose features and hyperparameters by the cross-validated Spearman correlation of a forest."""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numba
import numpy as np
from joblib import Parallel, delayed

from thermaflow.errors import InputError
from thermaflow.learning.forests.subset_trees import FULLY_GROWN, TreeShape, predict_forests

MAX_FEATURES = 20
MAX_ROWS = 2000
MAX_SUBSETS_TIMES_ROWS = 1 << 26  # 20 features on 64 rows, or 16 on 1,024
SMALLEST_FOLD = 3  # rows; a rank correlation says next to nothing about fewer
# The paper does not give its grid. The first point is scikit-learn's default, and wins ties.
GRID = tuple(TreeShape(*each) for each in itertools.product((None, 4), (1, 2), (1.0, 2 / 3, 1 / 3)))

Progress = Callable[[int, int], None]
Fold = tuple[np.ndarray, np.ndarray, np.ndarray]  # training rows, their bootstraps, held-out rows


def rank_correlations(predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Spearman's ρ (columns,) of each column of `predictions` with `truth`; 0 if one is flat."""

    def centred_ranks(values: np.ndarray) -> np.ndarray:
        return np.array([(row > values).sum(0) - (row < values).sum(0) for row in values], float)

    ours, theirs = centred_ranks(predictions), centred_ranks(truth)
    scale = np.sqrt(np.einsum("ij,ij->j", ours, ours) * (theirs @ theirs))
    return theirs @ ours / np.maximum(scale, 1)


def members(subset: int) -> list[int]:
    """The features of the subset with this number."""
    return [feature for feature in range(subset.bit_length()) if subset >> feature & 1]


def best_first(scores: np.ndarray) -> np.ndarray:
    """The subsets' numbers by falling score; of equals, the one with fewer features leads."""
    subsets = np.arange(1, len(scores))
    return subsets[np.lexsort((np.bitwise_count(subsets), -scores[1:].round(12)))]


@dataclass(frozen=True)
class ForestSearch:
    """Every forest of a search has the same folds and bootstraps, so that none is just lucky."""

    trees: int = 100
    folds: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        if not (1 <= self.trees <= 10_000 and self.folds >= 2 and self.seed >= 0):
            raise InputError(
                "a search takes 1 to 10,000 trees, 2 or more folds and a seed of 0 or more; "
                f"got {self.trees}, {self.folds} and {self.seed}"
            )

    def fold_count(self, rows: int) -> int:
        return max(2, min(self.folds, rows // SMALLEST_FOLD))

    def size(self, rows: int, features: int) -> str:
        """The size of an exhaustive search in words. Raises InputError if it is out of reach."""
        _check_rows(rows)
        most = min(MAX_FEATURES, (MAX_SUBSETS_TIMES_ROWS // rows).bit_length() - 1)
        subsets, folds = 2**features - 1, self.fold_count(rows)
        if features > most:
            count = f"{subsets:,}" if features < 64 else f"2^{features} − 1"
            raise InputError(
                f"{features} features have {count} subsets, and on {rows} rows an exhaustive "
                f"search takes at most {most} features. Name fewer predictors, or add them one at "
                "a time with the model forward_forest"
            )
        return (
            f"{subsets:,} subsets of {features} features × {folds} folds = "
            f"{subsets * folds:,} forests of {self.trees} trees"
        )

    def exhaustive(
        self,
        X: np.ndarray,
        y: np.ndarray,
        checkpoints: Path | None = None,
        on_progress: Progress | None = None,
    ) -> np.ndarray:
        """The score of each subset (2**features,); bit f of a subset's number is feature f.

        The scores so far are kept in the folder `checkpoints` after each fold, and resumed from.
        """
        self.size(*X.shape)
        content = hashlib.sha256(repr((self, X.shape)).encode() + X.tobytes() + y.tobytes())
        path = checkpoints and checkpoints / f"search-{content.hexdigest()[:32]}.npy"
        # The empty subset has no score, so its place counts the folds that are done.
        totals = np.load(path) if path and path.exists() else np.zeros(1 << X.shape[1])
        count = self.fold_count(len(y))
        folds = list(self.splits(len(y)))[int(totals[0]) :]
        threads = Parallel(numba.get_num_threads(), backend="threading", return_as="generator")
        correlations = delayed(self._correlations)
        for scores in threads(correlations(X, y, fold, FULLY_GROWN, True) for fold in folds):
            totals[1:] += scores[1:]
            totals[0] += 1
            if path:
                _save(path, totals)
            if on_progress:
                on_progress(int(totals[0]), count)
        totals[0] = np.nan
        return totals / count

    def forward(self, X: np.ndarray, y: np.ndarray) -> list[int]:
        """Add the feature that raises the score most, until none does."""
        _check_rows(len(y))
        chosen: list[int] = []
        reached = -np.inf
        while len(chosen) < min(X.shape[1], MAX_FEATURES):
            others = [feature for feature in range(X.shape[1]) if feature not in chosen]
            scores = [self.score(X[:, [*chosen, feature]], y) for feature in others]
            if max(scores) <= reached:
                break
            reached = max(scores)
            chosen.append(others[scores.index(reached)])
        return sorted(chosen)

    def tune(self, X: np.ndarray, y: np.ndarray) -> tuple[TreeShape, float]:
        """The best point of GRID for just these features, and its score."""
        return max(((shape, self.score(X, y, shape)) for shape in GRID), key=lambda each: each[1])

    def score(self, X: np.ndarray, y: np.ndarray, shape: TreeShape = FULLY_GROWN) -> float:
        """The mean Spearman correlation over the folds, for a forest on all of X."""
        scores = [self._correlations(X, y, fold, shape, False) for fold in self.splits(len(y))]
        return round(float(np.mean(scores)), 12)

    def _correlations(
        self, X: np.ndarray, y: np.ndarray, fold: Fold, shape: TreeShape, every_subset: bool
    ) -> np.ndarray:
        train, counts, held_out = fold
        arguments = X[train], y[train], counts, X[held_out], shape, self.seed, every_subset
        return rank_correlations(predict_forests(*arguments), y[held_out])

    def splits(self, rows: int) -> Iterator[Fold]:
        generator = np.random.default_rng(self.seed)
        for held_out in np.array_split(generator.permutation(rows), self.fold_count(rows)):
            train = np.delete(np.arange(rows), held_out)
            chances = np.full(len(train), 1 / len(train))
            yield train, generator.multinomial(len(train), chances, self.trees), held_out


def _check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"feature selection takes at most {MAX_ROWS:,} rows, not {rows:,}; use the model best"
        )


def _save(path: Path, array: np.ndarray) -> None:
    """In one step, so that a kill leaves the earlier file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        np.save(draft := Path(folder) / path.name, array)
        draft.replace(path)
