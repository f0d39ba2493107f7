"""The potential as an ASE calculator, for optimizers and atomate2's force-field Makers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes
from ase.stress import full_3x3_to_voigt_6_stress

from thermaflow.engines.sevennet.potential import Potential, load_potential
from thermaflow.engines.weights import EMBEDDED


class PotentialCalculator(Calculator):
    """Gives ASE the energy, forces and stress of one cell at a time."""

    implemented_properties = ["energy", "free_energy", "forces", "stress"]  # noqa: RUF012

    def __init__(self, potential: Potential) -> None:
        super().__init__()
        self.potential = potential

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        assert self.atoms is not None
        (found,) = self.potential.evaluate([self.atoms])
        self.results = {
            "energy": found.energy,
            "free_energy": found.energy,
            "forces": found.forces,
            "stress": full_3x3_to_voigt_6_stress(found.stress),
        }


def sevennet_calculator(
    model: str = EMBEDDED, functional: str | None = None
) -> PotentialCalculator:
    """An ASE calculator, one per model and process. Makers name it in `calculator_meta`.

    model, functional: as for `load_potential`.
    """
    return _calculator(load_potential(model, functional))


_calculator = lru_cache(maxsize=8)(PotentialCalculator)
