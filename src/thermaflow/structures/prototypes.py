"""Textbook structures by name, such as `rocksalt:NaCl` and `half-heusler:ZrNiSn`."""

import re
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii

from thermaflow.errors import InputError
from thermaflow.physics.geometry import find_bonds
from thermaflow.settings import check_keys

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
    return re.fullmatch(r"\s*[A-Za-z][A-Za-z_ -]+:\s*\w*\s*", text) is not None


def build_prototype(text: str) -> tuple[str, Atoms]:
    """The formula as written, and the crystal at a first guess of its size."""
    kind, formula = (part.strip() for part in text.split(":"))
    kind = re.sub("[_ ]", "-", kind.lower())
    check_keys([kind], PROTOTYPES, "prototype")
    prototype = PROTOTYPES[kind]
    parts = re.findall(r"([A-Z][a-z]?)(\d*)", formula)
    for symbol, _ in parts:
        if not atomic_numbers.get(symbol):
            raise InputError(f"{text}: {symbol} is not an element")
    # pymatgen would reorder the formula, and the order is what places the atoms.
    counts = np.array([int(count or 1) for _, count in parts])
    needed = np.array([len(sites) for sites in prototype.sites])
    if "".join(map("".join, parts)) != formula or not np.array_equal(
        counts, needed // needed.min()
    ):
        raise InputError(f"{text}: {kind} takes a formula like {prototype.example}")

    symbols = np.repeat([symbol for symbol, _ in parts], needed).tolist()
    atoms = Atoms(
        symbols, cell=prototype.lattice, scaled_positions=np.vstack(prototype.sites), pbc=True
    )
    bonds = find_bonds(atoms, 1.01)
    radii = covalent_radii[atoms.numbers]
    nearest = bonds.lengths < 1.05 * bonds.lengths.min()
    touching = (radii[bonds.first] + radii[bonds.second])[nearest].mean()
    scale = prototype.bond_scale * touching / bonds.lengths.min()
    atoms.set_cell(atoms.cell.array * scale, scale_atoms=True)
    return formula, atoms
