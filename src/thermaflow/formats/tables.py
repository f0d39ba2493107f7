"""Tables as people save them: CSV, TSV or xlsx, with titles, gaps and local number formats."""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import charset_normalizer

from thermaflow.errors import InputError
from thermaflow.extensions import TEMPERATURE_WORDS
from thermaflow.learning.formulas import atomic_fractions

MAX_BYTES = 200_000_000  # for a workbook, once unpacked
MAX_ROWS = 200_000
MAX_COLUMNS = 2_000
MAX_CELLS = 10_000_000
HEADER_SEARCH_ROWS = 50
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MISSING = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "none", "null"}

Cell = str | float
Line = tuple[int, list[Cell]]

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(".,", ",.")
_UNIT = re.compile(
    r"(?P<name>.+?)\s*(?:[(\[](?P<bracketed>[^()\[\]]*(?:\([^()]*\))?)[)\]]"
    r"|(?:[_/, ]|\bin )\s*(?P<bare>k|(?:°|deg_? ?)?[cf]|kelvin|celsius|fahrenheit|gpa|ev))"
)
_TEMPERATURE = re.compile("|".join([*TEMPERATURE_WORDS, r"temp|point|^(t_?[a-z]?|m\.?p\.?)$"]))
# °C as other code pages save it and Windows-1252 shows it: GBK, Mac Roman, Big5, EUC-KR and DOS.
_DEGREES = re.compile(r"[º˚]|(¡ã|¡|ø)(?=[CF]\b)|(?P<celsius>¡æ|¢J|¡É|°[СÑ])")
_UNIT_LABELS = ("unit", "units", "# unit", "# units")
_TO_KELVIN = {"c": (1.0, 273.15), "f": (5 / 9, 459.67 * 5 / 9)}


@dataclass(frozen=True)
class Heading:
    """A column's title, taken apart: `Debye temperature (°C)` is debye_temperature in °c."""

    text: str
    name: str
    unit: str | None

    @classmethod
    def parse(cls, text: str) -> "Heading":
        plain = _plain(text)
        name, unit = plain, None
        if found := _UNIT.fullmatch(plain):
            bare = found["bare"]
            # x_c and ppm/°C are not temperatures.
            if bare in (None, "gpa", "ev") or _TEMPERATURE.search(found["name"]):
                name, unit = found["name"].removesuffix(" in"), bare or found["bracketed"].strip()
        return cls(text, re.sub(r"[\s_,-]+", "_", name).strip("_"), unit)

    @property
    def to_kelvin(self) -> tuple[float, float] | None:
        """The factor and offset, if this is a temperature on another scale."""
        # Without the markup of LaTeX and HTML.
        unit = re.sub(r"\\(text|mathrm)|[$^\\{}&;]|</?sup>", "", self.unit or "").removeprefix(
            "in "
        )
        found = re.fullmatch(r"([°o0]|circ|deg(?:rees?)?[_. ]*)? ?(c|f)(elsius|ahrenheit)?", unit)
        if found and (found[1] or found[3] or _TEMPERATURE.search(self.name)):
            return _TO_KELVIN[found[2]]
        if _TEMPERATURE.search(self.name) and len(unit) < 5 and re.search("[^\0-~°к]|[?]", unit):
            raise InputError(
                f"the unit of {self.text!r} is not known; the file's encoding may have garbled it. "
                "Save it as UTF-8, or write K or degC"
            )
        return None


