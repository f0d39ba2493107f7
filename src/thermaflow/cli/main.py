"""The `thermaflow` command."""

import argparse
import importlib
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from thermaflow.errors import InputError, ThermaflowError
from thermaflow.storage.paths import path_errors

# Each name is a module of this package with `configure(parser)` and `run(args) -> int`.
# Only the chosen one is imported, which keeps `--help` instant.
COMMANDS = {
    "init": "write a starter campaign",
    "run": "run a campaign here; running it again resumes it",
    "compute": "compute properties of some structures, without a campaign file",
    "submit": "put a campaign on a FireWorks launchpad",
    "status": "show progress and failures",
    "results": "show or query the stored results",
    "report": "write the results as one HTML file",
    "copy": "copy results from one store to another",
    "remove": "take rows out of a store; their calculations stay cached",
    "collect": "make rows from the jobs that jobflow-remote has run",
    "kappa": "conductivity from files of forces or force constants",
    "export": "write a material's results for a paper, or its force constants for another program",
    "learn": "fit and validate a model on your own table",
    "select": "score every subset of your table's predictors with a random forest",
    "suggest": "choose which rows of your table to measure next, by kriging",
    "predict": "predict with the shipped models",
    "reproduce": "rerun a paper's learning study beside its published figures",
}


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="thermaflow", description="Screen crystals for thermal properties."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = importlib.import_module(f"thermaflow.cli.{name}")
            module.configure(command)
            command.add_argument("--json", action="store_true", help="print one JSON value")
            command.set_defaults(run=module.run)
    return parser


@contextmanager
def _jobflow_settings_errors() -> Iterator[None]:
    """Importing jobflow reads the user's file for it, and its errors quote that file's password."""
    try:
        yield
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        importing = any(frame.f_globals.get("__name__") == "jobflow" for frame, _ in frames)
        if not importing or isinstance(error, ImportError):
            raise
        file = os.environ.get("JOBFLOW_CONFIG_FILE", "~/.jobflow.yaml")
        raise InputError(
            f"jobflow cannot read its settings in {file}. Check the file against "
            "stores/store.yaml, and put the password in quotes"
        ) from None


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    args = build_parser(words[0] if words else None).parse_args(words)
    try:
        with path_errors(), _jobflow_settings_errors():
            return args.run(args)
    except ThermaflowError as error:
        print(f"thermaflow: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print("thermaflow: error: the memory ran out", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nthermaflow: stopped. Run the same command to resume.", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants; keep the final flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
