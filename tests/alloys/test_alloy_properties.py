import signal
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from ase.build import bulk
from fakes import PretendDft
from helpers import call, run_apart
from pymatgen.core import Structure
from solver import model_crystals

import thermaflow as tf
from thermaflow.engines.registry import as_engine
from thermaflow.physics.alloys.frames import align
from thermaflow.physics.cell import as_cell
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.relaxation import Convergence
from thermaflow.properties.stored_constants import stored_force_constants
from thermaflow.storage.config import as_store
from thermaflow.workflow.graph import build_graph

SAMPLING = {"supercell": 64, "configurations": 8, "error_target": None}
THERMAL = {
    "conductivity": {"preset": "quick", "sampling": SAMPLING, "temperatures": [300]},
    "phonons": {"sampling": SAMPLING},
    "thermal_expansion": {"sampling": SAMPLING},
}
STATIC = ["bulk_modulus", "cohesive_energy", "elasticity"]
NUMBERS = "volume_per_atom bulk_modulus shear_modulus cohesive_energy density debye_temperature"
SERIES = "heat_capacity entropy thermal_expansion thermal_volume"


def campaign(*materials, properties=(*STATIC, *THERMAL), **conductivity):
    settings = THERMAL | {"conductivity": THERMAL["conductivity"] | conductivity}
    return {"materials": list(materials), "properties": list(properties), "settings": settings}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("alloys")


def rows(folder, *materials, **settings):
    found = tf.run(campaign(*materials, **settings), folder, workers=1).rows
    return {row["name"]: row for row in found}


@pytest.fixture(scope="module")
def series(folder):
    listed = {"structure": "diamond:(Si,Ge)", "fractions": [0, 1e-8, 0.01, 0.25, 0.5, 1]}
    found = rows(folder, listed, "diamond:Si0.999")
    assert {row["status"] for row in found.values()} == {"ok"}
    return found


def test_a_trace_of_another_element_changes_nothing(series):
    parent, trace = series["Si"], series["SiGe0.00000001"]
    for name in (*NUMBERS.split(), *SERIES.split()):
        assert trace[name] == pytest.approx(parent[name], rel=1e-5)
    # The two solutions draw different samples of processes.
    assert abs(trace["kappa"][0] - parent["kappa"][0]) < parent["kappa_error_parts"]["sampling"][0]
    assert parent["mixing_energy"] is None and abs(trace["mixing_energy"]) < 1e-8


def test_silicon_germanium_is_as_measured(series):
    """Its lattice lies a little under Vegard's law, and its κ is a twentieth of silicon's."""
    first, middle, last = (series[name] for name in ("Si", "Si0.5Ge0.5", "Ge"))
    edges = [np.cbrt(8 * row["volume_per_atom"]) for row in (first, middle, last)]
    assert -0.02 < edges[1] - (edges[0] + edges[2]) / 2 < 0.003
    assert last["shear_modulus"] < middle["shear_modulus"] < first["shear_modulus"]
    assert 5 < middle["kappa"][0] < 12 < series["Si0.99Ge0.01"]["kappa"][0] < first["kappa"][0] / 2
    assert middle["mixing_energy"] > 0 and middle["separation_temperature"] < 400
    assert middle["space_group"] == "Fd-3m"
    assert Structure.from_dict(middle["structure"]).composition.as_dict() == {"Ge": 1, "Si": 1}
    assert Structure.from_dict(middle["structure"]).density == pytest.approx(
        middle["density"], 1e-3
    )


def test_vacancies_scatter_more_than_any_mass_and_leave_fewer_atoms(series):
    parent, vacant = series["Si"], series["Si0.999"]
    assert vacant["kappa"][0] < 0.6 * parent["kappa"][0]
    assert vacant["cohesive_energy"] == pytest.approx(
        parent["cohesive_energy"] - 0.0035, abs=0.0012
    )
    assert "mass_disorder" not in vacant["scattering_shares"]


def test_what_each_kind_takes_away_is_what_a_run_without_it_regains(series, folder):
    row = series["Si0.75Ge0.25"]
    assert sum(each[0] for each in row["scattering_shares"].values()) == pytest.approx(1)
    assert row["kappa_without"]["disorder"][0] > 5 * row["kappa"][0]
    [pure] = rows(folder, "diamond:Si", properties=["conductivity"], isotopes=False).values()
    assert series["Si"]["kappa_without"]["isotopes"] == pytest.approx(pure["kappa"], rel=0.04)


