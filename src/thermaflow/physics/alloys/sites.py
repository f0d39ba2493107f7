"""An alloy's sublattices, and the ordered cells that its values are interpolated between.

With y the fractions of a sublattice's main elements, and x that of a dilute one,

    P = Σ_parents (Π y) P_parent + Σ_pairs 4 y y′ (P_½ − their parents' mean) + Σ x/f (P_f − P_host)

where P_½ and P_f are of quasirandom supercells with those fractions. No cell depends on y or x, so
all the compositions of a series share them.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, atomic_numbers, chemical_symbols

from thermaflow.material import (
    Occupants,
    PlainStructure,
    as_species,
    commonest,
    host_atoms,
    occupants,
)
from thermaflow.physics.cell import Cell, as_cell
from thermaflow.physics.geometry import contact_length
from thermaflow.physics.symmetry import Symmetry, standard_primitive

VACANCY = "Va"
NUMBERS = atomic_numbers | {VACANCY: 0}
# Below this fraction an element is a dopant, whose own crystal in this structure says little.
DILUTE = 0.05
# The most of a sublattice that is described as defects of its host, with no parent of their own.
MOST_DEFECTS = 0.25
DENSE_DEFECTS = 1 / 8  # the fraction in the supercell of defects that are not dilute
SPARSE_ATOMS = 100  # at most, in the supercell that has one defect
MOST_PARENTS = 32
FRAME_VOLUME = 20.0  # Å³ per site

Parent = tuple[str, ...]  # the element of each sublattice


class Sublattice(NamedTuple):
    """Sites with the same occupants."""

    shares: Occupants  # with the vacancies, so that they sum to 1
    main: Occupants  # the elements that have parents, as shares of their own sum
    native: frozenset[str]  # vacancies and antisites, which no other compound can take in

    @property
    def dilute(self) -> Occupants:
        return {symbol: share for symbol, share in self.shares.items() if symbol not in self.main}


class Swap(NamedTuple):
    """A parent in which a `guest` takes sites of one sublattice."""

    host: Parent
    sublattice: int
    guest: str

    @property
    def end(self) -> Parent:
        """With the guest on all of them."""
        return (*self.host[: self.sublattice], self.guest, *self.host[self.sublattice + 1 :])


class Mixture(NamedTuple):
    """A quasirandom supercell, and how much of its difference from its parents the alloy has."""

    swap: Swap
    fraction: float
    weight: float


def with_species(plain: PlainStructure, species: list[Any]) -> PlainStructure:
    """The same sites with other occupants, scaled by the commonest ones' covalent radii."""
    atoms = host_atoms(plain)
    numbers = np.array([atomic_numbers[commonest(each)] for each in species])
    scale = contact_length(atoms, numbers) / contact_length(atoms, atoms.numbers)
    properties = dict(plain.get("site_properties") or {})
    if "mass" in properties:
        kept = numbers == atoms.numbers
        properties["mass"] = np.where(kept, properties["mass"], atomic_masses[numbers]).tolist()
    changed: PlainStructure = {
        "lattice": (scale * atoms.cell.array).tolist(),
        "species": species,
        "coords": plain["coords"],
    }
    return {**changed, "site_properties": properties} if properties else changed


def sublattices_of(species: list[Any]) -> tuple[list[Sublattice], list[int]]:
    """In the order in which they first appear, and the one of each site."""
    listed = [tuple(sorted(occupants(each).items())) for each in species]
    distinct = [dict(each) for each in dict.fromkeys(listed)]
    sublattices = []
    for shares in distinct:
        first, elsewhere = commonest(shares), {commonest(e) for e in distinct if e is not shares}
        antisites = {k for k in elsewhere - {first} if shares.get(k, 1) <= MOST_DEFECTS}
        main = {
            k: v for k, v in shares.items() if k == first or (v >= DILUTE and k not in antisites)
        }
        vacant = round(1 - sum(shares.values()), 10)
        sublattices.append(
            Sublattice(
                shares | ({VACANCY: vacant} if vacant > 0 else {}),
                {symbol: share / sum(main.values()) for symbol, share in main.items()},
                frozenset([VACANCY, *antisites]),
            )
        )
    return sublattices, [distinct.index(dict(each)) for each in listed]


