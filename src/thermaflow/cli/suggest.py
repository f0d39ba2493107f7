"""`thermaflow suggest`: which rows of a table to measure next."""

import argparse

from thermaflow.cli.learn import (
    add_scale_options,
    add_table_arguments,
    print_left_out,
    read_table_argument,
)
from thermaflow.cli.output import print_json, print_table
from thermaflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add_table_arguments(parser)
    parser.add_argument("--goal", choices=("max", "min"), default="max", help="default: max")
    parser.add_argument("--batch", type=int, default=3, help="how many to suggest (default 3)")
    parser.add_argument(
        "--acquisition",
        choices=("z_score", "expected_improvement"),
        default="expected_improvement",
        help="default: %(default)s",
    )
    add_scale_options(parser)


def run(args: argparse.Namespace) -> int:
    from thermaflow.learning.base import MIN_FIT_ROWS
    from thermaflow.learning.kriging import Kriging
    from thermaflow.learning.study import require_labels, require_positive

    kriging = Kriging(args.goal, args.acquisition, args.batch, args.log, args.level)
    data = read_table_argument(args).data
    require_labels(data, MIN_FIT_ROWS)
    if args.log:
        require_positive(data)
    if len(data.labelled) == len(data.y):
        raise InputError(f"no row to suggest: add candidates, with {args.target} left empty")
    best = data.samples[kriging.best_row(data.y)]
    suggestions = [
        {
            "name": data.samples[each.row].name,
            "prediction": each.prediction,
            "std": each.std,
            "low": each.low,
            "high": each.high,
            "probability_of_improvement": each.probability_of_improvement,
        }
        for each in kriging.suggest(data.X, data.y)
    ]
    if args.json:
        best_so_far = {"name": best.name, "value": best.label}
        print_json({"best": best_so_far, "suggestions": suggestions, "left_out": data.left_out})
        return 0
    print(f"Best of {len(data.labelled)} measured: {best.name}, {best.label:g}. Measure next:\n")
    headers = ["name", "predicted", f"{args.level:.0%} from", "to", "chance of a new best"]
    print_table(headers, ([v for k, v in each.items() if k != "std"] for each in suggestions))
    print_left_out(data.left_out)
    return 0
