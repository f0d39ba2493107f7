"""The lattice thermal conductivity from TDEP force constants."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from thermaflow.engines.accuracy import kappa_interval
from thermaflow.material import Material
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.tdep.settings import PRESETS, SamplingSettings
from thermaflow.physics.tdep.uncertainty import summarise
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.force_constants import ForceConstantsMaker, GivenCharges, unpack
from thermaflow.properties.plan import Step
from thermaflow.settings import check_keys

PAPER_MESH = 35
DFT_MAX_CONFIGURATIONS = 120  # by default; a potential may use many more


@dataclass(kw_only=True)
class ConductivityMaker(PropertyMaker):
    """Two stored steps, forces and then the solver, so that only the second depends on the mesh."""

    name: str = "conductivity"
    preset: Literal["default", "three_phonon", "paper"] = "default"
    sampling: dict[str, Any] = field(default_factory=dict)  # SamplingSettings, over the preset's
    polar: bool | None = None  # None: whenever there are Born charges, but not in "paper"
    born_charges: dict[str, GivenCharges] = field(default_factory=dict)  # by name or formula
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

    kind: ClassVar[str] = "conductivity"
    units: ClassVar[dict[str, str]] = {
        "temperatures": "K",
        "kappa": "W/(m K)",
        "kappa_error": "W/(m K)",
        "kappa_interval": "W/(m K)",
        "kappa_particle": "W/(m K)",
        "kappa_single_mode": "W/(m K)",
        "kappa_coherent": "W/(m K)",
        "kappa_tensor": "W/(m K)",
        "kappa_on_mesh": "W/(m K)",
        **ForceConstantsMaker.units,
    }
    columns: ClassVar[dict[str, str]] = {
        "temperatures": "T (K)",
        "kappa": "κ (W/(m K))",
        "kappa_interval": "90% interval",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.preset == "paper" and self.mesh is None:
            self.mesh = PAPER_MESH
        self.solver = self.solver or ("rta" if self.preset == "three_phonon" else "iterative")
        self.convention = self.convention or ("tdep" if self.preset == "paper" else "standard")
        if isinstance(self.isotopes, dict):  # stores take only text as keys
            self.isotopes = {
                symbol: {str(k): v for k, v in each.items()} if isinstance(each, dict) else each
                for symbol, each in self.isotopes.items()
            }
        known = [each.name for each in dataclasses.fields(SamplingSettings)]
        check_keys(self.sampling, known, "sampling setting")
        # Both check their values, so that a mistake is named before anything runs.
        SolverSettings(**self.settings())
        self._force_constants(None)

    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(SolverSettings)}

    def upstream(self, material: Material) -> dict[str, Step]:
        given = self.born_charges.get(material.name)
        if given is None and self.born_charges:
            given = self.born_charges.get(material.composition_fields()["formula"])
        return {"force_constants": Step(self._force_constants(given), material)}

    def _force_constants(self, given: GivenCharges | None) -> ForceConstantsMaker:
        by_default = self.preset != "paper" or given is not None
        polar = by_default if self.polar is None else self.polar
        sampling = {"seed": self.seed} | PRESETS[self.preset] | self.sampling
        if self.engine.fidelity == "dft":
            sampling.setdefault("max_configurations", DFT_MAX_CONFIGURATIONS)
        return ForceConstantsMaker(
            engine=self.engine,
            convergence=self.convergence,
            sampling=sampling,  # type: ignore[arg-type]  # checked and converted there
            polar=polar,
            born_charges=given if polar else None,
        )

    def compute(self, context: Context) -> Result:
        fitted = context.inputs["force_constants"]
        constants = unpack(context.arrays("force_constants")).constants
        found = solve_conductivity(constants, SolverSettings(**self.settings()))
        values = summarise(found, fitted["details"]["configuration_error"]) | fitted["values"]
        engine, elements = self.engine, context.material.elements
        values |= kappa_interval(values, elements, engine.scored_as, engine.fidelity == "dft")
        return Result(values, arrays=found.report())
