"""A potential, tuned on DFT cells that the campaign itself computes."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar

from ase import Atoms
from pydantic import Field

from thermaflow.engines.base import Engine
from thermaflow.engines.potential import PotentialEngine
from thermaflow.engines.registry import DEFAULT_ENGINE, as_engine
from thermaflow.engines.weights import Weights
from thermaflow.errors import CalculationError, InputError
from thermaflow.material import digest, structure_digest
from thermaflow.records import Evaluation
from thermaflow.settings import check_fields

FEWEST_CELLS = 3  # two to tune on and one to hold back


@dataclass(frozen=True)
class AnchoredEngine(Engine):
    """One model for each crystal or, given a `family`, one model for all."""

    # Each is an engine, or whatever as_engine takes.
    dft: Engine = "gpaw-quick"  # type: ignore[assignment]
    start: PotentialEngine = DEFAULT_ENGINE  # type: ignore[assignment]
    # The crystals that get DFT cells, in covering order.
    family: list[dict[str, Any]] = field(default_factory=list)
    cell_atoms: Annotated[int, Field(ge=2, le=200)] = 12
    max_cells: Annotated[int, Field(ge=FEWEST_CELLS, le=500)] = 8
    # Cells are added until the held-back force error is this fraction of the forces.
    target: Annotated[float, Field(gt=0, lt=1)] = 0.06

    name: ClassVar[str] = "anchored"
    fidelity: ClassVar[str] = "anchored"
    knows_free_atoms: ClassVar[bool] = False

    def __post_init__(self) -> None:
        dft, start = as_engine(self.dft), as_engine(self.start)
        check_fields(self, skip=("dft", "start"))
        if not isinstance(start, PotentialEngine):
            raise InputError(
                f"anchoring tunes the engines sevennet and nequix, not {start.label}; "
                "name the DFT code under `anchoring: {dft: ...}`"
            )
        if dft.fidelity == self.fidelity:
            raise InputError("a potential cannot be anchored to another anchored potential")
        wanted: Any = dft.functional_name
        if wanted and start.functional not in (None, wanted):
            raise InputError(
                f"the engine's functional is {start.functional}, but that of {dft.label} is not. "
                f"Set `anchoring: {{dft: {{name: {dft.name}, functional: {start.functional}}}}}`"
            )
        if start.weights.functional and wanted in ("PBE", "PBEsol"):
            start = dataclasses.replace(start, functional=wanted)
        object.__setattr__(self, "dft", dft)
        object.__setattr__(self, "start", start)

    @property
    def for_energies(self) -> Engine:
        return self.start.for_energies

    @property
    def weights(self) -> Weights:
        return self.start.weights

    @property
    def functional_name(self) -> str | None:
        return self.dft.functional_name

    @property
    def scored_as(self) -> str | None:
        return self.start.scored_as if self.dft.fidelity == "dft" else None

    def with_tuning(self, arrays: dict[str, Any] | None) -> Engine:
        if arrays is None:
            raise CalculationError("its step lacks the tuned weights among its inputs")
        return dataclasses.replace(self.start, changes=arrays["npz"])

    def accuracy(self) -> dict[str, Any]:
        note = "The typical errors are those of the potential before anchoring."
        return super().accuracy() | {"fidelity_note": note if self.scored_as else None}

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        """Before there is a crystal, as in a search for its structure, nothing is tuned."""
        return self.start.calculate(cells)

    def reach(self, crystal: Atoms) -> float:
        return self.start.reach(crystal)

    def supported_elements(self) -> Iterable[str]:
        ours = frozenset(self.start.supported_elements())
        return ours.intersection(self.dft.supported_elements() or ours)

    def check_installed(self) -> None:
        self.start.check_installed()
        self.dft.check_installed()

    @property
    def label(self) -> str:
        return f"{self.for_energies.label} anchored to {self.dft.label}"

    def identity(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "potential": self.start.identity(),
            "tuning": 2,  # raise it when the same cells would give other weights
            "dft": self.dft.identity(),
            "family": self._family_digest,
            "cell_atoms": self.cell_atoms,
            "max_cells": self.max_cells,
            "target": self.target,
        }

    @property
    def id(self) -> str:
        return digest(self.identity())  # not kept, as the potential's is not

    @cached_property
    def _family_digest(self) -> str:
        return digest([structure_digest(each) for each in self.family])  # type: ignore[arg-type]

    def versions(self) -> dict[str, str]:
        return self.dft.versions() | self.start.versions()
