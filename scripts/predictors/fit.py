"""Regenerate a shipped model, or fit one that has not seen some chemical systems.

    python scripts/predictors/fit.py conductivity|melting [--without FILE --out DIR] [--cache DIR]

Each line of FILE is a formula or a crystal's id, whose whole chemical system is left out.
"""

import argparse
from pathlib import Path

import numpy as np
from sources import conductivities, melting_points
from tabulate_features import CACHE, with_features
from training import DESIGNS, fit

from thermaflow.learning.formulas import chemical_system
from thermaflow.studies.estimates import SHIPPED

LABELS = {"conductivity": conductivities, "melting": melting_points}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=LABELS)
    parser.add_argument("--without", type=Path)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--cache", type=Path, default=CACHE)
    args = parser.parse_args()
    if args.without and not args.out:
        parser.error("--without needs --out")
    table = with_features(LABELS[args.model](), args.cache)
    if args.without:
        known = dict(conductivities()[["crystal", "system"]].values)
        known |= dict(table[["crystal", "system"]].values)
        names = args.without.read_text("utf-8").split()
        table = table[~table.system.isin({known.get(e) or chemical_system(e) for e in names})]
    (folder := args.out or SHIPPED).mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / f"{args.model}.npz", **vars(fit(table, DESIGNS[args.model])))
    print(f"Fitted to {len(table)} crystals: {folder / args.model}.npz")


if __name__ == "__main__":
    main()
