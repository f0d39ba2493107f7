"""Roughly how many core-seconds each step of a material takes."""

import dataclasses
import math
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from thermaflow.material import Material, to_atoms
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.records import Evaluation
from thermaflow.workflow.campaign import Campaign

JOB_SECONDS = 0.01
ATOM_SECONDS = 3e-4  # of a force call, where none can be timed
# An anharmonic crystal needs thirty times the configurations of a stiff one, which only a trial
# in a small supercell can tell. Trials stop after this long, and then their mean counts.
TRIAL_SECONDS = 10.0
TRIAL = {"supercell": 64, "configurations": 12, "max_configurations": 80, "error_target": None}
TRIAL_ATOMS = 10  # in the largest primitive cell that gets one


class Size(NamedTuple):
    atoms: int  # in the primitive cell
    operations: int  # of its point group


TYPICAL_CRYSTAL = Size(6, 12)  # for a formula, whose structure is not known yet


class Costs:
    """Force calls are timed here for a potential, and assumed for DFT."""

    def __init__(self, campaign: Campaign) -> None:
        self.engine, self.materials = campaign.engine, campaign.materials
        heat = [each.settings() for each in campaign.makers if each.kind == "conductivity"]
        self.solver = heat[0] if heat else {}
        self.sampling = SamplingSettings(**self.solver.get("sampling", {}))
        self.cells: dict[str, tuple[Atoms, Size]] = {}
        self.surprises: dict[str, float] = {}  # each trial's estimate over the usual one
        self.trial_seconds = 0.0

    def __call__(self, kind: str, material: Material) -> float:
        cell, size = self._cell(material) if material.structure else (None, TYPICAL_CRYSTAL)
        if kind == "force_constants":
            usual = self._sampling(size, 20 + 60 * size.atoms / size.operations)
            return usual * self._surprise(material, cell, size, usual)
        if kind == "conductivity":
            return self._solving(size)
        # A relaxation takes longer the more coordinates symmetry leaves free.
        steps = 4 + 12 * (size.atoms / size.operations) ** 0.7
        calls, atoms = {
            "isolated_atom": (2, 4),
            "cohesive_energy": (0, 1),
            "bulk_modulus": (2 * steps - 6, size.atoms),
            "elasticity": (8 * steps - 30, size.atoms),
            "screening": (500, 12),
        }.get(kind, (steps, size.atoms))
        return JOB_SECONDS + calls * self._call(atoms)

    def _cell(self, material: Material) -> tuple[Atoms, Size]:
        if material.structure_key not in self.cells:
            cell = standard_primitive(to_atoms(material.found), 0.01)
            size = Size(len(cell), len(find_symmetry(cell).rotations))
            self.cells[material.structure_key] = cell, size
        return self.cells[material.structure_key]

    def _supercell_atoms(self, size: Size) -> float:
        given = np.array(self.sampling.supercell)
        if given.ndim == 0:
            return 0.92 * float(given)
        return size.atoms * float(np.linalg.det(given) if given.ndim == 2 else given.prod())

    def _sampling(self, size: Size, needed: float, atom_seconds: float | None = None) -> float:
        settings, atoms = self.sampling, self._supercell_atoms(size)
        count = max(settings.configurations, needed if settings.error_target else 0)
        count = min(count + 4, settings.max_configurations)
        fitting = (0.6 + 5 * size.atoms / size.operations) * (1 + count / 80)
        return fitting + count * (atoms * atom_seconds if atom_seconds else self._call(atoms))

    def _solving(self, size: Size) -> float:
        share = 1.0  # of the default mesh's points
        if mesh := self.solver["mesh"]:
            share = np.broadcast_to(mesh, 3).prod() / (35**3 * (3 / max(size.atoms, 2)) ** 1.5)
        seconds = (2.2 + size.atoms**2 / 30) * (0.7 + 0.1 * len(self.solver["temperatures"]))
        return 0.2 + float(share) * seconds

    def _surprise(self, material: Material, cell: Atoms | None, size: Size, usual: float) -> float:
        key = material.name if cell is None else material.structure_key
        can_try = self.engine.fidelity == "potential" and size.atoms <= TRIAL_ATOMS
        if can_try and cell and key not in self.surprises and self.trial_seconds < TRIAL_SECONDS:
            started, self.surprises[key] = time.process_time(), 1.0
            with suppress(Exception):  # the run itself will report it, against the material
                self.surprises[key] = self._trial(cell, size) / usual
            # The first may have had to compile.
            self.trial_seconds += min(time.process_time() - started, TRIAL_SECONDS / 2)
        return self.surprises.get(key) or statistics.fmean(self.surprises.values() or [1])

    def _trial(self, cell: Atoms, size: Size) -> float:
        from thermaflow.physics.tdep.loop import sample_force_constants

        rates = []

        def evaluate(cells: Sequence[Atoms]) -> list[Evaluation]:
            started, found = time.process_time(), self.engine.evaluate(cells)
            rates.append((time.process_time() - started) / sum(map(len, cells)))
            return found

        [relaxed] = self.engine.relax([cell], "cell", Convergence())
        changes: dict[str, Any] = TRIAL | {"cutoffs": None}
        settings = dataclasses.replace(self.sampling, **changes)
        found = sample_force_constants(relaxed.atoms, None, settings, evaluate)
        # The error falls a little more slowly than the root of the number of forces.
        growth = 1.2 * (max(found.errors) / (self.sampling.error_target or math.inf)) ** 2.3
        forces = growth * sum(each.forces.size for each in found.force_sets) / 3
        return self._sampling(size, forces / self._supercell_atoms(size), statistics.median(rates))

    def _call(self, atoms: float) -> float:
        is_dft = self.engine.fidelity == "dft"
        return 2.0 * atoms**1.7 if is_dft else self._atom_seconds * (atoms + 2)

    @cached_property
    def _atom_seconds(self) -> float:
        with suppress(Exception):  # no structure is known yet, or the run will report it
            cell = to_atoms(next(each for each in self.materials if each.structure).found)
            cell = cell.repeat(2) if len(cell) < 16 else cell
            self.engine.evaluate([cell])  # loads the engine
            cell.rattle(0.01, seed=0)
            started = time.process_time()
            self.engine.evaluate([cell])
            return (time.process_time() - started) / len(cell)
        return ATOM_SECONDS
