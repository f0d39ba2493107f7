"""Converged GPAW volumes and bulk moduli of twelve half-Heuslers, to check the potentials against.

They are the six development compounds and six random others. Each has two pressures, 2% either
side of its volume in computed.csv, and Murnaghan's equation through them, for dft_volumes.csv.
"""

import numpy as np
import pandas as pd
from family import DATA, DEVELOPMENT, HERE, names, write_table

from thermaflow.engines.gpaw import GpawEngine
from thermaflow.physics.anchoring.cells import scaled
from thermaflow.structures.prototypes import build_prototype
from thermaflow.units import EV_PER_A3_TO_GPA

ENGINE = GpawEngine(functional="PBEsol", cutoff=800, kpoints=(8, 8, 8), magnetic=False)
STIFFENING = 4.5  # B′. Over so short a range, an error of 1 in it moves B by under 1%.


def measure(name: str, guess: float) -> dict:
    crystal = build_prototype(f"half-heusler:{name}")[1]
    volumes = guess * np.array([0.98, 1.02])
    cells = [scaled(crystal, (3 * each / crystal.get_volume()) ** (1 / 3)) for each in volumes]
    pressures = [-np.trace(each.stress) / 3 * EV_PER_A3_TO_GPA for each in ENGINE.evaluate(cells)]
    # P = (B/B′)((V₀/V)^B′ − 1) is a straight line in V^−B′.
    slope, offset = np.polyfit((guess / volumes) ** STIFFENING, pressures, 1)
    volume = guess * (-offset / slope) ** (-1 / STIFFENING)
    row = {"name": name, "volume_per_atom": volume, "bulk_modulus": -offset * STIFFENING}
    print(row, flush=True)
    return row | {"engine": ENGINE.label}


def main() -> None:
    guesses = pd.read_csv(DATA / "computed.csv", index_col="name")["volume_per_atom"]
    others = np.random.default_rng(0).permutation([n for n in names() if n not in DEVELOPMENT])
    chosen = [*DEVELOPMENT, *others[:6].tolist()]
    write_table(HERE / "dft_volumes.csv", [measure(name, guesses[name]) for name in chosen])


if __name__ == "__main__":
    main()
