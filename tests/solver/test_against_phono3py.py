"""The same constants, mesh and Gaussian must give phono3py's numbers."""

from dataclasses import replace

import numpy as np
import pytest
from solver import model_crystals

from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity

peer = pytest.importorskip("solver.peer")

TEMPERATURES = (100, 300)
CASES = {
    "rock_salt": (7, 0.3),
    "diamond": (7, 0.5),
    "hexagonal": ((5, 5, 3), 0.3),
    "monoclinic": ((3, 5, 3), 0.2),
    "triclinic": ((4, 3, 3), 0.3),
}


def ours(constants, mesh, smearing, **settings):
    settings = SolverSettings(mesh, TEMPERATURES, smearing=smearing, tolerance=0, **settings)
    return solve_conductivity(constants, settings, estimate_mesh_error=False)


def assert_same_tensor(found, voigt, tolerance):
    for mine, theirs in zip(found, peer.tensors(voigt), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=tolerance * np.trace(theirs) / 3)


@pytest.mark.parametrize("name", CASES)
def test_single_mode_and_iterative_tensors(name):
    constants = getattr(model_crystals, name)()
    direct = peer.peer_conductivity(
        constants, *CASES[name], TEMPERATURES, is_LBTE=True, is_isotope=True
    )
    assert_same_tensor(
        ours(constants, *CASES[name], solver="rta").particle_tensor, direct.kappa_RTA, 0.005
    )
    assert_same_tensor(ours(constants, *CASES[name]).particle_tensor, direct.kappa, 0.01)


@pytest.mark.parametrize("name", ["rock_salt", "hexagonal", "monoclinic", "triclinic"])
def test_coherent_term(name):
    constants = getattr(model_crystals, name)()
    theirs = peer.peer_conductivity(constants, *CASES[name], TEMPERATURES, transport_type="IBDB19")
    found = ours(constants, *CASES[name], solver="rta", isotopes=False)
    assert_same_tensor(found.coherent_tensor, theirs.kappa_inter, 0.01)


def test_boundary_and_given_mass_variance():
    constants = model_crystals.rock_salt()
    options = {"boundary_mfp": 0.2, "is_isotope": True, "mass_variances": [3e-3, 1e-3]}
    theirs = peer.peer_conductivity(constants, 7, 0.3, TEMPERATURES, **options)
    isotopes = {"Mg": 3e-3, "O": 1e-3}
    found = ours(constants, 7, 0.3, solver="rta", boundary_length=0.2, isotopes=isotopes)
    assert_same_tensor(found.particle_tensor, theirs.kappa, 0.002)


def test_bands_that_stick_together_on_the_zone_face_keep_their_slopes():
    constants = model_crystals.hexagonal()
    theirs = peer.peer_conductivity(constants, (3, 3, 4), 0.3, TEMPERATURES)
    found = ours(constants, (3, 3, 4), 0.3, solver="rta", isotopes=False)
    assert_same_tensor(found.particle_tensor, theirs.kappa, 0.005)


@pytest.mark.parametrize(("name", "supercell"), [("rock_salt", 5), ("hexagonal", (5, 5, 3))])
def test_polar_correction(name, supercell):
    plain = getattr(model_crystals, name)()
    polar = replace(plain, born=model_crystals.born_charges(plain.cell))
    setup = {"harmonic_supercell": np.broadcast_to(supercell, 3).tolist()}
    theirs = peer.peer_conductivity(polar, *CASES[name], TEMPERATURES, setup)
    found = ours(polar, *CASES[name], solver="rta", isotopes=False)
    assert_same_tensor(found.particle_tensor, theirs.kappa, 0.01)
    without = ours(plain, *CASES[name], solver="rta", isotopes=False)
    assert np.all(np.abs(without.kappa / found.kappa - 1) > 0.03)


def test_a_conventional_cell_is_its_primitive_cell_on_a_simple_cubic_mesh():
    cubic_mesh = 3 * (1 - 2 * np.eye(3, dtype=int))
    theirs = peer.peer_conductivity(model_crystals.rock_salt(), cubic_mesh, 0.4, TEMPERATURES)
    found = ours(model_crystals.rock_salt(cubic=True), 3, 0.4, solver="rta", isotopes=False)
    assert_same_tensor(found.particle_tensor, theirs.kappa, 0.005)
