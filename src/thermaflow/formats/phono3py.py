"""phono3py's force sets and force constants, read and written without phono3py."""

import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from ase.data import atomic_numbers, chemical_symbols

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import NumberLines
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants
from thermaflow.physics.phonons.masses import standard_masses
from thermaflow.physics.tdep.clusters import SpaceGroup
from thermaflow.physics.tdep.dense import dipole_part, fold, unfold_pairs, unfold_triplets
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.supercell import Supercell
from thermaflow.units import BOHR, COULOMB_EV_A, HARTREE

YAML_FILES = (
    "phono3py_params.yaml",
    "phono3py_params.yaml.xz",
    "phono3py_disp.yaml",
    "phono3py.yaml",
)
# The units of length and force, in Å and eV/Å, in which each calculator's files are written.
_UNITS = {
    **dict.fromkeys(["vasp", "aims", "castep", "crystal", "lammps", "pwmat"], (1.0, 1.0)),
    **dict.fromkeys(["abinit", "abacus", "siesta"], (BOHR, 1.0)),
    **dict.fromkeys(["turbomole", "elk"], (BOHR, HARTREE / BOHR)),
    "qe": (BOHR, HARTREE / 2 / BOHR),
    "cp2k": (1.0, HARTREE / BOHR),
}


class Phono3pyFolder:
    """A folder with one of `YAML_FILES`, and forces or constants in it or beside it."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        paths = [self.folder / name for name in YAML_FILES if (self.folder / name).exists()]
        if not paths:
            raise InputError(f"{self.folder}: found none of {', '.join(YAML_FILES)}")
        self.path = paths[0]
        with _blaming(self.path):
            opener = lzma.open if self.path.suffix == ".xz" else open
            with opener(self.path, "rb") as stream:
                self._data = yaml.load(stream, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            if not isinstance(self._data, dict):
                raise InputError("the file is empty, or not phono3py's")
            calculator = self._data.get("phono3py", {}).get("calculator", "vasp")
            if calculator not in _UNITS:
                raise InputError(f"the units of calculator {calculator!r} are not known")
            self._length, self._force = _UNITS[calculator]
            self.cell = self._cell("primitive_cell")
            self._supercell = Supercell(self.cell, self._cell("supercell"))
            self._harmonic_supercell = self._supercell
            if "phonon_supercell" in self._data:
                self._harmonic_supercell = Supercell(self.cell, self._cell("phonon_supercell"))
            limit = self._data.get("displacement_pair_info", {}).get("cutoff_pair_distance")
            # Å. Pairs of atoms farther apart than this were not displaced together.
            self.pair_limit = None if limit is None else float(limit) * self._length

    def born_charges(self) -> BornCharges:
        """From the YAML file if it holds them, or else from `BORN`."""
        if "nac" in self._data:
            with _blaming(self.path):
                nac = self._data["nac"]
                charges = _array(nac["born_effective_charge"], (len(self.cell.numbers), 3, 3))
                return BornCharges(charges, _array(nac["dielectric_constant"], (3, 3)))
        lines, group = NumberLines(self.folder / "BORN", titled=True), SpaceGroup(self.cell)
        count = len(group.independent_atoms)
        if lines.remaining != 1 + count:
            raise InputError(
                f"{lines.path}: expected a title, the dielectric tensor and the charges of "
                f"{count} independent atoms, a line each"
            )
        tensors = lines.rows(1 + count, 9).reshape(-1, 3, 3)
        return BornCharges(group.spread(tensors[1:]), tensors[0])

    def force_constants(self, born: BornCharges | None = None) -> ForceConstants:
        """From `fc2.hdf5` and `fc3.hdf5`, compact or full. `born` takes off the dipole part."""
        with _blaming(self.folder / "fc2.hdf5") as path:
            supercell = self._harmonic_supercell
            pairs = unfold_pairs(supercell, *_read_array(path, supercell, 2), born)
        with _blaming(self.folder / "fc3.hdf5") as path:
            triplets = unfold_triplets(self._supercell, *_read_array(path, self._supercell, 3))
        return ForceConstants(self.cell, pairs, triplets, born)

    def force_set(self) -> ForceSet:
        """The forces for the third order: from the YAML file, or else from `FORCES_FC3`."""
        return self._force_set(self._supercell, "dataset", "displacement_pairs", "FORCES_FC3")

    def harmonic_force_set(self) -> ForceSet | None:
        """The forces of the separate supercell for the second order, if there is one."""
        if self._harmonic_supercell is self._supercell:
            return None
        return self._force_set(
            self._harmonic_supercell, "phonon_dataset", "phonon_displacements", "FORCES_FC2"
        )

    def _force_set(self, supercell: Supercell, random: str, stepped: str, name: str) -> ForceSet:
        atoms = len(supercell.atoms)
        displacements = forces = None
        used: list[bool] | slice = slice(None)
        with _blaming(self.path):
            if stepped in self._data:
                displacements, listed, used = _stepped_displacements(self._data[stepped], atoms)
                if listed[0] is not None:
                    forces = _array([f or [[0] * 3] * atoms for f in listed], displacements.shape)
                    used = [kept and f is not None for kept, f in zip(used, listed, strict=True)]
            elif "forces" in self._data.get(random, {}):
                forces = _array(self._data[random]["forces"], (-1, atoms, 3))
                displacements = _array(self._data[random]["displacements"], forces.shape)
        if forces is None:
            lines = NumberLines(self.folder / name)
            count = (
                max(lines.remaining // atoms, 1) if displacements is None else len(displacements)
            )
            if lines.remaining != count * atoms:
                raise InputError(
                    f"{lines.path}: {lines.remaining} lines of forces, but {count} supercells of "
                    f"{atoms} atoms need {count * atoms}"
                )
            table = lines.table(6 if displacements is None else 3)
            forces = table[:, -3:].reshape(count, atoms, 3)
            if displacements is None:
                displacements = table[:, :3].reshape(count, atoms, 3)
        assert displacements is not None
        return ForceSet(
            self.cell,
            supercell.cell,
            displacements[used] * self._length,
            forces[used] * self._force,
        )

    def _cell(self, key: str) -> Cell:
        points = self._data[key]["points"]
        numbers = np.array([atomic_numbers[point["symbol"]] for point in points])
        for point, standard in zip(points, standard_masses(numbers), strict=True):
            if abs(point.get("mass", standard) / standard - 1) > 0.02:
                raise InputError(
                    f"{point['symbol']} has the mass {point['mass']}, not the standard one; "
                    "remove those entries and give the isotope with --isotopes"
                )
        return Cell(
            _array(self._data[key]["lattice"], (3, 3)) * self._length,
            _array([point["coordinates"] for point in points], (len(points), 3)),
            numbers,
        )


@contextmanager
def _blaming(path: Path) -> Iterator[Path]:
    """Turn whatever a malformed file causes into an `InputError` that names it."""
    try:
        yield path
    except KeyError as error:
        raise InputError(f"{path}: {error} is missing or unknown") from error
    except (
        AttributeError,
        EOFError,
        IndexError,
        OSError,
        TypeError,
        ValueError,
        lzma.LZMAError,
        yaml.YAMLError,
    ) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error


def _array(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, dtype=float).reshape(shape)
    if not np.isfinite(array).all():
        raise InputError("a value is NaN or infinite")
    return array


def _stepped_displacements(entries: list[dict], atoms: int) -> tuple[np.ndarray, list, list[bool]]:
    """Each supercell's displacements, forces or None, and whether it was computed.

    They are in the order of FORCES_FC3: single displacements, then pairs.
    """
    records = [([(e["atom"], e["displacement"])], e.get("forces"), True) for e in entries]
    for first in entries:
        for second in first.get("paired_with", []):
            for step in second.get("displacements") or [second["displacement"]]:
                steps = [(first["atom"], first["displacement"]), (second["atom"], step)]
                records.append((steps, second.get("forces"), second.get("included", True)))
    displacements = np.zeros((len(records), atoms, 3))
    for row, (steps, _, _) in zip(displacements, records, strict=True):
        for atom, step in steps:
            row[atom - 1] += _array(step, (3,))
    return displacements, [record[1] for record in records], [record[2] for record in records]


def _read_array(path: Path, supercell: Supercell, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of constants, and the atom that each describes."""
    atoms = len(supercell.atoms)
    with h5py.File(path) as file:
        data = file["fc3" if order == 3 else "fc2" if "fc2" in file else "force_constants"]
        if data.shape[1:] != (atoms,) * (order - 1) + (3,) * order:
            raise InputError(f"an array of shape {data.shape} is not for {atoms} atoms")
        if len(data) == atoms:
            homes = np.sort(supercell.homes)
            return _array(data[homes], (-1, *data.shape[1:])), homes
        homes = file["p2s_map"][:] if "p2s_map" in file else np.sort(supercell.homes)
        return _array(data[:], (len(homes), *data.shape[1:])), homes


