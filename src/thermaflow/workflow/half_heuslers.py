"""The campaign's `half_heuslers:` key: candidates from names or from lists of elements."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field

from thermaflow.errors import InputError
from thermaflow.formats.shipped import LABEL_TABLES
from thermaflow.formats.tables import read_table
from thermaflow.learning.half_heusler.candidates import (
    CLOSED_SHELLS,
    Sites,
    arrangements,
    canonical,
    combinations,
    sites_in,
    sites_of,
)
from thermaflow.material import to_atoms
from thermaflow.settings import check_fields, from_mapping
from thermaflow.structures.inputs import as_material

PUBLISHED = "tranas2022"
_F43M = 216


@dataclass
class Candidates:
    """`elements` is three lists. With `site: given`, the middle list or element takes 4c."""

    names: list[str] = field(default_factory=list)
    elements: Annotated[list[list[str]], Field(min_length=3, max_length=3)] | None = None
    electrons: list[int] | int | Literal["any"] = CLOSED_SHELLS  # type: ignore[assignment]
    site: Literal["given", "energy"] = "given"
    exclude: list[str] = field(default_factory=list)  # names, or tranas2022 for all of that table

    def __post_init__(self) -> None:
        for key in ("names", "exclude"):
            if isinstance(text := getattr(self, key), str):
                setattr(self, key, [name.strip() for name in text.split(",")])
        check_fields(self)
        if not (self.names or self.elements):
            raise InputError("give `names`, or `elements` as three lists")

    def identity(self, sites: Sites) -> tuple[str, ...]:
        return canonical(sites) if self.site == "given" else tuple(sorted(sites))

    def inputs(self) -> list[str]:
        """As they would be written under `materials`. The electron count filters `elements`."""
        counts = [self.electrons] if isinstance(self.electrons, int) else self.electrons
        found = [sites_of(name) for name in self.names]
        found += combinations(self.elements or [[], [], []], None if counts == "any" else counts)
        excluded = [name for each in self.exclude for name in _names(each)]
        seen = {self.identity(sites_of(name)) for name in excluded}
        kept = []
        for sites in found:
            if self.identity(sites) not in seen:
                seen.add(self.identity(sites))
                kept.append("".join(sites))
        if not kept:
            why = "all are excluded" if found else "no three different elements can be taken"
            if not found and counts != "any":
                why = f"none has {' or '.join(map(str, counts))} valence electrons"
            raise InputError(f"half_heuslers gives no candidates: {why}")
        return kept if self.site == "energy" else [f"half-heusler:{name}" for name in kept]


def with_half_heuslers(content: dict[str, Any], listed: list[Any]) -> dict[str, Any]:
    """The campaign, with its candidates after the `listed` materials."""
    specs = content["half_heuslers"]
    groups = [
        from_mapping(Candidates, spec, "half_heuslers")
        for spec in (specs if isinstance(specs, list) else [specs])
    ]
    changes: dict[str, Any] = {"materials": listed + [n for g in groups for n in g.inputs()]}
    search = content.get("structure_search") or {}
    if any(group.site == "energy" for group in groups) and isinstance(search, dict):
        changes["structure_search"] = search | {"half_heusler": True}
    return content | changes


@lru_cache(maxsize=1024)
def site_choices(*elements: str) -> list[dict[str, Any]]:
    """The three half-Heuslers of these elements, as candidates for a structure search."""
    names = [f"half-heusler:{''.join(sites)}" for sites in arrangements(elements)]
    return [{"name": name, "structure": as_material(name).structure} for name in names]


def site_name(row: Mapping[str, Any] | None) -> str | None:
    """The name of a row's crystal with the element on 4c in the middle, if it is a half-Heusler."""
    species = row["structure"]["species"] if row and row.get("structure") else []
    # A row's cell is primitive, and three different atoms in F-43m can only be this.
    if not (row and len(set(species)) == len(species) == 3 and row["space_group_number"] == _F43M):
        return None
    return "".join(sites_in(to_atoms(row["structure"])))


def _names(text: str) -> list[str]:
    if text != PUBLISHED:
        return [text]
    table = read_table(LABEL_TABLES[PUBLISHED], "name")
    return table.texts(table.require("name"))
