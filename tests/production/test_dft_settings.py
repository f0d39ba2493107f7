"""What the DFT engines choose before they run anything."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
import spglib
from ase import Atoms
from ase.build import bulk
from hypothesis import given
from hypothesis import strategies as st

import thermaflow as tf
from thermaflow.engines.dft import starting_moments
from thermaflow.engines.program import command_words
from thermaflow.errors import CalculationError
from thermaflow.physics.relaxation import relax_together
from thermaflow.physics.symmetry import standard_primitive

CENTRINGS = {
    "P": [],
    "I": [[0.5, 0.5, 0.5]],
    "C": [[0.5, 0.5, 0]],
    "F": [[0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]],
}
LENGTHS = st.sampled_from([3.0, 4.1, 7.3, 12.0])


@pytest.mark.parametrize("centring", CENTRINGS)
@given(lengths=st.tuples(LENGTHS, LENGTHS, LENGTHS), density=st.integers(50, 5000))
def test_every_rotation_of_a_crystal_maps_its_mesh_onto_itself(centring, lengths, density):
    sites = [[0, 0, 0], *CENTRINGS[centring]]
    cell = standard_primitive(
        Atoms(["In"] * len(sites), scaled_positions=sites, cell=lengths), 1e-3
    )
    mesh = np.array(tf.as_engine({"name": "qe", "kpoint_density": density}).mesh(cell))
    turns = spglib.get_symmetry((cell.cell, [[0, 0, 0]], [1]))["rotations"]
    steps = turns / mesh[:, None] * mesh  # each generator of the mesh, turned, in its divisions
    np.testing.assert_allclose(steps, steps.round(), atol=1e-9)
    assert 0.4 < mesh.prod() / density < 2.5


def test_moments_come_from_the_cell_or_else_from_its_elements():
    oxide = bulk("NiO", "rocksalt", a=4.2).repeat((2, 1, 1))
    assert starting_moments(oxide, None).tolist() == [3, 0, 3, 0]
    oxide.set_initial_magnetic_moments([2, 0, -2, 0])
    assert starting_moments(oxide, None).tolist() == [2, 0, -2, 0]
    assert not starting_moments(oxide, False).any()
    oxide.set_initial_magnetic_moments(None)
    oxide.set_initial_magnetic_moments(np.outer([1, 0, -1, 0], [1.2, 1.6, 0]))
    assert starting_moments(oxide, None) == pytest.approx([2, 0, -2, 0])
    oxide.set_initial_magnetic_moments([[2, 0, 0], [0, 0, 0], [0, 2, 0], [0, 0, 0]])
    with pytest.raises(CalculationError, match="not collinear"):
        starting_moments(oxide, None)


def test_a_relaxation_gets_past_a_jump_of_the_basis():
    """With a low cutoff and few k-points, the energy drops at once where plane waves come in."""

    def evaluate(cells):
        found = tf.as_engine("emt").evaluate(cells)
        return [replace(f, energy=f.energy - 0.01 * (f.atoms.get_volume() > 16.2)) for f in found]

    [found] = relax_together([bulk("Al", a=4.05)], evaluate, "cell", tf.Convergence(max_steps=20))
    assert found.atoms.get_volume() == pytest.approx(15.93, abs=0.01)


def test_mpi_ranks_get_the_jobs_cores_and_one_thread_each(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    words = command_words("mpirun -np $OMP_NUM_THREADS pw.x")
    assert words == ["env", "OMP_NUM_THREADS=1", "mpirun", "-np", "8", "pw.x"]
    hybrid = command_words("OMP_NUM_THREADS=4 printenv OMP_NUM_THREADS")
    assert subprocess.check_output(hybrid) == b"4\n"


def test_gpaws_ids_are_those_of_stored_results():
    assert tf.as_engine("gpaw").id == "b22bf53e3809e3b93c01043faf034b76"
    assert tf.as_engine("gpaw-quick").id == "f3c38298a5ad9a9789f51e690252149f"
