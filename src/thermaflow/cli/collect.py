"""`thermaflow collect`"""

import argparse

from thermaflow.cli.arguments import add_source, source
from thermaflow.cli.output import print_json

configure = add_source


def run(args: argparse.Namespace) -> int:
    from thermaflow.storage.config import as_store
    from thermaflow.storage.transfer import collect

    as_store(source(args), create=False)  # a mistyped path must not become a new store
    count = collect(source(args))
    if args.json:
        print_json({"collected": count})
    else:
        print(f"Collected the outputs of {count} jobs.")
    return 0
