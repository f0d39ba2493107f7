"""The reference data that the scripts of this folder read, and what they must keep out."""

import csv
import gzip
import io
import json
import os
import zlib
from collections import Counter
from functools import cache
from math import gcd
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms

from thermaflow.engines.weights import SHIPPED as WEIGHTS
from thermaflow.material import file_digest
from thermaflow.records import Evaluation

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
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
    return {
        cell.info["mp_id"]: cell for cell in read_zipped("crystals/materials_project.extxyz.gz")
    }


def read_zipped(name: str) -> list[Atoms]:
    # ASE seeks to each frame, which in a zipped file starts again from the top.
    text = gzip.decompress((DATA / name).read_bytes()).decode()
    return ase.io.read(io.StringIO(text), ":", format="extxyz")


def composition(cell: Atoms) -> Composition:
    counts = Counter(cell.symbols)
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


def dft_cells(pattern: Path) -> list[Evaluation]:
    """The cells in these files, with GPAW's PBEsol forces and stresses."""
    return [
        Evaluation(each, each.get_potential_energy(), each.get_forces(), each.get_stress(False))
        for path in sorted(pattern.parent.glob(pattern.name))
        for each in ase.io.read(path, ":")
    ]


def ship(name: str, arrays: dict[str, np.ndarray]) -> None:
    """Write one of the package's weights files, and its digest."""
    np.savez_compressed(WEIGHTS / name, **arrays)
    record_in_card("files", {name: file_digest(WEIGHTS / name)})


def record_in_card(section: str, content: dict[str, object]) -> None:
    path = WEIGHTS / "card.json"
    card = json.loads(path.read_text("utf-8")) if path.exists() else {}
    card[section] = card.get(section, {}) | content
    path.write_text(json.dumps(card, indent=1, ensure_ascii=False) + "\n", "utf-8")
