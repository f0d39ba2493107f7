"""The values in a CIF, as gemmi parses them, under tags that have one spelling."""

import re
import unicodedata

import numpy as np
from gemmi import cif

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import as_decimals
from thermaflow.formats.structure_checks import check_structure_count

_USED = re.compile(
    r"_(cell_|atom_site(?!_aniso)|symmetry_|space_group_|chemical_formula_sum|exptl_crystal_dens)"
)
_TYPOGRAPHY = str.maketrans("−–‘’“”", "--''\"\"", "\x1a\ufeff")
_BLOCK_START = re.compile(r"^[ \t]*data_", re.MULTILINE | re.IGNORECASE)
_UNQUOTED_WORDS = re.compile(
    r"^([ \t]*_\S+[ \t]+)([^\s'\"#_][^\s\"]*(?:[ \t]+[^\s#_\"][^\s\"]*)+)[ \t]*$", re.MULTILINE
)


class Block:
    """One data block. Tags are in lower case, with `_cell.length_a` as `_cell_length_a`."""

    def __init__(self, block: cif.Block) -> None:
        self._columns: dict[str, list[str]] = {}
        for item in block:
            if pair := item.pair:
                self._add(pair[0], [pair[1]])  # type: ignore[index]
            elif (loop := item.loop) and any(_USED.match(_spelled(tag)) for tag in loop.tags):
                values, width = loop.values, loop.width()
                for column, tag in enumerate(loop.tags):
                    self._add(tag, values[column::width])

    def _add(self, tag: str, values: list[str]) -> None:
        if _USED.match(name := _spelled(tag)) and self._columns.setdefault(name, values) != values:
            raise InputError(f"it gives {tag} twice in one data block, with different values")

    def tags(self, pattern: str) -> list[str]:
        """Those that match and have a value."""
        return [tag for tag in self._columns if re.match(pattern, tag) and self.texts(tag)]

    def texts(self, *tags: str) -> list[str]:
        """The values of the first tag that has any. `?` and `.` are empty."""
        for tag in tags:
            if any(values := [cif.as_string(each).strip() for each in self._columns.get(tag, ())]):
                return ["" if each in ("?", ".") else each for each in values]
        return []

    def text(self, *tags: str) -> str:
        return next(iter(self.texts(*tags)), "")

    def number(self, tag: str) -> float:
        """NaN if it is absent or is not a number."""
        return cif.as_number(self.text(tag))

    def numbers(self, tag: str, default: float | None = None) -> np.ndarray:
        """Without their uncertainties. Only with a default may one be left unknown."""
        texts = self.texts(tag) or [""]
        texts = [as_decimals(each) if "/" in each else each for each in texts]
        values = np.array([cif.as_number(each or str(default)) for each in texts])
        if not np.isfinite(values).all():
            text = texts[np.isfinite(values).argmin()]
            problem = f"holds {text[:40]!r}, which is not a number" if text else "lacks a value"
            raise InputError(f"{tag} {problem}")
        return values


def read_blocks(text: str) -> list[Block]:
    check_structure_count(len(_BLOCK_START.findall(text)))
    try:
        # Level 0 lets blocks share a name, as they do in files that were joined.
        document = cif.read_string(text, check_level=0)
    except (ValueError, RuntimeError):
        try:
            document = cif.read_string(_mended(text), check_level=0)
        except (ValueError, RuntimeError) as error:
            problem = re.sub(r"^string:(\d+)\S*", r"line \1:", str(error))
            raise InputError(f"it is not a valid CIF, or is cut short ({problem})") from None
    return [Block(block) for block in document]


def _mended(text: str) -> str:
    """Undo the breaches of the syntax that editors and people make, keeping each line's number."""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    text = _UNQUOTED_WORDS.sub(r'\1"\2"', text.encode("ascii", "replace").decode())
    if not (start := _BLOCK_START.search(text)):
        return f"data_x {text}" if "_cell" in text else ""
    text = "\n" * text.count("\n", 0, start.start()) + text[start.start() :]
    return re.sub(r"(?im)^[ \t]*data_.*", "data_x", text)


def _spelled(tag: str) -> str:
    return tag.lower().replace(".", "_").rstrip("_")
