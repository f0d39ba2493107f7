import numpy as np
import pytest
from ase.build import bulk, make_supercell
from ase.calculators.emt import EMT
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from helpers import alloy
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.analysis.elasticity import ElasticTensor
from pymatgen.io.ase import AseAtomsAdaptor

from thermaflow.engines.calculator import EmtEngine
from thermaflow.errors import UnconvergedError
from thermaflow.physics import elasticity
from thermaflow.physics.elasticity import Moduli, strained
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.physics.relaxation import Convergence, Coordinates
from thermaflow.physics.symmetry import VOIGT_PAIRS, find_symmetry
from thermaflow.units import EV_PER_A3_TO_GPA

ENGINE = EmtEngine()
TIGHT = Convergence(force_tolerance=1e-5, stress_tolerance=1e-4)
seeds = st.integers(0, 2**31)


def disturbed(seed):
    rng = np.random.default_rng(seed)
    atoms = strained(alloy("Cu", "Au"), rng.normal(0, 0.02, (3, 3)))
    atoms.rattle(0.08, rng=rng)
    return atoms


def relaxed_by_ase(atoms, cell):
    atoms = atoms.copy()
    atoms.calc = EMT()
    BFGS(FrechetCellFilter(atoms) if cell else atoms, logfile=None).run(fmax=1e-5)
    return atoms


@pytest.mark.parametrize("atoms", [bulk("Ni", "hcp", a=2.7, c=3.9), disturbed(1)])
def test_relaxation_finds_the_minimum_that_ase_finds(atoms):
    [found] = ENGINE.relax([atoms], "cell", TIGHT)
    expected = relaxed_by_ase(atoms, cell=True)
    assert found.energy == pytest.approx(expected.get_potential_energy(), abs=1e-7)
    assert found.atoms.get_volume() == pytest.approx(expected.get_volume(), rel=1e-5)


@given(seeds)
def test_gradient_is_the_slope_of_the_energy(seed):
    space = Coordinates(disturbed(seed), "cell")
    x, direction = np.random.default_rng(seed).normal(0, 0.03, (2, space.size))
    low, middle, high = ENGINE.evaluate(
        [space.atoms_at(x + h * direction) for h in (-1e-4, 0, 1e-4)]
    )
    slope = (high.energy - low.energy) / 2e-4
    assert space.gradient(x, middle) @ direction == pytest.approx(slope, abs=1e-6)


@given(seeds)
def test_shape_relaxation_keeps_the_volume_and_leaves_only_pressure(seed):
    atoms = disturbed(seed)
    [found] = ENGINE.relax([atoms], "shape", Convergence())
    assert found.atoms.get_volume() == pytest.approx(atoms.get_volume(), rel=1e-10)
    deviator = found.stress - np.trace(found.stress) / 3 * np.eye(3)
    assert np.abs(deviator).max() * EV_PER_A3_TO_GPA <= 5e-3
    assert np.linalg.norm(found.forces, axis=1).max() <= 1e-3


def test_stress_alone_keeps_a_cubic_cell_unconverged():
    with pytest.raises(UnconvergedError, match=r"force 0 eV/Å.*stress \d"):
        ENGINE.relax([bulk("Cu", a=3.4)], "cell", Convergence(max_steps=1))


def test_nearest_neighbor_may_be_an_image_in_a_skewed_cell():
    skewed = make_supercell(bulk("Cu", a=3.6), [[1, 7, 0], [0, 1, 9], [0, 0, 1]])
    assert nearest_neighbor_distance(skewed) == pytest.approx(3.6 / np.sqrt(2))


def trigonal():
    atoms = bulk("Cu", "hcp", a=2.65).repeat((1, 1, 2))
    atoms.symbols[:2] = ["Au", "Ni"]
    return atoms


@pytest.mark.parametrize(
    ("start", "strains"), [(alloy("Cu", "Au"), 2), (bulk("Ni", "hcp", a=2.5), 3), (trigonal(), 3)]
)
def test_elastic_tensor_equals_six_strains_relaxed_by_ase(start, strains):
    atoms = ENGINE.relax([start], "cell", TIGHT)[0].atoms
    assert len(elasticity.independent_strains(find_symmetry(atoms))) <= strains
    expected = np.zeros((6, 6))
    for column, (i, j) in enumerate(VOIGT_PAIRS):
        strain = np.zeros((3, 3))
        strain[i, j] += 0.001
        strain[j, i] += 0.001
        plus, minus = (relaxed_by_ase(strained(atoms, s), False) for s in (strain, -strain))
        expected[:, column] = (plus.get_stress() - minus.get_stress()) / 0.004 * EV_PER_A3_TO_GPA
    tensor = elasticity.elastic_tensor(
        atoms, 0.002, lambda cells: ENGINE.relax(cells, "ions", TIGHT)
    )
    np.testing.assert_allclose(tensor, expected, atol=0.3)


@given(seeds)
def test_moduli_and_debye_temperature_equal_pymatgen(seed):
    root = np.random.default_rng(seed).normal(0, 4, (6, 6))
    tensor = root @ root.T + 30 * np.eye(6)
    peer, atoms = ElasticTensor.from_voigt(tensor), bulk("Si")
    hill = Moduli.hill(tensor)
    assert (hill.bulk, hill.shear) == pytest.approx((peer.k_vrh, peer.g_vrh))
    assert hill.poisson_ratio == pytest.approx(peer.homogeneous_poisson)
    expected = peer.debye_temperature(AseAtomsAdaptor.get_structure(atoms))
    assert elasticity.debye_temperature(atoms, hill) == pytest.approx(expected, rel=1e-3)


def test_slack_conductivity_of_silicon_from_measured_moduli():
    # By hand: ν = 0.2229, γ = 1.378, θ = 648 K, A = 3.253e-6, δ = 2.715 Å, M = 28.09, n = 2.
    kappa = elasticity.slack_conductivity(bulk("Si", a=5.431), Moduli(97.8, 66.5), 300)
    assert kappa == pytest.approx(74.7, rel=0.01)
