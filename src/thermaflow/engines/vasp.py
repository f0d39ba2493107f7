"""VASP, through atomate2's Makers and custodian."""

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from ase import Atoms
from ase.data import ground_state_magnetic_moments
from pydantic import Field

from thermaflow.engines.dft import DftEngine, Mesh
from thermaflow.errors import CalculationError, InputError, UnconvergedError
from thermaflow.material import to_plain
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.relaxation import Convergence, Coordinates, Freedom
from thermaflow.records import Evaluation
from thermaflow.units import EV_PER_A3_TO_GPA

MAX_RESTARTS = 5
SETTLED_STRAIN = 2e-3  # VASP keeps its first basis, so a cell that moved further runs again
METALLIC_GAP = 0.05  # eV

_ISIF = {"ions": 2, "shape": 4, "cell": 3}
_GGA = {"PBE": "PE", "PBEsol": "PS"}


@dataclass(frozen=True)
class VaspEngine(DftEngine):
    """`incar` and `potcars` (element to PAW set) go over the settings chosen here."""

    energy_tolerance: Annotated[float, Field(gt=0)] = 1e-7  # eV
    # For the displaced supercells of TDEP, if they are to be sampled more coarsely.
    supercell_kpoint_density: Annotated[float, Field(ge=1, le=1e6)] | None = None
    incar: dict[str, Any] = field(default_factory=dict)
    potcars: dict[str, str] = field(default_factory=dict)
    command: str | None = None  # by default VASP_CMD of the worker's atomate2 settings

    name: ClassVar[str] = "vasp"
    packages: ClassVar[tuple[str, ...]] = ("atomate2", "custodian", "pymatgen")
    incidental: ClassVar[tuple[str, ...]] = ("command",)
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        # The paper gives neither its cutoff nor its k-points.
        "seko2014": {"functional": "PBE", "energy_tolerance": 1e-5},
        "tranas2022": {
            "functional": "PBEsol",
            "cutoff": 600.0,
            "energy_tolerance": 1e-6,
            "kpoint_density": 3 * 11**3,
            "supercell_kpoint_density": 81 * 3**3,
        },
    }

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        return [
            _evaluation(cell, self._run(self.static_maker(cell), cell), moved=False)
            for cell in cells
        ]

    def relax(
        self, cells: Sequence[Atoms], freedom: Freedom, convergence: Convergence
    ) -> list[Evaluation]:
        return [self._relax(cell, freedom, convergence) for cell in cells]

    def atom_energy(self, boxed_atom: Atoms) -> float:
        return float(self._run(self.atom_maker(boxed_atom), boxed_atom).output.energy)

    def born_charges(self, primitive: Atoms) -> BornCharges | None:
        mesh = self.mesh(primitive)
        ground_state = self._run(self._maker(mesh, {}), primitive)
        if ground_state.output.bandgap < METALLIC_GAP:
            return None  # free electrons screen the charges
        output = (
            self._run(self._maker(mesh, {"LEPSILON": True}), primitive).calcs_reversed[0].output
        )
        if not output.epsilon_static or "born" not in output.outcar:
            raise CalculationError("VASP's output has no Born charges")
        charges = np.array(output.outcar["born"])[np.argsort(_by_element(primitive))]
        return BornCharges(charges, np.array(output.epsilon_static))

    def check_installed(self) -> None:
        from atomate2 import SETTINGS
        from pymatgen.core import SETTINGS as PYMATGEN_SETTINGS

        program = shlex.split(os.path.expandvars(self.command or SETTINGS.VASP_CMD))[0]
        if shutil.which(program) is None:
            raise InputError(
                f"the VASP command {program!r} is not on PATH. Set VASP_CMD in ~/.atomate2.yaml, "
                "or the engine's `command`"
            )
        if not PYMATGEN_SETTINGS.get("PMG_VASP_PSP_DIR"):
            raise InputError("VASP's PAW sets are not set up. Set PMG_VASP_PSP_DIR for pymatgen")

    def static_maker(self, cell: Atoms) -> Any:
        """The atomate2 Maker for the forces on one displaced supercell."""
        return self._maker(self.mesh(cell, self.supercell_kpoint_density), {})

    def relax_maker(self, cell: Atoms, freedom: Freedom, convergence: Convergence) -> Any:
        # VASP holds the stress times the volume per atom to the same limit as the forces.
        stress = convergence.stress_tolerance / EV_PER_A3_TO_GPA * cell.get_volume() / len(cell)
        limit = convergence.force_tolerance
        limit = limit if freedom == "ions" else min(limit, float(f"{stress:.1g}"))
        incar = {"IBRION": 2, "ISIF": _ISIF[freedom], "EDIFFG": -limit}
        return self._maker(self.mesh(cell), incar | {"NSW": convergence.max_steps})

    def atom_maker(self, boxed_atom: Atoms) -> Any:
        """Hund's moment, the Γ point, narrow smearing and no symmetry."""
        moment = float(ground_state_magnetic_moments[boxed_atom.numbers[0]])
        spin = {"ISPIN": 2, "NUPDOWN": moment, "MAGMOM": {boxed_atom[0].symbol: moment}}
        # These go over the user's INCAR settings, which are meant for crystals.
        atom = {**spin, "ISYM": 0, "ISMEAR": 0, "SIGMA": 0.01, "ALGO": "All"}
        return self._maker((1, 1, 1), atom)

    def _relax(self, cell: Atoms, freedom: Freedom, convergence: Convergence) -> Evaluation:
        maker = self.relax_maker(cell, freedom, convergence)
        space = Coordinates(cell, freedom)
        for _ in range(MAX_RESTARTS):
            found = _evaluation(cell, self._run(maker, cell), moved=True)
            strain = np.linalg.solve(cell.cell.array, found.atoms.cell.array) - np.eye(3)
            shortfall = convergence.shortfall(*space.free_parts(found))
            if shortfall is None and np.abs(strain).max() < SETTLED_STRAIN:
                return found
            cell = found.atoms
        problem = shortfall or "the cell is still changing"
        raise UnconvergedError(f"not converged after {MAX_RESTARTS} VASP runs: {problem}")

    def _maker(self, mesh: Mesh, task: dict[str, Any]) -> Any:
        from atomate2.vasp.jobs.core import RelaxMaker, StaticMaker
        from atomate2.vasp.sets.core import StaticSetGenerator, TightRelaxSetGenerator
        from pymatgen.io.vasp import Kpoints

        incar = {
            "GGA": _GGA[self.functional],
            "ENCUT": self.cutoff,
            "EDIFF": self.energy_tolerance,
            "ISIF": 2,
            "ISMEAR": 0,  # tetrahedra give poor forces in metals
            "SIGMA": 0.05,
            "LREAL": False,
            "LDAU": False,  # atomate2 would add U to some oxides, and not to their atoms
            "KSPACING": None,
            **dict.fromkeys(["LCHARG", "LWAVE", "LAECHG", "LVTOT", "LELF"], False),
            **{key.upper(): value for key, value in self.incar.items()},
            **task,
        }
        relaxing = "IBRION" in task
        inputs = (TightRelaxSetGenerator if relaxing else StaticSetGenerator)(
            user_incar_settings=incar,
            user_kpoints_settings=Kpoints.gamma_automatic(mesh),
            user_potcar_settings=self.potcars,
            sort_structure=False,
            auto_ismear=False,
        )
        return (RelaxMaker if relaxing else StaticMaker)(
            input_set_generator=inputs,
            run_vasp_kwargs={"vasp_cmd": self.command} if self.command else {},
            stop_children_kwargs={"handle_unsuccessful": False},
        )

    def _run(self, maker: Any, cell: Atoms) -> Any:
        """Run the Maker's job inside the current one, in a folder of its own."""
        from pymatgen.core import Structure

        folder = tempfile.mkdtemp(prefix=f"vasp-{cell.get_chemical_formula()}-", dir=Path.cwd())
        structure = Structure(**to_plain(cell[_by_element(cell)]))
        with contextlib.chdir(folder):
            document = maker.make.original(maker, structure).output
        if document.state != "successful":
            raise UnconvergedError(f"VASP did not converge; see {Path(folder).name}")
        return document


def _by_element(cell: Atoms) -> np.ndarray:
    return np.argsort(cell.numbers, kind="stable")  # a POSCAR lists each element once


def _evaluation(cell: Atoms, document: Any, moved: bool) -> Evaluation:
    restore = np.argsort(_by_element(cell))
    output = document.output
    if moved:
        lattice, fractional = output.structure.lattice.matrix, output.structure.frac_coords
        cell = Atoms(cell.numbers, cell=lattice, scaled_positions=fractional[restore], pbc=True)
    # VASP's stress is in kbar, and positive under compression.
    stress = -np.array(output.stress) / (10 * EV_PER_A3_TO_GPA)
    return Evaluation(cell, float(output.energy), np.array(output.forces)[restore], stress)
