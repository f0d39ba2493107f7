"""The gradient, in a network's weights, of a loss on its energies, forces and stresses.

Forces and stress come from the energy's gradient along the edges, so theirs is a mixed second
derivative. That is a difference of two first derivatives: the energy's gradient with respect to
the weights, taken again after each edge is nudged in the direction that raises the loss.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from thermaflow.potentials.graph import Graph
from thermaflow.potentials.network import Arrays, CompiledNetwork
from thermaflow.records import Evaluation

_NUDGE = 1e-3  # Å, root mean square over the edges


class Slopes(NamedTuple):
    """A loss's derivatives with respect to one cell's results."""

    energy: float
    forces: np.ndarray  # (atoms, 3)
    stress: np.ndarray  # (3, 3), symmetric


def loss_gradient(
    network: CompiledNetwork, graph: Graph, slopes: Callable[[list[Evaluation]], Sequence[Slopes]]
) -> Arrays:
    """`slopes` is given the network's answers for the graph's cells."""
    ones = np.ones(len(graph.numbers))
    energies, d_vectors, before = network.with_weight_gradients(graph, ones)
    by_cell = slopes(graph.evaluations(energies, d_vectors))
    counts = [len(cell) for cell in graph.cells]
    forces = np.concatenate([each.forces for each in by_cell])
    virials = [
        each.stress / cell.cell.volume for each, cell in zip(by_cell, graph.cells, strict=True)
    ]
    uphill = forces[graph.receivers] - forces[graph.senders]
    uphill += np.einsum(
        "eij,ej->ei", np.repeat(virials, counts, axis=0)[graph.receivers], graph.vectors
    )
    step = _NUDGE / (float(np.sqrt(np.mean(uphill**2))) + 1e-12)
    nudged = dataclasses.replace(graph, vectors=graph.vectors + step * uphill)
    factors = ones + step * np.repeat([each.energy for each in by_cell], counts)
    after = network.with_weight_gradients(nudged, factors)[2]
    return {name: (after[name] - before[name]) / step for name in before}
