import gzip
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.io import write
from phonopy import Phonopy
from phonopy.structure.atoms import PhonopyAtoms
from pymatgen.core import Structure

from thermaflow.errors import InputError
from thermaflow.formats.structures import is_structure_file, parse_content, read_materials
from thermaflow.material import to_atoms
from thermaflow.physics.symmetry import find_symmetry

DEUTERIUM = 2.0141
PW = """&control calculation='scf', outdir='./tmp/' /
 &SYSTEM ibrav = 2, celldm(1)=10.26 nat=2, ntyp=1, ! silicon / diamond
    ecutwfc=18.0d0 /
&electrons /
atomic_species
 Si 28.1 Si.pbe.UPF
ATOMIC_POSITIONS {alat}
 Si 0 0 0
 Si 1/4 0.25 0.25
K_POINTS automatic
4 4 4 1 1 1
"""
PW_OUTPUT = """     Program PWSCF v.7.3 starts
     number of atoms/cell      =            2
     celldm(1)=   7.700000  celldm(2)=   0.000000  celldm(3)=   0.000000

     crystal axes: (cart. coord. in units of alat)
               a(1) = (  -0.500000   0.000000   0.500000 )
               a(2) = (   0.000000   0.500000   0.500000 )
               a(3) = (  -0.500000   0.500000   0.000000 )

     atomic species   valence    mass     pseudopotential
        Li             3.00     6.94100     Li( 1.00)
        H              1.00     2.01410     H ( 1.00)

     site n.     atom                  positions (alat units)
         1           Li  tau(   1) = (   0.0000000   0.0000000   0.0000000  )
         2           H   tau(   2) = (   0.5000000   0.5000000   0.5000000  )

"""


def read(name, text):
    [structure] = parse_content(Path(name), text.encode())
    return to_atoms(structure)


def magnet():
    """Antiferromagnetic, with one heavy atom."""
    atoms = Atoms("Fe2H", [[0, 0, 0], [1.5, 1.5, 1.5], [1.5, 1.5, 0]], cell=[3, 3, 3.1], pbc=True)
    atoms.set_initial_magnetic_moments([2, -2, 0])
    atoms.set_masses([None, None, DEUTERIUM])
    return atoms


