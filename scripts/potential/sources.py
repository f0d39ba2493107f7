"""The reference data that the scripts of this folder read, and what they must keep out."""

import csv
import os
import zlib
from collections import Counter
from functools import cache
from math import gcd
from pathlib import Path

import ase.io
from ase import Atoms
from ase.formula import Formula

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SHIPPED = ROOT / "src" / "thermaflow" / "data"
# docs/potential.md lists these files and their sources.
DATA = Path(os.environ.get("THERMAFLOW_REFERENCE_DATA", ROOT.parent / "shared" / "data"))
WORK = ROOT / "runs" / "potential"  # what is quick to remake, and not committed
HELD_OUT_MODULI = 500

Composition = tuple[tuple[str, int], ...]


def table(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def crystals() -> dict[str, Atoms]:
    """The Materials Project's primitive cells, by id."""
    cells = ase.io.read(DATA / "crystals" / "materials_project.extxyz.gz", ":")
    return {cell.info["mp_id"]: cell for cell in cells}


def composition(given: Atoms | str) -> Composition:
    counts = Formula(given).count() if isinstance(given, str) else Counter(given.symbols)
    divisor = gcd(*counts.values())
    return tuple(sorted((symbol, count // divisor) for symbol, count in counts.items()))


def phonix(role: str) -> list[dict[str, str]]:
    return [row for row in table("dft_references/phonix_kappa_300K.csv") if row["role"] == role]


def moduli_test() -> list[dict[str, str]]:
    """The compounds whose moduli are scored, drawn by a hash of their ids."""
    rows = [
        row
        for row in table("dft_references/pbe_moduli.csv")
        if row["mp_id"] in crystals() and len(composition(crystals()[row["mp_id"]])) > 1
    ]
    return sorted(rows, key=lambda row: zlib.crc32(row["mp_id"].encode()))[:HELD_OUT_MODULI]


@cache
def held_out() -> frozenset[Composition]:
    """No training cell has one of these compositions, in any structure."""
    rows = [*phonix("test"), *phonix("development"), *moduli_test()]
    return frozenset(composition(crystals()[row["mp_id"]]) for row in rows)


def training_crystals() -> list[Atoms]:
    return [each for each in crystals().values() if composition(each) not in held_out()]
