"""`thermaflow reproduce half-heusler`."""

import argparse

from thermaflow.cli.learn import add_report_option, show_study
from thermaflow.cli.output import note, progress_bar
from thermaflow.cli.select import add_search_options, checkpoint_folder
from thermaflow.errors import InputError

FULL_SEEDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--seeds", type=int, default=1, help="random splits (default 1)")
    extent.add_argument(
        "--full", dest="seeds", action="store_const", const=FULL_SEEDS, help=f"{FULL_SEEDS} seeds"
    )
    add_search_options(parser)
    add_report_option(parser)


def run(args: argparse.Namespace) -> int:
    from thermaflow.workflow.learning.half_heusler_sections import sections
    from thermaflow.workflow.learning.half_heusler_study import Settings, reproduce

    if not 1 <= args.seeds <= 1000:
        raise InputError(f"--seeds must be from 1 to 1000, not {args.seeds}")
    settings = Settings(args.seeds, args.trees)
    note(settings.describe())
    with checkpoint_folder(args) as folder, progress_bar("parts") as show:
        study = reproduce(settings, folder, show)
    show_study(study, sections(study), args)
    return 0
