"""Crystals from files, checked before anything is computed."""

import lzma
import os
import pkgutil
import re
import warnings
import zlib
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import NamedTuple

from monty.io import zopen

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import COMPRESSED
from thermaflow.formats.structure_checks import checked
from thermaflow.formats.structure_formats import with_computed_moments
from thermaflow.material import Material, PlainStructure

MAX_FILE_BYTES = 20_000_000  # after decompression
MARK_BYTES = 100_000  # how far into a file its format must show


class Format(NamedTuple):
    """A format is known by a file's suffix or, failing that, by a mark in its content."""

    reader: str  # in this package; imported when first needed
    suffixes: tuple[str, ...] = ()
    mark: str | None = None
    binary: bool = False


_POSCAR = Format("structure_formats:read_vasp_cell", (".vasp", ".poscar"))
# Outputs come before inputs, which they may quote.
FORMATS = (
    Format("cif:read_cif", (".cif", ".mcif")),
    _POSCAR,
    Format("structure_formats:read_json", (".json",)),
    Format("structure_formats:read_extxyz", (".extxyz", ".xyz")),
    Format("structure_formats:read_trajectory", (".traj",), binary=True),
    Format("structure_formats:read_vasprun", mark=r"<modeling>"),
    Format("pwscf:read_pw_output", (".pwo",), r"Program PWSCF"),
    Format("pwscf:read_pw_input", (".pwi",), r"(?i)^[ \t]*&system\b"),
    Format("structure_formats:read_aims_log", mark=r"Invoking FHI-aims|\| Number of atoms +:"),
    Format(
        "structure_formats:read_aims_geometry",
        mark=r"^[ \t]*(lattice_vector|atom(_frac)?)[ \t]+[-+.\d]",
    ),
    Format("structure_formats:read_castep_cell", (".cell",)),
    Format("structure_formats:read_castep_output", (".castep",)),
    Format("structure_formats:read_castep_geom", (".geom",)),
    Format("structure_formats:read_phonopy_cell", mark=r"^(unit_cell|primitive_cell):"),
)
_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
# Many programs use these, so in a folder only the content tells a structure from other files.
_SHARED_SUFFIXES = (".in", ".inp", ".out", ".next_step", ".xml", ".yaml", ".yml")
_VASP_NAME = re.compile(r"(^|[^a-z])(poscar|contcar)|^infile\.(uc|ss)poscar", re.IGNORECASE)


def is_structure_file(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    try:
        shared = _uncompressed(path).suffix.lower() in _SHARED_SUFFIXES
        return format_of(path, _first_bytes(path, MARK_BYTES) if shared else b"") is not None
    except InputError:
        return False


def read_materials(path: Path) -> list[Material]:
    """Every crystal in a file, named by its stem."""
    try:
        return named_after(path, parse_content(path, read_content(path)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def named_after(path: Path, structures: list[PlainStructure]) -> list[Material]:
    name = _uncompressed(path)
    stem = name.stem if name.suffix.lower() in (*_BY_SUFFIX, *_SHARED_SUFFIXES) else name.name
    marks = [f"#{number}" for number in range(1, len(structures) + 1)] if structures[1:] else [""]
    source = os.path.abspath(path)  # noqa: PTH100
    return [
        Material(stem + m, each, source=source) for m, each in zip(marks, structures, strict=True)
    ]


def read_content(path: Path) -> bytes:
    content = _first_bytes(path, MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"the file is over {MAX_FILE_BYTES // 10**6} MB, the limit")
    return content


def parse_content(path: Path, content: bytes) -> list[PlainStructure]:
    if not content.strip():
        raise InputError("the file is empty")
    kind = format_of(path, content)
    if b"\0" in content and not (kind and kind.binary):
        raise InputError(
            "it is not UTF-8 text or an ASE .traj file. Save it as plain text in UTF-8"
        )
    if kind is None:
        raise InputError(
            f"its format is not known. Name it POSCAR or end its name in {', '.join(_BY_SUFFIX)}; "
            "or give a file of pw.x, FHI-aims or phonopy, or a vasprun.xml"
        )
    reader = pkgutil.resolve_name(f"{__package__}.{kind.reader}")
    try:
        with warnings.catch_warnings(action="ignore"):
            found = reader(content if kind.binary else _text(content))
    except InputError:
        raise
    except Exception as error:  # the parsers raise almost any type on a damaged file
        problem = f"{type(error).__name__}: {error}"[:200]
        raise InputError(f"cannot be read as a crystal structure ({problem})") from None
    if not found:
        raise InputError("it holds no crystal structure")
    return [checked(with_computed_moments(atoms)) for atoms in found]


def format_of(path: Path, content: bytes) -> Format | None:
    name = _uncompressed(path)
    if by_suffix := _BY_SUFFIX.get(name.suffix.lower()):
        return by_suffix
    start = _text(content[:MARK_BYTES])
    marked = (each for each in FORMATS if each.mark and re.search(each.mark, start, re.MULTILINE))
    return next(marked, _POSCAR if _VASP_NAME.search(name.name) else None)


def _text(content: bytes) -> str:
    # Only comments and pasted spaces can be anything but ASCII, so a wrong encoding does no harm.
    return TextIOWrapper(BytesIO(content), "utf-8-sig", "replace").read().replace("\xa0", " ")


def _first_bytes(path: Path, count: int) -> bytes:
    try:
        with zopen(path, "rb") as file:
            return file.read(count)  # type: ignore[return-value]
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot be read ({getattr(error, 'strerror', None) or error})") from None


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
