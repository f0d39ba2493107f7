import gzip
import io
import re
from pathlib import Path

import numpy as np
import pytest
from ase.build import bulk
from ase.constraints import FixAtoms
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.core import Structure

import thermaflow as tf
from thermaflow.formats.structures import parse_content, read_materials
from thermaflow.formats.yaml_files import read_yaml
from thermaflow.material import to_atoms
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.structures.inputs import as_material
from thermaflow.structures.prototypes import PROTOTYPES

SALT = Structure.from_spacegroup(225, np.eye(3) * 5.64, ["Na", "Cl"], [[0, 0, 0], [0.5] * 3])
POSCAR = "salt\n5.64\n0 .5 .5\n.5 0 .5\n.5 .5 0\nNa Cl\n1 1\nDirect\n0 0 0\n.5 .5 .5\n"
VASP4 = POSCAR.replace("Na Cl\n", "")
SELECTIVE = VASP4.replace(
    "Direct\n0 0 0\n.5 .5 .5", "Selective\nDirect\n0 0 0 F F F\n.5 .5 .5 F F F"
)
CIF = SALT.to(fmt="cif", symprec=0.01)
XYZ = '2\nLattice="0 2.82 2.82 2.82 0 2.82 2.82 2.82 0"\nNa 0 0 0\nCl 2.82 2.82 2.82\n'


