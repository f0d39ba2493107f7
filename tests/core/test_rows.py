"""A row is never stale, mixed or mistaken for finished, whatever happened to its campaign."""

import importlib
import json
import random
import sqlite3
import sys
from contextlib import closing, suppress

import pytest
from helpers import alloy, assert_same, call, thermaflow_json, write_yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jobflow import Flow, JobStore
from maggma.stores import MemoryStore

import thermaflow as tf
from thermaflow.cli.main import main
from thermaflow.runners.schedule import Schedule
from thermaflow.storage.results import ResultStore

PAIRS = [(a, b) for a in ("Al", "Cu", "Ni") for b in ("Ag", "Au", "Pd")]
FIT = {
    "target": "y",
    "labels": "labels.csv",
    "predictors": ["bulk_modulus"],
    "model": "ols",
    "splits": 2,
}


@pytest.fixture(autouse=True, scope="module")
def jobs_left():
    """Jobs run in this process, which is quick. Ctrl-C comes once the list's number has run out."""
    left = [-1]

    def run_flow(jobs, store, workers, folder, progress, on_running):
        schedule = Schedule(Flow(jobs))
        with ResultStore.of(store).deferred():
            while schedule.ready:
                left[0] -= 1
                if left[0] == -1:
                    raise KeyboardInterrupt
                node = schedule.take()
                schedule.finish(node, node.job.run(store))
        progress(schedule.ended, schedule.total)
        return []

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("thermaflow.api.run_flow", run_flow)
        # A job imports its calculator's module anew, and other tests pickle this one's functions.
        patch.setitem(sys.modules, "fakes", importlib.import_module("fakes"))
        yield left


class Project:
    """A folder with a campaign file, its structures, its labels and its calculator's weights."""

    def __init__(self, folder):
        self.folder = folder
        self.content = {
            "materials": [f"{a}{b}.vasp" for a, b in PAIRS[:8]],
            "engine": {"calculator": "fakes.emt_from_file", "arguments": {"options": "emt.json"}},
            "properties": ["bulk_modulus", "cohesive_energy"],
            "settings": {},
            "learning": [FIT],
        }
        for a, b in PAIRS:
            alloy(a, b).write(folder / f"{a}{b}.vasp", sort=True)
        self.label(0)
        self.weigh(False)

    def label(self, seed, count=9):
        rng = random.Random(seed)
        lines = [f"{a}3{b},{rng.uniform(1, 9):.3f}" for a, b in PAIRS[:count]]
        (self.folder / "labels.csv").write_text("\n".join(["formula,y", *lines]))

    def weigh(self, cutoff):
        write_yaml(self.folder / "emt.json", {"asap_cutoff": cutoff})

    def file(self, name="campaign", **changes):
        return write_yaml(self.folder / f"{name}.yaml", self.content | changes)

    def run(self, out="out", **changes):
        return tf.run(self.file(**changes), self.folder / out)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def predictions(store):
    return {row["name"]: row.get("predicted_y") for row in tf.results(store)}


