"""Text files made of lines of numbers, where whatever follows a line's numbers is a comment."""

import lzma
import re
import zlib
from pathlib import Path

import numpy as np
from monty.io import zopen

from thermaflow.errors import InputError

MAX_BYTES = 2**30  # once decompressed
COMPRESSED = (".xz", ".lzma", ".gz", ".bz2")


class NumberLines:
    """A cursor over the lines that are neither blank nor comments. Errors name file and line."""

    def __init__(self, path: Path | str, *, titled: bool = False, text: str | None = None) -> None:
        """With `titled`, the first line is free text and is kept in `title`.

        With `text`, nothing is read, and `path` is only what errors call it.
        """
        self.path = path
        lines = (read_text(Path(path)) if text is None else text).splitlines()
        self.title = lines[0] if titled and lines else ""
        self._numbers = [
            number
            for number, line in enumerate(lines, start=1)
            if number > titled and line.lstrip()[:1] not in ("", "#", "!")
        ]
        self._lines = [lines[number - 1] for number in self._numbers]
        self._next = 0

    @property
    def remaining(self) -> int:
        return len(self._lines) - self._next

    def error(self, cause: str, index: int | None = None) -> InputError:
        """An error about the line at `index`, by default the one last read."""
        number = self._numbers[self._next - 1 if index is None else index]
        return InputError(f"{self.path}, line {number}: {cause}")

    def words(self) -> list[str]:
        """The words of the next line."""
        return _words(self._lines[self._advance(1)])

    def ahead(self, count: int) -> list[list[str]]:
        """The words of up to `count` of the next lines, which stay unread."""
        return [_words(line) for line in self._lines[self._next : self._next + count]]

    def integer(self, what: str, low: int, high: int = 10**8) -> int:
        """The whole number that starts the next line."""
        value = self.rows(1, 1)[0, 0]
        if value != round(value) or not low <= value <= high:
            limits = str(low) if low == high else f"a whole number from {low} to {high}"
            raise self.error(f"{what} is {value:g}; expected {limits}")
        return int(value)

    def rows(self, count: int, width: int) -> np.ndarray:
        """The first `width` numbers of each of the next `count` lines, (count, width)."""
        return self.records(count, [width])

    def table(self, width: int) -> np.ndarray:
        """All remaining lines. One more column, such as an index, would shift the meaning."""
        if self.starts_with_numbers(width + 1):
            raise self.error(f"more than {width} numbers; start a comment with #", self._next)
        return self.rows(self.remaining, width)

    def starts_with_numbers(self, count: int) -> bool:
        """Whether there is a next line, with at least that many."""
        try:
            return self.remaining > 0 and bool(self._parse_line(self._next, count))
        except InputError:
            return False

    def records(self, count: int, widths: list[int]) -> np.ndarray:
        """`count` records, each of one line per entry of `widths`, (count, sum(widths))."""
        start = self._advance(count * len(widths))
        return np.hstack(
            [
                self._parse(range(start + offset, self._next, len(widths)), width)
                for offset, width in enumerate(widths)
            ]
        )

    def _advance(self, count: int) -> int:
        if count > self.remaining:
            raise InputError(
                f"{self.path}: the file is cut short; "
                f"it lacks at least {count - self.remaining} more lines"
            )
        self._next += count
        return self._next - count

    def _parse(self, indices: range, width: int) -> np.ndarray:
        if not indices:
            return np.empty((0, width))
        lines = self._lines[indices.start : indices.stop : indices.step]
        try:
            values = np.loadtxt(lines, usecols=range(width), ndmin=2, comments=("#", "!"))
        except ValueError:
            values = np.array([self._parse_line(index, width) for index in indices])
        finite = np.isfinite(values).all(axis=1)
        if not finite.all():
            raise self.error("a value is NaN or infinite", indices[int(finite.argmin())])
        return values

    def _parse_line(self, index: int, width: int) -> list[float]:
        line = self._lines[index]
        try:
            values = [float(as_decimals(word)) for word in _words(line)[:width]]
        except ValueError:
            values = []
        if len(values) < width:
            expected = "a number" if width == 1 else f"{width} numbers"
            raise self.error(f"expected {expected}, found {line.strip()[:60]!r}", index)
        return values


def find_file(path: Path) -> Path:
    """`path`, or a compressed copy of it if there is only that."""
    copies = (path.with_name(path.name + end) for end in ("", *COMPRESSED))
    return next((copy for copy in copies if copy.exists()), path)


def read_text(path: Path) -> str:
    """The text of a file, which may be compressed."""
    try:
        with zopen(path, "rb") as file:
            file.seek(MAX_BYTES)
            if file.read(1):
                raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**30} GB")
            file.seek(0)
            text = file.read().decode("utf-8-sig", errors="replace")
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if "\0" in text[:1000]:
        raise InputError(f"{path}: not text in UTF-8; unpack a tar archive, or convert UTF-16")
    return text


def as_decimals(text: str) -> str:
    """With words such as 1.5d-1 and 1/3, which Fortran programs take, as Python writes them."""
    text = re.sub(r"(?<!\S)([-+]?[\d.]+)[dD](?=[-+]?\d+(?!\S))", r"\1e", text)
    fraction = r"(?<!\S)([-+]?\d+(?:\.\d*)?)/([1-9]\d*(?:\.\d*)?)(?!\S)"
    return re.sub(fraction, lambda found: str(float(found[1]) / float(found[2])), text)


def _words(line: str) -> list[str]:
    return [word.rstrip(",") for word in line.partition("#")[0].partition("!")[0].split()]


def format_rows(values: np.ndarray) -> str:
    """One line per three values, with every digit kept."""
    return ("%24.16e %24.16e %24.16e\n" * (values.size // 3)) % tuple(values.ravel())
