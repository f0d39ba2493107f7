"""GPAW set up for the small displaced cells of anchoring, at about a minute each."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.data import atomic_numbers, covalent_radii
from pydantic import Field

from thermaflow.engines.dft import Density
from thermaflow.engines.gpaw import GpawEngine
from thermaflow.helptext import with_fields
from thermaflow.physics.anchoring.kpoints import even_kpoints
from thermaflow.physics.symmetry import find_symmetry
from thermaflow.records import Evaluation

_CONVERGENCE = {"density": 1e-3, "energy": 1e-3, "eigenstates": 1e-4}  # 1 meV/Å in the forces
_HARD_ELEMENTS = frozenset(["H", "C", "N", "O", "F"])
_HARD_CUTOFF = 550.0  # eV
_CONVERGED_CUTOFF = 900.0  # eV
_TYPICAL_VOLUME = 14.0  # Å³ per atom; a denser crystal gets more k-points


@with_fields()
@dataclass(frozen=True)
class QuickGpawEngine(GpawEngine):
    """Forces converge at a far lower cutoff than the pressure, whose error is a sum over atoms.

    So each element's share is measured once, in a one-atom crystal, and taken off. Energies are
    not corrected, which is why this engine serves anchoring alone.
    """

    functional: Literal["PBE", "PBEsol"] = "PBEsol"
    cutoff: Annotated[float, Field(ge=100, le=3000)] = 350.0
    kpoint_density: Density = 192.0

    name: ClassVar[str] = "gpaw-quick"

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        evaluations = []
        for cell in cells:
            cutoff = self.cutoff
            if _HARD_ELEMENTS.intersection(cell.symbols):
                cutoff = max(cutoff, _HARD_CUTOFF)
            engine = dataclasses.replace(self, cutoff=cutoff)
            [found] = GpawEngine.calculate(engine, [cell])
            stress = found.stress + engine.missing_stress(cell)
            evaluations.append(dataclasses.replace(found, stress=stress))
        return evaluations

    def missing_stress(self, cell: Atoms) -> np.ndarray:
        """What a converged cutoff would add to the stress, (3, 3), eV/Å³."""
        if self.cutoff >= _CONVERGED_CUTOFF:
            return np.zeros((3, 3))
        setups = self.parameters.get("setups") or {}
        virial = sum(
            _missing_virial(
                element,
                self.functional,
                self.cutoff,
                setups if isinstance(setups, str) else setups.get(element, "paw"),
            )
            for element in cell.symbols
        )
        return np.eye(3) * virial / cell.get_volume()

    def _crystal_parameters(self, cell: Atoms) -> dict[str, Any]:
        chosen: dict[str, Any] = {"convergence": _CONVERGENCE, "maxiter": 100}
        if find_symmetry(cell).number > 2:  # symmetry then makes a regular mesh the cheaper one
            mesh = dataclasses.replace(self, kpoint_density=3 * self.kpoint_density).mesh(cell)
            chosen["kpts"] = {"size": mesh, "gamma": True}
        elif self.kpoints is None:
            atoms = min(len(cell), cell.get_volume() / _TYPICAL_VOLUME)
            points = even_kpoints(cell, round(self.kpoint_density / atoms))
            chosen |= {"kpts": points.tolist(), "symmetry": {"point_group": False}}
        return super()._crystal_parameters(cell) | chosen | self.parameters


@cache
def _missing_virial(element: str, functional: Any, cutoff: float, setup: str) -> float:
    """Volume times the stress that the cutoff leaves out, for one atom, eV."""
    volume = max(18.0, (1.8 * covalent_radii[atomic_numbers[element]]) ** 3 / 2**0.5)
    crystal = bulk(element, "fcc", a=(4 * volume) ** (1 / 3))
    crystal.set_initial_magnetic_moments(None)
    rough, converged = (
        GpawEngine(
            functional=functional,
            cutoff=each,
            kpoints=(5, 5, 5),
            smearing=0.2,
            magnetic=False,
            parameters={"convergence": _CONVERGENCE, "setups": setup},
        ).evaluate([crystal])[0]
        for each in (cutoff, _CONVERGED_CUTOFF)
    )
    return float(np.trace(converged.stress - rough.stress) / 3 * volume)
