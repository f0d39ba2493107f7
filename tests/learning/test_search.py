"""The search step's stages and conditions, on EMT alloys."""

import itertools
from dataclasses import dataclass
from typing import ClassVar

import pytest
from fakes import PretendDft
from helpers import alloy, assert_same, write_yaml
from jobflow import Flow, JobStore, run_locally
from maggma.stores import MemoryStore
from production.test_fireworks import drain, mocked  # noqa: F401

import thermaflow as tf
from thermaflow.api import Run
from thermaflow.errors import InputError
from thermaflow.properties.base import Result
from thermaflow.properties.bulk_modulus import BulkModulusMaker
from thermaflow.properties.registry import PROPERTIES
from thermaflow.storage.config import connect
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.graph import build_graph

PAIRS = list(itertools.permutations(["Al", "Cu", "Ni", "Ag"], 2))
POOL = {"materials": [alloy(*pair) for pair in PAIRS], "engine": "emt"}
STEP = {"method": "discovery", "target": "bulk_modulus", "start": 4, "budget": 7, "confirm": 2}


@dataclass(kw_only=True)
class ModulusWithPresets(BulkModulusMaker):
    """Its quick value is 3% too low."""

    preset: str = "default"
    revision: ClassVar[int] = 100

    def compute(self, context):
        values = dict(super().compute(context).values)
        values["bulk_modulus"] *= 0.97 if self.preset == "quick" else 1
        return Result(values)


@pytest.fixture
def presets(monkeypatch):
    monkeypatch.setitem(PROPERTIES, "bulk_modulus", f"{__name__}:ModulusWithPresets")


@pytest.fixture(scope="module")
def truth():
    everything = POOL | {"properties": ["bulk_modulus"]}
    return {row["name"]: row for row in run(everything).rows}


def new_store():
    return connect(JobStore(MemoryStore()))


def run(content, store=None):
    """In this process, which spares each test the start of a worker."""
    store, read = store or new_store(), Campaign.from_dict(content)
    graph = build_graph(read, store, retry_failed=False)
    graph.declare(store)
    if graph.jobs:
        run_locally(Flow(graph.jobs), store=store.job_store, log=False, raise_immediately=True)
    return Run(read, store, *graph.results(store), len(graph.jobs), [])


def campaign(**step):
    return POOL | {"properties": ["bulk_modulus"], "learning": [STEP | step]}


def softest(rows):
    return [row["name"] for row in sorted(rows, key=lambda row: row["bulk_modulus"])]


def test_quick_leaders_are_confirmed_in_full_and_stay_so_in_their_rows(truth, presets):
    store = new_store()

    def check(ended):
        [found] = ended.learning
        assert [each["name"] for each in found["shortlist"][:2]] == softest(truth.values())[:2]
        assert {each["stage"] for each in found["observations"]} == {"quick"}
        confirmed = {each["name"] for each in found["confirmations"]}
        assert 2 <= len(confirmed) <= 4
        for rows in (ended.rows, store.rows(ended.campaign.material_ids)):
            assert len(rows) == 7
            for row in rows:
                share = 1 if row["name"] in confirmed else 0.97
                assert row["bulk_modulus"] == pytest.approx(
                    share * truth[row["name"]]["bulk_modulus"]
                )

    check(first := run(campaign(), store))
    check(again := run(campaign(), store))
    assert again.jobs_run == 0
    assert_same(again.learning, first.learning)
    check(replayed := run(campaign(level=0.8), store))
    assert replayed.jobs_run == 1


def test_the_stages_give_the_local_result_on_fireworks(mocked, tmp_path, presets):  # noqa: F811
    content = campaign(start=3, budget=4, confirm=1, where="volume_per_atom > 12")
    content["materials"] = [f"fcc:{each}" for each in ("Al", "Cu", "Ni", "Ag", "Au", "Pd")]
    file = write_yaml(tmp_path / "campaign.yaml", content)
    tf.submit(file, *mocked)
    drain(*mocked)
    [found], local = tf.learning_results(mocked[1]), run(content)
    assert found["confirmations"] and found["best"]["stage"] == "computed"
    assert_same(found["shortlist"], local.learning[0]["shortlist"])
    moduli = [
        {r["name"]: r["bulk_modulus"] for r in rows} for rows in (tf.results(mocked[1]), local.rows)
    ]
    assert moduli[0] == pytest.approx(moduli[1])
    assert tf.submit(file, *mocked)["jobs"] == 0


