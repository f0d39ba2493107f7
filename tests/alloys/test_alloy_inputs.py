import ase.io
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.core import Lattice, Structure

from thermaflow import Campaign, InputError
from thermaflow.physics.alloys.mixing import separation_temperature
from thermaflow.properties.alloys import Cells
from thermaflow.structures.inputs import as_material
from thermaflow.units import BOLTZMANN_EV

CIF = """data_alloy
_cell_length_a 6.1
_cell_length_b 6.1
_cell_length_c 6.1
_cell_angle_alpha 90
_cell_angle_beta 90
_cell_angle_gamma 90
_symmetry_space_group_name_H-M 'F -4 3 m'
{stated}
loop_
_atom_site_label
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
_atom_site_occupancy
{sites}
Ni1 0.25 0.25 0.25 1
Sn1 0.5 0.5 0.5 1
"""


def materials(*items, folder=None):
    campaign = {"materials": list(items), "properties": "relaxation"}
    return Campaign.from_dict(campaign, *[folder] * bool(folder)).materials


def cif(tmp_path, sites, stated=""):
    (tmp_path / "alloy.cif").write_text(CIF.format(sites=sites, stated=stated))
    return tmp_path / "alloy.cif"


@pytest.mark.parametrize(
    ("text", "sites"),
    [
        ("diamond:Si0.8Ge0.2", [{"Si": 0.8, "Ge": 0.2}] * 2),
        ("diamond: Si₀.₈ Ge₀.₂", [{"Si": 0.8, "Ge": 0.2}] * 2),
        ("diamond:Si0.999Ge0.001", [{"Si": 0.999, "Ge": 0.001}] * 2),
        ("diamond:Si1.0Ge0.0", ["Si"] * 2),
        ("half-heusler:Zr0Hf1NiSn", ["Hf", "Ni", "Sn"]),
        ("half-heusler:(Zr.5Hf.5)NiSn", [{"Zr": 0.5, "Hf": 0.5}, "Ni", "Sn"]),
        ("half-heusler:ZrNiSn0.99Sb0.01", ["Zr", "Ni", {"Sn": 0.99, "Sb": 0.01}]),
        ("half-heusler:Nb0.8CoSb", [{"Nb": 0.8}, "Co", "Sb"]),
        ("rocksalt:Pb0.98Te0.5Se0.5", [{"Pb": 0.98}, {"Te": 0.5, "Se": 0.5}]),
        ("rocksalt:Ti0.5Zr0.4□0.1C", [{"Ti": 0.5, "Zr": 0.4}, "C"]),
        ("rocksalt:Ti0.33Zr0.33Hf0.33C", [dict.fromkeys(["Ti", "Zr", "Hf"], 0.333333333333), "C"]),
        ("antifluorite:Mg1.8Ca0.2Si", [{"Mg": 0.9, "Ca": 0.1}] * 2 + ["Si"]),
        ("antifluorite:(Mg0.9Ca0.1)2Si", [{"Mg": 0.9, "Ca": 0.1}] * 2 + ["Si"]),
        ("fluorite:Zr0.92Y0.08O1.96", [{"Zr": 0.92, "Y": 0.08}] + [{"O": 0.98}] * 2),
        ("zincblende:Ga0.9As0.1As0.9Ga0.1", [{"Ga": 0.9, "As": 0.1}, {"As": 0.9, "Ga": 0.1}]),
    ],
)
def test_a_formula_fills_the_sites_in_order(text, sites):
    assert as_material(text).found["species"] == sites


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("diamond:Si0.8Ge0.1", "add up to 0.9 "),
        ("diamond:Si0.8Ge0.3", "add up to 1.1 "),
        ("diamond:Si80Ge20", "diamond takes a formula like Si"),
        ("half-heusler:Zr0.5Hf0.4NiSn", "add up to 0.9 "),
        ("half-heusler:Zr0.6Hf0.6NiSn", "add up"),
        ("half-heusler:Zr0.5NiSn", "at most 25% of a site may be vacant"),
        ("half-heusler:ZrNi1.05Sn", "add up to 1.05 "),
        ("diamond:Si0.5Xx0.5", "Xx is not an element"),
        ("diamond:(Si", "put a series in quotes"),
        ("diamond:(Si,Si)", "different elements"),
        ("diamond:(Si,Va)", "needs `fractions`"),
        ("Si0.8Ge0.2", "an alloy needs its structure"),
        ({"structure": "diamond:(Si,Ge)", "step": 0.3}, "does not divide 1"),
        ({"structure": "fcc:(Al,Cu,Ni,Pd,Pt,Au)", "step": 0.001}, "over 20,000 compositions"),
        ({"structure": "diamond:Si", "mix": {"Ge": ["Ge", "Sn"]}}, "has no Ge"),
        ({"structure": "NaCl", "mix": {"Na": ["Na", "K"]}}, "bare formula"),
    ],
)
def test_a_mistake_is_named(item, cause):
    with pytest.raises(InputError, match=cause):
        materials(item)


