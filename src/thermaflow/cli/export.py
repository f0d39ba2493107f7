"""`thermaflow export`"""

import argparse
import math

from thermaflow.cli.arguments import add_source, source
from thermaflow.cli.output import note, print_json
from thermaflow.errors import InputError
from thermaflow.storage.paths import as_path


def configure(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--material", required=True, metavar="NAME", help="its name or material_id")
    parser.add_argument("--to", required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--format",
        choices=["tdep", "phono3py", "shengbte", "results"],
        default="tdep",
        help="forces and constants for that program (default: tdep); or results: the CIF, "
        "tables, figures, methods and references for a paper",
    )
    parser.add_argument(
        "--temperature",
        type=float,
        metavar="T",
        help="in K: the nearest sampled one gives the forces and constants (default: lowest)",
    )


def run(args: argparse.Namespace) -> int:
    from thermaflow.report.export import export_results
    from thermaflow.report.temperatures import constants_of

    args.to = as_path(args.to)
    if args.temperature is not None and not 0 <= args.temperature < math.inf:
        raise InputError(f"--temperature must be in K, and not {args.temperature:g}")
    if args.format != "results":
        sampled = {"temperature": (kelvin := _export_constants(args))}
        what = f", with the force constants {constants_of(kelvin)}"
    elif args.temperature is None:
        sampled, what = {}, ""
        export_results(source(args), args.material, args.to)
    else:
        raise InputError("--format results holds every temperature; leave out --temperature")
    files = sorted(path.name for path in args.to.iterdir())
    if args.json:
        print_json({"folder": str(args.to), "files": files, **sampled})
    else:
        note(f"Wrote {len(files)} files in {args.to}{what}.")
    return 0


def _export_constants(args: argparse.Namespace) -> float:
    """Returns the temperature at which they were sampled, which is 0 at rest."""
    from thermaflow.formats.force_folders import write_folder
    from thermaflow.physics.phonons.masses import alloy_variances, masses_and_variances, with_masses
    from thermaflow.properties.stored_constants import stored_force_constants
    from thermaflow.report.export import find_row
    from thermaflow.storage.config import as_store

    store = as_store(source(args), create=False)
    row = find_row(store, args.material, "conductivity")
    loaded, kelvin = stored_force_constants(store, row, args.temperature)
    isotopes = row["properties"]["conductivity"]["settings"].get("isotopes") or True
    cell = loaded.constants.cell
    masses, variances = masses_and_variances(cell, isotopes)
    cell = with_masses(cell, masses, variances + alloy_variances(cell, isotopes))
    write_folder(args.to, args.format, loaded.changed(cell=cell))
    return 0.0 if row["sampling_temperature"] == 0 else float(kelvin or 0)