def crystal_of(material):
    atoms = standard_primitive(to_atoms(material.structure), 0.01)
    return atoms.get_chemical_formula(), find_symmetry(atoms).number, round(atoms.get_volume(), 2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("salt.cif", CIF.encode()),
        ("salt.CIF", b"\xef\xbb\xbf" + CIF.replace("\n", "\r\n").encode()),
        ("salt.cif", b"data_global\n_journal_name 'M\xfcller'\n" + CIF.encode()),
        ("salt.cif.gz", gzip.compress(CIF.encode())),
        ("salt.vasp", POSCAR.encode()),
        ("salt.poscar", POSCAR.replace("salt", "").encode()),
        ("salt.vasp", VASP4.replace("salt", "Na Cl").encode()),
        ("salt.vasp", VASP4.replace("salt", "Na1 Cl1 relaxed").encode()),
        (
            "salt.vasp",
            VASP4.replace("0 0 0", "0 0 0 Na").replace(".5 .5 .5", ".5 .5 .5 Cl").encode(),
        ),
        ("salt.vasp", POSCAR.replace("5.64", "5.64 5.64 5.64").encode()),
        ("salt.vasp", POSCAR.replace("Na Cl\n1 1", "Na_pv/1a2b\nCl\n1\n1").encode()),
        ("salt.vasp", SELECTIVE.replace("Selective\n", "").replace("salt", "Na Cl").encode()),
        ("salt.xyz", XYZ.replace("Lattice=", 'pbc="T T T" lattice = ').encode()),
        ("salt.json", SALT.to(fmt="json").encode()),
        ("salt.extxyz", XYZ.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    [material] = read_materials(tmp_path / name)
    assert (material.name, *crystal_of(material)) == ("salt", "ClNa", 225, 44.85)


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_a_poscar_gives_what_ase_wrote(seed, direct, vasp5):
    rng = np.random.default_rng(seed)
    atoms = bulk("Si", cubic=True).repeat((2, 2, 1))
    atoms.numbers = rng.choice([9, 14, 32], len(atoms))
    atoms.set_cell(atoms.cell + rng.normal(0, 0.2, (3, 3)), scale_atoms=True)
    atoms.set_constraint(FixAtoms(np.flatnonzero(rng.random(len(atoms)) < 0.5)))
    atoms.write(file := io.StringIO(), format="vasp", direct=direct, vasp5=vasp5)
    [found] = parse_content(Path("POSCAR"), file.getvalue().encode())
    assert found["species"] == atoms.get_chemical_symbols()
    assert to_atoms(found).positions == pytest.approx(atoms.positions)


def test_every_frame_of_a_file_is_a_material(tmp_path):
    (tmp_path / "two.xyz").write_text(f"{XYZ}\n{XYZ.replace('Na', 'K')}")
    found = read_materials(tmp_path / "two.xyz")
    assert [(m.name, m.elements) for m in found] == [
        ("two#1", ["Cl", "Na"]),
        ("two#2", ["Cl", "K"]),
    ]


def test_rounded_coordinates_keep_the_symmetry(tmp_path):
    text = Structure.from_ase_atoms(bulk("Mg")).to(fmt="cif", symprec=0.01)
    (tmp_path / "Mg.cif").write_text(
        text.replace("0.33333333", "0.333").replace("0.66666667", "0.667")
    )
    assert crystal_of(read_materials(tmp_path / "Mg.cif")[0])[:2] == ("Mg2", 194)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.cif", "", "empty"),
        ("a.cif", "Dear reader", "no crystal structure"),
        ("a.cif", CIF[: CIF.rindex("\n  Cl")], "formula is Na4 Cl4, but its sites make Na"),
        ("a.cif", CIF.rstrip()[:-1] + "0.5\n", "partial occupancy"),
        ("POSCAR", POSCAR.replace(".5 .5 .5", "0 0 .01"), r"atoms 1 \(Na\) and 2 \(Cl\) overlap"),
        ("POSCAR", POSCAR.replace(".5 .5 .5", "1 1 1"), "overlap"),
        ("POSCAR", POSCAR.replace(".5 .5 .5", "nan 0 0"), "line 10: .*NaN"),
        ("POSCAR", POSCAR.replace("5.64", "0.564"), "in Å"),
        ("POSCAR", POSCAR.replace("1 1\n", "1 900000000\n"), "limits are 1 and 2000"),
        ("POSCAR", POSCAR[:-9], "cut short"),
        ("POSCAR", VASP4, "does not name its elements"),
        ("POSCAR", VASP4.replace("salt", "Na Cl K"), "does not name its elements"),
        ("POSCAR", VASP4.replace("salt", "In bulk").replace("1 1\n", "2\n"), "does not name its"),
        ("POSCAR", SELECTIVE, "does not name its elements"),
        ("POSCAR", POSCAR.replace("Na Cl", "Na Cl K"), "one count for each element"),
        ("a.xyz", XYZ.replace("Na 0", "Na nan"), "finite"),
        ("a.xyz", "1\n\nNa 0 0 0\n", "periodic.*vacuum"),
        ("a.xyz", XYZ[: XYZ.index("Cl")], "cut short"),
        ("a.xyz", XYZ + "K 1 1 1\n", "line 5 should give the number of atoms"),
        ("a.json", '{"@module": "os", "@class": "getcwd"}', "cannot be read"),
        ("a.docx", POSCAR, "format is not known"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_named_with_their_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(tf.InputError, match=f"{name}: .*{cause}"):
        read_materials(tmp_path / name)


def test_experimental_files_give_their_stated_density(shared_data):
    differing, compared = [], 0
    for path in sorted((shared_data / "cod_cif").glob("*.cif")):
        atoms = to_atoms(read_materials(path)[0].structure)
        density = atoms.get_masses().sum() * 1.66054 / atoms.get_volume()
        for stated in re.findall(r"_exptl_crystal_density_diffrn\s+([\d.]+)", path.read_text()):
            compared += 1
            if density != pytest.approx(float(stated), rel=0.01):
                differing.append(path.stem)
    assert compared > 50
    assert differing == ["Te-Tellurium"]  # that file says 3.88; tellurium has 6.24 g/cm³


def test_prototypes_have_their_textbook_space_groups():
    found = [crystal_of(as_material(f"{name}:{p.example}"))[1] for name, p in PROTOTYPES.items()]
    assert found == [216, 225, 229, 194, 227, 225, 221, 216, 186, 225, 225]


def test_the_middle_element_of_a_half_heusler_is_on_4c():
    material = as_material("half-heusler:ZrSnNi")
    assert material.name == "ZrSnNi"
    site = material.structure["species"].index("Sn")
    assert material.structure["coords"][site] == pytest.approx([0.25] * 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"propertys": []}, "unknown campaign key 'propertys'. Did you mean 'properties'"),
        ({"properties": ["bulk"]}, "unknown property 'bulk'"),
        ({"settings": {"relaxation": {"fmax": 1}}}, "unknown relaxation setting 'fmax'"),
        ({"settings": {"elasticity": {"strain": "big"}}}, "elasticity: strain = 'big'"),
        ({"engine": "castep"}, "unknown engine 'castep'"),
        ({"engine": {"name": "vasp", "preset": "x"}}, "unknown vasp preset"),
        ({"materials": ["diamond:Si"]}, "Si: the engine emt does not support Si"),
        ({"engine": "sevennet", "materials": ["fcc:Cm"]}, "does not support Cm"),
        ({"materials": ["half-heusler:ZrNi"]}, "takes a formula like ZrNiSn"),
        ({"materials": ["half-heusler:ZrXxSn"]}, "Xx is not an element"),
        ({"materials": ["gone.cif", "fcc:Al", "lost.cif"]}, "(?s)2 inputs.*gone.cif.*lost.cif"),
        ({"materials": []}, "needs `materials`"),
    ],
)
def test_bad_campaigns_are_named_before_anything_is_written(tmp_path, change, cause):
    campaign = {"materials": ["fcc:Al"], "engine": "emt", "properties": ["elasticity"]}
    with pytest.raises(tf.InputError, match=cause):
        tf.run(campaign | change, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_paths_are_relative_to_the_campaign_file(tmp_path):
    (tmp_path / "cells").mkdir()
    (tmp_path / "cells" / "POSCAR_salt").write_text(POSCAR)
    (tmp_path / "cells" / "notes.txt").write_text("not a structure")
    (tmp_path / "c.yaml").write_text(
        "materials:\n  - cells/\n  - rocksalt: KCl\nproperties: bulk_modulus\n"
        "settings: {relaxation: {force_tolerance: 1e-4}}"
    )
    campaign = tf.Campaign.from_file(tmp_path / "c.yaml")
    assert [material.name for material in campaign.materials] == ["POSCAR_salt", "KCl"]
    assert campaign.makers[1].convergence.force_tolerance == 1e-4


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LAUGHS, "aliases included"),
        ("a: &a [*a]", "aliases included"),
        ("[" * 5000, "levels deep"),
        ("password: hunter2\npassword: hunter2", "line 2.*duplicate key"),
        ("password: hunter2: x", "line 1"),
    ],
    ids=["aliases", "cycle", "depth", "duplicate", "syntax"],
)
def test_bad_yaml_is_refused_without_quoting_it(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(tf.InputError, match=cause) as caught:
        read_yaml(tmp_path / "c.yaml")
    assert "hunter2" not in str(caught.value)
