"""Jobs that write files and start programs."""

import signal
import subprocess
import sys

import psutil
import pytest
from fakes import add, outlast, stop_everything
from helpers import is_alive, start, wait_until
from jobflow import Flow, JobStore
from maggma.stores import MemoryStore

import thermaflow as tf

COMPUTE = ["compute", "fcc:Al", "--properties", "relaxation", "--engine", "fakes.StartsPrograms"]


def test_a_file_based_calculator_works_on_two_workers(tmp_path):
    campaign = {"materials": ["fcc:Al", "fcc:Cu", "fcc:Ni", "fcc:Pt"], "properties": "relaxation"}
    rows = tf.run(campaign | {"engine": "fakes.ThroughFiles"}, tmp_path, workers=2).rows
    assert [row["status"] for row in rows] == ["ok"] * 4
    folders = sorted(path.parent.name for path in tmp_path.glob("jobs/*/cell.txt"))
    assert [name[:13] for name in folders] == [f"{row['name']}-relaxation" for row in rows]


@pytest.mark.parametrize("blow", ["Ctrl-C", "the runner is killed", "the worker is killed"])
def test_no_program_outlives_its_run(tmp_path, blow):
    run = start("thermaflow", *COMPUTE, "--workers", 1, cwd=tmp_path, stderr=subprocess.DEVNULL)
    [file] = wait_until(lambda: list(tmp_path.rglob("pids")))
    worker, *programs = (psutil.Process(int(pid)) for pid in file.read_text().split())
    assert [is_alive(each) for each in programs] == [True] * 3
    if blow == "the worker is killed":
        worker.kill()
    else:
        run.send_signal(signal.SIGINT if blow == "Ctrl-C" else signal.SIGKILL)
    run.wait()
    wait_until(lambda: not any(map(is_alive, [worker, *programs])), seconds=10)


def test_a_killed_fireworks_worker_takes_its_dft_program_with_it():
    script = (
        "import subprocess; from thermaflow.runners.programs import guarding_children\n"
        "with guarding_children():\n"
        "    program = subprocess.Popen(['sleep', '300'], start_new_session=True)\n"
        "    print(program.pid, flush=True); program.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as worker:
        program = psutil.Process(int(worker.stdout.readline()))
        worker.kill()
    wait_until(lambda: not is_alive(program), seconds=10)


def test_after_stop_jobflow_no_job_starts(tmp_path):
    store, log = JobStore(MemoryStore()), tmp_path / "log"
    stopper, running = stop_everything(str(log)), outlast(str(log))
    later = [add(running.output), add(stopper.output)]
    assert tf.run_flow(Flow([stopper, running, *later]), store, workers=2, folder=tmp_path) == []
    assert store.count() == 2
    assert not (tmp_path / "jobs").exists()
