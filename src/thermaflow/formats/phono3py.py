"""phono3py's force sets and force constants, through its own loaders and writers.

`phono3py.load` is not among them: it takes `fc3.hdf5`, `FORCES_FC3` and `BORN` from the current
directory, whichever file it is given, and its YAML loader can run code.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from phono3py import Phono3py, file_IO
from phono3py.interface.phono3py_yaml import load_phono3py_yaml
from phono3py.phonon3.dataset import get_displacements_and_forces_fc3
from phonopy.file_IO import parse_BORN_from_strings
from phonopy.physical_units import get_calculator_physical_units
from phonopy.structure import symmetry as phonopy_symmetry
from phonopy.structure.atoms import PhonopyAtoms
from phonopy.structure.cells import get_primitive, get_supercell, guess_primitive_matrix
from phonopy.structure.dataset import get_displacements_and_forces

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import NumberLines, find_file
from thermaflow.formats.phono3py_yaml import NAMES, read_document
from thermaflow.formats.phonopy_objects import (
    TIGHTEST_BOND,
    TIGHTEST_BOND_IN_BOHR,
    blaming,
    finite,
    require_solid,
    symmetric_charges,
    to_cell,
    to_phonopy,
)
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants
from thermaflow.physics.phonons.masses import masses_and_variances, with_masses
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.cutoffs import MAX_PARAMETERS
from thermaflow.physics.tdep.dense import (
    SupercellConstants,
    fold,
    holding_multiple,
    holding_supercell,
    unfold,
    unfold_pairs,
    whole_pairs,
)
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.supercell import Supercell, require_size
from thermaflow.physics.tdep.whole_supercell import WholeSupercell
from thermaflow.units import COULOMB_EV_A

_ASK_CALCULATOR = "Say which units the numbers have: --calculator vasp is Å and eV, qe bohr and Ry"


class Phono3pyFiles:
    """One YAML file, and the forces, constants and Born charges in it or beside it."""

    def __init__(self, path: Path, calculator: str | None = None) -> None:
        """`calculator` names the units of the numbers, whatever the file says."""
        self.path, self._folder = path, path.parent
        with blaming(path):
            document = read_document(path)
            header = document.get("phono3py") or document.get("phonopy") or {}
            self._tolerance = float(header.get("symmetry_tolerance", 1e-5))
            units = _units(header, document.pop("physical_unit", {}), calculator)
            self._length, self._force = units.distance_to_A, units.force_to_eVperA
            self._data = data = load_phono3py_yaml(document)
            self._primitive, self._third, self._second = _cells(data, self._tolerance)
            masses = finite(self._primitive.masses)
            self.cell = with_masses(to_cell(self._primitive, self._length), masses)
            doubted = self._length != 1 and calculator is None
            tightest = TIGHTEST_BOND_IN_BOHR if doubted else TIGHTEST_BOND
            require_solid(self.cell, _ASK_CALCULATOR, tightest)
            self._sites = self._sites_of(self._third)
            if not np.allclose(self._third.masses, masses[self._sites.atoms], rtol=1e-4):
                raise InputError("the supercell's masses do not repeat with the primitive cell")
            self._harmonic_sites = self._sites_of(self._second or self._third)
            limit = (data.dataset or {}).get("cutoff_distance")
            # Å. Pairs of atoms farther apart than this were not displaced together.
            self.pair_limit = None if limit is None else float(limit) * self._length

    def born_charges(self) -> BornCharges | None:
        """From the YAML file if it holds them, or else from `BORN` if there is one."""
        found, path = self._data.nac_params, self.path
        if found is None and not (path := find_file(self._folder / "BORN")).exists():
            return None
        with blaming(path):
            if found is None:
                rows = NumberLines(path, titled=True).table(9).tolist()
                text = "\n".join(["default", *(" ".join(map(str, row)) for row in rows)])
                found = parse_BORN_from_strings(text, self._primitive, self._tolerance)
            return symmetric_charges(
                self._primitive, found["born"], found["dielectric"], self._tolerance
            )

    def force_constants(self, born: BornCharges | None = None) -> ForceConstants:
        """From `fc2.hdf5` and `fc3.hdf5`, compact or full. `born` takes off the dipole part."""
        with blaming(self._folder / "fc2.hdf5") as path:
            sites = self._harmonic_sites
            pairs = unfold_pairs(sites, *_read_array(path, sites, 2), born)
        with blaming(self._folder / "fc3.hdf5") as path:
            triplets = unfold(self._sites, *_read_array(path, self._sites, 3))
        return ForceConstants(self.cell, pairs, triplets, born)

    def force_set(self) -> tuple[ForceSet, Symmetry]:
        """The forces for the third order: from the YAML file, or else from `FORCES_FC3`."""
        with blaming(self.path):
            dataset = self._data.dataset
            for first in (dataset or {}).get("first_atoms", []):
                if "second_atoms" not in first:
                    raise InputError("its atoms move one at a time, which gives no third order")
                for second in first["second_atoms"]:  # FORCES_FC3 lists those left out too
                    if not second.pop("included", True) and "forces" in first:
                        second["forces"] = np.zeros_like(first["forces"])
            listed = dataset and get_displacements_and_forces_fc3(dataset)
            peer = self._peer
        displacements, forces = self._completed(listed, len(self._third), "FORCES_FC3")
        if listed and len(forces) == len(listed[0]):
            peer.forces = forces
        # A pair past the limit stands in the list with forces of zero.
        used = forces.any(axis=(1, 2)) | (self.pair_limit is None)
        return self._converted(self._third, displacements[used], forces[used], peer.symmetry)

    def harmonic_force_set(self) -> tuple[ForceSet, Symmetry] | None:
        """The forces of the separate supercell for the second order, if there is one."""
        if self._second is None:
            return None
        with blaming(self.path):
            dataset = self._data.phonon_dataset
            listed = dataset and get_displacements_and_forces(dataset)
            symmetry = phonopy_symmetry.Symmetry(self._second, self._tolerance)
        displacements, forces = self._completed(listed, len(self._second), "FORCES_FC2")
        return self._converted(self._second, displacements, forces, symmetry)

    def needs_finite_differences(self, force_set: ForceSet, symmetry: Symmetry) -> bool:
        """Whether pairs were left out, or the constants are too many, for least squares."""
        if "first_atoms" not in (self._data.dataset or {}):
            return False
        too_many = WholeSupercell(force_set, symmetry).parameters() > MAX_PARAMETERS
        return too_many or self.pair_limit is not None

    def finite_differences(self) -> SupercellConstants:
        """phono3py's own constants from systematic displacements. Call `force_set` first."""
        peer = self._peer
        peer.produce_fc3(is_compact_fc=True, fc_calculator="traditional")
        peer.symmetrize_fc3()
        peer.symmetrize_fc2()
        second, third = peer.fc2 / self._length, peer.fc3 / self._length**2
        return SupercellConstants(
            self._sites, peer.primitive.p2s_map, second * self._force, third * self._force
        )

    @cached_property
    def _peer(self) -> Any:
        """In the file's units."""
        peer = _with_supercell(self._third, self._sites, symprec=self._tolerance)
        peer.dataset = self._data.dataset
        return peer

    def _sites_of(self, supercell: PhonopyAtoms) -> Supercell:
        return Supercell(self.cell, to_cell(supercell, self._length))

    def _completed(self, listed: Any, atoms: int, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Displacements and forces: those `listed` in the YAML file, the rest from file `name`."""
        displacements: Any
        displacements, forces = listed or (None, None)
        if forces is not None:
            with blaming(self.path):
                displacements = finite(displacements).reshape(-1, atoms, 3)
                return displacements, finite(forces).reshape(displacements.shape)
        if not (path := find_file(self._folder / name)).exists():
            raise InputError(f"{self.path} lacks the forces of {name}, and no {name} is beside it")
        lines = NumberLines(path)
        both = lines.starts_with_numbers(6)
        if displacements is None and not both:
            raise InputError(f"{self.path} lacks the displacements that {path.name} belongs to")
        count = max(lines.remaining // atoms, 1) if both else len(displacements)
        if lines.remaining != count * atoms:
            raise InputError(
                f"{path}: {lines.remaining} lines of forces, but {count} supercells of {atoms} "
                f"atoms, as in {self.path.name}, need {count * atoms}"
            )
        table = lines.table(6 if both else 3).reshape(count, atoms, -1)
        return table[..., :3] if both else displacements, table[..., -3:]

    def _converted(
        self, supercell: PhonopyAtoms, displacements: np.ndarray, forces: np.ndarray, symmetry: Any
    ) -> tuple[ForceSet, Symmetry]:
        cell = to_cell(supercell, self._length)
        turns, moves = (symmetry.symmetry_operations[k] for k in ("rotations", "translations"))
        return (
            ForceSet(self.cell, cell, displacements * self._length, forces * self._force),
            Symmetry(cell, turns, moves, self._tolerance),
        )


def _units(header: dict[str, Any], stated: dict[str, str], calculator: str | None) -> Any:
    name = calculator or header.get("calculator") or "vasp"
    try:
        units = get_calculator_physical_units(name.lower())
    except (RuntimeError, ValueError) as error:
        raise InputError(f"phonopy does not know the calculator {name!r}") from error
    for kind, unit in (("length", units.length_unit), ("force", units.force_unit)):
        if calculator is None and stated.get(kind, unit).lower() != unit.lower():
            raise InputError(
                f"its unit of {kind} is {stated[kind]}, but that of its calculator, {name}, is "
                f"{unit}. {_ASK_CALCULATOR}"
            )
    return units


def _cells(data: Any, tolerance: float) -> tuple[PhonopyAtoms, PhonopyAtoms, PhonopyAtoms | None]:
    """The primitive cell, the supercell and any harmonic one. Those left out are built."""
    if data.unitcell is None and data.supercell is None:
        raise InputError("it describes no crystal; is it one of phono3py's files?")

    def supercell(given: PhonopyAtoms | None, matrix: np.ndarray | None) -> PhonopyAtoms:
        matrix = np.eye(3, dtype=int) if matrix is None else matrix
        require_size(1, len(given or data.unitcell) * (1 if given else _determinant(matrix)))
        return given or get_supercell(data.unitcell, matrix, symprec=tolerance)

    third, second = supercell(data.supercell, data.supercell_matrix), None
    if data.phonon_supercell_matrix is not None:
        second = supercell(data.phonon_supercell, data.phonon_supercell_matrix)
    primitive, unit, matrix = data.primitive, data.unitcell or third, data.primitive_matrix
    # Without a matrix phono3py finds the primitive cell, and a mesh then divides that one.
    unreduced = matrix is None and data.nac_params is None and unit.magnetic_moments is None
    if primitive is None or unreduced:
        matrix = guess_primitive_matrix(unit, tolerance) if matrix is None else matrix
        within = (matrix.T @ unit.cell @ np.linalg.inv(third.cell)).T
        found = get_primitive(third, within, symprec=tolerance)
        primitive = found if primitive is None or len(found) < len(primitive) else primitive
    require_size(len(primitive), len(third))
    return primitive, third, second


def _determinant(matrix: np.ndarray) -> int:
    return abs(round(np.linalg.det(matrix)))


def _with_supercell(supercell: PhonopyAtoms, sites: Supercell, **options: Any) -> Any:
    """phono3py rebuilds a supercell. Given as its own unit cell, it keeps its order of atoms."""
    return Phono3py(supercell, np.eye(3, dtype=int), np.linalg.inv(sites.matrix).T, **options)


def _read_array(path: Path, supercell: Supercell, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of constants, and the atom that each describes."""
    if not path.exists():
        raise InputError("no such file; --source phono3py-forces fits the forces instead")
    atoms, homes = len(supercell.atoms), np.sort(supercell.homes)
    with h5py.File(path) as file:
        data = file["fc3" if order == 3 else "fc2" if "fc2" in file else "force_constants"]
        if len(data) > atoms or data.shape[1:] != (atoms,) * (order - 1) + (3,) * order:
            raise InputError(f"an array of shape {data.shape} is not for {atoms} atoms")
        full = len(data) == atoms
        if not full and "p2s_map" in file:
            homes = file["p2s_map"][:]
        # phono3py's reader would hold all of a full third order, which can be tens of GB.
        rows = file_IO.read_fc2_from_hdf5(path) if order == 2 else data
        return finite(rows[homes] if full else rows).reshape(len(homes), *data.shape[1:]), homes


def write_folder(
    folder: Path, constants: ForceConstants, supercell: Cell | None, forces: ForceSet | None = None
) -> None:
    """Write `phono3py_params.yaml`, `fc2.hdf5`, `fc3.hdf5` and, with `forces`, `FORCES_FC3`.

    Without a `supercell`, each order gets one that holds its constants.
    """
    cell, born, options = constants.cell, constants.born, {}
    if supercell is None:
        supercell = holding_supercell(cell, constants.triplets).cell
        if (multiple := holding_multiple(cell, supercell.lattice, constants.pairs)) > 1:
            require_size(len(cell.numbers), multiple**3 * len(supercell.numbers))
            options["phonon_supercell_matrix"] = [multiple] * 3
    sites = Supercell(cell, supercell)
    supercell = replace(supercell, masses=masses_and_variances(cell)[0][sites.atoms])
    peer = _with_supercell(to_phonopy(supercell), sites, **options)
    homes, harmonic_homes = peer.primitive.p2s_map, peer.phonon_primitive.p2s_map
    if born is not None:
        charges = born.charges[sites.atoms[homes]]
        peer.nac_params = {"born": charges, "dielectric": born.dielectric, "factor": COULOMB_EV_A}
    second = whole_pairs(Supercell(cell, to_cell(peer.phonon_supercell)), constants, harmonic_homes)
    third = fold(sites, constants.triplets, homes)
    folder.mkdir(parents=True, exist_ok=True)
    peer.save(folder / NAMES[0])
    file_IO.write_fc2_to_hdf5(second, str(folder / "fc2.hdf5"), harmonic_homes)
    file_IO.write_fc3_to_hdf5(third, filename=str(folder / "fc3.hdf5"), p2s_map=homes)
    if forces is not None:
        table = np.dstack([forces.displacements, forces.forces]).reshape(-1, 6)
        np.savetxt(folder / "FORCES_FC3", table, fmt="%20.14f")