@dataclass(frozen=True)
class Table:
    """The cells under a header. Columns are addressed by number."""

    path: Path
    headings: list[Heading]
    lines: list[int]  # of each row in the file
    columns: list[Sequence[Cell]]
    delimiter: str | None

    def find(self, name: str) -> int | None:
        """The column with this title, whatever its letter case, spacing or unit."""
        matches = _matching(self.headings, name)
        if len(matches) > 1:
            titles = " and ".join(repr(self.headings[i].text) for i in matches)
            raise InputError(f"{self.path.name}: {name!r} could be either of the columns {titles}")
        return matches[0] if matches else None

    def require(self, name: str) -> int:
        column = self.find(name)
        if column is None:
            titles = ", ".join(heading.text for heading in self.headings[:40] if heading.text)
            raise InputError(f"{self.path.name} has no column {name!r}. Its columns: {titles}")
        return column

    def texts(self, column: int) -> list[str]:
        return [cell if isinstance(cell, str) else f"{cell:.15g}" for cell in self.columns[column]]

    def is_numeric(self, column: int) -> bool:
        """Whether most filled cells are numbers; `numbers` then names any that is not."""
        filled = [cell for cell in self.columns[column] if not _is_missing(cell)][:200]
        return 2 * sum(map(_is_number, filled)) > len(filled)

    def numbers(self, column: int) -> list[float | None]:
        """None where a cell is empty. Temperatures in °C or °F come back in K."""
        if column not in self._read:
            self._read[column] = self._numbers(column)
        return self._read[column]

    @cached_property
    def _read(self) -> dict[int, list[float | None]]:
        return {}

    def _numbers(self, column: int) -> list[float | None]:
        mark = self._decimal_mark(column)
        factor, offset = self.headings[column].to_kelvin or (1.0, 0.0)
        values: list[float | None] = []
        for row, cell in enumerate(self.columns[column]):
            value = _number(cell, mark)
            if value is None and not _is_missing(cell):
                raise self._cell_error(row, column, "is not a number; correct it or leave it empty")
            values.append(None if value is None else value * factor + offset)
        return values

    def _decimal_mark(self, column: int) -> str:
        marks = _proven_marks(self.columns[column])
        if len(marks) == 2:
            row = max(marks.values())
            raise self._cell_error(row, column, "mixes decimal points and commas in one column")
        marks = marks or self._marks_anywhere
        if len(marks) == 1:
            return next(iter(marks))
        usual = "," if self.delimiter == ";" else "."
        for row, cell in enumerate(self.columns[column]):
            if (
                isinstance(cell, str)
                and _number(cell, ".") != _number(cell, ",")
                and usual not in cell
            ):
                problem = "could have a decimal mark or a thousands separator; write it without"
                raise self._cell_error(row, column, f"{problem} the separator, or with 4 decimals")
        return usual

    @cached_property
    def _marks_anywhere(self) -> dict[str, int]:
        return _proven_marks(cell for column in self.columns for cell in column[:1000])

    def _cell_error(self, row: int, column: int, problem: str) -> InputError:
        cell, title = str(self.columns[column][row])[:40], self.headings[column].text
        return InputError(
            f"{self.path.name}, line {self.lines[row]}: {cell!r} in {title} {problem}"
        )


