import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.svm import SVR

from thermaflow.errors import InputError
from thermaflow.learning.base import held_out_folds
from thermaflow.learning.extrapolation import extrapolation_reasons
from thermaflow.learning.gaussian_process import GaussianProcess
from thermaflow.learning.linear import OrdinaryLeastSquares, PartialLeastSquares
from thermaflow.learning.models import MODELS, make_model
from thermaflow.learning.stepwise import stepwise_path
from thermaflow.learning.svr import SupportVectorRegression
from thermaflow.learning.validation import grouped_splits, random_splits


def sample(rows=60, columns=4, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    X[:, -1] += X[:, 0]
    return X, 20 + 3 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * generator.normal(size=rows)


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


def our_folds(rows):
    return [(np.delete(np.arange(rows), fold), fold) for fold in held_out_folds(rows)]


@pytest.mark.parametrize("name", MODELS)
class TestEveryModel:
    def test_predicts_new_rows_with_intervals_that_cover_them(self, name):
        (X, y), (new, truth) = sample(120), sample(1000, seed=1)
        model = clone(make_model(name)).fit(X, y)
        low, high = model.predict_interval(new, 0.9)
        assert model.score(new, truth) > 0.9
        assert 0.82 < np.mean((low < truth) & (truth < high)) < 0.97

    def test_ignores_units_and_constant_columns(self, name):
        X, y = sample(30)
        changed = np.column_stack([X * [1e-6, 1, 1e6, 5] + 7e-6, np.full(30, 0.1)])
        plain = make_model(name).fit(X, y).predict(X)
        scaled = make_model(name).fit(changed, 1000 * y).predict(changed) / 1000
        # The GP's priors and the trees' random choices depend on the number of columns.
        # libsvm stops at a thousandth of the target's spread.
        tolerance = {"gpr": 0.3, "best": 0.3, "svr": 0.01}.get(name, 1e-6)
        assert scaled == pytest.approx(plain, abs=tolerance)

    def test_takes_collinear_columns_repeated_rows_and_fewer_rows_than_folds(self, name):
        x = np.array([1.0, 2, 3, 3, 4, 5, 6])
        X = np.column_stack([x, 2 * x])
        model = make_model(name).fit(X, 1 + x + [0, 0.02, 0.05, -0.05, 0, -0.02, 0])
        assert model.predict([[3.5, 7]]) == pytest.approx([4.5], abs=0.4)
        assert np.isfinite(model.cv_rmse_)

    def test_refuses_two_rows(self, name):
        with pytest.raises(InputError, match="needs 3 rows"):
            make_model(name).fit([[1], [2]], [1, 2])


def test_least_squares_intervals_are_the_textbook_ones():
    X, y = sample(15, 2)
    x, at = X[:, 0], 2.5
    line = stats.linregress(x, y)
    scatter = np.sqrt(np.sum((y - line.intercept - line.slope * x) ** 2) / 13)
    leverage = 1 / 15 + (at - x.mean()) ** 2 / np.sum((x - x.mean()) ** 2)
    centre, unit = line.intercept + line.slope * at, stats.t.ppf(0.975, 13) * scatter
    model = OrdinaryLeastSquares().fit(np.column_stack([x, -x]), y)
    for method, noise in ((model.confidence_interval, 0), (model.predict_interval, 1)):
        half_width = unit * np.sqrt(noise + leverage)
        expected = [centre - half_width, centre + half_width]
        assert np.ravel(method([[at, -at]], 0.95)) == pytest.approx(expected)


def test_least_squares_matches_scikit_learn_and_refuses_to_saturate():
    X, y = sample()
    ours = OrdinaryLeastSquares().fit(X, y)
    assert ours.coef_ == pytest.approx(LinearRegression().fit(X, y).coef_)
    held_out = cross_val_predict(LinearRegression(), X, y, cv=our_folds(60))
    assert ours.cv_residuals_ == pytest.approx(y - held_out)
    with pytest.raises(InputError, match="cannot fit 4 predictors to 5 rows"):
        OrdinaryLeastSquares().fit(X[:5], y[:5])


@given(st.integers(1, 6), st.integers(0, 1000))
def test_pls_matches_scikit_learn(factors, seed):
    X, y = sample(30, 6, seed)
    expected = PLSRegression(factors).fit(X, y).predict(X)
    assert PartialLeastSquares(factors).fit(X, y).predict(X) == pytest.approx(expected)


def test_the_pruned_svr_search_finds_what_a_full_grid_search_does():
    X, y = sample(40)
    grid = {"gamma": [0.01, 0.1, 1, 10], "C": [0.1, 1, 10, 100]}
    peer = GridSearchCV(SVR(), grid, cv=our_folds(40), scoring="neg_mean_squared_error")
    peer.fit(standardised(X), standardised(y))
    ours = SupportVectorRegression(grid["gamma"], grid["C"]).fit(X, y)
    assert {"gamma": ours.gamma_, "C": ours.cost_} == peer.best_params_
    assert ours.cv_rmse_ == pytest.approx(np.sqrt(-peer.best_score_) * y.std(ddof=1), rel=0.01)


@pytest.mark.parametrize("shape", ["gaussian", "matern"])
def test_the_gaussian_process_matches_scikit_learn(shape, monkeypatch):
    monkeypatch.setattr("thermaflow.learning.gaussian_process.BLOCK", 16)
    X, y = sample()
    Z, target = standardised(X), standardised(y)
    ours = GaussianProcess(shape, trend=True, relevance=1.0).fit(Z, target)
    found = ours.kernel_
    curve = kernels.RBF() if shape == "gaussian" else kernels.Matern(nu=1.5)
    kernel = 1.0 + found.signal * curve + found.trend * kernels.DotProduct(1e-9)
    peer = GaussianProcessRegressor(kernel, alpha=found.noise, optimizer=None)
    u, new = Z / found.lengths, sample(20, seed=2)[0]
    mean, covariance = peer.fit(u, target).predict(new / found.lengths, return_cov=True)
    assert ours.predict(new) == pytest.approx(mean, abs=1e-6)
    assert ours.predict_std(new) == pytest.approx(np.sqrt(covariance.diagonal()), abs=1e-6)
    assert ours._covariance(ours._standardised(new), 3) == pytest.approx(covariance[3], abs=1e-6)
    held_out = cross_val_predict(peer, u, target, cv=our_folds(60))
    assert ours.cv_residuals_ == pytest.approx(target - held_out, abs=1e-6)


def test_the_gaussian_process_finds_the_noise_and_the_idle_predictor():
    fitted = GaussianProcess("matern", True, 1.0).fit(*sample(200))
    assert fitted.std_ * np.sqrt(fitted.kernel_.noise) == pytest.approx(0.3, rel=0.2)
    assert fitted.kernel_.lengths[2] > 5 * fitted.kernel_.lengths[1]


def plain_aic(X, y, columns):
    design = np.column_stack([np.ones(len(y)), X[:, sorted(columns)]])
    squares = np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2)
    return len(y) * np.log(squares / len(y)) + 2 * design.shape[1]


