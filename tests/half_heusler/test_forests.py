import json
from copy import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import make_scorer
from sklearn.tree import DecisionTreeRegressor

from thermaflow.cli.main import main
from thermaflow.errors import InputError
from thermaflow.learning.forests import selection
from thermaflow.learning.forests.committee import Committee, training_sets
from thermaflow.learning.forests.estimators import ExhaustiveForest, ForwardForest
from thermaflow.learning.forests.selection import (
    ForestSearch,
    best_first,
    members,
    rank_correlations,
)
from thermaflow.learning.forests.subset_trees import (
    TreeShape,
    predict_forests,
)


def sample(rows, features, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, features))
    return X, X[:, 0] - X[:, 2] + 0.2 * generator.normal(size=rows)


def bootstraps(rows, trees, seed=0):
    return np.random.default_rng(seed).multinomial(rows, np.full(rows, 1 / rows), trees)


def tied_nodes(tree, X, y, counts, min_leaf):
    """The nodes of a scikit-learn tree where a second split is as good, found by brute force."""
    paths = tree.decision_path(X).toarray().astype(bool) & (counts > 0)[:, None]
    tied = np.zeros(tree.tree_.node_count, bool)
    for node in np.flatnonzero(tree.tree_.children_left >= 0):
        x, labels, weights = X[paths[:, node]], y[paths[:, node]], counts[paths[:, node]]
        left = np.vstack([column <= np.unique(column)[:, None] for column in x.T])
        left = left[(left.sum(1) >= min_leaf) & ((~left).sum(1) >= min_leaf)]
        gains = sum((side @ (weights * labels)) ** 2 / (side @ weights) for side in (left, ~left))
        tied[node] = np.sum(gains > gains.max() - 1e-7) > 1
    return tied


@pytest.mark.parametrize(
    ("rows", "features", "max_depth", "min_leaf"),
    [(32, 14, None, 1), (35, 6, 4, 2), (90, 4, None, 3)],
)
def test_trees_predict_as_scikit_learns_do_ties_aside(rows, features, max_depth, min_leaf):
    X, y = sample(rows + 20, features)
    X[:, 1] = X[:, 1].round()  # repeated values
    X, y, new = X[:rows], y[:rows], X[rows:]
    shape, compared = TreeShape(max_depth, min_leaf), []
    for seed, counts in enumerate(bootstraps(rows, 20)):
        ours = predict_forests(X, y, counts[None], new, shape, every_subset=True)
        for subset in np.random.default_rng(seed).integers(1, 2**features, 10):
            columns = members(int(subset))
            tree = DecisionTreeRegressor(max_depth=max_depth, min_samples_leaf=min_leaf)
            tree.fit(X[:, columns], y, sample_weight=counts)
            tied = tied_nodes(tree, X[:, columns], y, counts, min_leaf)
            clear = tree.decision_path(new[:, columns]) @ tied == 0
            assert ours[clear, subset] == pytest.approx(
                tree.predict(new[:, columns])[clear], 0, 1e-7
            )
            compared += clear.tolist()
    assert sum(compared) > 100


@pytest.mark.parametrize("max_features", [1.0, 0.4])
def test_ties_and_feature_draws_average_out_as_in_scikit_learn(max_features):
    X, y = sample(50, 5)
    forest = RandomForestRegressor(400, max_features=max_features, random_state=0)
    theirs = forest.fit(X[:30], y[:30]).predict(X[30:])
    counts = np.array([np.bincount(rows, minlength=30) for rows in forest.estimators_samples_])
    shape = TreeShape(max_features=max_features)
    ours = predict_forests(X[:30], y[:30], counts, X[30:], shape)[:, 0]
    trees = np.array([tree.predict(X[30:]) for tree in forest.estimators_])
    assert np.all(np.abs(ours - theirs) < 4 * trees.std(axis=0) * np.sqrt(2 / 400))


@given(st.integers(0, 1000), st.integers(2, 40), st.integers(1, 7), st.integers(0, 2))
def test_a_tree_returns_its_own_rows_and_never_leaves_their_range(seed, rows, features, digits):
    generator = np.random.default_rng(seed)
    X, y = generator.normal(size=(rows, features)).round(digits), generator.normal(size=rows)
    found = predict_forests(X, y, np.ones((2, rows)), X, every_subset=True)
    for subset in range(2**features):
        alike = (X[:, None] == X)[:, :, members(subset)].all(axis=2)
        assert found[:, subset] == pytest.approx(alike @ y / alike.sum(axis=1), abs=1e-7)


