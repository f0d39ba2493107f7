"""VASP, through atomate2's Makers and custodian."""

import shlex
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from ase import Atoms
from ase.data import ground_state_magnetic_moments

from thermaflow.engines import dft
from thermaflow.engines.base import Engine
from thermaflow.engines.makers import (
    as_json,
    as_structure,
    deciding_settings,
    fields_of,
    run_maker,
    with_inputs,
)
from thermaflow.engines.program import METALLIC_GAP, command_words, new_folder, require_program
from thermaflow.errors import CalculationError, InputError, SetupError, UnconvergedError
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.relaxation import Convergence, Coordinates, Freedom
from thermaflow.records import Evaluation
from thermaflow.units import EV_PER_A3_TO_GPA

MAX_RESTARTS = 5
SETTLED_STRAIN = 2e-3  # VASP keeps its first basis, so a cell that moved further runs again

PotcarSet = Literal["PBE", "PBE_52", "PBE_52_W_HASH", "PBE_54", "PBE_54_W_HASH", "PBE_64"]

_ISIF = {"ions": 2, "shape": 4, "cell": 3}
_FUNCTIONALS = {"PE": "PBE", "PS": "PBEsol", "SCAN": "SCAN", "R2SCAN": "r2SCAN"}
# With any of these, the functional is more than GGA or METAGGA says.
_ADDITIONS = ("LDAU", "LHFCALC", "LUSE_VDW", "IVDW", "XC")
_OTHER_TASKS = ("IMAGES", "MDALGO", "LEPSILON", "LCALCEPS", "LOPTICS", "ML_LMLFF")
# Tags that divide the work among cores, and so may differ from worker to worker.
_PARALLEL = frozenset(["NCORE", "NPAR", "KPAR", "NSIM", "LPLANE", "LSCALAPACK", "LSCALU"])
_STATIC = {"NSW": 0, "IBRION": -1, "ISIF": 2}
_SAME_CELL = {"sort_structure": False, "reduce_structure": None, "standardize": False}
# A set such as Gd_3 keeps the f shell in its core. What is left is 5d¹6s², or 6s² for Eu_2.
_FROZEN_F_MOMENTS = {"3": 1.0, "2": 0.0}


