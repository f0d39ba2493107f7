import shutil
from dataclasses import replace

import numpy as np
import pytest
from phonopy import Phonopy
from phonopy.file_IO import parse_FORCE_CONSTANTS
from tdep.crystals import MONOCLINIC, bond_forces, rattled, supercell_of

from thermaflow.formats.force_folders import Loaded, load_folder, write_folder
from thermaflow.formats.phonopy_objects import to_phonopy
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.phonons.harmonic import frequencies
from thermaflow.physics.tdep.dense import fold
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.from_forces import fit_force_set
from thermaflow.physics.tdep.supercell import Supercell
from thermaflow.units import BOHR, HARTREE

QPOINTS = np.array([[0.1, 0.2, 0.3], [0.02, 0, 0.01]])
CHARGE = np.array([[1.0, 0, 0.3], [0, 1.1, 0], [0, 0, 1.2]])  # a field along x pushes along z
BORN = BornCharges(np.array([CHARGE, -CHARGE]), np.diag([4.0, 5.0, 6.0]))
# As people type it: by columns, in any case, with comments and &end.
CONTROL = """\ufeff&allocations
\tnelements=2, natoms=2, ngrid(:)=8 8 8
&end
&CRYSTAL
\tlfactor=1.d-1,  ! lattvec is in Å
\tlattvec(:,1)=3.1 0 0,
\tlattvec(:,3)=-0.4 0 3.2,
\tlattvec(:,2)=0 3.0 0,
\telements="Ag" "Cu"
\ttypes=2 1,
\tpositions(:,1)=3*0.0,
\tpositions(:,2)=0.45 0.5 0.56
\tepsilon(1,1)=4, epsilon(2,2)=5, epsilon(3,3)=6
\tborn(:,1,1)=1 0 0, born(:,2,1)=0 1.1 0, born(:,3,1)=0.3 0 1.2
\tborn(:,1,2)=-1 0 0, born(:,2,2)=0 -1.1 0, born(:,3,2)=-0.3 0 -1.2
\tscell(:)=3 3 3
&end
&parameters
\tT=300
&end
&flags
\tespresso=.FALSE.
&end
"""


@pytest.fixture(scope="module")
def constants():
    supercell = supercell_of(MONOCLINIC, 3)
    moves = rattled(supercell, 6)
    forces = ForceSet(
        supercell.unit, supercell.cell, moves, bond_forces(supercell.cell, moves, 3.3)
    )
    return replace(fit_force_set(forces, (3.3, 2.9)).constants, born=BORN)


