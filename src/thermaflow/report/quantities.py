"""A row's numbers, with the titles and units that each property's document gives them."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from thermaflow.extensions import LABEL_TITLES
from thermaflow.properties.registry import PROPERTIES, maker_class
from thermaflow.report.blocks import Row
from thermaflow.storage.rows import computed

_UNDER_PRESSURE = ("pressure", "enthalpy_per_atom")  # which say nothing without one
_TITLES = {"gruneisen": "Grüneisen parameter", "thermal_volume": "Volume"}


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

    def readable(self, value: Any) -> tuple[str, Any]:
        return readable(self.label, value)


def readable(label: str, value: Any) -> tuple[str, Any]:
    """A label and its numbers as people read them: an expansion is in millionths."""
    if not label.endswith("(1/K)"):
        return label, value
    return label.removesuffix("(1/K)") + "(10⁻⁶/K)", _millionths(value)


def _millionths(value: Any) -> Any:
    return list(map(_millionths, value)) if isinstance(value, list) else value and 1e6 * value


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
            getattr(fields.get(name), "title", None) or _TITLES.get(name) or spoken(name),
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
        hidden = () if row.get("pressure") else _UNDER_PRESSURE
        for name, each in described(kind).items():
            if row.get(name) is not None and name not in hidden:
                yield each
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


def diagonal(tensor: list[list[float]] | None) -> list[float] | None:
    return None if tensor is None else [tensor[i][i] for i in range(3)]


def under_pressure(row: Row) -> str:
    return f" under {row['pressure']:g} GPa" if row.get("pressure") else ""