class Alloy:
    def __init__(self, plain: PlainStructure, tolerance: float) -> None:
        """`tolerance`, in Å, is that of its symmetry."""
        self.plain, self._tolerance = plain, tolerance
        self.sublattices, self._given = sublattices_of(plain["species"])

    @cached_property
    def frame(self) -> Cell:
        """The primitive cell at a standard size, so that it is the same for every composition.

        Each atom's number is that of its sublattice, from 1.
        """
        atoms, origins = self._primitive
        lattice = atoms.cell.array * np.cbrt(FRAME_VOLUME * len(atoms) / atoms.get_volume())
        positions = atoms.get_scaled_positions().round(10) % 1
        return Cell(lattice.round(10) + 0.0, positions, np.array(self._given)[origins] + 1)

    def cell(self, parent: Parent) -> Cell:
        """The frame with a parent's atoms."""
        given = as_cell(host_atoms(self.structure(parent))[self._primitive[1]])
        return given.reshaped(self.frame.lattice, self.frame.positions)

    def mean_cell(self, lattice: np.ndarray, positions: np.ndarray) -> Cell:
        """The alloy itself, with this geometry of the frame's sites."""
        table = np.zeros((len(self.sublattices), len(chemical_symbols)))
        for row, sublattice in zip(table, self.sublattices, strict=True):
            row[[NUMBERS[each] for each in sublattice.shares]] = list(sublattice.shares.values())
        occupancies = table[self.frame.numbers - 1]
        return replace(self._host, lattice=lattice, positions=positions, occupancies=occupancies)

    def mean_structure(self, lattice: np.ndarray, positions: np.ndarray) -> PlainStructure:
        origins, properties = self._primitive[1], self.plain.get("site_properties") or {}
        return {
            "lattice": lattice.tolist(),
            "species": [self.plain["species"][each] for each in origins],
            "coords": positions.tolist(),
            "site_properties": {k: [v[each] for each in origins] for k, v in properties.items()},
        }

    @cached_property
    def symmetry(self) -> Symmetry:
        return Symmetry.of(replace(self.frame, moments=self._host.moments))

    @cached_property
    def counts(self) -> np.ndarray:
        """The frame's sites on each sublattice."""
        return np.bincount(self.frame.numbers)[1:]

    def orbits(self, sublattice: int) -> Counter[int]:
        """One site of each set that symmetry relates, with the size of the set."""
        firsts = self.symmetry.images.min(axis=0)
        return Counter(firsts[self.frame.numbers == sublattice + 1].tolist())

    @cached_property
    def parents(self) -> dict[Parent, float]:
        """With their weights, which sum to 1."""
        choices = itertools.product(*(each.main.items() for each in self.sublattices))
        return {tuple(k for k, _ in each): math.prod(v for _, v in each) for each in choices}

    def swaps(self) -> Iterator[Swap]:
        """Every other occupant in every parent."""
        for host, (index, sublattice) in itertools.product(
            self.parents, enumerate(self.sublattices)
        ):
            yield from (Swap(host, index, k) for k in sorted(sublattice.shares) if k != host[index])

    def mixtures(self) -> Iterator[Mixture]:
        for swap in self.swaps():
            own, weight = self.sublattices[swap.sublattice], self.parents[swap.host]
            if swap.guest not in own.main:
                share, fraction = own.shares[swap.guest], DENSE_DEFECTS
                if share < DILUTE:
                    cells = 2 ** max(1, int(math.log2(SPARSE_ATOMS / self.counts.sum())))
                    fraction = min(1 / (cells * int(self.counts[swap.sublattice])), fraction)
                yield Mixture(swap, fraction, weight * share / fraction)
            elif swap.host < swap.end:
                yield Mixture(swap, 0.5, 4 * weight * own.main[swap.guest])

    def structure(self, parent: Parent) -> PlainStructure:
        return with_species(self.plain, [parent[each] for each in self._given])

    def supercell(self, mixture: Mixture) -> PlainStructure:
        (host, sublattice, guest), fraction = mixture.swap, mixture.fraction
        shares = {host[sublattice]: 1 - fraction} | ({guest: fraction} if guest != VACANCY else {})
        species = [as_species(shares) if each == sublattice else host[each] for each in self._given]
        return {**with_species(self.plain, species), "quasirandom": True}

    def formula(self, parent: Parent) -> str:
        counts = self.counts // math.gcd(*self.counts)
        return "".join(k + str(n) * int(n > 1) for k, n in zip(parent, counts, strict=True))

    @cached_property
    def _host(self) -> Cell:
        return self.cell(tuple(commonest(each.main) for each in self.sublattices))

    @cached_property
    def _primitive(self) -> tuple[Atoms, np.ndarray]:
        """The standard cell, and for each of its atoms a given one that is like it."""
        atoms = host_atoms(self.plain)
        kinds = list(zip(self._given, as_cell(atoms).kinds, strict=True))
        firsts, labels = np.unique([kinds.index(each) for each in kinds], return_inverse=True)
        labelled = Atoms(labels + 1, atoms.positions, cell=atoms.cell, pbc=True)
        found = standard_primitive(labelled, self._tolerance)
        return found, firsts[found.numbers - 1]
