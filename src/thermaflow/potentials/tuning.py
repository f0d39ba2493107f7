"""Fine-tuning a network on the forces and stresses of a few cells."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thermaflow.potentials.gradients import Slopes, loss_gradient
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.network import Arrays, CompiledNetwork
from thermaflow.potentials.optimiser import Soap
from thermaflow.records import Evaluation

# Chosen on held-back DFT forces. Tuning the embedding or the last layers carried over worse.
TUNED_LAYERS = 3
STRESS_WEIGHT = 0.3  # 1/Å: what turns a virial per atom into a force
RATE = 0.006  # the largest step, as a fraction of the size of a matrix's entries
BATCH = 4  # cells

_MAPS = ("keep", "send", "receive")
_AT_REST = 0.15  # eV/Å; a cell with smaller forces is there for its stress
_WARM_UP = 10  # steps


def tune(start: Mapping[str, np.ndarray], cells: Sequence[Evaluation]) -> str:
    """The changes that bring a network to these cells: an .npz file of numbers, in base64."""
    maps = tuple(f"{index}.{name}." for index in range(TUNED_LAYERS) for name in _MAPS)
    tuned = {name: each for name, each in start.items() if name.startswith(maps) and each.size}
    optimisers = {name: Soap(each.shape) for name, each in tuned.items()}
    radii = CompiledNetwork(start).radii
    graphs = [Graph.of(cell.atoms, radii) for cell in cells]
    shares = _shares(cells)
    rng = np.random.default_rng(0)
    size, steps = min(BATCH, len(cells)), 60 + 10 * len(cells)
    queue: list[int] = []
    for step in range(1, steps + 1):
        if len(queue) < size:
            queue += rng.permutation(len(cells)).tolist()
        batch, queue = queue[:size], queue[size:]
        gradients = loss_gradient(
            CompiledNetwork({**start, **tuned}),
            Graph.join([graphs[each] for each in batch]),
            lambda found, batch=batch: [  # type: ignore[misc]
                _slopes(ours, cells[each], shares[each])
                for ours, each in zip(found, batch, strict=True)
            ],
        )
        rate = RATE * min(step / _WARM_UP, 1) * (1 - (step - 1) / steps)
        for name, optimiser in optimisers.items():
            tuned[name] = tuned[name] - rate * start[name].std() * optimiser.step(gradients[name])
    changes: dict[str, Any] = {n: (each - start[n]).astype(np.float16) for n, each in tuned.items()}
    file = io.BytesIO()
    np.savez_compressed(file, **changes)
    return base64.b64encode(file.getvalue()).decode()


def with_changes(arrays: Arrays, changes: str) -> Arrays:
    """Add what `tune` gave, if anything."""
    if not changes:
        return arrays
    with np.load(io.BytesIO(base64.b64decode(changes))) as file:
        return arrays | {name: arrays[name] + change for name, change in file.items()}


def _slopes(found: Evaluation, wanted: Evaluation, share: float) -> Slopes:
    """Of half the squared errors in force and in virial per atom."""
    volume, count = found.atoms.get_volume(), len(found.atoms)
    stress = (STRESS_WEIGHT * volume) ** 2 / count * (found.stress - wanted.stress)
    return Slopes(0.0, share * (found.forces - wanted.forces), share * stress)


def _shares(cells: Sequence[Evaluation]) -> np.ndarray:
    """Each cell's weight in the loss, so that a family's stiff crystals do not drown its soft ones.

    The inverse size of its forces did better on held-back cells than the inverse square.
    """
    sizes = np.sqrt([np.mean(cell.forces**2) for cell in cells])
    displaced = sizes > _AT_REST
    typical = np.median(sizes[displaced]) if displaced.any() else 1.0
    counts = np.array([len(cell.atoms) for cell in cells])
    # A small cell at rest counts as much as its supercell would.
    return np.where(displaced, typical / np.maximum(sizes, _AT_REST), counts.max() / counts)
