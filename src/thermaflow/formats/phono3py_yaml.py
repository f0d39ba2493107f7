"""Finding phono3py's YAML file in a folder, and reading it as plain data."""

import re
from pathlib import Path
from typing import Any

import yaml

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import COMPRESSED, find_file, read_text

# Best first. phono3py.yaml is the summary of a run, and as a rule has no displacements.
NAMES = (
    "phono3py_params.yaml",
    "phono3py_params*.yaml",
    "phono3py_disp.yaml",
    "phono3py_disp*.yaml",
    "disp_fc3.yaml",
    "phono3py.yaml",
)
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
    document = _read_yaml(path)
    if "first_atoms" not in document:
        return document
    # Before version 2, disp_fc3.yaml and disp_fc2.yaml each had one supercell and no unit cell.
    firsts = [
        {**first, "paired_with": [{"atom": e["number"], **e} for e in first["second_atoms"]]}
        for first in _moves(document)
    ]
    for second in (second for first in firsts for second in first["paired_with"]):
        second["pair_distance"] = second.get("distance")
    modern = {"supercell": _cell(document), "displacement_pairs": firsts}
    if "cutoff_distance" in document:
        modern["displacement_pair_info"] = {"cutoff_pair_distance": document["cutoff_distance"]}
    harmonic = find_file(path.parent / "disp_fc2.yaml")
    if harmonic.exists() and find_file(path.parent / "FORCES_FC2").exists():
        document = _read_yaml(harmonic)
        # The loader reads a harmonic supercell only beside a matrix, and makes no use of that.
        modern["phonon_supercell_matrix"] = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
        modern |= {"phonon_supercell": _cell(document), "phonon_displacements": _moves(document)}
    return modern


def _moves(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"atom": first["number"], **first} for first in document["first_atoms"]]


def _cell(document: dict[str, Any]) -> Any:
    atoms = document.get("points") or document["atoms"]
    points = [{"coordinates": atom.get("position"), **atom} for atom in atoms]
    return {"lattice": document["lattice"], "points": points}


def _read_yaml(path: Path) -> dict[str, Any]:
    text, depth = read_text(path), 0
    # Aliases can unfold without bound, and deep nesting overflows the parser's stack.
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            raise InputError(f"{path}: has an alias or over {MAX_DEPTH} levels, unlike phono3py's")
    document = yaml.load(text, _LOADER)
    if not isinstance(document, dict):
        raise InputError(f"{path}: the file is empty, or not phono3py's")
    return document
