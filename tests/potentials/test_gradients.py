import numpy as np
import pytest
from ase.build import bulk

from thermaflow.engines.weights import EMBEDDED, weights_of
from thermaflow.physics.anchoring.cells import displaced_cell
from thermaflow.potentials.gradients import Slopes, loss_gradient
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.network import CompiledNetwork
from thermaflow.potentials.optimiser import Soap


@pytest.mark.parametrize(
    "name", ["embedding", "0.send.0", "1.keep.1", "2.receive.3", "3.radial", "readout", "shift"]
)
def test_the_gradient_is_the_slope_of_the_loss(name):
    arrays = weights_of(EMBEDDED).arrays()
    network = CompiledNetwork(arrays)
    crystals = [bulk("NaCl", "rocksalt", a=5.6), bulk("GaP", "zincblende", a=5.4)]
    cells = [displaced_cell(each, 0, atoms=8) for each in crystals]  # two blocks of atoms
    graph = Graph.join([Graph.of(each, network.radii) for each in cells])

    def slopes(found):
        return [Slopes(0.01 * each.energy, each.forces, 1e3 * each.stress) for each in found]

    def loss(change):
        changed = CompiledNetwork(
            arrays | {name: (arrays[name] + change).astype(arrays[name].dtype)}
        )
        return sum(
            0.01 * each.energy**2 + np.sum(each.forces**2) + 1e3 * np.sum(each.stress**2)
            for each in graph.evaluations(*changed(graph))
        )

    gradient = loss_gradient(network, graph, slopes)[name]
    step = 0.01 * gradient / np.sum(gradient**2)
    assert (loss(step) - loss(-step)) / 4 == pytest.approx(0.01, rel=0.03)


def test_the_optimiser_solves_an_ill_conditioned_least_squares():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(400, 12)) * np.geomspace(1, 1e-2, 12) @ rng.normal(size=(12, 12))
    truth, weights, optimiser = rng.normal(size=(12, 5)), np.zeros((12, 5)), Soap((12, 5))
    for step in range(600):
        batch = inputs[rng.integers(400, size=32)]
        weights -= 0.1 * (1 - step / 600) * optimiser.step(batch.T @ batch @ (weights - truth))
    assert np.linalg.norm(inputs @ (weights - truth)) < 2e-3 * np.linalg.norm(inputs @ truth)
