"""A real jobflow-remote runner, with a local worker and MongoDB on loopback."""

import json
import subprocess
import sys

import pytest
import yaml
from fakes import PretendDft
from helpers import (
    BIN,
    ENVIRONMENT,
    alloy,
    assert_same,
    call,
    start,
    thermaflow_json,
    wait_until,
    write_yaml,
)
from jobflow import Flow
from monty.json import MontyEncoder

import thermaflow as tf

SUBMIT = """
import sys
from jobflow_remote import submit_flow
from monty.serialization import loadfn
submit_flow(loadfn(sys.argv[1]), worker="local")
"""
CAMPAIGN = {
    "name": "remote",
    "materials": [alloy(a, b) for a in ("Al", "Cu") for b in ("Ag", "Ni", "Pd")],
    "engine": "emt",
    "properties": ["relaxation"],
    "learning": [{"target": "energy_per_atom", "predictors": ["density"], "model": "ols"}],
}


def single_flows():
    sampling = {"supercell": 32, "error_target": None}
    return [
        tf.ConductivityMaker(engine="emt", mesh=5, sampling=sampling).make("fcc:Al"),
        tf.BulkModulusMaker(engine=PretendDft(arguments={"asap_cutoff": True})).make("fcc:Cu"),
    ]


@pytest.mark.remote
def test_the_runner_gives_the_documents_and_rows_of_a_local_run(mongod, tmp_path):
    database = mongod.write_files(tmp_path)
    spec = yaml.safe_load((tmp_path / "store.yaml").read_text())["JOB_STORE"]
    exports = "".join(f"export {name}={value}\n" for name, value in ENVIRONMENT.items())
    worker = {"type": "local", "scheduler_type": "shell", "work_dir": str(tmp_path / "work")}
    delays = ["delay_checkout", "delay_check_run_status", "delay_advance_status"]
    project = {
        "name": "test",
        "base_dir": str(tmp_path / "runner"),
        "workers": {
            "local": worker | {"pre_run": f"{exports}export PATH={BIN}:$PATH", "max_jobs": 2}
        },
        "queue": {"store": spec["docs_store"] | {"collection_name": "queue"}},
        "jobstore": spec,
        "runner": dict.fromkeys([*delays, "delay_refresh_limited"], 1),
    }
    for folder in ("projects", "work"):
        (tmp_path / folder).mkdir()
    write_yaml(tmp_path / "projects" / "test.yaml", project)
    env = {"JFREMOTE_PROJECTS_FOLDER": str(tmp_path / "projects")}
    theirs = single_flows()
    flow = Flow([*theirs, tf.build_flow(tf.Campaign.from_dict(CAMPAIGN))])
    (tmp_path / "flow.json").write_text(json.dumps(flow, cls=MontyEncoder))
    for words in (["jf", "admin", "reset", "--yes"], [sys.executable, "-c", SUBMIT, "flow.json"]):
        done = call(*words, cwd=tmp_path, env=env)
        assert done.returncode == 0, done.stdout + done.stderr

    runner = start("jf", "runner", "run", cwd=tmp_path, env=env, stdout=subprocess.DEVNULL)
    try:
        with mongod.client() as client:
            queue = client[database].queue

            def has_ended():
                assert runner.poll() is None
                assert not queue.find_one({"state": {"$in": ["FAILED", "REMOTE_ERROR"]}})
                return queue.distinct("state") == ["COMPLETED"]

            wait_until(has_ended, 600)
            assert queue.count_documents({"job.name": {"$regex": "emt relax"}}) == 3
    finally:
        runner.kill()
        runner.wait()

    local, ours = tf.run(CAMPAIGN, tmp_path / "local"), single_flows()
    assert not tf.run_flow(Flow(ours), local.store.job_store)
    remote = tf.open_store(tmp_path / "store.yaml").job_store
    for one, other in zip(theirs, ours, strict=True):
        documents = one.output.resolve(remote), other.output.resolve(local.store.job_store)
        assert documents[0].status == "ok"
        assert_same(*(each.model_dump() for each in documents))
    assert thermaflow_json("collect", "--store", tmp_path / "store.yaml")["collected"] > 0
    assert_same(tf.results(remote), tf.results(local.store))
    assert_same(tf.learning_results(remote), local.learning)
    [row] = tf.results(remote, {"kappa.0": {"$gt": 0}})
    assert "dispersion" in tf.open_store(tmp_path / "store.yaml").get_blob(
        row["properties"]["conductivity"]["key"]
    )
