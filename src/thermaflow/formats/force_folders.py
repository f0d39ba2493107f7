"""A folder of forces or force constants, in whichever supported format it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from thermaflow.errors import InputError
from thermaflow.formats import tdep
from thermaflow.physics.phonons.force_constants import Cell, ForceConstants
from thermaflow.physics.tdep.force_set import ForceSet

if TYPE_CHECKING:
    from thermaflow.physics.tdep.fit import Fit

# Each source, in order of precedence, with the files of which any one marks it.
SOURCES = {
    "tdep-constants": [f"{name}_thirdorder" for name in tdep.PAIR_FILES],
    "tdep-forces": [tdep.FORCES, "infile.positions", "infile.ssposcar"],
    "phono3py-constants": ["fc3.hdf5"],
    "phono3py-forces": ["FORCES_FC3", "phono3py_params.yaml", "phono3py_params.yaml.xz"],
}
Cutoffs = tuple[float, float] | None


@dataclass(frozen=True)
class Loaded:
    """Constants, and whatever is known of where they came from."""

    constants: ForceConstants
    supercell: Cell | None = None
    force_set: ForceSet | None = None
    fit: "Fit | None" = None


def find_sources(folder: Path) -> list[str]:
    """The sources that the folder holds, best first."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    found = [name for name, files in SOURCES.items() if any((folder / f).exists() for f in files)]
    if not found:
        expected = ", ".join(files[0] for files in SOURCES.values())
        raise InputError(f"{folder} has no forces or force constants; expected one of {expected}")
    return found


def load_folder(folder: Path, source: str, cutoffs: Cutoffs = None, polar: bool = False) -> Loaded:
    """Read the constants of one of `SOURCES`, or fit them to its forces."""
    if cutoffs is not None and source.endswith("constants"):
        raise InputError(f"cutoffs apply to a fit, but {folder} is read as {source}")
    if source == "tdep-constants":
        constants = tdep.read_force_constants(folder)
        if polar and constants.born is None:
            raise InputError(
                f"the constants in {folder} were fitted without the polar correction; "
                "fit the forces again with --source tdep-forces"
            )
        return Loaded(constants)
    if source == "tdep-forces":
        return _fit_tdep(folder, cutoffs, polar)
    return _load_phono3py(folder, source, cutoffs, polar)


def _fit_tdep(folder: Path, cutoffs: Cutoffs, polar: bool) -> Loaded:
    from thermaflow.physics.tdep.from_forces import fit_force_set

    force_set = tdep.read_force_set(folder)
    born = (
        tdep.read_born_charges(folder / tdep.BORN, len(force_set.cell.numbers)) if polar else None
    )
    with _naming(f"{folder / tdep.FORCES} and infile.positions"):
        fit = fit_force_set(force_set, cutoffs, born)
    return Loaded(fit.constants, force_set.supercell, force_set, fit)


def _load_phono3py(folder: Path, source: str, cutoffs: Cutoffs, polar: bool) -> Loaded:
    from thermaflow.formats.phono3py import Phono3pyFolder
    from thermaflow.physics.tdep import from_forces

    files = Phono3pyFolder(folder)
    born = files.born_charges() if polar else None
    if source == "phono3py-constants":
        return Loaded(files.force_constants(born))
    force_set, harmonic_set = files.force_set(), files.harmonic_force_set()
    second, third = cutoffs or (None, files.pair_limit)
    fit = None
    with _naming(f"the forces of {files.path}"):
        if from_forces.is_systematic(force_set):
            pairs, triplets = from_forces.fit_whole_supercell(
                force_set, {2: second, 3: third}, born
            )
            assert triplets is not None
            constants = ForceConstants(files.cell, pairs, triplets, born)
        else:
            fit = from_forces.fit_force_set(force_set, cutoffs, born)
            constants = fit.constants
        if harmonic_set is not None:
            pairs, _ = from_forces.fit_whole_supercell(harmonic_set, {2: second}, born)
            constants = replace(constants, pairs=pairs)
            if fit is not None:
                replicates = [replace(each, pairs=pairs) for each in fit.replicates]
                fit = replace(fit, constants=constants, replicates=replicates)
    if harmonic_set is not None:  # one force set and one supercell no longer tell the whole story
        return Loaded(constants, fit=fit)
    return Loaded(constants, force_set.supercell, force_set, fit)


@contextmanager
def _naming(files: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{files}: {error}") from error


def require_unused(folder: Path) -> None:
    """Files are written only where they cannot replace, or mix with, someone's own."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use; give a new or empty folder")


def write_folder(folder: Path, file_format: str, loaded: Loaded) -> None:
    """Write the constants, and the forces if there are any, as "tdep" or "phono3py" files."""
    require_unused(folder)
    constants = loaded.constants
    try:
        if file_format == "tdep":
            tdep.write_force_constants(folder, constants)
            if loaded.force_set is not None:
                tdep.write_force_set(folder, loaded.force_set)
            if constants.born is not None:
                tdep.write_born_charges(folder / tdep.BORN, constants.born)
        else:
            from thermaflow.formats import phono3py

            supercell = loaded.supercell or _enclosing_supercell(constants)
            phono3py.write_folder(folder, constants, supercell, loaded.force_set)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def _enclosing_supercell(constants: ForceConstants) -> Cell:
    """A supercell in which no two of the constants' clusters are periodic images."""
    from thermaflow.physics.tdep.supercell import Supercell

    cell = constants.cell
    atoms = np.vstack([constants.pairs.atoms, constants.triplets.atoms[:, :2]])
    shifts = np.vstack([constants.pairs.shifts, constants.triplets.shifts[:, 0]])
    vectors = (cell.positions[atoms[:, 1]] + shifts - cell.positions[atoms[:, 0]]) @ cell.lattice
    needed = np.linalg.norm(vectors, axis=1).max() + 0.01
    lengths = np.linalg.norm(cell.lattice, axis=1)
    width = 2 * needed
    while True:
        supercell = Supercell.from_matrix(cell, np.diag(np.ceil(width / lengths).astype(int)))
        if supercell.reach >= needed:
            return supercell.cell
        width *= 1.1
