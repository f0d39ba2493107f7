"""What the workflow itself costs on the embedded store: per job, to resume, and to start.

python scripts/benchmarks/workflow.py
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ase.build import bulk

THERMAFLOW = str(Path(sys.executable).with_name("thermaflow"))

# A property that computes nothing, so that all of its time is overhead.
IDLE_PROPERTY = """
from dataclasses import dataclass
from thermaflow.properties.base import PropertyMaker, Result

@dataclass(kw_only=True)
class IdleMaker(PropertyMaker):
    kind = "idle"

    def compute(self, context):
        return Result({"answer": 0.0})
"""


def overhead(jobs: int) -> None:
    """Plan, run and store `jobs` property jobs on one worker, and print the cost of each."""
    import psutil
    from idle import IdleMaker

    import thermaflow
    from thermaflow.material import Material, to_plain

    maker = IdleMaker(engine="emt")
    materials = [Material(str(n), to_plain(bulk("Cu", a=3.5 + n * 1e-5))) for n in range(jobs)]
    campaign = thermaflow.Campaign("idle", maker.engine, (maker,), tuple(materials))
    moments, worker_memory = {}, []

    def progress(done: int, total: int) -> None:
        moments.setdefault(done, time.perf_counter())
        if done == total:
            worker_memory.extend(p.memory_info().rss for p in psutil.Process().children())

    started = time.perf_counter()
    assert len(thermaflow.run(campaign, f"run{jobs}", workers=1, on_progress=progress).rows) == jobs
    first = sorted(moments)[1]
    start_up = moments[first] - moments[0]  # the worker's imports, paid once
    each = (time.perf_counter() - started - start_up) / (jobs - first)
    runner = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"| {jobs:,} | {each * 1e3:.1f} ms | {start_up:.1f} s | {runner:.0f} MB "
        f"| {max(worker_memory) / 1e6:.0f} MB |"
    )


def write_campaign(folder: Path, compounds: int) -> Path:
    """Distinct ordered alloys as CIF files, for EMT."""
    metals = ["Al", "Cu", "Ni", "Pd", "Pt", "Ag", "Au"]
    (folder / "cells").mkdir(parents=True)
    for number in range(compounds):
        atoms = bulk(metals[number % 7], "fcc", a=3.8 + number * 1e-4, cubic=True)
        atoms[0].symbol = metals[number // 7 % 7]
        atoms.write(folder / "cells" / f"alloy{number}.cif")
    campaign = {
        "materials": ["cells"],
        "engine": "emt",
        "properties": ["bulk_modulus", "cohesive_energy"],
        "learning": [{"target": "bulk_modulus", "predictors": ["cohesive_energy"]}],
    }
    (folder / "campaign.yaml").write_text(json.dumps(campaign))
    return folder / "campaign.yaml"


def seconds(*words: object, folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run([THERMAFLOW, *map(str, words)], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory(dir=".") as name:  # not /tmp, which may be in memory
        folder = Path(name).resolve()
        (folder / "idle.py").write_text(IDLE_PROPERTY)
        print("| Jobs | Overhead per job | Worker start | Runner memory | Worker memory |")
        print("|---|---|---|---|---|", flush=True)
        for jobs in (100, 1_000, 10_000):
            code = f"import runpy; runpy.run_path({__file__!r})['overhead']({jobs})"
            subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)

        campaign = write_campaign(folder, 1_000)
        print("\n| Command, on 1,000 compounds with EMT | Time |\n|---|---|")
        for label, words in {
            "`run`, 3,008 jobs": ["run", campaign, "--out", "out"],
            "`run` again, with nothing missing": ["run", campaign, "--out", "out"],
            "`status`": ["status", "out"],
            "`results --csv`": ["results", "out", "--csv"],
            "`--help`": ["--help"],
        }.items():
            print(f"| {label} | {seconds(*words, folder=folder):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
