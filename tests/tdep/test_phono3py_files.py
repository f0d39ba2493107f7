"""Files that phono3py itself wrote, against the constants that it finds."""

import gzip
import lzma
from dataclasses import replace

import numpy as np
import pytest
import yaml
from phono3py import Phono3py, file_IO
from phonopy.interface.vasp import write_vasp
from phonopy.physical_units import get_calculator_physical_units
from phonopy.structure.atoms import PhonopyAtoms
from tdep.crystals import COPPER, bond_forces, rattled, supercell_of

from thermaflow.formats import number_lines, tdep
from thermaflow.formats.force_folders import FORMATS, find_sources, load_folder
from thermaflow.formats.phonopy_objects import to_cell
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.tdep.dense import fold, whole_pairs
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.supercell import Supercell

QUICK = ["--mesh", 5, "--temperature", 300]
NAC = {"born": np.array([np.eye(3), -np.eye(3)]), "dielectric": 4 * np.eye(3), "factor": 14.4}


def computed(calculator=None, harmonic=None, masses=None, distance=0.03, **displacements):
    """A zincblende in the units of `calculator`. Its bonds reach across half of the supercell."""
    units = get_calculator_physical_units(calculator)
    length, force = units.distance_to_A, units.force_to_eVperA
    unit = PhonopyAtoms(
        ["Ga", "As"],
        cell=2.83 * (1 - np.eye(3)) / length,
        scaled_positions=[[0, 0, 0], [0.25] * 3],
        masses=masses,
    )
    peer = Phono3py(unit, [2, 2, 2], "P", phonon_supercell_matrix=harmonic, calculator=calculator)
    peer.generate_displacements(distance=distance / length, **displacements)
    peer.displacement_yaml = str(peer.to_phono3py_yaml())

    def forces(ideal, cells):
        moves = [(cell or ideal).positions - ideal.positions for cell in cells]
        return bond_forces(to_cell(ideal, length), length * np.array(moves), 4.2) / force

    peer.forces = forces(peer.supercell, peer.supercells_with_displacements)
    if harmonic:
        cells = peer.phonon_supercells_with_displacements
        peer.phonon_forces = forces(peer.phonon_supercell, cells)
    return peer


def solved(peer, solver="symfc"):
    peer.produce_fc3(fc_calculator=solver, is_compact_fc=False)
    if peer.phonon_supercell_matrix is not None:
        peer.produce_fc2(fc_calculator=solver, is_compact_fc=False)
    return peer


@pytest.fixture(scope="module")
def peer():
    return solved(computed())


@pytest.fixture(scope="module")
def two_supercells():
    return solved(computed(harmonic=[3, 3, 3]))


def loaded(path, **options):
    return load_folder(path, find_sources(path)[0], **options)


def assert_same(constants, peer):
    sites = Supercell(constants.cell, to_cell(peer.phonon_supercell))
    second = whole_pairs(sites, constants, np.arange(len(sites.atoms)))
    assert second == pytest.approx(peer.fc2, abs=1e-6)
    sites = Supercell(constants.cell, to_cell(peer.supercell))
    assert fold(sites, constants.triplets, np.array([0])) == pytest.approx(peer.fc3[:1], abs=1e-5)


def save_forces_beside(peer, folder):
    (folder / "phono3py_disp.yaml").write_text(peer.displacement_yaml)
    file_IO.write_FORCES_FC3(peer.dataset, filename=folder / "FORCES_FC3")
    if peer.phonon_supercell_matrix is not None:
        file_IO.write_FORCES_FC2(peer.phonon_dataset, filename=folder / "FORCES_FC2")


def save_as_version_1(dataset, supercell, path):
    def move(entry):
        return {"number": int(entry["number"]) + 1, "displacement": entry["displacement"].tolist()}

    def partner(entry):
        return {"number": move(entry)["number"], "displacements": [move(entry)["displacement"]]}

    firsts = [
        move(first) | {"second_atoms": [partner(each) for each in first.get("second_atoms", [])]}
        for first in dataset["first_atoms"]
    ]
    sites = zip(supercell.symbols, supercell.scaled_positions.tolist(), strict=True)
    atoms = [{"symbol": symbol, "position": position} for symbol, position in sites]
    document = {"first_atoms": firsts, "lattice": supercell.cell.tolist(), "atoms": atoms}
    path.write_text(yaml.dump(document, Dumper=NoAliases))


