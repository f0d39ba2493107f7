"""The lattice thermal conductivity from TDEP force constants."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from thermaflow.documents import Document, quantity
from thermaflow.engines.accuracy import kappa_interval
from thermaflow.helptext import with_fields
from thermaflow.material import Material
from thermaflow.physics.phonons.conductivity import SolverSettings
from thermaflow.physics.tdep.settings import PRESETS
from thermaflow.physics.tdep.uncertainty import summarise
from thermaflow.physics.thermal.conductivity import solve_temperatures
from thermaflow.properties.base import Context, Result
from thermaflow.properties.cautions import METAL
from thermaflow.properties.force_constants import (
    ForceConstantsFit,
    ForceConstantsMaker,
    GivenCharges,
)
from thermaflow.properties.steps import Step
from thermaflow.properties.thermal import (
    AtTemperatures,
    Heated,
    Reasons,
    Series,
    ThermalPropertyMaker,
    Warnings,
)

SOLVER_PRESETS: dict[str, dict[str, Any]] = {
    "default": {"tolerance": 0.02},
    "quick": {"tolerance": 0.05},
    "three_phonon": {"solver": "rta"},
    "paper": {"mesh": 35, "convention": "tdep"},
}
MESH_DENSITIES = {"quick": 0.08}  # of the default number of mesh points
_SOLVER_SETTINGS = frozenset(each.name for each in dataclasses.fields(SolverSettings))
KAPPA = "W/(m K)"


class Conductivity(ForceConstantsFit, AtTemperatures):
    kappa: Series = quantity(
        KAPPA,
        "A third of the total's trace",
        "κ (W/(m K))",
        series=True,
        title="Lattice conductivity",
    )
    kappa_error: Series = quantity(
        KAPPA, "95% half-width, numerical only", series=True, title="Error of κ"
    )
    kappa_interval: list[list[float] | None] = quantity(
        KAPPA, "With the engine's error", "90% interval"
    )
    kappa_interval_calibrated: bool
    kappa_particle: Series = quantity(
        KAPPA, "Without the coherent term", series=True, title="Particle κ"
    )
    kappa_single_mode: Series = quantity(
        KAPPA, "Relaxation-time approximation", series=True, title="RTA κ"
    )
    kappa_coherent: Series = quantity(
        KAPPA, "From tunnelling between modes", series=True, title="Coherent κ"
    )
    kappa_tensor: list[list[list[float]] | None] = quantity(KAPPA, "In the structure's axes")
    kappa_on_mesh: Series = quantity(KAPPA, "Before extrapolation", series=True, title="Mesh κ")
    kappa_error_parts: dict[str, Series | None]
    kappa_reasons: Reasons
    kappa_warnings: Warnings
    four_phonon: bool
    mesh: list[int]


class ConductivityDocument(Document[Conductivity]):
    """Its curves are in the blob store, under its key."""


@with_fields(SolverSettings)
@dataclass(kw_only=True)
class ConductivityMaker(ThermalPropertyMaker):
    """The lattice thermal conductivity in W/(m K), from TDEP force constants.

    There are two stored steps, forces and then the solver, so that only the second depends on the
    mesh. A solver setting that is None is the preset's.
    """

    name: str = "conductivity"
    # "default" has all the physics, and "quick" is for ranking. "three_phonon" is the footing of
    # DFT databases, and "paper" the protocol of Tranås et al.
    preset: Literal["default", "quick", "three_phonon", "paper"] = "default"
    # None uses Born charges whenever there are any, but in "paper" only if they are given
    polar: bool | None = None
    # by a material's name or formula: `dielectric`, and `charges` in units of e
    born_charges: dict[str, GivenCharges] = field(default_factory=dict)
    mesh: int | tuple[int, int, int] | None = None
    solver: Literal["rta", "iterative"] | None = None
    smearing: float | None = None
    isotopes: bool | dict[str, float | dict[str | int, float]] = True
    boundary_length: float | None = None
    tolerance: float | None = None
    seed: int = 0  # of the configurations, and of the solver's sample
    convention: Literal["standard", "tdep"] | None = None
    four_phonon: bool | None = None

    kind: ClassVar[str] = "conductivity"
    document: ClassVar[type[Document]] = ConductivityDocument

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.isotopes, dict):  # stores take only text as keys
            self.isotopes = {
                symbol: {str(k): v for k, v in each.items()} if isinstance(each, dict) else each
                for symbol, each in self.isotopes.items()
            }
        self.solver_settings()  # so that a mistake is named before anything runs

    def solver_settings(self) -> SolverSettings:
        given = {k: v for k, v in vars(self).items() if k in _SOLVER_SETTINGS and v is not None}
        return SolverSettings(**SOLVER_PRESETS[self.preset] | given)

    def settings(self) -> dict[str, Any]:
        return (
            dataclasses.asdict(self.solver_settings())
            | super().settings()
            | {"preset": self.preset}
        )

    def base_sampling(self) -> dict[str, Any]:
        asked = {"fourth_order": True} if self.four_phonon else {}
        return {"seed": self.seed} | PRESETS[self.preset] | asked

    def forces(self, given: GivenCharges | None = None) -> ForceConstantsMaker:
        own = super().forces()
        given = given or own.born_charges
        by_default = own.polar and (self.preset != "paper" or given is not None)
        polar = by_default if self.polar is None else self.polar
        return dataclasses.replace(own, polar=polar, born_charges=given if polar else None)

    def upstream(self, material: Material) -> dict[str, Step]:
        given = self.born_charges.get(material.name)
        if given is None and self.born_charges:
            given = self.born_charges.get(material.composition_fields()["formula"])
        if given is None:
            return super().upstream(material)
        return {"force_constants": Step(self.forces(given), material)}

    def compute(self, context: Context) -> Result:
        heated = Heated(context, self.temperatures)
        settings = dataclasses.replace(self.solver_settings(), temperatures=tuple(heated.usable))
        solved = solve_temperatures(heated.crystal, settings, MESH_DENSITIES.get(self.preset, 1))
        errors = np.array([state["error"] for state in heated.states])
        values = summarise(solved, errors) | dict(context.inputs["force_constants"].values)
        engine, elements = self.engine, context.material.elements
        values |= kappa_interval(values, elements, engine.scored_as, engine.fidelity == "dft")
        for state, share in zip(heated.states, solved.overdamped, strict=True):
            state["overdamped"] = share
        parts = {name: heated.spread(each) for name, each in values["kappa_error_parts"].items()}
        series = {
            k: heated.spread(v)
            for k, v in values.items()
            if k.startswith("kappa") and isinstance(v, list)
        }
        values |= series | {
            "temperatures": heated.temperatures,
            "kappa_error_parts": parts,
            "kappa_reasons": heated.reasons,
            "kappa_warnings": heated.warnings() + [METAL] * heated.is_metal,
            "four_phonon": "four_phonon" in solved.rates,
        }
        return Result(values, arrays=solved.report())
