import shutil

import h5py
import numpy as np
import phono3py
import pytest
from ase.io import read
from hypothesis import given, settings
from hypothesis import strategies as st
from tdep.crystals import ALLOY, MONOCLINIC, WURTZITE, bond_forces, rattled, supercell_of

from thermaflow.errors import InputError
from thermaflow.formats import tdep
from thermaflow.formats.force_folders import SOURCES, Loaded, load_folder, write_folder
from thermaflow.formats.phono3py import Phono3pyFiles
from thermaflow.formats.poscar import read_poscar
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.phonons.harmonic import frequencies
from thermaflow.physics.tdep.dense import fold
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.from_forces import fit_force_set
from thermaflow.physics.tdep.supercell import Supercell

BORN = BornCharges(
    np.array([np.diag([1.2, 1.2, 0.9]), -np.diag([1.2, 1.2, 0.9])]), np.diag([5.0, 5.0, 6.0])
)
QPOINTS = np.array([[0.1, 0.2, 0.3], [1 / 3, 0, 1 / 3]])


def fitted(atoms=ALLOY, born=None):
    supercell = supercell_of(atoms, 3)
    moves = rattled(supercell, 4)
    forces = ForceSet(
        supercell.unit, supercell.cell, moves, bond_forces(supercell.cell, moves, 3.6)
    )
    return Loaded(fit_force_set(forces, (3.6, 3.0), born).constants, supercell.cell, forces)


def folded(loaded, constants):
    supercell = Supercell(constants.cell, loaded.supercell)
    return [
        fold(supercell, part, np.array([0, 40])) for part in (constants.pairs, constants.triplets)
    ]


@given(
    offset=st.lists(st.floats(-2, 2), min_size=3, max_size=3),
    source=st.sampled_from(list(SOURCES)),
    polar=st.booleans(),
)
@settings(max_examples=15)
def test_written_files_read_back(tmp_path_factory, offset, source, polar):
    file_format, kind = source.split("-")
    atoms = ALLOY.copy()
    atoms.translate(np.array(offset) @ atoms.cell.array)
    loaded, folder = fitted(atoms, BORN if polar else None), tmp_path_factory.mktemp("out")
    write_folder(folder, file_format, loaded)
    cutoffs = (3.6, 3.0) if kind == "forces" else None
    again = load_folder(folder, source, cutoffs).constants
    for found, expected in zip(
        folded(loaded, again), folded(loaded, loaded.constants), strict=True
    ):
        assert np.abs(found - expected).max() < 1e-7
    found, expected = (
        frequencies(c.cell, c.pairs, QPOINTS, c.born) for c in (again, loaded.constants)
    )
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("born", [None, BORN])
def test_phono3py_reads_what_is_written(tmp_path, monkeypatch, born):
    loaded = fitted(born=born)
    write_folder(tmp_path, "phono3py", loaded)
    monkeypatch.chdir(tmp_path)
    peer = phono3py.load("phono3py_params.yaml", produce_fc=False)
    from phonopy import Phonopy

    phonons = Phonopy(peer.unitcell, peer.supercell_matrix, peer.primitive_matrix)
    phonons.force_constants, phonons.nac_params = peer.fc2, peer.nac_params
    phonons.run_qpoints(QPOINTS)
    ours = frequencies(loaded.constants.cell, loaded.constants.pairs, QPOINTS, born)
    assert phonons.qpoints.frequencies == pytest.approx(ours, rel=5e-3 if born else 1e-4)
    assert peer.supercell.scaled_positions == pytest.approx(loaded.supercell.positions)
    sites = Supercell(loaded.constants.cell, loaded.supercell)
    assert np.allclose(peer.fc3, fold(sites, loaded.constants.triplets, peer.primitive.p2s_map))
    assert peer.forces == pytest.approx(loaded.force_set.forces)


def test_born_files_list_only_independent_atoms(tmp_path):
    write_folder(tmp_path, "phono3py", Loaded(fitted(WURTZITE).constants))
    rows = [np.diag(each).ravel() for each in ([4, 4, 5], [2.5, 2.5, 2.7], [-2.5, -2.5, -2.7])]
    np.savetxt(tmp_path / "BORN", rows, header="epsilon and Z* of atoms 1 2")
    charges = Phono3pyFiles(tmp_path / "phono3py_params.yaml").born_charges().charges
    assert charges == pytest.approx(np.multiply.outer([1, -1, 1, -1], np.diag([2.5, 2.5, 2.7])))


def test_damaged_phono3py_files_are_named(tmp_path):
    write_folder(tmp_path / "good", "phono3py", fitted())
    for name, kind in [
        ("fc3.hdf5", "constants"),
        ("FORCES_FC3", "forces"),
        ("phono3py_params.yaml", "forces"),
    ]:
        folder = shutil.copytree(tmp_path / "good", tmp_path / name)
        (folder / name).write_bytes((folder / name).read_bytes()[:3000])
        with pytest.raises(InputError, match=name):
            load_folder(folder, f"phono3py-{kind}")
    with h5py.File(tmp_path / "good" / "fc2.hdf5", "r+") as file:
        file["force_constants"][0, 0] = np.nan
    with pytest.raises(InputError, match=r"fc2\.hdf5.*NaN"):
        load_folder(tmp_path / "good", "phono3py-constants")


@pytest.mark.parametrize(
    "text",
    [
        "\n2.0\n2 0 0\n0 2 0\n0 1 3\nMg O\n1 1\nCartesian\n0 0 0\n1 1 1\n",
        "t\n-96\n2 0 0\n0 2 0\n0 1 3\nMg O\n1 1\nSelective\nd\n0 0 0 T T T\n.5 .4 .3 F F F\n",
        "\r\n1\r\n2 0 0 !\r\n0 2 0\r\n0 1 3\r\nMg_pv/1 O/2\r\n1 1\r\nDirect\r\n0 0 0\r\n.5 .4 .3",
    ],
)
def test_poscars_are_read_as_ase_reads_them(tmp_path, text):
    (tmp_path / "POSCAR").write_text(text)
    ours, theirs = read_poscar(tmp_path / "POSCAR"), read(tmp_path / "POSCAR")
    assert ours.lattice == pytest.approx(theirs.cell.array)
    assert ours.positions @ ours.lattice == pytest.approx(theirs.positions)
    assert list(ours.numbers) == [12, 8]


def test_tdeps_polar_file_has_the_charges_of_its_input(shared_data):
    folder = shared_data / "force_sets" / "MgO"
    found = tdep.read_force_constants(folder / "reference_polar").born
    given = tdep.read_born_charges(folder / tdep.BORN, 2)
    assert found.charges == pytest.approx(given.charges)
    assert found.dielectric == pytest.approx(given.dielectric)


def test_tdeps_coefficients_of_born_charges_run_over_the_field_first(tmp_path):
    """TDEP contracts the second index of Z(i, j) with the field, and flattens it with j fastest."""
    charge = np.array([[1.0, 0, 0.3], [0, 1.1, 0], [0, 0, 1.2]])  # a field along x pushes along z
    born = BornCharges(np.array([charge, -charge]), 4 * np.eye(3))
    tdep.write_force_constants(tmp_path, fitted(MONOCLINIC, born).constants)
    lines = (tmp_path / "outfile.forceconstant").read_text().splitlines()
    assert np.loadtxt(lines[-24:-15]) == pytest.approx([1, 0, 0, 0, 1.1, 0, 0.3, 0, 1.2])
    assert np.loadtxt(lines[-6:-3]) == pytest.approx(charge)
    assert tdep.read_force_constants(tmp_path).born.charges == pytest.approx(born.charges)
