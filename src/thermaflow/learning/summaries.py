"""Results for people: a list of lines of text, and of tables as headers with rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Summary = list[str | dict[str, Any]]
MOST_LINES = 40


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, Any]:
    return {"headers": list(headers), "rows": [list(row) for row in rows]}


def study_summary(study: Mapping[str, Any]) -> Summary:
    """For what `study.run_study` returns. A long table shows only its unlabelled rows."""
    level, predictors = f"{study['level']:.0%}", study["predictors"]
    scores = {"random 75/25": study["validation"], "unseen systems": study["grouped_validation"]}
    lines = [
        [name, s["splits"], s["test_rmse"], s["test_mae"], s["cv_rmse"], f"{s['coverage']:.0%}"]
        for name, s in scores.items()
        if s
    ]
    lines.append(["guessing the mean", None, study["baseline_rmse"], None, None, None])
    source = ", ".join(predictors) if len(predictors) < 5 else f"{len(predictors)} predictors"
    summary: Summary = [
        f"{study['target']} from {source}: model {study['model']}, {study['training_rows']} rows.",
        "",
        table(
            ["validation", "splits", "test RMSE", "MAE", "CV RMSE", f"in {level} interval"], lines
        ),
    ]
    if study.get("log"):
        summary += ["", "These are errors of the natural logarithm: 0.1 is about 10%."]
    if study["validation"]["test_rmse"] >= study["baseline_rmse"]:
        summary += ["", "The model does no better than the mean. It needs more rows or predictors."]
    if study["constant_predictors"]:
        summary += ["", f"Constant, so of no use: {', '.join(study['constant_predictors'])}"]
    if "path" in study["fit"]:
        summary += ["", stepwise_table(study["fit"])]
    rows = study["predictions"]
    if len(rows) > MOST_LINES:
        rows = [row for row in rows if row["label"] is None]
    if rows:
        shown = ("name", "label", "held_out", "prediction", "low", "high")
        headers = ["name", "known", "held out", "predicted", f"{level} from", "to", "extrapolation"]
        # A labelled row's own prediction is a fit, which would flatter the model.
        fitted = dict.fromkeys(("prediction", "low", "high"))
        rows = [row if row["label"] is None else row | fitted for row in rows]
        lines = [[*(row[key] for key in shown), row["extrapolation"] or ""] for row in rows]
        summary += ["", table(headers, lines)]
    return summary + left_out_summary(study["left_out"])


def stepwise_table(fit: Mapping[str, Any]) -> dict[str, Any]:
    found = {each["predictor"]: each for each in fit["terms"]}
    return table(
        ["step", "predictor", "AIC", "fit RMSE", "final standardised coefficient", "correlation"],
        (
            [step[key] for key in ("action", "predictor", "aic", "rmse")]
            + [found[step["predictor"]][key] for key in ("standardized_coefficient", "correlation")]
            for step in fit["path"]
        ),
    )


def left_out_summary(left_out: Sequence[Mapping[str, str]]) -> Summary:
    if not left_out:
        return []
    lines = ([each["name"], each["reason"]] for each in left_out[:MOST_LINES])
    more = len(left_out) - MOST_LINES
    rest = [f"... and {more} more, which the JSON output lists."] if more > 0 else []
    return ["", table(["left out", "reason"], lines), *rest]
