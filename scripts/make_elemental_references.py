"""Rebuild data/elemental_references.json from the MatPES PBE element table.

pip install --no-deps matcalc
python scripts/make_elemental_references.py
"""

import gzip
import json
from importlib.metadata import distribution
from pathlib import Path

from pymatgen.core import Structure

TARGET = Path(__file__).parents[1] / "src/thermaflow/data/elemental_references.json"


def main() -> None:
    matcalc = distribution("matcalc")
    table = matcalc.locate_file("matcalc/elemental_refs/MatPES-PBE-Element-Refs.json.gz")
    lines = []
    for symbol, entry in sorted(json.loads(gzip.decompress(table.read_bytes())).items()):
        structure = Structure.from_dict(entry["structure"])
        reference = {
            "cohesive_energy": round(entry["energy_atomic"] - entry["energy_per_atom"], 5),
            "structure": {
                "lattice": structure.lattice.matrix.round(6).tolist(),
                "species": [symbol] * len(structure),
                "coords": structure.frac_coords.round(6).tolist(),
            },
        }
        lines.append(f'"{symbol}": {json.dumps(reference)}')
    source = (
        "PBE cohesive energies (eV/atom) and elemental crystals, computed with VASP for MatPES "
        f"(Kaplan et al., 2025), as tabulated in matcalc {matcalc.version} (BSD 3-Clause)"
    )
    TARGET.write_text(f'{{"source": "{source}",\n"elements": {{\n' + ",\n".join(lines) + "\n}}\n")


if __name__ == "__main__":
    main()
