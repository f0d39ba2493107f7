"""How commands print. Results go to standard output, everything else to standard error."""

import csv
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

LOG_SECONDS = 10.0


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns: numbers to the right, text to the left, None as a dash."""
    values = [list(row) for row in rows]
    lines = [list(headers), *([_cell(value) for value in row] for row in values)]
    columns = range(len(headers))
    widths = [max(len(line[i]) for line in lines) for i in columns]
    aligns = [
        ">" if any(isinstance(row[i], int | float) for row in values) else "<" for i in columns
    ]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("  ".join(f"{line[i]:{aligns[i]}{widths[i]}}" for i in columns).rstrip())


def print_csv(rows: Sequence[Mapping[str, Any]], leave_out: Sequence[str] = ()) -> None:
    fields = [f for f in dict.fromkeys(f for row in rows for f in row) if f not in leave_out]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(fields or ["name"])
    writer.writerows([_csv_cell(row.get(field)) for field in fields] for row in rows)


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[..., None]]:
    """Give a function of (done, total, unit). A log file gets an occasional line and no bar."""
    if not sys.stderr.isatty():
        logged_at = time.monotonic()

        def log(done: int, total: int, unit: str = unit) -> None:
            nonlocal logged_at
            if done < total and time.monotonic() - logged_at >= LOG_SECONDS:
                logged_at = time.monotonic()
                note(f"{done}/{total} {unit}")

        yield log
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.description}",
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
    ) as bar:
        task = bar.add_task(unit, total=None)

        def draw(done: int, total: int, unit: str = unit) -> None:
            bar.update(task, completed=done, total=total, description=unit)

        yield draw


def printable(text: str) -> str:
    """Users' text cannot move the cursor or break a line."""
    return "".join(char if char.isprintable() else " " for char in text)


def note(message: str) -> None:
    print(message, file=sys.stderr)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list) and all(isinstance(item, list) for item in value):
        return " / ".join("–".join(_cell(float(f"{end:.2g}")) for end in span) for span in value)
    if isinstance(value, list):
        return " / ".join(_cell(item) for item in value)
    return printable(str(value))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value)
    # A spreadsheet would run such text as a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
