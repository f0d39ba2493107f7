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

from thermaflow.errors import InputError

Occupants = dict[str, float]  # the fraction of each element on a site; the rest of it is vacant


class PlainStructure(TypedDict):
    """A crystal in few bytes, as jobs carry it. `pymatgen.core.Structure(**plain)` rebuilds it."""

    lattice: list[list[float]]  # one vector a row, Å
    species: list[Any]  # an element's symbol, or the Occupants of a shared site
    coords: list[list[float]]  # fractional
    # Only where they were given: "mass" in amu, and the collinear starting "magmom" in μB.
    site_properties: NotRequired[dict[str, list[float]]]
    # Marks an alloy that stands for one quasirandom supercell, and not for the mean of them all.
    quasirandom: NotRequired[bool]


def occupants(species: str | Occupants) -> Occupants:
    return {species: 1} if isinstance(species, str) else species


def as_species(shares: Occupants) -> str | Occupants:
    """The commonest element first, or its symbol alone if it fills the site."""
    rounded = {symbol: round(float(share), 12) for symbol, share in sorted(shares.items())}
    ordered = {k: rounded[k] for k in sorted(rounded, key=lambda k: -rounded[k]) if rounded[k]}
    return next(iter(ordered)) if list(ordered.values()) == [1] else ordered


def commonest(species: str | Occupants) -> str:
    return species if isinstance(species, str) else max(sorted(species), key=species.__getitem__)


def has_shared_sites(plain: PlainStructure) -> bool:
    return not all(isinstance(each, str) for each in plain["species"])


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
            "species": [{"element": k, "occu": v} for k, v in occupants(species).items()],
            "abc": place,
            "properties": {name: values[index] for name, values in properties.items()},
        }
        for index, (species, place) in enumerate(
            zip(plain["species"], plain["coords"], strict=True)
        )
    ]
    return {"lattice": {"matrix": plain["lattice"]}, "sites": sites}


def as_plain(stored: Any) -> PlainStructure:
    """From either stored layout."""
    if (sites := stored.get("sites")) is None:
        return stored
    plain: PlainStructure = {
        "lattice": stored["lattice"]["matrix"],
        "species": [_species_of(site["species"]) for site in sites],
        "coords": [site["abc"] for site in sites],
    }
    if names := sites[0].get("properties"):
        plain["site_properties"] = {k: [site["properties"][k] for site in sites] for k in names}
    return plain


def _species_of(listed: list[dict[str, Any]]) -> str | Occupants:
    if len(listed) == 1 and listed[0].get("occu", 1) == 1:
        return listed[0]["element"]
    return as_species({each["element"]: each["occu"] for each in listed})


def to_atoms(stored: Any) -> Atoms:
    if has_shared_sites(plain := as_plain(stored)):
        raise InputError("this needs an ordered crystal, and a site is shared or partly vacant")
    return host_atoms(plain)


def host_atoms(plain: PlainStructure) -> Atoms:
    """With the commonest element on each site."""
    properties = plain.get("site_properties") or {}
    return Atoms(
        list(map(commonest, plain["species"])),
        cell=plain["lattice"],
        scaled_positions=plain["coords"],
        pbc=True,
        masses=properties.get("mass"),
        magmoms=properties.get("magmom"),
    )


def mean_atoms(plain: PlainStructure) -> Atoms:
    """The same, and each site weighs what it holds on average."""
    atoms = host_atoms(plain)
    masses = atoms.get_masses()
    for index, each in enumerate(plain["species"]):
        if not isinstance(each, str):
            masses[index] = Atoms(list(each)).get_masses() @ list(each.values())
    atoms.set_masses(masses)
    return atoms


@cache
def elemental_references() -> dict[str, Any]:
    """By symbol, each element's `structure` and its PBE `cohesive_energy` in eV per atom."""
    text = (Path(__file__).parent / "data" / "elemental_references.json").read_text("utf-8")
    return json.loads(text)["elements"]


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
    marks = ["quasirandom"] * plain.get("quasirandom", False)
    return digest(plain["species"], numbers.tolist(), *properties, *marks)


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
        return sorted({symbol for each in self.found["species"] for symbol in occupants(each)})

    @cached_property
    def is_alloy(self) -> bool:
        """Whether sites are shared or partly vacant, so that its values come from other cells'."""
        plain = self.structure
        return bool(plain and has_shared_sites(plain) and not plain.get("quasirandom"))

    def composition_fields(self) -> dict[str, Any]:
        """The reduced `formula`, `elements` and `composition`, once there is a structure."""
        if self.structure is None:
            return {}
        if has_shared_sites(self.structure):
            return _alloy_fields(self.structure["species"])
        return _composition_fields(tuple(self.structure["species"]))

    def row_id(self, engine_id: str) -> str:
        """The `material_id` of this material's row for one engine."""
        return row_id(self.name, self.identity, engine_id)


def row_id(name: str, identity: str, engine_id: str) -> str:
    return digest(name, identity, engine_id)


def _alloy_fields(species: list[Any]) -> dict[str, Any]:
    """The formula lists the sublattices in their order, for one formula unit of the sites."""
    sublattices = Counter(tuple(sorted(occupants(each).items())) for each in species)
    divisor, amounts = math.gcd(*sublattices.values()), dict[str, float]()
    for shares, count in sublattices.items():
        for symbol, share in shares:
            amounts[symbol] = round(amounts.get(symbol, 0) + share * count / divisor, 12)
    return {
        "formula": formula_text(amounts),
        "elements": sorted(amounts),
        "composition": dict(sorted(amounts.items())),
    }


def formula_text(amounts: dict[str, float]) -> str:
    written = {k: np.format_float_positional(v, 6, False, False, "-") for k, v in amounts.items()}
    return "".join(symbol + number * (number != "1") for symbol, number in written.items())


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
