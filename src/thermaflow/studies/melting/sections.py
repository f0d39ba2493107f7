"""The melting study for people: sections that both the terminal and the report can show."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from thermaflow.learning.summaries import Summary, stepwise_table, table
from thermaflow.report.figures import Figure, figure, series
from thermaflow.report.learning_figures import expected_best, parity

Study = Mapping[str, Any]
AXIS = "melting temperature (K)"


def sections(study: Study) -> list[dict[str, Any]]:
    """Each has a `name`, a `summary`, and the data of its figures."""
    paper = study["published"]
    return [
        {
            "name": "Regressions",
            "summary": _regressions(study),
            "figures": [parity(p["title"], AXIS, p["predictions"]) for p in study["parities"]],
        },
        _stepwise(study, "clamped", f"The paper's first five: {', '.join(paper['stepwise'])}."),
        _stepwise(study, "full", "Its modulus is relaxed, and is the better single predictor."),
        {"name": "Nitrides and group 14", "summary": _predictions(study)},
        {
            "name": "Kriging",
            "summary": _kriging(study["kriging"], paper["kriging"]),
            "figures": [_simulation(study["kriging"])],
        },
    ]


def _stepwise(study: Study, predictors: str, remark: str) -> dict[str, Any]:
    fit, name = study["stepwise"][predictors], f"Stepwise selection from the {predictors} set"
    return {"name": name, "summary": [f"{name}.", remark, "", stepwise_table(fit)], "fit": fit}


def _regressions(study: Study) -> Summary:
    paper = study["published"]
    headers = ["predictors", "model", "test", "paper", "CV", "paper", "unseen systems"]
    rows = (
        [
            "melting" if model == "best" else predictors,
            model,
            round(test),
            paper["test_rmse"][predictors.replace("clamped", "full")].get(model),
            round(study["cv_rmse"][predictors][model]),
            paper["cv_rmse"][predictors.replace("clamped", "full")].get(model),
            round(study["grouped_rmse"][predictors][model]),
            f"{study['coverage'][predictors][model]:.0%}",
        ]
        for predictors, tests in study["test_rmse"].items()
        for model, test in tests.items()
    )
    title = f"RMS errors in K, over {study['splits']} random 75/25 splits of 248 compounds."
    return [title, "", table([*headers, "in 90% interval"], rows)]


def _predictions(study: Study) -> Summary:
    headers = ["name", "measured", "SVR", "OLS", "±", "± with C", "best", "90% interval"]
    numbers = ("svr", "ols", "ols_half_width", "ols_half_width_with_carbon", "best")
    rows = (
        [
            row["name"],
            row["measured"] and round(row["measured"]),
            *(round(row[name]) for name in numbers),
            "{:.0f} to {:.0f}".format(*row["best_interval"]),
            row["extrapolation"] or "",
        ]
        for row in study["predictions"]
    )
    return [
        "Nitrides and group 14, in K. The OLS has the stepwise predictors.",
        f"Its 95% confidence interval is repeated with C added at {study['carbon_label']:.0f} K.",
        "",
        table([*headers, "extrapolation"], rows),
    ]


def _simulation(search: Study) -> Figure:
    at_random = expected_best(np.array(search["pool"]))
    counts, chosen = range(1, len(at_random) + 1), search["mean_best_so_far"]
    return figure(
        "Kriging against random",
        "Compounds observed",
        f"Highest {AXIS} so far",
        series("line", counts, chosen + chosen[-1:] * (len(counts) - len(chosen)), "kriging"),
        series("line", counts, list(at_random), "random"),
    )


def _kriging(kriging: Study, paper: Study) -> Summary:
    names = ("predictors", "acquisition", "trials", "highest")
    rows = (
        [
            *(search[name] for name in names),
            *(round(search[name], 2) for name in ("mean_observations", "standard_error")),
        ]
        for search in (kriging, *kriging["other_searches"])
    )
    return [
        f"Kriging: observations until the highest is found, the {kriging['start']} random ones "
        "included.",
        f"The paper needs {paper['mean_observations']} with its predictors, `full`; "
        f"random picks need {kriging['random_mean_observations']:.1f}.",
        "The two `melting_rules` were chosen for this search: sorting by their product, with no "
        f"model, needs {kriging['no_model_mean_observations']:.1f}.",
        "",
        table([*names, "mean", "±"], rows),
    ]
