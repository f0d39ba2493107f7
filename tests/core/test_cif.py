from pathlib import Path

import gemmi
import numpy as np
import pytest
import spglib
from ase.cell import Cell
from pymatgen.core import Structure

from thermaflow.errors import InputError
from thermaflow.formats.cif import read_cif
from thermaflow.formats.structures import parse_content
from thermaflow.material import structure_digest, to_atoms, to_plain
from thermaflow.physics.elasticity import density

TAGS = [f"length_{each}" for each in "abc"] + [f"angle_{e}" for e in ("alpha", "beta", "gamma")]
SALT = "Na1 0 0 0\nCl1 .5 .5 .5"
BRUCITE = [3.147, 3.147, 4.769, 90, 90, 120]


def cif(symbol, cell, sites, header="", columns=""):
    """`sites` has a label, a position and then `columns`. One number is a cubic cell."""
    cell = [cell] * 3 + [90] * 3 if np.isscalar(cell) else cell
    lines = ["data_global", f"_symmetry_space_group_name_H-M '{symbol}'" * bool(symbol), header]
    lines += [f"_cell_{tag} {value}" for tag, value in zip(TAGS, cell, strict=True)]
    columns = ["label", "fract_x", "fract_y", "fract_z", *columns.split()]
    return "\n".join([*lines, "loop_", *(f"_atom_site_{each}" for each in columns), sites, ""])


def states(formula, units=None):
    return f"_chemical_formula_sum '{formula}'\n_cell_formula_units_Z {units or '?'}"


def operations(hall_number):
    found = spglib.get_symmetry_from_database(hall_number)
    return found["rotations"], found["translations"]


def listed(rotations, translations, tag="_symmetry_equiv_pos_as_xyz"):
    def row(turn, shift):
        terms = [f"{'-+'[int(n > 0)]}{axis}" for n, axis in zip(turn, "xyz", strict=True) if n]
        return "".join(terms) + f"+{round(shift * 12)}/12" * bool(shift)

    triplets = (",".join(map(row, *each)) for each in zip(rotations, translations, strict=True))
    return "\n".join(["loop_", tag, *triplets])


def read(text):
    return [to_atoms(each) for each in parse_content(Path("a.cif"), text.encode())]


FM3M = operations(523)


def test_every_setting_of_every_space_group_by_symbol_and_by_operations():
    """spglib's tables make the crystals, and gemmi's read them."""
    rng, numbers = np.random.default_rng(0), set()
    for hall_number, group in zip(range(1, 531), gemmi.spacegroup_table(), strict=False):
        rotations, translations = operations(hall_number)
        numbers.add(group.number)
        lattice = np.diag([40, 47, 55]) + rng.uniform(-6, 6, (3, 3))
        metric = (rotations.mT @ lattice @ lattice.T @ rotations).mean(axis=0)
        cell = Cell(np.linalg.cholesky(metric)).cellpar()
        place = np.array([0.071, 0.183, 0.417]) + rng.uniform(-0.01, 0.01, 3)
        general = rotations @ place + translations
        special = np.unique(translations.round(6) % 1, axis=0)
        sites = "O1 {} {} {}\nSi1 0 0 0".format(*place)
        order = rng.permutation(len(rotations))
        for text in (
            cif(group.xhm(), cell, sites),
            cif("", cell, sites, listed(rotations[order], translations[order])),
        ):
            [atoms] = read_cif(text)
            assert atoms.cell.cellpar() == pytest.approx(cell)
            for number, expected in ((8, general), (14, special)):
                found = atoms.get_scaled_positions()[atoms.numbers == number]
                steps = found[:, None] - expected
                misses = np.abs(steps - np.rint(steps)).sum(axis=2)
                assert len(found) == len(expected), group.xhm()
                assert misses.min(axis=0).max() < 1e-5, group.xhm()
    assert numbers == set(range(1, 231))


