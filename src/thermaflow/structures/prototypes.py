"""Textbook structures by name, such as `rocksalt:NaCl` and `half-heusler:ZrNiSn`."""

import re
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from ase import Atoms

from thermaflow.errors import InputError
from thermaflow.formats.structure_checks import checked
from thermaflow.material import Material, PlainStructure, commonest, to_atoms
from thermaflow.physics.alloys.sites import VACANCY
from thermaflow.physics.geometry import contact_length, nearest_neighbor_distance
from thermaflow.settings import check_keys
from thermaflow.structures.alloys import Series, alloy_species, name_of, read_sublattices

_FCC = [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]]
_BCC = [[-0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0.5, 0.5, -0.5]]
_HEXAGONAL = [[1, 0, 0], [-0.5, 3**0.5 / 2, 0], [0, 0, (8 / 3) ** 0.5]]


class Prototype(NamedTuple):
    example: str
    lattice: list
    sites: list  # for each element of the formula, its fractional positions
    bond_scale: float = 1.0  # typical bond length over the sum of the covalent radii


def _diagonal(*fractions: float) -> list[list[float]]:
    return [[fraction] * 3 for fraction in fractions]


def _hexagonal_pair(height: float) -> list[list[float]]:
    return [[1 / 3, 2 / 3, height], [2 / 3, 1 / 3, height + 0.5]]


PROTOTYPES = {
    # The middle element is on 4c, at (¼, ¼, ¼).
    "half-heusler": Prototype(
        "ZrNiSn", _FCC, [_diagonal(0), _diagonal(0.25), _diagonal(0.5)], 0.95
    ),
    "fcc": Prototype("Al", _FCC, [_diagonal(0)], 1.05),
    "bcc": Prototype("Na", _BCC, [_diagonal(0)]),
    "hcp": Prototype("Mg", _HEXAGONAL, [_hexagonal_pair(0.25)], 1.05),
    "diamond": Prototype("Si", _FCC, [_diagonal(0, 0.25)], 1.05),
    "rocksalt": Prototype("NaCl", _FCC, [_diagonal(0), _diagonal(0.5)]),
    "cesium-chloride": Prototype("CsCl", np.eye(3).tolist(), [_diagonal(0), _diagonal(0.5)]),
    "zincblende": Prototype("GaAs", _FCC, [_diagonal(0), _diagonal(0.25)]),
    "wurtzite": Prototype("AlN", _HEXAGONAL, [_hexagonal_pair(0), _hexagonal_pair(0.375)]),
    "fluorite": Prototype("CaF2", _FCC, [_diagonal(0), _diagonal(0.25, 0.75)]),
    "antifluorite": Prototype("Li2O", _FCC, [_diagonal(0.25, 0.75), _diagonal(0)]),
}


def is_prototype(text: str) -> bool:
    """A suffix such as .cif marks a file."""
    return re.fullmatch(r"\s*[A-Za-z][A-Za-z_ -]+:(?:[\w\s(),□]|\.(?![A-Za-z]))*", text) is not None


def prototype_materials(text: str, series: Series | None = None) -> list[Material]:
    """The crystal or alloy under its formula as written, or each composition of a series."""
    kind, formula = (part.strip() for part in text.split(":"))
    kind = re.sub("[_ ]", "-", kind.lower())
    check_keys([kind], PROTOTYPES, "prototype")
    prototype = PROTOTYPES[kind]
    needed = np.array([len(sites) for sites in prototype.sites])
    counts = (needed // needed.min()).tolist()
    plain_text = re.sub(r"\s", "", normalize("NFKC", formula)).replace("□", VACANCY)
    if plain_text.count("(") != plain_text.count(")"):
        raise InputError(f"{text}: a bracket is not closed. In a YAML list, put a series in quotes")
    try:
        # pymatgen would reorder the formula, and the order is what places the atoms.
        choices = read_sublattices(
            plain_text, counts, f"{kind} takes a formula like {prototype.example}"
        )
        is_series, materials = any(isinstance(each, list) for each in choices), []
        for shares in (series or Series(text)).compositions(choices):
            species = alloy_species(
                [each for each, n in zip(shares, needed, strict=True) for _ in range(n)]
            )
            plain = {**_crystal(kind, tuple(map(commonest, species))), "species": species}
            name = name_of(shares, counts) if is_series else formula
            materials.append(Material(name, plain, source=f"{kind}:{name}" if is_series else text))  # type: ignore[arg-type]
    except InputError as error:
        raise InputError(f"{text}: {error}") from None
    return materials


def build_prototype(text: str) -> tuple[str, Atoms]:
    """The formula as written, and the ordered crystal at a first guess of its size."""
    material, *others = prototype_materials(text)
    if others:
        raise InputError(f"{text} is a series, and one crystal is needed here")
    return material.name, to_atoms(material.found)


@lru_cache(maxsize=64)
def _crystal(kind: str, symbols: tuple[str, ...]) -> PlainStructure:
    prototype = PROTOTYPES[kind]
    atoms = Atoms(
        symbols, cell=prototype.lattice, scaled_positions=np.vstack(prototype.sites), pbc=True
    )
    scale = (
        prototype.bond_scale
        * contact_length(atoms, atoms.numbers)
        / nearest_neighbor_distance(atoms)
    )
    atoms.set_cell(atoms.cell.array * scale, scale_atoms=True)
    return checked(atoms)
