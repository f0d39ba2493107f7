"""The sites that a CIF lists, and the atoms that symmetry makes of them."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, atomic_numbers
from pymatgen.core import Element

from thermaflow.errors import InputError
from thermaflow.formats.cif_blocks import Block
from thermaflow.formats.space_groups import Setting
from thermaflow.formats.structure_checks import (
    OCCUPANCY_ROUNDING,
    check_count,
    checked_sites,
    set_occupants,
)
from thermaflow.material import Occupants, commonest, occupants
from thermaflow.physics.phonons.masses import HYDROGEN_ISOTOPES, isotope_masses

SAME_SITE = 0.1  # Å; joins the images of a rounded coordinate, such as 0.33
# Fractional. A site that is further from its special position is moved onto it.
LEFT_AS_GIVEN = 1.25e-3
_HYDROUS = re.compile(r"wat|o-?h|ow|h2o", re.IGNORECASE)  # how mineralogists label such oxygens


@dataclass(frozen=True)
class Site:
    label: str
    symbol: str
    mass: float  # amu
    position: np.ndarray  # (3,), fractional
    occupancy: float
    moment: np.ndarray  # (3,), μB per Å along each lattice vector

    @property
    def is_full(self) -> bool:
        return abs(self.occupancy - 1) <= OCCUPANCY_ROUNDING


def read_sites(block: Block, lattice: np.ndarray, expected: Collection[str]) -> list[Site]:
    """`expected` are the elements of the file's formula, which settle labels such as CA1."""
    types = block.texts("_atom_site_type_symbol")
    labels = block.texts("_atom_site_label") or types
    check_count(len(labels))
    if block.texts("_atom_site_cartn_x") and not block.texts("_atom_site_fract_x"):
        positions = _cartesian(block, lattice)
    else:
        positions = _vectors(block, "_atom_site_fract_")
    for third in (1 / 3, 2 / 3):
        positions[np.abs(positions - third) <= 1e-4] = third
    occupancies = np.broadcast_to(block.numbers("_atom_site_occupancy", 1.0), len(labels))
    moments = {}
    if magnetic := block.texts("_atom_site_moment_label"):
        along_axes = _vectors(block, "_atom_site_moment_crystalaxis_")
        moments = dict(zip(magnetic, along_axes / np.linalg.norm(lattice, axis=1), strict=True))

    blank = [""] * len(labels)
    flags = block.texts("_atom_site_calc_flag") or blank
    capitals = not any(re.match("[A-Z][a-z]", each) for each in (*labels, *types))
    sites = []
    for label, kind, position, occupancy, flag in zip(
        labels, types or blank, positions, occupancies, flags, strict=True
    ):
        if occupancy and flag != "dum":  # a dummy marks a place, such as the centre of a ring
            symbol, mass = _element(label, kind, expected, capitals)
            moment = moments.get(label, np.zeros(3))
            sites.append(Site(label, symbol, mass, position, occupancy, moment))
    oxygens = [site.label for site in sites if site.symbol == "O"]
    hydrous = any(map(_HYDROUS.match, oxygens + types)) and "H" not in expected
    attached = block.numbers("_atom_site_attached_hydrogens", 0.0).any()
    if (hydrous or attached) and all(site.symbol != "H" for site in sites):
        raise InputError("it has hydroxyl, water or attached hydrogen, but no hydrogen sites")
    return sites


def fill_cell(sites: list[Site], setting: Setting, lattice: np.ndarray) -> Atoms:
    """Every image of every site, each place once."""
    sharers: list[list[Site]] = []  # of each orbit
    positions, moments, orbits = np.empty((0, 3)), np.empty((0, 3)), np.empty(0, int)
    axial = np.linalg.det(setting.rotations) * setting.reversals
    for site in sites:
        taken = np.linalg.norm(_nearest(positions - site.position) @ lattice, axis=1) < SAME_SITE
        if taken.any():
            sharers[orbits[taken.argmax()]].append(site)
            continue
        images, used = _orbit(site.position, setting, lattice)
        turned = axial[used, None] * (setting.rotations[used] @ site.moment)
        positions, moments = np.vstack([positions, images]), np.vstack([moments, turned @ lattice])
        orbits = np.append(orbits, [len(sharers)] * len(images))
        sharers.append([site])
        check_count(len(positions), at_least=True)
    check_count(len(positions))
    shares, masses = zip(*map(_contents, sharers), strict=True)
    symbols = list(map(commonest, shares))
    # In pymatgen's order, on which the keys of stored results depend.
    elements = sorted({Element(site.symbol) for site in sites})
    order = np.argsort(
        np.array([elements.index(Element(each)) for each in symbols])[orbits],
        kind="stable",
    )
    atoms = Atoms(
        [symbols[orbit] for orbit in orbits[order]],
        scaled_positions=positions[order],
        cell=lattice,
        pbc=True,
        masses=np.array(masses)[orbits[order]],
        magmoms=moments[order] if moments.any() else None,
    )
    labels = [", ".join(f"{s.label} {s.occupancy:g}" for s in each[:6]) for each in sharers]
    species = checked_sites(shares, labels=labels)
    set_occupants(atoms, [occupants(species[orbit]) for orbit in orbits[order]])
    return atoms


