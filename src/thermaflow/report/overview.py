"""The campaign as a whole: the columns of its table and map, and its failures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from thermaflow.report.advice import by_advice
from thermaflow.report.blocks import Row
from thermaflow.report.figures import property_map
from thermaflow.report.heat import interval
from thermaflow.report.material import Prediction
from thermaflow.report.quantities import kinds, quantities, readable, target_label
from thermaflow.report.trust import TOPICS, cautions, engine_sentence
from thermaflow.storage.queries import gaps, problems
from thermaflow.storage.rows import PREDICTED

Column = dict[str, Any]
_PLAIN = ("material_id", "name", "formula", "elements", "status", "engine_label", "temperatures")


def predictions_by_row(
    rows: Sequence[Row], studies: Sequence[Mapping[str, Any]]
) -> dict[str, list[Prediction]]:
    """Only the predictions that a row shows, since another step may have had the same name."""
    steps = {row["material_id"]: row["properties"] for row in rows}
    found = defaultdict(list)
    for study in studies:
        for each in study.get("predictions", ()):
            shown = steps.get(each["material_id"], {}).get(PREDICTED + study["name"], {})
            if shown.get("key") == study["key"]:
                found[each["material_id"]].append((study, each))
    return found


def overview(rows: Sequence[Row], predictions: Mapping[str, list[Prediction]]) -> dict[str, Any]:
    failures = (each | {"id": row["material_id"]} for row in rows for each in problems(row))
    return {
        "title": ", ".join(sorted({row.get("campaign") or "" for row in rows} - {""})),
        "engines": sorted({engine_sentence(row) for row in rows}),
        "rows": {field: [row.get(field) for row in rows] for field in _PLAIN}
        | {"warnings": list(map(_warnings, rows)), "gaps": list(map(gaps, rows))},
        "columns": [
            *_labels(rows),
            *_computed(rows),
            *_amounts(rows),
            *_predicted(rows, predictions),
        ],
        "problems": list(by_advice(failures).items()),
        "map": property_map(),
    }


def _warnings(row: Row) -> list[str]:
    topics = [each if each in TOPICS.values() else "other" for each in cautions(row)]
    return list(dict.fromkeys(["failed temperature"] * bool(gaps(row)) + topics))


def _labels(rows: Sequence[Row]) -> Iterator[Column]:
    """The space group, and whatever tells rows of one name apart."""
    headings = {"space_group": "Space group"}
    if len({row["engine_label"] for row in rows}) > 1:
        headings["engine_label"] = "Engine"
    for field, heading in {"source": "From", "completed_at": "Finished"}.items():
        if len({tuple(map(row.get, ("name", *headings))) for row in rows}) < len(rows):
            headings[field] = heading
    for field, heading in headings.items():
        yield {"id": field, "heading": heading, "values": [row.get(field) for row in rows]}


def _computed(rows: Sequence[Row]) -> Iterator[Column]:
    asked = {"properties": {kind: each for row in rows for kind, each in row["properties"].items()}}
    valued = {name: each for row in rows for name, each in row.items() if each is not None}
    valued["pressure"] = any(row.get("pressure") for row in rows)
    found = {each.field: each for kind in kinds(asked) for each in quantities(valued | asked, kind)}
    for field, each in found.items():
        if each.shape == "other":
            continue
        label, values = each.readable([row.get(field) for row in rows])
        heading = (
            "P (GPa)" if field == "pressure" else each.heading and readable(each.heading, 0)[0]
        )
        column = {"id": field, "label": label, "heading": heading, "values": _short(values)}
        if field == "kappa":
            ends = [row.get(field) and interval(row) for row in rows]
            names = " or the ".join(sorted({each[0] for each in ends if each}))
            column["ranges"] = [each and _short(each[1]) for each in ends]
            column["note"] = f"κ is the lattice part only. Beside it is the {names}."
        yield column | {"series": each.shape == "series"}


def _amounts(rows: Sequence[Row]) -> Iterator[Column]:
    """Of each element that shares sites, so that the map shows a series along its composition."""
    amounts = [row.get("composition") or {} for row in rows]
    for element in sorted({k for each in amounts for k, amount in each.items() if amount % 1}):
        values = [each.get(element, 0) if each else None for each in amounts]
        yield {"id": f"amount_{element}", "label": f"{element} in the formula", "values": values}


def _predicted(
    rows: Sequence[Row], predictions: Mapping[str, list[Prediction]]
) -> Iterator[Column]:
    """A fit to a known value says nothing of a model's skill, so a held-out one takes its place."""
    columns: dict[str, Column] = {}
    for place, row in enumerate(rows):
        for study, each in predictions.get(row["material_id"], ()):
            if (name := study["name"]) not in columns:
                label = f"Predicted: {target_label(study)}"
                label += f", by {name}" if name != study["target"] else ""
                note = "A prediction for a material in the training set was made without it."
                columns[name] = {"id": PREDICTED + name, "label": label, "heading": label}
                columns[name] |= {"note": note, "values": [None] * len(rows)}
            value = each["prediction"] if each["label"] is None else each.get("held_out")
            columns[name]["values"][place] = _short(value)
    yield from columns.values()


def _short(value: Any) -> Any:
    if isinstance(value, list):
        return [_short(each) for each in value]
    return value and float(f"{value:.6g}")
