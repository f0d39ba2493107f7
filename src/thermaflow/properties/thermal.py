"""What the properties at temperature share: one set of forces, and a value for each temperature."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from thermaflow.documents import Values, quantity
from thermaflow.material import Material, host_atoms
from thermaflow.physics.phonons.solver.settings import Temperatures
from thermaflow.physics.thermal.crystal import ThermalCrystal
from thermaflow.properties import cautions
from thermaflow.properties.alloys import Cells, blend
from thermaflow.properties.base import Context, PropertyMaker
from thermaflow.properties.force_constants import ForceConstantsMaker
from thermaflow.properties.metals import is_metallic
from thermaflow.properties.relaxation import aligned
from thermaflow.properties.steps import Step
from thermaflow.properties.stored_constants import unpack_crystal

Series = list[float | None]  # null where that temperature failed
Reasons = Annotated[list[str | None], Field(description="Why a temperature has no value")]
Warnings = Annotated[list[str], Field(description="When the result should not be believed")]


class AtTemperatures(Values):
    temperatures: list[float] = quantity("K", "Every series runs along these", "T (K)")


@dataclass(kw_only=True)
class ThermalPropertyMaker(PropertyMaker):
    """A property that comes from the force constants of each temperature."""

    # in K. One that fails leaves the others their values
    temperatures: Temperatures = (300.0, 500.0, 700.0)
    # settings of `thermaflow.physics.tdep.settings.SamplingSettings`, which go over those of
    # `force_constants_maker`
    sampling: dict[str, Any] = field(default_factory=dict)
    # samples the forces, and fits them
    force_constants_maker: ForceConstantsMaker = field(default_factory=ForceConstantsMaker)

    passes_arrays: ClassVar[bool] = False
    shared_settings: ClassVar[tuple[str, ...]] = ("temperatures",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.forces().sampling_settings()  # so that a mistake is named before anything runs

    def base_sampling(self) -> dict[str, Any]:
        """Without transport, the fewest configurations do."""
        return {"fourth_order": False, "error_target": None, "for_transport": False}

    def forces(self) -> ForceConstantsMaker:
        own = self.force_constants_maker
        sampling = self.base_sampling() | own.sampling | self.sampling
        sampling["temperatures"] = self.temperatures
        return dataclasses.replace(own, engine=own.engine or self.engine, sampling=sampling)

    def beside(self, makers: Mapping[str, Any]) -> Self:
        """In a campaign, it takes the conductivity's forces if those hold all that it needs."""
        if (
            (other := makers.get("conductivity")) is None
            or other.kind == self.kind
            or self.sampling
        ):
            return self
        sampling = (forces := other.forces()).sampling_settings()
        if not (sampling.follows_temperature and other.preset == "default"):
            return self
        forces = dataclasses.replace(forces, engine=None, sampling=dataclasses.asdict(sampling))
        return dataclasses.replace(self, force_constants_maker=forces)

    def settings(self) -> dict[str, Any]:
        return {"temperatures": self.temperatures, "sampling": self.forces().settings()["sampling"]}

    def upstream(self, material: Material) -> dict[str, Step]:
        return {"force_constants": Step(self._resolved_forces, material)}

    def alloy_lattice(self, material: Material) -> dict[str, Step]:
        return {"relaxation": Step(self._resolved_forces.relaxation_maker, material)}

    def alloy_upstream(self, material: Material) -> dict[str, Step]:
        """A supercell has no symmetry, and would cost a hundred times what its parents do."""
        parents = Cells.of(material, self).parent_steps(self, optional=True)
        return self.alloy_lattice(material) | self.upstream(material) | parents

    def parents_mean(self, context: Context) -> dict[str, Any]:
        """Their values in the alloy's axes, averaged, with the reasons and warnings of them all."""
        weights, warnings = context.cells.stable_parents(context.inputs)
        values = {name: dict(context.inputs[name].values) for name in weights}
        reasons: list[str | None] = [None] * len(self.temperatures)
        cautions = f"{self.kind}_warnings"
        for name, own in values.items():
            for key in (key for key in own if key.endswith("_tensor")):
                turned = aligned(context, name).turned
                own[key] = [each and turned(np.array([each]))[0].tolist() for each in own[key]]
            both = zip(reasons, own[f"{self.kind}_reasons"], strict=True)
            reasons = [earlier or (reason and f"{name}: {reason}") for earlier, reason in both]
            warnings += [f"Of its {name}: {each}" for each in own[cautions]]
        return blend(weights, values) | {f"{self.kind}_reasons": reasons, cautions: warnings}

    @cached_property
    def _resolved_forces(self) -> ForceConstantsMaker:
        return self.forces().resolved(self)


class Heated:
    """The force constants' outcome, as a property at these temperatures sees it."""

    def __init__(self, context: Context, temperatures: Sequence[float]) -> None:
        self.details = context.inputs["force_constants"].details
        self.crystal: ThermalCrystal = unpack_crystal(context.arrays("force_constants"))
        self.is_metal = is_metallic(context.material.found)
        is_plain = not (context.material.is_alloy or context.maker.convergence.pressure)
        self._plain = host_atoms(context.material.found) if is_plain else None
        own = {state["temperature"]: state for state in self.details["states"]}
        self.temperatures = list(temperatures)
        self._states: list[dict[str, Any]] = [
            (own.get(each) or self._borrowed(each)) | {"is_metal": self.is_metal}
            for each in temperatures
        ]

    def _borrowed(self, temperature: float) -> dict[str, Any]:
        """The constants of one temperature serve all. Mean squares then grow as the temperature."""
        [state] = self.details["states"]
        ratio = state["lindemann_ratio"] * math.sqrt(temperature / state["temperature"])
        return state | {"temperature": temperature, "lindemann_ratio": ratio}

    @property
    def states(self) -> list[dict[str, Any]]:
        """Of the temperatures that have constants."""
        return [state for state in self._states if not state["reason"]]

    @property
    def usable(self) -> list[float]:
        return [state["temperature"] for state in self.states]

    @property
    def reasons(self) -> list[str | None]:
        return [state["reason"] for state in self._states]

    def spread(self, values: Sequence[Any]) -> list[Any]:
        """From one value for each usable temperature, to one for each that was asked for."""
        given = iter(values)
        return [None if reason else next(given) for reason in self.reasons]

    def warnings(self) -> list[str]:
        failed = [
            f"No value at {s['temperature']:g} K: {s['reason']}."
            for s in self._states
            if s["reason"]
        ]
        failed += self.details.get("warnings", [])
        is_stable = self.details["is_stable_at_rest"]
        return failed + cautions.at_temperatures(self.states, is_stable, self._plain)
