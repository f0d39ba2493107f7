"""Roughly how many core-seconds each step of a material takes."""

import dataclasses
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from thermaflow.material import Material, host_atoms
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.properties.conductivity import MESH_DENSITIES
from thermaflow.properties.thermal import ThermalPropertyMaker
from thermaflow.records import Evaluation
from thermaflow.workflow.campaign import Campaign

JOB_SECONDS = 0.01
ATOM_SECONDS = 3e-4  # of a force call, where none can be timed
# An anharmonic crystal needs many times the configurations of a stiff one, which only a trial
# in a small supercell can tell. Trials stop after this long, and then their mean counts.
TRIAL_SECONDS = 10.0
TRIAL = {"supercell": 64, "configurations": 8, "max_configurations": 200, "error_target": None}
TRIAL |= {"fourth_order": False, "for_transport": False}
SUMS_SECONDS = {"phonons": 0.02, "thermal_expansion": 0.005}  # for each atom and temperature
ALLOY_SECONDS = {"force_constants": 0.04, "conductivity": 0.13, "phonons": 0.1}  # for each atom
SUPERCELL_CALLS = {"relaxation": 35, "bulk_modulus": 15, "elasticity": 80}
TRIAL_ATOMS = 10  # in the largest primitive cell that gets one


class Size(NamedTuple):
    atoms: int  # in the primitive cell
    operations: int  # of its point group


TYPICAL_CRYSTAL = Size(6, 12)  # for a formula, whose structure is not known yet


def _supercell_atoms(settings: SamplingSettings, size: Size) -> float:
    given = np.array(settings.supercell)
    if given.ndim == 0:
        return 0.92 * float(given)
    return size.atoms * float(np.linalg.det(given) if given.ndim == 2 else given.prod())


