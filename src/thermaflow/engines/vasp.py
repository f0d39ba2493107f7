"""VASP, through atomate2's Makers and custodian."""

import contextlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np
from ase import Atoms
from ase.data import ground_state_magnetic_moments
from pydantic import Field

from thermaflow.engines.dft import Mesh
from thermaflow.engines.program import (
    METALLIC_GAP,
    ProgramEngine,
    command_words,
    last_words,
    new_folder,
    require_program,
)
from thermaflow.errors import CalculationError, InputError, SetupError, UnconvergedError
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.relaxation import Convergence, Coordinates, Freedom
from thermaflow.records import Evaluation
from thermaflow.units import EV_PER_A3_TO_GPA

MAX_RESTARTS = 5
SETTLED_STRAIN = 2e-3  # VASP keeps its first basis, so a cell that moved further runs again

PotcarSet = Literal["PBE", "PBE_52", "PBE_52_W_HASH", "PBE_54", "PBE_54_W_HASH", "PBE_64"]

_ISIF = {"ions": 2, "shape": 4, "cell": 3}
_GGA = {"PBE": "PE", "PBEsol": "PS"}
# Tags that divide the work among cores, and so may differ from worker to worker.
_PARALLEL = frozenset(["NCORE", "NPAR", "KPAR", "NSIM", "LPLANE", "LSCALAPACK", "LSCALU"])
_STATIC = {"NSW": 0, "IBRION": -1, "ISIF": 2}
# A set such as Gd_3 keeps the f shell in its core. What is left is 5d¹6s², or 6s² for Eu_2.
_FROZEN_F_MOMENTS = {"3": 1.0, "2": 0.0}


