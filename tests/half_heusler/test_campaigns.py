"""The jobs, on EMT alloys. They are not real half-Heuslers, but they take milliseconds."""

import numpy as np
import pytest
from helpers import assert_same

import thermaflow as tf
from thermaflow.errors import InputError
from thermaflow.studies.half_heusler.sites import site_name
from thermaflow.workflow.campaign import Campaign

ALLOYS = {
    "half_heuslers": {
        "elements": [["Al", "Ag", "Au"], ["Ni", "Cu"], ["Pd", "Pt", "Au", "Ag"]],
        "electrons": "any",
    },
    "engine": "emt",
    "properties": ["bulk_modulus"],
}
DISCOVERY = {
    "method": "discovery",
    "target": "bulk_modulus",
    "predictors": ["tier0"],
    "start": 4,
    "budget": 10,
    "batch": 2,
    "confirm": 3,
}


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    rows = tf.run(ALLOYS, tmp_path_factory.mktemp("all"), workers=1).rows
    return {site_name(row): row["bulk_modulus"] for row in rows}


def test_the_loop_finds_the_softest_within_its_budget_and_resumes(tmp_path, truth):
    campaign = ALLOYS | {"learning": [DISCOVERY]}
    run = tf.run(campaign, tmp_path, workers=1)
    [found] = run.learning
    assert sum("bulk_modulus" in row for row in run.rows) == len(found["observations"]) == 10
    assert [each["chosen_by"] for each in found["observations"]][:4] == ["random"] * 4
    assert [each["name"] for each in found["shortlist"][:3]] == sorted(truth, key=truth.get)[:3]
    assert {each["source"] for each in found["shortlist"][:3]} == {"computed"}
    predicted = [each for each in found["ranking"] if each["source"] == "predicted"]
    held = [each["interval"][0] < truth[each["name"]] < each["interval"][1] for each in predicted]
    assert len(predicted) == len(truth) - 10 and np.mean(held) >= 0.6
    again = tf.run(campaign, tmp_path, workers=1)
    assert again.jobs_run == 0
    assert_same(again.learning, run.learning)


def test_unstable_compounds_are_excluded_with_their_reason(tmp_path):
    step = DISCOVERY | {"predictors": ["tier1"], "start": 3, "budget": 4}
    names = ["TiNiSn", "ZrNiSn", "HfNiSn", "TiCoSb", "ZrCoSb", "NiTiSn", "NiZrSn", "CoTiSb"]
    campaign = {"half_heuslers": {"names": names}, "properties": ["elasticity", "bulk_modulus"]}
    engine = {"name": "sevennet", "model": "7net-l3i5"}
    run = tf.run(campaign | {"engine": engine, "learning": [step]}, tmp_path, workers=1)
    unstable = {row["name"] for row in run.rows if row["status"] == "unstable"}
    [found] = run.learning
    assert unstable and {each["name"] for each in found["left_out"]} == unstable
    assert all("eigenvalue" in each["reason"] for each in found["left_out"])
    assert len(found["ranking"]) == len(names) - len(unstable)


def test_the_4c_site_is_chosen_by_energy(tmp_path):
    candidates = {"names": ["NiSnZr", "TiSbCo", "KBaBi"], "site": "energy"}
    run = tf.run({"half_heuslers": candidates, "properties": ["relaxation"]}, tmp_path, workers=1)
    assert [site_name(row) for row in run.rows] == ["ZrNiSn", "TiCoSb", "KBiBa"]


def test_forests_predict_the_unlabelled_and_say_what_to_add(tmp_path, truth):
    labelled = [name for name in truth if "Al" not in name or "Pd" in name]
    lines = ["formula,stiffness", *(f"{name},{truth[name]}" for name in labelled)]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    step = {"method": "forests", "target": "stiffness", "labels": str(tmp_path / "labels.csv")}
    step |= {"predictors": ["density", "allen_mean", "mass_mean"], "models": 3, "trees": 10}
    run = tf.run(ALLOYS | {"learning": [step]}, tmp_path / "run", workers=1)
    [found] = run.learning
    assert found["training_rows"] == len(labelled) and len(found["forests"]) == 3
    for row in run.rows:
        low, high = row["predicted_stiffness_interval"]
        assert min(truth.values()) <= row["predicted_stiffness"] <= max(truth.values())
        assert low < row["predicted_stiffness"] < high
    doubted = {row["name"] for row in run.rows if row["predicted_stiffness_extrapolation"]}
    assert {pick["name"] for pick in found["picks"]} <= doubted
    assert len(doubted) + len(found["covered"]) == len(truth) - len(labelled)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"method": "discovery", "budget": 20}, "unknown target 'kappa_500K'"),
        (DISCOVERY | {"sampling": "random"}, "'pca', 'kriging' or 'both'"),
        (DISCOVERY | {"budget": 3}, "above budget"),
        (
            {"method": "forests", "target": "bulk_modulus", "predictors": "tier0, composition"},
            "30 features have 1,073,741,823 subsets",
        ),
    ],
)
def test_bad_steps_are_refused_before_anything_runs(step, message):
    with pytest.raises(InputError, match=message):
        Campaign.from_dict(ALLOYS | {"learning": [step]})
