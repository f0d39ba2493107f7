"""`thermaflow export`"""

import argparse
from pathlib import Path

from thermaflow.cli.arguments import add_source, source
from thermaflow.cli.output import note, print_json
from thermaflow.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--material", required=True, metavar="NAME", help="its name or material_id")
    parser.add_argument("--to", required=True, type=Path, metavar="DIR", help="a new folder")
    parser.add_argument("--format", choices=["tdep", "phono3py", "shengbte"], default="tdep")


def run(args: argparse.Namespace) -> int:
    from thermaflow.formats.force_folders import write_folder
    from thermaflow.physics.phonons.masses import masses_and_variances, with_masses
    from thermaflow.properties.stored_constants import stored_force_constants
    from thermaflow.storage import queries
    from thermaflow.storage.config import as_store

    named = {"$or": [{"name": args.material}, {"material_id": args.material}]}
    rows = [r for r in queries.results(source(args), named) if "conductivity" in r["properties"]]
    if not rows:
        raise InputError(f"no material named {args.material!r} has a conductivity in this store")
    if len(rows) > 1:
        choices = ", ".join(f"{row['material_id']} ({row['engine_label']})" for row in rows)
        raise InputError(f"several materials are named {args.material!r}; give one of {choices}")
    store = as_store(source(args), create=False)
    loaded = stored_force_constants(store, rows[0])
    isotopes = rows[0]["properties"]["conductivity"]["settings"].get("isotopes") or True
    cell = loaded.constants.cell
    cell = with_masses(cell, *masses_and_variances(cell, isotopes))
    write_folder(args.to, args.format, loaded.changed(cell=cell))
    files = sorted(path.name for path in args.to.iterdir())
    if args.json:
        print_json({"folder": str(args.to), "files": files})
    else:
        note(f"Wrote {', '.join(files)} in {args.to}.")
    return 0