CORUNDUM = ([5.128] * 3 + [55.28] * 3, "Al1 .352 .352 .352\nO1 .556 .944 .25")
HYDROXIDE = "Mg1 0 0 0\nOH1 .33333 .66667 .2216\nHO1 .33333 .66667 .4303"
FCC_CELL = (
    "Na 0 0 0\nNa 0 .5 .5\nNa .5 0 .5\nNa .5 .5 0\nCl .5 .5 .5\nCl .5 0 0\nCl 0 .5 0\nCl 0 0 .5"
)
ROCK_SALT = cif("F m -3 m", 5.64, SALT)
DOTTED = listed(*FM3M, "_space_group_symop.operation_xyz")
# The file, its cell's atoms, and the handbook's density.
GOOD = {
    "old symbol": (cif("F m 3 m", 4.212, "Mg1 0 0 0\nO1 .5 .5 .5"), "Mg4O4", 3.58),
    "full symbol": (cif("F 4/m -3 2/m", 5.64, SALT), "Cl4Na4", 2.16),
    "Hall symbol": (cif("", 5.64, SALT, "_space_group_name_Hall '-F 4 2 3'"), "Cl4Na4", 2.16),
    "number": (cif("", 5.64, SALT, "_space_group_IT_number 225"), "Cl4Na4", 2.16),
    "origin 2": (cif("F d -3 m :2", 5.431, "Si1 .125 .125 .125"), "Si8", 2.33),
    "origin Z": (cif("F d -3 m Z", 5.431, "Si1 .125 .125 .125"), "Si8", 2.33),
    "origin in words": (cif("Fd-3m (origin choice 2)", 5.431, "Si .125 .125 .125"), "Si8", 2.33),
    "origin by Z": (cif("Fd-3m", 5.431, "Si1 .125 .125 .125", states("Si", 8)), "Si8", 2.33),
    "origin 1 unsaid": (cif("Fd-3m", 5.431, "Si1 0 0 0"), "Si8", 2.33),
    "origin 2 unsaid": (cif("Fd-3m", 5.431, "Si1 .125 .125 .125"), "Si8", 2.33),
    "origin by formula": (
        cif("Fd-3m", 7.034, "Mg .125 .125 .125\nCu .5 .5 .5", states("Cu2 Mg")),
        "Cu16Mg8",
        5.78,
    ),
    "rhombohedral axes": (cif("R -3 c", *CORUNDUM, states("Al2 O3", 2)), "Al4O6", 3.99),
    "rhombohedral by ICSD": (cif("R -3 c RS", *CORUNDUM), "Al4O6", 3.99),
    "two decimals": (
        cif("P6_3/mmc", [3.21, 3.21, 5.21, 90, 90, 120], "Mg .33 .67 .25"),
        "Mg2",
        1.74,
    ),
    "dotted tags": (cif("", 5.64, SALT, DOTTED).replace("_cell_", "_cell."), "Cl4Na4", 2.16),
    "equivalent sites": (cif("F m -3 m", 5.64, FCC_CELL, listed(*FM3M)), "Cl4Na4", 2.16),
    "no centring listed": (
        cif("F m -3 m", 5.64, SALT, f"{states('Cl Na', 4)}\n{listed(FM3M[0][:48], FM3M[1][:48])}"),
        "Cl4Na4",
        2.16,
    ),
    "default occupancy": (
        cif("Pm-3m", 3.905, "Sr 0 0 0 1\nTi .5 .5 .5 .\nO .5 .5 0 0.9999", columns="occupancy"),
        "O3SrTi",
        5.12,
    ),
    "mineralogists' labels": (cif("P -3 m 1", BRUCITE, HYDROXIDE), "H2MgO2", 2.37),
    "capitals": (ROCK_SALT.upper(), "Cl4Na4", 2.16),
    "deuterium": (cif("Fm-3m", 4.07, "Li1 0 0 0\nD1 .5 .5 .5", states("D Li", 4)), "H4Li4", 0.882),
    "half deuterium": (
        cif("Fm-3m", 4.07, "Li 0 0 0 1\nD .5 .5 .5 .5\nH .5 .5 .5 .5", columns="occupancy"),
        "H4Li4",
        0.832,
    ),
    "carbon 13": (cif("Fd-3m:1", 3.567, "C1 0 0 0 13C", columns="type_symbol"), "C8", 3.806),
    "Cartesian": (
        cif("P 1", 4.12, "Cs 0 0 0\nCl 2.06 2.06 2.06").replace("fract", "Cartn"),
        "ClCs",
        4.0,
    ),
    "unquoted, under a title": ("Müller’s salt\n" + ROCK_SALT.replace("'", ""), "Cl4Na4", 2.16),
}


@pytest.mark.parametrize(("text", "formula", "expected"), GOOD.values(), ids=GOOD)
def test_a_cif_gives_the_crystal_that_was_meant(text, formula, expected):
    [atoms] = read(text)
    assert atoms.get_chemical_formula() == formula
    assert density(atoms) / 1000 == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        (cif("Fm-3m", 5.64, SALT.replace("Cl1", "CL1")), "Cl4Na4"),
        (cif("Fm3̄m", 6.35, "SI1 0 0 0\nMg1 1/4 1/4 1/4"), "Mg8Si4"),
        (cif("P6₃/mmc", [3.21, 3.21, 5.21, 90, 90, 120], "Mg 1/3 2/3 .25"), "Mg2"),
        (cif("P 1", 5.64, SALT, states("Cl Na", 4) + "\n_space_group_IT_number 225"), "Cl4Na4"),
    ],
    ids=range(4),
)
def test_a_typed_cif_gives_its_atoms(text, formula):
    assert read(text)[0].get_chemical_formula() == formula