def read_table(path: Path, known_column: str) -> Table:
    """Read the table whose header has `known_column`; titles and notes above it are skipped."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than {MAX_BYTES // 10**6} MB")
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise InputError(f"{path.name}: save it as xlsx or CSV")
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        delimiter, sheets = (None, _sheets(path)) if is_workbook else _delimited(path)
        tables = []
        for sheet in sheets:
            if lines := _filled_lines(sheet, path):
                tables.append(_under_header(path, lines, known_column, delimiter))
                if tables[-1].find(known_column) is not None:
                    return tables[-1]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (csv.Error, zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path.name} is not a readable table: {error}") from None
    if not tables:
        raise InputError(f"{path.name} is empty")
    tables[0].require(known_column)
    return tables[0]


def _sheets(path: Path) -> Iterator[Iterable[Line]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path.name} unpacks to more than {MAX_BYTES // 10**6} MB")
    workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some programs record a wrong size
        yield (
            (line, [float(v) if type(v) in (int, float) else str(v or "").strip() for v in row])
            for line, row in enumerate(sheet.iter_rows(values_only=True), 1)
        )


def _delimited(path: Path) -> tuple[str, list[Iterable[Line]]]:
    matches = charset_normalizer.from_path(path, threshold=1, cp_isolation=ENCODINGS)
    # Its best guess can be Windows-1252 for valid UTF-8, which makes α into Î±.
    decoded = min(matches, key=lambda each: ENCODINGS.index(each.encoding), default=None)
    if decoded is None:
        raise InputError(f"{path.name} is not text in a known encoding; save it as UTF-8 or xlsx")
    text = str(decoded)

    def regular_rows(delimiter: str) -> int:
        sample = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=delimiter)
        widths = Counter(len(row) for row in sample if len(row) > 1)
        return max(widths.values(), default=0)

    # On a tie the comma loses, since it may be a decimal mark.
    delimiter = max("\t;|,", key=regular_rows)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return delimiter, [((reader.line_num, [cell.strip() for cell in row]) for row in reader)]


def _filled_lines(sheet: Iterable[Line], path: Path) -> list[Line]:
    lines, cells, widest = [], 0, 0
    for line, row in sheet:
        cells += len(row)
        while row and row[-1] == "":
            row.pop()
        if row:
            lines.append((line, row))
            widest = max(widest, len(row))
        if (
            line > 10 * MAX_ROWS
            or len(lines) > MAX_ROWS
            or widest > MAX_COLUMNS
            or (max(cells, widest * len(lines)) > MAX_CELLS)
        ):
            raise InputError(
                f"{path.name} is too large: the limits are {MAX_ROWS:,} rows, "
                f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
            )
    return lines


def _under_header(path: Path, lines: list[Line], known: str, delimiter: str | None) -> Table:
    top = [[Heading.parse(str(cell)) for cell in row] for _, row in lines[:HEADER_SEARCH_ROWS]]
    start = max(range(len(top)), key=lambda i: (bool(_matching(top[i], known)), len(top[i])))
    headings, header = top[start], lines[start][1]
    # Printed tables repeat their header, and often end with a note in one cell.
    body = [(line, row) for line, row in lines[start + 1 :] if row != header]
    if len(body) > 1 and _is_units(body[0][1], [row for _, row in body[1:HEADER_SEARCH_ROWS]]):
        units = body.pop(0)[1]
        for column, unit in enumerate(units[: len(headings)]):
            headings[column] = _with_unit(headings[column], str(unit), path)
        body = [(line, row) for line, row in body if row != units]
    body = [(line, row) for line, row in body if not _is_note(row)]
    for line, row in body:
        if delimiter and len(row) > len(headings):
            raise InputError(
                f"{path.name}, line {line} has {len(row)} cells under a header of {len(headings)}; "
                f"put quotes around any cell that holds a {delimiter!r}"
            )
    columns: list[Sequence[Cell]] = [
        [row[i] if i < len(row) else "" for _, row in body] for i in range(len(headings))
    ]
    return Table(path, headings, [line for line, _ in body], columns, delimiter)


def _matching(headings: Sequence[Heading], name: str) -> list[int]:
    wanted = Heading.parse(name)
    for matches in (
        [i for i, each in enumerate(headings) if each.text == name],
        [
            i
            for i, each in enumerate(headings)
            if (each.name, each.unit) == (wanted.name, wanted.unit)
        ],
        [i for i, each in enumerate(headings) if each.name == wanted.name],
    ):
        if matches:
            return matches
    return []


def _plain(text: str) -> str:
    text = _DEGREES.sub(lambda found: "°C" if found["celsius"] else "°", text)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _is_units(row: list[Cell], below: list[list[Cell]]) -> bool:
    """Whether the row has short words over the columns of numbers, and names no sample."""
    found = False
    for column, cell in enumerate(row):
        if _is_number(cell):
            return False
        if _is_missing(cell) or (text := str(cell)).casefold().rstrip(":") in _UNIT_LABELS:
            continue
        if any(_is_number(other[column]) for other in below if column < len(other)):
            if len(text) > 30 or re.search(r"(^|[ <>~])\d[\d.]*( |$)", text):
                return False
            found = True
        elif (column == 0 and text[0] not in "([") or _is_formula(text):
            return False
    return found


def _with_unit(heading: Heading, cell: str, path: Path) -> Heading:
    unit = _plain(cell)
    unit = unit[1:-1].strip() if unit[:1] + unit[-1:] in ("()", "[]") else unit
    if _is_missing(unit) or unit.rstrip(":") in _UNIT_LABELS:
        return heading
    merged = replace(heading, unit=unit)
    if (heading.to_kelvin or heading.unit == "k") and heading.to_kelvin != merged.to_kelvin:
        raise InputError(f"{path.name}: the row of units says {cell!r} under {heading.text!r}")
    return merged


def _is_note(row: list[Cell]) -> bool:
    first = str(row[0])
    is_prose = len(row) == 1 and re.search(r"[a-z]{4}.* ", first) and not _is_formula(first)
    return first.startswith("# ") or bool(is_prose)


def _is_formula(text: str) -> bool:
    try:
        return bool(atomic_fractions(text))
    except InputError:
        return False


def _is_number(cell: Cell) -> bool:
    return any(_number(cell, mark) is not None for mark in ".,")


def _is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() in MISSING


def _number(cell: Cell, mark: str) -> float | None:
    if isinstance(cell, float):
        return cell
    text = cell if mark == "." else cell.translate(_SWAP_MARKS)
    if not _PLAIN.fullmatch(text):
        text = unicodedata.normalize("NFKC", text).replace("−", "-").removeprefix("'")
        text = re.sub(r"(?<=\d)[ '’](?=\d{3}\b)", ",", text)
        if _GROUPED.fullmatch(text):
            text = text.replace(",", "")
        if not _PLAIN.fullmatch(text):
            return None
    return value if math.isfinite(value := float(text)) else None


def _proven_marks(cells: Iterable[Cell]) -> dict[str, int]:
    """The decimal marks that some cell cannot be read without, and the first row of each."""
    marks: dict[str, int] = {}
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and ("," in cell or ("." in cell and "." not in marks)):
            readable = [mark for mark in ".," if _number(cell, mark) is not None]
            if len(readable) == 1:
                marks.setdefault(readable[0], row)
    return marks
