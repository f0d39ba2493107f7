"""`thermaflow status`"""

import argparse

from thermaflow.cli.arguments import add_source, source
from thermaflow.cli.output import print_json, print_table
from thermaflow.cli.tables import print_problems


def configure(parser: argparse.ArgumentParser) -> None:
    add_source(parser)


def run(args: argparse.Namespace) -> int:
    from thermaflow.storage.queries import COUNTED, status

    found = status(source(args))
    if args.json:
        print_json(found)
        return 0
    counts = {"materials": found["materials"], **found["properties"]}
    print_table(
        ["", *COUNTED], ([name, *(each[s] for s in COUNTED)] for name, each in counts.items())
    )
    print_problems(found["problems"])
    return 0