@dataclass(frozen=True)
class VaspEngine(Engine):
    """Runs two of atomate2's Makers, with only the task's own tags over their input sets.

    static_maker: for single cells and Born charges.
    relax_maker: for relaxations, and for free atoms, whose energies are set against theirs.
    kpoints, kpoint_density, supercell_kpoint_density: for a Maker without k-points of the user's.
    magnetic: as for the other DFT engines. "maker" leaves spin to the input set.
    prev_dir: the folder of the run from which a relaxation goes on.
    """

    static_maker: Any
    relax_maker: Any
    kpoints: dft.Mesh | None = None
    kpoint_density: dft.Density | None = None
    supercell_kpoint_density: dft.Density | None = None
    magnetic: bool | Literal["maker"] | None = "maker"
    prev_dir: str | None = None

    name: ClassVar[str] = "vasp"
    fidelity: ClassVar[str] = "dft"
    packages: ClassVar[tuple[str, ...]] = ("atomate2", "custodian", "pymatgen")

    def __post_init__(self) -> None:
        super().__post_init__()
        for maker in self._makers:
            _check_tags(_user_tags(maker), is_ours=self.magnetic != "maker")
        for maker, incar in zip(self._makers, self._samples, strict=True):
            other = [tag for tag in _OTHER_TASKS if incar.get(tag)]
            other += ["ICHARG"] * (incar.get("ICHARG", 0) >= 10)
            other += ["IBRION"] * (incar.get("IBRION") == 0 and incar.get("NSW", 0) > 0)
            other += ["transformations"] * hasattr(maker, "transformations")
            if other:
                raise InputError(f"{_no_engine(maker)}: it sets {other[0]}")

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        evaluations = []
        for cell in cells:
            maker = self._pinned(self.static_maker, cell, self.supercell_kpoint_density)
            evaluations.append(_evaluation(cell, self._run(maker, cell, _STATIC), moved=False))
        return evaluations

    def relax(
        self, cells: Sequence[Atoms], freedom: Freedom, convergence: Convergence
    ) -> list[Evaluation]:
        if convergence.pressure and freedom == "cell":  # by our optimiser, on single runs
            return [Engine.relax(self.pinned_to(c), [c], freedom, convergence)[0] for c in cells]
        return [self._relax(cell, freedom, convergence) for cell in cells]

    def atom_energy(self, boxed_atom: Atoms) -> float:
        """Hund's moment, the Γ point, narrow smearing and no symmetry."""
        from pymatgen.io.vasp import Kpoints

        maker = with_inputs(self._stages[-1], user_kpoints_settings=Kpoints.gamma_automatic())
        element = boxed_atom[0].symbol
        [paw_set] = _inputs_for(maker, boxed_atom).potcar_symbols
        hund = float(ground_state_magnetic_moments[boxed_atom.numbers[0]])
        moment = _FROZEN_F_MOMENTS.get(paw_set.partition("_")[2], hund)
        spin = {"ISPIN": 2, "NUPDOWN": moment, "MAGMOM": {element: moment}}
        atom = {**spin, "ISYM": 0, "ISMEAR": 0, "SIGMA": 0.01, "ALGO": "All"}
        return float(self._run(maker, boxed_atom, _STATIC | atom).output.energy)

    def born_charges(self, primitive: Atoms) -> BornCharges | None:
        maker = self._pinned(self.static_maker, primitive)
        if self._run(maker, primitive, _STATIC).output.bandgap < METALLIC_GAP:
            return None  # free electrons screen the charges
        output = self._run(maker, primitive, _STATIC | {"LEPSILON": True}).calcs_reversed[0].output
        if not output.epsilon_static or "born" not in output.outcar:
            raise CalculationError("VASP's output has no Born charges")
        charges = np.array(output.outcar["born"])[np.argsort(_by_element(primitive))]
        return BornCharges(charges, np.array(output.epsilon_static))

    def pinned_to(self, cell: Atoms) -> Self:
        return replace(
            self,
            static_maker=self._pinned(self.static_maker, cell),
            relax_maker=self._pinned(self._stages[-1], cell),
        )

    def for_supercell(self, cell: Atoms) -> Self:
        pinned = self._pinned(self.static_maker, cell, self.supercell_kpoint_density)
        return replace(self, static_maker=pinned)

    def for_atoms_of(self, elements: Iterable[str]) -> Self:
        """The input sets choose U by the anion, so a compound's atoms must be told its U."""
        symbols, maker = sorted(set(elements)), self._stages[-1]
        inputs = _inputs_for(maker, _sample_of(symbols))
        if not (incar := inputs.incar).get("LDAU"):
            return self
        hubbard = {
            tag: dict(zip(inputs.poscar.site_symbols, incar[tag], strict=True))
            for tag in ("LDAUU", "LDAUJ", "LDAUL")
        }
        return replace(
            self, relax_maker=with_inputs(maker, user_incar_settings=_user_tags(maker) | hubbard)
        )

    def continuing(self, prev_dir: str) -> Self:
        here = Path(prev_dir)  # or atomate2's host:folder
        return replace(self, prev_dir=str(here.resolve() if here.is_dir() else prev_dir))

    @property
    def functional_name(self) -> str | None:
        names = {
            _functional(maker, incar)
            for maker, incar in zip(self._makers[-2:], self._samples[-2:], strict=True)
        }
        return names.pop() if len(names) == 1 else None

    @property
    def label(self) -> str:
        return f"vasp {self.functional_name or type(self.relax_maker).__name__}"

    def identity(self) -> dict[str, Any]:
        makers = []
        for maker, incar in zip(self._makers, self._samples, strict=True):
            settings = deciding_settings(maker)
            inputs = settings["input_set_generator"]
            inputs["user_incar_settings"] = _without_parallel(inputs["user_incar_settings"])
            job = maker.run_vasp_kwargs.get("vasp_job_kwargs") or {}
            # The sample shows what the input set's class adds to its fields.
            extras = {"sample": _without_parallel(incar), "override": job.get("settings_override")}
            makers.append(settings | extras)
        ours = {k: v for k, v in fields_of(self).items() if not k.endswith(("_maker", "_dir"))}
        return as_json({"name": self.name, "makers": makers, **ours})

    def as_dict(self) -> dict[str, Any]:
        return as_json(super().as_dict())

    def check_installed(self) -> None:
        from atomate2 import SETTINGS

        advice = "Set VASP_CMD in ~/.atomate2.yaml, or the engine's `command`"
        for maker in self._makers:
            require_program(maker.run_vasp_kwargs.get("vasp_cmd", SETTINGS.VASP_CMD), advice)
            if not maker.write_input_set_kwargs.get("potcar_spec"):
                _require_paw_sets(maker.input_set_generator.user_potcar_functional)
            workers, ours = _without_parallel(SETTINGS.VASP_INCAR_UPDATES), _user_tags(maker)
            if tags := [tag for tag, value in workers.items() if ours.get(tag) != value]:
                raise SetupError(
                    f"atomate2's VASP_INCAR_UPDATES sets {', '.join(sorted(tags))}, which would "
                    "change the results unrecorded. Give the same under the engine's `incar` or "
                    "the Maker's `user_incar_settings`, or remove it there"
                )

    @property
    def _stages(self) -> list[Any]:
        """The Makers of a DoubleRelaxMaker in turn, or the one Maker."""
        maker = self.relax_maker
        if hasattr(maker, "relax_maker2"):
            return [stage for stage in (maker.relax_maker1, maker.relax_maker2) if stage]
        return [maker]

    @property
    def _makers(self) -> list[Any]:
        return [*self._stages, self.static_maker]

    @cached_property
    def _samples(self) -> list[dict[str, Any]]:
        """Each Maker's INCAR for an oxide, which gets U if the input set gives any."""
        samples = []
        for maker in self._makers:
            try:
                with warnings.catch_warnings(action="ignore"):
                    samples.append(dict(_inputs_for(maker, _sample_of(["Ni", "O"])).incar))
            except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"{_no_engine(maker)}: it gives no INCAR ({error})") from None
        return samples

    def _pinned(self, maker: Any, cell: Atoms, density: float | None = None) -> Any:
        """The Maker with the k-points that it would give this cell, whatever cell it gets."""
        from pymatgen.io.vasp import Kpoints

        inputs, tags = maker.input_set_generator, _user_tags(maker)
        density = density or self.kpoint_density
        lengths = cell.cell.reciprocal().lengths()
        if self.kpoints and not inputs.user_kpoints_settings:
            kpoints = Kpoints.gamma_automatic(self.kpoints)
        elif density and not (inputs.user_kpoints_settings or tags.get("KSPACING")):
            kpoints = Kpoints.gamma_automatic(
                dft.symmetric_mesh(cell, dft.divisions(cell, density))
            )
        elif (kpoints := (inputs := _inputs_for(maker, cell)).kpoints) is None:
            incar = inputs.incar  # VASP's own rule, as below
            wanted = np.ceil(2 * np.pi * lengths / incar.get("KSPACING", 0.5))
            style = (
                Kpoints.gamma_automatic if incar.get("KGAMMA", 1) else Kpoints.monkhorst_automatic
            )
            kpoints = style(dft.symmetric_mesh(cell, wanted))
        elif kpoints.style == Kpoints.supported_modes.Automatic:
            wanted = np.maximum(1, kpoints.kpts[0][0] * lengths)
            kpoints = Kpoints.gamma_automatic(dft.symmetric_mesh(cell, wanted))
        # As a worker will get it, and without a comment that would tell equal meshes apart.
        kpoints = Kpoints.from_dict(kpoints.as_dict() | {"comment": "pinned"})
        tags["KSPACING"] = None
        return with_inputs(maker, user_kpoints_settings=kpoints, user_incar_settings=tags)

    def _relax(self, cell: Atoms, freedom: Freedom, convergence: Convergence) -> Evaluation:
        *earlier, maker = (self._pinned(stage, cell) for stage in self._stages)
        space, prev_dir = Coordinates(cell, freedom), self.prev_dir
        for rough in earlier:
            document = self._run(
                rough, cell, _relaxing(rough, cell, freedom, convergence), prev_dir
            )
            cell = _evaluation(cell, document, moved=True).atoms
            prev_dir = document.dir_name if maker.copy_vasp_kwargs else None
        inputs = maker.input_set_generator
        inherits = inputs.inherit_incar or inputs.auto_ismear or inputs.auto_ispin
        for run in range(MAX_RESTARTS):
            task = _relaxing(maker, cell, freedom, convergence, is_first=not run)
            found = _evaluation(cell, self._run(maker, cell, task, prev_dir), moved=True)
            strain = np.linalg.solve(cell.cell.array, found.atoms.cell.array) - np.eye(3)
            shortfall = convergence.shortfall(*space.free_parts(found))
            # Tags taken from another folder are no part of the id, so such a run is never the last.
            is_settled = np.abs(strain).max() < SETTLED_STRAIN and not (prev_dir and inherits)
            if shortfall is None and is_settled:
                return found
            cell, prev_dir = found.atoms, None
        problem = shortfall or "the cell is still changing"
        raise UnconvergedError(f"not converged after {MAX_RESTARTS} VASP runs: {problem}")

    def _run(
        self, maker: Any, cell: Atoms, task: dict[str, Any], prev_dir: str | None = None
    ) -> Any:
        from atomate2 import SETTINGS

        tags = _user_tags(maker)
        if self.magnetic == "maker":
            moments = dft.own_moments(cell)
        else:
            moments = dft.starting_moments(cell, self.magnetic, dft.OPEN_SHELLS)
            has_spin = moments.any() or (self.magnetic is None and "MAGMOM" in tags)
            tags.setdefault("ISPIN", 2 if has_spin else 1)
        workers = {k: v for k, v in SETTINGS.VASP_INCAR_UPDATES.items() if k.upper() in _PARALLEL}
        maker = replace(
            with_inputs(maker, user_incar_settings=workers | tags | task, **_SAME_CELL),
            write_input_set_kwargs=maker.write_input_set_kwargs | {"apply_incar_updates": False},
            run_vasp_kwargs=_running(maker.run_vasp_kwargs, is_relaxing=task["IBRION"] > 0),
            stop_children_kwargs={"handle_unsuccessful": False},
        )
        order = _by_element(cell)
        structure = as_structure(cell[order], moments[order])
        try:
            without_potcar = maker.write_input_set_kwargs.get("potcar_spec", False)
            maker.input_set_generator.get_input_set(structure, potcar_spec=without_potcar)
        except FileNotFoundError as error:
            problem = " ".join(str(error).split())
            raise SetupError(f"{problem}. See the engine's `potcars` and `potcar_set`") from None
        folder = new_folder("vasp", cell)
        try:
            return run_maker(maker, "VASP", folder, structure, prev_dir)
        except (FileNotFoundError, NotADirectoryError) as error:
            if prev_dir and not (folder / "INCAR").exists():
                raise SetupError(f"prev_dir {prev_dir} holds no VASP run: {error}") from None
            raise


