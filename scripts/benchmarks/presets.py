"""CPU seconds of the presets at three temperatures, beside another version's default.

    python scripts/benchmarks/presets.py [--against OTHER/src] [--crystals N]
    scripts/without_avx512 python scripts/benchmarks/presets.py --crystals 3

Each is one whole command over all the crystals, on one core and an empty store. A small run first
compiles the kernels.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

CRYSTALS = (
    *("diamond:Si", "rocksalt:NaCl", "half-heusler:ZrNiSn", "zincblende:ZnTe", "rocksalt:MgO"),
    *("rocksalt:PbTe", "wurtzite:AlN", "fluorite:CaF2", "fcc:Al", "zincblende:GaAs"),
)
ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
SMALL = {"sampling": {"supercell": 64, "error_target": None}, "mesh": 7}


def timed(materials: tuple[str, ...], settings: dict, source: Path | None) -> tuple[float, list]:
    command = Path(sys.executable).with_name("thermaflow")
    campaign = {"materials": materials, "properties": ["conductivity"]}
    campaign["settings"] = {"conductivity": settings}
    environment = os.environ | ONE_CORE | ({"PYTHONPATH": str(source.resolve())} if source else {})
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": environment, "capture_output": True}
        Path(folder, "campaign.yaml").write_text(json.dumps(campaign))
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([command, "run", "campaign.yaml", "--out", ".", "--workers", "1"], **options)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        listed = subprocess.run([command, "results", ".", "--json"], check=True, **options)
    return seconds, json.loads(listed.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="the src folder of the other version")
    parser.add_argument("--crystals", type=int, default=len(CRYSTALS))
    args = parser.parse_args()
    cases = {"default": ({}, None), "quick": ({"preset": "quick"}, None)}
    if args.against:
        cases["the other's default"] = {}, args.against
    for source in {None, args.against}:
        timed(CRYSTALS[:1], SMALL, source)
    for name, case in cases.items():
        seconds, rows = timed(CRYSTALS[: args.crystals], *case)
        counts = ", ".join(f"{r['name']} {r.get('configurations', r['status'])}" for r in rows)
        print(f"{name}: {seconds:.1f} s; configurations: {counts}", flush=True)


if __name__ == "__main__":
    main()
