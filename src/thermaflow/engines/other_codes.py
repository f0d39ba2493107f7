"""FHI-aims, ABINIT and CP2K, through atomate2's Makers: single cells under our own optimiser."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from ase import Atoms
from ase.units import Bohr, GPa, Hartree
from monty.io import zopen

from thermaflow.engines.dft import MeshEngine, own_moments
from thermaflow.engines.makers import as_structure, deciding_settings, run_maker, with_inputs
from thermaflow.engines.program import new_folder, require_program
from thermaflow.errors import CalculationError, SetupError
from thermaflow.records import Evaluation

_SAME_PLACE = 1e-4  # Å


@dataclass(frozen=True)
class CodeEngine(MeshEngine):
    """`maker` is a static or relaxation Maker. Each code says how it is made static, and pinned."""

    maker: Any

    packages: ClassVar[tuple[str, ...]] = ("atomate2", "pymatgen")
    knows_free_atoms: ClassVar[bool] = False  # each code has its own way to fix an atom's spin
    user_settings: ClassVar[str]  # the input set's field that goes over all else
    static: ClassVar[dict[str, Any]]  # what makes a run give the forces and stress of one cell

    def units(self, folder: Path) -> tuple[float, float]:
        """The document's forces in eV/Å, and its stress in eV/Å³, positive under tension."""
        raise NotImplementedError

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        return [self._calculate(cell) for cell in cells]

    def _calculate(self, cell: Atoms) -> Evaluation:
        maker = self._with(self.static).maker
        if hasattr(maker.input_set_generator, "sort_structure"):
            maker = with_inputs(maker, sort_structure=False)
        if hasattr(maker, "store_output_data"):
            unstopped = {"handle_unsuccessful": False}
            maker = replace(maker, store_output_data=True, stop_children_kwargs=unstopped)
        folder = new_folder(self.name, cell)
        output = run_maker(maker, self.name, folder, _structure(cell)).output
        if output.forces is None or output.stress is None or not len(output.forces):
            raise SetupError(f"atomate2 read no forces or no stress from the run in {folder}")
        if not _is_same(cell, output.structure):
            raise CalculationError(f"{type(maker).__name__} changed the cell; see {folder}")
        force, stress = self.units(folder)
        forces, stresses = force * np.array(output.forces), stress * np.array(output.stress)
        return Evaluation(cell, float(output.energy), forces, stresses)

    def _with(self, settings: dict[str, Any]) -> Self:
        merged = getattr(self.maker.input_set_generator, self.user_settings) | settings
        return replace(self, maker=with_inputs(self.maker, **{self.user_settings: merged}))

    def check_installed(self) -> None:
        from atomate2 import SETTINGS

        setting = f"{self.name.upper()}_CMD"
        running = getattr(self.maker, f"run_{self.name}_kwargs")
        command = running.get(f"{self.name}_cmd") or getattr(SETTINGS, setting)
        if not set(";&|").intersection(command):  # FHI-aims may be given a line for the shell
            require_program(command, f"Set {setting} in ~/.atomate2.yaml")

    @property
    def label(self) -> str:
        return f"{self.name} {type(self.maker).__name__}"

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, **deciding_settings(self.maker)}


@dataclass(frozen=True)
class AimsEngine(CodeEngine):
    name: ClassVar[str] = "aims"
    user_settings: ClassVar[str] = "user_params"
    static: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(["relax_geometry", "relax_unit_cell"], "none"),
        **dict.fromkeys(["compute_forces", "compute_analytical_stress"], True),
    }

    def units(self, folder: Path) -> tuple[float, float]:
        return 1, GPa / 10  # pymatgen's AimsOutput gives kbar, and keeps the sign

    def pinned_to(self, cell: Atoms) -> Self:
        inputs = self.maker.input_set_generator
        if "k_grid" in inputs.user_params:
            return self
        given = {"density": 5.0, "even": True} | inputs.user_kpoints_settings
        mesh = inputs.d2k(_structure(cell), given["density"], given["even"])
        return self._with({"k_grid": list(mesh)})


@dataclass(frozen=True)
class AbinitEngine(CodeEngine):
    name: ClassVar[str] = "abinit"
    user_settings: ClassVar[str] = "user_abinit_settings"
    static: ClassVar[dict[str, Any]] = {"ionmov": 0, "optcell": 0, "ntime": 0}

    def units(self, folder: Path) -> tuple[float, float]:
        return 1, GPa  # as abipy reads them

    def pinned_to(self, cell: Atoms) -> Self:
        written = self.maker.input_set_generator.get_input_set(_structure(cell)).abinit_input
        names = [name for name in ("ngkpt", "nshiftk", "shiftk") if name in written]
        return self._with({name: np.array(written[name]).tolist() for name in names})


@dataclass(frozen=True)
class Cp2kEngine(CodeEngine):
    name: ClassVar[str] = "cp2k"
    user_settings: ClassVar[str] = "user_input_settings"
    static: ClassVar[dict[str, Any]] = {"run_type": "ENERGY_FORCE", "print_forces": True}

    def units(self, folder: Path) -> tuple[float, float]:
        """pymatgen converts the energy alone. CP2K's stress is positive under compression."""
        for file in folder.glob("cp2k.out*"):
            with zopen(file, "rt", encoding="utf-8", errors="replace") as text:
                if unit := re.search(r"STRESS\|.*stress tensor \[(GPa|bar)\]", str(text.read())):
                    return Hartree / Bohr, -GPa * {"GPa": 1, "bar": 1e-4}[unit[1]]
        raise SetupError(f"cp2k.out in {folder} gives its stress neither in GPa nor in bar")

    def pinned_to(self, cell: Atoms) -> Self:
        inputs = self.maker.input_set_generator
        kpoints = inputs.get_input_set(_structure(cell), optional_files=False).cp2k_input.kpoints
        if kpoints is None:
            return self
        return replace(self, maker=with_inputs(self.maker, user_kpoints_settings=kpoints))


CODES = {engine.name: engine for engine in (AimsEngine, AbinitEngine, Cp2kEngine)}


def _structure(cell: Atoms) -> Any:
    return as_structure(cell, own_moments(cell))


def _is_same(cell: Atoms, structure: Any) -> bool:
    if list(structure.atomic_numbers) != cell.numbers.tolist():
        return False
    moves = structure.frac_coords - cell.get_scaled_positions()
    changes = np.vstack([(moves - moves.round()) @ cell.cell, structure.lattice.matrix - cell.cell])
    return bool(np.abs(changes).max() < _SAME_PLACE)
