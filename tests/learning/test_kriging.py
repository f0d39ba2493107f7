from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from thermaflow.errors import InputError
from thermaflow.learning.kriging import ACQUISITIONS, Kriging, log_expected_improvement
from thermaflow.learning.surrogate import Surrogate

POOL = np.random.default_rng(0).uniform(-1, 1, size=(150, 2))
HILL = -np.square(POOL - [0.6, -0.5]).sum(axis=1)


@given(st.floats(-5, 5), st.floats(0.5, 3))
def test_expected_improvement_is_its_integral(gain, std):
    top = max(gain, 0) + 12 * std
    expected, _ = integrate.quad(lambda x: x * stats.norm.pdf(x, gain, std), 0, top, epsabs=0)
    found = log_expected_improvement(np.array([gain]), np.array([std]))
    assert np.exp(found[0]) == pytest.approx(expected, rel=1e-6, abs=0)


def test_hopeless_candidates_stay_in_order():
    scores = log_expected_improvement(np.array([-50.0, -100, -1000]), np.ones(3))
    assert np.all(np.diff(scores) < 0)


@pytest.mark.parametrize("acquisition", ACQUISITIONS)
def test_the_search_beats_random_picks_and_a_minimum_mirrors_a_maximum(acquisition):
    orders = [Kriging("max", acquisition).replay(POOL, HILL, 8, seed) for seed in range(5)]
    assert np.mean([len(order) for order in orders]) < 30  # random picks need 75
    assert all(HILL.argmax() in order for order in orders)
    assert Kriging("min", acquisition).replay(POOL, -HILL, 8, 0) == orders[0]


def test_a_batch_holds_distinct_unobserved_rows_and_starts_with_the_highest_z_score():
    y = np.where(np.arange(150) < 12, HILL + 1, np.nan)  # of both signs, so on a linear scale
    everything = Kriging(acquisition="z_score", batch=1000).suggest(POOL, y)
    assert sorted(each.row for each in everything) == list(range(12, 150))
    z = [(each.prediction - np.nanmax(y)) / each.std for each in everything]
    assert np.argmax(z) == 0
    assert everything[0].probability_of_improvement == pytest.approx(stats.norm.cdf(z[0]))


def test_values_that_span_decades_choose_the_logarithm_and_others_do_not():
    known = np.arange(150) < 30
    for truth in (np.exp(3 * POOL[:, 0] - POOL[:, 1]), 3.1 + 2 * POOL[:, 0] - POOL[:, 1]):
        for each in Kriging(batch=3).suggest(POOL, np.where(known, truth, np.nan)):
            assert each.prediction == pytest.approx(truth[each.row], rel=0.25)
            assert each.low < truth[each.row] < each.high


@given(st.integers(0, 50), st.floats(-6, 6), st.booleans())
@settings(max_examples=10, deadline=None, derandomize=True)
def test_units_do_not_change_the_picks(seed, decades, log):
    y = np.where(np.random.default_rng(seed).permutation(150) < 10, np.exp(HILL), np.nan)
    kriging, factor = Kriging(batch=2, log=log), 10**decades
    plain, scaled = kriging.suggest(POOL, y), kriging.suggest(POOL * [factor, 1] + 5, y * factor)
    assert [each.row for each in scaled] == [each.row for each in plain]
    assert scaled[0].high == pytest.approx(factor * plain[0].high, rel=1e-3)


@pytest.mark.parametrize("values", [[0, 0, 0], [2, 2, 2], [0, 0, 3], [-1, 0, 1e9]])
@pytest.mark.parametrize("X", [POOL[:6], np.ones((6, 2))])
def test_degenerate_tables_still_give_finite_suggestions(X, values):
    found = Kriging(batch=2).suggest(X, np.array([*values, np.nan, np.nan, np.nan]))
    assert len(found) == 2 and np.isfinite([astuple(each) for each in found]).all()


def test_an_estimate_is_corrected_by_the_values():
    truth = np.exp(2 * HILL)
    y = np.where(np.arange(150) < 25, truth, np.nan)
    model = Surrogate.of(POOL, y, log=True, estimate=5 * truth * np.exp(0.3 * POOL[:, 0]))
    assert model.value() == pytest.approx(truth, rel=0.15)


def test_too_few_observations_and_unknown_settings_are_named():
    with pytest.raises(InputError, match="needs 3 rows"):
        Kriging().suggest(POOL[:4], np.array([1, 2, np.nan, np.nan]))
    with pytest.raises(InputError, match="goal must be"):
        Kriging(goal="highest")
