"""The campaign's `half_heuslers:` key: candidates from names or from lists of elements."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field

from thermaflow.errors import InputError
from thermaflow.formats.tables import read_table
from thermaflow.settings import check_fields, from_mapping
from thermaflow.structures.inputs import as_material
from thermaflow.studies.half_heusler import PUBLISHED_TABLE
from thermaflow.studies.half_heusler.sites import (
    CLOSED_SHELLS,
    Sites,
    arrangements,
    canonical,
    combinations,
    sites_of,
)

PUBLISHED = "tranas2022"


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
        listed = [sites_of(name) for name in self.names]
        listed += combinations(self.elements or [[], [], []], None if counts == "any" else counts)
        excluded = [name for text in self.exclude for name in _names(text)]
        seen = {self.identity(sites_of(name)) for name in excluded}
        kept = []
        for sites in listed:
            if self.identity(sites) not in seen:
                seen.add(self.identity(sites))
                kept.append("".join(sites))
        if not kept:
            why = "all are excluded" if listed else "no three different elements can be taken"
            if not listed and counts != "any":
                why = f"none has {' or '.join(map(str, counts))} valence electrons"
            raise InputError(f"half_heuslers gives no candidates: {why}")
        return kept if self.site == "energy" else [f"half-heusler:{name}" for name in kept]


def with_half_heuslers(content: dict[str, Any]) -> dict[str, Any]:
    """The campaign without its `half_heuslers`, whose candidates follow its other materials."""
    content = dict(content)
    specs = content.pop("half_heuslers")
    groups = [from_mapping(Candidates, spec, "half_heuslers") for spec in _as_list(specs)]
    candidates = [name for group in groups for name in group.inputs()]
    content["materials"] = _as_list(content.get("materials") or []) + candidates
    search = content.get("structure_search") or {}
    if any(group.site == "energy" for group in groups) and isinstance(search, dict):
        content["structure_search"] = search | {"half_heusler": True}
    return content


def site_choices(counts: Mapping[str, int]) -> list[dict[str, Any]]:
    """The three half-Heuslers of a 1:1:1 formula, as candidates for a structure search."""
    if list(counts.values()) != [1, 1, 1]:
        return []
    names = [f"half-heusler:{''.join(sites)}" for sites in arrangements(list(counts))]
    return [{"name": name, "structure": _structure(name)} for name in names]


@lru_cache(maxsize=4096)
def _structure(name: str) -> Any:
    return as_material(name).structure


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _names(text: str) -> list[str]:
    if text != PUBLISHED:
        return [text]
    table = read_table(PUBLISHED_TABLE, "name")
    return table.texts(table.require("name"))
