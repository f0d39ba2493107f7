"""Forces or force constants in files, in whichever supported format they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thermaflow.errors import InputError
from thermaflow.formats import phono3py_yaml, tdep
from thermaflow.formats.number_lines import COMPRESSED, find_file
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants
from thermaflow.physics.tdep.force_set import ForceSet

if TYPE_CHECKING:
    from thermaflow.formats.phono3py import Phono3pyFiles
    from thermaflow.physics.tdep.fit import Fit

# Each source, in order of precedence, with the files of which any one marks it.
SOURCES = {
    "tdep-constants": [f"{name}_thirdorder" for name in tdep.PAIR_FILES],
    "tdep-forces": [tdep.FORCES, "infile.positions", "infile.ssposcar"],
    "phono3py-constants": ["fc3.hdf5"],
    "phono3py-forces": ["FORCES_FC3"],
    "shengbte-constants": ["FORCE_CONSTANTS_3RD"],
}
# Files that do not mark a source, but name it when they are given in place of the folder.
_COMPANIONS = {
    "tdep-constants": [name + tdep.ENDINGS[n] for name in tdep.PAIR_FILES for n in (2, 4)],
    "phono3py-constants": ["fc2.hdf5"],
    "phono3py-forces": ["FORCES_FC2"],
    "shengbte-constants": [
        "CONTROL",
        "FORCE_CONSTANTS_2ND",
        "FORCE_CONSTANTS_4TH",
        "espresso.ifc2",
    ],
}
FORMATS = ("tdep", "phono3py", "shengbte")
Cutoffs = tuple[float, float] | None


@dataclass(frozen=True)
class Loaded:
    """Constants, and whatever is known of where they came from."""

    constants: ForceConstants
    supercell: Cell | None = None  # one that holds both orders
    force_set: ForceSet | None = None
    fit: "Fit | None" = None
    notes: tuple[str, ...] = ()  # for the user

    def changed(self, **changes: Any) -> "Loaded":
        """With other fields in the constants, and in those of the fit's replicates."""
        constants, fit = replace(self.constants, **changes), self.fit
        if fit is not None:
            replicates = [replace(each, **changes) for each in fit.replicates]
            fit = replace(fit, constants=constants, replicates=replicates)
        return replace(self, constants=constants, fit=fit)

    def noting(self, note: str) -> "Loaded":
        return replace(self, notes=(*self.notes, note))


def find_sources(path: Path) -> list[str]:
    """The sources that a folder holds, or that a file belongs to, best first."""
    if not path.exists():
        raise InputError(f"{path} is not a folder or a file")
    folder = _folder_of(path)
    found = [
        source
        for source, files in SOURCES.items()
        if any(find_file(folder / name).exists() for name in files)
    ]
    if path.is_dir():
        if set(found) <= {"phono3py-constants"} and any(
            map(phono3py_yaml.holds_forces, phono3py_yaml.find_yaml(folder))
        ):
            found.append("phono3py-forces")
        if not found:
            expected = ", ".join(files[0] for files in SOURCES.values())
            raise InputError(
                f"{path} has no forces or force constants; expected one of {expected}, or a "
                "phono3py YAML file that holds forces"
            )
        return found
    if phono3py_yaml.is_yaml(path):
        beside = [source for source in found if source.startswith("phono3py")]
        return beside if beside and not phono3py_yaml.holds_forces(path) else ["phono3py-forces"]
    name = path.stem if path.suffix in COMPRESSED else path.name
    for source, files in SOURCES.items():
        if name in (*files, *_COMPANIONS.get(source, ())):
            return [source]
    raise InputError(f"{path} is not a YAML file, nor named as forces or force constants are")


def has_quartets(path: Path, source: str) -> bool:
    """Whether the source's files include constants of the fourth order."""
    names = [name for name in _COMPANIONS.get(source, ()) if name.endswith(("fourthorder", "4TH"))]
    return any(find_file(_folder_of(path) / name).exists() for name in names)


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def load_folder(
    path: Path,
    source: str,
    cutoffs: Cutoffs = None,
    polar: bool | None = None,
    calculator: str | None = None,
    fourth_order: bool | float | None = None,
) -> Loaded:
    """Read the constants of one of `SOURCES`, or fit them to its forces.

    `path` is a folder or a file in it. Born charges are used if there are any; `polar` demands or
    refuses them. `calculator` names the units of phono3py's files. Constants of the fourth order
    are read if there are any; `fourth_order` refuses them, or demands them and so has them fitted,
    within that many Å if it is a number.
    """
    folder = _folder_of(path)
    has_cutoffs = cutoffs is not None or not isinstance(fourth_order, bool | None)
    fitted, read = False if fourth_order is None else fourth_order, fourth_order is not False
    if has_cutoffs and source.endswith("constants"):
        raise InputError(f"cutoffs apply to a fit, but {path} is read as {source}")
    if calculator is not None and not source.startswith("phono3py"):
        raise InputError(f"a calculator applies to phono3py's files, but {path} is {source}")
    if source == "tdep-constants":
        loaded = _read_tdep(folder, polar, read)
    elif source == "tdep-forces":
        loaded = _fit_tdep(folder, cutoffs, polar, fitted)
    elif source == "shengbte-constants":
        loaded = _read_shengbte(folder, polar, read)
    else:
        loaded = _load_phono3py(path, source, cutoffs, polar, calculator, fitted)
    if fourth_order and loaded.constants.quartets is None:
        raise InputError(
            f"{path} has no constants of the fourth order: FORCE_CONSTANTS_4TH, or a file named "
            "as that of TDEP's pairs with _fourthorder. They can be fitted to forces"
        )
    if polar and loaded.constants.born is None:
        raise InputError(f"{path} has no Born charges, in a YAML file, BORN or CONTROL")
    if polar is False and loaded.constants.born is not None:
        raise InputError(f"the constants in {path} leave out the dipole part, and need the charges")
    return loaded


