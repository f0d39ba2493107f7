"""Regenerate data/melting_descriptors.csv and data/melting_crystals.json.

    python scripts/melting/make_descriptors.py [STRUCTURE_FOLDER] [--out DIR] [--workers N]

The folder holds candidate polymorphs of the 248 compounds. The few that PBE does not hold together
get a small pressure, as their rows say. The run resumes from DIR.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np

from thermaflow import api
from thermaflow.formats.training_tables import read_labels
from thermaflow.material import as_plain
from thermaflow.structures.screening import DISPERSION_PRESSURE
from thermaflow.studies.melting import CRYSTALS, DESCRIPTOR_TABLE, PUBLISHED_TABLE
from thermaflow.studies.melting.predictor import DESCRIPTORS, ENGINE

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data" / "melting" / "structures"
PROPERTIES = ["bulk_modulus", "clamped_modulus", "cohesive_energy"]
# Nitrides and group 14 elements with no label. The paper's C and BN are stiffer than anything
# in its table, so they are the cubic forms.
UNLABELLED = ["diamond:C", "zincblende:BN", "GaN", "Mg3N2", "Sr3N2", "Ge3N4"]
SOURCE = (
    "Relaxed by thermaflow with {engine}, from crystals of the Materials Project "
    "(Jain et al., APL Materials 1, 011002, 2013; CC BY 4.0)."
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("structures", nargs="?", type=Path, default=SHARED)
    parser.add_argument("--out", default="runs/melting-descriptors")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()

    def compute(materials: list[str], **more: object) -> dict[str, dict]:
        campaign = {"materials": materials, "properties": PROPERTIES, "engine": ENGINE} | more
        rows = api.run(campaign, args.out, workers=args.workers).rows
        if loose := [row["name"] for row in rows if row["status"] != "ok"]:
            campaign |= {
                "materials": loose,
                "settings": {"relaxation": {"pressure": DISPERSION_PRESSURE}},
            }
            rows = [row for row in rows if row["name"] not in loose]
            rows += api.run(campaign, args.out, workers=args.workers).rows
        if failed := [f"{row['name']}: {row['reason']}" for row in rows if row["status"] != "ok"]:
            raise SystemExit("\n".join(failed))
        return {row["name"]: row for row in rows}

    formulas = [name for name, _ in read_labels(PUBLISHED_TABLE, "melting_temperature")]
    found = compute(formulas, structure_search={"folder": str(args.structures)})
    rows = [found[formula] for formula in formulas]
    write_crystals(rows, SOURCE.format(engine=" or ".join(sorted(set(map(label, rows))))))
    write_descriptors(rows + list(compute(UNLABELLED).values()))


def label(row: dict) -> str:
    held = f", {row['pressure']:g} GPa" if row["pressure"] else ""
    return f"{row['engine_label']} ({row['functional']}{held})"


def polymorph(row: dict) -> str:
    return row.get("polymorph") or f"{row['name']} {row['space_group']}"


def write_crystals(rows: list[dict], source: str) -> None:
    lines = []
    for row in rows:
        structure = as_plain(row["structure"])
        for part in ("lattice", "coords"):
            structure[part] = (np.round(structure[part], 6) + 0.0).tolist()
        crystal = {"name": row["name"], "polymorph": polymorph(row), "structure": structure}
        lines.append(json.dumps(crystal, separators=(",", ":")))
    body = ",\n".join(lines)
    CRYSTALS.write_text(f'{{"source": "{source}",\n"crystals": [\n{body}\n]}}\n', "utf-8")


def write_descriptors(rows: list[dict]) -> None:
    with DESCRIPTOR_TABLE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["formula", *DESCRIPTORS, "space_group", "polymorph", "engine"])
        for row in rows:
            numbers = [f"{row[name]:.5g}" for name in DESCRIPTORS]
            writer.writerow([row["name"], *numbers, row["space_group"], polymorph(row), label(row)])


if __name__ == "__main__":
    main()
