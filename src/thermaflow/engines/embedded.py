"""SevenNet, the engine that needs no download and no DFT code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ase import Atoms

from thermaflow.engines.base import Engine
from thermaflow.engines.sevennet import weights
from thermaflow.records import Evaluation


@dataclass(frozen=True)
class SevenNetEngine(Engine):
    """`model` is 7net-l3i5, 7net-0, or the path of a checkpoint."""

    model: str = "7net-l3i5"

    name: ClassVar[str] = "sevennet"
    packages: ClassVar[tuple[str, ...]] = ("sevenn", "torch")
    paths: ClassVar[tuple[str, ...]] = ("model",)
    knows_free_atoms: ClassVar[bool] = False
    reach: ClassVar[float] = 4.75  # the cutoff is 5 Å, and bonds fade out before it

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        from thermaflow.engines.sevennet.potential import load_potential

        return load_potential(self.model).evaluate(cells)

    def supported_elements(self) -> Iterable[str]:
        return weights.supported_elements(self.model)

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "weights": weights.weights_digest(self.model)}

    @property
    def label(self) -> str:
        return f"sevennet {self.model}"

    def static_maker(self) -> Any:
        """An atomate2 Maker on the same fast calculator, to inject into atomate2's own flows."""
        from atomate2.forcefields.jobs import ForceFieldStaticMaker

        return ForceFieldStaticMaker(
            calculator_meta="thermaflow.engines.sevennet.calculator.sevennet_calculator",
            calculator_kwargs={"model": self.model},
        )
