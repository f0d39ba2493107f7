"""Compute PBEsol less PBE, in energy, forces and stress, for small cells with GPAW.

The errors of the basis and the k-points cancel in the difference, so both can be coarse. Cells
that are in the file are skipped. To use N cores, start N copies with `--part 0 N` and so on.
"""

import argparse
import time
from collections import Counter

import ase.io
import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import chemical_symbols
from gpaw import GPAW, KohnShamConvergenceError
from sources import HERE, composition, training_crystals

from thermaflow.engines.calculator import evaluate_with
from thermaflow.engines.gpaw import GpawEngine, _with_pbe_sets
from thermaflow.physics.anchoring.kpoints import even_kpoints

CELLS = HERE / "functional_cells.extxyz"
# GPAW's sets for Ce to Yb have f electrons in the valence, unlike those behind the potentials.
ELEMENTS = frozenset(GpawEngine().supported_elements()).difference(chemical_symbols[58:71])
MOST_ATOMS, LARGEST_VOLUME = 6, 170.0  # Å³
KPOINT_VOLUME = 600.0  # Å³: k-points times the cell's volume


def chosen_crystals(count: int) -> list[Atoms]:
    """Each adds the most of the elements and pairs that are common but still little seen."""
    everything = training_crystals()
    wanted = Counter(symbol for each in everything for symbol in set(each.symbols))
    pool = {
        composition(each): each
        for each in everything
        if len(each) <= MOST_ATOMS
        and each.get_volume() < LARGEST_VOLUME
        and ELEMENTS.issuperset(each.symbols)
    }
    seen: Counter[object] = Counter()

    def pairs(key):
        return [(a, b) for a, _ in key for b, _ in key if a < b]

    costs = {key: (each.get_volume() + 60) ** 0.4 * len(key) ** 0.7 for key, each in pool.items()}

    def gain(key):
        elements = sum(wanted[symbol] ** 0.4 / (1 + seen[symbol]) for symbol, _ in key)
        return elements / costs[key] / (1 + 0.2 * sum(seen[pair] for pair in pairs(key)))

    order = []
    for _ in range(count):
        key = max(pool, key=gain)
        seen.update([symbol for symbol, _ in key] + pairs(key))
        order.append(pool.pop(key))
    return order


def disturbed(crystal: Atoms, number: int) -> Atoms:
    """Between the two functionals' volumes, strained and displaced."""
    rng = np.random.default_rng(number)
    cell = Atoms(crystal.numbers, crystal.positions, cell=crystal.cell, pbc=True)
    cell.set_cell(cell.cell.minkowski_reduce()[0])
    if len(cell) == 1:
        cell = cell.repeat((2, 1, 1))
    strain = rng.normal(scale=0.02, size=(3, 3))
    stretch = np.eye(3) * rng.uniform(0.975, 1.005) + (strain + strain.T) / 2
    cell.set_cell(cell.cell.array @ stretch, scale_atoms=True)
    cell.positions += rng.normal(scale=0.09, size=(len(cell), 3))
    return cell


def difference(cell: Atoms) -> dict[str, object]:
    hard = {"N", "O", "F", "Ne"}.intersection(cell.symbols)
    count = max(4, round(KPOINT_VOLUME / cell.get_volume()))
    calculator = GPAW(
        mode={"name": "pw", "ecut": 420 if hard else 320},
        xc=_with_pbe_sets("PBE"),
        kpts=even_kpoints(cell, count).tolist(),
        symmetry={"point_group": False},
        occupations={"name": "fermi-dirac", "width": 0.2},
        convergence={"density": 1e-4, "energy": 1e-3, "eigenstates": 1e-4},
        maxiter=40,
        txt=None,
    )
    before = evaluate_with(calculator, cell)
    dft = calculator.dft
    dft.change(xc=_with_pbe_sets("PBEsol"))  # goes on from PBE's wave functions
    # A first step in the old potential would have no residual, and stall the mixer.
    dft.potential, dft.energies, _ = dft.pot_calc.calculate(dft.density)
    dft.converge()
    after = evaluate_with(calculator, cell)
    return {
        name: getattr(after, name) - getattr(before, name)
        for name in ("energy", "forces", "stress")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=440)
    parser.add_argument("--part", type=int, nargs=2, default=(0, 1), metavar=("INDEX", "COUNT"))
    args = parser.parse_args()
    done = {each.info["number"] for each in ase.io.read(CELLS, ":")} if CELLS.exists() else set()
    for number, crystal in list(enumerate(chosen_crystals(args.cells)))[
        args.part[0] :: args.part[1]
    ]:
        if number in done:
            continue
        cell, started = disturbed(crystal, number), time.process_time()
        try:
            cell.calc = SinglePointCalculator(cell, **difference(cell))
        except KohnShamConvergenceError:
            print(f"{cell.symbols} is left out: no self-consistent field", flush=True)
            continue
        seconds = round(time.process_time() - started, 1)
        cell.info = {"number": number, "engine": "GPAW, PBEsol less PBE", "cpu_seconds": seconds}
        ase.io.write(CELLS, cell, append=True)
        print(f"{number} {cell.symbols}: {seconds} s", flush=True)


if __name__ == "__main__":
    main()
