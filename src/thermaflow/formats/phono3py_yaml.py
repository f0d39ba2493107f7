"""Finding phono3py's YAML file in a folder, and reading it as plain data."""

import re
from pathlib import Path
from typing import Any

import yaml
from ase.data import chemical_symbols

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import COMPRESSED, find_file, read_text
from thermaflow.formats.poscar import read_poscar
from thermaflow.physics.phonons.masses import masses_and_variances

# Best first. phono3py.yaml is the summary of a run, and as a rule has no displacements.
NAMES = (
    "phono3py_params.yaml",
    "phono3py_params*.yaml",
    "phono3py_disp.yaml",
    "phono3py_disp*.yaml",
    "disp_fc3.yaml",
    "phono3py.yaml",
)
POSCARS = {"supercell": "SPOSCAR", "phonon_supercell": "SPOSCAR_FC2"}
# The loader reads a harmonic supercell only beside a matrix, and makes no use of that.
_ANY_MATRIX = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
MAX_DEPTH = 20
# phonopy's own `load_yaml` builds Python objects, so a file could run code.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def is_yaml(path: Path) -> bool:
    return bool({".yaml", ".yml"} & set(path.suffixes[-2:]))


def find_yaml(folder: Path) -> list[Path]:
    """The files with the best of `NAMES`, or else the YAML files that describe a supercell."""
    for pattern in NAMES:
        found = [path for end in ("", *COMPRESSED) for path in sorted(folder.glob(pattern + end))]
        if found:
            return _without_copies(found)
    others = [path for path in sorted(folder.glob("*")) if is_yaml(path) and path.is_file()]
    for mark in ("^phono3py:", "^supercell_matrix:"):
        if found := [path for path in others if re.search(mark, read_text(path), re.MULTILINE)]:
            return _without_copies(found)
    return []


def _without_copies(paths: list[Path]) -> list[Path]:
    """Leave out a compressed file that lies beside its unpacked copy."""
    return [p for p in paths if p.suffix not in COMPRESSED or p.with_suffix("") not in paths]


def holds_forces(path: Path) -> bool:
    return re.search(r"^[ -]+forces?:\s*[-\[]", read_text(path), re.MULTILINE) is not None


def read_document(path: Path) -> dict[str, Any]:
    """The file's entries, under the names that phono3py's loader knows."""
    if not is_yaml(path):
        return _from_poscars(path)
    document = parse_yaml(read_text(path))
    if "first_atoms" not in document:
        return document
    # Before version 2, disp_fc3.yaml and disp_fc2.yaml each had one supercell and no unit cell.
    firsts = [
        {**first, "paired_with": [{"atom": e["number"], **e} for e in first["second_atoms"]]}
        for first in _moves(document)
    ]
    for second in (second for first in firsts for second in first["paired_with"]):
        second["pair_distance"] = second.get("distance")
    modern = {"supercell": modern_cell(document), "displacement_pairs": firsts}
    if "cutoff_distance" in document:
        modern["displacement_pair_info"] = {"cutoff_pair_distance": document["cutoff_distance"]}
    harmonic = find_file(path.parent / "disp_fc2.yaml")
    if harmonic.exists() and find_file(path.parent / "FORCES_FC2").exists():
        document = parse_yaml(read_text(harmonic))
        modern["phonon_supercell_matrix"] = _ANY_MATRIX
        modern |= {
            "phonon_supercell": modern_cell(document),
            "phonon_displacements": _moves(document),
        }
    return modern


def _from_poscars(path: Path) -> dict[str, Any]:
    """Programs that write only phono3py's forces or constants leave the cells as POSCAR files."""
    document: dict[str, Any] = {}
    for key, name in POSCARS.items():
        if (found := find_file(path.parent / name)).exists():
            cell = read_poscar(found)
            sites = zip(cell.numbers, cell.positions, masses_and_variances(cell)[0], strict=True)
            points = [
                {"symbol": chemical_symbols[z], "coordinates": x, "mass": m} for z, x, m in sites
            ]
            document[key] = {"lattice": cell.lattice, "points": points}
    if "phonon_supercell" in document:
        document["phonon_supercell_matrix"] = _ANY_MATRIX
    return document


def _moves(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"atom": first["number"], **first} for first in document["first_atoms"]]


def modern_cell(document: dict[str, Any]) -> Any:
    """Early releases call the points `atoms`, and their coordinates `position`."""
    atoms = document.get("points") or document["atoms"]
    points = [{"coordinates": atom.get("position"), **atom} for atom in atoms]
    return {"lattice": document["lattice"], "points": points}


def parse_yaml(text: str) -> dict[str, Any]:
    depth = 0
    # Aliases can unfold without bound, and deep nesting overflows the parser's stack.
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            raise InputError(f"it has an alias or over {MAX_DEPTH} levels, unlike phono3py's")
    document = yaml.load(text, _LOADER)
    if not isinstance(document, dict):
        raise InputError("the file is empty, or not phono3py's")
    return document
