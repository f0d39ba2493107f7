"""`thermaflow remove`"""

import argparse

from thermaflow.cli.arguments import add_query, add_source, query, source
from thermaflow.cli.output import print_json, print_table
from thermaflow.errors import InputError

SHOWN = ("name", "engine_label", "source", "completed_at", "material_id")


def configure(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--material", nargs="+", metavar="NAME", help="names or material_ids")
    add_query(parser)


def run(args: argparse.Namespace) -> int:
    from thermaflow.storage.transfer import remove

    conditions = [query(args)] if query(args) else []
    if args.material:
        conditions.append({"$or": [{k: {"$in": args.material}} for k in ("name", "material_id")]})
    if not conditions:
        raise InputError("say which rows to remove, with --material or --query")
    rows = remove(source(args), {"$and": conditions})
    if not rows:
        raise InputError("no row matches")
    if args.json:
        print_json(rows)
    else:
        print_table(SHOWN, ([row.get(field) for field in SHOWN] for row in rows))
        print(f"\nRemoved {len(rows)} rows. Asking for one again brings it back from the cache.")
    return 0