def test_a_grid_has_each_composition_once_and_its_corners_are_the_plain_crystals():
    grid = materials("half-heusler:(Ti,Zr,Hf)NiSn")
    assert len({each.structure_key for each in grid}) == len(grid) == 66
    assert "Ti0.2Zr0.3Hf0.5NiSn" in [each.name for each in grid]
    corners = {each.name: each.structure_key for each in grid if not each.is_alloy}
    assert corners == {k: as_material(f"half-heusler:{k}").structure_key for k in corners}
    parents = {
        cells.parent(parent).structure_key
        for cells in (Cells(each, 0.01) for each in grid if each.is_alloy)
        for parent in cells.alloy.parents
    }
    assert parents == set(corners.values())


def test_a_series_on_a_file(tmp_path):
    host = cif(tmp_path, "Zr1 0 0 0 1")
    series = {"structure": "alloy.cif", "mix": {"Sn": ["Sn", "Va"]}, "fractions": [0, 0.02]}
    plain, vacant = materials(series, folder=tmp_path)
    assert plain.structure_key == as_material(host).structure_key
    assert vacant.composition_fields()["composition"] == {"Ni": 1, "Sn": 0.98, "Zr": 1}


def test_shared_sites_are_the_same_from_every_source(tmp_path):
    stated = "_chemical_formula_sum 'Hf0.33 Ni Sn Zr0.67'\n_cell_formula_units_Z 4\n"
    stated += "_exptl_crystal_density_diffrn 8.71"
    path = cif(tmp_path, "Zr1 0 0 0 0.667(3)\nHf1 0 0 0 0.333(3)", stated)
    sites = [{"Zr4+": 0.667, "Hf4+": 0.333}, "Ni", "Sn"]
    structure = Structure.from_spacegroup(
        216, Lattice.cubic(6.1), sites, np.outer([0, 1, 2], [0.25] * 3)
    )
    structure.to(tmp_path / "written.cif")
    structure.to(tmp_path / "written.json")
    given = path, structure, ase.io.read(path), tmp_path / "written.cif", tmp_path / "written.json"
    for material in map(as_material, given):
        composition = material.composition_fields()["composition"]
        assert composition == {"Hf": 0.333, "Ni": 1, "Sn": 1, "Zr": 0.667}
        assert Cells(material, 0.01).alloy.symmetry.number == 216


@pytest.mark.parametrize(
    ("sites", "stated", "cause"),
    [
        ("Zr1 0 0 0 0.7\nHf1 0 0 0 0.5", "", "sum to over 1"),
        ("Zr1 0.04 0.04 0.04 0.25", "", "split sites"),
        ("Zr1 0 0 0 1\nNi2 0.75 0.75 0.75 0.05", "", "interstitials"),
        (
            "Zr1 0 0 0 0.5\nHf1 0 0 0 0.5",
            "_chemical_formula_sum 'Hf0.2 Ni Sn Zr0.8'",
            "its formula",
        ),
    ],
)
def test_a_file_that_is_no_substitutional_alloy_is_refused(tmp_path, sites, stated, cause):
    with pytest.raises(InputError, match=cause):
        as_material(cif(tmp_path, sites, stated))


@given(st.integers(0, 60), st.integers(0, 30), st.integers(0, 9), st.integers(1, 99))
def test_the_weighted_cells_hold_the_alloys_own_atoms(hafnium, titanium, vacant, antimony):
    shares = {"Zr": 100 - hafnium - titanium - vacant, "Hf": hafnium, "Ti": titanium, "Va": vacant}
    text = "".join(f"{symbol}{amount / 100}" for symbol, amount in shares.items())
    alloy = as_material(f"half-heusler:({text})NiSn{1 - antimony / 100:.2f}Sb{antimony / 100}")
    cells = Cells(alloy, 0.01)
    steps = cells.steps(None)
    for symbol, amount in alloy.composition_fields()["composition"].items():
        held = [
            steps[k].material.composition_fields()["composition"].get(symbol, 0)
            for k in cells.weights
        ]
        assert np.dot(list(cells.weights.values()), held) == pytest.approx(amount, abs=1e-9)


@given(st.floats(0.01, 0.49), st.floats(0.01, 0.5))
def test_a_binary_separates_at_the_regular_solutions_binodal(x, interaction):
    found = separation_temperature(np.array([x, 1 - x]), interaction * (1 - np.eye(2)))
    binodal = interaction * (1 - 2 * x) / (BOLTZMANN_EV * np.log((1 - x) / x))
    assert found == pytest.approx(binodal, rel=1e-3)
    assert separation_temperature(np.array([x, 1 - x]), -interaction * (1 - np.eye(2))) == 0
