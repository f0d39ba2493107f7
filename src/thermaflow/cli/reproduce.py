"""`thermaflow reproduce`: a paper's learning study, beside its published figures."""

import argparse
from typing import Any

from thermaflow.cli.output import print_json, print_table, progress_bar
from thermaflow.errors import InputError
from thermaflow.learning.summaries import stepwise_table


def configure(parser: argparse.ArgumentParser) -> None:
    studies = parser.add_subparsers(dest="study", required=True, metavar="STUDY")
    melting = studies.add_parser("melting", help="melting temperatures (Seko et al., 2014)")
    melting.add_argument("--splits", type=int, default=30, help="random 75/25 splits (default 30)")
    melting.add_argument("--trials", type=int, default=300, help="of kriging (default 300)")
    add_json(melting)
    melting.set_defaults(run_study=run_melting)


def add_json(parser: argparse.ArgumentParser) -> None:
    """Accept --json after the study's name as well as before it."""
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON value"
    )


def run(args: argparse.Namespace) -> int:
    return args.run_study(args)


def run_melting(args: argparse.Namespace) -> int:
    from thermaflow.workflow.learning.melting_study import reproduce

    if not (1 <= args.splits <= 1000 and 1 <= args.trials <= 10_000):
        raise InputError("--splits must be from 1 to 1000, and --trials from 1 to 10000")
    with progress_bar("parts") as show:
        study = reproduce(args.splits, args.trials, show)
    if args.json:
        print_json(study)
    else:
        _print_regressions(study)
        _print_predictions(study)
        _print_kriging(study["kriging"], study["published"]["kriging"])
    return 0


def _print_regressions(study: dict[str, Any]) -> None:
    print(f"RMS errors in K, over {study['splits']} random 75/25 splits of 248 compounds\n")
    paper = study["published"]
    print_table(
        [
            "predictors",
            "model",
            "test",
            "paper",
            "CV",
            "paper",
            "unseen systems",
            "in 90% interval",
        ],
        (
            [
                "melting" if model == "best" else predictors,
                model,
                round(test),
                paper["test_rmse"][predictors].get(model),
                round(study["cv_rmse"][predictors][model]),
                paper["cv_rmse"][predictors].get(model),
                round(study["grouped_rmse"][predictors][model]),
                f"{study['coverage'][predictors][model]:.0%}",
            ]
            for predictors, tests in study["test_rmse"].items()
            for model, test in tests.items()
        ),
    )
    print("\nStepwise selection on all compounds. The paper takes the cohesive energy first.\n")
    print_table(**stepwise_table(study["stepwise"]))


def _print_predictions(study: dict[str, Any]) -> None:
    print(
        "\nNitrides and group 14, in K. The OLS has the stepwise predictors and a 95% confidence\n"
        f"interval, given again after adding C at {study['carbon_label']:.0f} K.\n"
    )
    numbers = ("svr", "ols", "ols_half_width", "ols_half_width_with_carbon", "best")
    print_table(
        [
            "name",
            "measured",
            "SVR",
            "OLS",
            "±",
            "± with C",
            "best",
            "90% interval",
            "extrapolation",
        ],
        (
            [
                row["name"],
                row["measured"] and round(row["measured"]),
                *(round(row[name]) for name in numbers),
                "{:.0f} to {:.0f}".format(*row["best_interval"]),
                row["extrapolation"] or "",
            ]
            for row in study["predictions"]
        ),
    )


def _print_kriging(kriging: dict[str, Any], paper: dict[str, float]) -> None:
    print(
        f"\nKriging: observations until the highest is found, the {kriging['start']} random ones "
        f"included, over {kriging['trials']} trials.\n"
        f"The paper needs {paper['mean_observations']}; "
        f"random picks need {kriging['random_mean_observations']:.1f}.\n"
    )
    print_table(
        ["target", "predictors", "acquisition", "highest", "mean", "±"],
        (
            [each[name] for name in ("target", "predictors", "acquisition", "highest")]
            + [round(each["mean_observations"], 2), round(each["standard_error"], 2)]
            for each in (kriging, *kriging["other_searches"])
        ),
    )
