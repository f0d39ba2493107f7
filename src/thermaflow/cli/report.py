"""`thermaflow report`"""

import argparse
from pathlib import Path

from thermaflow.cli.arguments import add_query, add_source, query, source
from thermaflow.cli.output import print_json, progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add_query(parser)
    parser.add_argument("--out", metavar="FILE", help="default: report.html, in DIR or else here")


def run(args: argparse.Namespace) -> int:
    from thermaflow.report.page import write_report

    folder = Path(args.folder) if args.folder and Path(args.folder).is_dir() else Path()
    with progress_bar("materials") as show:
        path = write_report(source(args), args.out or folder / "report.html", query(args), show)
    if args.json:
        print_json({"report": str(path)})
    else:
        print(f"Wrote {path}")
    return 0
