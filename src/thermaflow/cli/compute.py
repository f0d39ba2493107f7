"""`thermaflow compute`"""

import argparse

from thermaflow.cli.arguments import add_dry_run, add_run_options
from thermaflow.cli.run import run_campaign


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a structure file, a folder, a formula, or a prototype such as half-heusler:ZrNiSn",
    )
    parser.add_argument(
        "--properties",
        required=True,
        metavar="A,B",
        help="relaxation, bulk_modulus, clamped_modulus, cohesive_energy, elasticity, conductivity",
    )
    parser.add_argument(
        "--engine",
        metavar="NAME",
        help="sevennet (default), nequix, emt, espresso, gpaw, vasp, or a calculator's import path",
    )
    parser.add_argument("--functional", metavar="NAME", help="PBEsol or PBE")
    parser.add_argument(
        "--preset", metavar="NAME", help="of the conductivity: default, three_phonon or paper"
    )
    parser.add_argument(
        "--temperature", type=float, nargs="+", metavar="T", help="of the conductivity, in K"
    )
    add_run_options(parser)
    add_dry_run(parser)


def run(args: argparse.Namespace) -> int:
    engine = {"name": args.engine, "functional": args.functional}
    conductivity = {"preset": args.preset, "temperatures": args.temperature}
    engine, conductivity = (
        {name: value for name, value in each.items() if value is not None}
        for each in (engine, conductivity)
    )
    campaign = {
        "name": "compute",
        "materials": args.inputs,
        "engine": engine or None,
        "properties": args.properties,
        "settings": {"conductivity": conductivity} if conductivity else {},
    }
    return run_campaign(campaign, args)