def _no_engine(maker: Any) -> str:
    return f"{type(maker).__name__} is no plain static run or relaxation, so it is no engine"


def _user_tags(maker: Any) -> dict[str, Any]:
    if not hasattr(maker, "run_vasp_kwargs"):
        raise InputError(f"{_no_engine(maker)}. Give its StaticMaker or RelaxMaker")
    return {k.upper(): v for k, v in maker.input_set_generator.user_incar_settings.items()}


def _without_parallel(tags: dict[str, Any]) -> dict[str, Any]:
    return {tag.upper(): value for tag, value in tags.items() if tag.upper() not in _PARALLEL}


def _check_tags(tags: dict[str, Any], is_ours: bool) -> None:
    """A user's own Maker may have an ISIF or IBRION for other flows, which each task replaces."""
    spacing = tags.get("KSPACING")
    for is_wrong, problem in [
        (
            not isinstance(tags.get("MAGMOM") or {}, dict),
            "a MAGMOM list cannot follow the atoms into primitive cells and supercells. Give "
            "it by element, as in {Fe: 4}, or put each atom's moment in the structure's file",
        ),
        (is_ours and "ISIF" in tags, "each property chooses its own ISIF"),
        (is_ours and tags.get("IBRION", 2) not in (1, 2, 3), "IBRION must be 1, 2 or 3, to relax"),
        (
            spacing is not None and not (isinstance(spacing, int | float) and spacing >= 0.01),
            "KSPACING must be a number of at least 0.01",
        ),
    ]:
        if is_wrong:
            raise InputError(f"incar: {problem}")


