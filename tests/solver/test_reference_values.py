"""Values that phono3py and TDEP gave for TDEP's own constants."""

from dataclasses import replace

import numpy as np
import pytest
from solver.references import TDEP_ROWS, reference_constants

from thermaflow.formats.tdep import read_force_set
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.phonons.dipole import dipole_supercell_constants
from thermaflow.physics.tdep.dense import fold
from thermaflow.physics.tdep.supercell import Supercell


def kappa(constants, **settings):
    return solve_conductivity(
        constants, SolverSettings(**settings), estimate_mesh_error=False
    ).kappa_particle


def test_phono3py_with_a_gaussian(shared_data):
    constants = reference_constants(shared_data, "ZrNiSn")
    settings = {"smearing": 0.1, "isotopes": False, "solver": "rta", "tolerance": 0}
    assert kappa(constants, mesh=11, temperatures=[500], **settings) == pytest.approx(4.0511, 2e-4)


def test_default_delta_is_close_to_tetrahedra(shared_data):
    found = kappa(reference_constants(shared_data, "ZrNiSn"), mesh=15, solver="rta", tolerance=0)
    np.testing.assert_allclose(found, [7.013, 4.222, 3.026], rtol=0.01)


@pytest.mark.parametrize(("name", "variant", "mesh", "kelvin", "single", "collective"), TDEP_ROWS)
def test_tdep(shared_data, name, variant, mesh, kelvin, single, collective):
    constants = reference_constants(shared_data, name, variant)
    found = kappa(constants, mesh=mesh, temperatures=[kelvin], convention="tdep")
    assert found == pytest.approx(single + collective, rel=0.04)


def test_tdep_polar_constants_give_its_forces_only_with_its_ewald_parameter(shared_data):
    constants = reference_constants(shared_data, "MgO", "reference_polar")
    data = read_force_set(shared_data / "force_sets" / "MgO")
    supercell = Supercell(constants.cell, data.supercell)
    short = fold(supercell, constants.pairs, np.arange(len(data.supercell.numbers)))

    def misfit(scale):
        born = replace(constants.born, ewald=scale * constants.born.ewald)
        whole = short + dipole_supercell_constants(constants.cell, born, data.supercell)
        left = data.forces + np.einsum("ijab,cjb->cia", whole, data.displacements)
        return np.linalg.norm(left) / np.linalg.norm(data.forces)

    assert misfit(1) < min(0.15, misfit(0.97), misfit(1.03))
