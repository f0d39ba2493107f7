"""Check the shipped crystals' bulk moduli.

python scripts/melting/check_structures.py [PBE_ELASTIC.csv]
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from ase.geometry.dimensionality import analyze_dimensionality

from thermaflow.material import to_atoms
from thermaflow.studies.melting import CRYSTALS, DESCRIPTOR_TABLE

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data" / "melting" / "pbe_elastic.csv"


def compare_moduli(crystals: list[dict], reference: Path) -> None:
    ours = pd.read_csv(DESCRIPTOR_TABLE)
    both = ours.merge(pd.read_csv(reference), left_on="polymorph", right_on="mp_id")
    cells = {each["polymorph"]: to_atoms(each["structure"]) for each in crystals}
    kinds = [analyze_dimensionality(cells[name])[0].dimtype for name in both["polymorph"]]
    framework = np.array(["3" in kind for kind in kinds])
    errors = (both["bulk_modulus"] / both["K_VRH_GPa"] - 1).abs()
    print("| Solids | Polymorphs | Median error in B |\n|---|---|---|")
    for name, chosen in (("Frameworks", framework), ("Layers, chains, molecules", ~framework)):
        print(f"| {name} | {chosen.sum()} | {errors[chosen].median():.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", nargs="?", type=Path, default=SHARED)
    args = parser.parse_args()
    crystals = json.loads(CRYSTALS.read_text("utf-8"))["crystals"]
    compare_moduli(crystals, args.reference)


if __name__ == "__main__":
    main()
