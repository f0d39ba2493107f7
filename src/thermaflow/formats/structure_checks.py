"""What every crystal must be, wherever it came from, and the limits on structure inputs."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, atomic_numbers, covalent_radii

from thermaflow.errors import InputError
from thermaflow.material import (
    Occupants,
    PlainStructure,
    as_species,
    moved,
    own_masses,
    own_moments,
    to_plain,
)
from thermaflow.physics.alloys.sites import MOST_DEFECTS, MOST_PARENTS, sublattices_of
from thermaflow.physics.geometry import find_bonds
from thermaflow.physics.phonons.masses import isotope_masses, names_isotope, unless_natural

MAX_ATOMS = 2000
MAX_STRUCTURES_PER_FILE = 10_000
MAX_VOLUME_PER_ATOM = 2000.0  # Å³; caesium, the most open element, has 115
SHORTEST_DISTANCE = 0.6  # Å; H₂, the shortest bond, has 0.74
SHORTEST_FRACTION_OF_RADII = 0.5  # of the sum of the covalent radii
OCCUPANCY_ROUNDING = 0.005
MOMENT_NOISE = 0.05  # μB; computed moments that differ by less are equal


def checked(atoms: Atoms) -> PlainStructure:
    """The stored form of a crystal, or an InputError that says why it is not one."""
    shared = has_occupancies(atoms) and checked_sites(_occupants(atoms))
    check_geometry(atoms)
    crystal = moved(atoms, atoms.cell.array, atoms.positions)
    crystal.set_masses(unless_natural(atoms.numbers, own_masses(atoms)))
    crystal.set_initial_magnetic_moments(None)  # vectors cannot be overwritten by numbers
    crystal.set_initial_magnetic_moments(_moments(atoms))
    return {**to_plain(crystal), "species": shared} if shared else to_plain(crystal)


def set_occupants(atoms: Atoms, shares: Sequence[Occupants]) -> None:
    """In the form that ASE's CIF reader has for shared sites."""
    atoms.info["occupancy"] = {str(index): each for index, each in enumerate(shares)}
    atoms.set_array("spacegroup_kinds", np.arange(len(atoms)))


def has_occupancies(atoms: Atoms) -> bool:
    """Whether a site is shared or partly vacant."""
    table = atoms.info.get("occupancy", {}).values()
    return any(len(each) > 1 or abs(sum(each.values()) - 1) > OCCUPANCY_ROUNDING for each in table)


def _occupants(atoms: Atoms) -> list[Occupants]:
    table = atoms.info["occupancy"]
    listed = [table.get(str(k)) for k in atoms.arrays.get("spacegroup_kinds", range(len(atoms)))]
    if not all(each and k in each for k, each in zip(atoms.symbols, listed, strict=True)):
        raise InputError("its table of occupancies does not fit its atoms")
    return listed


def sums_to_one(shares: Sequence[float]) -> bool:
    """To within rounding, which is coarser for equal parts such as three of 0.33."""
    equal = len(shares) > 2 and max(shares) == min(shares)
    return abs(sum(shares) - 1) <= OCCUPANCY_ROUNDING * (len(shares) if equal else 1) + 1e-12


def checked_sites(
    sites: Sequence[Occupants], rounded: bool = True, labels: Sequence[str] = ()
) -> list[Any]:
    """The stored species. A file's `rounded` occupancies fill a site if they nearly do."""
    species = []
    for shares, label in zip_longest(sites, labels):
        listed = label or ", ".join(f"{symbol} {share:g}" for symbol, share in shares.items())
        total, is_full = sum(shares.values()), sums_to_one(list(shares.values()))
        if not all(atomic_numbers.get(k) and 0 <= share < np.inf for k, share in shares.items()):
            raise InputError(f"a site holds {listed}, which are not elements with fractions")
        if total > 1 and not is_full:
            raise InputError(f"atoms overlap: the occupancies of one site sum to over 1 ({listed})")
        if total < 1 - MOST_DEFECTS - 1e-9:
            raise InputError(
                f"a site has partial occupancy ({listed or 'none'}), and at most "
                f"{MOST_DEFECTS:.0%} of a site may be vacant. For split sites or interstitials, "
                "give an ordered structure"
            )
        scale = total if is_full and (rounded or total > 1) else 1
        species.append(as_species({symbol: share / scale for symbol, share in shares.items()}))
    if not all(isinstance(each, str) for each in species):
        parents = math.prod(len(each.main) for each in sublattices_of(species)[0])
        if parents > MOST_PARENTS:
            raise InputError(
                f"the alloy has {parents} ordered parents; the limit is {MOST_PARENTS}"
            )
    return species