def _sample_of(symbols: list[str]) -> Atoms:
    positions = [[2 * index, 0, 0] for index in range(len(symbols))]
    return Atoms(symbols, positions, cell=[2 * len(symbols), 3, 3], pbc=True)


def _inputs_for(maker: Any, cell: Atoms) -> Any:
    structure = as_structure(cell, np.zeros(len(cell)))
    changes = {"structure": structure, "user_incar_settings": _user_tags(maker), **_SAME_CELL}
    return replace(maker.input_set_generator, **changes)


def _functional(maker: Any, incar: dict[str, Any]) -> str | None:
    tags = _user_tags(maker)
    if any(incar.get(tag) or tags.get(tag) for tag in _ADDITIONS):
        return None
    if tags.get("LDAUU") and "LDAU" not in tags:  # for elements that the sample lacks
        return None
    of_paw_sets = "PE" if maker.input_set_generator.user_potcar_functional[:3] == "PBE" else ""
    return _FUNCTIONALS.get(str(incar.get("METAGGA") or incar.get("GGA") or of_paw_sets).upper())


def _relaxing(
    maker: Any, cell: Atoms, freedom: Freedom, convergence: Convergence, is_first: bool = True
) -> dict[str, Any]:
    """The tags of a relaxation. The user's go over ours where they too would relax."""
    # VASP holds the stress times the volume per atom to the same limit as the forces.
    stress = convergence.stress_tolerance / EV_PER_A3_TO_GPA * cell.get_volume() / len(cell)
    limit = convergence.force_tolerance
    limit = limit if freedom == "ions" else min(limit, stress)
    tags = _user_tags(maker)
    return {
        "IBRION": tags["IBRION"] if tags.get("IBRION") in (1, 2, 3) else 2,
        "NSW": tags.get("NSW") or convergence.max_steps,
        # Theirs may be too loose for our own test, so it holds for the first run alone.
        "EDIFFG": (is_first and tags.get("EDIFFG")) or -limit,
        "ISIF": _ISIF[freedom],
    }