class Costs:
    """Force calls are timed here for a potential, and assumed for DFT."""

    def __init__(self, campaign: Campaign) -> None:
        self.engine, self.materials = campaign.engine, campaign.materials
        self.convergence = campaign.makers[0].convergence
        heated = [each for each in campaign.makers if isinstance(each, ThermalPropertyMaker)]
        # Properties with equal settings share one step of force constants.
        self.samplings = {each.kind: each.forces().sampling_settings() for each in heated}
        self.settings = {each.kind: each.settings() for each in heated}
        self.cells: dict[str, tuple[Atoms, Size]] = {}
        self.surprises: dict[str, float] = {}  # each trial's estimate over the usual one
        self.trial_seconds = 0.0

    def __call__(self, kind: str, material: Material, asked_by: str = "conductivity") -> float:
        """`asked_by` is the property whose settings a step of force constants has."""
        cell, size = self._cell(material) if material.structure else (None, TYPICAL_CRYSTAL)
        if material.is_alloy:  # its cells have jobs of their own
            own = ALLOY_SECONDS.get(kind, 0) * size.atoms
            return JOB_SECONDS + own + (0.4 * self._solving(size) if kind == "conductivity" else 0)
        if material.structure and material.structure.get("quasirandom"):
            return JOB_SECONDS + SUPERCELL_CALLS.get(kind, 0) * self._call(max(64, 4 * size.atoms))
        if kind == "point_defect":
            return (12 + 300 / size.operations**0.8) * self._call(128)
        if kind == "force_constants":
            sampling = self.samplings[asked_by]
            usual = self._sampling(sampling, size)
            if sampling.error_target is None:  # the number of configurations is fixed
                return usual
            return usual * self._surprise(material, cell, size, sampling, usual)
        if kind == "conductivity":
            return self._solving(size)
        if kind in SUMS_SECONDS:
            return SUMS_SECONDS[kind] * (size.atoms + 2) * len(self.settings[kind]["temperatures"])
        # A relaxation takes longer the more coordinates symmetry leaves free.
        steps = 4 + 12 * (size.atoms / size.operations) ** 0.7
        calls, atoms = {
            "isolated_atom": (2, 4),
            "cohesive_energy": (0, 1),
            "bulk_modulus": (2 * steps - 6, size.atoms),
            "elasticity": (8 * steps - 30, size.atoms),
            "estimates": (2, 250 + 8 * size.atoms),
            "screening": (500, 12),
        }.get(kind, (steps, size.atoms))
        return JOB_SECONDS + calls * self._call(atoms)

    def _cell(self, material: Material) -> tuple[Atoms, Size]:
        if material.structure_key not in self.cells:
            cell = standard_primitive(host_atoms(material.found), 0.01)
            size = Size(len(cell), len(find_symmetry(cell).rotations))
            self.cells[material.structure_key] = cell, size
        return self.cells[material.structure_key]

    def _sampling(
        self,
        settings: SamplingSettings,
        size: Size,
        anharmonicity: float = 0.25,
        rate: float | None = None,
    ) -> float:
        """`rate` is a force call's seconds for each atom, where a trial has timed it."""
        atoms = _supercell_atoms(settings, size)
        # Lower symmetry leaves more constants to fit, and anharmonicity adds noise to them.
        count = max(
            settings.configurations,
            (200 if settings.fourth_order else 55) * size.atoms / size.operations,
        )
        if target := settings.error_target:
            count = max(count, 360 * anharmonicity**2 * (0.08 / target) ** 2 * 184 / atoms)
        count = min(count + 4, settings.max_configurations)
        fitting = (0.6 + 5 * size.atoms / size.operations) * (1 + count / 80)
        fitting *= (2.2 if settings.fourth_order else 1) * (1 if settings.for_transport else 0.5)
        return fitting * atoms / 184 + count * (atoms * rate if rate else self._call(atoms))

    def _solving(self, size: Size) -> float:
        solver, sampling = self.settings["conductivity"], self.samplings["conductivity"]
        share = MESH_DENSITIES.get(solver["preset"], 1.0)  # of the default mesh's points
        if mesh := solver["mesh"]:
            share = np.broadcast_to(mesh, 3).prod() / (35**3 * (3 / max(size.atoms, 2)) ** 1.5)
        seconds = (1.5 + size.atoms**2 / 30) * (0.7 + 0.1 * len(solver["temperatures"]))
        has_four = sampling.fourth_order and solver["four_phonon"] is not False
        return 0.2 + float(share) * seconds * (1.2 if has_four else 1)

    def _surprise(
        self,
        material: Material,
        cell: Atoms | None,
        size: Size,
        sampling: SamplingSettings,
        usual: float,
    ) -> float:
        key = material.name if cell is None else material.structure_key
        can_try = self.engine.fidelity == "potential" and size.atoms <= TRIAL_ATOMS
        if can_try and cell and key not in self.surprises and self.trial_seconds < TRIAL_SECONDS:
            started, self.surprises[key] = time.process_time(), 1.0
            with suppress(Exception):  # the run itself will report it, against the material
                self.surprises[key] = self._trial(cell, size, sampling) / usual
            # The first may have had to compile.
            self.trial_seconds += min(time.process_time() - started, TRIAL_SECONDS / 2)
        return self.surprises.get(key) or statistics.fmean(self.surprises.values() or [1])

    def _trial(self, cell: Atoms, size: Size, sampling: SamplingSettings) -> float:
        from thermaflow.physics.tdep.loop import sample_force_constants

        rates = []

        def evaluate(cells: Sequence[Atoms]) -> list[Evaluation]:
            started, found = time.process_time(), self.engine.evaluate(cells)
            rates.append((time.process_time() - started) / sum(map(len, cells)))
            return found

        [relaxed] = self.engine.relax([cell], "cell", self.convergence)
        changes: dict[str, Any] = TRIAL | {"cutoffs": None}
        settings = dataclasses.replace(sampling, **changes)
        found = sample_force_constants(relaxed.atoms, None, settings, evaluate)
        return self._sampling(sampling, size, max(found.anharmonicity), statistics.median(rates))

    def _call(self, atoms: float) -> float:
        is_dft = self.engine.fidelity == "dft"
        return 2.0 * atoms**1.7 if is_dft else self._atom_seconds * (atoms + 2)

    @cached_property
    def _atom_seconds(self) -> float:
        with suppress(Exception):  # no structure is known yet, or the run will report it
            cell = host_atoms(next(each for each in self.materials if each.structure).found)
            cell = cell.repeat(2) if len(cell) < 16 else cell
            self.engine.evaluate([cell])  # loads the engine
            cell.rattle(0.01, seed=0)
            started = time.process_time()
            self.engine.evaluate([cell])
            return (time.process_time() - started) / len(cell)
        return ATOM_SECONDS
