"""`thermaflow compute`"""

import argparse
import os
from typing import Any

from thermaflow.cli.arguments import SIZES, add_dry_run, add_run_options, add_sizes
from thermaflow.cli.run import run_campaign
from thermaflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a structure file, a folder, a formula, a prototype such as half-heusler:ZrNiSn, "
        "an alloy such as diamond:Si0.8Ge0.2, or a series such as 'diamond:(Si,Ge)'",
    )
    parser.add_argument(
        "--properties",
        required=True,
        metavar="A,B",
        help="relaxation, bulk_modulus, clamped_modulus, cohesive_energy, elasticity, phonons, "
        "thermal_expansion, conductivity",
    )
    parser.add_argument(
        "--engine",
        metavar="NAME",
        help="sevennet (default), nequix, emt, espresso, gpaw, vasp, or a calculator's import path",
    )
    parser.add_argument("--functional", metavar="NAME", help="PBEsol or PBE")
    parser.add_argument(
        "--preset",
        metavar="NAME",
        help="of the conductivity: default, quick, three_phonon or paper",
    )
    parser.add_argument(
        "--temperature",
        type=float,
        nargs="+",
        metavar="T",
        help="in K, for phonons, thermal_expansion and conductivity (default: 300 500 700)",
    )
    parser.add_argument("--pressure", type=float, metavar="GPA", help="hydrostatic (default: 0)")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="any setting of a campaign file, such as conductivity.sampling.supercell=100 or "
        "engine.model=7net-0; it may be repeated",
    )
    add_sizes(parser)
    add_run_options(parser)
    add_dry_run(parser)


def run(args: argparse.Namespace) -> int:
    from thermaflow.extensions import CAMPAIGN_KEYS
    from thermaflow.formats.yaml_files import parse_yaml
    from thermaflow.properties.registry import PROPERTIES
    from thermaflow.settings import check_keys
    from thermaflow.workflow.campaign import KEYS

    # They share their temperatures. A mistake is best named under one that was asked for.
    heated = [k for k in ("conductivity", "phonons", "thermal_expansion") if k in args.properties]
    options = {
        "materials": args.inputs,
        "properties": args.properties,
        "engine.name": args.engine,
        "engine.functional": args.functional,
        "conductivity.preset": args.preset,
        f"{heated[0] if heated else 'conductivity'}.temperatures": args.temperature,
        "relaxation.pressure": args.pressure,
        **{f"conductivity.{name}": getattr(args, name) for name in SIZES.values()},
    }
    given = [(key, value) for key, value in options.items() if value is not None]
    for text in args.set:
        key, _, value = map(str.strip, text.partition("="))
        if not value or "" in key.split("."):
            raise InputError(f"--set {text}: write KEY=VALUE, as in conductivity.mesh=21")
        given.append((key, parse_yaml(os.fsencode(value), f"--set {key}")))
    campaign: dict[str, Any] = {}
    for key, value in given:
        path = key.split(".")
        check_keys(path[:1], [*PROPERTIES, *KEYS, *CAMPAIGN_KEYS], "start of a --set key")
        _put(campaign, ["settings", *path] if path[0] in PROPERTIES else path, value, key)
    return run_campaign({"name": "compute"} | campaign, args)


def _put(content: Any, path: list[str], value: Any, key: str) -> None:
    for name in path[:-1]:
        content = content.setdefault(name, {}) if isinstance(content, dict) else None
    if not isinstance(content, dict) or path[-1] in content:
        raise InputError(f"--set {key} clashes with another option, which also sets it")
    content[path[-1]] = value