@settings(max_examples=4)
@given(st.integers(0, 2**31))
def test_after_any_edits_the_rows_are_those_of_a_fresh_run(tmp_path_factory, jobs_left, seed):
    rng, project = random.Random(seed), Project(tmp_path_factory.mktemp("project"))
    content, outs = project.content, ["out", "elsewhere"]
    edits = [
        lambda: project.label(rng.randrange(2), rng.choice([9, 9, 2])),
        lambda: project.weigh(rng.random() < 0.5),
        lambda: content.update(materials=[f"{a}{b}.vasp" for a, b in rng.sample(PAIRS, 8)]),
        lambda: content.update(learning=rng.choice([[], [FIT], [FIT | {"level": 0.5}]])),
        lambda: content["settings"].update(relaxation={"stress_tolerance": rng.choice([0.005, 1])}),
        lambda: content["settings"].update(
            bulk_modulus={"volume_strain": rng.choice([0.04, 0.01])}
        ),
    ]
    for turn in range(4):
        for edit in rng.sample(edits, 2):
            edit()
            if rng.random() < 0.5:
                jobs_left[0] = rng.randrange(12)
                with suppress(KeyboardInterrupt):
                    project.run(rng.choice(outs))
                jobs_left[0] = -1
        if all((project.folder / out).exists() for out in outs) and rng.random() < 0.6:
            tf.copy_results(*(project.folder / out for out in rng.sample(outs, 2)))
        done, fresh = project.run(rng.choice(outs)), project.run(f"fresh{turn}")
        assert_same([done.rows, done.learning], [fresh.rows, fresh.learning])
        stored = {row["material_id"]: row for row in tf.results(done.store)}
        assert_same([stored.pop(row["material_id"]) for row in fresh.rows], fresh.rows)
        engine_id = done.campaign.engine.id
        assert not [row for row in stored.values() if row["status"] == "pending"]
        assert not [
            r for r in stored.values() if r["engine_id"] == engine_id and "predicted_y" in r
        ]
        current = [
            each for each in tf.learning_results(done.store) if each["engine_id"] == engine_id
        ]
        assert_same(current, fresh.learning)


def test_predictions_follow_the_labels_there_and_back(project):
    first = predictions(project.run().store)
    project.label(1)
    assert predictions(project.run().store) != first
    project.label(0)
    back = project.run()
    assert (back.jobs_run, predictions(back.store)) == (0, first)
    project.run(name="other", learning=[FIT | {"predictors": ["density"]}])
    assert predictions(back.store) != first
    assert predictions(project.run().store) == first
    assert [each["campaign"] for each in tf.learning_results(back.store)].count("campaign") == 1


def test_a_removed_material_and_a_failed_step_keep_no_prediction(project):
    project.run()
    fewer = predictions(project.run(materials=project.content["materials"][1:]).store)
    assert [name for name, value in fewer.items() if value is None] == ["AlAg"]
    project.label(0, count=2)
    assert main(["run", str(project.file()), "--out", str(project.folder / "out")]) == 1
    assert set(predictions(project.folder / "out").values()) == {None}
    assert {row["status"] for row in tf.results(project.folder / "out")} == {"ok"}


def test_a_row_never_mixes_two_relaxations_or_predicts_from_other_numbers(project):
    both = project.run().rows[0]
    loose = {"relaxation": {"stress_tolerance": 5}}
    done = project.run(name="other", properties=["bulk_modulus"], settings=loose, learning=[])
    [row] = done.store.rows([both["material_id"]])
    assert row["volume_per_atom"] != both["volume_per_atom"]
    assert set(row["properties"]) == {"relaxation", "bulk_modulus"}
    strain = {"bulk_modulus": {"volume_strain": 0.01}}
    project.run(name="other", properties=["bulk_modulus"], settings=strain, learning=[])
    [row] = done.store.rows([both["material_id"]])
    assert (row["cohesive_energy"], "predicted_y" in row) == (both["cohesive_energy"], False)


def test_a_copy_lets_no_older_result_replace_a_later_one(project):
    project.run("old")
    project.label(1)
    later = project.run("new", settings={"bulk_modulus": {"volume_strain": 0.01}})
    for source, target in [("old", "new"), ("new", "old")]:
        tf.copy_results(project.folder / source, project.folder / target)
        assert tf.results(project.folder / target) == tf.results(later.store)
        assert tf.learning_results(project.folder / target) == later.learning
    assert later.store.rows(later.campaign.material_ids) == later.rows


def test_unfinished_and_unstarted_materials_are_pending_with_null_values(project, jobs_left):
    jobs_left[0] = 9
    with pytest.raises(KeyboardInterrupt):
        project.run()
    rows = tf.results(project.folder / "out")
    assert len(rows) == 8
    assert {row["status"] for row in rows} == {"ok", "pending"}
    assert len({tuple(row) for row in rows}) == 1
    for row in rows:
        assert (row["status"] == "ok") == (
            None not in (row["bulk_modulus"], row["cohesive_energy"])
        )
        assert (row["status"] == "ok") == (row["completed_at"] is not None)


