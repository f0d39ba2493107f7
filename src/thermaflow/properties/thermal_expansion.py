"""Thermal expansion: the lattice on which the thermal stress balances the pressure."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from thermaflow.documents import Document, quantity
from thermaflow.errors import InputError
from thermaflow.helptext import with_fields
from thermaflow.properties.base import Context, Result
from thermaflow.properties.relaxation import aligned
from thermaflow.properties.thermal import (
    AtTemperatures,
    Heated,
    Reasons,
    Series,
    ThermalPropertyMaker,
    Warnings,
)


class ThermalExpansion(AtTemperatures):
    thermal_expansion: Series = quantity("1/K", "A third of the volume's", "α (1/K)", series=True)
    thermal_expansion_tensor: list[list[list[float]] | None] = quantity(
        "1/K", "In the structure's axes"
    )
    thermal_volume: Series = quantity("Å³", "Per atom, with the zero-point expansion", series=True)
    thermal_expansion_reasons: Reasons
    thermal_expansion_warnings: Warnings


class ThermalExpansionDocument(Document[ThermalExpansion]):
    """The slope of the lattice's strain at each temperature."""


@with_fields()
@dataclass(kw_only=True)
class ThermalExpansionMaker(ThermalPropertyMaker):
    """The linear thermal expansion in 1/K.

    It is from the mean stress of self-consistent thermal configurations, so not quasi-harmonic.
    """

    name: str = "thermal expansion"

    kind: ClassVar[str] = "thermal_expansion"
    document: ClassVar[type[Document]] = ThermalExpansionDocument

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.forces().sampling_settings().follows_temperature:
            raise InputError(
                "sampling must be self_consistent, with expansion and no `temperature`"
            )

    def compute(self, context: Context) -> Result:
        heated = Heated(context, self.temperatures)
        lattices = [heated.crystal.lattice_at(each) for each in heated.usable]
        values = ThermalExpansion(
            temperatures=heated.temperatures,
            thermal_expansion=heated.spread([np.trace(each.expansion) / 3 for each in lattices]),
            thermal_expansion_tensor=heated.spread([each.expansion.tolist() for each in lattices]),
            thermal_volume=heated.spread([each.volume for each in lattices]),
            thermal_expansion_reasons=heated.reasons,
            thermal_expansion_warnings=heated.warnings(),
        )
        return Result(values)

    def compute_alloy(self, context: Context) -> Result:
        values, (weights, _) = (
            self.parents_mean(context),
            context.cells.stable_parents(context.inputs),
        )
        cells = {name: aligned(context, name).relaxed for name in weights}
        at_rest = sum(
            weights[name] * each.volume / len(each.numbers) for name, each in cells.items()
        )
        scale = context.inputs["relaxation"].values["volume_per_atom"] / at_rest
        return Result(
            values | {"thermal_volume": [v and v * scale for v in values["thermal_volume"]]}
        )
