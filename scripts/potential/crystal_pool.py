"""Make the crystals near equilibrium that training disturbs.

Part 0 holds known crystals and simple ones. Each later part adds made-up ones from a seed of its
own. Parts that exist are skipped.
"""

import argparse
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.data import chemical_symbols, covalent_radii
from cell_files import save_cells
from disturbances import supercell
from pymatgen.core import Element
from sources import DATA, TEACHERS, WORK, composition, held_out, teacher_arrays, training_crystals

from thermaflow.engines.sevennet.potential import Potential
from thermaflow.errors import ThermaflowError
from thermaflow.physics.elasticity import strained
from thermaflow.physics.geometry import find_bonds
from thermaflow.physics.relaxation import Convergence, relax_together
from thermaflow.potentials.network import CompiledNetwork
from thermaflow.records import Evaluation
from thermaflow.structures.prototypes import build_prototype

MADE_UP = 2000  # crystals in a part
ROUGHLY_RELAXED = Convergence(force_tolerance=0.1, stress_tolerance=0.6, max_steps=5)
ELEMENTS = [*range(1, 84), *range(89, 95)]
RARE_EARTHS = [21, 39, *range(57, 72), *range(89, 95)]


@cache
def teacher() -> Potential:
    return Potential(CompiledNetwork(teacher_arrays(TEACHERS[0])))


@cache
def relatives(number: int) -> list[int]:
    if number in RARE_EARTHS:
        return RARE_EARTHS + [21, 39, 57] * 4
    group = Element.from_Z(number).group
    same = [z for z in ELEMENTS if Element.from_Z(z).group == group and z not in RARE_EARTHS]
    return [z for z in same if z != 1 or number == 1]


@cache
def pettifor_order() -> list[int]:
    return sorted(ELEMENTS, key=lambda z: Element.from_Z(z).mendeleev_no)


@cache
def atomic_volumes() -> np.ndarray:
    """Each element's share of a crystal's volume, by least squares."""
    known = training_crystals()
    counts = np.array([np.bincount(each.numbers, minlength=95) / len(each) for each in known])
    volumes = np.log([each.get_volume() / len(each) for each in known])
    prior = np.log(5 + 5 * covalent_radii[:95] ** 2.2)
    normal = counts.T @ counts + 0.1 * np.eye(95)
    return prior + np.linalg.solve(normal, counts.T @ (volumes - counts @ prior))


def with_elements(crystal: Atoms, numbers: np.ndarray) -> Atoms:
    growth = np.mean(atomic_volumes()[numbers] - atomic_volumes()[crystal.numbers])
    cell = Atoms(numbers, crystal.positions, cell=crystal.cell, pbc=True)
    return strained(cell, np.eye(3) * np.expm1(growth / 3))


def substituted(crystal: Atoms, rng: np.random.Generator) -> Atoms:
    """Mostly within each element's group, which keeps a closed shell closed."""
    numbers, order, isovalent = crystal.numbers.copy(), pettifor_order(), rng.random() < 0.55
    for number in np.unique(numbers):
        draw, spread = rng.random(), rng.choice([4, 4, 4, 25])
        if draw < (0.7 if isovalent else 0.4):
            numbers[crystal.numbers == number] = rng.choice(relatives(number))
        elif draw < 0.8 and not isovalent:
            place = order.index(number) + round(rng.normal(scale=spread))
            numbers[crystal.numbers == number] = order[np.clip(place, 0, len(order) - 1)]
    return with_elements(crystal, numbers)


def alloyed(cell: Atoms, rng: np.random.Generator) -> Atoms:
    """Some atoms of one element give way to one of its group."""
    numbers, number = cell.numbers.copy(), rng.choice(cell.numbers)
    numbers[(numbers == number) & (rng.random(len(cell)) < 0.5)] = rng.choice(relatives(number))
    return with_elements(cell, numbers)


