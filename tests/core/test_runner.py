import csv
import io
import random
import signal
import subprocess
import time

import psutil
import pytest
from fakes import PretendDft, add, append_to, count_down, fail, thread_count
from helpers import METALS, alloy, assert_same, call, start, thermaflow_json, write_yaml
from jobflow import Flow, JobOrder, JobStore
from maggma.stores import MemoryStore

import thermaflow as tf

PROPERTIES = ["bulk_modulus", "cohesive_energy", "elasticity"]


def test_any_jobflow_flow_runs_with_replacements_order_and_failures(tmp_path):
    store, log = JobStore(MemoryStore()), str(tmp_path / "log")
    deep, broken = count_down(30), fail()
    total, orphan = add(deep.output, 1), add(broken.output)
    ordered = Flow([append_to(log, "a", 0.3), append_to(log, "b")], order=JobOrder.LINEAR)
    lost = tf.run_flow(Flow([total, deep, broken, orphan, ordered]), store, workers=2)
    assert store.get_output(total.uuid) == 101
    assert [each.reason for each in lost] == ["ValueError: as planned"]
    assert store.count({"uuid": orphan.uuid}) == 0
    assert (tmp_path / "log").read_text() == "ab"


def test_a_rerun_computes_only_what_is_missing(tmp_path):
    campaign = {"materials": ["fcc:Al", "fcc:Cu"], "engine": "emt", "properties": PROPERTIES}
    first = tf.run(campaign, tmp_path)
    assert first.jobs_run == 2 * 5
    again = tf.run(campaign, tmp_path)
    assert (again.jobs_run, again.rows) == (0, first.rows)
    # The atoms of Al and Cu are known.
    assert tf.run(campaign | {"materials": [alloy("Cu", "Al")]}, tmp_path).jobs_run == 4
    changed = tf.run(campaign | {"settings": {"bulk_modulus": {"volume_strain": 0.01}}}, tmp_path)
    assert changed.jobs_run == 2
    assert changed.rows[0]["bulk_modulus"] != first.rows[0]["bulk_modulus"]
    assert tf.run(campaign, tmp_path).rows == first.rows


