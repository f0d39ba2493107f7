"""Make the training set: ± pairs of disturbed cells, labelled by two Nequix models.

Each part is a random share of the crystals with a seed of its own, so more parts add more cells.
The first twelve spend many cells on each known crystal, and later ones a few on each of many
made-up ones. Parts that exist are skipped.
"""

import argparse
import itertools
import pickle
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.data import atomic_numbers, chemical_symbols, covalent_radii
from ase.geometry import minkowski_reduce
from pymatgen.core import Element
from sources import DATA, WORK, composition, held_out, training_crystals

from thermaflow.engines.sevennet.potential import Potential
from thermaflow.errors import ThermaflowError
from thermaflow.physics.elasticity import strained
from thermaflow.physics.geometry import find_bonds
from thermaflow.physics.relaxation import Convergence, relax_together
from thermaflow.potentials.nequix import nequix_arrays
from thermaflow.potentials.network import CompiledNetwork
from thermaflow.records import Evaluation
from thermaflow.structures.prototypes import build_prototype

TEACHERS = ("nequix-oam-1-pft", "nequix-omat-1")
PARTS = 12  # this many go once through the Materials Project's crystals
MADE_UP, MADE_UP_LATER = 750, 1600  # crystals in a part
ROUGHLY_RELAXED = Convergence(force_tolerance=0.12, stress_tolerance=0.8, max_steps=4)
ELEMENTS = [*range(1, 84), *range(89, 95)]
RARE_EARTHS = [21, 39, *range(57, 72), *range(89, 95)]


@cache
def teacher(name: str) -> Potential:
    return Potential(CompiledNetwork(nequix_arrays((DATA / f"potentials/{name}.nqx").read_bytes())))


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
    numbers, order = crystal.numbers.copy(), pettifor_order()
    for number in np.unique(numbers):
        draw, spread = rng.random(), rng.choice([4, 4, 4, 25])
        if draw < 0.5:
            numbers[crystal.numbers == number] = rng.choice(relatives(number))
        elif draw < 0.75:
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


