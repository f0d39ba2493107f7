"""POSCAR files, which folders of forces hold too.

ASE's and pymatgen's readers guess the elements that a file does not name, and take longer to
import than most jobs take.
"""

import re
from collections.abc import Callable
from itertools import groupby, takewhile
from pathlib import Path

import numpy as np
from ase.data import atomic_masses, atomic_numbers, chemical_symbols

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import NumberLines, format_rows
from thermaflow.physics.phonons.force_constants import Cell
from thermaflow.physics.phonons.masses import HYDROGEN_ISOTOPES

MOST_SYMBOL_LINES = 200  # VASP starts a new one after 20 symbols


def read_poscar(
    path: Path | str, text: str | None = None, check_count: Callable[[int], None] | None = None
) -> Cell:
    """Read a cell in the form of VASP 4, 5 or 6, keeping the order of its atoms."""
    lines = NumberLines(path, titled=True, text=text)
    scale, lattice = _scale_and_lattice(lines)
    symbols, counts = _symbols_and_counts(lines)
    if check_count is not None:
        check_count(sum(counts))
    mode = "".join(lines.words())[:1].lower()
    if mode == "s":
        mode = "".join(lines.words())[:1].lower()
    if mode not in ("d", "c", "k"):
        raise lines.error("expected 'Direct' or 'Cartesian'")
    rows = [] if symbols else lines.ahead(sum(counts))
    positions = lines.rows(sum(counts), 3)  # first, since it proves that the counts are real
    masses = None
    if symbols:
        numbers = np.repeat(_elements(symbols), counts)
        if any(isotopes := [HYDROGEN_ISOTOPES.get(symbol, 0.0) for symbol in symbols]):
            masses = np.repeat(
                np.where(isotopes, isotopes, atomic_masses[_elements(symbols)]), counts
            )
    else:
        numbers = _vasp4_elements(lines, counts, [_after_flags(words[3:]) for words in rows])
    if mode != "d":
        positions = positions @ np.linalg.inv(lattice)
    return Cell(lattice * scale, positions, numbers, masses=masses)


def _scale_and_lattice(lines: NumberLines) -> tuple[np.ndarray, np.ndarray]:
    """The scale is one factor, one for each Cartesian axis, or minus the volume."""
    words = [word for line in lines.ahead(1) for word in line[:3]]
    by_axis = len(words) == 3 and all(word.lstrip("+-.")[:1].isdigit() for word in words)
    scale = lines.rows(1, 3 if by_axis else 1)[0]
    lattice = lines.rows(3, 3)
    volume = abs(np.linalg.det(lattice))
    if volume < 1e-9 or not scale.all() or (by_axis and scale.min() < 0):
        raise InputError(f"{lines.path}: the cell has no volume")
    return (np.cbrt(-scale / volume) if scale[0] < 0 else scale), lattice


def _symbols_and_counts(lines: NumberLines) -> tuple[list[str], list[int]]:
    ahead = lines.ahead(MOST_SYMBOL_LINES)
    named = len(list(takewhile(lambda words: _elements(words[:1]), ahead)))
    symbols = [word for _ in range(named) for word in lines.words()]
    counts = [int(n) for _ in range(named or 1) for n in takewhile(str.isdecimal, lines.words())]
    if not (symbols or counts):
        raise lines.error("expected the element symbols, such as 'Mg O'")
    # Words after the symbols are a comment, as TDEP writes it.
    symbols, surplus = symbols[: len(counts)], symbols[len(counts) :]
    lacking = named and len(_elements(symbols)) < len(counts)
    if lacking or not sum(counts) or (surplus and surplus[0] in atomic_numbers):
        raise lines.error(f"expected one count for each element of {' '.join(symbols + surplus)!r}")
    return symbols, counts


def _after_flags(words: list[str]) -> list[str]:
    """The flags F F F are not fluorine, even once the line `Selective dynamics` is deleted."""
    flags = sum(bool(re.fullmatch(r"(?i)\.?(t|f|true|false)\.?", word)) for word in words[:3])
    return words[3:] if flags == 3 else words


def _vasp4_elements(lines: NumberLines, counts: list[int], remarks: list[list[str]]) -> np.ndarray:
    """VASP 4 has no line of symbols. Programs put them after each position, or in the title."""
    beside = [number for words in remarks for number in _elements(words[:1])]
    if len(beside) == sum(counts) and not any(words[0] in HYDROGEN_ISOTOPES for words in remarks):
        return np.array(beside)
    # "Mg O", or "Mg4 O4" if those are the counts; but "In bulk" names no element.
    titled = []
    for word, count in zip(lines.title.split(), [*counts, 0], strict=False):
        titled.append(atomic_numbers.get(word.removesuffix(str(count)), 0))
    is_prose = re.match(r"\s*(In|As|At|No|Be|I) [a-z]", lines.title)
    if len(list(takewhile(bool, titled))) == len(counts) and not is_prose:
        return np.repeat(titled[: len(counts)], counts)
    raise InputError(
        f"{lines.path} does not name its elements. Add their symbols above the line of counts"
    )


def _elements(words: list[str]) -> list[int]:
    """The atomic numbers of the first words, for as long as those are elements."""
    # VASP 6 appends the potential's name and hash: Zr_sv/1a2b.
    symbols = (word.split("/")[0].split("_")[0].capitalize() for word in words)
    numbers = (atomic_numbers.get(symbol, int(symbol in HYDROGEN_ISOTOPES)) for symbol in symbols)
    return list(takewhile(bool, numbers))


def write_poscar(path: Path, cell: Cell) -> None:
    runs = [(chemical_symbols[z], len(list(run))) for z, run in groupby(cell.numbers)]
    symbols = " ".join(symbol for symbol, _ in runs)
    counts = " ".join(str(count) for _, count in runs)
    path.write_text(
        f"{symbols}\n1.0\n{format_rows(cell.lattice)}{symbols}\n{counts}\n"
        f"Direct\n{format_rows(cell.positions)}"
    )
