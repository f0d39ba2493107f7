"""Screen 2,000 of Phonix's crystals for a low conductivity, with a model that has seen none.

python scripts/benchmarks/screen.py [--budget 30] [--confirm 2] [--workers 1]

It resumes, and a larger budget carries on.
"""

import argparse
import csv
import gzip
import io
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import ase.io
import numpy as np

import thermaflow as tf
from thermaflow.physics.tdep.settings import PRESETS
from thermaflow.structures.inputs import as_material

CRYSTALS, LEADERS, LOWEST_SHARE = 2000, 30, 0.05
REFERENCE_DATA = Path(os.environ.get("THERMAFLOW_REFERENCE_DATA", "../shared/data"))
FIT = Path(__file__).parents[1] / "predictors" / "fit.py"
# Phonix has three-phonon conductivities at the 0 K lattice, so both stages take that footing.
FOOTING = {"preset": "three_phonon", "temperatures": [300]}
QUICK = {"sampling": PRESETS["three_phonon"] | PRESETS["quick"]}


def screen(data: Path, out: Path, budget: int, confirm: int, workers: int) -> None:
    with (data / "dft_references/phonix_kappa_300K.csv").open(encoding="utf-8") as file:
        kappa = {row["mp_id"]: float(row["kappa_300K"]) for row in csv.DictReader(file)}
    pool = np.random.default_rng(0).permutation(list(kappa))[:CRYSTALS].tolist()
    models = out / "models"
    if not (models / "conductivity.npz").exists():
        models.mkdir(parents=True, exist_ok=True)
        (listed := out / "pool.txt").write_text("\n".join(pool), "utf-8")
        command = [sys.executable, FIT, "conductivity", "--without", listed, "--out", models]
        subprocess.run(command, check=True)
    text = gzip.decompress((data / "crystals/materials_project.extxyz.gz").read_bytes()).decode()
    crystals = {each.info["mp_id"]: each for each in ase.io.read(io.StringIO(text), ":", "extxyz")}

    step = {"method": "discovery", "target": "kappa_300K", "quick": QUICK, "batch": 5}
    campaign = {
        "name": "screen",
        "materials": [as_material(crystals[name], name) for name in pool],
        "properties": ["estimates", "conductivity"],
        "settings": {
            "relaxation": {"force_tolerance": 0.01, "stress_tolerance": 0.05},
            "estimates": {"models": str(models.resolve())},
            "conductivity": FOOTING,
        },
        "learning": [step | {"budget": budget, "confirm": confirm, "shortlist": LEADERS}],
    }
    started, before = time.perf_counter(), _cpu_seconds()
    run = tf.run(campaign, out, workers=workers)
    wall, cpu = time.perf_counter() - started, _cpu_seconds() - before

    [found], limit = run.learning, np.quantile(list(kappa.values()), LOWEST_SHARE)
    formulas = {row["name"]: row["formula"] for row in run.rows}
    print("| Crystal | Estimate | Screen | Source | Phonix |\n|---|--:|--:|---|--:|")
    for each in found["shortlist"]:
        name, numbers = each["name"], f"{each['estimate']:.2f} | {each['value']:.2f}"
        print(f"| {formulas[name]}, {name} | {numbers} | {each['source']} | {kappa[name]:.2f} |")
    estimated = (row for row in run.rows if row.get("estimated_kappa"))
    by_estimate = sorted(estimated, key=lambda row: row["estimated_kappa"])[:LEADERS]
    for title, leaders in (("screen", found["shortlist"]), ("estimates alone", by_estimate)):
        hits = sum(kappa[each["name"]] <= limit for each in leaders)
        print(f"The {title}: {hits} of {len(leaders)} leaders are at or below {limit:.3f} W/(m K).")
    print(f"The pool has {sum(kappa[name] <= limit for name in pool)} such crystals.")
    own, worker = (usage.ru_maxrss / 1e6 for usage in _usages())
    print(f"{run.jobs_run} jobs took {cpu / 60:.1f} core-minutes and {wall / 60:.1f} minutes.")
    print(f"Peak memory: {own:.2f} GB, and {worker:.2f} GB for the largest worker.")


def _usages() -> list[resource.struct_rusage]:
    return [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]


def _cpu_seconds() -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in _usages())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=REFERENCE_DATA)
    parser.add_argument("--out", type=Path, default=Path("screen.thermaflow"))
    parser.add_argument("--budget", type=int, default=30)
    parser.add_argument("--confirm", type=int, default=2)
    parser.add_argument("--workers", type=int, default=1)
    screen(**vars(parser.parse_args()))
