"""Fine-tuning SevenNet on forces and stress, on the compiled kernels and without torch.

The loss depends on the energy's gradient along the edges, so its own gradient is a mixed second
derivative. That is a difference of two first derivatives: the energy's gradient with respect to
the weights, taken again after each edge is nudged in the direction that raises the loss.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thermaflow.engines.sevennet.graph import Graph
from thermaflow.engines.sevennet.kernels.edges import MAX_DEGREE
from thermaflow.engines.sevennet.kernels.linear import Linear, degree_offsets
from thermaflow.engines.sevennet.network import CompiledNetwork
from thermaflow.engines.tuned import TunedEngine, pack_changes, untuned_arrays
from thermaflow.records import Evaluation

Arrays = dict[str, np.ndarray]

_MAPS = ("keep", "send", "receive")
STRESS_WEIGHT = 0.5
_NUDGE = 1e-3  # Å, root mean square over the edges


@dataclass(frozen=True)
class Schedule:
    """How far and how fast the weights move."""

    steps: int = 300
    rate: float = 1e-3  # Adam's largest step, as a fraction of the size of a matrix's entries
    batch: int = 4  # cells
    stress_weight: float = 0.5  # 1/Å: what turns a virial per atom into a force
    decay: float = 0.0  # pull towards the starting weights
    embedding_rate: float = 1.0


def tune(
    start: Mapping[str, np.ndarray],
    cells: Sequence[Evaluation],
    schedule: Schedule,
    watch: Any = None,
) -> Arrays:
    """The changes to the network's arrays that bring its forces and stresses to those given."""
    network = TunableNetwork(start)
    graphs = [Graph.of(cell.atoms, network.cutoff) for cell in cells]
    changes = {name: np.zeros_like(start[name]) for name in network.tunable}
    means, squares = ({name: each.copy() for name, each in changes.items()} for _ in range(2))
    sizes = {name: float(start[name].std()) for name in changes}
    sizes["embedding"] *= schedule.embedding_rate
    rng = np.random.default_rng(0)
    queue: list[int] = []
    for step in range(1, schedule.steps + 1):
        size = min(schedule.batch, len(cells))
        if len(queue) < size:
            queue += rng.permutation(len(cells)).tolist()
        batch, queue = queue[:size], queue[size:]
        graph = Graph.join([graphs[each] for each in batch])
        gradients = network.loss_gradient(graph, [cells[i] for i in batch], schedule.stress_weight)
        rate = schedule.rate * min(step / 20, 1) * (1 - (step - 1) / schedule.steps)
        for name, gradient in gradients.items():
            _adam(
                changes[name],
                means[name],
                squares[name],
                gradient,
                step,
                rate * sizes[name],
                rate * schedule.decay,
            )
        network.set_weights({name: start[name] + change for name, change in changes.items()})
        if watch:
            watch(step, network)
    return changes


def _adam(
    change: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    gradient: np.ndarray,
    step: int,
    rate: float,
    decay: float,
) -> None:
    mean += 0.1 * (gradient - mean)
    square += 0.01 * (gradient**2 - square)
    scale = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
    change *= 1 - decay
    change -= scale * mean / (np.sqrt(square) + 1e-9)


class _WatchedLinear(Linear):
    """Remembers what it was applied to, and what it last added to."""

    def __init__(self, matrices: Sequence[np.ndarray]) -> None:
        super().__init__(matrices)
        self.seen: list[np.ndarray] = []

    def add(self, features: np.ndarray, result: np.ndarray) -> None:
        self.seen.append(features)
        self.result = result
        super().add(features, result)

    def take(self) -> list[np.ndarray]:
        """What it saw since the last call, as (atoms × components, channels) for each degree."""
        rows, self.seen = np.concatenate(self.seen), []
        parts = np.split(rows, degree_offsets(self.inputs.tolist())[1:-1], axis=1)
        return [
            part.reshape(len(rows) * (2 * degree + 1), channels)
            for degree, (part, channels) in enumerate(zip(parts, self.inputs, strict=True))
        ]


class TunableNetwork(CompiledNetwork):
    """A network that also differentiates with respect to its embedding and linear maps."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        self._weights = {
            name: array
            for name, array in arrays.items()
            if name == "embedding" or any(f".{each}." in name for each in _MAPS)
        }
        self.tunable = [name for name, array in self._weights.items() if array.size]
        self.set_weights({})

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights |= weights
        self._embedding = self._weights["embedding"]
        self._maps = {}
        for index, layer in enumerate(self._layers):
            for name in _MAPS:
                matrices = [self._weights[f"{index}.{name}.{d}"] for d in range(MAX_DEGREE + 1)]
                pair = _WatchedLinear(matrices), _WatchedLinear([each.T for each in matrices])
                self._maps[f"{index}.{name}"] = pair
                setattr(layer, name, pair[0])
                setattr(layer, f"{name}_back", pair[1])

    def loss_gradient(
        self, graph: Graph, targets: Sequence[Evaluation], stress_weight: float = STRESS_WEIGHT
    ) -> Arrays:
        """The gradient of half the squared errors in force and virial, summed over the cells."""
        energies, d_vectors, before = self._energy_gradient(graph)
        found = graph.evaluations(energies, d_vectors)
        pairs = list(zip(found, targets, strict=True))
        forces = np.concatenate([ours.forces - theirs.forces for ours, theirs in pairs])
        virials = np.repeat(
            [(a.stress - b.stress) * a.atoms.get_volume() / len(a.atoms) for a, b in pairs],
            [len(cell) for cell in graph.cells],
            axis=0,
        )
        uphill = forces[graph.receivers] - forces[graph.senders]
        uphill += stress_weight**2 * np.einsum(
            "eij,ej->ei", virials[graph.receivers], graph.vectors
        )
        step = _NUDGE / (float(np.sqrt(np.mean(uphill**2))) + 1e-12)
        nudged = dataclasses.replace(graph, vectors=graph.vectors + step * uphill)
        after = self._energy_gradient(nudged)[2]
        return {name: (after[name] - before[name]) / step for name in self.tunable}

    def _energy_gradient(self, graph: Graph) -> tuple[np.ndarray, np.ndarray, Arrays]:
        energies, d_vectors = self(graph)
        gradient = {"embedding": np.zeros_like(self._embedding)}
        np.add.at(gradient["embedding"], graph.numbers, self._maps["0.send"][1].result)
        # A map's gradient is its input times the input of its transpose in the backward pass.
        for name, (forward, backward) in self._maps.items():
            for degree, (x, dy) in enumerate(zip(forward.take(), backward.take(), strict=True)):
                gradient[f"{name}.{degree}"] = x.T @ dy
        return energies, d_vectors, gradient

    def _share_out(self, graph: Graph) -> list[list[Any]]:
        """One thread, so that both passes see the atoms in the same order."""
        return [[block for share in super()._share_out(graph) for block in share]]


def tuned_engine(model: str, cells: Sequence[Evaluation]) -> TunedEngine:
    """The model tuned on these cells, for a number of steps that grows with theirs."""
    schedule = Schedule(steps=150 + 25 * len(cells))
    return TunedEngine(model, pack_changes(model, tune(untuned_arrays(model), cells, schedule)))
