import lzma
import os
import time
from pathlib import Path

import mongomock_ng.gridfs
import pytest
from bson import json_util
from fakes import PretendDft
from fireworks import FWorker, LaunchPad
from fireworks.core.rocket_launcher import launch_rocket
from fireworks.queue.queue_adapter import QueueAdapterBase
from fireworks.utilities.fw_serializers import load_object_from_file
from helpers import BIN, alloy, assert_same, call, start, thermaflow_json, write_yaml
from mongo import PASSWORD, free_port

import thermaflow as tf
from thermaflow.engines import weights
from thermaflow.engines.sevennet.potential import assemble

TEMPLATES = Path(__file__).parents[2] / "stores"
RELEASED = Path(__file__).parents[1] / "released"
FILES = ["--launchpad", "launchpad.yaml", "--store", "store.yaml"]
RAPIDFIRE = ["rlaunch", "-l", "launchpad.yaml", "-w", "worker.yaml", "rapidfire", "--sleep", "1"]
ONE_METAL = {"materials": ["fcc:Al"], "engine": "emt", "properties": ["bulk_modulus"]}
REGRESSION = {"target": "bulk_modulus", "predictors": ["cohesive_energy", "volume_per_atom"]}
KRIGING = {"method": "kriging", "target": "bulk_modulus", "start": 4, "budget": 7}


def alloy_campaign(folder, engine, learning=REGRESSION):
    (folder / "cells").mkdir()
    for first, second in [
        ("Al", "Cu"), ("Cu", "Al"), ("Al", "Ni"), ("Ni", "Al"),
        ("Cu", "Ni"), ("Ni", "Cu"), ("Cu", "Cu"), ("Cu", "Pt"),
    ]:  # fmt: skip
        alloy(first, second).write(folder / "cells" / f"{first}3{second}.vasp", sort=True)
    properties = ["bulk_modulus", "cohesive_energy"]
    campaign = {"materials": ["cells"], "engine": engine, "properties": properties}
    return write_yaml(folder / "campaign.yaml", campaign | {"learning": [learning]})


def assert_equals_local_run(folder, store):
    local = tf.run(folder / "campaign.yaml", folder / "local")
    assert_same(tf.results(store), tf.results(local.store))
    assert_same(tf.learning_results(store), local.learning)
    assert local.learning[0]["status"] == "ok"


@pytest.fixture
def mocked(monkeypatch, tmp_path):
    """The template files, with every client on one mongomock server."""
    client = mongomock_ng.MongoClient()
    mongomock_ng.gridfs.enable_gridfs_integration()
    for module in ["fireworks.core.launchpad", "maggma.stores.mongolike", "maggma.stores.gridfs"]:
        monkeypatch.setattr(f"{module}.MongoClient", lambda *_, **__: client)
    monkeypatch.chdir(tmp_path)
    return LaunchPad.from_file(str(TEMPLATES / "launchpad.yaml")), TEMPLATES / "store.yaml"


def drain(launchpad, store, category=""):
    worker = FWorker(category=category, env={"store": str(store)})
    launches = 0
    while launch_rocket(launchpad, worker, strm_lvl="ERROR"):
        launches += 1
    return launches


def test_a_split_campaign_learns_by_itself_once_all_has_ended(mocked, tmp_path, monkeypatch):
    monkeypatch.setattr("thermaflow.api.BATCH_MATERIALS", 3)
    campaign = alloy_campaign(tmp_path, "fakes.Troublesome")
    sent = tf.submit(campaign, *mocked, split_above=4)
    assert (sent["workflows"], sent["jobs"]) == (1 + 3 + 1, 4 + 8 * 3 + 3 + 1)
    assert tf.submit(campaign, *mocked, split_above=4)["jobs"] == 0
    assert drain(*mocked) == sent["jobs"] + 2 * sent["workflows"]
    assert_equals_local_run(tmp_path, mocked[1])
    assert tf.submit(campaign, *mocked)["jobs"] == 0


