"""Compute every half-Heusler with the default engine, write computed.csv, and score it.

It is an ordinary campaign with `TABLE_SETTINGS`, so running it again resumes it.
"""

import argparse

import numpy as np
from family import DATA, HERE, UNSTABLE_IN_PAPER, campaign_of, names, published, write_table
from scipy.stats import spearmanr

from thermaflow import api
from thermaflow.studies.half_heusler import TABLE_SETTINGS
from thermaflow.studies.half_heusler.site_model import PROBED

TEMPERATURES = (300, 500, 700)
FIELDS = (
    *("volume_per_atom", "density", "bulk_modulus", "bulk_modulus_hill", "shear_modulus"),
    *("debye_temperature", "debye_temperature_voigt", "kappa_slack"),
    *PROBED,
)


def table_row(row: dict, with_cells: list[str]) -> dict:
    values = {field: row[field] for field in FIELDS}
    for index, temperature in enumerate(TEMPERATURES):
        values[f"kappa_{temperature}K"] = row["kappa"] and row["kappa"][index]
    values["kappa_500K_error"] = row["kappa"] and row["kappa_error"][1]
    return {
        "name": row["name"],
        **values,
        "has_dft_cell": row["name"] in with_cells,
        "status": row["status"],
        "reason": row["reason"],
        "engine": row["engine_label"],
    }


def score(label: str, rows: list[dict], reference: dict[str, float]) -> None:
    """Print a row of the table of scores. A missing conductivity counts as zero."""
    ours = np.array([row["kappa_500K"] or 0.0 for row in rows])
    theirs = np.array([reference[row["name"]] for row in rows])
    error = float(np.median(np.abs(ours / theirs - 1)))
    ratio, rank = np.median(ours / theirs), spearmanr(ours, theirs).statistic
    print(f"| {label} | {len(rows)} | {error:.1%} | {ratio:.2f} | {rank:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="half_heusler.thermaflow")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    campaign = campaign_of(names(), "bulk_modulus", "elasticity", "estimates", "conductivity")
    campaign["settings"] = TABLE_SETTINGS
    with_cells = [path.stem.partition("-")[2] for path in (HERE / "dft_cells").iterdir()]
    found = api.run(campaign, out=args.out, workers=args.workers).rows
    rows = [table_row(row, with_cells) for row in found]
    write_table(DATA / "computed.csv", rows)

    reference = published()
    scored = [row for row in rows if row["name"] in reference]
    print("| Compounds | Count | Median error | Median ratio | Spearman |\n|---|---|---|---|---|")
    score("All", scored, reference)
    score("With a DFT cell", [row for row in scored if row["has_dft_cell"]], reference)
    score("Without one", [row for row in scored if not row["has_dft_cell"]], reference)
    stable = sorted((row for row in scored if row["kappa_500K"]), key=lambda r: r["kappa_500K"])
    print("Published lowest five:", *sorted(reference, key=reference.__getitem__)[:5])
    print("Computed lowest ten:", *(row["name"] for row in stable[:10]))
    for row in rows:
        if row["name"] in UNSTABLE_IN_PAPER or row["status"] != "ok":
            print(row["name"], row["status"], row["kappa_500K"], row["reason"] or "")


if __name__ == "__main__":
    main()
