"""How commands print. Results go to standard output, everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns: numbers to the right, text to the left, None as a dash."""
    values = [list(row) for row in rows]
    lines = [list(headers), *([_cell(value) for value in row] for row in values)]
    columns = range(len(headers))
    widths = [max(len(line[i]) for line in lines) for i in columns]
    aligns = [">" if any(isinstance(row[i], int | float) for row in values) else "<" for i in columns]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("  ".join(f"{line[i]:{aligns[i]}{widths[i]}}" for i in columns).rstrip())


def note(message: str) -> None:
    print(message, file=sys.stderr)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list):
        return " / ".join(_cell(item) for item in value)
    return "".join(char if char.isprintable() else " " for char in str(value))
