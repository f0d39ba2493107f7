"""How commands print. Results go to standard output, everything else to standard error."""

import csv
import json
import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

from thermaflow.report.blocks import printable

WIDTH = 120
LOG_SECONDS = 10.0
MOST_RUNNING = 8
ENOUGH_TO_JUDGE = 100  # finished pieces, from which the time left is told


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def width() -> int:
    return min(WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else WIDTH


def print_text(*paragraphs: str) -> None:
    for text in paragraphs:
        print("\n  ".join(_wrapped(printable(text), width() - 2)))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns: numbers to the right, text to the left, None as a dash.

    Long text wraps. Columns that still do not fit go to a further table, after the first again.
    """
    values, room = [list(row) for row in rows], width()
    lines = [[_cell(value) for value in row] for row in (headers, *values)]
    columns = range(len(headers))
    widths = [max(len(line[i]) for line in lines) for i in columns]
    aligns = [
        ">" if any(isinstance(row[i], int | float) for row in values) else "<" for i in columns
    ]
    for i in sorted(columns, key=lambda i: -widths[i]):
        spare = room - sum(widths) - 2 * (len(widths) - 1)
        if spare < 0 and widths[i] > (narrowest := room // 3):
            widths[i] = max(narrowest, widths[i] + spare)
    parts = [[0]]
    for i in columns[1:]:
        if sum(widths[each] + 2 for each in parts[-1]) + widths[i] > room:
            parts.append([0])
        parts[-1].append(i)
    lines.insert(1, ["-" * each for each in widths])
    for part in parts:
        if part is not parts[0]:
            print()
        for line in lines:
            for cells in zip_longest(*(_wrapped(line[i], widths[i]) for i in part), fillvalue=""):
                padded = (f"{c:{aligns[i]}{widths[i]}}" for i, c in zip(part, cells, strict=True))
                print("  ".join(padded).rstrip())


def print_csv(rows: Sequence[Mapping[str, Any]], leave_out: Sequence[str] = ()) -> None:
    fields = [f for f in dict.fromkeys(f for row in rows for f in row) if f not in leave_out]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(fields or ["name"])
    writer.writerows([_csv_cell(row.get(field)) for field in fields] for row in rows)


class Progress:
    """Call it with (done, total, unit). `running` takes the names of the jobs under way."""

    def __init__(self, unit: str) -> None:
        self.unit, self.started = unit, time.monotonic()
        self.count, self.share = "starting", 0.0
        self.since: dict[str, float] = {}

    def __call__(self, done: int, total: int, unit: str | None = None) -> None:
        self.count = f"{done}/{total} {unit or self.unit}"
        self.share = done / total if unit is None and done >= ENOUGH_TO_JUDGE else 0.0

    def running(self, names: Sequence[str]) -> None:
        self.since = {name: self.since.get(name, time.monotonic()) for name in names}

    def lines(self) -> list[str]:
        now, jobs = time.monotonic(), list(self.since.items())
        lines = [f"{self.count}, after {duration(now - self.started)}"]
        if 0 < self.share < 0.9:  # the last jobs are often the long ones
            lines[0] += (
                f"; at this pace {duration((now - self.started) * (1 / self.share - 1))} more"
            )
        for name, since in jobs[:MOST_RUNNING]:
            shown = printable(name if len(name) < 100 else f"{name[:50]}…{name[-49:]}")
            lines.append(f"  {shown}: {duration(now - since)}")
        return lines + [f"  and {len(jobs) - MOST_RUNNING} more"] * (len(jobs) > MOST_RUNNING)


@contextmanager
def progress_bar(unit: str) -> Iterator[Progress]:
    """A terminal shows the progress in place, and a log file gets it now and then."""
    progress, ended = Progress(unit), threading.Event()
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        with Live(
            get_renderable=lambda: Text("\n".join(progress.lines())),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
        ):
            yield progress
        return

    def log() -> None:
        while not ended.wait(max(LOG_SECONDS, (time.monotonic() - progress.started) / 20)):
            note("\n".join(progress.lines()))

    threading.Thread(target=log, daemon=True).start()
    try:
        yield progress
    finally:
        ended.set()


def duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds > 7200 else (60, "min") if seconds > 120 else (1, "s")
    return f"{seconds / size:.0f} {unit}" if seconds >= 1 else "under 1 s"


def note(message: str) -> None:
    print(message, file=sys.stderr)


def _wrapped(text: str, room: int) -> list[str]:
    return [text] if len(text) <= room else textwrap.wrap(text, room, break_on_hyphens=False)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list):
        return " / ".join(_cell(item) for item in value)
    return printable(str(value))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value)
    # A spreadsheet would run such text as a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
