"""Time the exhaustive feature search beside mlxtend with scikit-learn, on one core each.

python scripts/benchmarks/forests.py [--subsets 30]

Both search the 14 features of 40 half-Heuslers, with five folds and forests of 100 trees.
mlxtend needs over an hour for that, so it gets a random sample of the subsets, and its time is
scaled up. On the first few features, both also run the whole search.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from mlxtend.feature_selection import ExhaustiveFeatureSelector
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import make_scorer
from threadpoolctl import threadpool_limits

from thermaflow.learning.forests.selection import ForestSearch, members
from thermaflow.studies.half_heusler.predictor import paper_dataset, published_rows

ROWS, FEW = 40, 5
SEARCH = ForestSearch()


def seconds(work: Callable[[], object]) -> tuple[float, object]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def mlxtend(X: np.ndarray, y: np.ndarray, smallest: int) -> list[float]:
    """The scores of the subsets that have at least `smallest` features."""
    selector = ExhaustiveFeatureSelector(
        RandomForestRegressor(SEARCH.trees, random_state=0),
        min_features=smallest,
        max_features=X.shape[1],
        scoring=make_scorer(lambda truth, found: spearmanr(truth, found).statistic),
        cv=[(train, held_out) for train, _, held_out in SEARCH.splits(len(y))],
        print_progress=False,
    )
    return [each["avg_score"] for each in selector.fit(X, y).subsets_.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subsets", type=int, default=30)
    args = parser.parse_args()
    data, generator = paper_dataset(published_rows()[0], "tier1"), np.random.default_rng(0)
    rows = generator.choice(len(data.y), ROWS, replace=False)
    X, y = data.X[rows], np.log(data.y[rows])
    SEARCH.exhaustive(X[:, :1], y)  # compiles, or loads the compiled code

    print("| Features | Subsets | mlxtend | thermaflow | Ratio |\n|---|---|---|---|---|")
    ours, _ = seconds(lambda: SEARCH.exhaustive(X[:, :FEW], y))
    theirs, _ = seconds(lambda: mlxtend(X[:, :FEW], y, 1))
    print(f"| {FEW} | {2**FEW - 1} | {theirs:.1f} s | {ours:.3f} s | {theirs / ours:,.0f} |")

    ours, scores = seconds(lambda: SEARCH.exhaustive(X, y))
    subsets = generator.integers(1, len(scores), args.subsets)
    columns = [members(int(subset)) for subset in subsets]
    theirs, found = seconds(lambda: [mlxtend(X[:, each], y, len(each))[0] for each in columns])
    theirs *= (len(scores) - 1) / len(subsets)
    print(
        f"| {X.shape[1]} | {len(scores) - 1:,} | {theirs:,.0f} s, from {len(subsets)} subsets "
        f"| {ours:.2f} s | {theirs / ours:,.0f} |"
    )
    agreement = np.corrcoef(scores[subsets], found)[0, 1]
    print(
        f"\nOn those subsets, with different bootstraps, the scores correlate by {agreement:.3f}."
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
