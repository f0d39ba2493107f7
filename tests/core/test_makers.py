"""The Makers as an atomate2 user meets them, and flows whose jobs share no store."""

import dataclasses

import pytest
from atomate2.ase.jobs import EmtRelaxMaker
from fakes import Drifting, PretendDft
from helpers import alloy, assert_same, run_apart
from jobflow import Flow, JobStore, run_locally
from maggma.stores import MemoryStore
from pydantic import BaseModel
from pymatgen.core import Structure

import thermaflow as tf
from thermaflow.properties.force_constants import ForceConstantsMaker
from thermaflow.workflow.learning.table import Columns

QUICK = {"mesh": 5, "sampling": {"supercell": 32, "error_target": None, "configurations": 6}}
OTHER_EMT = {"name": "emt", "arguments": {"asap_cutoff": True}}
ALLOYS = [alloy(a, b) for a in ("Al", "Cu", "Ni") for b in ("Cu", "Ni", "Pd")]


def output_of(flow, store=None):
    store = store or JobStore(MemoryStore())
    run_locally(flow, store=store, log=False, raise_immediately=True)
    return flow.output.resolve(store)


def test_an_output_is_a_typed_document_that_feeds_atomate2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # atomate2 writes its final structure to the current folder
    ours = tf.ElasticityMaker(engine="emt", name="stiffness").make(alloy("Cu", "Au"))
    theirs = EmtRelaxMaker().make(ours.output.structure, prev_dir=ours.output.dir_name)
    again = tf.BulkModulusMaker(engine="emt").make(theirs.output, theirs.output.dir_name)
    store = JobStore(MemoryStore())
    bulk_modulus = output_of(Flow([ours, theirs, again], output=again.output), store)
    document = ours.output.resolve(store)
    assert [ours.name, *(job.name for job in ours)] == [
        "stiffness",
        "Cu3Au relaxation",
        "Cu3Au stiffness",
    ]
    assert isinstance(document, BaseModel) and isinstance(document.structure, Structure)
    assert document.values.shear_modulus == document["values"]["shear_modulus"] > 0
    assert document.units["shear_modulus"] == "GPa"
    assert bulk_modulus.values.bulk_modulus == pytest.approx(
        document.values.bulk_modulus_hill, 0.02
    )
    assert theirs.output.resolve(store).structure.volume == pytest.approx(
        document.structure.volume, 1e-3
    )
    assert Structure.from_dict(tf.results(store)[0]["structure"]).matches(document.structure)


@pytest.mark.parametrize(
    "chosen", [{"class_filter": tf.ConductivityMaker}, {"name_filter": "conductivity"}]
)
def test_an_update_of_the_sampling_reaches_the_forces(chosen):
    flow = tf.ConductivityMaker(engine="emt", **QUICK).make("fcc:Al")
    flow.update_maker_kwargs({"sampling": QUICK["sampling"] | {"temperature": 150}}, **chosen)
    assert output_of(flow).values.sampling_temperature == 150


def test_upstream_makers_are_fields_that_updates_reach():
    forces = ForceConstantsMaker(sampling={"temperature": 200})
    flow = tf.ConductivityMaker(engine="emt", force_constants_maker=forces, **QUICK).make("fcc:Al")
    loose = tf.Convergence(stress_tolerance=50, force_tolerance=1)
    flow.update_maker_kwargs({"convergence": loose}, class_filter=tf.RelaxationMaker)
    document = output_of(flow)
    assert document.values.sampling_temperature == 200
    relaxed = output_of(tf.RelaxationMaker(engine="emt").make("fcc:Al"))
    assert document.structure.volume != pytest.approx(relaxed.structure.volume, 1e-3)


@pytest.mark.parametrize("chosen", [{}, {"class_filter": tf.CohesiveEnergyMaker}])
def test_an_update_of_the_engine_reaches_the_relaxation_and_the_atoms(chosen):
    flow = tf.CohesiveEnergyMaker().make(alloy("Cu", "Au"))
    flow.update_maker_kwargs({"engine": OTHER_EMT}, **chosen)
    direct = tf.CohesiveEnergyMaker(engine=OTHER_EMT).make(alloy("Cu", "Au"))
    assert_same(output_of(flow).model_dump(), output_of(direct).model_dump())


def test_what_cannot_work_fails_loudly():
    flow = tf.BulkModulusMaker(engine="emt").make("fcc:Cu")
    flow.jobs[0].update_maker_kwargs({"engine": OTHER_EMT})
    with pytest.raises(tf.InputError, match="no longer belong together"):
        output_of(flow)
    with pytest.raises(tf.InputError, match="share one engine"):
        tf.BulkModulusMaker(
            engine="emt", relaxation_maker=tf.RelaxationMaker(engine="sevennet")
        ).make("fcc:Cu")
    with pytest.raises(tf.InputError, match="goes under `engine`"):
        tf.BulkModulusMaker(relaxation_maker=EmtRelaxMaker())
    with pytest.raises(tf.InputError, match="cannot start from a prev_dir"):
        tf.BulkModulusMaker(engine=PretendDft()).make("fcc:Cu", "/some/run")


