"""An endless stream of ± pairs, each one new, packed into arrays of fixed sizes."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii
from cell_files import load_cells
from disturbances import pair_of, supercell
from sources import HERE, WORK, composition, dft_cells
from student import radii

from thermaflow.engines.weights import CORRECTION
from thermaflow.errors import ThermaflowError
from thermaflow.potentials.correction import PairCorrection
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.network import Arrays
from thermaflow.records import Evaluation

FAMILY = HERE.parent / "half_heusler"
FAMILY_SHARE, ELASTIC_SHARE, OPENED_SHARE = 0.003, 0.025, 0.02  # of the pairs
EDGES_PER_ATOM, ATOMS_PER_PAIR = 58, 12  # for which a batch has room
RADII = radii().clip(3.0)  # the teachers reach 6 Å
OVERLAP = 0.5  # of the covalent radii's sum; closer atoms find holes in the teachers
TOO_WIDE = {(("Rb", 1),), (("Cs", 1),)}  # for the teachers' reach


class Pair(NamedTuple):
    cells: list[Atoms]
    taught: tuple[bool, bool, bool]  # whether the teachers give energy, forces and stress
    known: list[Evaluation] | None = None  # from DFT


@cache
def elastic_pairs() -> list[Pair]:
    cells = {
        (composition(each.atoms), each.atoms.info["name"]): each
        for each in dft_cells(HERE / "elastic_cells.extxyz")
    }
    names = [("squeezed", "stretched"), ("tall", "flat"), ("sheared", "rest"), ("displaced",) * 2]
    return [
        by_dft(cells[counts, first], cells[counts, second])
        for counts, name in cells
        for first, second in names
        if name == first
    ]


@cache
def family_pairs() -> list[Pair]:
    """Each PBEsol cell less the correction, paired with itself."""
    correction, pairs = PairCorrection(CORRECTION.arrays()), []
    for cell in dft_cells(FAMILY / "dft_cells" / "*.extxyz"):
        graph = Graph.of(cell.atoms, correction.radii)
        [added] = graph.evaluations(*correction(graph))
        plain = replace(cell, forces=cell.forces - added.forces, stress=cell.stress - added.stress)
        pairs.append(by_dft(plain, plain))
    return pairs


def by_dft(*known: Evaluation) -> Pair:
    return Pair([each.atoms for each in known], (False, False, False), list(known))


class Stream:
    """One compound in a hundred is kept for validation."""

    def __init__(self) -> None:
        self.crystals, self.weights = load_cells(WORK, "crystals-*.npz")
        opened = load_cells(WORK, "opened-*.npz")[0]
        self.opened = [Pair(opened[n : n + 2], (True,) * 3) for n in range(0, len(opened), 2)]
        self.elastic, self.family = elastic_pairs(), family_pairs()
        self.by_dft = {composition(pair.cells[0]) for pair in self.elastic}
        self.kept_back = np.array(
            [
                len(counts) > 1 and zlib.crc32(repr(counts).encode()) % 100 == 0
                for counts in map(composition, self.crystals)
            ]
        )

    def pairs(self, rng: np.random.Generator, validation: bool = False) -> Iterator[Pair]:
        weights = self.weights * (self.kept_back == validation)
        fixed = (
            (self.family, FAMILY_SHARE),
            (self.elastic, ELASTIC_SHARE),
            (self.opened, OPENED_SHARE),
        )
        while True:
            for index in rng.choice(len(weights), 1000, p=weights / weights.sum()):
                yield self._disturbed(self.crystals[index], rng)
                for pairs, share in () if validation else fixed:
                    if pairs and rng.random() < share:
                        yield pairs[rng.integers(len(pairs))]

    def _disturbed(self, crystal: Atoms, rng: np.random.Generator) -> Pair:
        elastic = rng.random() < 0.3
        size = 1 if elastic else max(1, round(rng.uniform(6, 20) / len(crystal)))
        counts = composition(crystal)
        taught = True, counts not in TOO_WIDE, counts not in self.by_dft
        return Pair(pair_of(supercell(crystal, size, rng), elastic, rng), taught)


def batches(pairs: Iterator[Pair], atoms: int) -> Iterator[Arrays]:
    room, chosen = np.array([atoms, atoms * EDGES_PER_ATOM, atoms // ATOMS_PER_PAIR - 1]), []
    used = np.zeros(3, int)
    for pair in pairs:
        try:
            graphs = [Graph.of(cell, RADII) for cell in pair.cells]
        except ThermaflowError:
            continue
        if any((each.lengths() < OVERLAP * each.reaches(covalent_radii)).any() for each in graphs):
            continue
        needed = [2 * len(pair.cells[0]), sum(len(each.vectors) for each in graphs), 1]
        if (used + needed > room).any() and chosen:
            yield packed(chosen, atoms)
            chosen, used = [], 0 * used
        if (used + needed <= room).all():
            chosen.append((pair, graphs))
            used += needed


def packed(chosen: list[tuple[Pair, list[Graph]]], atoms: int) -> Arrays:
    """The first half of the atoms holds each pair's first cell. The last pair owns the padding."""
    half, edges, count = atoms // 2, atoms * EDGES_PER_ATOM, atoms // ATOMS_PER_PAIR
    pairs = [pair for pair, _ in chosen]
    sizes = [len(pair.cells[0]) for pair in pairs]
    sides = [Graph.join([graphs[side] for _, graphs in chosen]) for side in (0, 1)]
    receivers = np.concatenate([sides[0].receivers, half + sides[1].receivers])
    senders = np.concatenate([sides[0].senders, half + sides[1].senders])
    spare = np.arange(len(receivers), edges) % atoms
    found = {
        "numbers": np.concatenate([np.pad(s.numbers, (0, half - sum(sizes))) for s in sides]),
        "bounds": np.searchsorted(receivers, np.arange(atoms + 1)),
        "receivers": np.concatenate([receivers, spare]),
        "senders": np.concatenate([senders, spare]),
        "vectors": np.vstack([sides[0].vectors, sides[1].vectors, np.full((len(spare), 3), 9.0)]),
        "owners": np.concatenate(
            [np.repeat(range(len(sizes)), sizes), [count - 1] * (half - sum(sizes))]
        ).astype(int),
        "sizes": np.ones(count),
        "weights": (np.arange(count) < len(pairs)).astype(float),
        "opening": np.zeros(count),
        "disputed": np.zeros(count, bool),
        "taught": np.zeros((3, count), bool),
        "energies": np.full((2, count), np.nan),  # GPAW's have another zero
        "forces": np.full((2, half, 3), np.nan),
        "virials": np.full((2, count, 9), np.nan),
    }
    for index, (pair, end) in enumerate(zip(pairs, np.cumsum(sizes), strict=True)):
        size, volumes = sizes[index], [cell.cell.volume for cell in pair.cells]
        found["sizes"][index], found["taught"][:, index] = size, pair.taught
        found["opening"][index] = abs(np.log(volumes[0] / volumes[1]))
        # The teachers' data give Yb different valences.
        found["disputed"][index] = atomic_numbers["Yb"] in pair.cells[0].numbers
        for side, known in enumerate(pair.known or ()):
            found["forces"][side, end - size : end] = known.forces
            found["virials"][side, index] = known.stress.ravel() * volumes[side] / size
    kinds = {"f": np.float32, "i": np.int32, "b": bool}
    return {name: each.astype(kinds[each.dtype.kind]) for name, each in found.items()}
