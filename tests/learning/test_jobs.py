import itertools

import pytest
from ase.build import bulk
from helpers import alloy
from jobflow import JobStore, run_locally
from maggma.stores import MemoryStore

from thermaflow.errors import InputError
from thermaflow.storage.config import connect
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.graph import build_flow

PAIRS = list(itertools.permutations(["Al", "Cu", "Ni", "Ag"], 2))


@pytest.fixture
def store():
    return connect(JobStore(MemoryStore()))


def campaign_of(folder, step, materials=None, **more):
    content = {
        "materials": materials or [alloy(*pair) for pair in PAIRS],
        "engine": "emt",
        "properties": ["bulk_modulus"],
        "learning": [step],
    }
    return Campaign.from_dict(content | more, folder)


def run(campaign, store):
    run_locally(
        build_flow(campaign, store), store=store.job_store, log=False, raise_immediately=True
    )
    assert not build_flow(campaign, store).jobs
    return next(store.find("learning"))


def test_labels_join_on_composition_and_every_other_compound_has_its_reason(tmp_path, store):
    period = {"Al": 3, "Ni": 4, "Cu": 4, "Ag": 5}
    lines = [f"{b}2 {a}6;{75 * period[a] + 25 * period[b]}" for a, b in PAIRS[:-1]] + ["Cu;400"]
    (tmp_path / "labels.csv").write_text("\n".join(["Formula;T.m $", *lines]))
    materials = [*(alloy(*pair) for pair in PAIRS), "bcc:Cu", "fcc:Cu"]
    step = {"target": "T.m $", "labels": "labels.csv", "model": "ols", "splits": 5}
    step["predictors"] = ["bulk_modulus", "mean_period"]
    campaign = campaign_of(tmp_path, step, materials)
    document = run(campaign, store)
    assert (document["status"], document["training_rows"]) == ("ok", 12)
    assert document["validation"]["test_rmse"] < 1e-6
    unlabelled, polymorph = document["left_out"]
    assert "labels.csv has no value" in unlabelled["reason"]
    [row] = store.rows([polymorph["material_id"]])
    assert (row["space_group"], "lowest polymorph" in polymorph["reason"]) == ("Im-3m", True)
    assert row["predicted_T_m"] == pytest.approx(400)


def test_too_few_rows_end_with_a_status_and_a_reason(tmp_path, store):
    document = run(campaign_of(tmp_path, {"target": "bulk_modulus"}, [bulk("Cu")]), store)
    assert document["status"] == "failed"
    assert "6 different rows" in document["reason"]


def test_live_kriging_computes_only_its_picks_and_extends_with_the_budget(tmp_path, store):
    step = {"method": "kriging", "target": "bulk_modulus", "start": 4, "batch": 2, "budget": 7}
    step["predictors"] = ["volume_per_atom"]
    campaign = campaign_of(tmp_path, step)
    short = run(campaign, store)
    assert [each["round"] for each in short["observations"]] == [0, 0, 0, 0, 1, 1, 2]
    rows = store.rows(campaign.material_ids)
    assert (len(rows), sum("bulk_modulus" in row for row in rows)) == (12, 7)

    whole = run(campaign_of(tmp_path, step | {"budget": 50}), store)
    assert whole["observations"][:7] == short["observations"]
    assert len(whole["observations"]) == 12
    assert whole["best"] == short["best"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"target": "shear_modulus"}, "unknown target"),
        ({"target": "bulk_modulus", "predictors": ["elastic_energy"]}, "is the target"),
        ({"target": "bulk_modulus", "predictors": ["full"]}, "unknown predictor 'cohesive_energy'"),
        ({"target": "bulk_modulus", "model": "svm"}, "Did you mean 'svr'"),
        ({"target": "x", "labels": "absent.csv"}, "cannot read"),
        ({"method": "kriging", "target": "bulk_modulus"}, "needs the setting 'budget'"),
        (
            {"method": "kriging", "target": "density", "budget": 5, "predictors": "bulk_modulus"},
            "nothing to search for",
        ),
    ],
)
def test_a_bad_step_is_named_before_anything_runs(tmp_path, step, message):
    with pytest.raises(InputError, match=message):
        campaign_of(tmp_path, step, ["fcc:Cu"])
