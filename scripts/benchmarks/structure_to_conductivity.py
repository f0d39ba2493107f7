"""Time a half-Heusler from its name to its conductivity at 35³, beside the stock tools.

thermaflow is timed as a whole command on an empty store: start-up, relaxation, forces, fit, error
estimate and iterative solution. The peers do less: SevenNetCalculator on the paper's 50 cells of
81 atoms, symfc, and single-mode phono3py, without imports or relaxation. The calculator is timed
on a few cells and phono3py on a few grid points, and both are scaled up.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

MESH = 35
TIMED_CELLS, TIMED_GRID_POINTS = 3, 6


def run_thermaflow(folder, material, preset):
    """Wall and CPU seconds, and the row."""
    settings = {"conductivity": {"preset": preset, "mesh": MESH}}
    campaign = {"materials": [material], "properties": ["conductivity"], "settings": settings}
    campaign["engine"] = {"model": "7net-l3i5"}  # as the peer has
    folder.mkdir()
    (folder / "campaign.yaml").write_text(json.dumps(campaign))
    command = Path(sys.executable).with_name("thermaflow")

    def clocks():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    start = clocks()
    subprocess.run(
        [command, "run", "campaign.yaml", "--out", "."], cwd=folder, check=True, capture_output=True
    )
    wall, cpu = (after - before for after, before in zip(clocks(), start, strict=True))
    [row] = json.loads(subprocess.check_output([command, "results", folder, "--json"]))
    return {"wall": wall, "cpu": cpu}, row


def time_peers(folder, clock_name):
    """Seconds for each stage, on the configurations that the paper's preset stored there."""
    # Imported late, since a child's peak memory includes its parent's.
    from ase import Atoms
    from conductivity import time_phono3py
    from sevenn.calculator import SevenNetCalculator
    from symfc import Symfc
    from symfc.utils.utils import SymfcAtoms

    from thermaflow.properties.force_constants import stored_force_constants
    from thermaflow.storage import config, queries

    clock = time.perf_counter if clock_name == "wall" else time.process_time
    [row] = queries.results(folder)
    stored = stored_force_constants(config.as_store(folder, create=False), row)
    cell, data = stored.supercell, stored.force_set

    calculator, times = SevenNetCalculator("7net-l3i5", device="cpu"), []
    for moves in data.displacements[: 1 + TIMED_CELLS]:
        positions = cell.positions @ cell.lattice + moves
        start = clock()
        calculator.get_forces(Atoms(cell.numbers, positions, cell=cell.lattice, pbc=True))
        times.append(clock() - start)

    start = clock()
    cutoffs = {order: cutoff + 0.01 for order, cutoff in zip((2, 3), row["cutoffs"], strict=True)}
    fit = Symfc(SymfcAtoms(cell.numbers, cell.positions, cell.lattice), cutoff=cutoffs)
    fit.displacements, fit.forces = data.displacements, data.forces
    fit.run(orders=[2, 3])
    fitting = clock() - start

    solving = time_phono3py(stored.constants, (MESH,) * 3, TIMED_GRID_POINTS)
    return {
        "SevenNetCalculator": min(times[1:]) * len(data.forces),
        "symfc": fitting,
        "phono3py": getattr(solving, clock_name),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--material", default="half-heusler:ZrNiSn")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu, if busy")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run_thermaflow(folder / "warm-up", args.material, "paper")  # fills the compiler's cache
        runs = {
            name: run_thermaflow(folder / name, args.material, name)
            for name in ("default", "paper")
        }
        gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        stages = time_peers(folder / "paper", args.clock)
    peer = sum(stages.values())
    print(
        "| Route | Configurations × atoms | κ at 500 K | Time (s) | Ratio |\n|---|--:|--:|--:|--:|"
    )
    parts = " + ".join(f"{name} {seconds:,.0f} s" for name, seconds in stages.items())
    print(f"| {parts} | 50 × 81 | | {peer:,.0f} | 1 |")
    for name, (times, row) in runs.items():
        print(
            f"| thermaflow, preset `{name}` | {row['configurations']} × {row['supercell_atoms']} "
            f"| {row['kappa'][1]:.2f} ± {row['kappa_error'][1]:.2f} "
            f"| {times[args.clock]:.1f} | {peer / times[args.clock]:.0f} |"
        )
    print(f"\nthermaflow's largest process took {gigabytes:.2f} GB.")


if __name__ == "__main__":
    main()
