"""`thermaflow copy`"""

import argparse

from thermaflow.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a run folder or a store file")
    parser.add_argument("target", metavar="TARGET", help="a run folder or a store file")


def run(args: argparse.Namespace) -> int:
    from thermaflow.storage.transfer import copy_results

    copied = copy_results(args.source, args.target)
    if args.json:
        print_json(copied)
    else:
        print(f"Copied {copied['materials']} materials, with {copied['records']} new records.")
    return 0
