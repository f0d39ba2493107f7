"""The engine for the potentials that run on thermaflow's own kernels."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from ase import Atoms

from thermaflow.engines.base import Engine
from thermaflow.engines.weights import CORRECTION, EMBEDDED, Weights, weights_of
from thermaflow.errors import InputError
from thermaflow.helptext import with_fields
from thermaflow.material import digest
from thermaflow.physics.relaxation import Convergence, Freedom
from thermaflow.records import Evaluation

if TYPE_CHECKING:
    from thermaflow.engines.sevennet.potential import Potential

_BOND_SHARE = 0.95  # of a potential's range; bonds fade out before its end
_LONGEST_RANGE = 6.0  # Å, that of Nequix, from which the embedded model learned
# An energy errs by the square of what is left of the forces and the stress.
_LOOSER_FOR_ENERGY = 5


@with_fields()
@dataclass(frozen=True)
class PotentialEngine(Engine):
    """A neural potential, by default the embedded one."""

    # thermaflow-1 (embedded), 7net-l3i5, 7net-0, or the path of a SevenNet checkpoint
    model: str = EMBEDDED
    # PBEsol adds a correction to a model that was trained on PBE. It is the default for the
    # embedded model and Nequix; other models are taken as they are
    functional: Literal["PBE", "PBEsol"] | None = None
    changes: str = field(default="", repr=False)  # from tuning; such an engine lives inside a job

    name: ClassVar[str] = "sevennet"
    paths: ClassVar[tuple[str, ...]] = ("model",)
    knows_free_atoms: ClassVar[bool] = False

    @cached_property
    def weights(self) -> Weights:
        return weights_of(self.model)

    @property
    def corrected(self) -> bool:
        return self.functional_name == "PBEsol"

    @property
    def functional_name(self) -> str | None:
        return self.weights.imitates(self.functional)

    @property
    def potential(self) -> "Potential":
        from thermaflow.engines.sevennet.potential import assemble

        return assemble(self.weights, self.weights.digest, self.corrected, self.changes)

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        return self.potential.evaluate(cells)

    @cached_property
    def for_energies(self) -> Self:
        if not (self.corrected or self.changes):
            return self
        functional = "PBE" if self.corrected else self.functional
        return dataclasses.replace(self, functional=functional, changes="")

    def relax(
        self, cells: Sequence[Atoms], freedom: Freedom, convergence: Convergence
    ) -> list[Evaluation]:
        """A relaxed crystal gets the energy of the plain model, at that model's own volume."""
        relaxed = super().relax(cells, freedom, convergence)
        if freedom != "cell" or self.for_energies is self:
            return relaxed
        looser = dataclasses.replace(
            convergence,
            force_tolerance=_LOOSER_FOR_ENERGY * convergence.force_tolerance,
            stress_tolerance=_LOOSER_FOR_ENERGY * convergence.stress_tolerance,
        )
        plain = self.for_energies.relax([each.atoms for each in relaxed], freedom, looser)
        return [
            dataclasses.replace(ours, energy=theirs.energy)
            for ours, theirs in zip(relaxed, plain, strict=True)
        ]

    def tuned(self, cells: Sequence[Evaluation]) -> Self:
        """The engine, fine-tuned on the forces and stresses of these cells."""
        from thermaflow.engines.sevennet.potential import Potential
        from thermaflow.potentials.tuning import tune

        if (arrays := self.weights.arrays()) is None:
            raise InputError(f"{self.model} cannot be tuned: it is not built like 7net-l3i5")
        atoms = [cell.atoms for cell in cells]
        whole, bare = self.evaluate(atoms), Potential(self.potential.network).evaluate(atoms)
        # The correction stays as it is, so the network has to give the rest.
        wanted = [
            Evaluation(c.atoms, 0.0, c.forces - w.forces + b.forces, c.stress - w.stress + b.stress)
            for c, w, b in zip(cells, whole, bare, strict=True)
        ]
        return dataclasses.replace(self, changes=tune(arrays, wanted))

    def reach(self, crystal: Atoms) -> float:
        longest = 2 * self.potential.network.radii[crystal.numbers].max()
        return _BOND_SHARE * min(float(longest), _LONGEST_RANGE)

    @property
    def scored_as(self) -> str | None:
        return self.model

    def supported_elements(self) -> Iterable[str]:
        return self.weights.elements or self.potential.elements

    def check_installed(self) -> None:
        self.weights.require()
        if self.corrected:
            CORRECTION.require()

    def identity(self) -> dict[str, Any]:
        identity = {"name": self.name, "weights": self.weights.digest}
        if self.corrected:
            identity["pbesol_correction"] = CORRECTION.digest
        if self.changes:
            identity["changes"] = digest(self.changes)
        return identity

    @property
    def id(self) -> str:
        """Not kept, since a checkpoint may be trained further while this object lives."""
        return digest(self.identity())

    @property
    def packages(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.weights.packages

    @property
    def label(self) -> str:
        model = self.model if self.model.startswith(self.name) else f"{self.name} {self.model}"
        return f"{model} + PBEsol correction" if self.corrected else model

    def static_maker(self) -> Any:
        """An atomate2 Maker on the same fast calculator, to inject into atomate2's own flows."""
        from atomate2.forcefields.jobs import ForceFieldStaticMaker

        return ForceFieldStaticMaker(
            calculator_meta="thermaflow.engines.sevennet.calculator.sevennet_calculator",
            calculator_kwargs={"model": self.model, "functional": self.functional},
        )


@with_fields()
@dataclass(frozen=True)
class NequixEngine(PotentialEngine):
    """The same engine with the weights of Nequix-OAM-1-PFT (Koker et al., arXiv:2601.07742)."""

    model: Literal["nequix-oam-1-pft"] = "nequix-oam-1-pft"  # the only one

    name: ClassVar[str] = "nequix"