def _running(given: dict[str, Any], is_relaxing: bool) -> dict[str, Any]:
    """The arguments of atomate2's run_vasp."""
    from atomate2 import SETTINGS

    if given.get("job_type") == "direct":  # a line for the shell, without custodian
        return given
    gamma = given.get("vasp_gamma_cmd", SETTINGS.VASP_GAMMA_CMD)
    # The Γ-only program stands in only where it was set up beside the usual command.
    has_gamma = "vasp_gamma_cmd" in given or ("vasp_cmd" not in given and gamma != "vasp_gam")
    # By default custodian notices only every 10 s that VASP has ended.
    polling = {"polling_time_step": 0.5, "monitor_freq": 600}
    return {k: v for k, v in given.items() if is_relaxing or k != "job_type"} | {
        "vasp_cmd": shlex.join(command_words(given.get("vasp_cmd", SETTINGS.VASP_CMD))),
        "vasp_gamma_cmd": shlex.join(command_words(gamma)),
        "vasp_job_kwargs": {"auto_gamma": has_gamma} | (given.get("vasp_job_kwargs") or {}),
        "custodian_kwargs": polling | (given.get("custodian_kwargs") or {}),
    }


def _require_paw_sets(wanted: str) -> None:
    from pymatgen.core import SETTINGS
    from pymatgen.io.vasp import PotcarSingle

    if not (root := SETTINGS.get("PMG_VASP_PSP_DIR")):
        raise SetupError("VASP's PAW sets are not set up. Set PMG_VASP_PSP_DIR for pymatgen")
    folders = PotcarSingle.functional_dir | SETTINGS.get("PMG_VASP_PSP_SUB_DIRS", {})
    found = [name for name in folders if Path(root, folders[name]).expanduser().is_dir()]
    if wanted not in found:
        usual = " or ".join(name for name in get_args(PotcarSet) if name in found)
        choice = f". Set a Maker's `user_potcar_functional`, or `potcar_set` to {usual}"
        raise SetupError(f"{root} has no folder {folders.get(wanted, wanted)}{usual and choice}")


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