def test_dft_and_cheap_jobs_go_to_their_own_workers(mocked):
    tf.submit(ONE_METAL | {"engine": PretendDft()}, *mocked)
    calculations = 0
    while drain(*mocked, category="__none__"):
        calculations += drain(*mocked, category="dft")
    assert calculations == 3
    assert tf.results(mocked[1])[0]["bulk_modulus"] == pytest.approx(39.5, abs=0.5)


def test_a_family_is_anchored_by_dft_workers_and_shares_its_weights(mocked, tmp_path):
    anchoring = {"dft": PretendDft(), "scope": "family", "cell_atoms": 4, "max_cells": 3}
    campaign = {"materials": ["fcc:Au", "fcc:Cu"], "properties": "bulk_modulus"}
    tf.submit(campaign | {"anchoring": anchoring}, *mocked)
    calculations = 0
    while drain(*mocked, category="__none__"):
        calculations += drain(*mocked, category="dft")
    assert calculations == 3
    local = tf.run(campaign | {"anchoring": anchoring}, tmp_path / "local", workers=1)
    for ours, theirs in zip(tf.results(mocked[1]), tf.results(local.store), strict=True):
        assert (ours["status"], ours["fidelity"]) == ("ok", "anchored")
        assert ours["bulk_modulus"] == pytest.approx(theirs["bulk_modulus"], rel=1e-3)


def test_nequix_reaches_a_worker_without_its_file_or_a_network(
    mocked, shared_data, tmp_path, monkeypatch
):
    monkeypatch.setenv("THERMAFLOW_MODELS", str(shared_data / "potentials"))
    tf.submit({"materials": ["fcc:Al"], "engine": "nequix", "properties": "relaxation"}, *mocked)
    monkeypatch.delenv("THERMAFLOW_MODELS")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.setattr("pooch.retrieve", lambda *_, **__: pytest.fail("it tried a download"))
    monkeypatch.setattr(weights.Nequix, "_received", {})
    assemble.cache_clear()
    assert drain(*mocked) == 1
    [row] = tf.results(mocked[1])
    assert (row["engine"], row["volume_per_atom"]) == ("nequix", pytest.approx(16.2, rel=0.02))


def test_a_worker_with_other_weights_computes_nothing(mocked, monkeypatch):
    tf.submit({"materials": ["fcc:Al"], "properties": "relaxation"}, *mocked)
    monkeypatch.setitem(weights.model_card()["files"], "thermaflow-1.npz", "of a later release")
    drain(*mocked)
    assert [row["status"] for row in tf.results(mocked[1])] == ["pending"]
    [launch] = mocked[0].launches.find()
    assert "not those that the campaign was submitted with" in str(launch["action"])


def test_a_pool_of_any_size_stays_out_of_the_fireworks(mocked, tmp_path, monkeypatch):
    monkeypatch.setattr("thermaflow.storage.parcels.LARGEST_LOAD", 1000)
    monkeypatch.setattr("thermaflow.workflow.learning.rounds.PART", 3)
    tf.submit(alloy_campaign(tmp_path, "emt", KRIGING), *mocked)
    [firework] = mocked[0].fireworks.find()
    assert "lattice" not in str(firework) and "Cu3Ni" not in str(firework)
    drain(*mocked)
    [result] = tf.learning_results(mocked[1])
    assert len(result["observations"]) == tf.status(mocked[1])["materials"]["ok"] == 7


def test_a_campaign_that_release_0_1_left_on_a_launchpad_is_recovered(mocked, tmp_path):
    """make_launchpad.py wrote it with that release, after two jobs and during a third."""
    left = json_util.loads(lzma.decompress((RELEASED / "launchpad1.json.xz").read_bytes()))
    for (database, name), documents in ((key.split("/"), each) for key, each in left.items()):
        mocked[0].connection[database][name].insert_many(documents)
    campaign = {"name": "left", "materials": ["fcc:Al", "fcc:Cu"], "properties": "bulk_modulus"}
    assert tf.status(mocked[1])["materials"]["pending"] == 1
    assert tf.submit(campaign, *mocked)["unfinished"] == 2
    tf.submit(campaign, *mocked, recover=True)
    drain(*mocked)
    assert set(mocked[0].fireworks.distinct("state")) == {"COMPLETED", "ARCHIVED"}
    rows = tf.results(mocked[1])
    assert sorted(row["name"] for row in rows) == ["Al", "Al", "Cu"]  # the old weights' too
    assert all(row["status"] == "ok" and row["bulk_modulus"] > 0 for row in rows)


