import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111, molecule
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from thermaflow.engines.sevennet.calculator import sevennet_calculator
from thermaflow.engines.sevennet.potential import load_potential
from thermaflow.errors import CalculationError, InputError
from thermaflow.potentials import network

BUNDLED_MODELS = ["7net-l3i5", "7net-0"]
seeds = st.integers(0, 2**32 - 1)


def random_cell(seed):
    """Up to five atoms of any elements, no closer than 0.6 of a covalent bond."""
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 6)
    while True:
        cell = Atoms(rng.choice(sorted(load_potential().elements), count), pbc=True)
        cell.cell = (np.eye(3) + rng.normal(0, 0.2, (3, 3))) * np.cbrt(count * rng.uniform(10, 40))
        cell.set_scaled_positions(rng.uniform(-2, 3, (count, 3)))
        if not len(neighbor_list("i", cell, 0.6 * covalent_radii[cell.numbers])):
            return cell


def rattled(cell):
    cell.rattle(0.05, seed=1)
    return cell


def assert_same(found, expected, tolerance=1e-4):
    assert found.energy == pytest.approx(expected.energy, abs=tolerance * len(found.atoms))
    np.testing.assert_allclose(found.forces, expected.forces, rtol=1e-5, atol=tolerance)
    np.testing.assert_allclose(found.stress, expected.stress, rtol=1e-5, atol=tolerance / 10)


@pytest.mark.parametrize("name", BUNDLED_MODELS)
@given(seed=seeds)
def test_random_cells_match_sevenn(name, stock_model, assert_matches_sevenn, seed):
    (found,) = load_potential(name).evaluate([random_cell(seed)])
    assert_matches_sevenn(found, stock_model(name))


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_dimers_match_sevenn_from_short_bonds_to_the_cutoff(
    name, stock_model, assert_matches_sevenn
):
    bonds = [("H2", 0.4), ("H2", 0.74), ("CO", 0.8), ("Si2", 1.3)]
    bonds += [("CsI", length) for length in (4.499, 4.5, 4.501, 4.9999, 5.0001)]
    dimers = [Atoms(pair, [(0, 0, 0), (0, 0, r)], cell=[12] * 3, pbc=True) for pair, r in bonds]
    for found in load_potential(name).evaluate(dimers):
        assert_matches_sevenn(found, stock_model(name))


@pytest.mark.parametrize(
    "cell",
    [
        Atoms("Fe", cell=[20] * 3, pbc=True),
        Atoms("Fe"),
        bulk("Be", "sc", a=1.8),
        molecule("CH3CH2OH"),
        rattled(fcc111("Pt", (1, 1, 3))),
        rattled(bulk("NaCl", "rocksalt", a=5.6).repeat((7, 1, 1))),
    ],
    ids=["boxed atom", "free atom", "tiny", "molecule", "slab", "several blocks"],
)
def test_unusual_cells_match_sevenn(cell, stock_model, assert_matches_sevenn):
    (found,) = load_potential("7net-l3i5").evaluate([cell])
    assert found.atoms is cell
    assert np.isfinite(found.stress).all()
    assert_matches_sevenn(found, stock_model("7net-l3i5"))


@given(seed=seeds, shear=st.integers(-60, 60), handedness=st.sampled_from([1, -1]))
def test_another_basis_and_orientation_give_the_same_crystal(potential, seed, shear, handedness):
    cell = random_cell(seed)
    turn = handedness * Rotation.random(rng=seed).as_matrix()  # mirror images too
    basis = np.array([[1, shear, 0], [0, 1, shear], [0, 0, handedness]]) @ cell.cell.array
    other = Atoms(cell.numbers, cell.positions @ turn, cell=basis @ turn, pbc=True)
    first, second = potential.evaluate([cell, other])
    scale = max(1, np.abs(first.forces).max() / 10)
    assert second.energy == pytest.approx(first.energy, abs=1e-4 * scale)
    np.testing.assert_allclose(second.forces, first.forces @ turn, atol=1e-4 * scale)
    np.testing.assert_allclose(second.stress, turn.T @ first.stress @ turn, atol=1e-5 * scale)