@given(st.integers(0, 1000))
def test_rank_correlations_are_scipys(seed):
    values = np.random.default_rng(seed).integers(0, 5, (12, 4))
    expected = spearmanr(values).statistic[0, 1:]
    assert rank_correlations(values[:, 1:], values[:, 0]) == pytest.approx(expected)
    assert rank_correlations(np.ones((12, 1)), values[:, 0]) == [0]


def test_the_search_scores_subsets_as_mlxtend_does():
    selectors = pytest.importorskip("mlxtend.feature_selection")
    X, y = sample(40, 3)
    search = ForestSearch(trees=30)
    drawn = {y[train].tobytes(): counts for train, counts, _ in search.splits(40)}

    class SameBootstraps(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            tree = DecisionTreeRegressor(random_state=np.random.RandomState(0))
            self.trees_ = [copy(tree).fit(X, y, counts) for counts in drawn[y.tobytes()]]
            return self

        def predict(self, X):
            return np.mean([tree.predict(X) for tree in self.trees_], axis=0)

    theirs = selectors.ExhaustiveFeatureSelector(
        SameBootstraps(),
        max_features=3,
        scoring=make_scorer(lambda a, b: spearmanr(a, b).statistic),
        cv=[(train, held_out) for train, _, held_out in search.splits(40)],
        print_progress=False,
    ).fit(X, y)
    ours = search.exhaustive(X, y)
    for each in theirs.subsets_.values():
        subset = sum(1 << feature for feature in each["feature_idx"])
        ties = len(each["feature_idx"]) > 1  # two rows are parted equally well by any feature
        assert ours[subset] == pytest.approx(each["avg_score"], abs=0.07 if ties else 1e-9)
    assert {0, 2} <= set(members(int(best_first(ours)[0])))


def test_equal_scores_go_to_the_smaller_subset():
    assert best_first(np.array([np.nan, 0, 0, 0.5, 0.5, 0, 0, 0.5]))[:3].tolist() == [4, 3, 7]


def test_a_search_that_was_cut_off_resumes(tmp_path, monkeypatch):
    def stop(done, total):
        if done == 2:
            raise KeyboardInterrupt

    (X, y), search, seen = sample(30, 5), ForestSearch(trees=10), []
    with pytest.raises(KeyboardInterrupt):
        search.exhaustive(X, y, tmp_path, stop)
    resumed = search.exhaustive(X, y, tmp_path, lambda *progress: seen.append(progress))
    assert seen == [(3, 5), (4, 5), (5, 5)]
    np.testing.assert_array_equal(resumed, search.exhaustive(X, y))
    assert not np.array_equal(resumed[1:], search.exhaustive(X, y + X[:, 1], tmp_path)[1:])
    monkeypatch.setattr(selection, "predict_forests", None)
    np.testing.assert_array_equal(resumed, search.exhaustive(X, y, tmp_path))


def test_too_many_features_are_refused_and_the_alternative_works():
    X, y = sample(60, 25)
    with pytest.raises(InputError, match=r"25 features have 33,554,431 subsets.*forward_forest"):
        ExhaustiveForest().fit(X, y)
    assert {0, 2} <= set(ForwardForest(trees=20).fit(X, y).selected_)


def test_a_committee_selects_the_features_that_matter():
    X, y = sample(80, 6)
    sets = training_sets(np.arange(60), np.random.default_rng(0), 3, 40)
    committee = Committee.fit(ExhaustiveForest(trees=20), X, np.exp(y), sets)
    mean, spread = committee.predict(X[60:])
    assert committee.selection_frequencies()[[0, 2]].tolist() == [1, 1]
    assert spearmanr(mean, y[60:]).statistic > 0.85
    assert 0 < spread.mean() < 0.5


def test_training_sets_differ_even_if_few_exist():
    sets = training_sets(np.arange(4), np.random.default_rng(0), 10, 3)
    assert sorted(map(tuple, sets)) == [(0, 1, 2), (0, 1, 3), (0, 2, 3), (1, 2, 3)]


def test_select_states_its_size_and_tidies_up(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = sample(40, 4)
    np.savetxt("t.csv", np.column_stack([X, y]), delimiter=",", header="a,b,c,d,y", comments="")
    assert main(["select", "t.csv", "--target", "y", "--json"]) == 0
    out, err = capsys.readouterr()
    assert "15 subsets of 4 features × 5 folds = 75 forests of 100 trees" in err
    assert {"a", "c"} <= set(json.loads(out)["best"][0]["predictors"])
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