def test_a_failed_row_has_every_field_of_a_finished_one(tmp_path):
    conductivity = {"mesh": 5, "sampling": {"supercell": 32, "error_target": None}}
    campaign = {"materials": ["fcc:Al", "fcc:Pt"], "engine": "fakes.Troublesome"}
    campaign |= {
        "properties": "cohesive_energy,conductivity",
        "settings": {"conductivity": conductivity},
    }
    good, bad = tf.run(campaign, tmp_path).rows
    assert (good["status"], bad["status"], good.keys()) == ("ok", "failed", bad.keys())


def test_rows_of_one_name_say_where_they_came_from_and_can_be_removed(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("from")  # short, since a table wraps a long path
    for metal in ("Al", "Cu"):
        (tmp_path / metal).mkdir()
        alloy(metal, "Au").write(tmp_path / metal / "POSCAR", sort=True)
    words = ["compute", "Al/POSCAR", "Cu/POSCAR", "--engine", "emt", "--properties", "relaxation"]
    printed = call("thermaflow", *words, "--out", "out", cwd=tmp_path).stdout
    assert str(tmp_path / "Cu" / "POSCAR") in printed
    query = json.dumps({"source": str(tmp_path / "Al" / "POSCAR")})
    assert len(thermaflow_json("remove", tmp_path / "out", "--query", query)) == 1
    assert [row["formula"] for row in tf.results(tmp_path / "out")] == ["Cu3Au"]
    assert main(["remove", str(tmp_path / "out")]) == 2
    assert main(["remove", str(tmp_path / "out"), "--material", "absent"]) == 2


def test_a_folder_shows_the_store_of_its_last_run(tmp_path):
    campaign = {"engine": "emt", "properties": "relaxation"}
    out, other = tmp_path / "out", tmp_path / "other.sqlite"
    tf.run(campaign | {"materials": ["fcc:Al"]}, out)
    tf.run(campaign | {"materials": ["fcc:Cu"]}, out, other)
    assert [row["name"] for row in tf.results(out)] == ["Cu"]
    assert [row["name"] for row in tf.results(out / "store.sqlite")] == ["Al"]


def test_building_a_graph_and_reading_write_nothing(project, jobs_left):
    jobs_left[0] = 12
    with pytest.raises(KeyboardInterrupt):
        project.run()
    out = project.folder / "out"
    before = (out / "store.sqlite").read_bytes()
    with closing(sqlite3.connect(out / "store.sqlite", timeout=0)) as writer:
        writer.execute("BEGIN IMMEDIATE")  # any other writer would now wait
        assert tf.build_flow(tf.Campaign.from_file(project.file()), out, retry_failed=True).jobs
        assert tf.dry_run(project.file(), out, retry_failed=True)["jobs"]
        assert tf.status(out)["materials"]["total"] == 8
    assert (out / "store.sqlite").read_bytes() == before
    empty = JobStore(MemoryStore())
    tf.build_flow(tf.Campaign.from_file(project.file()), empty)
    assert not empty.docs_store._collection.database.list_collection_names()


@pytest.mark.parametrize(
    "changed",
    [
        {"conductivity": {"sampling": {"temperature": 500}}},
        {"conductivity": {"polar": False}},
        {"conductivity": {"born_charges": {"Al": {"dielectric": 2, "charges": [0]}}}},
        {"relaxation": {"max_steps": 9}},
    ],
)
def test_campaigns_that_ask_for_other_work_have_other_keys(changed):
    content = {"materials": ["fcc:Al"], "engine": "emt", "properties": "conductivity"}
    keys = [tf.Campaign.from_dict(content | {"settings": each}).key() for each in ({}, {}, changed)]
    assert keys[0] == keys[1] != keys[2]
