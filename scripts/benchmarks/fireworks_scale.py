"""Time per launch on FireWorks, for a small campaign and a large one. Needs mongod on PATH.

python scripts/benchmarks/fireworks_scale.py [COMPOUNDS ...]
"""

import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from workflow import seconds, write_campaign

import thermaflow

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from helpers import start
from mongo import Server

WORKERS = 2


def measure(server: Server, folder: Path, compounds: int) -> str:
    campaign = write_campaign(folder, compounds)
    database = server.client()[server.write_files(folder)]
    files = ["--launchpad", "launchpad.yaml", "--store", "store.yaml"]
    submitting = seconds("submit", campaign, *files, folder=folder)
    command = ["-l", "launchpad.yaml", "-w", "worker.yaml", "rapidfire", "--sleep", "1"]
    started = time.perf_counter()
    options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for worker in [start("rlaunch", *command, **options) for _ in range(WORKERS)]:
        worker.wait()
    running = time.perf_counter() - started

    assert database.fireworks.distinct("state") == ["COMPLETED"]
    assert thermaflow.status(folder / "store.yaml")["materials"]["ok"] == compounds
    assert thermaflow.learning_results(folder / "store.yaml")[0]["status"] == "ok"
    # From the tenth launch to the last, so that the workers' imports do not pad the small case.
    starts = sorted(datetime.fromisoformat(t) for t in database.launches.distinct("time_start"))
    each = (starts[-1] - starts[9]).total_seconds() * WORKERS / (len(starts) - 10)
    return (
        f"| {compounds:,} | {database.workflows.count_documents({})} | {len(starts):,} "
        f"| {submitting:.1f} s | {running:.0f} s | {each * 1e3:.0f} ms |"
    )


def main() -> None:
    print("| Compounds | Workflows | Launches | Submit | Run | Time per launch |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "db").mkdir()
        server = Server(Path(name) / "db")
        try:
            for compounds in map(int, sys.argv[1:] or [50, 2000]):
                print(measure(server, Path(name) / str(compounds), compounds), flush=True)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
