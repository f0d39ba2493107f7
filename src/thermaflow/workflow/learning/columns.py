"""Stored rows as the columns of a training table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from thermaflow.errors import InputError
from thermaflow.learning.dataset import source_columns
from thermaflow.material import Material, digest
from thermaflow.properties.base import PropertyMaker
from thermaflow.settings import check_keys
from thermaflow.workflow.campaign import Campaign

Row = Mapping[str, Any]
NOT_SCALAR = ("elastic_tensor", "temperatures", "cutoffs", "kappa_tensor", "kappa_interval")
BY_TEMPERATURE = "kappa"  # lists along `temperatures`, offered as kappa_300K and so on


class Entry(NamedTuple):
    """What a job needs to know of a material; its numbers are in the store."""

    material_id: str
    name: str
    formula: str


def formula_of(material: Material) -> str:
    return material.composition_fields().get("formula", material.name)


def entries_of(campaign: Campaign) -> list[Entry]:
    return [
        Entry(row_id, material.name, formula_of(material))
        for row_id, material in zip(campaign.material_ids(), campaign.materials, strict=True)
    ]


def column_makers(makers: Iterable[PropertyMaker]) -> dict[str, PropertyMaker]:
    """Each number that these Makers put in a row, and the Maker that it comes from."""
    found: dict[str, PropertyMaker] = {}
    for maker in makers:
        temperatures = getattr(maker, "temperatures", ())
        for name in (name for name in maker.units if name not in NOT_SCALAR):
            if temperatures and name.startswith(BY_TEMPERATURE):
                found |= {f"{name}_{kelvin:g}K": maker for kelvin in temperatures}
            else:
                found[name] = maker
    return found


def check_columns(names: Iterable[str], makers: Sequence[PropertyMaker], what: str) -> None:
    try:
        check_keys(names, column_makers(makers), what)
    except InputError as error:
        raise InputError(f"{error}. These come from the campaign's `properties`") from None


def stored_columns(predictors: Iterable[str]) -> list[str]:
    """The fields of a row that these predictors are worked out from."""
    return [name for name in source_columns(predictors) if name != "formula"]


class Columns:
    """Reads numbers from rows, but only those that this campaign's own Makers would give.

    Rows are per engine, and a value stored under other settings is refused, so a column
    never mixes engines, functionals or conventions.
    """

    def __init__(self, makers: Sequence[PropertyMaker]) -> None:
        self.makers = column_makers(makers)
        self._settings = {maker.kind: digest(maker.settings()) for maker in makers}

    def problem(self, row: Row | None, names: Iterable[str]) -> str | None:
        """Why the row lacks one of these columns, or None if it has them all."""
        for kind in dict.fromkeys(self.makers[n].kind for n in names):
            found = row["properties"].get(kind) if row else None
            if found is None:
                return f"its {kind} was not computed"
            if found["status"] != "ok":
                return f"its {kind} ended as {found['status']}: {found['reason']}"
            if digest(found["settings"]) != self._settings[kind]:
                return f"its {kind} was last computed with other settings"
        return None

    def values(self, row: Row | None, names: Iterable[str]) -> dict[str, float | None]:
        """These columns of a row that has no `problem`."""
        if row is None:
            return {}
        numbers = dict(row)
        for name, series in row.items():
            if name.startswith(BY_TEMPERATURE) and isinstance(series, list):
                pairs = zip(row.get("temperatures") or [], series, strict=False)
                numbers |= {f"{name}_{t:g}K": x for t, x in pairs if not isinstance(x, list)}
        return {name: numbers.get(name) for name in names}
