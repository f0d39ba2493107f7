"""The bulk modulus from strain and pressure: B = −V₀ ΔP/ΔV (Seko et al., Eq. 17)."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from thermaflow.documents import Document, Values, quantity
from thermaflow.errors import UnstableError
from thermaflow.helptext import with_fields
from thermaflow.physics.elasticity import relax_both_ways, strained
from thermaflow.properties.base import Context, Result
from thermaflow.properties.relaxation import RelaxedPropertyMaker, relaxed_atoms
from thermaflow.units import EV_PER_A3_TO_GPA

WIDER = 3


class BulkModulus(Values):
    bulk_modulus: float = quantity("GPa", "Reuss modulus, from strain and pressure", "B (GPa)")


class BulkModulusDocument(Document[BulkModulus]):
    """Its `details` hold the volumes and pressures."""


@with_fields()
@dataclass(kw_only=True)
class BulkModulusMaker(RelaxedPropertyMaker):
    """The bulk modulus in GPa. Atoms and shape relax at each volume, so it is the Reuss modulus."""

    name: str = "bulk modulus"
    # the step, as a fraction of the volume
    volume_strain: Annotated[float, Field(gt=0, le=0.2)] = 0.04
    # "forward" is the paper's form, which is too low by about 2.7 times the strain
    difference: Literal["central", "forward"] = "central"

    kind: ClassVar[str] = "bulk_modulus"
    document: ClassVar[type[Document]] = BulkModulusDocument

    def compute(self, context: Context) -> Result:
        atoms = relaxed_atoms(context)
        calculations = context.calculations.pinned_to(atoms)
        relax = partial(calculations.relax, freedom="shape", convergence=self.convergence)
        # In a very soft solid, a ripple of the energy surface can outweigh a small strain.
        for strain in (self.volume_strain, WIDER * self.volume_strain):
            grow, shrink = (
                ((1 + change) ** (1 / 3) - 1) * np.eye(3) for change in (strain, -strain)
            )
            if self.difference == "central":
                [smaller], [larger] = relax_both_ways(atoms, [shrink], [grow], relax)
            else:
                smaller, larger = relax([atoms, strained(atoms, grow)])
            volumes = [found.atoms.get_volume() for found in (smaller, larger)]
            pressures = [
                -np.trace(each.stress) / 3 * EV_PER_A3_TO_GPA for each in (smaller, larger)
            ]
            modulus = (
                -atoms.get_volume() * (pressures[1] - pressures[0]) / (volumes[1] - volumes[0])
            )
            details = {"volume_strain": strain, "volumes": volumes, "pressures": pressures}
            if modulus > 0:
                return Result(BulkModulus(bulk_modulus=modulus), details)
        raise UnstableError("the pressure does not rise when the cell is compressed", details)
