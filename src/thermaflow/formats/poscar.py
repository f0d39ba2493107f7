"""POSCAR cells beside force files. ASE's reader takes longer to import than a fit takes."""

from itertools import groupby, takewhile
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import NumberLines, format_rows
from thermaflow.physics.phonons.force_constants import Cell


def read_poscar(path: Path) -> Cell:
    """Read a cell, keeping the order of its atoms."""
    lines = NumberLines(path, titled=True)
    scale = lines.rows(1, 1)[0, 0]
    lattice = lines.rows(3, 3)
    volume = abs(np.linalg.det(lattice))
    if volume < 1e-9 or scale == 0:
        raise InputError(f"{path}: the cell has no volume")
    if scale < 0:  # a negative scale is the volume
        scale = (-scale / volume) ** (1 / 3)
    # VASP 6 appends the potential's name and hash: Zr_sv/1a2b.
    symbols = [word.split("/")[0].split("_")[0].capitalize() for word in lines.words()]
    if not symbols or not atomic_numbers.get(symbols[0]):
        raise lines.error("expected the element symbols, such as 'Mg O'")
    counts = [int(word) for word in takewhile(str.isdecimal, lines.words())]
    elements = [atomic_numbers.get(symbol, 0) for symbol in symbols[: len(counts)]]
    if len(elements) != len(counts) or not all(elements) or not sum(counts):
        raise lines.error(f"expected one count for each element of {' '.join(symbols)!r}")
    mode = "".join(lines.words())[:1].lower()
    if mode == "s":
        mode = "".join(lines.words())[:1].lower()
    if mode not in ("d", "c", "k"):
        raise lines.error("expected 'Direct' or 'Cartesian'")
    positions = lines.rows(sum(counts), 3)
    if mode != "d":
        positions = positions @ np.linalg.inv(lattice)
    return Cell(lattice * scale, positions, np.repeat(elements, counts))


def write_poscar(path: Path, cell: Cell) -> None:
    runs = [(chemical_symbols[z], len(list(run))) for z, run in groupby(cell.numbers)]
    symbols = " ".join(symbol for symbol, _ in runs)
    counts = " ".join(str(count) for _, count in runs)
    path.write_text(
        f"{symbols}\n1.0\n{format_rows(cell.lattice)}{symbols}\n{counts}\n"
        f"Direct\n{format_rows(cell.positions)}"
    )
