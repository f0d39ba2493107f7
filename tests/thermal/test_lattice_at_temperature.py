"""Expansion and thermodynamics, against phonopy on the same potential."""

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from phonopy import Phonopy, run_qha
from phonopy.structure.atoms import PhonopyAtoms

from thermaflow import api
from thermaflow.engines.registry import as_engine
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.tdep.loop import sample_force_constants
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.physics.thermal.conductivity import solve_temperatures
from thermaflow.storage.queries import status

GRID = np.arange(0, 421, 10)


def computed(tmp_path, material, properties, temperatures, supercell=(4, 4, 4), **settings):
    own = {"temperatures": temperatures, "sampling": {"supercell": supercell}}
    campaign = {"materials": [material], "engine": "emt", "properties": properties}
    campaign["settings"] = dict.fromkeys(properties, own) | settings
    return api.run(campaign, out=tmp_path, workers=1).rows[0]


def harmonic_nickel(volume):
    """The static energy, and phonopy with its sums over GRID."""
    atoms = bulk("Ni", a=(4 * volume) ** (1 / 3))
    atoms.calc = EMT()
    unit = PhonopyAtoms(["Ni"], cell=atoms.cell[:], scaled_positions=[[0, 0, 0]])
    phonopy = Phonopy(unit, 4 * np.eye(3, dtype=int), primitive_matrix=np.eye(3))
    phonopy.generate_displacements()
    phonopy.forces = [
        Atoms(s.symbols, s.positions, cell=s.cell, pbc=True, calculator=EMT()).get_forces()
        for s in phonopy.supercells_with_displacements
    ]
    phonopy.produce_force_constants()
    phonopy.run_mesh([17] * 3)
    phonopy.run_thermal_properties(temperatures=GRID, exclude_gamma_acoustic=True)
    return atoms.get_potential_energy(), phonopy


def test_a_cool_stiff_crystal_is_quasi_harmonic(tmp_path):
    row = computed(tmp_path, "fcc:Ni", ["phonons", "thermal_expansion"], [100, 200, 400], 200)
    volumes = row["volume_per_atom"] * np.linspace(0.985, 1.045, 7)
    energies, peers = zip(*map(harmonic_nickel, volumes), strict=True)
    columns = {
        name: np.transpose([getattr(each.thermal_properties, name) for each in peers])
        for name in ("heat_capacity", "entropy")
    }
    peer = run_qha(peers, GRID, energies, mesh=[17] * 3, exclude_gamma_acoustic=True)
    places, rest = [10, 20, 40], row["volume_per_atom"]
    swollen = peer.equilibrium_volumes[places]
    assert np.subtract(row["thermal_volume"], rest) == pytest.approx(swollen - rest, rel=0.05)
    alpha = peer.thermal_expansion[places] / 3
    assert row["thermal_expansion"] == pytest.approx(alpha, rel=0.07)
    for name in ("heat_capacity", "entropy"):
        pairs = zip(swollen, places, strict=True)
        expected = [np.interp(v, volumes, columns[name][place]) for v, place in pairs]
        assert row[name] == pytest.approx(expected, rel=0.03)
    gibbs = peer.gibbs_free_energies[places] - row["energy_per_atom"]
    # The fourth order, which the peer lacks, adds a part that grows as the square of the heat.
    assert row["free_energy"][:2] == pytest.approx(gibbs[:2], abs=1e-3)
    assert row["gruneisen"] == pytest.approx(peer.gruneisen_parameters[places], rel=0.1)


def test_pressure_is_balanced_and_stiffens_the_crystal(tmp_path):
    free, pressed = (
        computed(tmp_path / str(p), "fcc:Cu", ["thermal_expansion"], [300], relaxation=relaxation)
        for p, relaxation in enumerate([{}, {"pressure": 20}])
    )
    atoms = bulk("Cu", a=(4 * pressed["volume_per_atom"]) ** (1 / 3))
    atoms.calc = EMT()
    assert -atoms.get_stress()[:3] / units.GPa == pytest.approx([20] * 3, abs=0.01)
    assert 0.3 < pressed["thermal_expansion"][0] / free["thermal_expansion"][0] < 0.8
    assert 1 < pressed["thermal_volume"][0] / pressed["volume_per_atom"] < 1.015


def test_a_molten_temperature_fails_alone(tmp_path):
    row = computed(tmp_path, "fcc:Al", ["thermal_expansion"], [200, 300, 4000])
    assert row["status"] == "ok"
    assert [each is None for each in row["thermal_expansion"]] == [False, False, True]
    assert row["thermal_expansion_reasons"][:2] == [None, None]
    assert "not a stable solid at 4000 K" in row["thermal_expansion_reasons"][2]
    assert row["thermal_expansion_warnings"][0].startswith("No value at 4000 K")
    [problem] = status(tmp_path)["problems"]
    assert (problem["property"], problem["status"]) == ("at 4000 K", "no value")


@pytest.mark.parametrize(
    ("metal", "kelvin", "others"),
    [("Ni", 200, [(), (100,), (100, 400)]), ("Cu", 700, [(), (600,), (300,)])],
)
def test_the_expansion_does_not_depend_on_the_other_temperatures(metal, kelvin, others):
    engine = as_engine("emt")
    [relaxed] = engine.relax([bulk(metal)], "cell", Convergence())
    plain = {"supercell": 108, "fourth_order": False, "error_target": None, "for_transport": False}
    slopes = [
        sample_force_constants(relaxed.atoms, None, settings, engine.evaluate)
        .crystal.lattice_at(kelvin)
        .expansion[0, 0]
        for settings in (SamplingSettings(temperatures=(kelvin, *t), **plain) for t in others)
    ]
    assert slopes == pytest.approx([slopes[-1]] * 3, rel=0.05)


def test_scaled_conductivities_are_those_of_each_temperatures_own_constants():
    sampling = SamplingSettings(temperatures=(300, 800), supercell=(4, 4, 4), error_target=None)
    engine = as_engine("emt")
    crystal = sample_force_constants(bulk("Cu", a=3.59), None, sampling, engine.evaluate).crystal
    options = {"mesh": 19, "tolerance": 0.01}
    scaled = solve_temperatures(crystal, SolverSettings(temperatures=(300, 800), **options))
    hot = SolverSettings(temperatures=(800,), **options)
    own, borrowed = (solve_conductivity(crystal.constants(t), hot).kappa[0] for t in (800, 300))
    assert scaled.kappa[1] == pytest.approx(own, rel=0.04)
    assert abs(scaled.kappa[1] - own) < abs(borrowed - own)
