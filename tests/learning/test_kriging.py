import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from thermaflow.errors import InputError
from thermaflow.learning.kriging import ACQUISITIONS, Kriging, log_expected_improvement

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
    y = np.where(np.arange(150) < 12, HILL, np.nan)
    everything = Kriging(batch=1000).suggest(POOL, y)
    assert sorted(each.row for each in everything) == list(range(12, 150))
    z = [(each.prediction - HILL[:12].max()) / each.std for each in everything]
    assert np.argmax(z) == 0
    assert everything[0].probability_of_improvement == pytest.approx(stats.norm.cdf(z[0]))


def test_too_few_observations_and_unknown_settings_are_named():
    with pytest.raises(InputError, match="needs 3 rows"):
        Kriging().suggest(POOL[:4], np.array([1, 2, np.nan, np.nan]))
    with pytest.raises(InputError, match="goal must be"):
        Kriging(goal="highest")
