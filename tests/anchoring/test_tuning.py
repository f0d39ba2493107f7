import base64
import io

import numpy as np
import pytest
from ase.build import bulk

from thermaflow.engines.calculator import EmtEngine
from thermaflow.engines.potential import PotentialEngine
from thermaflow.physics.anchoring.cells import displaced_cell
from thermaflow.physics.anchoring.errors import errors
from thermaflow.physics.relaxation import Convergence


@pytest.fixture(scope="module")
def cells():
    return EmtEngine().evaluate([displaced_cell(bulk("Au", a=4.06), n, atoms=6) for n in range(4)])


@pytest.fixture(scope="module")
def tuned(cells):
    perfect = EmtEngine().evaluate([bulk("Au", a=a) for a in (4.02, 4.1)])
    return PotentialEngine().tuned(perfect + cells[:3])


def test_tuning_carries_over_to_an_unseen_cell(cells, tuned):
    before, after = (
        errors(engine.evaluate([cells[3].atoms]), cells[3:])
        for engine in (PotentialEngine(functional="PBE"), tuned)
    )
    assert after.force < before.force / 3
    assert after.pressure < before.pressure / 10


def test_the_volume_is_tuned_and_the_energy_is_not(tuned):
    teacher, untuned, ours = (
        engine.relax([bulk("Au")], "cell", Convergence())[0]
        for engine in (EmtEngine(), PotentialEngine(functional="PBE"), tuned)
    )
    assert ours.atoms.get_volume() == pytest.approx(teacher.atoms.get_volume(), rel=0.005)
    assert ours.energy == pytest.approx(untuned.energy, abs=1e-4)


def test_weights_with_a_pickle_are_not_loaded():
    file = io.BytesIO()
    np.savez(file, readout=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle"):
        PotentialEngine(changes=base64.b64encode(file.getvalue()).decode()).evaluate([bulk("Au")])
