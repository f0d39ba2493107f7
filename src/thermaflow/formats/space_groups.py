"""Symmetry operations from the ways in which files state them, by gemmi's tables."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import gemmi
import numpy as np

from thermaflow.errors import InputError

MAX_OPERATIONS = 2000  # a space group has up to 192; the cell of a magnetic one can have more
METRIC_TOLERANCE = 0.02
_TABULATED_SETTINGS = 530  # of International Tables B, in the same order in gemmi and spglib
# After the symbol. The ICSD writes S and Z for origin choices 1 and 2, and HR for hexagonal axes.
_CHOICE = re.compile(
    r"(?:\s*:\s*|\s+o(?=[12])|[\s,(]*origin(?: choice)?\s*|\s+(?=[szhr])|(?=[sz]$))"
    r"(?P<choice>[12szhr])(?:[rs]|exagonal|hombohedral)?(?: axes)?\)?$",
    re.IGNORECASE,
)


class Setting(NamedTuple):
    """Operations on fractional coordinates, and what to call them in a message."""

    name: str
    rotations: np.ndarray  # (operations, 3, 3)
    translations: np.ndarray  # (operations, 3)
    reversals: np.ndarray  # (operations,), −1 where time is reversed
    number: int = 0  # of the space group, if it was named

    def fits(self, lattice: np.ndarray) -> bool:
        """Whether every rotation keeps the cell's lengths and angles."""
        metric = lattice @ lattice.T
        change = self.rotations.mT @ metric @ self.rotations - metric
        scale = np.sqrt(np.outer(metric.diagonal(), metric.diagonal()))
        return bool((np.abs(change) <= METRIC_TOLERANCE * scale).all())


@lru_cache(maxsize=256)
def listed_setting(triplets: tuple[str, ...]) -> Setting:
    """From `x, y, z` and so on, in the order given. A list of generators is completed."""
    _check_count(len(triplets))
    operations = [_operation(each) for each in triplets]
    try:
        group = gemmi.GroupOps([gemmi.Op("x,y,z"), *operations])
        group.add_missing_elements()
    except RuntimeError:
        raise InputError("its symmetry operations do not form a space group") from None
    listed = {each.wrap().triplet() for each in operations}
    missing = {each.triplet(): each for each in group if each.triplet() not in listed}
    return _setting("its listed operations", [*operations, *missing.values()])


def magnetic_setting(triplets: list[str], centrings: list[str]) -> Setting:
    """From operations and centrings that each end in the sign of time, as `-x,y,z,-1`."""
    _check_count(len(triplets) * len(centrings))
    turns, shifts = (
        [(_operation(text), int(sign)) for text, sign in (each.rsplit(",", 1) for each in listed)]
        for listed in (triplets, centrings)
    )
    operations = [shift * turn for shift, _ in shifts for turn, _ in turns]
    signs = np.outer([sign for _, sign in shifts], [sign for _, sign in turns]).ravel()
    return _setting("its magnetic operations", operations)._replace(reversals=signs)


def hall_settings(symbol: str) -> list[Setting]:
    try:
        return [_setting(f"the Hall symbol {symbol}", gemmi.symops_from_hall(symbol))]
    except (RuntimeError, ValueError):
        return []


def named_settings(symbol: str, choice: str, lattice: np.ndarray) -> list[Setting]:
    """What a Hermann-Mauguin symbol or a number can mean for this cell: one or both origins.

    The cell decides between hexagonal and rhombohedral axes, and finds a monoclinic unique axis.
    """
    # As typeset: P6₃mc, P6~3~mc, Fd3̄m.
    symbol = re.sub(r"(\d)[\u0304\u0305]", r"-\1", unicodedata.normalize("NFKC", symbol))
    symbol = re.sub(r"[~\\]", "", symbol)
    if found := _CHOICE.search(symbol):
        symbol, choice = symbol[: found.start()], found["choice"]
    origin = {"1": "1", "s": "1", "2": "2", "z": "2"}.get(choice.lower())
    symbol = re.sub(r"\((\d)\)|_(\d)", r"\1\2", re.sub(r"\s*\((No\.?\s*|#)\d+\)", "", symbol))
    groups = _groups_called(symbol)
    if not groups:
        raise InputError(f"its space group {symbol!r} is not known. List the operations")
    fitting = [group for group in groups if _tabulated(group.xhm()).fits(lattice)]
    return [
        _tabulated(group.xhm())
        for group in fitting
        if group.hm == fitting[0].hm and (group.ext not in "12" or origin in (None, group.ext))
    ]


@lru_cache(maxsize=1024)
def _groups_called(symbol: str) -> list[gemmi.SpaceGroup]:
    """The standard reading first."""
    squeezed = symbol.replace(" ", "").lower()
    named = gemmi.find_spacegroup_by_name(symbol) or _by_full_symbol().get(squeezed)
    table = list(gemmi.spacegroup_table())
    same = [each for each in table if named and each.hm == named.hm]
    # P 21/m may be P 1 21/m 1, P 1 1 21/m or P 21/m 1 1.
    return same + [
        each
        for each in table
        if 3 <= each.number <= 15
        and each.hm.replace(" 1", "").replace(" ", "").lower() == squeezed
        and each.hm != (named and named.hm)
    ]


@cache
def _by_full_symbol() -> dict[str, gemmi.SpaceGroup]:
    """Such as F 4/m -3 2/m, which gemmi does not know."""
    import spglib

    groups: dict[str, gemmi.SpaceGroup] = {}
    for number, group in enumerate(islice(gemmi.spacegroup_table(), _TABULATED_SETTINGS), 1):
        full = spglib.get_spacegroup_type(number).international_full  # type: ignore[union-attr]
        groups.setdefault(re.sub("[ _]", "", full).lower(), group)
    return groups


@cache
def _tabulated(symbol: str) -> Setting:
    group = gemmi.SpaceGroup(symbol)
    return _setting(symbol, group.operations())._replace(number=group.number)


def _setting(name: str, operations: Iterable[gemmi.Op]) -> Setting:
    matrices = np.array([each.float_seitz() for each in operations])
    return Setting(name, matrices[:, :3, :3], matrices[:, :3, 3], np.ones(len(matrices)))


def _operation(triplet: str) -> gemmi.Op:
    try:
        operation = gemmi.Op(triplet)
        if abs(operation.det_rot()) == gemmi.Op.DEN**3:
            return operation
    except (RuntimeError, ValueError):
        pass
    raise InputError(f"{triplet[:40]!r} is not a symmetry operation such as '-x, y+1/2, z'")


def _check_count(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise InputError(f"it lists over {MAX_OPERATIONS} symmetry operations, the limit")