@given(st.integers(0, 1000))
def test_each_stepwise_move_is_the_best_of_all_refits(seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(40, 6)) @ generator.normal(size=(6, 6))
    y = X[:, :3].sum(axis=1) + generator.normal(size=40)
    chosen = set()
    for step in stepwise_path(X, y):
        assert step.column == min(range(6), key=lambda c: plain_aic(X, y, chosen ^ {c}))
        chosen = set(step.selected)
        assert step.aic == pytest.approx(plain_aic(X, y, chosen))
    assert all(plain_aic(X, y, chosen ^ {c}) > plain_aic(X, y, chosen) for c in range(6))


def test_stepwise_drops_a_proxy_once_its_parts_are_in():
    a, b, blur, noise = np.random.default_rng(1).normal(size=(4, 200))
    path = stepwise_path(np.column_stack([a + b + 0.5 * blur, a, b]), a + b + 0.05 * noise)
    assert [(step.action, step.column) for step in (path[0], path[-1])] == [("add", 0), ("drop", 0)]


def test_extrapolation_is_flagged_outside_the_range_and_off_the_trend():
    x, blur = np.random.default_rng(0).uniform(size=(2, 100))
    new = np.array([[0.5, 0.53], [2.0, 1.0], [0.1, 0.9]])
    reasons = extrapolation_reasons(np.column_stack([x, x + 0.05 * blur]), new, ["a", "b"])
    assert reasons[0] is None
    assert reasons[1].startswith("a is 2, outside the training range")
    assert "combination" in reasons[2]


@given(st.lists(st.integers(0, 11), min_size=20, max_size=40).filter(lambda g: len(set(g)) > 3))
def test_no_group_is_on_both_sides_of_a_split(groups):
    for train, test in grouped_splits(groups) + random_splits(len(groups), 3, together=groups):
        assert set(np.take(groups, train)).isdisjoint(np.take(groups, test))
        assert len(train) + len(test) == len(groups)
