"""The half-Heuslers of Tranås et al., and where their files lie."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import thermaflow

DATA = Path(thermaflow.__file__).parent / "data" / "half_heusler"
HERE = Path(__file__).resolve().parent
UNSTABLE_IN_PAPER = ("VRuBi", "VFeBi", "VIrPb", "VOsBi", "VRhPb", "VCoPb")
# The only compounds whose published conductivity may inform a setting.
DEVELOPMENT = ("LaPtSb", "CdPNa", "ZrNiSn", "NbIrSn", "NbCoGe", "LiBSi")


def published() -> dict[str, float]:
    """The conductivities at 500 K, W/(m K)."""
    with (DATA / "tranas2022_kappa_500K.csv").open(encoding="utf-8") as file:
        return {row["name"]: float(row["kappa_500K_W_mK"]) for row in csv.DictReader(file)}


def names() -> list[str]:
    """In alphabetical order, since the table's own order gives away the conductivities."""
    return sorted([*published(), *UNSTABLE_IN_PAPER])


def campaign_of(compounds: Iterable[str], *properties: str) -> dict[str, Any]:
    return {"materials": [f"half-heusler:{name}" for name in compounds], "properties": properties}


def write_table(path: Path, rows: list[dict[str, Any]]) -> None:
    """Write a table with five significant figures."""
    pd.DataFrame(rows).to_csv(path, index=False, float_format="%.5g", lineterminator="\n")