def test_a_property_can_be_kept_to_some_materials_and_a_dry_run_writes_nothing(tmp_path):
    campaign = {"materials": ["fcc:Al", "fcc:Cu"], "engine": "emt", "properties": PROPERTIES}
    campaign["settings"] = {"elasticity": {"only": ["Cu"]}}
    planned = tf.dry_run(campaign, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    steps = {each["step"]: (each["jobs"], each["after"]) for each in planned["steps"]}
    assert steps["elasticity"] == (1, ["relaxation"])
    assert steps["cohesive_energy"] == (2, ["isolated_atom", "relaxation"])
    done = tf.run(campaign, tmp_path / "out")
    assert done.jobs_run == planned["jobs"]
    assert ["shear_modulus" in row for row in done.rows] == [False, True]
    assert tf.dry_run(campaign, tmp_path / "out")["jobs"] == 0


def test_ctrl_c_stops_the_workers_and_says_how_to_resume(tmp_path):
    words = ["compute", *(f"hcp:{metal}" for metal in METALS), "--properties", "elasticity"]
    process = start(
        "thermaflow",
        *words,
        "--engine",
        "fakes.Slow",
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    )
    while not finished_records(tmp_path / "compute.thermaflow"):
        assert process.poll() is None
        time.sleep(0.02)
    workers = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    message = process.communicate()[1]
    assert "Run the same command to resume" in message
    assert "Traceback" not in message
    assert workers
    assert not any(worker.is_running() for worker in workers)


def test_a_calculators_file_is_found_beside_the_campaign_and_counts_by_content(tmp_path):
    engine = {"calculator": "fakes.emt_from_file", "arguments": {"options": "emt.json"}}
    campaign = {"materials": ["fcc:Cu"], "engine": engine, "properties": ["relaxation"]}
    energies = []
    for cutoff in (False, True):
        write_yaml(tmp_path / "emt.json", {"asap_cutoff": cutoff})
        [row] = tf.run(write_yaml(tmp_path / "c.yaml", campaign), tmp_path / "out").rows
        energies.append(row["energy_per_atom"])
    assert energies[0] != pytest.approx(energies[1], abs=1e-4)


def test_jobs_that_wait_for_each_other_are_named(tmp_path):
    first = add(1)
    second = add(first.output)
    flow = Flow([first, second])
    first.function_args = (second.output,)
    with pytest.raises(tf.InputError, match="'add', 'add' wait for each other"):
        tf.run_flow(flow, tf.open_store(tmp_path).job_store)


def test_files_parsed_on_all_cores_give_the_same_materials_and_errors(tmp_path, monkeypatch):
    for metal in METALS:
        alloy(metal, "Au").write(tmp_path / f"{metal}.cif")
    campaign = {"materials": [tmp_path], "engine": "emt", "properties": "relaxation"}
    alone = tf.Campaign.from_dict(campaign).materials
    monkeypatch.setattr("thermaflow.structures.reader.PARALLEL_FILES", 1)
    monkeypatch.setattr("thermaflow.structures.reader.BATCH", 2)
    assert tf.Campaign.from_dict(campaign).materials == alone
    (tmp_path / "Cu.cif").write_text("")
    with pytest.raises(tf.InputError, match=r"Cu\.cif: the file is empty"):
        tf.Campaign.from_dict(campaign)


def test_polymorphs_and_engines_keep_their_own_rows(tmp_path):
    campaign = {"materials": ["fcc:Cu", "bcc:Cu"], "properties": ["cohesive_energy"]}
    tf.run(campaign | {"engine": "emt"}, tmp_path, workers=1)
    tf.run(campaign | {"engine": PretendDft(arguments={"asap_cutoff": True})}, tmp_path, workers=1)
    table = tf.results_table(tmp_path, {"name": "Cu"})
    assert len(table) == table["cohesive_energy"].nunique() == 4


def test_each_kind_of_trouble_gets_a_status_and_a_reason(tmp_path, monkeypatch):
    campaign = {
        "materials": ["fcc:Al", "fcc:Pt", "fcc:Pd", "fcc:Au", "fcc:Ag", "bcc:Cu"],
        "engine": "fakes.Troublesome",
        "properties": PROPERTIES,
        "settings": {"relaxation": {"max_steps": 40}},
    }
    rows = {row["name"]: row for row in tf.run(campaign, tmp_path).rows}
    for name, status, reason in [
        ("Pt", "failed", "relaxation: RuntimeError: no platinum today"),
        ("Pd", "unconverged", "relaxation: not converged after 40 steps"),
        ("Au", "failed", "non-finite"),
        ("Ag", "failed", "relaxation: its process was killed by SIGKILL"),
    ]:
        assert rows[name]["status"] == status
        assert reason in rows[name]["reason"]
        assert rows[name]["bulk_modulus"] is rows[name]["volume_per_atom"] is None
    assert (rows["Al"]["status"], rows["Cu"]["status"]) == ("ok", "unstable")
    assert rows["Cu"]["bulk_modulus"] > 0
    assert rows["Cu"]["shear_modulus"] is None
    status = tf.status(tmp_path)
    assert status["materials"] == {
        "total": 6, "ok": 1, "failed": 3, "unconverged": 1, "unstable": 1, "pending": 0
    }  # fmt: skip
    assert [each["name"] for each in status["problems"]] == ["Ag", "Au", "Cu", "Pd", "Pt"]

    monkeypatch.setenv("TROUBLE_OVER", str(tmp_path))
    statuses = [row["status"] for row in tf.run(campaign, tmp_path).rows]
    assert statuses == ["ok", "failed", "unconverged", "failed", "ok", "unstable"]
    statuses = [row["status"] for row in tf.run(campaign, tmp_path, retry_failed=True).rows]
    assert statuses == ["ok"] * 5 + ["unstable"]


def finished_records(folder):
    if not (folder / "store.sqlite").exists():
        return {}
    store = tf.open_store(folder, create=False)
    records = {record["key"]: record for record in store.find("records", {"status": "ok"})}
    store.job_store.close()
    return records


def test_kills_at_random_moments_lose_nothing(tmp_path):
    (tmp_path / "cells").mkdir()
    for first, second in zip(METALS * 2, METALS[1:] + METALS[:1] + METALS[::-1], strict=True):
        alloy(first, second).write(tmp_path / "cells" / f"{first}{second}.vasp", sort=True)
    campaign = {"materials": ["cells"], "engine": "fakes.Slow", "properties": PROPERTIES}
    file, out = write_yaml(tmp_path / "c.yaml", campaign), tmp_path / "killed"
    rng, known = random.Random(0), {}
    for _ in range(3):
        process = start("thermaflow", "run", file, "--out", out, stdout=subprocess.DEVNULL)
        while len(finished_records(out)) < len(known) + 4 and process.poll() is None:
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        survivors = finished_records(out)
        assert known.items() <= survivors.items()
        known = survivors
    assert tf.status(out)["materials"]["pending"] > 0
    resumed = thermaflow_json("run", file, "--out", out)
    assert known.items() <= finished_records(out).items()  # their timings show no recomputation
    assert_same(resumed, thermaflow_json("run", file, "--out", tmp_path / "undisturbed"))


def test_commands_from_compute_to_csv(tmp_path):
    alloy("Cu", "Au").write(tmp_path / "=SUM(A1).$x.cif")
    options = ["--properties", "bulk_modulus", "--engine", "emt", "--out", "out"]
    rows = thermaflow_json("compute", "=SUM(A1).$x.cif", "fcc:Al", *options, cwd=tmp_path)
    assert [row["name"] for row in rows] == ["=SUM(A1).$x", "Al"]
    out = tmp_path / "out"
    query = '{"bulk_modulus": {"$gt": 100}, "elements": "Au"}'
    assert thermaflow_json("results", out, "--query", query) == rows[:1]
    table = list(csv.DictReader(io.StringIO(call("thermaflow", "results", out, "--csv").stdout)))
    assert table[0]["name"] == "'=SUM(A1).$x"
    assert float(table[1]["bulk_modulus"]) == rows[1]["bulk_modulus"]
    assert thermaflow_json("status", "--store", out / "store.sqlite")["materials"]["ok"] == 2
    assert "B (GPa)" in call("thermaflow", "results", out).stdout


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("compute fcc:Pt --properties bulk_modulus --engine fakes.Troublesome", 1, "no platinum"),
        ("compute fcc:Al --properties bulk_modulus --engine no.such.Thing", 2, "cannot import"),
        ("results nowhere", 2, "no results at nowhere"),
        ("results nowhere --query {a:1}", 2, "not JSON"),
    ],
)
def test_exit_status(tmp_path, words, code, message):
    done = call("thermaflow", *words.split(), cwd=tmp_path)
    assert done.returncode == code
    assert message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_cores_are_shared_and_never_oversubscribed():
    from joblib import cpu_count

    store, alone, crowd = JobStore(MemoryStore()), thread_count(), [thread_count(), thread_count()]
    tf.run_flow(alone, store, workers=2)
    tf.run_flow(Flow(crowd), store, workers=2)
    assert store.get_output(alone.uuid) == min(2, cpu_count())
    assert [store.get_output(each.uuid) for each in crowd] == [1, 1]
