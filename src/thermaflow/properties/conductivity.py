"""The lattice thermal conductivity from TDEP force constants."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

from thermaflow.documents import Document, quantity
from thermaflow.engines.accuracy import kappa_interval
from thermaflow.material import Material
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.tdep.settings import PRESETS
from thermaflow.physics.tdep.uncertainty import summarise
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.force_constants import (
    ForceConstantsFit,
    ForceConstantsMaker,
    GivenCharges,
    unpack,
)
from thermaflow.properties.steps import Step

SOLVER_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "three_phonon": {"solver": "rta"},
    "paper": {"mesh": 35, "convention": "tdep"},
}
_SOLVER_SETTINGS = frozenset(each.name for each in dataclasses.fields(SolverSettings))
KAPPA = "W/(m K)"


class Conductivity(ForceConstantsFit):
    temperatures: list[float] = quantity(
        "K", "Every list of conductivities runs along these", "T (K)"
    )
    kappa: list[float] = quantity(KAPPA, "A third of the total's trace", "κ (W/(m K))", series=True)
    kappa_error: list[float] = quantity(KAPPA, "95% half-width, numerical only", series=True)
    kappa_interval: list[list[float]] = quantity(KAPPA, "With the engine's error", "90% interval")
    kappa_interval_calibrated: bool
    kappa_particle: list[float] = quantity(KAPPA, "Without the coherent term", series=True)
    kappa_single_mode: list[float] = quantity(KAPPA, "Relaxation-time approximation", series=True)
    kappa_coherent: list[float] = quantity(KAPPA, "From tunnelling between modes", series=True)
    kappa_tensor: list[list[list[float]]] = quantity(KAPPA, "In the structure's axes")
    kappa_on_mesh: list[float] = quantity(KAPPA, "Before extrapolation", series=True)
    kappa_error_parts: dict[str, list[float] | None]
    mesh: list[int]


class ConductivityDocument(Document[Conductivity]):
    """Its curves are in the blob store, under its key."""


@dataclass(kw_only=True)
class ConductivityMaker(PropertyMaker):
    """Two stored steps, forces and then the solver, so that only the second depends on the mesh."""

    name: str = "conductivity"
    preset: Literal["default", "three_phonon", "paper"] = "default"
    sampling: dict[str, Any] = field(default_factory=dict)  # SamplingSettings, over the preset's
    polar: bool | None = None  # None: whenever there are Born charges, but not in "paper"
    born_charges: dict[str, GivenCharges] = field(default_factory=dict)  # by name or formula
    # Its `sampling` lies between the preset's and the one above.
    force_constants_maker: ForceConstantsMaker = field(default_factory=ForceConstantsMaker)
    # The rest are the fields of SolverSettings.
    mesh: int | tuple[int, int, int] | None = None
    temperatures: tuple[float, ...] = (300.0, 500.0, 700.0)  # K
    solver: Literal["rta", "iterative"] | None = None  # iterative, but rta in "three_phonon"
    smearing: float | None = None  # THz
    isotopes: bool | dict[str, float | dict[str | int, float]] = True
    boundary_length: float | None = None  # µm
    tolerance: float = 0.01
    seed: int = 0
    convention: Literal["standard", "tdep"] | None = None
    four_phonon: bool | None = None  # None: whenever the constants have a fourth order

    kind: ClassVar[str] = "conductivity"
    document: ClassVar[type[Document]] = ConductivityDocument
    passes_arrays: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.isotopes, dict):  # stores take only text as keys
            self.isotopes = {
                symbol: {str(k): v for k, v in each.items()} if isinstance(each, dict) else each
                for symbol, each in self.isotopes.items()
            }
        # Both check their values, so that a mistake is named before anything runs.
        self.solver_settings()
        self._forces(None).sampling_settings()

    def solver_settings(self) -> SolverSettings:
        given = {k: v for k, v in vars(self).items() if k in _SOLVER_SETTINGS and v is not None}
        return SolverSettings(**SOLVER_PRESETS[self.preset] | given)

    def settings(self) -> dict[str, Any]:
        forces = self._forces(None).settings()
        shown = {"preset": self.preset, "sampling": forces["sampling"]}
        return dataclasses.asdict(self.solver_settings()) | shown

    def upstream(self, material: Material) -> dict[str, Step]:
        given = self.born_charges.get(material.name)
        if given is None and self.born_charges:
            given = self.born_charges.get(material.composition_fields()["formula"])
        maker = self._forces(given) if given else self._forces_without_charges
        return {"force_constants": Step(maker, material)}

    @cached_property
    def _forces_without_charges(self) -> ForceConstantsMaker:
        return self._forces(None).resolved(self)

    def _forces(self, given: GivenCharges | None) -> ForceConstantsMaker:
        own = self.force_constants_maker
        given = given or own.born_charges
        by_default = own.polar and (self.preset != "paper" or given is not None)
        polar = by_default if self.polar is None else self.polar
        return dataclasses.replace(
            own,
            engine=own.engine or self.engine,
            sampling={"seed": self.seed} | PRESETS[self.preset] | own.sampling | self.sampling,
            polar=polar,
            born_charges=given if polar else None,
        )

    def compute(self, context: Context) -> Result:
        fitted = context.inputs["force_constants"]
        solved = solve_conductivity(
            unpack(context.arrays("force_constants")).constants, self.solver_settings()
        )
        values = summarise(solved, fitted.details["configuration_error"]) | dict(fitted.values)
        engine, elements = self.engine, context.material.elements
        values |= kappa_interval(values, elements, engine.scored_as, engine.fidelity == "dft")
        return Result(values, arrays=solved.report())
