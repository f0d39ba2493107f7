import json

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, make_supercell
from ase.calculators.emt import EMT
from ase.eos import EquationOfState
from ase.units import GPa
from fakes import PretendDft
from helpers import alloy, assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from jobflow import Flow, JobStore, job, run_locally
from maggma.stores import MemoryStore
from monty.json import MontyDecoder, MontyEncoder
from pymatgen.core import Structure

import thermaflow as tf
from thermaflow.storage.results import ResultStore

MAKERS = [tf.RelaxationMaker, tf.BulkModulusMaker, tf.CohesiveEnergyMaker, tf.ElasticityMaker]


def output_of(flow, store=None):
    """Run with jobflow's own runner, on mongomock."""
    store = store or JobStore(MemoryStore())
    run_locally(flow, store=store, log=False, raise_immediately=True)
    return flow.output.resolve(store)


def values(maker, structure):
    record = output_of(maker.make(structure))
    assert record["status"] == "ok", record["reason"]
    return record["values"]


def emt_energy(atoms):
    atoms.calc = EMT()
    return atoms.get_potential_energy()


@pytest.fixture(scope="module")
def copper_equation_of_state():
    cells = [bulk("Cu", a=a) for a in np.linspace(3.575, 3.605, 7)]
    volumes = [cell.get_volume() for cell in cells]
    return EquationOfState(volumes, [emt_energy(cell) for cell in cells]).fit()


def test_copper_equals_ase(copper_equation_of_state):
    volume, energy, modulus = copper_equation_of_state
    atom = emt_energy(Atoms("Cu", cell=[10] * 3, pbc=True))
    relaxed = values(tf.RelaxationMaker(engine="emt"), "fcc:Cu")
    assert relaxed["volume_per_atom"] == pytest.approx(volume, rel=1e-4)
    assert relaxed["nearest_neighbor_distance"] == pytest.approx((volume * 2**0.5) ** (1 / 3), 1e-4)
    cohesion = values(tf.CohesiveEnergyMaker(engine="emt"), "fcc:Cu")
    assert cohesion["cohesive_energy"] == pytest.approx(atom - energy, abs=1e-6)
    assert cohesion["cohesive_energy_raw"] == cohesion["cohesive_energy"]
    central = values(tf.BulkModulusMaker(engine="emt"), "fcc:Cu")["bulk_modulus"]
    assert central == pytest.approx(modulus / GPa, rel=0.01)


def test_the_papers_forward_difference_is_biased_low(copper_equation_of_state):
    maker = tf.BulkModulusMaker(engine="emt", difference="forward", volume_strain=0.01)
    ratio = values(maker, "fcc:Cu")["bulk_modulus"] / (copper_equation_of_state[2] / GPa)
    assert ratio == pytest.approx(0.973, abs=0.005)


@settings(max_examples=4)
@given(st.integers(0, 2**31))
def test_cell_choice_orientation_and_atom_order_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    plain = bulk("Cu", "hcp", a=2.7)
    plain[0].symbol = "Au"
    other = make_supercell(plain, np.triu(rng.integers(-2, 3, (3, 3)), 1) + np.diag([1, 2, 1]))
    other.rotate(rng.uniform(0, 360), rng.normal(size=3), rotate_cell=True)
    other.translate(rng.normal(size=3))
    other = other[rng.permutation(len(other))]
    for maker, field, tolerance in [
        (tf.BulkModulusMaker, "bulk_modulus", 0.05),
        (tf.ElasticityMaker, "shear_modulus", 0.05),
        (tf.CohesiveEnergyMaker, "cohesive_energy", 1e-6),
    ]:
        first, second = (values(maker(engine="emt"), each)[field] for each in (plain, other))
        assert first == pytest.approx(second, abs=tolerance)


@pytest.mark.parametrize(
    ("crystal", "modulus", "cohesive_energy"),
    [  # The Materials Project's moduli; the corrected energies of sevenn's own calculator
        ("diamond:Si", 83.0, 4.60),
        ("rocksalt:NaCl", 23.8, 3.16),
        ("rocksalt:MgO", 151.5, 5.18),
        ("zincblende:GaAs", 60.7, 3.19),
        ("zincblende:AlP", 82.8, 4.16),
    ],
)
def test_default_engine_gives_the_expected_moduli_and_cohesion(crystal, modulus, cohesive_energy):
    assert values(tf.BulkModulusMaker(), crystal)["bulk_modulus"] == pytest.approx(
        modulus, rel=0.15
    )
    cohesion = values(tf.CohesiveEnergyMaker(), crystal)
    assert cohesion["cohesive_energy"] == pytest.approx(cohesive_energy, abs=0.25)
    assert "corrected" in cohesion["cohesive_energy_reference"]
    assert cohesion["cohesive_energy_raw"] != cohesion["cohesive_energy"]


def test_a_crystal_beyond_the_potentials_cutoff_gets_no_volume():
    record = output_of(tf.RelaxationMaker(engine={"model": "7net-l3i5"}).make(bulk("Cs")))
    assert (record["status"], record["values"]) == ("failed", {})
    assert "Use a DFT engine" in record["reason"]


def test_an_unstable_tensor_gives_no_moduli():
    record = output_of(tf.ElasticityMaker(engine="emt").make("bcc:Cu"))
    assert (record["status"], record["values"]) == ("unstable", {})
    assert np.linalg.eigvalsh(record["details"]["elastic_tensor"])[0] < 0


@pytest.mark.parametrize("maker", MAKERS)
def test_flows_survive_serialisation(maker):
    flow = maker(engine="emt", convergence=tf.Convergence(max_steps=77)).make("fcc:Al")
    record = output_of(MontyDecoder().decode(json.dumps(flow, cls=MontyEncoder)))
    assert record["status"] == "ok"
    assert record["settings"]["convergence"]["max_steps"] == 77
    assert set(record["units"]) <= set(record["values"])
    assert record["engine"]["name"] == "emt"
    assert "ase" in record["versions"]


@job
def my_structure():
    return Structure([[0, 2, 2], [2, 0, 2], [2, 2, 0]], ["Al"], [[0, 0, 0]])


def test_a_maker_takes_the_output_of_a_users_job_and_an_atomate2_maker():
    from atomate2.ase.jobs import EmtRelaxMaker

    first = my_structure()
    second = tf.BulkModulusMaker(engine=EmtRelaxMaker()).make(first.output)
    record = output_of(Flow([first, second], output=second.output))
    expected = values(tf.BulkModulusMaker(engine="emt"), "fcc:Al")["bulk_modulus"]
    assert record["values"]["bulk_modulus"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("maker", MAKERS[1:])
def test_dft_scheduling_gives_the_same_result_with_one_job_per_calculation(maker):
    store = JobStore(MemoryStore())
    fanned_out = output_of(maker(engine=PretendDft()).make(alloy("Cu", "Au")), store)
    assert_same(fanned_out["values"], values(maker(engine="emt"), alloy("Cu", "Au")))
    calculations = list(ResultStore.of(store).find("records", {"property": "calculation"}))
    expected = 5 if maker is tf.ElasticityMaker else 3
    assert len(calculations) == store.count({"name": {"$regex": " emt "}}) == expected


def test_bad_settings_are_named():
    with pytest.raises(tf.InputError, match=r"volume_strain = -1: .*greater than 0"):
        tf.BulkModulusMaker(volume_strain=-1)
    with pytest.raises(tf.InputError, match="emt does not support Si"):
        tf.BulkModulusMaker(engine="emt").make("diamond:Si")
