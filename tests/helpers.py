import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from ase.build import bulk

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


def assert_same(first, second):
    """Equal, apart from the last digits that another BLAS thread count can move."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_same(first[key], second[key])
    elif isinstance(first, list):
        for one, other in zip(first, second, strict=True):
            assert_same(one, other)
    else:
        assert first == (pytest.approx(second, 1e-9, 1e-9) if isinstance(first, float) else second)
