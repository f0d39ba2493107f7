"""A row's numbers, with the titles and units that each property's document gives them."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from thermaflow.extensions import LABEL_TITLES
from thermaflow.properties.registry import PROPERTIES, maker_class
from thermaflow.report.blocks import Row
from thermaflow.storage.rows import computed


class Described(NamedTuple):
    field: str
    title: str
    description: str
    unit: str  # empty for a pure number
    heading: str | None
    shape: str

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title


def spoken(name: str) -> str:
    return (name[:1].upper() + name[1:]).replace("_", " ")


@cache
def described(kind: str) -> dict[str, Described]:
    """The fields of a property that have a unit."""
    maker = maker_class(kind)
    fields = maker.document.values_class().model_fields
    return {
        name: Described(
            name,
            getattr(fields.get(name), "title", None) or spoken(name),
            getattr(fields.get(name), "description", None) or "",
            "" if each.unit == "1" else each.unit,
            each.heading,
            each.shape,
        )
        for name, each in maker.described().items()
        if each.unit
    }


def kinds(row: Row) -> list[str]:
    """Its properties, with the cheap ones first."""
    own = computed(row)
    return [each for each in PROPERTIES | own if each in own]


def quantities(row: Row, kind: str) -> Iterator[Described]:
    """Those that the row has. A property that is not installed here is known by its units."""
    if kind in PROPERTIES:
        yield from (each for name, each in described(kind).items() if row.get(name) is not None)
        return
    for name, unit in row["properties"][kind].get("units", {}).items():
        if isinstance(row.get(name), float):
            yield Described(name, spoken(name), "", "" if unit == "1" else unit, None, "number")


def target_label(study: Mapping[str, Any]) -> str:
    """A learning step's target, with its unit where that is known."""
    target = study["target"]
    if study.get("labels") or "engine_id" not in study:  # a user's table has the user's unit
        return LABEL_TITLES.get(study.get("labels", ""), target)
    for each in (each for kind in PROPERTIES for each in described(kind).values()):
        if target == each.field:
            return each.label
        stem, _, kelvin = target.removesuffix("K").rpartition("_")
        if stem == each.field and each.shape == "series" and kelvin[:1].isdigit():
            return each._replace(title=f"{each.title} at {kelvin} K").label
    return target


def diagonal(tensor: list[list[float]]) -> list[float]:
    return [tensor[i][i] for i in range(3)]
