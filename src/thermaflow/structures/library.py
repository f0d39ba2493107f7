"""Offline candidates: known crystals, redecorated with the elements of a formula."""

import gzip
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii
from pymatgen.core import Element

from thermaflow.errors import CalculationError
from thermaflow.extensions import GROUND_STATES
from thermaflow.material import PlainStructure, to_atoms, to_plain
from thermaflow.physics.geometry import find_bonds
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.structures.prototypes import PROTOTYPES, build_prototype

MAX_CANDIDATES = 40
MAX_TEMPLATE_ATOMS = 60
COPIES_OF_A_TYPE = 2  # crystals of one space group and size differ in their free parameters
SYMMETRY_TOLERANCE = 0.01  # Å


@dataclass
class Template:
    name: str
    structure: PlainStructure

    @cached_property
    def counts(self) -> dict[str, int]:
        return reduced_counts(self.structure["species"])

    @cached_property
    def primitive(self) -> Atoms:
        return standard_primitive(to_atoms(self.structure), SYMMETRY_TOLERANCE)

    @cached_property
    def space_group(self) -> int:
        return find_symmetry(self.primitive).number


def reduced_counts(species: list[str]) -> dict[str, int]:
    counts = Counter(sorted(species))
    return {symbol: count // math.gcd(*counts.values()) for symbol, count in counts.items()}


@cache
def ground_states() -> list[Template]:
    """The lowest known polymorph of each compound that a study ships."""
    return [
        Template(crystal["polymorph"], crystal["structure"])
        for path in GROUND_STATES
        for crystal in json.loads(path.read_text("utf-8"))["crystals"]
    ]


@cache
def elemental_crystals() -> list[Template]:
    text = files("thermaflow").joinpath("data/elemental_references.json").read_text("utf-8")
    elements = json.loads(text)["elements"]
    return [Template(symbol, each["structure"]) for symbol, each in elements.items()]


@cache
def templates() -> list[Template]:
    """Those, the textbook prototypes, common types, and the AFLOW library of pymatgen."""
    packed = files("thermaflow").joinpath("data/structure_types.json.gz").read_bytes()
    common = [Template(**each) for each in json.loads(gzip.decompress(packed))["crystals"]]
    textbook = [
        Template(kind, to_plain(build_prototype(f"{kind}:{each.example}")[1]))
        for kind, each in PROTOTYPES.items()
    ]
    packed = files("pymatgen.analysis.prototypes").joinpath("aflow_prototypes.json.gz").read_bytes()
    aflow = []
    for entry in json.loads(gzip.decompress(packed)):
        sites = entry["snl"]["sites"]
        if all(len(site["species"]) == 1 and site["species"][0]["occu"] == 1 for site in sites):
            structure: PlainStructure = {
                "lattice": entry["snl"]["lattice"]["matrix"],
                "species": [site["species"][0]["element"] for site in sites],
                "coords": [site["abc"] for site in sites],
            }
            aflow.append(Template(entry["tags"]["aflow"], structure))
    return ground_states() + elemental_crystals() + textbook + common + aflow


def decorated(counts: Mapping[str, int], held_out: bool = False) -> dict[str, Atoms]:
    """Templates of this stoichiometry, those of the most similar elements first.

    `held_out` leaves out crystals of this very composition, to measure the search fairly.
    """
    options = [
        (sum(_unlikeness(old, new) for old, new in swap.items()), number, swap)
        for number, template in enumerate(templates())
        if not (held_out and template.counts == counts)
        for swap in _swaps(template.counts, counts)
    ]
    candidates: dict[str, Atoms] = {}
    types: Counter[tuple] = Counter()
    for _, number, swap in sorted(options, key=lambda option: option[:2]):
        template = templates()[number]
        try:
            kind = (template.space_group, len(template.primitive))
        except CalculationError:
            continue
        types[kind] += 1
        # With several elements, which goes where matters as much as the type.
        allowed = COPIES_OF_A_TYPE * math.factorial(max(1, len(counts) - 1))
        if types[kind] <= allowed and len(template.primitive) <= MAX_TEMPLATE_ATOMS:
            changes = ", ".join(f"{old}→{new}" for old, new in swap.items())
            candidates[f"prototype {template.name} ({changes})"] = _swapped(template, swap)
        if len(candidates) == MAX_CANDIDATES:
            break
    return candidates


def _swaps(old: Mapping[str, int], new: Mapping[str, int]) -> Iterator[dict[str, str]]:
    if sorted(old.values()) == sorted(new.values()):
        for order in itertools.permutations(new):
            if [new[symbol] for symbol in order] == list(old.values()):
                yield dict(zip(old, order, strict=True))


@cache
def _unlikeness(first: str, second: str) -> float:
    return float(np.linalg.norm(_character(first) - _character(second)))


def _character(symbol: str) -> np.ndarray:
    """Scaled so that 1 is about the step from one halogen to the next."""
    element = Element(symbol)
    electronegativity = 2.0 if math.isnan(element.X) else element.X
    return np.array([electronegativity / 0.4, covalent_radii[element.Z] / 0.3, element.group / 2])


def _swapped(template: Template, swap: Mapping[str, str]) -> Atoms:
    """Scaled so that the closest contacts keep their length relative to the covalent radii."""
    atoms = template.primitive.copy()
    bonds = find_bonds(atoms, max(4.5, 1.5 * (atoms.get_volume() / len(atoms)) ** (1 / 3)))

    def stretch() -> float:
        radii = covalent_radii[atoms.numbers]
        least = np.full(len(atoms), 3.0)
        np.minimum.at(
            least, bonds.first, bonds.lengths / (radii[bonds.first] + radii[bonds.second])
        )
        return least.mean()

    before = stretch()
    atoms.numbers = [atomic_numbers[swap[symbol]] for symbol in atoms.symbols]
    atoms.set_cell(atoms.cell.array * before / stretch(), scale_atoms=True)
    return atoms