@pytest.fixture(scope="module")
def written(constants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shengbte")
    write_folder(folder, "shengbte", Loaded(constants))
    return folder


@pytest.fixture
def folder(written, tmp_path):
    folder = shutil.copytree(written, tmp_path / "typed")
    (folder / "CONTROL").write_text(CONTROL, newline="\r\n")
    return folder


def phonons(constants):
    return frequencies(constants.cell, constants.pairs, QPOINTS, constants.born)


def read(folder):
    return load_folder(folder, "shengbte-constants").constants


def test_a_typed_control_gives_the_written_crystal(constants, written, folder):
    for found in (read(written), read(folder)):
        assert found.born.charges == pytest.approx(BORN.charges)
        assert phonons(found) == pytest.approx(phonons(constants))


def test_phonopy_reads_the_written_pairs(constants, written):
    peer = Phonopy(to_phonopy(constants.cell), [3, 3, 3], "P")
    peer.force_constants = parse_FORCE_CONSTANTS(written / "FORCE_CONSTANTS_2ND")
    peer.nac_params = {"born": BORN.charges, "dielectric": BORN.dielectric, "factor": 14.399652}
    peer.run_qpoints(QPOINTS)
    assert peer.qpoints.frequencies == pytest.approx(phonons(constants), rel=0.01)


@pytest.mark.parametrize(("flag", "alpha"), [("T", 1), ("T   0.87", 0.87)])
def test_espressos_polar_constants_exclude_the_dipole_part(constants, folder, flag, alpha):
    sites = Supercell.from_matrix(constants.cell, 3 * np.eye(3, dtype=int))
    dense = fold(sites, constants.pairs, sites.homes) / (HARTREE / 2 / BOHR**2)
    lines = [f"2 2 12 {3.1 / BOHR} 0 0 0 0 0", "1 'Cu' 1", "2 'Ag' 1", "1 1 0 0 0", "2 2 0 0 0"]
    tensors = [[" ".join(map(str, row)) for row in t] for t in (BORN.dielectric, *BORN.charges)]
    lines += [flag, *tensors[0], "1", *tensors[1], "2", *tensors[2], "3 3 3"]
    for i, j, a, b in np.ndindex(3, 3, 2, 2):
        lines.append(f"{i + 1} {j + 1} {a + 1} {b + 1}")
        for z, y, x in np.ndindex(3, 3, 3):  # the cell of atom a, with b at home
            other = sites.index(np.array(b), -np.array([x, y, z]))
            lines.append(f"{x + 1} {y + 1} {z + 1} {dense[a, other, i, j]}")
    (folder / "espresso.ifc2").write_text("\n".join(lines))
    (folder / "CONTROL").write_text(CONTROL.replace(".FALSE.", ".TRUE."))
    expected = replace(constants, born=replace(BORN, ewald=alpha**0.5 * 2 * np.pi / 3.1))
    assert phonons(read(folder)) == pytest.approx(phonons(expected))


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("CONTROL", "1.d-1", "1", "Is lfactor × lattvec in nm"),
        ("CONTROL", "scell(:)=3 3 3", "scell(:)=4 4 4", "natoms and scell in CONTROL give 128"),
        ("CONTROL", "scell(:)=3 3 3", "scell(:)=99 99 99", "limits"),
        ("CONTROL", "scell(:)=3 3 3", "", "CONTROL: 'scell' is missing"),
        ("CONTROL", "3*0.0", "999999999*0.0", "repeat count"),
        ("CONTROL", "0.45 0.5 0.56", "0.45 0.5", "a value is missing"),
        ("CONTROL", "types=2 1", "types=3 1", "types must be from 1 to 2"),
        ("CONTROL", "-0.4 0 3.2", "-1.4 0 3.2", "is not on the lattice of CONTROL"),
        ("CONTROL", ".FALSE.", ".TRUE.", "espresso.ifc2: No such file"),
        ("FORCE_CONSTANTS_3RD", "\n1 1 2\n", "\n1 1 3\n", "has an atom outside 1 to 2"),
        ("FORCE_CONSTANTS_3RD", "\n3 3 3 ", "\n#", "FORCE_CONSTANTS_3RD: the file is cut short"),
    ],
)
def test_bad_files_are_named(folder, refusal, name, old, new, expected):
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    assert expected in refusal(folder)


def test_fourphonons_silicon_has_its_frequencies_and_three_phonon_rates(shared_data):
    folder = shared_data / "four_phonon" / "Si"
    constants, points = read(folder), np.loadtxt(folder / "BTE.qpoints")[1:]
    expected = np.loadtxt(folder / "BTE.omega")[1:] / (2 * np.pi)
    found = frequencies(constants.cell, constants.pairs, points[:, 3:])
    assert found == pytest.approx(expected, rel=1e-4)

    settings = SolverSettings(16, [300], solver="rta", isotopes=False, tolerance=0)
    solution = solve_conductivity(constants, settings, estimate_mesh_error=False).solution
    stars = np.abs(solution.modes.frequencies - found[:, None]).sum(axis=2).argmin(axis=1)
    rates = 1 / solution.lifetimes[stars, :, 0]
    theirs = np.loadtxt(folder / "BTE.w_3ph")[:, 1].reshape(6, -1).T[1:]
    # The programs' delta functions differ, which scatters single modes by a few percent.
    assert np.median(np.abs(rates / theirs - 1)) < 0.04
    assert points[:, 2] @ rates == pytest.approx(points[:, 2] @ theirs, rel=0.05)