@dataclass(frozen=True)
class VaspEngine(ProgramEngine):
    """`incar` and `potcars` (element to PAW set) go over the settings chosen here."""

    energy_tolerance: Annotated[float, Field(gt=0)] = 1e-7  # eV
    # For the displaced supercells of TDEP, if they are to be sampled more coarsely.
    supercell_kpoint_density: Annotated[float, Field(ge=1, le=1e6)] | None = None
    incar: dict[str, Any] = field(default_factory=dict)
    potcars: dict[str, str] = field(default_factory=dict)
    potcar_set: PotcarSet = "PBE_54"  # the release of the PAW sets, as pymatgen names it

    name: ClassVar[str] = "vasp"
    packages: ClassVar[tuple[str, ...]] = ("atomate2", "custodian", "pymatgen")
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

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "incar", {key.upper(): each for key, each in self.incar.items()})
        spacing = self.incar.get("KSPACING")
        for is_wrong, problem in [
            (
                not isinstance(self.incar.get("MAGMOM", {}), dict),
                "a MAGMOM list cannot follow the atoms into primitive cells and supercells. Give "
                "it by element, as in {Fe: 4}, or put each atom's moment in the structure's file",
            ),
            ("ISIF" in self.incar, "each property chooses its own ISIF"),
            (self.incar.get("IBRION", 2) not in (1, 2, 3), "IBRION must be 1, 2 or 3, to relax"),
            (
                spacing is not None and not (isinstance(spacing, int | float) and spacing >= 0.01),
                "KSPACING must be a number of at least 0.01",
            ),
        ]:
            if is_wrong:
                raise InputError(f"incar: {problem}")

    def divisions(self, cell: Atoms, density: float | None) -> np.ndarray:
        """KSPACING becomes a mesh by VASP's rule, so that a strained cell can keep it."""
        if spacing := self.incar.get("KSPACING"):
            return np.ceil(2 * np.pi * cell.cell.reciprocal().lengths() / spacing)
        return super().divisions(cell, density)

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
        ground_state = self._run(self._maker(primitive, mesh, _STATIC), primitive)
        if ground_state.output.bandgap < METALLIC_GAP:
            return None  # free electrons screen the charges
        response = self._maker(primitive, mesh, _STATIC | {"LEPSILON": True})
        output = self._run(response, primitive).calcs_reversed[0].output
        if not output.epsilon_static or "born" not in output.outcar:
            raise CalculationError("VASP's output has no Born charges")
        charges = np.array(output.outcar["born"])[np.argsort(_by_element(primitive))]
        return BornCharges(charges, np.array(output.epsilon_static))

    def check_installed(self) -> None:
        from atomate2 import SETTINGS
        from pymatgen.core import SETTINGS as PYMATGEN_SETTINGS
        from pymatgen.io.vasp import PotcarSingle

        advice = "Set VASP_CMD in ~/.atomate2.yaml, or the engine's `command`"
        require_program(self.command or SETTINGS.VASP_CMD, advice)
        if not (root := PYMATGEN_SETTINGS.get("PMG_VASP_PSP_DIR")):
            raise SetupError("VASP's PAW sets are not set up. Set PMG_VASP_PSP_DIR for pymatgen")
        folders = PotcarSingle.functional_dir | PYMATGEN_SETTINGS.get("PMG_VASP_PSP_SUB_DIRS", {})
        found = [s for s in get_args(PotcarSet) if Path(root, folders[s]).expanduser().is_dir()]
        if self.potcar_set not in found:
            choice = f". Set the engine's `potcar_set` to {' or '.join(found)}" if found else ""
            raise SetupError(f"{root} has no folder {folders[self.potcar_set]}{choice}")
        tags = {tag.upper() for tag in SETTINGS.VASP_INCAR_UPDATES} - _PARALLEL - set(self.incar)
        if tags:
            raise SetupError(
                f"atomate2's VASP_INCAR_UPDATES sets {', '.join(sorted(tags))}, which would change "
                "the results unrecorded. Give each under the engine's `incar`, or remove it there"
            )

    def static_maker(self, cell: Atoms) -> Any:
        """The atomate2 Maker for the forces on one displaced supercell."""
        return self._maker(cell, self.mesh(cell, self.supercell_kpoint_density), _STATIC)

    def relax_maker(self, cell: Atoms, freedom: Freedom, convergence: Convergence) -> Any:
        """The user's IBRION, NSW and EDIFFG go over those chosen here."""
        # VASP holds the stress times the volume per atom to the same limit as the forces.
        stress = convergence.stress_tolerance / EV_PER_A3_TO_GPA * cell.get_volume() / len(cell)
        limit = convergence.force_tolerance
        limit = limit if freedom == "ions" else min(limit, stress)
        incar = {"IBRION": 2, "NSW": convergence.max_steps, "EDIFFG": -limit}
        incar = {tag: self.incar.get(tag, value) for tag, value in incar.items()}
        return self._maker(cell, self.mesh(cell), incar | {"ISIF": _ISIF[freedom]})

    def atom_maker(self, boxed_atom: Atoms) -> Any:
        """Hund's moment, the Γ point, narrow smearing and no symmetry."""
        from atomate2.vasp.sets.core import StaticSetGenerator

        element = boxed_atom[0].symbol
        paw_set = (StaticSetGenerator().config_dict["POTCAR"] | self.potcars).get(element, element)
        hund = float(ground_state_magnetic_moments[boxed_atom.numbers[0]])
        moment = _FROZEN_F_MOMENTS.get(paw_set.partition("_")[2], hund)
        spin = {"ISPIN": 2, "NUPDOWN": moment, "MAGMOM": {element: moment}}
        # These go over the user's INCAR settings, which are meant for crystals.
        atom = {**spin, "ISYM": 0, "ISMEAR": 0, "SIGMA": 0.01, "ALGO": "All"}
        return self._maker(boxed_atom, (1, 1, 1), _STATIC | atom)

    def _relax(self, cell: Atoms, freedom: Freedom, convergence: Convergence) -> Evaluation:
        engine = self.pinned_to(cell)
        maker = engine.relax_maker(cell, freedom, convergence)
        # A user's EDIFFG may be too loose for our own test, so it holds for the first run alone.
        strict = replace(engine, incar={k: v for k, v in self.incar.items() if k != "EDIFFG"})
        space = Coordinates(cell, freedom)
        for _ in range(MAX_RESTARTS):
            found = _evaluation(cell, self._run(maker, cell), moved=True)
            strain = np.linalg.solve(cell.cell.array, found.atoms.cell.array) - np.eye(3)
            shortfall = convergence.shortfall(*space.free_parts(found))
            if shortfall is None and np.abs(strain).max() < SETTLED_STRAIN:
                return found
            cell = found.atoms
            maker = strict.relax_maker(cell, freedom, convergence)
        problem = shortfall or "the cell is still changing"
        raise UnconvergedError(f"not converged after {MAX_RESTARTS} VASP runs: {problem}")

    def _maker(self, cell: Atoms, mesh: Mesh, task: dict[str, Any]) -> Any:
        from atomate2 import SETTINGS
        from atomate2.vasp.jobs.core import RelaxMaker, StaticMaker
        from atomate2.vasp.sets.core import StaticSetGenerator, TightRelaxSetGenerator
        from pymatgen.io.vasp import Kpoints

        has_spin = self.moments(cell).any() or (self.magnetic is None and "MAGMOM" in self.incar)
        incar = {
            "GGA": _GGA[self.functional],
            "ENCUT": self.cutoff,
            "EDIFF": self.energy_tolerance,
            "ISPIN": 2 if has_spin else 1,
            "ISMEAR": 0,  # tetrahedra give poor forces in metals
            "SIGMA": 0.05,
            "LREAL": False,
            "LDAU": False,  # atomate2 would add U to some oxides, and not to their atoms
            **dict.fromkeys(["LCHARG", "LWAVE", "LAECHG", "LVTOT", "LELF"], False),
            **{k: v for k, v in SETTINGS.VASP_INCAR_UPDATES.items() if k.upper() in _PARALLEL},
            **self.incar,
            "KSPACING": None,
            **task,
        }
        relaxing = task["IBRION"] > 0
        inputs = (TightRelaxSetGenerator if relaxing else StaticSetGenerator)(
            user_incar_settings=incar,
            user_kpoints_settings=Kpoints.gamma_automatic(mesh),
            user_potcar_settings=self.potcars,
            user_potcar_functional=self.potcar_set,
            sort_structure=False,
            auto_ismear=False,
        )
        # The Γ-only program stands in only where it was set up beside the usual command.
        gamma = not self.command and SETTINGS.VASP_GAMMA_CMD != "vasp_gam"
        return (RelaxMaker if relaxing else StaticMaker)(
            input_set_generator=inputs,
            write_input_set_kwargs={"apply_incar_updates": False},
            run_vasp_kwargs={
                "vasp_cmd": shlex.join(command_words(self.command or SETTINGS.VASP_CMD)),
                "vasp_gamma_cmd": shlex.join(command_words(SETTINGS.VASP_GAMMA_CMD)),
                "vasp_job_kwargs": {"auto_gamma": gamma},
                # By default custodian notices only every 10 s that VASP has ended.
                "custodian_kwargs": {"polling_time_step": 0.5, "monitor_freq": 600},
            },
            stop_children_kwargs={"handle_unsuccessful": False},
        )

    def _run(self, maker: Any, cell: Atoms) -> Any:
        """Run the Maker's job inside the current one, in a folder of its own."""
        from custodian.custodian import CustodianError
        from pymatgen.core import Structure

        order = _by_element(cell)
        moments = self.moments(cell)[order]
        structure = Structure(
            cell.cell.array,
            cell.numbers[order],
            cell.get_scaled_positions(wrap=False)[order],
            site_properties={"magmom": moments.tolist()} if moments.any() else None,
        )
        try:
            maker.input_set_generator.get_input_set(structure)
        except FileNotFoundError as error:
            problem = " ".join(str(error).split())
            raise SetupError(f"{problem}. See the engine's `potcars` and `potcar_set`") from None
        folder = new_folder("vasp", cell)
        try:
            with contextlib.chdir(folder):
                document = maker.make.original(maker, structure).output
        except CustodianError as error:
            said = last_words(folder / "std_err.txt", folder / "vasp.out")
            raise CalculationError(f"VASP failed: {said} ({error}); see {folder}") from None
        if document.state != "successful":
            raise UnconvergedError(f"VASP did not converge; see {folder}")
        return document


def _by_element(cell: Atoms) -> np.ndarray:
    return np.argsort(cell.numbers, kind="stable")  # a POSCAR lists each element once


def _evaluation(cell: Atoms, document: Any, moved: bool) -> Evaluation:
    restore = np.argsort(_by_element(cell))
    output = document.output
    if moved:
        cell = cell.copy()  # with its moments
        cell.set_cell(output.structure.lattice.matrix)
        cell.set_scaled_positions(output.structure.frac_coords[restore])
    # VASP's stress is in kbar, and positive under compression.
    stress = -np.array(output.stress) / (10 * EV_PER_A3_TO_GPA)
    return Evaluation(cell, float(output.energy), np.array(output.forces)[restore], stress)
