"""Turn what a user lists as materials into checked crystals."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ase import Atoms
from ase.data import atomic_numbers
from pydantic import BaseModel

from thermaflow.errors import InputError
from thermaflow.formats.structure_checks import checked
from thermaflow.formats.structure_formats import from_object, with_computed_moments
from thermaflow.formats.structures import is_structure_file, read_materials
from thermaflow.material import Material
from thermaflow.settings import from_mapping
from thermaflow.structures.alloys import Series
from thermaflow.structures.prototypes import is_prototype, prototype_materials
from thermaflow.structures.reader import StructureReader

ElementCheck = Callable[[Iterable[str]], None]  # raises InputError for one that is not supported

MAX_MATERIALS = 100_000
PROBLEMS_SHOWN = 20


def as_material(given: Any, name: str | None = None) -> Material:
    """Accept a Material, pymatgen Structure, ASE Atoms, stored structure, document, file or
    prototype."""
    if isinstance(given, Material):
        return given
    if isinstance(given, str | Path):
        named = isinstance(given, str) and is_prototype(given)
        found = prototype_materials(str(given)) if named else read_materials(Path(given))
        if len(found) > 1:
            raise InputError(f"{given} holds {len(found)} structures, and one is needed here")
        return Material(name or found[0].name, found[0].structure, source=found[0].source)
    if isinstance(given, BaseModel) and hasattr(given, "structure"):  # ours, or atomate2's
        if given.structure is None:
            raise InputError(f"the job before gave no structure: {getattr(given, 'reason', None)}")
        given = given.structure
    atoms = given if isinstance(given, Atoms) else from_object(given)
    structure = checked(with_computed_moments(atoms))
    return Material(name or Material("", structure).composition_fields()["formula"], structure)


def read_inputs(
    items: Iterable[Any], folder: Path, check_elements: ElementCheck, reader: StructureReader
) -> list[Material]:
    """Read every item, and name every bad one together. A bare formula has no structure yet."""
    materials: dict[tuple[str, str | None], Material] = {}
    problems = []
    items = list(_expanded(items, folder))
    _check_count(len(items))
    reader.prepare([item for item in items if isinstance(item, Path)])
    for item in items:
        try:
            for material in _read(item, reader):
                _check_elements(material, check_elements)
                materials[material.name, material.structure and material.structure_key] = material  # type: ignore[index]
        except InputError as error:
            problems.append(str(error))
        _check_count(len(materials))
    if len(problems) > 1:
        shown = problems[:PROBLEMS_SHOWN] + ["..."] * (len(problems) > PROBLEMS_SHOWN)
        raise InputError("\n  ".join([f"{len(problems)} inputs cannot be used:", *shown]))
    if problems:
        raise InputError(problems[0])
    if not materials:
        raise InputError("no materials are given")
    return list(materials.values())


def formula_elements(text: str) -> list[str] | None:
    """The elements of a formula such as Ca(OH)2, or None if the text is not a formula."""
    if not re.fullmatch(r"(?:[A-Z][a-z]?|[()]|(?<=[A-Za-z)])\d{1,3})+", text):
        return None
    symbols = re.findall("[A-Z][a-z]?", text)
    return symbols if symbols and all(map(atomic_numbers.get, symbols)) else None


def _check_count(count: int) -> None:
    if count > MAX_MATERIALS:
        raise InputError(f"there are over {MAX_MATERIALS} materials, the limit")


def _expanded(items: Iterable[Any], folder: Path) -> Iterator[Any]:
    """Folders become their files. A file or folder wins over a formula of the same name."""
    for item in items:
        if isinstance(item, dict) and "structure" in item:
            series = from_mapping(Series, item, "a series of alloys")
            yield from (
                replace(series, structure=each) for each in _expanded([series.structure], folder)
            )
            continue
        if isinstance(item, dict) and len(item) == 1:  # YAML reads `rocksalt: NaCl` so
            item = "{}:{}".format(*next(iter(item.items())))
        if isinstance(item, int | float) or item is None or item == "":
            raise InputError(f"{item!r} is not a material; put a file's name in quotes")
        if not isinstance(item, str | Path):
            yield item
            continue
        path, text = folder / Path(item).expanduser(), str(item).strip()
        if path.is_dir():
            files = sorted(p for p in path.iterdir() if p.is_file() and is_structure_file(p))
            if not files:
                raise InputError(f"the folder {path} holds no structure files")
            yield from files
        elif not path.exists() and (is_prototype(text) or formula_elements(text)):
            yield text
        else:
            yield path


def _read(item: Any, reader: StructureReader) -> list[Material]:
    if isinstance(item, Series):
        if item.mix:
            return [
                each for host in _read(item.structure, reader) for each in item.of_crystal(host)
            ]
        if not (isinstance(item.structure, str) and is_prototype(item.structure)):
            raise InputError(
                f"{item.structure}: say what shares its sites, as `mix: {{Te: [Te, Se]}}`"
            )
        return prototype_materials(item.structure, item)
    if isinstance(item, Path):
        if (
            not item.exists()
            and re.fullmatch(r"([A-Z][a-z]?|[\d(),]|\.(?=\d))+", item.name)
            and re.search("[.,]", item.name)
        ):
            raise InputError(
                f"{item.name}: an alloy needs its structure. Give a prototype, as in "
                "diamond:Si0.8Ge0.2, or a file with shared sites"
            )
        if not item.exists():
            raise InputError(f"{item}: no such file or folder, and not a formula or a prototype")
        return reader.read(item)
    if isinstance(item, str):
        return prototype_materials(item) if is_prototype(item) else [Material(item, None)]
    return [as_material(item)]


def _check_elements(material: Material, check_elements: ElementCheck) -> None:
    elements = material.elements if material.structure else formula_elements(material.name)
    try:
        check_elements(elements or [])
    except InputError as error:
        raise InputError(f"{material.name}: {error}") from None
