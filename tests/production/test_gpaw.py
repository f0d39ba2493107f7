import pytest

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