def edit_yaml(path, change):
    document = yaml.load(path.read_text(), yaml.CSafeLoader)
    change(document)
    path.write_text(yaml.dump(document, Dumper=NoAliases))


class NoAliases(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


@pytest.mark.parametrize("form", ["params", "renamed", "FORCES", "FORCES.gz", "hdf5", "version 1"])
def test_every_layout_gives_phono3pys_constants(tmp_path, two_supercells, form):
    peer = two_supercells
    if form == "params":
        peer.save(tmp_path / "phono3py_params.yaml")
    elif form == "renamed":
        (tmp_path / "notes.yaml").write_text("forces: [1]")
        (tmp_path / "GaAs.yml.xz").write_bytes(lzma.compress(str(peer.to_phono3py_yaml()).encode()))
    else:
        save_forces_beside(peer, tmp_path)
    if form == "FORCES.gz":
        windows = "\ufeff" + (tmp_path / "FORCES_FC3").read_text().replace("\n", "\r\n")
        (tmp_path / "FORCES_FC3.gz").write_bytes(gzip.compress(windows.encode()))
        (tmp_path / "FORCES_FC3").unlink()
    elif form == "hdf5":
        file_IO.write_fc3_to_hdf5(peer.fc3, filename=tmp_path / "fc3.hdf5")
        file_IO.write_fc2_to_hdf5(peer.fc2, filename=tmp_path / "fc2.hdf5")
    elif form == "version 1":
        (tmp_path / "phono3py_disp.yaml").unlink()
        save_as_version_1(peer.dataset, peer.supercell, tmp_path / "disp_fc3.yaml")
        save_as_version_1(peer.phonon_dataset, peer.phonon_supercell, tmp_path / "disp_fc2.yaml")
    assert_same(loaded(tmp_path).constants, peer)


def test_without_a_yaml_file_the_supercells_are_poscars(tmp_path, two_supercells, refusal):
    peer = two_supercells
    file_IO.write_fc3_to_hdf5(peer.fc3, filename=tmp_path / "fc3.hdf5")
    file_IO.write_fc2_to_hdf5(peer.fc2, filename=tmp_path / "fc2.hdf5")
    write_vasp(tmp_path / "POSCAR", peer.unitcell)
    assert "does not give its supercell" in refusal(tmp_path)
    write_vasp(tmp_path / "SPOSCAR", peer.supercell)
    write_vasp(tmp_path / "SPOSCAR_FC2", peer.phonon_supercell)
    assert_same(loaded(tmp_path).constants, peer)


def test_a_harmonic_supercell_without_a_matrix_is_the_supercell(tmp_path, peer):
    peer.save(path := tmp_path / "phono3py_params.yaml")
    edit_yaml(path, lambda d: d.update(phonon_supercell=d["supercell"]))
    assert_same(loaded(path).constants, peer)


def test_without_a_primitive_matrix_the_mesh_divides_the_primitive_cell(tmp_path, peer):
    def unreduce(document):
        del document["primitive_matrix"], document["supercell_matrix"]
        document["unit_cell"] = document["primitive_cell"] = document["supercell"]

    peer.save(path := tmp_path / "phono3py_params.yaml")
    edit_yaml(path, unreduce)
    constants = loaded(path).constants
    assert len(constants.cell.numbers) == 2
    assert_same(constants, peer)


def test_forces_on_the_ideal_sites_are_no_mismatch(tmp_path, peer):
    save_forces_beside(peer, tmp_path)
    residual = np.random.default_rng(0).normal(0, peer.forces.std(), (16, 3))
    np.savetxt(tmp_path / "FORCES_FC3", (peer.forces + residual / 2).reshape(-1, 3))
    constants = loaded(tmp_path).constants
    second = fold(Supercell(constants.cell, to_cell(peer.supercell)), constants.pairs, [0])
    assert second == pytest.approx(peer.fc2[:1], abs=0.2)


@pytest.mark.parametrize(("distance", "count"), [(0.03, 4), (0.1, 14)])
def test_random_displacements_are_fitted_as_phono3py_fits_them(tmp_path, distance, count):
    peer = solved(computed(distance=distance, number_of_snapshots=count, random_seed=1))
    peer.save(tmp_path / "phono3py_params.yaml")
    assert_same(loaded(tmp_path).constants, peer)


def test_too_few_small_displacements_shorten_the_triplets(tmp_path):
    computed(number_of_snapshots=1, random_seed=1).save(tmp_path / "phono3py_params.yaml")
    assert "Triplets are fitted within 2.45 Å" in loaded(tmp_path).notes[0]


def test_small_displacements_in_tdeps_files_keep_the_pairs_that_a_cutoff_would_lose(tmp_path):
    supercell = supercell_of(COPPER, 3)
    moves = rattled(supercell, 8, size=0.01)
    forces = bond_forces(supercell.cell, moves, 4.5)
    tdep.write_force_set(tmp_path, ForceSet(supercell.unit, supercell.cell, moves, forces))
    pairs = fold(supercell, loaded(tmp_path).constants.pairs, np.arange(27))
    harmonic = bond_forces(supercell.cell, moves, 4.5, cubic=0)
    assert -np.einsum("ijab,cjb->cia", pairs, moves) == pytest.approx(harmonic, abs=1e-9)


@pytest.mark.parametrize("beside", [False, True])
def test_a_limit_on_displaced_pairs_gives_phono3pys_finite_differences(tmp_path, beside):
    peer = solved(computed(cutoff_pair_distance=3.0), "traditional")
    peer.symmetrize_fc3()
    peer.symmetrize_fc2()
    peer.save(tmp_path / "phono3py_params.yaml")
    if beside:
        (tmp_path / "phono3py_params.yaml").unlink()
        forces = peer.forces[peer.forces.any(axis=(1, 2))]
        assert len(forces) < len(peer.forces)
        save_forces_beside(peer, tmp_path)
    assert_same(loaded(tmp_path).constants, peer)


@pytest.mark.parametrize("calculator", ["wien2k", "abinit", "cp2k"])
def test_each_calculators_units_are_converted(tmp_path, peer, calculator):
    computed(calculator).save(tmp_path / "phono3py_params.yaml")
    assert_same(loaded(tmp_path).constants, peer)


@pytest.mark.parametrize(
    ("true", "label", "stated", "expected"),
    [
        ("vasp", "qe", True, "its unit of length is angstrom"),
        ("vasp", "qe", False, "bond is 1.30 Å"),
        ("qe", "vasp", False, "bond is 4.63 Å"),
        ("vasp", "mine", False, "does not know the calculator 'mine'"),
    ],
)
def test_wrong_units_are_refused_until_named(
    tmp_path, peer, refusal, true, label, stated, expected
):
    computed(true).save(path := tmp_path / "phono3py_params.yaml")
    edit_yaml(path, lambda d: d["phono3py"].update(calculator=label))
    if not stated:
        edit_yaml(path, lambda d: d.pop("physical_unit"))
    assert expected in refusal(tmp_path)
    assert_same(loaded(tmp_path, calculator=true).constants, peer)


@pytest.mark.parametrize("place", ["nac", "top level", "BORN"])
def test_born_charges_are_applied_wherever_they_are(tmp_path, place):
    peer = solved(computed())
    if place == "BORN":
        rows = [np.ravel(each) for each in (NAC["dielectric"], *NAC["born"])]
        np.savetxt(tmp_path / "BORN", rows, header="14.4", comments="")
    else:
        peer.nac_params = NAC
    peer.save(path := tmp_path / "phono3py_params.yaml")
    if place == "top level":
        edit_yaml(path, lambda d: d.update(d.pop("nac")))
    constants = loaded(tmp_path).constants
    assert constants.born.charges == pytest.approx(NAC["born"])
    assert_same(constants, peer)
    assert loaded(tmp_path, polar=False).constants.born is None


def test_files_in_the_current_directory_are_left_alone(tmp_path, peer, monkeypatch, refusal):
    (tmp_path / "run").mkdir()
    peer.save(tmp_path / "run" / "phono3py_params.yaml")
    for name in ("BORN", "fc2.hdf5", "fc3.hdf5", "FORCES_FC3", "FORCES_FC2"):
        (tmp_path / name).write_text("of another crystal")
    monkeypatch.chdir(tmp_path)
    assert_same(loaded(tmp_path / "run").constants, peer)
    assert "no Born charges" in refusal("run", "--polar")


def test_a_named_file_is_read_among_several(tmp_path, peer, refusal):
    peer.save(tmp_path / "phono3py_params_a.yaml")
    computed(number_of_snapshots=4).save(tmp_path / "phono3py_params_b.yaml")
    (tmp_path / "fc3.hdf5").write_text("of another run")
    assert "give one of them" in refusal(tmp_path)
    assert_same(loaded(tmp_path / "phono3py_params_a.yaml").constants, peer)


def test_a_files_masses_are_those_of_its_isotopes(tmp_path, peer, kappa):
    peer.save(natural := tmp_path / "natural.yaml")
    computed(masses=[70.9247, 74.9216]).save(enriched := tmp_path / "enriched.yaml")
    expected = kappa(natural, *QUICK, "--isotopes", '{"Ga": {"71": 1}}')["kappa"]
    assert kappa(natural, *QUICK)["kappa"] != pytest.approx(expected, rel=0.003)
    writes = [f"--write-{name}={tmp_path / name}" for name in FORMATS]
    for words in ([enriched, *writes], *([tmp_path / name] for name in FORMATS)):
        assert kappa(*words, *QUICK)["kappa"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: !!python/object/apply:os.mkdir [{made}]", "could not determine a constructor"),
        ("a: &a [1]\nb: [*a, *a]", "alias"),
        ("[" * 500, "20 levels"),
        ("", "empty"),
        ("a: 1", "no crystal"),
    ],
    ids=range(5),
)
def test_yaml_is_only_data(tmp_path, refusal, text, expected):
    (path := tmp_path / "phono3py_params.yaml").write_text(text.format(made=tmp_path / "made"))
    assert expected in refusal(path)
    assert not (tmp_path / "made").exists()