def test_an_embedded_store_cannot_be_submitted(mocked, tmp_path):
    with pytest.raises(tf.InputError, match="MongoDB store"):
        tf.submit(ONE_METAL, mocked[0], tmp_path / "run")


def test_the_worker_and_queue_templates_load(tmp_path):
    assert "store" in FWorker.from_file(str(TEMPLATES / "worker.yaml")).env
    queue = load_object_from_file(str(TEMPLATES / "slurm.yaml"))
    assert isinstance(queue, QueueAdapterBase)
    script = queue.get_script_str(str(tmp_path))
    assert "#SBATCH --ntasks-per-node=8" in script
    assert "rapidfire" in script


@pytest.fixture
def cluster(mongod, tmp_path):
    """The database of a launchpad and store whose files are in tmp_path."""
    with mongod.client() as client:
        yield client[mongod.write_files(tmp_path)]


def start_worker(folder, number):
    with (folder / f"worker{number}.log").open("a") as log:
        return start(*RAPIDFIRE, cwd=folder, stdout=log, stderr=log)


def run_two_workers(folder):
    workers = [start_worker(folder, number) for number in (1, 2)]
    try:
        assert [worker.wait(400) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()


@pytest.mark.mongodb
@pytest.mark.parametrize(
    "learning",
    [REGRESSION, KRIGING, KRIGING | {"method": "discovery", "predictors": ["composition"]}],
    ids=["regression", "kriging", "discovery"],
)
def test_two_real_workers_give_the_local_results(cluster, tmp_path, learning):
    alloy_campaign(tmp_path, "fakes.Troublesome", learning)
    assert thermaflow_json("submit", "campaign.yaml", *FILES, cwd=tmp_path)["workflows"] == 1
    assert thermaflow_json("submit", "campaign.yaml", *FILES, cwd=tmp_path)["jobs"] == 0
    run_two_workers(tmp_path)
    assert cluster.fireworks.distinct("state") == ["COMPLETED"]
    assert_equals_local_run(tmp_path, tmp_path / "store.yaml")
    assert thermaflow_json("submit", "campaign.yaml", *FILES, cwd=tmp_path)["jobs"] == 0
    if learning is REGRESSION:
        status = thermaflow_json("status", "--store", tmp_path / "store.yaml")
        assert [each["name"] for each in status["problems"]] == ["Cu3Pt"]
        assert cluster.materials.count_documents({"status": "ok", "bulk_modulus": {"$gt": 0}}) == 7
    assert {"material_id_1", "bulk_modulus_1"} <= cluster.materials.index_information().keys()

    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".yaml"]
    assert any(path.name == "FW.json" for path in written)
    assert not [path for path in written if PASSWORD.encode() in path.read_bytes()]
    for name in cluster.list_collection_names():
        assert PASSWORD not in str(list(cluster[name].find()))


