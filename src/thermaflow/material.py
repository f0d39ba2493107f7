"""A named crystal, its plain stored form, and content keys."""

import hashlib
import json
import math
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
from ase import Atoms
from monty.json import MSONable


class PlainStructure(TypedDict):
    """A crystal in few bytes, as jobs carry it. `pymatgen.core.Structure(**plain)` rebuilds it."""

    lattice: list[list[float]]  # one vector a row, Å
    species: list[str]
    coords: list[list[float]]  # fractional
    # Only where they were given: "mass" in amu, and the collinear starting "magmom" in μB.
    site_properties: NotRequired[dict[str, list[float]]]


def own_masses(atoms: Atoms) -> np.ndarray | None:
    """None where every element has its natural isotopes."""
    return atoms.arrays.get("masses")


def own_moments(atoms: Atoms) -> np.ndarray | None:
    """None where the magnetic state is left to the engine."""
    moments = atoms.get_initial_magnetic_moments()
    return moments if moments.any() else None


def moved(atoms: Atoms, lattice: np.ndarray, positions: np.ndarray) -> Atoms:
    """The same atoms, with their masses and moments, at other Cartesian positions."""
    masses, moments = own_masses(atoms), own_moments(atoms)
    return Atoms(atoms.numbers, positions, cell=lattice, pbc=True, masses=masses, magmoms=moments)


def to_plain(atoms: Atoms) -> PlainStructure:
    plain: PlainStructure = {
        "lattice": atoms.cell.array.tolist(),
        "species": atoms.get_chemical_symbols(),
        "coords": atoms.get_scaled_positions(wrap=False).tolist(),
    }
    properties = {"mass": own_masses(atoms), "magmom": own_moments(atoms)}
    if given := {name: each.tolist() for name, each in properties.items() if each is not None}:
        plain["site_properties"] = given
    return plain


def to_sites(plain: PlainStructure) -> dict[str, Any]:
    """The layout of rows and documents, which `pymatgen.core.Structure.from_dict` reads."""
    properties = plain.get("site_properties") or {}
    sites = [
        {
            "species": [{"element": symbol, "occu": 1}],
            "abc": place,
            "properties": {name: values[index] for name, values in properties.items()},
        }
        for index, (symbol, place) in enumerate(zip(plain["species"], plain["coords"], strict=True))
    ]
    return {"lattice": {"matrix": plain["lattice"]}, "sites": sites}


def as_plain(stored: Any) -> PlainStructure:
    """From either stored layout."""
    if (sites := stored.get("sites")) is None:
        return stored
    plain: PlainStructure = {
        "lattice": stored["lattice"]["matrix"],
        "species": [site["species"][0]["element"] for site in sites],
        "coords": [site["abc"] for site in sites],
    }
    if names := sites[0].get("properties"):
        plain["site_properties"] = {k: [site["properties"][k] for site in sites] for k in names}
    return plain


def to_atoms(stored: Any) -> Atoms:
    plain = as_plain(stored)
    properties = plain.get("site_properties") or {}
    return Atoms(
        plain["species"],
        cell=plain["lattice"],
        scaled_positions=plain["coords"],
        pbc=True,
        masses=properties.get("mass"),
        magmoms=properties.get("magmom"),
    )


def digest(*parts: Any) -> str:
    """A content key for JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, which is read again only once it has changed."""
    status = path.stat()
    return _content_digest(path.resolve(), status.st_ctime_ns, status.st_ino, status.st_size)


@cache
def _content_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def structure_digest(plain: PlainStructure) -> str:
    """Rounded, so that the last bits of another machine's arithmetic give the same key."""
    numbers = np.round(np.vstack([plain["lattice"], plain["coords"]]), 7) + 0.0  # no -0.0
    properties = [plain["site_properties"]] if plain.get("site_properties") else []
    return digest(plain["species"], numbers.tolist(), *properties)


@dataclass
class Material(MSONable):
    """A crystal under the name that the user gave it.

    A bare formula has no structure until one is found. Its `origin` then identifies the search,
    so that the row is the same before and after.
    """

    name: str
    structure: PlainStructure | None
    origin: str | None = None
    source: str | None = None  # the file or prototype that it came from

    @cached_property
    def structure_key(self) -> str:
        return structure_digest(self.found)

    @property
    def identity(self) -> str:
        """Tells it from other materials of its name."""
        return self.origin or self.structure_key

    @property
    def found(self) -> PlainStructure:
        if self.structure is None:
            raise ValueError(f"{self.name} has no structure yet")
        return self.structure

    @property
    def elements(self) -> list[str]:
        return sorted(set(self.found["species"]))

    def composition_fields(self) -> dict[str, Any]:
        """The reduced `formula`, `elements` and `composition`, once there is a structure."""
        return _composition_fields(tuple(self.structure["species"])) if self.structure else {}

    def row_id(self, engine_id: str) -> str:
        """The `material_id` of this material's row for one engine."""
        return row_id(self.name, self.identity, engine_id)


def row_id(name: str, identity: str, engine_id: str) -> str:
    return digest(name, identity, engine_id)


@lru_cache(maxsize=256)
def _composition_fields(species: tuple[str, ...]) -> dict[str, Any]:
    from pymatgen.core import Composition

    counts = Counter(sorted(species))
    divisor = math.gcd(*counts.values())
    return {
        "formula": Composition(counts).reduced_formula,
        "elements": list(counts),
        "composition": {element: count // divisor for element, count in counts.items()},
    }