def test_a_property_that_asks_for_other_cells_each_time_ends():
    document = output_of(Drifting(engine=PretendDft()).make("fcc:Cu"))
    assert (document.status, "would never finish" in document.reason) == ("failed", True)


@pytest.mark.parametrize(
    "maker",
    [
        tf.CohesiveEnergyMaker(engine=PretendDft()),
        tf.ElasticityMaker(engine=PretendDft()),
        tf.ConductivityMaker(engine="emt", **QUICK),
        tf.ConductivityMaker(engine=PretendDft(), **QUICK),
    ],
    ids=lambda maker: f"{maker.kind} {maker.engine.fidelity}",
)
def test_jobs_with_stores_of_their_own_give_the_same_document_and_row(maker):
    flow, shared = maker.make("fcc:Cu"), JobStore(MemoryStore())
    home = run_apart(flow)
    expected = output_of(maker.make("fcc:Cu"), shared)
    assert expected.status == "ok"
    assert_same(flow.output.resolve(home).model_dump(), expected.model_dump())
    assert tf.collect(home) > 0 == tf.collect(home) == tf.collect(shared)
    assert_same(tf.results(home), tf.results(shared))
    assert home.count({"name": {"$regex": " emt "}}) == shared.count({"name": {"$regex": " emt "}})


@pytest.mark.parametrize(
    "more",
    [
        {"learning": [{"target": "bulk_modulus", "predictors": ["density"], "model": "ols"}]},
        {
            "learning": [
                {
                    "target": "bulk_modulus",
                    "name": "fit",
                    "predictors": ["density"],
                    "model": "ols",
                },
                {
                    "method": "kriging",
                    "target": "bulk_modulus",
                    "predictors": ["density"],
                    "budget": 7,
                },
            ]
        },
        {"materials": ["Cu", "Xe"], "engine": None, "properties": ["cohesive_energy"]},
        {
            "materials": ["fcc:Au"],
            "engine": {"functional": "PBE"},
            "anchoring": {"dft": PretendDft(), "cell_atoms": 4, "max_cells": 3},
        },
    ],
    ids=["fit", "search and fit", "formulas", "anchoring"],
)
def test_so_does_a_campaign(more, monkeypatch):
    monkeypatch.setattr("thermaflow.workflow.graph.BATCH", 4)
    campaign = tf.Campaign.from_dict(
        {"materials": ALLOYS, "engine": "emt", "properties": ["bulk_modulus"]} | more
    )
    shared = JobStore(MemoryStore())
    run_locally(tf.build_flow(campaign, shared), store=shared, log=False, raise_immediately=True)
    home = run_apart(tf.build_flow(campaign))
    tf.collect(home)
    assert tf.status(home)["materials"]["pending"] == 0
    assert_same(tf.results(home), tf.results(shared))
    assert_same(tf.learning_results(home), tf.learning_results(shared))
    assert [each["status"] for each in tf.learning_results(home)] == ["ok"] * len(campaign.learning)
    assert not tf.build_flow(campaign, home).jobs


def test_an_update_of_a_campaigns_flow_gives_the_updated_campaign():
    step = {"target": "bulk_modulus", "predictors": ["density"], "model": "ols"}
    content = {"materials": ALLOYS, "properties": ["bulk_modulus"], "learning": [step]}
    updated = tf.build_flow(tf.Campaign.from_dict(content | {"engine": "emt"}))
    updated.update_maker_kwargs({"engine": OTHER_EMT})
    direct = tf.build_flow(tf.Campaign.from_dict(content | {"engine": OTHER_EMT}))
    stores = JobStore(MemoryStore()), JobStore(MemoryStore())
    for flow, store in zip((updated, direct), stores, strict=True):
        run_locally(flow, store=store, log=False, raise_immediately=True)
    assert_same(*map(tf.results, stores))


def test_a_row_is_pending_between_the_jobs_of_a_flow():
    flow, store = tf.BulkModulusMaker(engine="emt").make("fcc:Cu"), JobStore(MemoryStore())
    store.connect()
    for job, status in zip(flow, ["pending", "ok"], strict=True):
        job.run(store)
        assert [row["status"] for row in tf.results(store)] == [status]


def test_only_numbers_are_learning_targets():
    columns = Columns(
        [tf.ConductivityMaker(temperatures=[300, 450.5]).resolved(), tf.ElasticityMaker()]
    )
    assert {"kappa_300K", "kappa_error_450.5K", "kappa_slack", "shear_modulus"} <= set(columns)
    assert not [
        name for name in columns if "tensor" in name or "cutoffs" in name or "interval" in name
    ]
    assert "relaxation_maker" in [each.name for each in dataclasses.fields(tf.ElasticityMaker)]