def check_geometry(atoms: Atoms) -> None:
    check_count(len(atoms))
    if not (np.isfinite(atoms.positions).all() and np.isfinite(atoms.cell.array).all()):
        raise InputError("the cell or a position is not a finite number")
    if not atoms.pbc.all() or atoms.cell.volume < 1e-6:
        raise InputError(
            "a crystal needs a cell that is periodic in three dimensions; "
            "a slab, wire or molecule in vacuum has no bulk properties"
        )
    if not atoms.numbers.all():
        raise InputError("a site has no chemical element")
    volume = atoms.cell.volume / len(atoms)
    if not 1.0 < volume < MAX_VOLUME_PER_ATOM:
        raise InputError(
            f"the cell has {volume:.3g} Å³ per atom, outside 1 to {MAX_VOLUME_PER_ATOM:g}: "
            f"{'its atoms overlap' if volume <= 1 else 'it is mostly vacuum'}. "
            "Are the lengths in Å?"
        )
    if (period := atoms.cell.minkowski_reduce()[0].lengths().min()) < SHORTEST_DISTANCE:
        raise InputError(f"atoms overlap with their own images, {period:.2g} Å away")
    radii = covalent_radii[atoms.numbers] * SHORTEST_FRACTION_OF_RADII
    bonds = find_bonds(atoms, max(SHORTEST_DISTANCE, 2 * radii.max()))
    limits = np.maximum(SHORTEST_DISTANCE, radii[bonds.first] + radii[bonds.second])
    if (bonds.lengths < limits).any():
        worst = np.argmin(bonds.lengths / limits)
        first, second = sorted([bonds.first[worst], bonds.second[worst]])
        raise InputError(
            f"atoms {first + 1} ({atoms[first].symbol}) and {second + 1} ({atoms[second].symbol}) "
            f"overlap: they are {bonds.lengths[worst]:.2f} Å apart"
        )


def tightest_contact(atoms: Atoms) -> float:
    """The shortest, over the sum of its covalent radii; at most 1."""
    radii = covalent_radii[atoms.numbers]
    bonds = find_bonds(atoms, 2 * radii.max())
    return float((bonds.lengths / (radii[bonds.first] + radii[bonds.second])).min(initial=1.0))


def check_count(count: int, at_least: bool = False) -> None:
    if not 0 < count <= MAX_ATOMS:
        raise InputError(
            f"the cell has {'at least ' * at_least}{count} atoms; the limits are 1 and {MAX_ATOMS}"
        )


def check_structure_count(count: int) -> None:
    if count > MAX_STRUCTURES_PER_FILE:
        raise InputError(f"it holds over {MAX_STRUCTURES_PER_FILE} structures, the limit")


def meant_mass(number: int, mass: float) -> float:
    """For programs that make people give a mass for each element, needed or not.

    Theirs are often rounded, as 28.1 for silicon or VASP's 7.01 for lithium, or just 0 or 1.
    """
    natural, isotopes = atomic_masses[number], np.array(list(isotope_masses(number).values()))
    near = abs(mass / natural - 1) < 0.015 and not names_isotope(number, mass)
    if mass <= 1 or near or mass in (round(natural), round(natural, 1)):
        return natural
    if not isotopes.min() - 0.5 < mass < isotopes.max() + 0.5:
        raise InputError(
            f"it gives the mass {mass:g} to an element of mass {natural:.1f}, "
            "which has no such isotope. Correct the mass"
        )
    return mass


def _moments(atoms: Atoms) -> np.ndarray | None:
    """Signed numbers, freed of the noise that would hide the symmetry."""
    if (moments := own_moments(atoms)) is None:
        return None
    if not np.isfinite(moments).all():
        raise InputError("a magnetic moment is not a finite number")
    if moments.ndim == 2:
        longest = moments[np.linalg.norm(moments, axis=1).round(3).argmax()]
        axis = longest / (np.linalg.norm(longest) or 1)
        if np.linalg.norm(np.cross(moments, axis), axis=1).max() > MOMENT_NOISE:
            raise InputError(
                "its magnetic moments are not collinear, which no engine supports. "
                "Give moments along one axis, or none"
            )
        moments = moments @ axis
    moments = np.where(np.abs(moments) < MOMENT_NOISE, 0.0, moments)
    order = np.lexsort([moments, atoms.numbers])
    starts = (np.diff(moments[order]) >= MOMENT_NOISE) | (np.diff(atoms.numbers[order]) != 0)
    for alike in np.split(order, np.flatnonzero(starts) + 1):
        moments[alike] = moments[alike].mean().round(4)
    return moments + 0.0  # no -0.0
