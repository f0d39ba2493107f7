"""What the user may choose about the solver."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from thermaflow.helptext import with_fields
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


@with_fields()
@dataclass(frozen=True)
class SolverSettings:
    """Settings of `solve_conductivity`."""

    # divisions of the reciprocal vectors of the given cell, centred on Γ. N means N×N×N whatever
    # the cell's shape; None picks a mesh and extrapolates from it to an infinite one
    mesh: Divisions | None = None
    temperatures: Temperatures = (300.0, 500.0, 700.0)  # in K
    # "iterative" solves the Boltzmann equation; "rta" is the relaxation-time approximation
    solver: Literal["iterative", "rta"] = "iterative"
    # the standard deviation of one Gaussian, in THz; None fits each process its own width
    smearing: PositiveFloat | None = None
    # natural, none, or by element, as {"Si": 2e-4} (a mass variance) or {"Si": {28: 0.5, 30: 0.5}}
    # (fractions, which also set the mass). The rest stay natural
    isotopes: IsotopeSetting = True
    boundary_length: PositiveFloat | None = None  # L in µm, which adds the rate |v|/L
    # the relative sampling error allowed in κ; 0 sums every triplet. At most 0.05 is used
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 0.01
    seed: Annotated[int, Field(ge=0)] = 0  # of the sample
    # "tdep" reproduces that program on a given mesh, with its wider delta functions and its
    # stronger isotope scattering. "standard" is the more accurate
    convention: Literal["standard", "tdep"] = "standard"
    # None adds that scattering whenever the constants have a fourth order; True demands it. It is
    # always sampled, to a tolerance of 0.002 at the finest
    four_phonon: bool | None = None

    def __post_init__(self) -> None:
        check_fields(self)
