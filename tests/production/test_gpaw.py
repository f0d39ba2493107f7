import pytest
from ase import Atoms

import thermaflow as tf

pytestmark = pytest.mark.gpaw


def test_silicon_with_pbe_and_pbesol(tmp_path):
    campaign = {"materials": ["diamond:Si"], "properties": ["bulk_modulus", "cohesive_energy"]}
    [pbe] = tf.run(campaign | {"engine": "gpaw"}, tmp_path).rows
    assert pbe["bulk_modulus"] == pytest.approx(88.5, rel=0.05)
    assert pbe["cohesive_energy"] == pytest.approx(4.55, abs=0.15)
    assert pbe["cohesive_energy_raw"] == pbe["cohesive_energy"]

    engine = {"name": "gpaw", "functional": "PBEsol", "cutoff": 300, "kpoint_density": 500}
    [pbesol] = tf.run(campaign | {"engine": engine}, tmp_path).rows
    # Published PBEsol: a = 5.43 Å and 4.94 eV. A PBE atom would put the energy far off.
    assert (8 * pbesol["volume_per_atom"]) ** (1 / 3) == pytest.approx(5.43, abs=0.02)
    assert pbesol["cohesive_energy"] == pytest.approx(4.94, abs=0.15)
    assert [row["engine_label"] for row in tf.results(tmp_path)] == ["gpaw PBE", "gpaw PBEsol"]


def test_the_cells_own_moments_are_used_unless_spin_is_switched_off():
    """Hydrogen atoms this far apart carry a moment each, and prefer them opposed."""

    def energy(moments, **settings):
        engine = tf.as_engine({"name": "gpaw", "cutoff": 250, "kpoints": [2, 2, 2], **settings})
        cell = Atoms("H2", [[0, 0, 0], [1.6] * 3], cell=[3.2] * 3, magmoms=moments, pbc=True)
        return engine.evaluate([cell])[0].energy

    assert energy([1, -1]) < energy([1, 1]) - 0.02 < energy([1, -1], magnetic=False) - 0.2