def write_folder(
    folder: Path | str, constants: ForceConstants, supercell: Cell, forces: ForceSet | None = None
) -> None:
    """Write `phono3py_params.yaml`, `fc2.hdf5`, `fc3.hdf5` and, with `forces`, `FORCES_FC3`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    sites = Supercell(constants.cell, supercell)
    homes = np.sort(sites.homes)
    order = sites.atoms[homes]
    cell, born = constants.cell, constants.born
    # phono3py rebuilds the supercell. Given as its own unit cell, it keeps the order of its atoms.
    document: dict[str, Any] = {
        "phono3py": {"calculator": "vasp"},
        "primitive_matrix": np.linalg.inv(sites.matrix).T.tolist(),
        "supercell_matrix": np.eye(3, dtype=int).tolist(),
        "primitive_cell": _describe(Cell(cell.lattice, cell.positions[order], cell.numbers[order])),
        "unit_cell": _describe(supercell),
        "supercell": _describe(supercell),
    }
    if born is not None:
        document["nac"] = {
            "born_effective_charge": born.charges[order].tolist(),
            "dielectric_constant": born.dielectric.tolist(),
            "unit_conversion_factor": COULOMB_EV_A,
        }
    (folder / YAML_FILES[0]).write_text(
        yaml.safe_dump(document, default_flow_style=None, sort_keys=False)
    )
    second = fold(sites, constants.pairs, homes) + dipole_part(sites, born)[homes]
    third = fold(sites, constants.triplets, homes)
    for name, key, array in [("fc2", "force_constants", second), ("fc3", "fc3", third)]:
        with h5py.File(folder / f"{name}.hdf5", "w") as file:
            file.create_dataset(key, data=array, compression="gzip")
            file["p2s_map"] = homes
    if forces is not None:
        table = np.dstack([forces.displacements, forces.forces]).reshape(-1, 6)
        np.savetxt(folder / "FORCES_FC3", table, fmt="%20.14f")


def _describe(cell: Cell) -> dict[str, Any]:
    points = [
        {"symbol": chemical_symbols[number], "coordinates": position}
        for number, position in zip(cell.numbers, cell.positions.tolist(), strict=True)
    ]
    return {"lattice": cell.lattice.tolist(), "points": points}