def test_an_interpolated_alloy_agrees_with_a_random_supercell_of_its_own(series):
    atoms = bulk("Si", a=5.49, cubic=True).repeat(2)
    atoms.numbers[np.random.default_rng(0).choice(64, 16, replace=False)] = 32
    [found] = as_engine("sevennet").relax([atoms], "cell", Convergence(force_tolerance=0.005))
    volume = found.atoms.get_volume() / 64
    assert series["Si0.75Ge0.25"]["volume_per_atom"] == pytest.approx(volume, rel=0.002)


def test_mass_disorder_alone_gives_phono3pys_conductivity(series, folder):
    peer = pytest.importorskip("solver.peer")
    settings = {"mesh": 7, "smearing": 0.3, "solver": "rta", "tolerance": 0, "isotopes": False}
    settings |= {"properties": ["conductivity"], "disorder": "masses", "four_phonon": False}
    [row] = rows(folder, "diamond:Si0.75Ge0.25", **settings).values()
    constants = stored_force_constants(as_store(folder), row)[0].constants
    mass = 0.75 * 28.085 + 0.25 * 72.63
    theirs = peer.phono3py_with(constants, 7, 0.3, masses=[mass] * 2)
    variance = 0.75 * 0.25 * ((72.63 - 28.085) / mass) ** 2
    theirs.run_thermal_conductivity(
        temperatures=[300], is_isotope=True, mass_variances=[variance] * 2
    )
    assert row["kappa_particle"][0] == pytest.approx(
        theirs.thermal_conductivity.kappa[0, 0, 0], rel=0.005
    )


def test_the_long_waves_are_within_the_stated_error_of_a_much_finer_mesh(series, folder):
    constants = stored_force_constants(as_store(folder), series["Si0.5Ge0.5"])[0].constants
    settings = SolverSettings(temperatures=(300,), tolerance=0.05)
    found = solve_conductivity(constants, settings)
    on_meshes = [
        solve_conductivity(constants, replace(settings, mesh=n), estimate_mesh_error=False).kappa[0]
        for n in (61, 81)
    ]
    endless = (81 * on_meshes[1] - 61 * on_meshes[0]) / 20
    assert found.kappa_on_mesh[0] < 0.85 * endless
    assert abs(found.kappa[0] - endless) < found.mesh_error[0] < 0.25 * endless


def test_an_alloy_is_reported_and_exported(series, folder, tmp_path):
    rows(folder, "diamond:Si0.5Ge0.5", grain_sizes=[0.1, 1], film_thicknesses=0.1)
    tf.export_results(folder, "Si0.5Ge0.5", tmp_path / "paper")
    files = {path.name.removeprefix("Si0.5Ge0.5_"): path for path in (tmp_path / "paper").iterdir()}
    assert Structure.from_file(files["relaxed.cif"]).composition.get_atomic_fraction("Ge") == 0.5
    assert "quasirandom" in files["methods.txt"].read_text()
    assert len(files["sizes.csv"].read_text().splitlines()) == 1 + 4
    assert "kappa_without.disorder" in files["properties.csv"].read_text()
    options = ["--material", "Si0.5Ge0.5", "--to", tmp_path / "constants", "--format", "shengbte"]
    assert call("thermaflow", "export", folder, *options).returncode == 0
    assert "50.35" in (tmp_path / "constants" / "CONTROL").read_text()  # the mean mass


def test_a_series_computes_each_parent_supercell_and_defect_once():
    graph = build_graph(
        tf.Campaign.from_dict(campaign("half-heusler:(Ti,Zr,Hf)NiSn", properties=["conductivity"])),
        None,
        False,
    )
    steps = Counter((kind, each.is_alloy) for kind, each in graph.plan.steps.values())
    assert steps["force_constants", False] == steps["conductivity", False] == 3
    assert (steps["relaxation", False], steps["point_defect", False]) == (3 + 3, 6)
    shared = {job.uuid for job in graph.shared}
    assert all(set(job.input_uuids) <= shared for job in graph.shared)


