"""`thermaflow select`: exhaustive feature selection on a table."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from thermaflow.cli.learn import add_table_arguments, print_left_out, read_table_argument
from thermaflow.cli.output import note, print_json, print_table, progress_bar
from thermaflow.errors import InputError

SUBSETS_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_table_arguments(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the folds and bootstraps")
    add_search_options(parser)


def add_search_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trees", type=int, default=100, help="in each forest (default 100)")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="keep the search's checkpoints here (default: in search.thermaflow, until it ends)",
    )


@contextmanager
def checkpoint_folder(args: argparse.Namespace) -> Iterator[Path]:
    folder = args.out or Path("search.thermaflow")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot keep checkpoints in {folder}: {error.strerror}") from None
    yield folder
    if args.out is None:
        for path in folder.glob("search-*.npy"):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()


def run(args: argparse.Namespace) -> int:
    data = read_table_argument(args, "forest").data
    import numpy as np

    from thermaflow.learning.base import spread
    from thermaflow.learning.forests.selection import ForestSearch, best_first, members
    from thermaflow.learning.study import MIN_ROWS, require_labels

    require_labels(data, MIN_ROWS)
    X, y = data.X[data.labelled], data.y[data.labelled]
    search = ForestSearch(args.trees, seed=args.seed)
    note(f"Searching {search.size(*X.shape)}.")
    with checkpoint_folder(args) as folder, progress_bar("folds") as show:
        standardised = (X - X.mean(axis=0)) / spread(X)
        scores = search.exhaustive(standardised, np.log(y) if y.min() > 0 else y, folder, show)
    best: list[dict[str, Any]] = [
        {"spearman": float(scores[s]), "predictors": [data.predictors[f] for f in members(int(s))]}
        for s in best_first(scores)[:SUBSETS_SHOWN]
    ]
    if args.json:
        print_json({"subsets": len(scores) - 1, "best": best, "left_out": data.left_out})
    else:
        lines = ([each["spearman"], ", ".join(each["predictors"])] for each in best)
        print_table(["Spearman", "predictors"], lines)
        print("\nThe best of many scores is optimistic; `learn --model forest` gives a fair one.")
        print_left_out(data.left_out)
    return 0
