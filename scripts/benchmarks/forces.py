"""Time energy, forces and stress against sevenn's SevenNetCalculator, and compare the answers."""

import argparse
import statistics
import time
import warnings

import numba
import numpy as np
import torch
from ase import Atoms
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list
from sevenn.calculator import SevenNetCalculator

from thermaflow.engines.sevennet.calculator import sevennet_calculator
from thermaflow.units import EV_PER_A3_TO_GPA

HALF_HEUSLER = Atoms(
    "ZrNiSn",
    scaled_positions=[[0] * 3, [0.25] * 3, [0.5] * 3],
    cell=6.15 / 2 * (1 - np.eye(3)),
    pbc=True,
)
REPEATS = [(1, 1, 1), (2, 2, 2), (3, 3, 3), (6, 4, 3)]  # 3, 24, 81 and 216 atoms


def answers(calculator, cell):
    cell.calc = calculator
    return cell.get_potential_energy() / len(cell), cell.get_forces(), cell.get_stress()


def median_seconds(calculator, cell, seconds, clock):
    """Over at least three calls on fresh displacements, after one to warm up."""
    times = []
    while len(times) < 4 or sum(times[1:]) < seconds:
        displaced = cell.copy()
        displaced.rattle(0.05, seed=len(times))
        start = clock()
        answers(calculator, displaced)
        times.append(clock() - start)
    return statistics.median(times[1:])


def random_cell(rng, elements):
    """Up to eight atoms of any elements, no closer than three quarters of a covalent bond."""
    count = rng.integers(1, 9)
    while True:
        cell = Atoms(rng.choice(elements, count), pbc=True)
        cell.cell = (np.eye(3) + rng.normal(0, 0.2, (3, 3))) * np.cbrt(count * rng.uniform(10, 40))
        cell.set_scaled_positions(rng.random((count, 3)))
        if not len(neighbor_list("i", cell, 0.75 * covalent_radii[cell.numbers])):
            return cell


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="7net-l3i5")
    parser.add_argument("--also", nargs="*", default=["thermaflow-1"], help="models only to time")
    parser.add_argument(
        "--threads", type=int, default=1, help="one is timed in CPU time, more in wall time"
    )
    parser.add_argument("--seconds", type=float, default=0.5, help="least time for each figure")
    parser.add_argument("--cells", type=int, default=100, help="random cells to compare")
    options = parser.parse_args()
    numba.set_num_threads(options.threads)  # first, because it resets torch's count
    torch.set_num_threads(options.threads)
    clock = time.process_time if options.threads == 1 else time.perf_counter
    with warnings.catch_warnings(action="ignore"):
        calculators = (
            SevenNetCalculator(options.model, "checkpoint", "cpu"),
            sevennet_calculator(options.model),
        )

    for calculator in calculators * 8:  # TorchScript compiles during sevenn's first few calls
        calculator.calculate(HALF_HEUSLER)

    print(f"threads: {torch.get_num_threads()}")
    print("atoms  sevenn ms  thermaflow ms  ratio", *options.also, sep="  ")
    for repeat in REPEATS:
        cell = HALF_HEUSLER.repeat(repeat)
        stock, ours = (1e3 * median_seconds(c, cell, options.seconds, clock) for c in calculators)
        print(f"{len(cell):5}  {stock:9.1f}  {ours:13.2f}  {stock / ours:5.0f}", end="")
        for model in options.also:
            seconds = median_seconds(sevennet_calculator(model), cell, options.seconds, clock)
            print(f"  {1e3 * seconds:{len(model)}.2f}", end="")
        print()

    rng, elements = np.random.default_rng(0), sorted(calculators[1].potential.elements)
    worst, strongest = np.zeros(3), 0.0
    for _ in range(options.cells):
        cell = random_cell(rng, elements)
        stock, ours = (answers(calculator, cell) for calculator in calculators)
        worst = np.maximum(worst, [np.abs(a - b).max() for a, b in zip(stock, ours, strict=True)])
        strongest = max(strongest, np.abs(stock[1]).max())
    print(f"largest differences on {options.cells} cells with forces up to {strongest:.0f} eV/Å:")
    print(f"{worst[0]:.1e} eV/atom, {worst[1]:.1e} eV/Å, {worst[2] * EV_PER_A3_TO_GPA:.1e} GPa")


if __name__ == "__main__":
    main()