def crystals_of(part: int, rng: np.random.Generator) -> Iterator[tuple[Atoms, int]]:
    """Crystals near equilibrium, each with the number of atoms to spend on it."""
    known = training_crystals()
    share = slice(part % PARTS, None, PARTS)
    if part >= PARTS:
        yield from ((each, 1) for each in known[share][part // PARTS % 2 :: 2])
        yield from ((roughly_relaxed(guess), 1) for guess in varied_guesses(rng))
        return
    yield from ((each, 48 if len(each) > 12 else 40) for each in known[share])
    polymorphs = [
        ase.io.read(path) for path in sorted((DATA / "melting/structures").iterdir())[share]
    ]
    small = [each for each in known if len(each) <= 12]
    chances = np.array([1 / (2 + len(each)) for each in small])
    guesses = [(each, 30) for each in polymorphs if len(each) <= 24]
    guesses += [(each, 60) for each in textbook_crystals()[share]]
    guesses += [
        (build_prototype(f"half-heusler:{name}")[1], 30) for name in rng.choice(half_heuslers(), 80)
    ]
    guesses += [
        (substituted(small[index], rng), 20)
        for index in rng.choice(len(small), MADE_UP, p=chances / chances.sum())
    ]
    yield from ((roughly_relaxed(guess), atoms) for guess, atoms in guesses)


def varied_guesses(rng: np.random.Generator) -> list[Atoms]:
    known = [each for each in training_crystals() if len(each) <= 24]
    chances = np.array([1 / (3 + len(each)) for each in known])
    picks = rng.choice(len(known), MADE_UP_LATER, p=chances / chances.sum())
    textbook = textbook_crystals()
    return (
        [substituted(known[index], rng) for index in picks]
        + [textbook[index] for index in rng.choice(len(textbook), 60)]
        + [build_prototype(f"half-heusler:{name}")[1] for name in rng.choice(half_heuslers(), 30)]
    )


def roughly_relaxed(guess: Atoms) -> Atoms:
    """The lowest cell that a few steps reach."""
    tried: list[Evaluation] = []

    def evaluate(cells: Sequence[Atoms]) -> list[Evaluation]:
        tried.extend(teacher(TEACHERS[0]).evaluate(cells))
        return tried[-1:]

    with suppress(ThermaflowError):
        relax_together([guess], evaluate, "cell", ROUGHLY_RELAXED)
    return min(tried, key=lambda each: each.energy).atoms if tried else guess


def supercell(crystal: Atoms, size: int, rng: np.random.Generator) -> Atoms:
    """A random shape, so that the samples hold many wave vectors."""
    diagonal = np.ones(3, int)
    for prime in (2, 2, 2, 2, 3, 3, 5, 7, 11, 13):
        if size % prime == 0:
            diagonal[rng.integers(3)] *= prime
            size //= prime
    cell = Atoms(crystal.numbers, crystal.positions, cell=crystal.cell, pbc=True).repeat(diagonal)
    hermite = np.diag(diagonal) + np.triu(rng.integers(0, diagonal, (3, 3)), 1)
    cell.set_cell(minkowski_reduce(hermite @ crystal.cell.array)[0])
    return cell


def thermal_moves(cell: Atoms, size: float, rng: np.random.Generator) -> np.ndarray:
    """Between white noise and the heat of a spring model; `size` is in bond lengths."""
    count = len(cell)
    if count == 1:
        return np.zeros((1, 3))
    bonds = find_bonds(cell, max(3.5, 1.6 * (cell.get_volume() / count) ** (1 / 3)))
    unit = bonds.vectors / bonds.lengths[:, None]
    springs = (unit[:, :, None] * unit[:, None] + 0.06 * np.eye(3)) / bonds.lengths[
        :, None, None
    ] ** 6
    blocks = np.zeros((count, count, 3, 3))
    np.add.at(blocks, (bonds.first, bonds.second), -springs)
    np.add.at(blocks, (bonds.first, bonds.first), springs)
    values, modes = np.linalg.eigh(blocks.swapaxes(1, 2).reshape(3 * count, -1))
    softness = (values[3:] + 0.03 * np.median(values[3:]) + 1e-9) ** -rng.uniform(0.25, 0.55)
    moves = modes[:, 3:] @ (
        softness / np.sqrt(np.mean(softness**2)) * rng.normal(size=len(softness))
    )
    return size * (cell.get_volume() / count) ** (1 / 3) * moves.reshape(-1, 3)


def random_strain(size: float, rng: np.random.Generator) -> np.ndarray:
    strain = rng.normal(scale=size, size=(3, 3))
    return (strain + strain.T) / 2 + np.eye(3) * rng.normal(scale=size / 2)


def pair_of(cell: Atoms, elastic: bool, rng: np.random.Generator) -> list[Atoms]:
    """Two cells on either side of a centre, which is mostly the crystal near its own volume."""
    wide = rng.random() < 0.06
    centre = strained(cell, np.eye(3) * rng.normal(-0.004, 0.045 if wide else 0.011))
    if wide or rng.random() < 0.12:
        centre = strained(centre, random_strain(0.03 if wide else 0.012, rng))
        centre.positions += thermal_moves(centre, 0.04 if wide else 0.02, rng)
    size = rng.uniform(0, 0.015) if elastic else np.exp(rng.uniform(np.log(0.02), np.log(0.075)))
    moves = thermal_moves(centre, size, rng)
    strain = random_strain(rng.uniform(0.007, 0.02) if elastic else rng.uniform(0, 0.012), rng)
    cells = []
    for sign in (1, -1):
        moved = centre.copy()
        moved.positions += sign * moves
        cells.append(strained(moved, sign * strain))
    return cells


def pairs_of(crystal: Atoms, atoms: int, rng: np.random.Generator) -> Iterator[list[Atoms]]:
    count = len(crystal)
    for _ in range((count <= 12) + (count <= 4) * (1 + atoms // 30)):
        yield pair_of(supercell(crystal, 1, rng), True, rng)
    while atoms > 0:
        cell = supercell(crystal, max(1, round(rng.uniform(6, 14) / count)), rng)
        if rng.random() < 0.08:
            cell = alloyed(cell, rng)
        atoms -= len(cell)
        yield pair_of(cell, count > 12 and rng.random() < 0.25, rng)


def labelled(pairs: list[list[Atoms]]) -> Iterator[tuple[list[Evaluation], ...]]:
    """Each teacher's answers for each pair, unless one of them has fallen into a hole."""
    cells = [cell for pair in pairs if composition(pair[0]) not in held_out() for cell in pair]
    try:
        answers = [teacher(name).evaluate(cells) for name in TEACHERS]
    except ThermaflowError:
        return
    for start in range(0, len(cells), 2):
        both = tuple(each[start : start + 2] for each in answers)
        ours, theirs = (np.array([each.forces for each in found]) for found in both)
        agree = np.abs(ours - theirs).mean() < 0.02 + 0.5 * np.abs(ours).mean()
        if agree and np.abs(ours).max() < 40:
            yield both


def mean_label(first: Evaluation, second: Evaluation) -> Evaluation:
    """Energies are the first teacher's, which shares the Materials Project's references."""
    if atomic_numbers["Yb"] in first.atoms.numbers:  # the teachers' data give it other valences
        return first
    forces, stress = (first.forces + second.forces) / 2, (first.stress + second.stress) / 2
    return Evaluation(first.atoms, first.energy, forces, stress)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", type=int, nargs="+")
    WORK.mkdir(parents=True, exist_ok=True)
    for part in parser.parse_args().parts:
        path = WORK / f"cells-{part:03d}.pickle"
        if path.exists():
            continue
        rng = np.random.default_rng(part)
        pairs = [
            labels
            for crystal, atoms in crystals_of(part, rng)
            for labels in labelled(list(pairs_of(crystal, atoms, rng)))
        ]
        path.with_suffix(".part").write_bytes(pickle.dumps(pairs))
        path.with_suffix(".part").replace(path)
        atoms = sum(2 * len(first[0].atoms) for first, _ in pairs)
        print(f"{part}: {len(pairs)} pairs, {atoms} atoms, {time.process_time():.0f} s", flush=True)


if __name__ == "__main__":
    main()
