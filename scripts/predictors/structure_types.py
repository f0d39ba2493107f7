"""Regenerate data/structure_types.json.gz: the crystal types that a formula's search decorates.

    python scripts/predictors/structure_types.py

Crystals of one space group and one set of sites for each element are a type. A type is kept if
two crystals have it, or if a compound with a measured melting point does, or if it is among the
first of its stoichiometry. It gets another example for each chemistry that is unlike the others.
"""

import gzip
import json
from collections import Counter, defaultdict

import numpy as np
import spglib
from sources import ROOT, crystals, melting_points

from thermaflow.engines.potential import PotentialEngine
from thermaflow.errors import CalculationError
from thermaflow.material import to_plain
from thermaflow.physics.probe.response import loosely_relaxed
from thermaflow.structures.library import _swaps, _unlikeness, reduced_counts

MAX_ATOMS, MAX_ELEMENTS = 48, 4
FIRST_TYPES = 1  # of each stoichiometry of three elements or fewer
UNLIKE = 3.5  # for each element, in the library's measure
SOURCE = (
    "Relaxed by thermaflow with its embedded potential, from crystals of the Materials Project "
    "(Jain et al., APL Materials 1, 011002, 2013; CC BY 4.0)."
)


def main() -> None:
    common = set(melting_points().crystal)
    types, counts = defaultdict(list), {}
    for name, atoms in crystals().items():
        if name.startswith("mp-") and len(atoms) <= MAX_ATOMS:
            counts[name] = reduced_counts(atoms.get_chemical_symbols())
            cell = atoms.cell.array, atoms.get_scaled_positions(), atoms.numbers
            found = spglib.get_symmetry_dataset(cell, symprec=0.02)
            sites = np.array(found.site_symmetry_symbols)
            roles = sorted(tuple(sorted(sites[atoms.numbers == z])) for z in set(atoms.numbers))
            if 1 < len(roles) <= MAX_ELEMENTS:
                types[found.number, *roles].append(name)

    def distance(one: str, other: str) -> float:
        swaps = _swaps(counts[one], counts[other])
        return min(np.mean([_unlikeness(*pair) for pair in swap.items()]) for swap in swaps)

    chosen, seen = [], Counter()
    for members in sorted(types.values(), key=len, reverse=True):
        members.sort(key=lambda name: (name not in common, int(name[3:])))
        ratio = tuple(sorted(counts[members[0]].values()))
        seen[ratio] += 1
        is_first = seen[ratio] <= FIRST_TYPES and len(ratio) <= 3
        if len(members) > 1 or members[0] in common or is_first:
            examples: list[str] = []
            for name in members:
                if all(distance(name, other) > UNLIKE for other in examples):
                    examples.append(name)
            chosen += examples

    engine, relaxed = PotentialEngine(), []
    print(f"{len(chosen)} examples of {len(types)} types", flush=True)
    for name in chosen:
        try:
            atoms = loosely_relaxed(crystals()[name], engine.evaluate).atoms
        except CalculationError as error:
            print(f"{name}: {error}")
            continue
        structure = to_plain(atoms)
        for part, digits in (("lattice", 3), ("coords", 4)):
            structure[part] = (np.round(structure[part], digits) + 0.0).tolist()
        relaxed.append({"name": name, "structure": structure})
    text = json.dumps({"source": SOURCE, "crystals": relaxed}, separators=(",", ":"))
    target = ROOT / "src" / "thermaflow" / "data" / "structure_types.json.gz"
    target.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