def test_batches_and_threads_change_nothing(potential, monkeypatch):
    cells = [random_cell(seed) for seed in range(30)]
    cells.insert(3, Atoms("Cu"))
    cells.insert(9, rattled(bulk("Si").repeat(4)))
    monkeypatch.setattr(network, "_allowed_threads", lambda: 1)
    alone = [potential.evaluate([cell])[0] for cell in cells]
    for threads in (1, 3):
        monkeypatch.setattr(network, "_allowed_threads", lambda threads=threads: threads)
        for found, expected in zip(potential.evaluate(cells), alone, strict=True):
            assert_same(found, expected)
    assert potential.evaluate([]) == []


def test_calculator_gives_the_energys_derivatives():
    cell = rattled(bulk("GaAs", "zincblende", a=5.5))
    cell.calc = sevennet_calculator()
    assert cell.calc is sevennet_calculator("thermaflow-1", "PBEsol")
    np.testing.assert_allclose(cell.get_forces(), calculate_numerical_forces(cell, 5e-3), atol=1e-3)
    np.testing.assert_allclose(cell.get_stress(), calculate_numerical_stress(cell, 2e-3), atol=3e-5)


def test_atomate2_makers_can_name_the_calculator(potential):
    from atomate2.forcefields.jobs import ForceFieldStaticMaker

    maker = ForceFieldStaticMaker(
        calculator_meta="thermaflow.engines.sevennet.calculator.sevennet_calculator"
    )
    assert maker.calculator.potential is potential


def test_stress_is_smooth_enough_for_finite_differences(potential):
    strains = np.linspace(-2e-3, 2e-3, 41)
    cells = [bulk("MgO", "rocksalt", a=4.25 * (1 + strain)) for strain in strains]
    stresses = [found.stress[0, 0] for found in potential.evaluate(cells)]
    residuals = stresses - np.polynomial.Polynomial.fit(strains, stresses, 3)(strains)
    assert np.abs(residuals).max() < 1e-6  # eV/Å³, or 0.16 MPa


@pytest.mark.parametrize("pair", ["O2", "NaCl", "Cs2"])
def test_a_pair_fades_out_smoothly_at_its_own_reach(potential, pair):
    reach = potential.network.radii[Atoms(pair).numbers].sum()
    dimers = [Atoms(pair, [(0, 0, 0), (0, 0, reach + gap)]) for gap in (-1, -0.003, 0.003)]
    near, edge, beyond = potential.evaluate(dimers)
    assert np.abs(near.forces).max() > 1e-3
    assert edge.energy == pytest.approx(beyond.energy, abs=1e-5)
    assert np.abs(edge.forces).max() < 1e-4
    assert not beyond.forces.any()


@pytest.mark.parametrize(
    ("cell", "error", "cause"),
    [
        (bulk("Po"), InputError, "not trained on Po"),
        (Atoms(), InputError, "no atoms"),
        (Atoms("Si2", cell=[4] * 3, pbc=True), CalculationError, "coincide"),
        (Atoms("Si", [(np.nan, 0, 0)], cell=[4] * 3, pbc=True), CalculationError, "not finite"),
        (Atoms("Si", cell=[0.1] * 3, pbc=True), CalculationError, "collapsed"),
        (Atoms("Si", cell=[50, 50, 1e-3], pbc=True), CalculationError, "collapsed"),
        (Atoms("Si", cell=[4, 0, 0], pbc=[1, 1, 0]), CalculationError, "lacks a lattice vector"),
    ],
)
def test_bad_cells_are_refused(potential, cell, error, cause):
    with pytest.raises(error, match=cause):
        potential.evaluate([cell])