def test_the_limit_on_size_holds_for_compressed_files(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(number_lines, "MAX_BYTES", 1000)
    (tmp_path / "phono3py_params.yaml.gz").write_bytes(gzip.compress(b" " * 1001))
    assert "larger than the limit" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda forces: forces[:-1], "lines of forces"),
        (lambda forces: -forces, "do not oppose"),
        (lambda forces: np.concatenate([forces[:-1], forces[:1]]), "do not match"),
    ],
)
def test_forces_of_other_displacements_are_refused(tmp_path, peer, refusal, change, expected):
    save_forces_beside(peer, tmp_path)
    np.savetxt(tmp_path / "FORCES_FC3", change(peer.forces).reshape(-1, 3))
    assert expected in refusal(tmp_path)


# Single-mode, without isotopes, at 300 K. The first four are in the examples' own notes.
@pytest.mark.parametrize(
    ("name", "settings", "in_plane", "along_c"),
    [
        ("NaCl-rd", {"mesh": 15}, 8.3, 8.3),
        ("NaCl-alm", {"mesh": 15}, 7.3, 7.3),
        ("Si-PBEsol", {"mesh": 19}, 124.4, 124.4),
        # By finite differences. The notes' 242.8 is from a release that, for symfc, lost the
        # first displacement of an atom that is displaced twice.
        ("AlN-LDA", {"mesh": (15, 15, 8)}, 251.2, 233.4),
        # By phono3py 4.14. Two modes carry half of the heat, so both need the same delta function.
        ("zb-ZnTe-PBEsol", {"mesh": 14, "smearing": 0.05}, 39.25, 39.25),
    ],
)
def test_phono3pys_examples_give_its_values(shared_data, name, settings, in_plane, along_c):
    constants = loaded(shared_data / "phono3py_examples" / name).constants
    single_mode = SolverSettings(temperatures=[300], solver="rta", isotopes=False)
    found = solve_conductivity(
        constants, replace(single_mode, **settings), estimate_mesh_error=False
    )
    assert found.particle_tensor[0].diagonal()[1:] == pytest.approx([in_plane, along_c], rel=0.02)