@cache
def textbook_crystals() -> list[Atoms]:
    """What users try first, and the tables have few of: elements and simple closed shells."""

    def sized(crystal: Atoms) -> Atoms:
        bond = 1.04 * covalent_radii[crystal.numbers[[0, -1]]].sum()
        return strained(crystal, np.eye(3) * (bond / find_bonds(crystal, 5).lengths.min() - 1))

    found = [
        sized(bulk(chemical_symbols[z], lattice, a=3.0))
        for z in ELEMENTS
        for lattice in ("bcc", "fcc", "hcp")
    ]
    valence = {z: Element.from_Z(z).group for z in ELEMENTS if not 57 < z < 72 and z < 84}
    outer = {z: group - 10 if group > 10 else group for z, group in valence.items()}
    anions = [z for z in valence if 14 <= valence[z] <= 17]
    for first, second in itertools.product(valence, anions):
        if outer[first] + outer[second] in (8, 10) and not 3 < valence[first] < 11:
            formula = chemical_symbols[first] + chemical_symbols[second]
            kinds = ("rocksalt", "zincblende", "wurtzite")
            found += [sized(bulk(formula, kind, a=4.0)) for kind in kinds]
    return found


@cache
def half_heuslers() -> list[str]:
    """Those with 8 or 18 valence electrons, with the 4c site in the middle."""
    groups = defaultdict(list)
    for z in [*range(3, 58), *range(72, 84)]:
        groups[Element.from_Z(z).group].append(chemical_symbols[z])
    triples = [(a, b, c) for a in range(2, 7) for b in range(8, 12) for c in range(13, 17)]
    eighteen = [each for each in triples if sum(each) == 28]
    eight = [(1, 2, 15), (1, 12, 15), (1, 13, 14), (1, 11, 16), (2, 11, 15), (2, 12, 14)]
    eight += [(first, third, second) for first, second, third in eight]
    return [
        "".join(symbols)
        for each in 4 * eighteen + eight
        for symbols in itertools.product(*(groups[group] for group in each))
    ]


def first_part(rng: np.random.Generator) -> Iterator[tuple[Atoms, float]]:
    """Crystals with their weights, where a made-up one has 1."""
    yield from ((each, 5 if len(each) <= 24 else 3) for each in training_crystals())
    polymorphs = map(ase.io.read, sorted((DATA / "melting/structures").iterdir()))
    guesses = [(each, 5) for each in polymorphs if len(each) <= 24]
    guesses += [(each, 10) for each in textbook_crystals()]
    names = rng.choice(half_heuslers(), 1000)
    guesses += [(build_prototype(f"half-heusler:{name}")[1], 2) for name in names]
    yield from ((roughly_relaxed(guess), weight) for guess, weight in guesses)


def made_up(rng: np.random.Generator) -> Iterator[tuple[Atoms, float]]:
    known = [each for each in training_crystals() if len(each) <= 20]
    chances = np.array([1 / (2 + len(each)) for each in known])
    for index in rng.choice(len(known), MADE_UP, p=chances / chances.sum()):
        guess = substituted(known[index], rng)
        if rng.random() < 0.12:  # an alloy, of a known or a simple crystal
            simple = textbook_crystals()[rng.integers(len(textbook_crystals()))]
            parent = known[index] if rng.random() < 0.7 else simple
            guess = alloyed(supercell(parent, max(1, round(10 / len(parent))), rng), rng)
        if not np.array_equal(guess.numbers, known[index].numbers):
            yield roughly_relaxed(guess), 1


def roughly_relaxed(guess: Atoms) -> Atoms:
    """The lowest cell that a few steps reach."""
    tried: list[Evaluation] = []

    def evaluate(cells: Sequence[Atoms]) -> list[Evaluation]:
        tried.extend(teacher().evaluate(cells))
        return tried[-1:]

    with suppress(ThermaflowError):
        relax_together([guess], evaluate, "cell", ROUGHLY_RELAXED)
    return min(tried, key=lambda each: each.energy).atoms if tried else guess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", type=int, nargs="+")
    WORK.mkdir(parents=True, exist_ok=True)
    for part in parser.parse_args().parts:
        path = WORK / f"crystals-{part:03d}.npz"
        if path.exists():
            continue
        found = (made_up if part else first_part)(np.random.default_rng(part))
        kept = [each for each in found if composition(each[0]) not in held_out()]
        save_cells(path, *zip(*kept, strict=True))
        print(f"{part}: {len(kept)} crystals, {time.process_time():.0f} s", flush=True)


if __name__ == "__main__":
    main()