def _orbit(place: np.ndarray, setting: Setting, lattice: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct images of a position, and the first operation that gives each."""
    moves = _nearest(setting.rotations @ place + setting.translations - place)
    to_special = moves[np.linalg.norm(moves @ lattice, axis=1) < SAME_SITE].mean(axis=0)
    exact = setting.rotations @ (place + to_special) + setting.translations
    # The odd offset keeps the edges of the boxes away from all round numbers.
    boxes = np.floor(exact * 10**5 + 1 / np.pi).astype(np.int64) % 10**5
    used = np.sort(np.unique(boxes @ [1, 10**5, 10**10], return_index=True)[1])
    if np.abs(to_special).max() > LEFT_AS_GIVEN:
        place = place + to_special
    images = setting.rotations[used] @ place + setting.translations[used]
    return images - np.floor(images), used


def _nearest(steps: np.ndarray) -> np.ndarray:
    return steps - np.rint(steps)


def _contents(sites: list[Site]) -> tuple[Occupants, float]:
    """The fractions at one place, and the commonest element's mass.

    Sites there may also repeat an atom, or share it out among isotopes or valences.
    """
    if all(
        each.is_full and (each.symbol, each.mass) == (sites[0].symbol, sites[0].mass)
        for each in sites
    ):
        sites = sites[:1]
    shares: Occupants = {}
    for site in sites:
        shares[site.symbol] = shares.get(site.symbol, 0) + float(site.occupancy)
    if len(shares) > 1 and any(
        each.mass != atomic_masses[atomic_numbers[each.symbol]] for each in sites
    ):
        raise InputError(f"the site {sites[0].label[:20]} has an isotope beside another element")
    own = [each for each in sites if each.symbol == commonest(shares)]
    return shares, round(sum(each.mass * each.occupancy for each in own) / shares[own[0].symbol], 8)


def _element(label: str, kind: str, expected: Collection[str], capitals: bool) -> tuple[str, float]:
    """The symbol and mass that a type such as Fe3+ or 13C means, or else a label such as OH1."""
    found = re.match(r"(\d*)([A-Za-z]{0,2})", kind or label)
    assert found
    isotope, letters = found[1] if kind else "", found[2]
    readings = [letters.capitalize(), letters[:1].upper()]
    if _HYDROUS.match(kind or label):
        readings = ["O"]
    elif letters.isupper() and not (capitals or kind) and letters[0] in "HCNO" and letters != "CL":
        readings.reverse()  # HO1 beside Mg1 is not holmium; CA1 may be a carbon
        unclear = letters != "HO" and readings[1] in atomic_numbers and len(letters) == 2
        if unclear and sum(each in expected for each in readings) != 1:
            raise InputError(
                f"the site {label[:20]} may be {' or '.join(readings)}; add _atom_site_type_symbol"
            )
    elif letters[1:].islower() and readings[1] not in (*"HCNO", *expected):
        readings.pop()  # Oa is an oxygen, but Vac is not vanadium
    if readings[0] == "H" and re.match(r"D(?![a-z])", label):
        readings = ["D"]
    # T1 is a tetrahedral site, so only a type can mean tritium.
    known = [each for each in readings if atomic_numbers.get(each) or each == "D"]
    if letters == "T" and kind:
        known = ["T"]
    if not known:
        raise InputError(f"the site {label[:20]} names no element; add _atom_site_type_symbol")
    symbol = known[0] if kind else next((each for each in known if each in expected), known[0])
    if symbol in HYDROGEN_ISOTOPES:
        return "H", HYDROGEN_ISOTOPES[symbol]
    number = atomic_numbers[symbol]
    if isotope and int(isotope) not in isotope_masses(number):
        raise InputError(f"the site {label[:20]} holds {kind[:20]}, which is not an isotope")
    return symbol, isotope_masses(number)[int(isotope)] if isotope else atomic_masses[number]


def _vectors(block: Block, prefix: str) -> np.ndarray:
    return np.column_stack([block.numbers(prefix + axis) for axis in "xyz"])


def _cartesian(block: Block, lattice: np.ndarray) -> np.ndarray:
    """As fractions. Without a matrix, a lies along x and b in the xy plane."""
    axes = np.linalg.cholesky(lattice @ lattice.T)
    for prefix in ("_atom_sites_cartn_tran_matrix_", "_atom_sites_cartn_transform_mat_"):
        if block.text(f"{prefix}11"):
            axes = np.array([[block.number(f"{prefix}{i}{j}") for i in "123"] for j in "123"])
    return _vectors(block, "_atom_site_cartn_") @ np.linalg.inv(axes)
