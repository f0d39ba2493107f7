"""Time `thermaflow kappa`, as a whole command, beside phono3py on the same cores.

phono3py runs single-mode, with tetrahedra and isotopes, on a sample of grid points; its time is
scaled to all of them and leaves out its imports and file reading. Both get the same constants:
TDEP's fits for ZrNiSn and MgO, and springs for the larger cells. A run takes about six minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from phonopy.phonon.grid import get_ir_grid_points

from thermaflow.formats.tdep import write_force_constants
from thermaflow.physics.phonons.conductivity import default_mesh

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from solver import model_crystals  # noqa: E402
from solver.peer import phono3py_with  # noqa: E402
from solver.references import reference_constants  # noqa: E402

TEMPERATURES = [300, 500, 700]
FULL_SUM = ["--solver", "rta", "--tolerance", "0"]
# How to get the constants, and how many grid points phono3py runs.
CASES = {
    "ZrNiSn": (lambda data: reference_constants(data, "ZrNiSn"), 10),
    "MgO": (lambda data: reference_constants(data, "MgO"), 10),
    "wurtzite": (lambda _: model_crystals.hexagonal(), 6),
    "corundum": (lambda _: model_crystals.ten_atoms(), 4),
    "perovskite": (lambda _: model_crystals.twenty_atoms(), 3),
}


def run_command(folder, mesh, options, threads):
    command = [Path(sys.executable).with_name("thermaflow"), "kappa", folder, "--json", *options]
    command += ["--mesh", *map(str, mesh)]
    settings = {"NUMBA_NUM_THREADS": str(threads), "NUMBA_CACHE_DIR": str(folder.parent / "cache")}
    # A child's peak memory includes its parent's at the fork, so a small parent does the measuring.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True);"
        "use = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - start, use.ru_utime + use.ru_stime, use.ru_maxrss)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", measure, *command], env=os.environ | settings
    )
    *result, usage = output.splitlines()
    wall, cpu, kilobytes = map(float, usage.split())
    kappa = np.array(json.loads(b"".join(result))["kappa"])
    return SimpleNamespace(wall=wall, cpu=cpu, gigabytes=kilobytes / 1e6, kappa=kappa)


def time_phono3py(constants, mesh, count):
    peer = phono3py_with(constants, mesh)
    points = peer.grid.grg2bzg[get_ir_grid_points(peer.grid)[0]]

    def timed(chosen):
        start = np.array([time.perf_counter(), time.process_time()])
        peer.run_thermal_conductivity(
            temperatures=TEMPERATURES, is_isotope=True, grid_points=chosen
        )
        return np.array([time.perf_counter(), time.process_time()]) - start

    # Γ has few triplets, so it measures the set-up: first with the phonons, then without.
    set_up, each_call = timed(points[:1]), timed(points[:1])
    sample = timed(np.random.default_rng(0).choice(points, count, replace=False))
    wall, cpu = set_up + (sample - each_call) / count * (len(points) - 1)
    return SimpleNamespace(wall=wall, cpu=cpu)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu, if busy")
    args = parser.parse_args()
    threads = os.cpu_count()

    def seconds(run):
        return getattr(run, args.clock)

    header = ["Crystal", "Atoms", "Mesh", "phono3py, s", "Full sum, single-mode, s"]
    header += [f"Speed-up of {threads} cores over 1", "Default, iterative, s"]
    row(*header)
    row(*["---"] * len(header))
    notes = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.cases:
            build, count = CASES[name]
            constants, folder = build(args.data), Path(scratch) / name
            write_force_constants(folder, constants)
            mesh = default_mesh(constants.cell)
            if not notes:
                cold, warm = (run_command(folder, [15] * 3, [], threads) for _ in range(2))
                notes.append(f"Compilation, once: {seconds(cold) - seconds(warm):.0f} s.")
            peer = seconds(time_phono3py(constants, mesh, count))
            full, single, default = (
                run_command(folder, mesh, *run)
                for run in ((FULL_SUM, threads), (FULL_SUM, 1), ([], threads))
            )
            row(
                name,
                len(constants.cell.numbers),
                "×".join(map(str, mesh)),
                f"{peer:,.0f}",
                f"{seconds(full):.1f} ({peer / seconds(full):,.0f}×)",
                f"{single.wall / full.wall:.2f}",
                f"{seconds(default):.1f} ({peer / seconds(default):,.0f}×)",
            )
            if name == "ZrNiSn":
                whole = run_command(folder, mesh, ["--tolerance", "0"], threads)
                notes.append(
                    f"For ZrNiSn the default takes {default.gigabytes:.2f} GB and is within"
                    f" {np.abs(default.kappa / whole.kappa - 1).max():.2%} of the full iterative"
                    f" solution, which takes {seconds(whole):.1f} s and {whole.gigabytes:.1f} GB."
                )
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
