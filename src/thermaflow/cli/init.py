"""`thermaflow init`"""

import argparse
import shlex
from importlib.resources import files
from pathlib import Path

from thermaflow.cli.output import print_json
from thermaflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, default=Path("campaign.yaml"), metavar="FILE")


def run(args: argparse.Namespace) -> int:
    try:
        with args.file.open("xb") as file:
            file.write(files("thermaflow").joinpath("data/starter.yaml").read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {args.file}: {error.strerror}") from None
    if args.json:
        print_json({"campaign": str(args.file)})
    else:
        print(f"Wrote {args.file}. Edit it, or run it as it is:")
        print(f"  thermaflow run {shlex.quote(str(args.file))}")
        print(f"  thermaflow report {shlex.quote(args.file.stem + '.thermaflow')}")
    return 0
