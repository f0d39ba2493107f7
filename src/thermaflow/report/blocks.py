"""What a section is made of: paragraphs, which are plain text, figures, and the blocks here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
Block = str | dict[str, Any]


def number(value: Any, digits: int = 4) -> str:
    if isinstance(value, float):
        if value.is_integer():  # such as a temperature
            return str(int(value))
        text = f"{value:#.{digits}g}"
        return f"{float(text):.0f}" if "e+" in text else text.removesuffix(".")
    if isinstance(value, (list, tuple)):
        return ", ".join([number(each, digits) for each in value])
    return "–" if value is None else str(value)


def percent(share: float) -> str:
    return f"{share:.{0 if abs(share) >= 0.02 else 1}%}"


def listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else "".join(words)


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], digits: int = 4) -> dict[str, Any]:
    return {"headers": headers, "rows": [[number(each, digits) for each in row] for row in rows]}


def items(lines: Iterable[str], numbered: bool = False) -> Block:
    return {"items": list(lines), "numbered": numbered}


def caution(text: str) -> Block:
    return {"caution": text}


def printable(text: str) -> str:
    """Users' text cannot move the cursor, break a line or spoil an SVG file."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
