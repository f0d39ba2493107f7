"""How the results of learning are printed."""

from collections.abc import Mapping, Sequence
from typing import Any

from thermaflow.cli.output import print_table

MOST_LINES = 40


def print_study(study: Mapping[str, Any]) -> None:
    """Print what `learning.study.run_study` returns."""
    level = f"{study['level']:.0%}"
    print(
        f"{study['target']}: the {study['model']} model on {study['training_rows']} rows "
        f"and {len(study['predictors'])} predictors\n"
    )
    scores = {"random 75/25": study["validation"], "unseen systems": study["grouped_validation"]}
    print_table(
        ["validation", "splits", "test RMSE", "MAE", "10-fold CV", f"inside {level} interval"],
        [
            [name, s["splits"], s["test_rmse"], s["test_mae"], s["cv_rmse"], f"{s['coverage']:.0%}"]
            for name, s in scores.items()
            if s
        ]
        + [["guessing the mean", None, study["baseline_rmse"], None, None, None]],
    )
    if study["validation"]["test_rmse"] >= study["baseline_rmse"]:
        print("\nThe model does no better than the mean. It needs more rows or better predictors.")
    if study["constant_predictors"]:
        print(f"\nConstant, so of no use: {', '.join(study['constant_predictors'])}")
    if "path" in study["fit"]:
        print()
        print_stepwise(study["fit"])
    rows = study["predictions"]
    if len(rows) > MOST_LINES:
        rows = [row for row in rows if row["label"] is None]
    if rows:
        print()
        print_table(
            ["name", "known", "held out", "predicted", f"{level} from", "to", "extrapolation"],
            (
                [row[key] for key in ("name", "label", "held_out", "prediction", "low", "high")]
                + [row["extrapolation"] or ""]
                for row in rows
            ),
        )
    print_left_out(study["left_out"])


def print_stepwise(fit: Mapping[str, Any]) -> None:
    coefficients, correlations = fit["standardized_coefficients"], fit["correlations"]
    print_table(
        ["step", "predictor", "AIC", "fit RMSE", "final standardised coefficient", "correlation"],
        (
            [*step.values(), coefficients.get(step["predictor"]), correlations[step["predictor"]]]
            for step in fit["path"]
        ),
    )


def print_left_out(left_out: Sequence[Mapping[str, str]]) -> None:
    if left_out:
        print()
        print_table(
            ["left out", "reason"], ([e["name"], e["reason"]] for e in left_out[:MOST_LINES])
        )
    if len(left_out) > MOST_LINES:
        print(f"... and {len(left_out) - MOST_LINES} more; --json lists them all.")
