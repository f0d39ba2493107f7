"""SevenNet with tuned weights, and the form in which those are kept."""

import hashlib
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from ase import Atoms

from thermaflow.engines.base import Engine
from thermaflow.engines.sevennet import weights
from thermaflow.errors import CalculationError, InputError
from thermaflow.physics.relaxation import Convergence, Freedom, relax_together
from thermaflow.records import Evaluation

if TYPE_CHECKING:
    from thermaflow.engines.sevennet.potential import Potential


@dataclass(frozen=True)
class TunedEngine(Engine):
    """`model` plus the `changes` that `pack_changes` wrote. It lives only inside a job."""

    model: str
    changes: bytes = field(repr=False)

    name: ClassVar[str] = "tuned"
    fidelity: ClassVar[str] = "anchored"

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        return _potential(self.model, self.changes).evaluate(cells)

    def relax(
        self, cells: Sequence[Atoms], freedom: Freedom, convergence: Convergence
    ) -> list[Evaluation]:
        """Tuning fits no energies, so a relaxed crystal gets that of the untuned model."""
        from thermaflow.engines.sevennet.potential import load_potential

        relaxed = super().relax(cells, freedom, convergence)
        if freedom != "cell":
            return relaxed
        evaluate = load_potential(self.model).evaluate
        untuned = relax_together([each.atoms for each in relaxed], evaluate, freedom, convergence)
        return [
            Evaluation(ours.atoms, theirs.energy, ours.forces, ours.stress)
            for ours, theirs in zip(relaxed, untuned, strict=True)
        ]

    def supported_elements(self) -> Iterable[str]:
        return weights.supported_elements(self.model)

    def identity(self) -> dict[str, Any]:
        changes = hashlib.sha256(self.changes).hexdigest()
        return {
            "name": self.name,
            "weights": weights.weights_digest(self.model),
            "changes": changes,
        }


def untuned_arrays(model: str) -> dict[str, np.ndarray]:
    """The arrays that the compiled network runs on."""
    from thermaflow.engines.sevennet.array_cache import keep_arrays, read_arrays

    digest = weights.weights_digest(model)
    arrays = read_arrays(digest)
    if arrays is None:
        from thermaflow.engines.sevennet.conversion import is_convertible, network_arrays
        from thermaflow.engines.sevennet.potential import sevenn_model

        stock = sevenn_model(model)
        if not is_convertible(stock):
            raise InputError(f"{model} cannot be tuned: it is not built like 7net-l3i5 or 7net-0")
        arrays = network_arrays(stock)
        keep_arrays(digest, arrays)
    return arrays


def pack_changes(model: str, changes: Mapping[str, np.ndarray]) -> bytes:
    """An .npz file of numbers alone, so loading it runs no code."""
    arrays: dict[str, Any] = {name: each.astype(np.float16) for name, each in changes.items()}
    file = io.BytesIO()
    np.savez_compressed(file, base=weights.weights_digest(model), **arrays)
    return file.getvalue()


@lru_cache(maxsize=2)
def _potential(model: str, packed: bytes) -> "Potential":
    from thermaflow.engines.sevennet.network import CompiledNetwork
    from thermaflow.engines.sevennet.potential import Potential

    changes = dict(np.load(io.BytesIO(packed), allow_pickle=False))
    if changes.pop("base") != weights.weights_digest(model):
        raise CalculationError(f"the tuned weights were made for another release of {model}")
    arrays = untuned_arrays(model)
    tuned = {name: arrays[name] + change for name, change in changes.items()}
    return Potential(CompiledNetwork(arrays | tuned))
