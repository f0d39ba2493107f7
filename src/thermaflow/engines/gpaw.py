"""Plane-wave DFT with GPAW."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar

from ase import Atoms
from ase.data import chemical_symbols
from pydantic import Field

from thermaflow.engines.calculator import evaluate_with
from thermaflow.engines.dft import DftEngine, starting_moments
from thermaflow.errors import InputError, UnconvergedError
from thermaflow.helptext import with_fields
from thermaflow.records import Evaluation

# The elements of gpaw-data's PAW sets: hydrogen to radon, without three.
_ELEMENTS = frozenset(chemical_symbols[1:87]) - {"Tc", "Po", "At"}


@with_fields()
@dataclass(frozen=True)
class GpawEngine(DftEngine):
    """DFT with GPAW, in plane waves."""

    smearing: Annotated[float, Field(gt=0, le=1)] = 0.05  # the Fermi-Dirac width, in eV
    # go to GPAW as they are, over those chosen here
    parameters: dict[str, Any] = field(default_factory=dict)

    name: ClassVar[str] = "gpaw"
    packages: ClassVar[tuple[str, ...]] = ("gpaw", "gpaw-data")

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        evaluations = []
        for cell in cells:
            with self._calculator(self._crystal_parameters(cell)) as calculator:
                bare = cell.copy()
                bare.set_initial_magnetic_moments(None)  # GPAW would let these beat `magnetic`
                evaluations.append(replace(evaluate_with(calculator, bare), atoms=cell))
        return evaluations

    def atom_energy(self, boxed_atom: Atoms) -> float:
        parameters = {
            "kpts": (1, 1, 1),
            "hund": True,
            "spinpol": True,
            "symmetry": "off",
            "occupations": {"name": "fermi-dirac", "width": 0.01, "fixmagmom": True},
            # An open shell can turn freely, so its density settles long after its energy.
            "convergence": {"energy": 1e-5, "density": 2e-3, "eigenstates": 1e-5},
        }
        with self._calculator(parameters) as calculator:
            return float(calculator.get_potential_energy(boxed_atom.copy()))

    def supported_elements(self) -> Iterable[str]:
        return _ELEMENTS

    def check_installed(self) -> None:
        if find_spec("gpaw") is None:
            raise InputError('GPAW is not installed. In a clone, run: pip install ".[gpaw]"')

    def _crystal_parameters(self, cell: Atoms) -> dict[str, Any]:
        moments = starting_moments(cell, self.magnetic)
        return {
            "kpts": {"size": self.mesh(cell), "gamma": True},
            "occupations": {"name": "fermi-dirac", "width": self.smearing},
            "convergence": {"density": 1e-5},
            "magmoms": moments.tolist() if moments.any() else None,
            **self.parameters,
        }

    @contextmanager
    def _calculator(self, parameters: dict[str, Any]) -> Iterator[Any]:
        from gpaw import GPAW, KohnShamConvergenceError

        shared = {
            "mode": {"name": "pw", "ecut": self.cutoff},
            "xc": _with_pbe_sets(self.functional),
            "txt": None,
            # An atom and its crystal must have the same PAW sets.
            "setups": self.parameters.get("setups"),
        }
        try:
            yield GPAW(**shared | parameters)
        except KohnShamConvergenceError:
            raise UnconvergedError("GPAW's self-consistent field did not converge") from None


def _with_pbe_sets(functional: str) -> Any:
    """gpaw-data has no PBEsol sets, and GPAW would look for them by the functional's name."""
    from gpaw.dft import XC

    class OnPbeSets(XC):
        def functional(self, **options: Any) -> Any:
            built = super().functional(**options)
            built.get_setup_name = lambda: "PBE"
            return built

    return OnPbeSets(functional)
