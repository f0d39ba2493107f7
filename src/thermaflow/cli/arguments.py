"""Options that several commands share."""

import argparse
import json

from thermaflow.errors import InputError


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="the folder of a run")
    parser.add_argument("--store", metavar="FILE", help="a store file, in place of DIR")


def source(args: argparse.Namespace) -> str:
    if not (args.store or args.folder):
        raise InputError("give the folder of a run, or --store FILE")
    return args.store or args.folder


def add_query(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--query", metavar="JSON", help='such as \'{"bulk_modulus": {"$gt": 80}}\'')


def query(args: argparse.Namespace) -> dict:
    try:
        parsed = json.loads(args.query or "{}")
    except json.JSONDecodeError as error:
        raise InputError(f"--query is not JSON: {error}. Put names in double quotes") from None
    if not isinstance(parsed, dict):
        raise InputError('--query must be a JSON object, such as {"status": "ok"}')
    return parsed


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", help="for results and logs (default: NAME.thermaflow)"
    )
    parser.add_argument("--store", metavar="FILE", help="keep the results in this store instead")
    parser.add_argument("--workers", type=int, metavar="N", help="cores to use (default: all)")
    add_retry(parser)


def add_dry_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="show the jobs and an estimate of time, and stop"
    )


def add_retry(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--retry-failed", action="store_true", help="compute again whatever did not end as ok"
    )


SIZES = {
    "--grain-size": "grain_sizes",
    "--wire-diameter": "wire_diameters",
    "--film-thickness": "film_thicknesses",
}


def add_sizes(parser: argparse.ArgumentParser) -> None:
    for option, name in SIZES.items():
        text = "also give κ for each of these, in µm"
        parser.add_argument(option, dest=name, type=float, nargs="+", metavar="MICRONS", help=text)