def assert_is_magnet(atoms, masses=True):
    expected = magnet()
    assert atoms.cell.array == pytest.approx(expected.cell.array, abs=1e-5)
    assert atoms.positions == pytest.approx(expected.positions, abs=1e-5)
    assert atoms.get_initial_magnetic_moments() == pytest.approx([2, -2, 0])
    assert not masses or atoms.get_masses() == pytest.approx(expected.get_masses(), abs=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.traj", "a.extxyz", "a.json", "geometry.in"])
def test_files_that_ase_wrote_keep_their_masses_and_moments(tmp_path, name):
    magnet().write(tmp_path / name)
    [material] = read_materials(tmp_path / name)
    assert_is_magnet(to_atoms(material.structure), masses=name != "geometry.in")


def test_pymatgen_json_keeps_isotopes_and_moments():
    atoms = magnet()
    given = Structure(atoms.cell.array, ["Fe", "Fe", "D"], atoms.get_scaled_positions())
    given.add_site_property("magmom", [2.001, -2, 0.003])
    found = read("a.json", given.to(fmt="json"))
    assert found.get_initial_magnetic_moments() == pytest.approx([2.001, -2, 0])
    assert found.get_masses()[2] == pytest.approx(DEUTERIUM, abs=1e-4)


def test_a_castep_cell_as_people_type_it():
    text = """! a comment
%BLOCK LATTICE_ABC
nm
0.3 0.3 0.31
90 90 90
%ENDBLOCK LATTICE_ABC
%block positions_abs
Fe 0 0 0 spin=2
Fe 1.5 1.5 1.5 SPIN = -2
H:D 1.5 1.5 0
%endblock positions_abs
%BLOCK SPECIES_MASS
H:D 2.0141
%ENDBLOCK SPECIES_MASS
symmetry_generate
kpoints_mp_grid 4 4 4
"""
    assert_is_magnet(read("a.cell", text))
    with pytest.raises(InputError, match="partial occupancy"):
        read("a.cell", text.replace("spin=2", "MIXTURE:( 1 0.5)"))


@pytest.mark.parametrize(("calculator", "unit"), [(None, 1), ("qe", 0.529177)])
def test_phonopy_yaml_in_its_calculators_units(tmp_path, calculator, unit):
    atoms = magnet()
    cell = PhonopyAtoms(
        symbols=list(atoms.symbols),
        cell=atoms.cell.array / unit,
        scaled_positions=atoms.get_scaled_positions(),
        masses=atoms.get_masses(),
        magnetic_moments=atoms.get_initial_magnetic_moments(),
    )
    Phonopy(cell, [2, 2, 2], "P", calculator=calculator).save(tmp_path / "phonopy_disp.yaml")
    assert_is_magnet(to_atoms(read_materials(tmp_path / "phonopy_disp.yaml")[0].structure))


@pytest.mark.parametrize("mass", ["28.1", "28.086", "28", "1.0", "0"])
def test_a_typed_pw_input_gives_natural_silicon(mass):
    atoms = read("si.scf.in", PW.replace("28.1", mass))
    assert find_symmetry(atoms).number == 227
    assert atoms.get_volume() == pytest.approx(5.4294**3 / 4, rel=1e-4)
    assert not atoms.has("masses")


def geom_step(half):
    rows = [f"{x} {y} {z} <-- h" for x, y, z in half * (1 - np.eye(3))]
    rows += ["Si 1 0 0 0 <-- R", f"Si:b 2 {half / 2} {half / 2} {half / 2} <-- R"]
    rows += ["Si 1 0 0 0 <-- F", "Si:b 2 0 0 0 <-- F"]
    return "\n".join(["  \n 0 F F F F <-- c", "-7.9E+000 -7.9E+000 <-- E", *rows, ""])


GEOM = " BEGIN header\n  \n END header\n" + geom_step(5.0) + geom_step(5.13)
VECTORS = ["0 2.7147 2.7147", "2.7147 0 2.7147", "2.7147 2.7147 0"]
AIMS = "".join(f"lattice_vector {each}\n" for each in VECTORS)
CELL = "\n".join(["%block lattice_cart", *VECTORS, "%endblock lattice_cart", ""])
OLD_PHONOPY = f"""unit_cell:
  lattice: {[list(map(float, each.split())) for each in VECTORS]}
  atoms:
  - {{ symbol: Si, position: [0, 0, 0] }}
  - {{ symbol: Si, position: [0.25, 0.25, 0.25] }}
"""
SILICON = [
    ("a.in", PW.replace(" ", "\xa0")),
    ("a.in", PW.replace("0.25 0.25", "0.25d0, 2.5D-1").replace("28.1", "28.086d0")),
    ("a.in", PW.replace("celldm(1)=10.26", "input_dft='a/b', celldm( 1 ) = 1.026d1,")),
    ("a.in", PW.replace("celldm(1)=10.26", "celldm=10.26, 5*0,").replace("0d0 /", "0d0\n&end")),
    ("geometry.in", AIMS + "atom_frac 0.d0 0 0 Si1\natom_frac .25 .25 .25 Si_b # moved"),
    (
        "a.cell",
        CELL + "%block positions_frac\nsi 0 0 0\n14 1/4 1/4 1/4\n%endblock positions_frac\n"
        "%block species_mass\nSI 28.1\n%endblock species_mass",
    ),
    ("a.geom", GEOM),
    ("a.geom", GEOM + geom_step(5.2).partition("Si:b")[0]),
    ("phonopy.yaml", OLD_PHONOPY),
    (
        "phonopy.yaml",
        "phonopy:\n  calculator: qe\nphysical_unit:\n  length: angstrom\n" + OLD_PHONOPY,
    ),
]


@pytest.mark.parametrize(("name", "text"), SILICON, ids=range(len(SILICON)))
def test_each_spelling_gives_natural_silicon(name, text):
    atoms = read(name, text)
    assert find_symmetry(atoms).number == 227
    assert atoms.get_volume() == pytest.approx(5.4294**3 / 4, rel=1e-4)
    assert not atoms.has("masses")


def test_an_open_quote_in_a_namelist_is_named_and_prints_nothing(capsys):
    with pytest.raises(InputError, match="quote"):
        read("a.in", PW.replace("ibrav", "input_dft='pbe, ibrav"))
    assert not capsys.readouterr().out


def test_a_phonopy_cell_in_other_units_than_it_says_is_refused():
    with pytest.raises(InputError, match=r"in bohr.*too short"):
        read("phonopy.yaml", "phonopy:\n  calculator: qe\n" + OLD_PHONOPY)


def test_each_species_of_a_pw_input_has_its_own_mass_and_moment():
    text = """&system ibrav=6, A=3, C=3.1, nat=3, ntyp=3, nspin=2,
starting_magnetization(1)=0.2, starting_magnetization(2)=-0.2 /
ATOMIC_SPECIES
Fe1 55.85 Fe.UPF
Fe2 55.85 Fe.UPF
H 2.0141 H.UPF
ATOMIC_POSITIONS crystal
Fe1 0 0 0
Fe2 0.5 0.5 0.483871
H 0.5 0.5 0
"""
    assert_is_magnet(read("a.pwi", text))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("nat=2", "nat=1", "more ATOMIC_POSITIONS than nat"),
        ("nat=2", "nat=9000000", "limits are 1 and 2000"),
        ("ibrav = 2", "ibrav = 0", "no CELL_PARAMETERS"),
        ("ibrav = 2", "ibrav = 4", r"needs a number for celldm\(3\)"),
        ("28.1", "72.6", "no such isotope"),
    ],
)
def test_a_bad_pw_input_is_refused_with_the_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        read("a.in", PW.replace(old, new))


