"""The contract that every engine meets."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from typing import Any, ClassVar, Protocol

import numpy as np
from ase import Atoms
from monty.json import MSONable

from thermaflow.engines.accuracy import typical_errors
from thermaflow.engines.weights import Weights
from thermaflow.errors import CalculationError, InputError
from thermaflow.material import digest
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.relaxation import Convergence, Freedom, relax_together
from thermaflow.records import Evaluation
from thermaflow.settings import check_fields


class Calculations(Protocol):
    """What a property may ask for. Each call either answers or raises CalculationError."""

    def evaluate(self, cells: Sequence[Atoms]) -> list[Evaluation]: ...

    def relax(
        self, cells: Sequence[Atoms], freedom: Freedom, convergence: Convergence
    ) -> list[Evaluation]: ...

    def atom_energy(self, boxed_atom: Atoms) -> float: ...

    def born_charges(self, primitive: Atoms) -> BornCharges | None: ...

    def pinned_to(self, cell: Atoms) -> "Calculations": ...

    def for_supercell(self, cell: Atoms) -> "Calculations": ...


@dataclass(frozen=True)
class Engine(MSONable):
    """A dataclass of settings. A new engine implements `calculate`; the rest has defaults."""

    name: ClassVar[str]
    # "dft" engines get one stored job per calculation; the others run inside the property's job.
    fidelity: ClassVar[str] = "potential"
    packages: ClassVar[tuple[str, ...]] = ()  # whose versions go into each record
    # Settings that change how a calculation is run, but not its result.
    incidental: ClassVar[tuple[str, ...]] = ()
    # Settings that may be file names, which a campaign gives relative to its own folder.
    paths: ClassVar[tuple[str, ...]] = ()
    presets: ClassVar[dict[str, dict[str, Any]]] = {}  # named sets of settings
    # A potential trained on crystals alone gives a wrong energy for the free atom.
    knows_free_atoms: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_fields(self)

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        """The energy, forces and stress of each cell."""
        raise NotImplementedError

    def evaluate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        evaluations = self.calculate(cells)
        for found in evaluations:
            if not np.isfinite(found.energy + found.forces.sum() + found.stress.sum()):
                raise CalculationError(f"{self.label} gave a non-finite energy, force or stress")
        return evaluations

    def relax(
        self, cells: Sequence[Atoms], freedom: Freedom, convergence: Convergence
    ) -> list[Evaluation]:
        return relax_together(cells, self.evaluate, freedom, convergence)

    def atom_energy(self, boxed_atom: Atoms) -> float:
        return self.evaluate([boxed_atom])[0].energy

    def born_charges(self, primitive: Atoms) -> BornCharges | None:
        """None when the engine has none to give."""
        return None

    def pinned_to(self, cell: Atoms) -> "Engine":
        """The engine with this cell's k-points, so that a strain cannot change the mesh."""
        return self

    def for_supercell(self, cell: Atoms) -> "Engine":
        """The same for a supercell, which an engine may sample more coarsely."""
        return self.pinned_to(cell)

    def for_atoms_of(self, elements: Iterable[str]) -> "Engine":
        """The engine for the free atoms of a crystal, which need that crystal's cutoff."""
        return self

    def continuing(self, prev_dir: str) -> "Engine":
        """The engine for a relaxation that goes on from another program's folder.

        A potential has nothing to take from there, as in atomate2.
        """
        if self.fidelity == "dft":
            raise InputError(f"the engine {self.label} cannot start from a prev_dir")
        return self

    def with_tuning(self, arrays: dict[str, Any] | None) -> "Engine":
        """The engine with the weights that an anchoring step made, if it needs any."""
        return self

    @property
    def for_energies(self) -> "Engine":
        """The engine that gives energies, since neither tuning nor the correction fits atoms'."""
        return self

    @property
    def weights(self) -> Weights | None:
        """Those of a potential on thermaflow's kernels."""
        return None

    @property
    def functional_name(self) -> str | None:
        """The functional that the engine uses or imitates, if that is known."""
        return getattr(self, "functional", None)

    @property
    def scored_as(self) -> str | None:
        """The name under which its errors were measured, if they were."""
        return None

    def accuracy(self) -> dict[str, Any]:
        """The fields of a row that say what kind of numbers it holds, and how far to trust them."""
        return {
            "fidelity": self.fidelity,
            "fidelity_note": None,
            "functional": self.functional_name,
            "energy_functional": self.for_energies.functional_name,
            **typical_errors(self.scored_as),
        }

    def reach(self, crystal: Atoms) -> float:
        """Å. Atoms further apart do not feel each other, so such a crystal has no volume."""
        return np.inf

    def supported_elements(self) -> Iterable[str] | None:
        """None when the engine cannot say beforehand."""
        return None

    def check_elements(self, elements: Iterable[str]) -> None:
        supported = self.supported_elements()
        if supported is not None and (missing := sorted(set(elements).difference(supported))):
            raise InputError(f"the engine {self.label} does not support {', '.join(missing)}")

    def check_installed(self) -> None:
        """Raise InputError if the engine cannot run on this machine."""

    @property
    def label(self) -> str:
        """The engine in a few words, for people."""
        return self.name

    def identity(self) -> dict[str, Any]:
        """All that decides this engine's numbers. Results are shared only when it is equal."""
        settings = dataclasses.asdict(self)
        return {
            "name": self.name,
            **{k: v for k, v in settings.items() if k not in self.incidental},
        }

    @cached_property
    def id(self) -> str:
        return digest(self.identity())

    def versions(self) -> dict[str, str]:
        return {name: package_version(name) for name in ("thermaflow", "ase", *self.packages)}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Engine":
        return self  # immutable, and jobflow copies a Maker for every job


_TASKS: ContextVar[list[Any]] = ContextVar("tasks")


@contextmanager
def collecting_tasks() -> Iterator[list[Any]]:
    """The task documents of the atomate2 Makers that engines run inside the block."""
    token = _TASKS.set(tasks := [])  # type: ignore[var-annotated]
    try:
        yield tasks
    finally:
        _TASKS.reset(token)


def keep_task(document: Any) -> None:
    _TASKS.get([]).append(document)


@cache
def package_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"
