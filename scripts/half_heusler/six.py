"""Anchor each of the six development compounds by itself, and compare with the published value.

It runs flows/anchoring.yaml, which needs GPAW. Running it again resumes it.
"""

import argparse
from pathlib import Path

import numpy as np
from family import published

from thermaflow import api
from thermaflow.formats.yaml_files import read_yaml

CAMPAIGN = Path(__file__).resolve().parents[2] / "flows" / "anchoring.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="anchoring.thermaflow")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--max-cells", type=int, help="displaced cells for each compound")
    args = parser.parse_args()
    campaign = read_yaml(CAMPAIGN)
    if args.max_cells:
        campaign["anchoring"]["max_cells"] = args.max_cells
    reference, errors = published(), []
    print("| Compound | Cells | Force error, untuned | Tuned | κ at 500 K | Published | Error |")
    print("|---|---|---|---|---|---|---|")
    for material in campaign["materials"]:  # one by one, to print each as it ends
        [row] = api.run(campaign | {"materials": material}, args.out, workers=args.workers).rows
        if row["status"] != "ok":
            print(f"| {row['name']} | {row['reason']} |")
            errors.append(1.0)
            continue
        kappa, theirs = row["kappa"][row["temperatures"].index(500)], reference[row["name"]]
        errors.append(kappa / theirs - 1)
        print(
            f"| {row['name']} | {row['anchor_cells']} | {row['anchor_force_error_untuned']:.1%} "
            f"| {row['anchor_force_error']:.1%} | {kappa:.2f} | {theirs} | {errors[-1]:+.0%} |"
        )
    print(f"Median error: {np.median(np.abs(errors)):.1%}")


if __name__ == "__main__":
    main()
