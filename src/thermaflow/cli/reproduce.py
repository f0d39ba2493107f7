"""`thermaflow reproduce`: a paper's learning study, beside its published figures."""

import argparse

from thermaflow.cli.learn import add_report_option, show_study
from thermaflow.cli.output import note, progress_bar
from thermaflow.cli.select import add_search_options, checkpoint_folder
from thermaflow.errors import InputError

FULL_SEEDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    studies = parser.add_subparsers(dest="study", required=True, metavar="STUDY")
    melting = studies.add_parser("melting", help="melting temperatures (Seko et al., 2014)")
    melting.add_argument("--splits", type=int, default=30, help="random 75/25 splits (default 30)")
    melting.add_argument("--trials", type=int, default=300, help="of kriging (default 300)")
    heusler = studies.add_parser("half-heusler", help="conductivities (Tranås et al., 2022)")
    extent = heusler.add_mutually_exclusive_group()
    extent.add_argument("--seeds", type=int, default=1, help="random splits (default 1)")
    extent.add_argument(
        "--full", dest="seeds", action="store_const", const=FULL_SEEDS, help=f"{FULL_SEEDS} seeds"
    )
    add_search_options(heusler)
    for study in (melting, heusler):
        add_report_option(study)
        add_json(study)


def add_json(parser: argparse.ArgumentParser) -> None:
    """Accept --json after the study's name as well as before it."""
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON value"
    )


def run(args: argparse.Namespace) -> int:
    return _melting(args) if args.study == "melting" else _half_heusler(args)


def _melting(args: argparse.Namespace) -> int:
    from thermaflow.studies.melting.sections import sections
    from thermaflow.studies.melting.study import reproduce

    if not (1 <= args.splits <= 1000 and 1 <= args.trials <= 10_000):
        raise InputError("--splits must be from 1 to 1000, and --trials from 1 to 10000")
    with progress_bar("parts") as show:
        study = reproduce(args.splits, args.trials, show)
    show_study(study, sections(study), args)
    return 0


def _half_heusler(args: argparse.Namespace) -> int:
    from thermaflow.studies.half_heusler.sections import sections
    from thermaflow.studies.half_heusler.study import Settings, reproduce

    if not 1 <= args.seeds <= 1000:
        raise InputError(f"--seeds must be from 1 to 1000, not {args.seeds}")
    settings = Settings(args.seeds, args.trees)
    note(settings.describe())
    with checkpoint_folder(args) as folder, progress_bar("parts") as show:
        study = reproduce(settings, folder, show)
    show_study(study, sections(study), args)
    return 0
