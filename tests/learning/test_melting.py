import json

import pandas as pd
import pytest
from joblib import parallel_config

from thermaflow.cli.main import main
from thermaflow.learning.formulas import composition_key
from thermaflow.learning.kriging import Kriging
from thermaflow.learning.models import make_model
from thermaflow.learning.validation import random_splits, validate
from thermaflow.studies.melting import study as melting_study
from thermaflow.studies.melting.features import FULL, elemental_predictors
from thermaflow.studies.melting.predictor import melting_dataset, training_row


def test_the_predictors_follow_the_papers_table_3():
    found = elemental_predictors("Al2O3")
    expected = {
        "composition_product": 0.24,
        "atomic_number_product": 13 * 8,
        "valence_sum": 3 + 6,
        "group_product": 13 * 16,
        "period_sum": 3 + 2,
        "electronegativity_sum": 1.61 + 3.44,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found == elemental_predictors("O₆ Al₄")
    silicon = elemental_predictors("Si")
    assert (silicon["composition_product"], silicon["atomic_number_sum"]) == (0, 28)
    assert len(FULL) == 23


def test_the_shipped_table_has_all_248_compounds():
    data = melting_dataset("full")
    assert data.X.shape == (248, 23)
    assert data.y.sum() == pytest.approx(256129.7356)
    assert len({composition_key(sample.name) for sample in data.samples}) == 248
    assert training_row("TePb")["name"] == "PbTe"


@pytest.mark.parametrize("model", ["ols", "pls", "gpr"])
@pytest.mark.parametrize("predictors", ["elemental", "full"])
def test_the_test_errors_are_near_the_papers_or_lower(predictors, model):
    data = melting_dataset(predictors)
    error = validate(make_model(model), data.X, data.y, random_splits(248)).test_rmse
    assert 200 < error < melting_study.PUBLISHED["test_rmse"][predictors][model] + 25


def test_the_best_model_is_accurate_and_calibrated():
    data = melting_dataset("melting")
    found = validate(make_model("best"), data.X, data.y, random_splits(248))
    assert found.test_rmse < 220
    assert 0.85 < found.coverage < 0.95


def test_stepwise_takes_the_papers_first_five_in_order_given_its_modulus():
    data = melting_dataset("clamped")
    chosen = make_model("stepwise").fit(data.X, data.y).selected_[:5]
    assert [FULL[column] for column in chosen] == melting_study.PUBLISHED["stepwise"]


def test_the_clamped_modulus_is_the_relaxed_one_only_where_symmetry_fixes_the_atoms():
    salt, sulfur = training_row("MgO"), training_row("S")
    assert salt["clamped_modulus"] == pytest.approx(salt["bulk_modulus"], rel=0.1)
    assert sulfur["clamped_modulus"] > 10 * sulfur["bulk_modulus"]


def test_reproduce_gives_the_promised_figures_and_a_report(tmp_path, capsys):
    words = ["reproduce", "melting", "--splits", "1", "--trials", "2", "--json"]
    with parallel_config("sequential"):
        assert main([*words, "--report", str(tmp_path / "study.html")]) == 0
    study = json.loads(capsys.readouterr().out)
    assert study["test_rmse"]["full"].keys() >= {"ols", "pls", "svr", "gpr", "best"}
    assert study["test_rmse"]["full"]["svr"] < study["test_rmse"]["elemental"]["svr"]
    assert 12 <= study["kriging"]["mean_observations"] < 25
    assert "Kriging against random" in (tmp_path / "study.html").read_text("utf-8")


def test_carbon_and_boron_nitride_are_extrapolations_that_a_label_narrows():
    rows = {r["name"]: r for r in melting_study.predict_nitrides_and_group_14()["predictions"]}
    inside = [row["ols_half_width"] for row in rows.values() if not row["extrapolation"]]
    for name in ("C", "BN"):
        assert "outside the training range" in rows[name]["extrapolation"]
        assert rows[name]["ols_half_width"] > max(inside)
        assert rows[name]["ols_half_width_with_carbon"] < rows[name]["ols_half_width"]
    assert rows["Mg3N2"]["extrapolation"] is None


def test_kriging_needs_a_small_share_of_random_picks():
    found = melting_study.simulate(*melting_study.SEARCHES[0], trials=30)
    assert found["highest"] == "AlN"
    assert found["mean_observations"] < 25  # random picks need 125
    assert melting_study.sorted_search(300) == pytest.approx(15.6, abs=0.1)


def test_suggest_makes_the_simulations_first_pick_with_the_rules_only_if_asked(tmp_path, capsys):
    data = melting_dataset("melting_rules")
    order = Kriging().replay(data.X, data.y, seed=1)
    table = pd.DataFrame([{"formula": each.name, **each.values} for each in data.samples])
    table.loc[order[:12], "Melting point (K)"] = data.y[order[:12]]
    table.to_csv(tmp_path / "lab.csv", index=False)

    def suggestions(target, *options):
        assert (
            main(["suggest", str(tmp_path / "lab.csv"), "--target", target, *options, "--json"])
            == 0
        )
        return json.loads(capsys.readouterr().out)["suggestions"]

    by_rules = suggestions("melting point", "--predictors", "melting_rules")
    assert by_rules[0]["name"] == data.samples[order[12]].name
    by_default = suggestions("melting point")
    table.rename(columns={"Melting point (K)": "y"}).to_csv(tmp_path / "lab.csv", index=False)
    assert by_default == suggestions("y") != by_rules
