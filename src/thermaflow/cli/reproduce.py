"""`thermaflow reproduce`: a paper's learning study, beside its published figures."""

import argparse

from thermaflow.cli import heusler_study
from thermaflow.cli.learn import add_report_option, show_study
from thermaflow.cli.output import progress_bar
from thermaflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    studies = parser.add_subparsers(dest="study", required=True, metavar="STUDY")
    melting = studies.add_parser("melting", help="melting temperatures (Seko et al., 2014)")
    melting.add_argument("--splits", type=int, default=30, help="random 75/25 splits (default 30)")
    melting.add_argument("--trials", type=int, default=300, help="of kriging (default 300)")
    add_report_option(melting)
    add_json(melting)
    melting.set_defaults(run_study=run_melting)
    heusler = studies.add_parser("half-heusler", help="conductivities (Tranås et al., 2022)")
    heusler_study.configure(heusler)
    add_json(heusler)
    heusler.set_defaults(run_study=heusler_study.run)


def add_json(parser: argparse.ArgumentParser) -> None:
    """Accept --json after the study's name as well as before it."""
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON value"
    )


def run(args: argparse.Namespace) -> int:
    return args.run_study(args)


def run_melting(args: argparse.Namespace) -> int:
    from thermaflow.workflow.learning.melting_sections import sections
    from thermaflow.workflow.learning.melting_study import reproduce

    if not (1 <= args.splits <= 1000 and 1 <= args.trials <= 10_000):
        raise InputError("--splits must be from 1 to 1000, and --trials from 1 to 10000")
    with progress_bar("parts") as show:
        study = reproduce(args.splits, args.trials, show)
    show_study(study, sections(study), args)
    return 0