@pytest.mark.parametrize("predictors", ["fractions", "fractions, density"])
def test_a_condition_holds_whether_it_is_known_first_or_only_once_computed(truth, predictors):
    step = campaign(where=["volume_per_atom < 13.5"], predictors=predictors, budget=8)
    [found] = run(step).learning
    allowed = softest(row for row in truth.values() if row["volume_per_atom"] < 13.5)
    assert allowed[0] != softest(truth.values())[0]
    assert found["best"]["name"] == found["shortlist"][0]["name"] == allowed[0]
    assert {e["name"] for e in found["ranking"] if e["source"] == "computed"} <= set(allowed)
    assert all("not < 13.5" in each["reason"] for each in found["left_out"])
    tried = {each["name"] for each in found["observations"]}
    assert (tried <= set(allowed)) == ("density" in predictors)


def test_an_estimate_replaces_the_random_start(truth):
    step = campaign(estimate="density", budget=5, start=3)
    [found] = run(step).learning
    lightest = sorted(truth, key=lambda name: truth[name]["density"])
    assert [each["name"] for each in found["observations"][:3]] == lightest[:3]


def test_a_series_of_alloys_is_searched_by_its_fractions():
    step = campaign(predictors="fractions", start=3, budget=5, confirm=1)
    ended = run(step | {"materials": [f"fcc:Ni{1 - x / 8}Ag{x / 8}" for x in range(1, 8)]})
    [found] = ended.learning
    assert found["best"]["name"] == "Ni0.125Ag0.875"  # silver is the softer
    assert run(step | {"materials": ended.campaign.materials}, ended.store).jobs_run == 0


@pytest.mark.parametrize(
    ("properties", "materials", "expected"),
    [
        (["estimates"], ["rocksalt:NaCl"], (["vibrations"], "estimated_kappa", "kriging")),
        (["elasticity"], ["half-heusler:ZrNiSn"], (["tier1"], None, "both")),
        (["elasticity"], ["rocksalt:NaCl"], (["composition"], None, "both")),
    ],
)
def test_a_discovery_takes_its_defaults_from_the_campaign(properties, materials, expected):
    content = {"materials": materials, "properties": [*properties, "conductivity"]}
    read = Campaign.from_dict(content | {"learning": [{"method": "discovery", "budget": 20}]})
    [step] = read.learning
    assert (step.predictors, step.estimate, step.sampling) == expected
    presets = [makers[-1].preset for makers in step.stages(read.makers).values()]
    assert presets == ["quick", "default"]
    assert "conductivity" not in [maker.kind for maker in read.upfront_makers()]


def test_a_condition_that_nothing_meets_fails_with_the_reasons():
    step = campaign(where="density > 100", predictors="density")
    [found] = run(step).learning
    assert (found["status"], len(found["left_out"])) == ("failed", len(PAIRS))


def test_only_the_leader_is_anchored():
    anchoring = {"dft": PretendDft(), "cell_atoms": 4, "max_cells": 3}
    content = campaign(start=3, budget=3, confirm=1, anchoring=anchoring)
    content |= {"materials": ["fcc:Au", "fcc:Pt", "fcc:Ni"], "engine": {"functional": "PBE"}}
    first = run(content)
    [row] = [row for row in first.rows if row["fidelity"] == "anchored"]
    leader, *others = first.learning[0]["shortlist"]
    assert (leader["name"], leader["anchored"]) == ("Au", row["bulk_modulus"])
    assert [each["anchored"] for each in others] == [None, None]
    assert run(content, first.store).jobs_run == 0


def test_a_regression_on_a_log_scale_has_intervals_of_equal_ratios():
    step = {"target": "density", "predictors": "fractions", "model": "ols", "splits": 2}
    content = POOL | {"properties": ["relaxation"], "learning": [step | {"log": True}]}
    for row in run(content).rows:
        low, high = row["predicted_density_interval"]
        assert low * high == pytest.approx(row["predicted_density"] ** 2)
        assert row["predicted_density"] == pytest.approx(row["density"], rel=0.1)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"where": "density > 5 g/cm3"}, "a number without its unit"),
        ({"where": "densty > 5"}, "Did you mean 'density'"),
        ({"estimate": "bulk_modulus"}, "nothing to search for"),
        ({"quick": True}, "bulk_modulus has none"),
        ({"anchoring": True}, "anchoring tunes the engines"),
        ({"anchoring": True, "confirm": 0}, "set `confirm`"),
    ],
)
def test_bad_settings_are_named_before_anything_runs(step, message):
    with pytest.raises(InputError, match=message):
        Campaign.from_dict(campaign(**step))
