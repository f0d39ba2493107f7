from dataclasses import replace

import numpy as np
import pytest
from ase.build import bulk
from ase.data import atomic_masses
from hypothesis import given
from hypothesis import strategies as st
from solver import model_crystals

from thermaflow.errors import InputError, UnstableError
from thermaflow.physics.phonons.dipole import DipoleSum, dipole_supercell_constants
from thermaflow.physics.phonons.force_constants import BornCharges, Cell
from thermaflow.physics.phonons.harmonic import DynamicalMatrix, frequencies, require_stable
from thermaflow.physics.phonons.lattices import diagonal_form, reduced_basis, shortest_images
from thermaflow.physics.phonons.masses import masses_and_variances
from thermaflow.units import COULOMB_EV_A, SQRT_EIGENVALUE_TO_THZ

matrices = (
    st.lists(st.integers(-9, 9), min_size=9, max_size=9)
    .map(lambda numbers: np.reshape(numbers, (3, 3)))
    .filter(lambda matrix: abs(np.linalg.det(matrix)) > 0.5)
)


def test_nearest_neighbour_springs_at_the_x_point():
    copper = model_crystals.spring_constants(bulk("Cu", a=2.5 * 2**0.5), 2.6, stiffness=2.0)
    expected = np.sqrt(np.array([4, 4, 8]) * 2.0 / 63.546) * SQRT_EIGENVALUE_TO_THZ
    np.testing.assert_allclose(frequencies(copper.cell, copper.pairs, [0.5, 0, 0.5])[0], expected)


def test_an_unstable_crystal_is_named_with_its_wavevector_and_frequency():
    copper = model_crystals.spring_constants(bulk("Cu", a=2.5 * 2**0.5), 2.6, stiffness=-2.0)
    assert frequencies(copper.cell, copper.pairs, [0.1, 0.2, 0.3]).max() < 0
    with pytest.raises(UnstableError, match=r"7\.84i THz at q = \(.*0\.5.*\)"):
        require_stable(copper.cell, copper.pairs)


def test_a_slightly_broken_sum_rule_is_not_an_instability():
    constants = model_crystals.rock_salt()
    pairs = constants.pairs
    on_site = (pairs.atoms[:, 0] == pairs.atoms[:, 1]) & ~pairs.shifts.any(axis=(1, 2))
    noisy = replace(pairs, blocks=pairs.blocks - 1e-3 * on_site[:, None, None] * np.eye(3))
    assert frequencies(constants.cell, noisy, [0, 0, 0]).min() < -0.1
    require_stable(constants.cell, noisy)


def test_splitting_of_the_optical_modes():
    constants = model_crystals.rock_salt()
    cell, born = constants.cell, model_crystals.born_charges(constants.cell)
    *_, transverse, longitudinal = frequencies(cell, constants.pairs, [1e-5, 2e-5, 0], born)[0]
    field = 4 * np.pi * COULOMB_EV_A * 1.5**2 / (3 * abs(np.linalg.det(cell.lattice)))
    expected = field * np.sum(1 / atomic_masses[cell.numbers]) * SQRT_EIGENVALUE_TO_THZ**2
    assert longitudinal**2 - transverse**2 == pytest.approx(expected, rel=1e-6)


def lopsided_charges():
    random = np.random.default_rng(1)
    mixing = np.eye(3) + 0.2 * random.normal(size=(3, 3))
    return BornCharges(random.normal(size=(3, 3, 3)), 4 * mixing @ mixing.T)


def test_supercell_dipoles_are_what_the_dynamical_matrix_adds_back():
    cell, born = model_crystals.triclinic().cell, lopsided_charges()
    cells = np.repeat([[0, 0, 0], [1, 0, 0], [2, 0, 0]], 3, axis=0)
    positions = (np.tile(cell.positions, (3, 1)) + cells) / [3, 1, 1]
    supercell = Cell(np.diag([3, 1, 1]) @ cell.lattice, positions, np.tile(cell.numbers, 3))
    constants = dipole_supercell_constants(cell, born, supercell)[:3].reshape(3, 3, 3, 3, 3)
    summed = np.einsum("arbij,r->aibj", constants, np.exp(2j * np.pi * np.arange(3) / 3))
    wavevector = 2 * np.pi / 3 * np.linalg.inv(cell.lattice).T[:1]
    expected = DipoleSum(cell, born).matrices(wavevector)[0, 0]
    np.testing.assert_allclose(summed.reshape(9, 9), expected, atol=1e-6)


@given(st.lists(st.floats(0.05, 0.7), min_size=3, max_size=3))
def test_gradient_gives_the_slopes_of_the_bands(wavevector):
    constants = model_crystals.triclinic()
    matrix = DynamicalMatrix(constants.cell, constants.pairs, lopsided_charges())
    value, *gradient = matrix.matrices(np.array([wavevector]), gradient=True)[0]
    vectors = np.linalg.eigh(value).eigenvectors
    slopes = np.einsum("is,aij,js->as", vectors.conj(), gradient, vectors).real
    ahead, behind = (
        np.linalg.eigvalsh(matrix.matrices(wavevector + step * np.eye(3))[:, 0])
        for step in (1e-5, -1e-5)
    )
    np.testing.assert_allclose(slopes, (ahead - behind) / 2e-5, atol=0.02)


def test_bad_born_charges_are_named():
    constants = model_crystals.rock_salt()
    born = model_crystals.born_charges(constants.cell)
    with pytest.raises(InputError, match="positive definite"):
        DipoleSum(constants.cell, replace(born, dielectric=-born.dielectric))
    with pytest.raises(InputError, match="1 Born charges"):
        DipoleSum(constants.cell, replace(born, charges=born.charges[:1]))


def one_atom(number):
    return Cell(np.eye(3), np.zeros((1, 3)), np.array([number]))


def test_isotope_mixtures():
    assert masses_and_variances(one_atom(14))[1] == pytest.approx(2.01e-4, rel=0.01)
    masses, variances = masses_and_variances(one_atom(6), {"C": {"12": 0.5, "13": 0.5}})
    assert masses == pytest.approx(12.5017, abs=1e-4)
    assert variances == pytest.approx((0.50168 / 12.5017) ** 2, rel=1e-3)


@given(matrices)
def test_diagonal_form_spans_the_same_lattice(matrix):
    diagonal, left = diagonal_form(matrix)
    right = (left @ matrix) / diagonal[:, None]
    np.testing.assert_array_equal(right, np.rint(right))
    assert abs(np.linalg.det(right)) == pytest.approx(1)
    assert abs(np.linalg.det(left)) == pytest.approx(1)


@given(matrices)
def test_shortest_images_beat_every_other(matrix):
    basis = reduced_basis(matrix)
    assert abs(np.linalg.det(basis)) == pytest.approx(abs(np.linalg.det(matrix)))
    found = shortest_images(np.random.default_rng(0).normal(size=(20, 3)) * 30, matrix)
    others = found[:, None] + (np.indices((7, 7, 7)).reshape(3, -1).T - 3) @ basis
    assert np.all(np.linalg.norm(found, axis=1) <= np.linalg.norm(others, axis=2).min(1) + 1e-9)
