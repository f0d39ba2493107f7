"""Formulas with fractions, and series and grids of compositions."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from ase.data import atomic_numbers
from pydantic import Field

from thermaflow.errors import InputError
from thermaflow.formats.structure_checks import checked_sites, sums_to_one
from thermaflow.material import Material, Occupants, formula_text
from thermaflow.physics.alloys.sites import VACANCY, with_species
from thermaflow.settings import check_fields

MOST_COMPOSITIONS = 20_000
ROUNDING = 0.021  # by which a last fraction may overfill its sites and still belong to them
_NUMBER = r"\d*\.\d+|\d+"
_PART = rf"({VACANCY}|[A-Z][a-z]?)({_NUMBER})?"
_GROUP = re.compile(rf"\(([^()]*)\)(\d*)|{_PART}")

Choice = Occupants | list[str]  # fixed fractions, or the elements of a series


def read_sublattices(formula: str, counts: Sequence[int], form: str) -> list[Choice]:
    """The formula's elements fill sublattices of these sizes in turn."""
    found = list(_GROUP.finditer(formula))
    wrong_form = InputError(form + ", with fractions that add up" * ("." in formula))
    if "".join(each[0] for each in found) != formula:
        raise wrong_form
    choices: list[Choice] = []
    for count in counts:
        if not found:
            raise wrong_form
        if (inside := found[0][1]) is not None:
            choices.append(_bracketed(inside, int(found.pop(0)[2] or 1), count, wrong_form))
            continue
        taken = [_part(*found.pop(0).groups()[2:])]
        while found and found[0][1] is None:
            room, amount = count - sum(each for _, each in taken), float(found[0][4] or 1)
            if amount > room + (ROUNDING if room > 1e-9 else 0) + 1e-9:
                break
            taken.append(_part(*found.pop(0).groups()[2:]))
        if len(taken) == 1 and found and found[0][1] is None and len(choices) == len(counts) - 1:
            taken += [_part(*each.groups()[2:]) for each in found if each[1] is None]  # too much
        if all(amount % 1 == 0 for _, amount in taken) and sum(a for _, a in taken) != count:
            raise wrong_form
        choices.append(_shares([(symbol, amount / count) for symbol, amount in taken]))
    if found:
        raise wrong_form
    return choices


def _bracketed(inside: str, multiple: int, count: int, wrong_form: InputError) -> Choice:
    items = inside.split(",")
    if not all(re.fullmatch(f"(?:{_PART})+", each) for each in items):
        raise wrong_form
    parts = [_part(*each) for each in re.findall(_PART, inside)]
    if len(items) > 1 and not re.search(r"\d", inside):
        if multiple != count or len(items) != len(parts):
            raise wrong_form
        return [symbol for symbol, _ in parts]
    return _shares([(symbol, amount * multiple / count) for symbol, amount in parts])


def _part(symbol: str, amount: str | None) -> tuple[str, float]:
    if symbol != VACANCY and not atomic_numbers.get(symbol):
        raise InputError(f"{symbol} is not an element")
    return symbol, float(amount or 1)


def _shares(parts: list[tuple[str, float]]) -> Occupants:
    """A lone element may fall short, as in Nb0.8CoSb. For several, that is more likely a slip."""
    total = sum(share for _, share in parts)
    if len(parts) == 1 and total <= 1:
        total = 1
    elif not sums_to_one([share for _, share in parts]):
        raise InputError(
            f"the fractions of {' and '.join(symbol for symbol, _ in parts)} add up to "
            f"{total:g} of their sites, not 1. Write vacancies as Va, as in Zr0.5Hf0.4Va0.1"
        )
    shares: Occupants = {}
    for symbol, share in parts:
        shares[symbol] = shares.get(symbol, 0) + share / total
    return shares


@dataclass(frozen=True)
class Series:
    """An item of `materials` that stands for several compositions."""

    structure: Any  # a prototype, whose formula may have (A,B), or an ordered crystal
    # For an element of the crystal: what shares its sites, in fixed fractions or as a series.
    mix: dict[str, dict[str, Annotated[float, Field(ge=0)]] | list[str]] = field(
        default_factory=dict
    )
    step: Annotated[float, Field(gt=0, le=1)] = 0.1
    # In place of a step: the fractions that each element after the first takes in turn.
    fractions: list[Annotated[float, Field(ge=0, le=1)]] | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.fractions is None and abs(round(1 / self.step) * self.step - 1) > 0.011:
            raise InputError(f"step = {self.step:g} does not divide 1; list `fractions` instead")

    def compositions(self, choices: Sequence[Choice]) -> Iterator[tuple[Occupants, ...]]:
        grids = [self._grid(each) if isinstance(each, list) else [each] for each in choices]
        _require_few(math.prod(map(len, grids)))
        return itertools.product(*grids)

    def of_crystal(self, host: Material) -> list[Material]:
        """Its name and structure must be an ordered crystal's."""
        if host.structure is None:
            raise InputError(
                f"`mix` needs a file or a prototype, and {host.name} is a bare formula"
            )
        species = host.structure["species"]
        if host.is_alloy or (absent := sorted(self.mix.keys() - set(species))):
            lack = "already has shared sites" if host.is_alloy else f"has no {absent[0]}"
            raise InputError(f"`mix` cannot apply to {host.name}, which {lack}")
        elements = list(dict.fromkeys(species))
        divisor = math.gcd(*map(species.count, elements))
        counts = [species.count(each) // divisor for each in elements]
        choices = [self._choice(self.mix.get(each, {each: 1})) for each in elements]
        materials = []
        for shares in self.compositions(choices):
            mixed = alloy_species([shares[elements.index(each)] for each in species])
            plain = with_species(host.found, mixed)
            materials.append(Material(name_of(shares, counts), plain, source=host.source))
        return materials

    def _choice(self, given: Choice) -> Choice:
        for symbol in given:
            _part(symbol, None)
        return _shares(list(given.items())) if isinstance(given, Mapping) else given

    def _grid(self, symbols: list[str]) -> list[Occupants]:
        if len(set(symbols)) != len(symbols) or not symbols:
            raise InputError(f"a series needs different elements, not ({','.join(symbols)})")
        if self.fractions is None and VACANCY in symbols:
            raise InputError("a series of vacancies needs `fractions`, such as [0, 0.01, 0.05]")
        steps = round(1 / self.step)
        _require_few(
            len(self.fractions) ** (len(symbols) - 1)
            if self.fractions
            else math.comb(steps + len(symbols) - 1, steps)
        )
        levels = self.fractions or [each / steps for each in range(steps + 1)]
        others: list[tuple[float, ...]] = [()]
        for _ in symbols[1:]:
            others = [(*each, x) for each in others for x in levels if sum(each) + x < 1 + 1e-9]
        return [dict(zip(symbols, (max(1 - sum(each), 0), *each), strict=True)) for each in others]


def _require_few(compositions: int) -> None:
    if compositions > MOST_COMPOSITIONS:
        raise InputError(f"the grid has over {MOST_COMPOSITIONS:,} compositions, the limit")


def name_of(shares: Sequence[Occupants], counts: Sequence[int]) -> str:
    return "".join(
        formula_text({k: x * count for k, x in each.items() if x > 1e-12 and k != VACANCY})
        for each, count in zip(shares, counts, strict=True)
    )


def alloy_species(shares: Sequence[Occupants]) -> list[Any]:
    """The stored species of sites with these occupants."""
    return checked_sites(
        [{k: x for k, x in each.items() if k != VACANCY} for each in shares], False
    )
