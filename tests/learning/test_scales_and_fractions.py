import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymatgen.core import Composition
from scipy import stats

from thermaflow.cli.main import main
from thermaflow.learning.chemistry import composition_predictors
from thermaflow.learning.dataset import Sample, build_dataset
from thermaflow.learning.formulas import atomic_fractions

X = np.linspace(0, 8, 20)
Y = np.exp(X - 1 + 0.1 * np.random.default_rng(0).normal(size=20))


def command(tmp_path, capsys, name, *options, y=Y):
    lines = ["name,x,rate", *(f"s{i},{X[i]},{y[i]}" for i in range(20)), "new,4.1,"]
    (tmp_path / "table.csv").write_text("\n".join(lines))
    status = main([name, str(tmp_path / "table.csv"), "--target", "rate", "--json", *options])
    output = capsys.readouterr()
    return json.loads(output.out) if status == 0 else (status, output.err)


def test_least_squares_on_a_log_scale_has_the_textbook_interval(tmp_path, capsys):
    study = command(tmp_path, capsys, "learn", "--log", "--model", "ols", "--splits", "3")
    line = stats.linregress(X, np.log(Y))
    scatter = np.sqrt(np.square(np.log(Y) - line.intercept - line.slope * X).sum() / 18)
    leverage = 1 / 20 + (4.1 - X.mean()) ** 2 / (20 * X.var())
    reach = stats.t.ppf(0.95, 18) * scatter * np.sqrt(1 + leverage)
    expected = np.exp(line.intercept + 4.1 * line.slope + np.array([-reach, 0, reach]))
    new = study["predictions"][-1]
    assert [new["low"], new["prediction"], new["high"]] == pytest.approx(expected)
    assert [row["held_out"] for row in study["predictions"][:-1]] == pytest.approx(Y, rel=0.35)
    assert study["validation"]["test_rmse"] == pytest.approx(0.1, abs=0.05)


def test_the_default_model_on_a_log_scale_is_the_same_in_any_unit(tmp_path, capsys):
    small, large = (
        command(tmp_path, capsys, "learn", "--log", "--splits", "1", y=Y * unit)["predictions"][-1]
        for unit in (1, 1000)
    )
    assert large["high"] == pytest.approx(1000 * small["high"], rel=0.02)
    assert small["low"] < np.exp(3.1) < small["high"]


def test_a_suggestion_on_a_log_scale_has_an_interval_of_equal_ratios(tmp_path, capsys):
    [found] = command(tmp_path, capsys, "suggest", "--log")["suggestions"]
    assert found["prediction"] == pytest.approx(np.exp(3.1), rel=0.15)
    assert found["low"] * found["high"] == pytest.approx(found["prediction"] ** 2)


@pytest.mark.parametrize("name", ["learn", "suggest"])
def test_a_label_without_a_logarithm_is_named(tmp_path, capsys, name):
    status, message = command(tmp_path, capsys, name, "--log", y=np.where(X == 0, 0, Y))
    assert status == 2 and "rate is 0 for s0" in message


def test_fractions_are_those_of_every_element_in_the_pool():
    samples = [Sample(str(each), each, {}, None) for each in ("Si0.8Ge0.2", "SiC", "Ge", None)]
    data = build_dataset(samples, "y", ["fractions"])
    assert data.predictors == ("fraction_C", "fraction_Ge", "fraction_Si", "mass_variance")
    assert data.X[:, :3] == pytest.approx(np.array([[0, 0.2, 0.8], [0.5, 0, 0.5], [0, 1, 0]]))
    abeles = 0.8 * 0.2 * ((72.63 - 28.085) / (0.8 * 28.085 + 0.2 * 72.63)) ** 2
    assert data.X[[0, 2], 3] == pytest.approx([abeles, 0])
    assert [each["name"] for each in data.left_out] == ["None"]


@given(st.sampled_from(["O", "Se", "Hf", "Li"]), st.sampled_from(["ZrNiSn", "PbTe", "Mg2Si"]))
@settings(max_examples=12, deadline=None, derandomize=True)
def test_a_trace_of_a_dopant_hardly_changes_the_composition_predictors(dopant, host):
    doped = composition_predictors(f"{host}{dopant}0.0001")
    assert doped == pytest.approx(composition_predictors(host), abs=0.02)


@given(st.lists(st.tuples(st.sampled_from(["Zr", "O", "C", "Co"]), st.integers(1, 9)), min_size=1))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_a_simple_formula_has_the_fractions_that_pymatgen_gives(parts):
    formula = "".join(f"{symbol}{count}" for symbol, count in parts[:5])
    expected = Composition(formula).fractional_composition.get_el_amt_dict()
    assert dict(atomic_fractions(formula)) == pytest.approx(dict(expected))