@pytest.mark.mongodb
def test_a_killed_worker_and_a_killed_server_lose_nothing(cluster, mongod, tmp_path):
    def finished():
        return {record["key"]: record for record in cluster.records.find({"status": "ok"})}

    def wait_for(count):
        deadline = time.monotonic() + 200
        while len(finished()) < count:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return finished()

    alloy_campaign(tmp_path, "fakes.Slow")
    thermaflow_json("submit", "campaign.yaml", *FILES, cwd=tmp_path)
    workers = [start_worker(tmp_path, number) for number in (1, 2)]
    try:
        wait_for(5)
        workers[0].kill()
        workers[0].wait()
        # If it died with the lock, the other would wait five minutes. That case follows below.
        cluster.workflows.update_many({}, {"$unset": {"locked": True}})
        wait_for(10)
        completed = [f["name"] for f in cluster.fireworks.find({"state": "COMPLETED"})]
        mongod.kill()
        mongod.start()
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    survivors = finished()
    assert len(survivors) >= len(completed)
    cluster.workflows.update_many({}, {"$set": {"locked": True}})  # as a kill can leave it
    assert thermaflow_json("submit", "campaign.yaml", *FILES, cwd=tmp_path)["unfinished"] > 0
    thermaflow_json("submit", "campaign.yaml", *FILES, "--recover", cwd=tmp_path)
    run_two_workers(tmp_path)
    assert survivors.items() <= finished().items()
    assert_equals_local_run(tmp_path, tmp_path / "store.yaml")


@pytest.mark.mongodb
def test_a_badly_set_up_worker_stops_and_spoils_nothing(cluster, mongod, tmp_path):
    tf.submit(ONE_METAL, tmp_path / "launchpad.yaml", tmp_path / "store.yaml")
    good = (tmp_path / "store.yaml").read_text()
    for name, text in [
        ("down", good.replace(str(mongod.port), str(free_port()))),
        ("other", good.replace(cluster.name, "other")),
        ("denied", good.replace(PASSWORD, f"{PASSWORD}x")),
    ]:
        (tmp_path / f"{name}.yaml").write_text(text)
    for config, advice in [
        ("absent.yaml", "no shared store"),
        ("down.yaml", "Check that the server is running"),
        ("other.yaml", "is not the campaign's"),
        ("denied.yaml", "refused the login"),
        ("store.yaml", None),
    ]:
        env = {"JOBFLOW_CONFIG_FILE": str(tmp_path / config)}
        done = call("rlaunch", "-l", "launchpad.yaml", "rapidfire", cwd=tmp_path, env=env)
        assert PASSWORD not in done.stdout + done.stderr
        if advice is not None:
            assert (done.returncode, advice in done.stderr) == (1, True), done.stderr
            assert sorted(cluster.fireworks.distinct("state")) == ["READY", "WAITING"]
    assert cluster.materials.find_one()["bulk_modulus"] > 0


@pytest.mark.mongodb
@pytest.mark.parametrize("reserving", [[], ["-r"]])
def test_qlaunch_runs_the_slurm_template(cluster, tmp_path, reserving):
    """With an sbatch that runs the script at once."""
    tf.submit(ONE_METAL, tmp_path / "launchpad.yaml", tmp_path / "store.yaml")
    (tmp_path / ".thermaflow").symlink_to(tmp_path)
    (tmp_path / "sbatch").write_text(
        '#!/bin/sh\nSLURM_CPUS_ON_NODE=1 bash "$1" >queue.log 2>&1\necho Submitted batch job 1\n'
    )
    (tmp_path / "sbatch").chmod(0o755)
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{BIN}:{os.environ['PATH']}"}
    files = [
        "-l",
        "launchpad.yaml",
        "-w",
        TEMPLATES / "worker.yaml",
        "-q",
        TEMPLATES / "slurm.yaml",
    ]
    (tmp_path / "worker.yaml").write_text((TEMPLATES / "worker.yaml").read_text())
    call("qlaunch", *reserving, *files, "singleshot", cwd=tmp_path, env=env)
    assert cluster.fireworks.distinct("state") == ["COMPLETED"], (
        tmp_path / "queue.log"
    ).read_text()


def test_an_unreachable_database_is_reported_without_its_password(tmp_path):
    uri = f"mongodb://u:{PASSWORD}@127.0.0.1:{free_port()}/db"
    store = {"type": "MongoStore", "uri": uri, "database": "db", "collection_name": "jobs"}
    done = call(
        "thermaflow", "status", "--store", write_yaml(tmp_path / "s.yaml", {"docs_store": store})
    )
    assert done.returncode == 1
    assert "cannot reach the MongoDB database db at 127.0.0.1" in done.stderr
    assert PASSWORD not in done.stderr
