"""Figures from whatever a learning result holds, and then any `figures` that it brings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thermaflow.report.figures import Figure, figure, series

Study = Mapping[str, Any]


def learning_figures(study: Study) -> Iterator[Figure]:
    if rows := [row for row in study.get("predictions", []) if row.get("held_out") is not None]:
        yield parity("Parity", study["target"], rows)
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


def parity(title: str, target: str, rows: Sequence[Study]) -> Figure:
    """Each row has a `name`, a `label` and a `held_out` prediction."""
    points = series("points", *_columns(rows, "label", "held_out"), labels=_names(rows))
    return figure(title, f"Known {target}", "Predicted while held out", points, diagonal=True)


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
    if not rows:
        return
    sign = 1 if study["goal"] == "max" else -1
    values, counts = sign * np.array([row["value"] for row in rows]), range(1, len(rows) + 1)
    yield figure(
        "Kriging against random",
        "Materials computed",
        f"Best {study['target']} so far",
        series("line", counts, list(sign * np.maximum.accumulate(values)), "as chosen"),
        series("line", counts, list(sign * expected_best(values)), "the same, in random order"),
        series("points", counts, list(sign * values), "each", labels=_names(rows)),
    )


def expected_best(values: np.ndarray) -> np.ndarray:
    """The mean of the highest of 1, 2, ... values drawn without replacement."""
    ranked, count = np.sort(values), len(values)
    at_most = np.ones(count)  # the chance that every draw so far is among the lowest i + 1
    expected = np.empty(count)
    for drawn in range(count):
        at_most *= np.maximum(np.arange(1, count + 1) - drawn, 0) / (count - drawn)
        expected[drawn] = ranked @ np.diff(at_most, prepend=0)
    return expected


def bars(title: str, label: str, names: Sequence[str], values: Sequence[float]) -> Figure:
    """Horizontal bars, the first on top."""
    places = range(len(names), 0, -1)
    categories = {"label": "", "ticks": list(zip(places, names, strict=True))}
    return figure(title, {"label": label, "zero": True}, categories, series("bars", values, places))


def _columns(rows: Sequence[Study], first: str, second: str) -> tuple[list, list]:
    return [row[first] for row in rows], [row[second] for row in rows]


def _names(rows: Sequence[Study]) -> list[str]:
    return [row["name"] for row in rows]
