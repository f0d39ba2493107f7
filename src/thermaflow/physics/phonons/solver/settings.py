"""What the user may choose about the solver."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from thermaflow.physics.phonons.masses import IsotopeSetting
from thermaflow.settings import check_fields

MOST_MESH_POINTS = 20_000_000


def _usable_mesh(mesh: Any) -> Any:
    if len(mesh) not in (1, 3):
        raise ValueError("give one positive whole number or three")
    if max(mesh) < 3:
        raise ValueError("it has no moving phonons; it needs at least 3 divisions")
    if math.prod(mesh * (3 // len(mesh))) > MOST_MESH_POINTS:
        raise ValueError(f"it has over {MOST_MESH_POINTS:,} points, the limit")
    return mesh[0] if len(mesh) == 1 else mesh


ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, Real) else value)
Divisions = Annotated[tuple[PositiveInt, ...], ONE_OR_MORE, AfterValidator(_usable_mesh)]
Temperatures = Annotated[tuple[PositiveFloat, ...], Field(min_length=1), ONE_OR_MORE]


@dataclass(frozen=True)
class SolverSettings:
    """Settings of `solve_conductivity`.

    mesh: divisions of the reciprocal vectors of the given cell, centred on Γ. N means N×N×N
        whatever the cell's shape; None picks a mesh and extrapolates from it to an endless one.
    temperatures: in K.
    solver: "iterative" solves the Boltzmann equation; "rta" stops at single-mode relaxation.
    smearing: standard deviation of one Gaussian in THz; None fits each process its own width.
    isotopes: natural, none, or by element, as {"Si": 2e-4} (a mass variance) or
        {"Si": {28: 0.5, 30: 0.5}} (fractions, which also set the mass). The rest stay natural.
    boundary_length: in µm; adds the rate |v|/L.
    tolerance: relative sampling error allowed in κ; 0 sums every triplet. At most 0.05 is used.
    seed: of the sample.
    convention: "tdep" reproduces that program on a given mesh, with its wider delta functions
        and its stronger isotope scattering. "standard" is the more accurate.
    four_phonon: None adds that scattering whenever the constants have a fourth order; True
        demands it. It is always sampled, to a tolerance of 0.002 at the finest.
    """

    mesh: Divisions | None = None
    temperatures: Temperatures = (300.0, 500.0, 700.0)
    solver: Literal["iterative", "rta"] = "iterative"
    smearing: PositiveFloat | None = None
    isotopes: IsotopeSetting = True
    boundary_length: PositiveFloat | None = None
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.01
    seed: Annotated[int, Field(ge=0)] = 0
    convention: Literal["standard", "tdep"] = "standard"
    four_phonon: bool | None = None

    def __post_init__(self) -> None:
        check_fields(self)
