import io

import numpy as np
import pytest
from ase.build import bulk

from thermaflow.engines.calculator import EmtEngine
from thermaflow.engines.embedded import SevenNetEngine
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.network import CompiledNetwork
from thermaflow.engines.sevennet.potential import Potential
from thermaflow.engines.tuned import TunedEngine, pack_changes, untuned_arrays
from thermaflow.engines.tuning import STRESS_WEIGHT, TunableNetwork, tuned_engine
from thermaflow.errors import CalculationError
from thermaflow.physics.anchoring.cells import displaced_cell
from thermaflow.physics.anchoring.errors import errors
from thermaflow.physics.relaxation import Convergence

MODEL = "7net-l3i5"


@pytest.fixture(scope="module")
def cells():
    return EmtEngine().evaluate([displaced_cell(bulk("Au", a=4.06), n, atoms=6) for n in range(4)])


@pytest.fixture(scope="module")
def tuned(cells):
    perfect = EmtEngine().evaluate([bulk("Au", a=a) for a in (4.02, 4.1)])
    return tuned_engine(MODEL, perfect + cells[:3])


@pytest.mark.parametrize("name", ["0.send.0", "1.keep.1", "2.receive.3"])
def test_the_gradient_is_the_slope_of_the_loss(cells, name):
    arrays = untuned_arrays(MODEL)
    atoms = [cell.atoms for cell in cells]  # two blocks of atoms
    shares = np.linspace(0.5, 2, len(cells))

    def loss(change):
        network = CompiledNetwork(arrays | {name: arrays[name] + change})
        total = 0.0
        found = Potential(network).evaluate(atoms)
        for ours, theirs, share in zip(found, cells, shares, strict=True):
            virial = (ours.stress - theirs.stress) * ours.atoms.get_volume() * STRESS_WEIGHT
            total += share * (np.sum((ours.forces - theirs.forces) ** 2) + np.sum(virial**2) / 6)
        return total / 2

    network = TunableNetwork(arrays)
    graph = Graph.join([Graph.of(each, network.cutoff) for each in atoms])
    gradient = network.loss_gradient(graph, cells, shares)[name]
    step = 0.01 * gradient / np.linalg.norm(gradient)
    assert (loss(step) - loss(-step)) / 2 == pytest.approx(np.sum(gradient * step), rel=0.03)


def test_tuning_carries_over_to_an_unseen_cell(cells, tuned):
    before, after = (
        errors(engine.evaluate([cells[3].atoms]), cells[3:]) for engine in (SevenNetEngine(), tuned)
    )
    assert after.force < before.force / 3
    assert after.pressure < before.pressure / 10


def test_the_volume_is_tuned_and_the_energy_is_not(tuned):
    teacher, untuned, ours = (
        engine.relax([bulk("Au")], "cell", Convergence())[0]
        for engine in (EmtEngine(), SevenNetEngine(), tuned)
    )
    assert ours.atoms.get_volume() == pytest.approx(teacher.atoms.get_volume(), rel=0.005)
    assert ours.energy == pytest.approx(untuned.energy, abs=1e-4)


def test_weights_with_a_pickle_are_not_loaded():
    file = io.BytesIO()
    np.savez(file, base=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle"):
        TunedEngine(MODEL, file.getvalue()).evaluate([bulk("Au")])


def test_weights_of_another_model_are_refused():
    with pytest.raises(CalculationError, match="another release"):
        TunedEngine("7net-0", pack_changes(MODEL, {})).evaluate([bulk("Au")])