@pytest.mark.parametrize(
    ("ibrav", "group"),
    [
        *[(1, 221), (2, 225), (3, 229), (-3, 229), (4, 191), (5, 166), (-5, 166), (6, 123)],
        *[(7, 139), (8, 47), (9, 65), (-9, 65), (91, 65), (10, 69), (11, 71), (12, 10)],
        *[(-12, 10), (13, 12), (-13, 12), (14, 2)],
    ],
)
def test_each_ibrav_gives_its_bravais_lattice(ibrav, group):
    sizes = f"ibrav={ibrav}, A=5, B=6.1, C=7.7, cosAB=0.2, cosAC=-0.1, cosBC=0.3, nat=1, ntyp=1"
    text = f"&system {sizes} /\nATOMIC_SPECIES\nK 0 K.UPF\nATOMIC_POSITIONS crystal\nK 0 0 0"
    assert find_symmetry(read("a.in", text)).number == group


def test_pw_output_gives_its_last_structure_with_its_masses():
    relaxed = "atom 1 (R=0.2)  charge=  1.7  magn=  0.0\natom 2 (R=0.2)  charge= 1 magn= -0.9\n"
    relaxed += "CELL_PARAMETERS (angstrom)\n0 2 2\n2 0 2\n2 2 0\n\n"
    relaxed += "ATOMIC_POSITIONS (crystal)\nLi 0 0 0\nH 0.5 0.5 0.5\n"
    assert read("a.out", PW_OUTPUT).get_volume() == pytest.approx(4.0747**3 / 4, rel=1e-4)
    atoms = read("a.out", PW_OUTPUT + relaxed)
    assert atoms.get_volume() == pytest.approx(16)
    assert atoms.get_initial_magnetic_moments() == pytest.approx([0, -0.9])
    assert atoms.get_masses() == pytest.approx([6.94, DEUTERIUM])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("POSCAR", "LiD\n4.07\n0 .5 .5\n.5 0 .5\n.5 .5 0\nLi D\n1 1\nDirect\n0 0 0\n.5 .5 .5\n"),
        ("a.xyz", '2\nLattice="0 2 2 2 0 2 2 2 0"\nLi 0 0 0\nD 2 0 0\n'),
    ],
)
def test_the_symbol_d_is_deuterium(name, text):
    assert read(name, text).get_masses() == pytest.approx([6.94, DEUTERIUM], abs=1e-4)


def test_every_frame_of_a_trajectory_is_a_material(tmp_path):
    write(tmp_path / "a.traj", [bulk("Cu"), bulk("Al")])
    assert [each.elements for each in read_materials(tmp_path / "a.traj")] == [["Cu"], ["Al"]]


def test_a_folder_gives_structures_and_not_other_files_of_their_suffixes(tmp_path):
    files = {"si.in": PW, "ph.in": "&inputph /", "slurm-1.out": "done", "c.yaml": "materials: []"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert [path.name for path in tmp_path.iterdir() if is_structure_file(path)] == ["si.in"]


def test_vasprun_gives_what_pymatgen_reads_and_the_mass_that_was_set(shared_data):
    paths = sorted((shared_data / "vasp").rglob("vasprun.xml.gz"))
    for path in paths[:3]:
        atoms = to_atoms(read_materials(path)[0].structure)
        expected = Structure.from_file(path)
        assert atoms.positions == pytest.approx(expected.cart_coords, abs=1e-6)
        assert not atoms.has("masses")
    text = gzip.decompress(paths[0].read_bytes()).decode().replace("28.085", "29.974")
    assert np.unique(read("vasprun.xml", text).get_masses()) == pytest.approx([29.974])