def _read_tdep(folder: Path, polar: bool | None, fourth_order: bool) -> Loaded:
    loaded = Loaded(tdep.read_force_constants(folder, fourth_order))
    advice = (
        f"constants in {folder} were fitted without the polar correction; "
        "fit the forces again with --source tdep-forces"
    )
    if loaded.constants.born is None and polar:
        raise InputError(f"the {advice}")
    if loaded.constants.born is None and polar is None and (folder / tdep.BORN).exists():
        return loaded.noting(f"The {advice}.")
    return loaded


def _fit_tdep(
    folder: Path, cutoffs: Cutoffs, polar: bool | None, fourth_order: bool | float
) -> Loaded:
    force_set, born = tdep.read_force_set(folder), None
    if polar or (polar is None and (folder / tdep.BORN).exists()):
        born = tdep.read_born_charges(folder / tdep.BORN, len(force_set.cell.numbers))
    with _naming(f"{folder / tdep.FORCES} and infile.positions"):
        return _fit(force_set, cutoffs, born, fourth_order=fourth_order)


def _fit(force_set: ForceSet, cutoffs: Cutoffs, born: BornCharges | None, **options: Any) -> Loaded:
    from thermaflow.physics.tdep.from_forces import fit_forces

    constants, fit, shortened = fit_forces(force_set, cutoffs, born, **options)
    loaded = Loaded(constants, force_set.supercell, force_set, fit)
    if shortened is None:
        return loaded
    return loaded.noting(
        f"Triplets are fitted within {shortened:.2f} Å: those of the whole supercell are too many "
        "for these forces, or for the limit on parameters."
    )


def _read_shengbte(folder: Path, polar: bool | None, fourth_order: bool) -> Loaded:
    from thermaflow.formats.shengbte import ShengBTEFiles

    files = ShengBTEFiles(folder)
    wanted = files.flags.get("nonanalytic", True) if polar is None else polar
    loaded = Loaded(files.force_constants(files.born_charges() if wanted else None, fourth_order))
    return loaded.noting("The mesh, temperatures and scattering terms of CONTROL are not read.")


def _load_phono3py(
    path: Path,
    source: str,
    cutoffs: Cutoffs,
    polar: bool | None,
    calculator: str | None,
    fourth_order: bool | float,
) -> Loaded:
    from thermaflow.formats.phono3py import Phono3pyFiles

    folder, named = _folder_of(path), path.is_file() and phono3py_yaml.is_yaml(path)
    choices = [path] if named else phono3py_yaml.find_yaml(folder)
    if not choices:
        choices = [find_file(folder / phono3py_yaml.POSCARS["supercell"])]
    if not choices[0].exists():
        raise InputError(
            f"{folder} does not give its supercell, in phono3py_disp.yaml, disp_fc3.yaml or "
            'SPOSCAR. `phono3py -d --dim="2 2 2" -c POSCAR`, with the sizes that were used, '
            "writes the first"
        )
    if len(choices) > 1:
        raise InputError(f"{folder} has {', '.join(p.name for p in choices)}; give one of them")
    files = Phono3pyFiles(choices[0], calculator)
    born = None if polar is False else files.born_charges()
    if source == "phono3py-constants":
        loaded = Loaded(files.force_constants(born))
    else:
        loaded = _fit_phono3py(files, cutoffs, born, fourth_order)
    note = (
        f"The mesh divides the {len(files.cell.numbers)}-atom primitive cell of {files.path.name}."
    )
    return loaded.noting(note)


def _fit_phono3py(
    files: "Phono3pyFiles", cutoffs: Cutoffs, born: BornCharges | None, fourth_order: bool | float
) -> Loaded:
    from thermaflow.physics.tdep import from_forces

    (force_set, symmetry), harmonic = files.force_set(), files.harmonic_force_set()
    if cutoffs is not None and files.pair_limit is not None:
        cutoffs = (cutoffs[0], min(cutoffs[1], files.pair_limit))
    with _naming(f"the forces of {files.path}"):
        plain = cutoffs is None and fourth_order is False
        if plain and files.needs_finite_differences(force_set, symmetry):
            constants = from_forces.checked(files.finite_differences(), force_set).unfolded(born)
            loaded = Loaded(constants, force_set.supercell, force_set)
        else:
            options = {"symmetry": symmetry, "like_phono3py": True, "fourth_order": fourth_order}
            loaded = _fit(force_set, cutoffs, born, **options)
        if harmonic is not None:  # one force set and one supercell no longer tell the whole story
            pairs = from_forces.fit_pairs(*harmonic, cutoffs and cutoffs[0], born)
            loaded = replace(loaded.changed(pairs=pairs), supercell=None, force_set=None)
        elif find_file(files.path.parent / "FORCES_FC2").exists():
            loaded = loaded.noting("FORCES_FC2 is not used: no file gives its supercell.")
    return loaded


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
    """Write the constants in one of `FORMATS`, with any forces if the format has files for them."""
    require_unused(folder)
    constants = loaded.constants
    try:
        if file_format == "tdep":
            tdep.write_force_constants(folder, constants)
            if loaded.force_set is not None:
                tdep.write_force_set(folder, replace(loaded.force_set, cell=constants.cell))
            if constants.born is not None:
                tdep.write_born_charges(folder / tdep.BORN, constants.born)
        elif file_format == "shengbte":
            from thermaflow.formats import shengbte

            shengbte.write_folder(folder, constants)
        else:
            from thermaflow.formats import phono3py

            phono3py.write_folder(folder, constants, loaded.supercell, loaded.force_set)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
