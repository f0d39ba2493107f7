"""A learning result's section: figures of what it holds, any that it brings, and its summary."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from thermaflow.report.blocks import Block, number, table
from thermaflow.report.figures import Figure, bars, figure, series
from thermaflow.report.quantities import target_label

Study = Mapping[str, Any]


def learning_section(study: Study) -> dict[str, Any]:
    blocks: list[Block] = [""]
    for part in [*study["summary"], "", *learning_notes(study)]:
        if not isinstance(part, str):
            blocks += [table(**part), ""]
        elif part:  # lines are wrapped for a terminal, and an empty one ends a paragraph
            blocks[-1] = f"{blocks[-1]} {part}".strip()
        else:
            blocks.append("")
    first, *rest = [each for each in blocks if each] or [""]
    title = study["name"] + (f" ({study['engine_label']})" if "engine_label" in study else "")
    return {"title": title, "blocks": [first, *learning_figures(study), *rest]}


def learning_notes(study: Study) -> Iterator[str]:
    """What its summary does not say."""
    if "target" in study and (label := target_label(study)) != study["target"]:
        yield f"Values and errors: {label}."
    if any(each.get("held_out") is not None for each in study.get("predictions", ())):
        yield "Where the value is known, only `held out` is a prediction; any other is a fit."
    if (best := study.get("best")) and best["prediction"] is None:
        yield f"The best, {best['name']}, was drawn at random; the search found none better."


def learning_figures(study: Study) -> Iterator[Figure]:
    if rows := [row for row in study.get("predictions", []) if row.get("held_out") is not None]:
        yield parity("Parity", target_label(study), rows, study.get("log", False))
    if study.get("fit", {}).get("path"):
        yield from _stepwise(study["fit"])
    if "pca" in study:
        yield _component_map(study)
    if "selection_frequencies" in study:
        names, shares = _columns(study["selection_frequencies"], "predictor", "frequency")
        yield bars("Selection frequency", "Share of the forests", names, shares)
    if study.get("observations"):
        yield from _search(study)
    yield from study.get("figures", [])


def parity(title: str, target: str, rows: Sequence[Study], log: bool = False) -> Figure:
    """Each row has a `name`, a `label` and a `held_out` prediction."""
    points = series("points", *_columns(rows, "label", "held_out"), labels=_names(rows))
    caption = "Each prediction comes from a model that was trained without that material."
    x, y = (
        {"label": each, "log": log} for each in (f"Known: {target}", "Predicted while held out")
    )
    return figure(title, x, y, points, diagonal=True, caption=caption)


def _component_map(study: Study) -> Figure:
    """The known compounds, the others, and those that sampling picked or the loop shortlisted."""
    pca = study["pca"]
    marked = "picks" if "picks" in study else "shortlist"
    kinds = dict.fromkeys(pca["known"], "known") | dict.fromkeys(_names(study[marked][:5]), marked)
    groups = []
    for kind in ("others", "known", marked):
        rows = [i for i, name in enumerate(pca["names"]) if kinds.get(name, "others") == kind]
        if rows:
            # With a single component, the second coordinate is 0.
            x, y = np.array([[*pca["coordinates"][i], 0][:2] for i in rows]).T.tolist()
            labels = [pca["names"][i] for i in rows]
            groups.append(series("points", x, y, kind, labels=labels, show_labels=kind == marked))
    first, second = [*pca["explained_variance"], 0][:2]
    return figure("Principal components", f"PC 1 ({first:.0%})", f"PC 2 ({second:.0%})", *groups)


def _stepwise(fit: Study) -> Iterator[Figure]:
    path = fit["path"]
    steps = [f"{'+' if step['action'] == 'add' else '−'} {step['predictor']}" for step in path]
    yield bars("Stepwise path", "RMS error after each step", steps, [step["rmse"] for step in path])
    terms = [term for term in fit["terms"] if term["predictor"] in fit["selected"]]
    names, values = _columns(terms, "predictor", "standardized_coefficient")
    yield bars("Selected predictors", "Standardised coefficient", names, values)


def _search(study: Study) -> Iterator[Figure]:
    rows = [each for each in study["observations"] if each["value"] is not None]
    rows = [each for each in rows if not each.get("reason")]  # which broke no constraint
    if not rows:
        return
    values, counts = [row["value"] for row in rows], range(1, len(rows) + 1)
    best = list(accumulate(values, max if study["goal"] == "max" else min))
    drawn = [series("steps", counts, best, "best so far")]
    for name, at_random in (("drawn at random", True), ("chosen by the model", False)):
        own = [i for i, row in enumerate(rows) if (row["prediction"] is None) == at_random]
        x, picked = [i + 1 for i in own], [rows[i] for i in own]
        drawn.append(series("points", x, [values[i] for i in own], name, _names(picked)))
    winner = rows[values.index(best[-1])]
    how = "drawn at random" if winner["prediction"] is None else "chosen by the model"
    caption = f"The best is {winner['name']}, with {number(best[-1])}. It was {how}."
    axis = {"label": target_label(study), "log": study.get("log", False)}
    yield figure("Search history", "Materials computed", axis, *drawn, caption=caption)


def expected_best(values: np.ndarray) -> np.ndarray:
    """The mean of the highest of 1, 2, ... values drawn without replacement."""
    ranked, count = np.sort(values), len(values)
    at_most = np.ones(count)  # the chance that every draw so far is among the lowest i + 1
    expected = np.empty(count)
    for drawn in range(count):
        at_most *= np.maximum(np.arange(1, count + 1) - drawn, 0) / (count - drawn)
        expected[drawn] = ranked @ np.diff(at_most, prepend=0)
    return expected


def _columns(rows: Sequence[Study], first: str, second: str) -> tuple[list, list]:
    return [row[first] for row in rows], [row[second] for row in rows]


def _names(rows: Sequence[Study]) -> list[str]:
    return [row["name"] for row in rows]
