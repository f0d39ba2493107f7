from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, make_supercell
from jobflow import JobStore, run_locally
from maggma.stores import MemoryStore

from thermaflow.engines.calculator import EmtEngine
from thermaflow.errors import InputError
from thermaflow.material import to_atoms, to_plain
from thermaflow.physics.cell import as_cell
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.phonons.force_constants import Cell
from thermaflow.physics.phonons.masses import masses_and_variances
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.physics.tdep.loop import sample_force_constants
from thermaflow.physics.tdep.sampling import Sampler
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.physics.tdep.supercell import Supercell
from thermaflow.properties.elasticity import ElasticityMaker
from thermaflow.properties.fan_out import _evaluation, _without_masses
from thermaflow.structures.inputs import as_material

RELEASED_COPPER = "321e95c1d9c023e9ff5568d1f01faedd"
ROUGH = SamplingSettings(
    supercell=(3, 3, 3),
    configurations=4,
    error_target=None,
    self_consistent=False,
    fourth_order=False,
)


def elasticity(atoms):
    flow = ElasticityMaker(engine="emt").make(atoms)
    responses = run_locally(flow, store=JobStore(MemoryStore()), log=False)
    return {k: v for each in responses.values() for k, v in each[1].output["values"].items()}


def layered_magnet():
    atoms = bulk("Ni", a=3.5, cubic=True)
    atoms.set_initial_magnetic_moments(np.where(atoms.positions[:, 2] > 1, -1, 1))
    return atoms


def test_natural_masses_and_zero_moments_leave_the_released_key():
    atoms = bulk("Cu", a=3.6)
    atoms.set_masses([63.55])
    atoms.set_initial_magnetic_moments([0.001])
    assert as_material(atoms).structure_key == RELEASED_COPPER
    atoms.set_masses([64.928])
    assert as_material(atoms).structure_key != RELEASED_COPPER


def test_mass_sets_the_density_and_debye_temperature_but_not_the_moduli():
    heavy = bulk("Al")
    heavy.set_masses(4 * heavy.get_masses())
    natural, found = elasticity(bulk("Al")), elasticity(heavy)
    for name, ratio in (("density", 4), ("debye_temperature", 0.5), ("shear_modulus", 1)):
        assert found[name] == pytest.approx(ratio * natural[name])


def test_isotope_scattering_follows_the_masses():
    numbers = np.array([14, 14, 14, 5])
    own = np.array([28.085, 27.9769, 30.0, 10.5111])
    cell = Cell(np.eye(3), np.zeros((4, 3)), numbers, own)
    masses, variances = masses_and_variances(cell)
    assert masses == pytest.approx(own)
    # Natural silicon's is the literature's; the boron is half ¹⁰B and half ¹¹B.
    assert variances == pytest.approx([2.01e-4, 0, 0, (0.4982 / 10.5111) ** 2], abs=2e-6)
    assert masses_and_variances(cell, False)[0] == pytest.approx(own)
    assert masses_and_variances(cell, {"Si": {29: 1}})[0][1] == pytest.approx(28.9765)


def test_a_heavier_crystal_has_less_zero_point_motion():
    atoms, spreads = bulk("Al"), []
    for mass in (27, 108):
        atoms.set_masses([mass])
        sampler = Sampler(Supercell.from_matrix(as_cell(atoms), 2 * np.eye(3, dtype=int)), 1)
        springs = sampler.debye_springs(None)
        spreads.append(sampler.spread(sampler.amplitudes(springs))[0, 0])
    assert spreads[0] / spreads[1] == pytest.approx(2, rel=1e-3)


def test_type_two_order_keeps_its_doubled_rhombohedral_cell():
    oxide = bulk("NiO", "rocksalt", a=4.17, cubic=True).repeat(2)
    planes = np.rint(oxide.positions.sum(axis=1) / 4.17)
    noise = np.random.default_rng(0).normal(0, 0.003, len(oxide))
    oxide.set_initial_magnetic_moments(np.where(oxide.numbers == 28, 2 * (-1) ** planes, 0) + noise)
    primitive = standard_primitive(to_atoms(as_material(oxide).structure), 0.01)
    assert find_symmetry(primitive).symbol == "R-3m"
    assert primitive.get_initial_magnetic_moments() == pytest.approx([0, 0, -2, 2], abs=0.01)


def test_every_cell_that_an_engine_gets_has_the_moments(monkeypatch):
    seen, calculate = [], EmtEngine.calculate
    monkeypatch.setattr(
        EmtEngine, "calculate", lambda self, cells: seen.extend(cells) or calculate(self, cells)
    )
    relaxed = elasticity(layered_magnet())["structure"]
    assert sorted(relaxed.site_properties["magmom"]) == [-1, 1]
    assert all(sorted(each.get_initial_magnetic_moments()) == [-1, 1] for each in seen)

    seen.clear()
    primitive = relaxed.to_ase_atoms()
    primitive.set_masses([60, 60])
    constants = (
        sample_force_constants(primitive, 400, ROUGH, EmtEngine().evaluate).fits[0].constants
    )
    ideal = make_supercell(primitive, 3 * np.eye(3))
    for cell in seen:
        steps = (cell.get_scaled_positions()[:, None] - ideal.get_scaled_positions() + 0.5) % 1
        nearest = np.abs(steps - 0.5).sum(axis=2).argmin(axis=1)
        assert (cell.arrays["initial_magmoms"] == ideal.arrays["initial_magmoms"][nearest]).all()
    assert seen
    assert constants.cell.masses == pytest.approx([60, 60])


def test_the_conductivity_scales_with_the_mass():
    """Four times the mass halves κ; half the temperature keeps the occupations, and doubles it."""
    atoms = bulk("Al", a=4.0)
    constants = sample_force_constants(atoms, 400, ROUGH, EmtEngine().evaluate).fits[0].constants
    heavy = replace(constants, cell=replace(constants.cell, masses=4 * atoms.get_masses()))
    light_kappa, heavy_kappa = (
        solve_conductivity(
            each, SolverSettings(mesh=6, temperatures=(t,), tolerance=0), estimate_mesh_error=False
        ).kappa_particle[0]
        for each, t in ((constants, 1000), (heavy, 500))
    )
    assert heavy_kappa == pytest.approx(light_kappa, rel=1e-3)


def test_isotopes_share_their_dft_jobs_and_get_their_masses_back():
    heavy = layered_magnet()
    heavy.set_masses([62] * 4)
    assert _without_masses(heavy) == to_plain(layered_magnet())
    bare = Atoms(heavy.numbers, heavy.positions, cell=heavy.cell)
    answer = {"structure": to_plain(bare), "energy": 0, "forces": [], "stress": []}
    assert to_plain(_evaluation(heavy, answer).atoms) == to_plain(heavy)


def test_moments_that_are_not_collinear_are_refused():
    atoms = bulk("Cu", orthorhombic=True)
    atoms.set_initial_magnetic_moments([[1, 0, 0], [0, 1, 0]])
    with pytest.raises(InputError, match="not collinear"):
        as_material(atoms)
