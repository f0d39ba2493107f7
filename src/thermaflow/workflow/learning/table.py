"""The rows that a learning job reads, from its arguments and the outputs of the jobs before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jobflow import job

from thermaflow.errors import InputError
from thermaflow.extensions import crystal_name
from thermaflow.learning.dataset import source_columns
from thermaflow.material import Material, row_id
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.outcomes import as_record, job_config
from thermaflow.settings import check_keys
from thermaflow.storage.rows import PREDICTED, Entry, Row, entries_in

_HEADER = ("name", "material_id", "fidelity")
_PROVENANCE = ("status", "reason", "key")


class Candidate(NamedTuple):
    """What a learning job knows of every material, computed or not."""

    name: str
    identity: str
    formula: str

    @classmethod
    def of(cls, material: Material) -> "Candidate":
        formula = material.composition_fields().get("formula", material.name)
        return cls(material.name, material.identity, formula)

    def row_id(self, engine_id: str) -> str:
        return row_id(self.name, self.identity, engine_id)


def slim(entries: Iterable[Entry]) -> list[Any]:
    """Only what learning needs of each."""
    return [
        {
            **{name: entry[name] for name in ("material_id", "property", "basis", "requested_at")},  # type: ignore[literal-required]
            "header": {name: entry["header"].get(name) for name in _HEADER},
            "provenance": {name: entry["provenance"][name] for name in _PROVENANCE},
            "values": _flat(entry["values"]),
        }
        for entry in entries
        if not entry["property"].startswith(PREDICTED)
    ]


def entries_from(outputs: Iterable[Any]) -> Iterator[Entry]:
    """From properties' documents, or the outputs that list several. A lost job gives none."""
    for output in filter(None, outputs):
        if isinstance(output, list):
            yield from entries_from(output)
        elif "gathered" in (record := as_record(output)):
            yield from record["gathered"]
        else:
            yield from slim(entries_in(record))


@job(config=job_config())
def gather(outputs: list[Any]) -> dict[str, Any]:
    """A learning job takes thousands of materials through a few of these."""
    return {"gathered": list(entries_from(outputs))}


class Column(NamedTuple):
    maker: PropertyMaker
    field: str
    place: int | None = None  # in a series along the temperatures


class Columns(dict[str, Column]):
    """Each number that these Makers put in a row. A series gives kappa_300K and so on."""

    def __init__(self, makers: Iterable[PropertyMaker]) -> None:
        for maker in makers:
            for name, quantity in maker.quantities().items():
                if quantity.shape == "number":
                    self[name] = Column(maker, name)
                elif quantity.shape == "series":
                    for place, kelvin in enumerate(maker.settings()["temperatures"]):
                        self[f"{name}_{kelvin:g}K"] = Column(maker, name, place)

    def check(self, names: Iterable[str], what: str) -> None:
        try:
            check_keys(names, self, what)
        except InputError as error:
            raise InputError(f"{error}. These come from the campaign's `properties`") from None

    def problem(self, row: Row | None, names: Iterable[str]) -> str | None:
        """Why the row lacks one of these columns, or None if it has them all."""
        for kind in dict.fromkeys(self[name].maker.kind for name in names):
            step = row["properties"].get(kind) if row else None
            if step is None or step["status"] == "pending":
                return f"its {kind} was not computed"
            if step["status"] != "ok":
                return f"its {kind} ended as {step['status']}: {step['reason']}"
        return None

    def read(self, row: Row | None, names: Iterable[str]) -> dict[str, float | None]:
        """These columns of a row that has no `problem`."""
        numbers = {}
        for name in names if row else ():
            _, field, place = self[name]
            numbers[name] = row.get(field) if place is None else row[field][place]  # type: ignore[index,union-attr]
        return numbers


def stored_columns(predictors: Iterable[str]) -> list[str]:
    """The fields of a row that these predictors are worked out from."""
    return [name for name in source_columns(predictors) if name != "formula"]


def states(entries: Iterable[Entry], material_ids: Sequence[str]) -> list[Any]:
    """What decides a learning step's result, besides its own settings."""
    steps = defaultdict(list)
    for entry in entries:
        if (provenance := entry["provenance"])["status"] != "pending":
            steps[entry["material_id"]].append(f"{provenance['key']} {provenance['status']}")
    return [(each, sorted(set(steps[each]))) for each in material_ids]


def _flat(values: Mapping[str, Any]) -> dict[str, Any]:
    """Numbers, words and series. Of a structure, only the name within its family is kept."""
    named = {**values, "crystal_name": values.get("structure") and crystal_name(values)}
    return {
        name: value
        for name, value in named.items()
        if not isinstance(value, dict | None)
        and not (isinstance(value, list) and any(isinstance(each, list) for each in value))
    }
