"""The relaxed-ion elastic tensor, with moduli, Debye temperature and Slack conductivity."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from ase import Atoms
from pydantic import Field

from thermaflow.documents import Document, Values, plain_of, quantity
from thermaflow.errors import CalculationError, UnstableError
from thermaflow.helptext import with_fields
from thermaflow.material import Material, mean_atoms
from thermaflow.physics.elasticity import (
    Moduli,
    debye_temperature,
    elastic_tensor,
    slack_conductivity,
    turned_tensor,
)
from thermaflow.properties.alloys import Cells
from thermaflow.properties.base import Context, Result
from thermaflow.properties.relaxation import RelaxedPropertyMaker, aligned, relaxed_atoms
from thermaflow.properties.steps import Step


class Elasticity(Values):
    bulk_modulus_hill: float = quantity(
        "GPa", "Hill average", "B_Hill (GPa)", title="Hill bulk modulus"
    )
    shear_modulus: float = quantity("GPa", "Hill average", "G (GPa)")
    young_modulus: float = quantity("GPa", "Hill average", title="Young's modulus")
    poisson_ratio: float = quantity("1", "From the Hill moduli")
    debye_temperature: float = quantity("K", "Anderson's, from the Hill moduli", "θ (K)")
    debye_temperature_voigt: float = quantity(
        "K", "Anderson's, from the Voigt moduli", title="Voigt Debye temperature"
    )
    gruneisen_belomestnykh: float = quantity(
        "1", "From Poisson's ratio", title="Grüneisen parameter"
    )
    kappa_slack: float = quantity(
        "W/(m K)",
        "By default at 300 K. Typically 55% from DFT, and it can misrank crystals",
        title="Slack's rough κ",
    )
    elastic_tensor: list[list[float]] = quantity("GPa", "Voigt notation, in the structure's axes")


class ElasticityDocument(Document[Elasticity]):
    """Its `details` hold the tensor, even if that is unstable."""


@with_fields()
@dataclass(kw_only=True)
class ElasticityMaker(RelaxedPropertyMaker):
    """The relaxed-ion elastic tensor in GPa, with its moduli and the Debye temperature.

    It takes central differences of the stress, for the strains that symmetry leaves independent.
    """

    name: str = "elasticity"
    strain: Annotated[float, Field(gt=0, le=0.1)] = 0.01  # the step, as a fraction
    slack_temperature: Annotated[float, Field(gt=0)] = 300.0  # that of `kappa_slack`, in K

    kind: ClassVar[str] = "elasticity"
    document: ClassVar[type[Document]] = ElasticityDocument

    def compute(self, context: Context) -> Result:
        atoms = relaxed_atoms(context)
        calculations = context.calculations.pinned_to(atoms)
        relax = partial(calculations.relax, freedom="ions", convergence=self.convergence)
        return self._result(atoms, elastic_tensor(atoms, self.strain, relax))

    def alloy_upstream(self, material: Material) -> dict[str, Step]:
        """An unstable parent's tensor still says how the alloy softens towards it."""
        return self.alloy_lattice(material) | Cells.of(material, self).steps(self, optional=True)

    def compute_alloy(self, context: Context) -> Result:
        tensor = np.zeros((6, 6))
        for name, weight in context.cells.weights.items():
            if (own := context.inputs[name].details.get("elastic_tensor")) is None:
                raise CalculationError(f"{name}: {context.inputs[name].reason}")
            tensor += weight * turned_tensor(np.array(own), aligned(context, name).rotation[None])
        atoms = mean_atoms(plain_of(context.inputs["relaxation"].structure))
        return self._result(atoms, turned_tensor(tensor, context.cells.alloy.symmetry.rotations))

    def _result(self, atoms: Atoms, tensor: np.ndarray) -> Result:
        details = {"elastic_tensor": tensor}
        if (softest := np.linalg.eigvalsh(tensor)[0]) <= 0:
            raise UnstableError(
                f"the elastic tensor has an eigenvalue of {softest:.3g} GPa", details
            )
        hill = Moduli.hill(tensor)
        return Result(
            Elasticity(
                bulk_modulus_hill=hill.bulk,
                shear_modulus=hill.shear,
                young_modulus=hill.young,
                poisson_ratio=hill.poisson_ratio,
                debye_temperature=debye_temperature(atoms, hill),
                debye_temperature_voigt=debye_temperature(atoms, Moduli.voigt(tensor)),
                gruneisen_belomestnykh=hill.gruneisen,
                kappa_slack=slack_conductivity(atoms, hill, self.slack_temperature),
                elastic_tensor=(tensor.round(6) + 0.0).tolist(),
            ),
            details,
        )
