"""`thermaflow results`"""

import argparse

from thermaflow.cli.arguments import add_query, add_source, query, source
from thermaflow.cli.output import print_csv, print_json
from thermaflow.cli.tables import print_learning, print_rows
from thermaflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add_query(parser)
    parser.add_argument("--csv", action="store_true", help="print the rows as CSV")
    parser.add_argument("--learning", action="store_true", help="show the learning steps instead")


def run(args: argparse.Namespace) -> int:
    from thermaflow.storage import queries

    if args.csv and (args.json or args.learning):
        raise InputError("--csv cannot be combined with --json or --learning")
    if args.learning:
        (print_json if args.json else print_learning)(queries.learning_results(source(args)))
        return 0
    rows = queries.results(source(args), query(args))
    if args.csv:
        print_csv(rows, leave_out=("structure", "properties"))
    else:
        (print_json if args.json else print_rows)(rows)
    return 0
