"""Compute DFT cells of half-Heuslers with GPAW and PBEsol, for the embedded model's training.

Cells that exist are skipped, so the script continues where it stopped. To use N cores, start N
copies with `--part 0 N`, `--part 1 N` and so on.
"""

import argparse
import time

import ase.io
from ase.calculators.singlepoint import SinglePointCalculator
from family import HERE, names

from thermaflow.engines.potential import PotentialEngine
from thermaflow.engines.quick_gpaw import QuickGpawEngine
from thermaflow.errors import CalculationError
from thermaflow.physics.anchoring.cells import displaced_cell, scaled
from thermaflow.physics.anchoring.coverage import covering_order
from thermaflow.physics.relaxation import Convergence
from thermaflow.structures.prototypes import build_prototype

MOST_CELLS = 60
PBESOL_SCALE = 0.988  # a typical lattice constant, over that of PBE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=MOST_CELLS)
    parser.add_argument("--part", type=int, nargs=2, default=(0, 1), metavar=("INDEX", "COUNT"))
    args = parser.parse_args()

    dft = QuickGpawEngine(magnetic=False)  # all have 8 or 18 valence electrons
    family = names()
    guesses = [build_prototype(f"half-heusler:{name}")[1] for name in family]
    relaxed = PotentialEngine("7net-l3i5").relax(guesses, "cell", Convergence())
    crystals = [scaled(each.atoms, PBESOL_SCALE) for each in relaxed]
    order = list(enumerate(covering_order(crystals, args.cells)))
    for number, index in order[args.part[0] :: args.part[1]]:
        path = HERE / "dft_cells" / f"{number:02d}-{family[index]}.extxyz"
        if path.exists():
            continue
        cell, started = displaced_cell(crystals[index], number), time.process_time()
        try:
            [found] = dft.evaluate([cell])
        except CalculationError as error:
            print(f"{path.stem} is left out: {error}", flush=True)
            continue
        seconds = round(time.process_time() - started)
        cell.info = {"name": family[index], "engine": dft.label, "cpu_seconds": seconds}
        cell.calc = SinglePointCalculator(
            cell, energy=found.energy, forces=found.forces, stress=found.stress
        )
        ase.io.write(path, cell)
        print(f"{path.stem}: {seconds} s", flush=True)


if __name__ == "__main__":
    main()
