"""Check the shipped crystals' bulk moduli, and measure the offline structure search.

    python scripts/melting/check_structures.py [PBE_ELASTIC.csv] [--formulas 40] [--seed 0]

The search is measured with every crystal of the formula's own composition taken out of the
library, against the energy of the shipped crystal: the lowest of the supplied polymorphs.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from ase.geometry.dimensionality import analyze_dimensionality

from thermaflow.engines.registry import DEFAULT_ENGINE, as_engine
from thermaflow.material import to_atoms
from thermaflow.structures.credibility import CREDIBLE_EXCESS, excess_over_known_phases
from thermaflow.structures.library import SYMMETRY_TOLERANCE, decorated, reduced_counts
from thermaflow.structures.screening import screen
from thermaflow.studies.melting import CRYSTALS, DESCRIPTOR_TABLE

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data" / "melting" / "pbe_elastic.csv"
CLOSE = 0.030  # eV per atom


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


def measure_search(crystals: list[dict], count: int, seed: int) -> None:
    engine = as_engine(DEFAULT_ENGINE)
    outcomes: dict[str, list[str]] = {"within 30 meV": [], "further": [], "reported as none": []}
    for index in np.random.default_rng(seed).permutation(len(crystals))[:count]:
        name, structure = crystals[index]["name"], crystals[index]["structure"]
        counts = reduced_counts(structure["species"])
        [target] = engine.evaluate([to_atoms(structure)])
        finalists, _ = screen(decorated(counts, held_out=True), engine.evaluate, SYMMETRY_TOLERANCE)
        energy = finalists[0].energy if finalists else None
        if (
            energy is None
            or excess_over_known_phases(counts, energy, engine.evaluate) > CREDIBLE_EXCESS
        ):
            outcomes["reported as none"].append(name)
        elif (excess := energy - target.energy / len(target.atoms)) <= CLOSE:
            outcomes["within 30 meV"].append(name)
        else:
            outcomes["further"].append(f"{name} ({1000 * excess:.0f} meV)")
    for outcome, names in outcomes.items():
        print(f"{outcome}: {len(names)} of {count}: {', '.join(names)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", nargs="?", type=Path, default=SHARED)
    parser.add_argument("--formulas", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    crystals = json.loads(CRYSTALS.read_text("utf-8"))["crystals"]
    compare_moduli(crystals, args.reference)
    measure_search(crystals, args.formulas, args.seed)


if __name__ == "__main__":
    main()
