"""The lattice thermal conductivity from TDEP force constants."""

import dataclasses
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from thermaflow.documents import Document, quantity
from thermaflow.engines.accuracy import kappa_interval
from thermaflow.errors import InputError
from thermaflow.helptext import with_fields
from thermaflow.material import Material
from thermaflow.physics.alloys.scattering import disorder_rates
from thermaflow.physics.alloys.sites import VACANCY
from thermaflow.physics.phonons.conductivity import SolverSettings
from thermaflow.physics.phonons.masses import masses_and_variances
from thermaflow.physics.phonons.samples import Direction, Sample, Sizes, scattering_budget
from thermaflow.physics.phonons.solver.long_waves import ALLOY
from thermaflow.physics.tdep.settings import PRESETS
from thermaflow.physics.tdep.uncertainty import summarise
from thermaflow.physics.thermal.conductivity import solve_temperatures
from thermaflow.properties.alloys import Cells
from thermaflow.properties.base import Context, Result
from thermaflow.properties.cautions import METAL
from thermaflow.properties.defects import defect_steps, disordered_sites
from thermaflow.properties.force_constants import (
    ForceConstantsFit,
    ForceConstantsMaker,
    GivenCharges,
    charges_for,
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
ALLOY_DOUBT = 0.3  # of κ, for the model of an alloy whose disorder dominates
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
    scattering_shares: dict[str, Series] = Field(
        {}, description="By kind, its share of the resistance that the particles meet"
    )
    kappa_without: dict[str, Series] = quantity(KAPPA, "If one kind were absent", default={})
    grain_sizes: list[float] | None = quantity("µm", "Of the rows of kappa_grain", default=None)
    wire_diameters: list[float] | None = quantity("µm", "Of the rows of kappa_wire", default=None)
    film_thicknesses: list[float] | None = quantity("µm", "Of the films' rows", default=None)
    kappa_grain: list[Series] | None = quantity(KAPPA, "Of a polycrystal", default=None)
    kappa_wire: list[Series] | None = quantity(KAPPA, "Along a wire", default=None)
    kappa_film_in_plane: list[Series] | None = quantity(KAPPA, "Along a film", default=None)
    kappa_film_cross_plane: list[Series] | None = quantity(KAPPA, "Across a film", default=None)


class ConductivityDocument(Document[Conductivity]):
    """Its curves are in the blob store, under its key."""


@with_fields(SolverSettings, Sample)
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
    # of an alloy. "masses" leaves out that of its bonds, and is Tamura's formula
    disorder: Literal["full", "masses"] = "full"
    grain_sizes: Sizes = ()
    wire_diameters: Sizes = ()
    film_thicknesses: Sizes = ()
    wire_axis: Direction | None = None
    film_normal: Direction = (0.0, 0.0, 1.0)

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
            | {"preset": self.preset, "disorder": self.disorder}
            | dataclasses.asdict(self.sample())
        )

    def sample(self) -> Sample:
        return Sample(**{each.name: vars(self)[each.name] for each in dataclasses.fields(Sample)})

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
        if given := charges_for(material, self.born_charges):
            return {"force_constants": Step(self.forces(given), material)}
        if material.is_alloy and self.born_charges and self.polar is not False:
            forces = dataclasses.replace(self.forces(), parent_charges=self.born_charges)
            return {"force_constants": Step(forces, material)}
        return super().upstream(material)

    def alloy_upstream(self, material: Material) -> dict[str, Step]:
        cells, steps = Cells.of(material, self), self.upstream(material)
        if self.disorder == "full":
            return steps | defect_steps(cells, self._resolved_forces)
        if any(VACANCY in each.shares for each in cells.alloy.sublattices):
            raise InputError(f"{material.name} has vacancies, which need `disorder: full`")
        return steps

    def compute_alloy(self, context: Context) -> Result:
        heated, warnings = Heated(context, self.temperatures), list[str]()
        if self.disorder == "full":
            weights, isotopes = heated.details["parents"], self.solver_settings().isotopes
            sites, warnings = disordered_sites(context.cells, context, weights, isotopes)
            middle = heated.crystal.constants(median_low(heated.usable))
            masses, _ = masses_and_variances(middle.cell, isotopes)
            rates = disorder_rates(middle, masses, sites, self.seed)
            stations = [dataclasses.replace(e, disorder=rates) for e in heated.crystal.stations]
            heated.crystal = dataclasses.replace(heated.crystal, stations=stations)
        return self._solve(context, heated, warnings)

    def compute(self, context: Context) -> Result:
        return self._solve(context, Heated(context, self.temperatures), [])

    def _solve(self, context: Context, heated: Heated, warnings: list[str]) -> Result:
        settings = dataclasses.replace(self.solver_settings(), temperatures=tuple(heated.usable))
        solved = solve_temperatures(heated.crystal, settings, MESH_DENSITIES.get(self.preset, 1))
        errors = np.array([state["error"] for state in heated.states])
        budget = scattering_budget(solved)
        # Noise in the constants matters only as far as anharmonicity limits κ.
        errors *= 1 - sum(np.array(budget["scattering_shares"].get(kind, 0.0)) for kind in ALLOY)
        values = summarise(solved, errors) | dict(context.inputs["force_constants"].values)
        engine, elements = self.engine, context.material.elements
        is_alloy, doubted = context.material.is_alloy, dict(values)
        if is_alloy:  # no DFT database has alloys, so this part is not calibrated
            doubt = ALLOY_DOUBT * solved.long_waves * solved.kappa
            doubted["kappa_error"] = np.hypot(values["kappa_error"], doubt).tolist()
        values |= kappa_interval(doubted, elements, engine.scored_as, engine.fidelity == "dft")
        values["kappa_interval_calibrated"] &= not is_alloy
        for state, share in zip(heated.states, solved.overdamped, strict=True):
            state["overdamped"] = share
        parts = {name: heated.spread(each) for name, each in values["kappa_error_parts"].items()}
        series = {
            k: heated.spread(v)
            for k, v in values.items()
            if k.startswith("kappa") and isinstance(v, list)
        }
        values |= series | {
            name: {kind: heated.spread(each) for kind, each in by_kind.items()}
            for name, by_kind in budget.items()
        }
        for name, listed in self.sample().conductivities(solved).items():
            values[name] = list(map(heated.spread, listed)) if name.startswith("kappa") else listed
        values |= {
            "temperatures": heated.temperatures,
            "kappa_error_parts": parts,
            "kappa_reasons": heated.reasons,
            "kappa_warnings": heated.warnings() + warnings + [METAL] * heated.is_metal,
            "four_phonon": "four_phonon" in solved.rates,
        }
        return Result(values, arrays=solved.report())
