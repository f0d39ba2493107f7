"""How forces are sampled and fitted."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from thermaflow.errors import InputError
from thermaflow.helptext import with_fields
from thermaflow.physics.tdep.supercell import MAX_ATOMS
from thermaflow.settings import check_fields

_FIXED = {"temperature": 300.0, "self_consistent": False, "expansion": False, "fourth_order": False}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "quick": {"supercell": 100, "stations": 1, "configurations": 8, "error_target": None}
    | {"parameter_share": 0.4, "for_transport": False},
    # As in DFT databases: the constants of the lattice at rest.
    "three_phonon": _FIXED | {"displacement": 0.02, "error_target": 0.08},
    # Tranås, Løvvik, Tomic and Berland, Comput. Mater. Sci. 202, 110938.
    "paper": _FIXED
    | {
        "supercell": (3, 3, 3),
        "cutoffs": (7.0, 6.1),
        "configurations": 50,
        "mirror_pairs": False,
        "error_target": None,
    },
}


def _usable_supercell(supercell: Any) -> Any:
    size = np.linalg.det(supercell) if np.ndim(supercell) == 2 else np.prod(supercell, dtype=float)
    if size < 0.5:
        raise ValueError("give a number of atoms, three multiples or a right-handed 3×3 matrix")
    if size > MAX_ATOMS + 0.5:
        raise ValueError(f"it has over {MAX_ATOMS} atoms, the limit")
    return supercell


Kelvin = Annotated[float, Field(gt=0, le=10_000)]
_Row = tuple[int, int, int]
_Size = int | tuple[PositiveInt, PositiveInt, PositiveInt] | tuple[_Row, _Row, _Row]


@with_fields()
@dataclass(frozen=True, kw_only=True)
class SamplingSettings:
    """Everything that decides the force constants, apart from the crystal and the engine."""

    # in K
    temperatures: Annotated[tuple[Kelvin, ...], Field(min_length=1, max_length=200)] = (300.0,)
    temperature: Kelvin | None = None  # one, in K, whose lattice and constants serve them all
    stations: Annotated[int, Field(ge=1, le=3)] = 3  # the most temperatures that are sampled
    expansion: bool = True  # sample each on its own lattice, if the sampling is self-consistent
    # A number of atoms not to exceed, three multiples of the primitive cell, or a 3×3 matrix.
    supercell: Annotated[_Size, AfterValidator(_usable_supercell)] = 200
    # Å, pairs and triplets; None is by geometry.
    cutoffs: tuple[PositiveFloat, PositiveFloat] | None = None
    # a fraction of the usual limit on the triplets' and quartets' parameters, to shorten those
    parameter_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    fourth_order: bool | PositiveFloat = True  # fit quartets too; a number is their cutoff, in Å
    configurations: Annotated[int, Field(ge=4)] = 20  # the fewest that are fitted
    max_configurations: Annotated[int, Field(le=10_000)] = 1000  # the most that are computed
    # The 95% half-width that the configurations may leave in κ, as a fraction of it.
    error_target: Annotated[float, Field(gt=0, lt=1)] | None = 0.08
    mirror_pairs: bool = True  # follow each displacement u with −u
    self_consistent: bool = True  # draw from the fitted constants, not from the Debye model
    # Å, root mean square along an axis: a fixed size, in place of the temperature's.
    displacement: Annotated[float, Field(ge=0.001, le=0.5)] | None = None
    for_transport: bool = True  # without it or a target, κ's error is only a rule of thumb
    seed: Annotated[int, Field(ge=0)] = 0  # of the configurations

    def __post_init__(self) -> None:
        check_fields(self)
        if self.max_configurations < self.configurations:
            raise InputError(f"max_configurations is below configurations ({self.configurations})")
        if self.displacement is not None and self.self_consistent:
            raise InputError("displacement applies only with self_consistent: false")

    @property
    def follows_temperature(self) -> bool:
        """Whether each temperature gets its own lattice and constants."""
        return self.self_consistent and self.expansion and self.temperature is None

    def sampled_temperatures(self) -> list[float]:
        """Those that get constants of their own, from the lowest."""
        if self.temperature is None and self.self_consistent:
            return sorted(set(self.temperatures))
        return [self.temperature or 300.0]
