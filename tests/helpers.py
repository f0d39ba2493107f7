import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from ase.build import bulk
from jobflow import JobStore
from jobflow.core.flow import get_flow
from maggma.stores import MemoryStore
from monty.json import MontyDecoder, jsanitize

BIN = Path(sys.executable).parent
ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parent), "OMP_NUM_THREADS": "1"}
METALS = ["Al", "Cu", "Ni", "Pd", "Pt", "Ag", "Au"]


def start(program, *words, env=None, **options):
    command = [str(BIN / program), *map(str, words)]
    return subprocess.Popen(command, env=os.environ | ENVIRONMENT | (env or {}), **options)


def call(program, *words, **options):
    process = start(
        program, *words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def thermaflow_json(*words, **options):
    done = call("thermaflow", *words, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def write_yaml(path, content):
    path.write_text(json.dumps(content))
    return path


def alloy(first, second):
    """The ordered fcc alloy first₃second."""
    atoms = bulk(first, "fcc", a=3.9, cubic=True)
    atoms[0].symbol = second
    return atoms


def run_apart(flow, home=None):
    """As jobflow-remote does: arguments are resolved at home, and each job has an empty store.

    Gives the store at home, to which each job's one document and its blobs have gone.
    """

    def new_store():
        store = JobStore(MemoryStore(), {"data": MemoryStore()})
        store.connect()
        return store

    def shipped(value):
        return MontyDecoder().decode(json.dumps(jsanitize(value, strict=True, enum_values=True)))

    home = home or new_store()
    for job, _ in get_flow(flow).iterflow():
        job, away = (
            shipped(job.resolve_args(home) if job.config.resolve_references else job),
            new_store(),
        )
        response = job.run(away)
        home.docs_store.update(list(away.docs_store.query({}, {"_id": 0})), key=["uuid", "index"])
        for blob in away.additional_stores["data"].query({}, {"_id": 0}):
            home.additional_stores["data"].update(blob, key="blob_uuid")
        if response.replace:
            run_apart(shipped(response.replace), home)
    return home


def assert_same(first, second):
    """Equal, apart from the last digits that another BLAS thread count can move, and from when
    it was computed and for whom."""
    if hasattr(first, "keys"):
        assert set(first.keys()) == set(second.keys())
        for key in set(first.keys()) - {"completed_at", "requested_at", "seconds", "filing"}:
            assert_same(first[key], second[key])
    elif isinstance(first, list):
        for one, other in zip(first, second, strict=True):
            assert_same(one, other)
    else:
        assert first == (pytest.approx(second, 1e-9, 1e-9) if isinstance(first, float) else second)
