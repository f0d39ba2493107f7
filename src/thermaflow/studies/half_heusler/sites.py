"""Half-Heuslers by name. The middle element is on 4c, and the order of the others is immaterial."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from pymatgen.core import Element

from thermaflow.errors import InputError
from thermaflow.material import as_plain, has_shared_sites, to_atoms
from thermaflow.studies.half_heusler.allen import ALLEN, LANTHANIDES

CLOSED_SHELLS = (8, 18)  # the electron counts that give semiconductors
DIVALENT_LANTHANIDES = ("Eu", "Yb")
_F43M = 216

Sites = tuple[str, str, str]  # 4a, 4c, 4b


def check_element(symbol: str) -> str:
    if not atomic_numbers.get(symbol):
        raise InputError(f"{symbol!r} is not an element")
    return symbol


def sites_of(name: str) -> Sites:
    match = re.fullmatch("([A-Z][a-z]?)" * 3, name.strip())
    if not match or len(set(match.groups())) != 3:
        raise InputError(f"{name!r} is not a half-Heusler's name, which has 3 elements as ZrNiSn")
    first, middle, last = map(check_element, match.groups())
    return first, middle, last


def canonical(sites: Sequence[str]) -> Sites:
    """The one spelling of a crystal: the less electronegative of the outer elements first."""
    first, last = sorted((sites[0], sites[2]), key=lambda symbol: (ALLEN.get(symbol, 0), symbol))
    return first, sites[1], last


def sites_in(crystal: Atoms) -> Sites:
    """For a half-Heusler in any cell. 4a and 4b are a/2 apart, and both are nearer to 4c."""
    symbols = np.array(crystal.get_chemical_symbols())

    def outer_distance(sites: Sites) -> float:
        one, others = np.argmax(symbols == sites[0]), np.flatnonzero(symbols == sites[2])
        return crystal.get_distances(one, others, mic=True).min()

    return max(arrangements(sorted(set(symbols.tolist()))), key=outer_distance)


def site_name(row: Mapping[str, Any] | None) -> str | None:
    """The name of a row's crystal with the element on 4c in the middle, if it is a half-Heusler."""
    if not (row and row.get("structure") and row.get("space_group_number") == _F43M):
        return None
    if has_shared_sites(as_plain(row["structure"])):
        return None
    crystal = to_atoms(row["structure"])
    # A row's cell is primitive, and three different atoms in F-43m can only be this.
    return "".join(sites_in(crystal)) if len(set(crystal.numbers)) == len(crystal) == 3 else None


def arrangements(elements: Sequence[str]) -> list[Sites]:
    """The three crystals of one composition."""
    return [canonical([elements[i - 2], elements[i - 1], elements[i]]) for i in range(3)]


def valence_electrons(symbol: str) -> int:
    """s and p electrons, and d up to the zinc group: ZrNiSn and LiZnSb have 18, LiSiAl 8."""
    if symbol in LANTHANIDES:
        return 2 if symbol in DIVALENT_LANTHANIDES else 3
    group = Element(symbol).group
    return group - 10 if group > 12 else group


def combinations(
    choices: Sequence[Sequence[str]], electrons: Collection[int] | None = CLOSED_SHELLS
) -> Iterator[Sites]:
    """Each way to take one element from each of three lists, with one of these electron counts."""
    valences = {symbol: valence_electrons(check_element(symbol)) for s in choices for symbol in s}
    for first, middle, last in itertools.product(*map(dict.fromkeys, choices)):
        count = valences[first] + valences[middle] + valences[last]
        if len({first, middle, last}) == 3 and (electrons is None or count in electrons):
            yield first, middle, last
