"""Options that several commands share."""

import argparse

from thermaflow.errors import InputError


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="the folder of a run")
    parser.add_argument("--store", metavar="FILE", help="a store file, in place of DIR")


def source(args: argparse.Namespace) -> str:
    if not (args.store or args.folder):
        raise InputError("give the folder of a run, or --store FILE")
    return args.store or args.folder


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", help="for results and logs (default: NAME.thermaflow)"
    )
    parser.add_argument("--store", metavar="FILE", help="keep the results in this store instead")
    parser.add_argument("--workers", type=int, metavar="N", help="cores to use (default: all)")
    add_retry(parser)


def add_retry(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--retry-failed", action="store_true", help="compute again whatever did not end as ok"
    )
