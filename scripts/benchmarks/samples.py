"""Alloys and wires against measurement, and what a series and a list of sizes cost.

    python scripts/benchmarks/samples.py [series] [wires] [sizes]

It takes about three core-minutes, and prints the tables of docs/validation/samples.md.
"""

import os
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import thermaflow

ROOT = Path(__file__).parents[2]
MEASURED = (
    Path(os.environ.get("THERMAFLOW_REFERENCE_DATA", ROOT.parent / "shared/data")) / "measured"
)
SERIES = {"Mg2Sn(1-x)Si(x)": "antifluorite:Mg2(Sn,Si)", "PbTe(1-x)Se(x)": "rocksalt:Pb(Te,Se)"}


def run(materials: list[Any], out: str | None = None, **settings: Any) -> tuple[list, float]:
    """The rows, and the CPU seconds of the run with its one worker."""

    def cpu() -> float:
        who = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        return sum(sum(resource.getrusage(each)[:2]) for each in who)

    campaign = {"materials": materials, "properties": "conductivity"}
    with tempfile.TemporaryDirectory() as empty:
        started = cpu()
        found = thermaflow.run(
            campaign | {"settings": {"conductivity": settings}}, out or empty, workers=1
        )
        return found.rows, cpu() - started


def series() -> None:
    errors = []
    for name, measured in pd.read_csv(MEASURED / "alloys.csv").groupby("series"):
        with tempfile.TemporaryDirectory() as out:
            _, eleven = run([SERIES[name]], out)
            rows, _ = run([{"structure": SERIES[name], "fractions": list(measured["x"])}], out)
        _, parents = run([{"structure": SERIES[name], "step": 1}])
        measured["ours"] = [row["kappa"][0] for row in rows]
        errors.append((measured["ours"] / measured["kappa"] - 1).abs())
        print(measured.set_index("x")[["kappa", "ours"]].T.round(2).to_string())
        print(f"{name}: median {errors[-1].median():.1%}; {eleven:.1f} s, parents {parents:.1f} s")
    print(f"Both: median {pd.concat(errors).median():.1%}")


def wires() -> None:
    measured = pd.read_csv(MEASURED / "silicon_nanowires.csv").groupby("diameter_nm")
    kelvins, diameters = [100, 150, 200, 250, 300], [each / 1000 for each, _ in measured]
    [row], _ = run(["diamond:Si"], temperatures=kelvins, wire_diameters=diameters)
    for (diameter, wire), ours in zip(measured, row["kappa_wire"], strict=True):
        ratios = ours / np.interp(kelvins, wire["T_K"], wire["kappa"])
        print(f"| {diameter} nm |", " | ".join(f"{each - 1:+.0%}" for each in ratios), "|")


def sizes() -> None:
    """With the forces already stored, so that only the solver is timed."""
    with tempfile.TemporaryDirectory() as out:
        run(["half-heusler:ZrNiSn"], out)
        for count in (1, 20):
            listed = np.geomspace(0.01, 100, count).tolist()
            _, seconds = run(["half-heusler:ZrNiSn"], out, grain_sizes=listed)
            print(f"{count} grain sizes: {seconds:.2f} s")


if __name__ == "__main__":
    for part in (series, wires, sizes):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
