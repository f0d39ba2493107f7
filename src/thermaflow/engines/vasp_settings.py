"""The settings of `engine: vasp`, which become a pair of atomate2's Makers."""

import warnings
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import Field

from thermaflow.engines.dft import Density, DftSettings
from thermaflow.engines.vasp import PotcarSet, VaspEngine
from thermaflow.helptext import with_fields
from thermaflow.settings import check_fields

_GGA = {"PBE": "PE", "PBEsol": "PS"}


@with_fields()
@dataclass(frozen=True)
class VaspSettings(DftSettings):
    """DFT with VASP: the settings from which the engine's two atomate2 Makers are built."""

    energy_tolerance: Annotated[float, Field(gt=0)] = 1e-7  # EDIFF, in eV
    # k-points times atoms for the displaced supercells, if they are to be sampled more coarsely
    supercell_kpoint_density: Density | None = None
    incar: dict[str, Any] = field(default_factory=dict)  # tags over those chosen here
    potcars: dict[str, str] = field(default_factory=dict)  # PAW sets by element
    potcar_set: PotcarSet = "PBE_54"  # the release of the PAW sets, as pymatgen names it
    command: str | None = None  # starts VASP; by default the worker's own

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        # The paper gives neither its cutoff nor its k-points.
        "seko2014": {"functional": "PBE", "energy_tolerance": 1e-5},
        "tranas2022": {
            "functional": "PBEsol",
            "cutoff": 600.0,
            "energy_tolerance": 1e-6,
            "kpoint_density": 3 * 11**3,
            "supercell_kpoint_density": 81 * 3**3,
        },
    }
    paths: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        check_fields(self)

    def engine(self) -> VaspEngine:
        from atomate2.vasp.jobs.core import RelaxMaker, StaticMaker
        from atomate2.vasp.sets.core import StaticSetGenerator, TightRelaxSetGenerator

        return VaspEngine(
            self._maker(StaticMaker, StaticSetGenerator),
            self._maker(RelaxMaker, TightRelaxSetGenerator),
            kpoints=self.kpoints,
            kpoint_density=self.kpoint_density,
            supercell_kpoint_density=self.supercell_kpoint_density,
            magnetic=self.magnetic,
        )

    def _maker(self, maker_class: Any, input_set: Any) -> Any:
        incar = {
            "GGA": _GGA[self.functional],
            "ENCUT": self.cutoff,
            "EDIFF": self.energy_tolerance,
            "ISMEAR": 0,  # tetrahedra give poor forces in metals
            "SIGMA": 0.05,
            "LREAL": False,
            "LDAU": False,  # atomate2 would add U to some oxides
            **dict.fromkeys(["LCHARG", "LWAVE", "LAECHG", "LVTOT", "LELF"], False),
            **{tag.upper(): value for tag, value in self.incar.items()},
        }
        with warnings.catch_warnings(action="ignore"):  # of any choice of PAW sets
            inputs = input_set(
                user_incar_settings=incar,
                user_potcar_settings=dict(self.potcars),
                user_potcar_functional=self.potcar_set,
                auto_ismear=False,
                inherit_incar=False,
            )
        running = {"vasp_cmd": self.command} if self.command else {}
        return maker_class(input_set_generator=inputs, run_vasp_kwargs=running)
