"""The bulk modulus of a cell that is only scaled: Eq. 17 of Seko et al., read literally."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from thermaflow.documents import Document, Values, quantity
from thermaflow.errors import UnstableError
from thermaflow.helptext import with_fields
from thermaflow.physics.elasticity import strained
from thermaflow.properties.base import Context, Result
from thermaflow.properties.relaxation import RelaxedPropertyMaker, relaxed_atoms
from thermaflow.units import EV_PER_A3_TO_GPA


class ClampedModulus(Values):
    clamped_modulus: float = quantity("GPa", "With nothing relaxed", "B_clamped (GPa)")


class ClampedModulusDocument(Document[ClampedModulus]):
    """The modulus of the scaled cell."""


@with_fields()
@dataclass(kw_only=True)
class ClampedModulusMaker(RelaxedPropertyMaker):
    """The bulk modulus in GPa with nothing relaxed, which makes a molecular solid stiff.

    It is a predictor for repeating the paper's study, and no estimate of a measured modulus.
    """

    name: str = "clamped modulus"
    # the step, as a fraction of the volume
    volume_strain: Annotated[float, Field(gt=0, le=0.2)] = 0.01

    kind: ClassVar[str] = "clamped_modulus"
    document: ClassVar[type[Document]] = ClampedModulusDocument

    def compute(self, context: Context) -> Result:
        atoms = relaxed_atoms(context)
        larger = strained(atoms, ((1 + self.volume_strain) ** (1 / 3) - 1) * np.eye(3))
        before, after = context.calculations.pinned_to(atoms).evaluate([atoms, larger])
        modulus = np.trace(after.stress - before.stress) / 3 / self.volume_strain
        if modulus <= 0:
            raise UnstableError("the pressure does not fall when the cell is expanded")
        return Result(ClampedModulus(clamped_modulus=modulus * EV_PER_A3_TO_GPA))