def test_an_unstable_parent_is_left_out_if_minor_and_named_if_not(tmp_path):
    found = rows(tmp_path, "bcc:W0.9Re0.1", "bcc:W0.5Re0.5", properties=["phonons", "elasticity"])
    minor, major = found.values()
    assert minor["status"] == "ok" and "parent Re has no phonons" in minor["phonons_warnings"][0]
    assert major["status"] == "unstable" and "parent Re has no phonons" in major["reason"]
    assert major["shear_modulus"] < minor["shear_modulus"]
    assert len(tf.results(tmp_path)) == 2  # the parents have no rows


def test_a_model_of_ordered_crystals_does_not_guess_an_alloys_conductivity(tmp_path):
    found = rows(tmp_path, {"structure": "diamond:(Si,Ge)", "step": 0.5}, properties=["estimates"])
    first, middle, last = (each["estimated_melting_temperature"] for each in found.values())
    assert middle == pytest.approx((first + last) / 2)
    assert found["Si0.5Ge0.5"]["estimated_kappa"] is None


def test_many_vacancies_and_antisites_relax_in_quasirandom_cells(tmp_path):
    names = ("NbCoSb", "Nb0.8CoSb", "(Nb0.9Co0.1)(Co0.9Nb0.1)Sb")
    found = rows(tmp_path, *(f"half-heusler:{each}" for each in names), properties=["relaxation"])
    perfect, vacant, swapped = (found[each] for each in names)
    assert vacant["density"] < perfect["density"]
    assert "20% of vacancies" in vacant["alloy_warnings"][0]
    assert swapped["energy_per_atom"] > perfect["energy_per_atom"]


def test_a_parent_that_leaves_the_structure_is_named(tmp_path):
    [row] = rows(tmp_path, "wurtzite:Al0.7Sc0.3N", properties=["relaxation"]).values()
    assert row["status"] == "unstable" and "parent ScN: it relaxes away" in row["reason"]


def test_an_alloy_needs_no_shared_store_and_works_with_dft_jobs():
    handler = signal.getsignal(signal.SIGINT)
    flows = [
        tf.BulkModulusMaker(engine=engine).make("fcc:Ag0.6Au0.4")
        for engine in ("emt", PretendDft())
    ]
    direct, fanned = (flow.output.resolve(run_apart(flow))["values"] for flow in flows)
    assert fanned["bulk_modulus"] == pytest.approx(direct["bulk_modulus"], rel=1e-3)
    assert 100 < direct["bulk_modulus"] < 175  # EMT's silver and gold
    with pytest.raises(KeyboardInterrupt):  # the supercell's library resets the handlers
        signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("name", ["diamond", "hexagonal", "monoclinic"])
def test_constants_survive_the_move_to_a_turned_shifted_and_larger_frame(name):
    constants = getattr(model_crystals, name)()
    atoms = constants.cell.to_atoms().repeat((1, 2, 1))[::-1]
    atoms.rotate(37, [1, 2, 3], rotate_cell=True)
    atoms.positions += 0.3
    atoms.set_cell(1.04 * atoms.cell, scale_atoms=True)
    alignment = align(as_cell(atoms), constants.cell)
    moved, wavevector = alignment.cell(), np.array([[0.11, 0.07, 0.05]])
    assert moved.lattice == pytest.approx(atoms.cell.array / 1.04)
    theirs = DynamicalMatrix(constants.cell, constants.pairs).frequencies(wavevector)[0]
    ours = DynamicalMatrix(moved, alignment.tensors(constants.pairs))
    folded = ours.frequencies(wavevector @ alignment.rotation.T)[0]
    assert np.abs(theirs[:, None] - folded).min(axis=1).max() < 1e-6
    triplets = alignment.tensors(constants.triplets)
    pulls = np.einsum(
        "nabc,na,nb,nc", triplets.blocks, *[triplets.vectors(moved)[:, k] for k in (1, 1, 2)]
    )
    own = constants.triplets
    expected = np.einsum(
        "nabc,na,nb,nc", own.blocks, *[own.vectors(constants.cell)[:, k] for k in (1, 1, 2)]
    )
    assert pulls == pytest.approx(2 * expected)
