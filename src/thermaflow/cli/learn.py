"""`thermaflow learn`: fit and validate a model on a table."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermaflow.cli.output import note, print_json, progress_bar
from thermaflow.cli.tables import print_learning
from thermaflow.learning.models import MODELS
from thermaflow.learning.summaries import left_out_summary, study_summary

if TYPE_CHECKING:
    from thermaflow.formats.training_tables import TableDataset


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, help="CSV, TSV or xlsx; a row may lack its target")
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument(
        "--predictors",
        type=lambda text: [name.strip() for name in text.split(",") if name.strip()],
        metavar="A,B",
        help="columns, or sets such as elemental, full and composition "
        "(default: every numeric column, and predictors from a formula column)",
    )


def add_scale_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log", action="store_true", help="model the logarithm of a target that spans decades"
    )
    parser.add_argument("--level", type=float, default=0.9, help="of the intervals (default 0.9)")


def read_table_argument(args: argparse.Namespace, model: str = "best") -> TableDataset:
    from thermaflow.formats.training_tables import read_dataset

    table = read_dataset(args.table, args.target, args.predictors, model)
    for message in table.notes:
        note(f"Note: {message}.")
    return table


def print_left_out(left_out: list[dict[str, str]]) -> None:
    if left_out:
        print_learning([{"summary": left_out_summary(left_out)[1:]}])


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", type=Path, metavar="FILE", help="also draw it, as HTML")


def show_study(study: Any, sections: list[dict[str, Any]], args: argparse.Namespace) -> None:
    """Print the study as JSON, or its sections as text; and write their report if asked."""
    if args.json:
        print_json(study)
    else:
        print_learning(sections)
    if args.report:
        from thermaflow.report.page import write_page

        note(f"Wrote {write_page(args.report, sections)}")


def configure(parser: argparse.ArgumentParser) -> None:
    add_table_arguments(parser)
    parser.add_argument("--model", choices=MODELS, default="best", help="default: %(default)s")
    add_scale_options(parser)
    parser.add_argument(
        "--splits", type=int, help="random 75/25 splits (default 30; fewer above 250 rows)"
    )
    add_report_option(parser)


def run(args: argparse.Namespace) -> int:
    table = read_table_argument(args, args.model)
    from thermaflow.learning.study import run_study

    if args.model == "forest" and len(table.data.labelled):
        from thermaflow.learning.forests.selection import ForestSearch

        size = ForestSearch().size(len(table.data.labelled), len(table.data.predictors))
        note(f"Each split, and then the whole table, has a search of {size}.")
    with progress_bar("fits") as show:
        study = run_study(table.data, args.model, args.level, args.splits, show, args.log)
    section = {**study, "name": study["target"], "summary": study_summary(study)}
    show_study({**study, "notes": table.notes}, [section], args)
    return 0