def test_a_short_monoclinic_symbol_takes_its_axis_from_the_cell():
    [atoms] = read(cif("P 21/m", [5, 6, 7, 90, 90, 100], "H .1 .2 .05"))
    expected = np.array([[0.1, 0.2, 0.05], [0.1, 0.2, 0.45], [0.9, 0.8, 0.55], [0.9, 0.8, 0.95]])
    assert np.unique(atoms.get_scaled_positions().round(6), axis=0) == pytest.approx(expected)


def test_blocks_of_one_name_are_all_read():
    found = read(ROCK_SALT + ROCK_SALT.replace("Na1", "K1"))
    assert [each.get_chemical_formula() for each in found] == ["Cl4Na4", "Cl4K4"]


def test_magnetic_operations_turn_the_moments():
    header = (
        "loop_\n_space_group_symop_magn_operation.xyz\nx,y,z,+1\n-x,-y,-z,+1\n"
        "loop_\n_space_group_symop_magn_centering.xyz\nx,y,z,+1\nx+1/2,y+1/2,z+1/2,-1\n"
        "loop_\n_atom_site_moment.label\n"
        + "".join(f"_atom_site_moment.crystalaxis_{axis}\n" for axis in "xyz")
        + "Cr1 0.6 0 0.8"
    )
    [atoms] = read(cif("", 2.88, "Cr1 0 0 0", header))
    assert atoms.get_initial_magnetic_moments() == pytest.approx([1, -1])


BAD = {
    "space group 'F x y' is not known": cif("F x y", 5.64, SALT),
    "lack the symmetry": cif("F m -3 m", [5.64, 5.64, 7, 90, 90, 90], SALT),
    "Z = 4 .* make ClNa": cif("P 1", 5.64, SALT, states("Cl Na", 4)),
    "density of 2.16 .* give 0.541": cif("P 1", 5.64, SALT, "_exptl_crystal_density_diffrn 2.16"),
    "density of 2.16 .* give 1.3": cif("Fm-3m", 6.64, SALT, "_exptl_crystal_density_diffrn 2.16"),
    "ambiguous.*origin choice": cif("Fd-3m", 7.034, "Mg .125 .125 .125\nCu .5 .5 .5"),
    "ambiguous.*ClNa by its listed": cif("Fm-3m", 5.64, SALT, listed(FM3M[0][:1], FM3M[1][:1])),
    "ambiguous.*ClNa by P 1": cif("P 1", 5.64, SALT, "_symmetry_Int_Tables_number 225"),
    "CA1 may be C or Ca": cif("Fm-3m", 5.69, "CA1 0 0 0\nSe1 .5 .5 .5"),
    "no hydrogen sites": cif("P -3 m 1", BRUCITE, HYDROXIDE.rpartition("\n")[0]),
    "no site holds deuterium": cif("Fm-3m", 4.07, "Li 0 0 0\nH .5 .5 .5", states("D Li")),
    "site Vac names no element": cif("P 1", 5, "Vac 0 0 0"),
    "name_ssg is not understood": cif("", 5.64, SALT, "_space_group_name_ssg 'Fm-3m(a00)'"),
    "site T1 names no element": cif("P 1", 5, "T1 0 0 0"),
    "overlap.*Na1 1, K1 1": cif("Fm-3m", 5.64, SALT + "\nK1 0 .5 .5"),
    "fract_y lacks a value": cif("P 1", 5, "Na 0 ? 0"),
    "length_a holds '5,64'": ROCK_SALT.replace("5.64", "5,64"),
    "block 2: .*length_a lacks": ROCK_SALT + ROCK_SALT.replace("_cell_length_a 5.64", ""),
    "twice in one data block": ROCK_SALT + "_cell_length_a 6",
    "cut short .line 10": ROCK_SALT[:-4],
    "not a symmetry operation": cif("", 5, SALT, "_symmetry_equiv_pos_as_xyz 'x,x,z'"),
}


@pytest.mark.parametrize(("cause", "text"), BAD.items(), ids=BAD)
def test_a_doubtful_cif_is_refused_with_the_cause(cause, text):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_cif_keeps_the_key_that_it_had_when_pymatgen_read_it():
    cell = [4.594, 4.594, 2.959, 90, 90, 90]
    text = cif("", cell, "O1 .305 .305 0\nTi1 0 0 0", listed(*operations(419)))
    former = Structure.from_str(text, "cif").to_ase_atoms()
    assert structure_digest(to_plain(read(text)[0])) == structure_digest(to_plain(former))
