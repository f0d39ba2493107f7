"""Crystals from a CIF. Each must agree with the formula, Z and density that its file states."""

import math
import re
from collections import Counter
from contextlib import suppress

import numpy as np
from ase import Atoms
from pymatgen.core import Composition, Lattice

from thermaflow.errors import InputError
from thermaflow.formats import space_groups
from thermaflow.formats.cif_blocks import Block, read_blocks
from thermaflow.formats.cif_sites import fill_cell, read_sites
from thermaflow.formats.space_groups import Setting
from thermaflow.formats.structure_checks import check_geometry, has_occupancies, tightest_contact
from thermaflow.material import as_species, mean_atoms, to_plain
from thermaflow.physics.elasticity import density
from thermaflow.physics.geometry import find_bonds

FORMULA_TOLERANCE = 0.02
DENSITY_TOLERANCES = {"_exptl_crystal_density_diffrn": 0.05, "_exptl_crystal_density_meas": 0.2}
# The wrong origin multiplies sites, and brings atoms within this much of their covalent radii.
CROWDED = 0.9


def read_cif(text: str) -> list[Atoms]:
    """A crystal for each data block that has sites; the others hold publication details."""
    tags = ("_atom_site_label", "_atom_site_type_symbol", "_atom_site_fract_x")
    blocks = read_blocks(text)
    crystals = []
    for number, block in enumerate(blocks, 1):
        try:
            if block.texts(*tags):
                crystals.append(_crystal(block))
        except InputError as error:
            raise InputError(f"block {number}: {error}" if blocks[1:] else str(error)) from None
    return crystals


def _crystal(block: Block) -> Atoms:
    lattice, formula = _lattice(block), _formula(block)
    sites = read_sites(block, lattice, formula)
    settings = _settings(block, lattice)
    readings, problems = {}, []
    for setting in settings:
        try:
            atoms = fill_cell(sites, setting, lattice)
            _check_formula(block, formula, atoms)
            _check_units(block, formula, atoms)
            _check_density(block, formula, atoms)
            if settings[1:]:  # a lone reading is checked as any other crystal is
                check_geometry(atoms)
            readings[setting.name] = atoms
        except InputError as error:
            problems.append(str(error))
    if not readings:
        raise InputError(problems[0])
    return _only_reading(readings)


def _lattice(block: Block) -> np.ndarray:
    lengths = [block.numbers(f"_cell_length_{axis}")[0] for axis in "abc"]
    angles = [block.numbers(f"_cell_angle_{name}", 90.0)[0] for name in ("alpha", "beta", "gamma")]
    if min(lengths) <= 0 or not 2 * max(angles) < sum(angles) < 360:
        raise InputError("its lengths and angles make no cell")
    return np.array(Lattice.from_parameters(*lengths, *angles).matrix)


def _settings(block: Block, lattice: np.ndarray) -> list[Setting]:
    """Each symmetry that the file could mean."""
    if magnetic := block.texts("_space_group_symop_magn_operation_xyz"):
        centrings = block.texts("_space_group_symop_magn_centering_xyz") or ["x,y,z,+1"]
        return [space_groups.magnetic_setting(magnetic, centrings)]
    triplets = block.texts("_space_group_symop_operation_xyz", "_symmetry_equiv_pos_as_xyz")
    if triplets:
        listed = space_groups.listed_setting(tuple(triplets))
        settings = [listed] if listed.fits(lattice) else []
        # The list may lack the centring, or be a program's stand-in of just x, y, z.
        with suppress(InputError):
            named = _named_settings(block, lattice)
            settings += [each for each in named if len(each.rotations) > len(listed.rotations)]
    else:
        settings = _named_settings(block, lattice)
    if not settings:
        raise InputError("its cell's lengths and angles lack the symmetry of its space group")
    return settings


def _named_settings(block: Block, lattice: np.ndarray) -> list[Setting]:
    hall = block.text("_space_group_name_hall", "_symmetry_space_group_name_hall")
    if settings := [each for each in space_groups.hall_settings(hall) if each.fits(lattice)]:
        return settings
    symbol = block.text(
        "_space_group_name_h-m_alt",
        "_symmetry_space_group_name_h-m",
        "_space_group_name_h-m_full",
        "_space_group_name_h-m_ref",
        "_space_group_name_h-m",
        "_symmetry_space_group_name_h_m",
    )
    number = block.text("_space_group_it_number", "_symmetry_int_tables_number")
    unread = block.tags("_(space_group|symmetry)_.*(name|xyz|operation|number)")
    if unread and not (symbol or number):
        raise InputError(
            f"its symmetry in {unread[0]} is not understood, or does not fit its cell. "
            "List the operations of a three-dimensional space group"
        )
    choice = block.text("_space_group_it_coordinate_system_code")
    settings = space_groups.named_settings((symbol or number or "P 1")[:80], choice, lattice)
    # A number that contradicts the symbol is another reading. 1 is many programs' stand-in.
    if settings and number.isdecimal() and number not in ("1", str(settings[0].number)):
        with suppress(InputError):
            settings += space_groups.named_settings(number, choice, lattice)
    return settings


def _only_reading(readings: dict[str, Atoms]) -> Atoms:
    crystals = list(readings.values())
    first, *others = crystals
    if not others or np.isclose(list(map(_pair_sum, others)), _pair_sum(first), 1e-3).any():
        return first
    if [name[-2:] for name in readings] == [":1", ":2"]:
        fewer, more = sorted(crystals, key=len)
        if len(fewer) < len(more) and tightest_contact(more) < CROWDED * min(
            1.0, tightest_contact(fewer)
        ):
            return fewer
    listed = " and ".join(f"{atoms.symbols.formula:hill} by {n}" for n, atoms in readings.items())
    raise InputError(
        f"its symmetry is ambiguous, and gives different crystals: {listed}. "
        "Name one space group with its origin choice, or list all the operations"
    )


def _pair_sum(atoms: Atoms) -> float:
    """A number that depends on the crystal, but not on its origin or the order of its atoms."""
    bonds = find_bonds(atoms, 6.0)
    weights = atoms.numbers[bonds.first] * atoms.numbers[bonds.second]
    return float(weights @ (6.0 - bonds.lengths) ** 4)


def _formula(block: Block) -> dict[str, float]:
    """Empty if it cannot be read. Deuterium and tritium count as hydrogen."""
    stated = re.sub(r"[DT](?![a-z])", "H", block.text("_chemical_formula_sum")[:200])
    try:
        return dict(Composition(stated, strict=True).get_el_amt_dict())
    except (ValueError, KeyError):
        return {}


def _amounts(atoms: Atoms) -> Counter[str]:
    amounts = Counter[str]()
    for shares in atoms.info["occupancy"].values():
        amounts.update(shares)
    return amounts


def _check_formula(block: Block, formula: dict[str, float], atoms: Atoms) -> None:
    """Missing hydrogens, a missing symmetry or a cut-off file all show as a wrong composition."""
    if not formula:
        return
    stated, counts = block.text("_chemical_formula_sum"), _amounts(atoms)
    units = sum(counts.values()) / sum(formula.values())
    # An alloy's formula is rounded, often to two places, and may leave its traces out.
    rounding = FORMULA_TOLERANCE * units * has_occupancies(atoms)
    if any(
        not math.isclose(
            counts[each], units * formula.get(each, 0), rel_tol=FORMULA_TOLERANCE, abs_tol=rounding
        )
        for each in {*counts, *formula}
    ):
        raise InputError(
            f"its formula is {stated}, but its sites make {Composition(counts).reduced_formula}. "
            "Add the missing atoms or symmetry, or correct the formula"
        )
    if re.search("D(?![a-z])", stated) and atoms.get_masses()[atoms.numbers == 1].max() < 1.01:
        raise InputError(f"its formula is {stated}, but no site holds deuterium. Call those D")


def _check_units(block: Block, formula: dict[str, float], atoms: Atoms) -> None:
    stated = block.number("_cell_formula_units_z")
    if not stated >= 1:
        return
    divides = has_occupancies(atoms) or all(
        count % stated == 0 for count in _amounts(atoms).values()
    )
    units = sum(_amounts(atoms).values()) / sum(formula.values()) if formula else 1
    # pymatgen gives the formula of the whole cell, and the Z of the reduced formula.
    if not math.isclose(units, stated, rel_tol=FORMULA_TOLERANCE) and not (
        divides and math.isclose(units, 1, rel_tol=FORMULA_TOLERANCE)
    ):
        raise InputError(
            f"it states Z = {stated:g} formula units, but its sites and symmetry make "
            f"{atoms.symbols.formula:hill}. Correct the symmetry, the sites or Z"
        )


def _check_density(block: Block, formula: dict[str, float], atoms: Atoms) -> None:
    tag = next((each for each in DENSITY_TOLERANCES if block.number(each) > 0), None)
    if tag is None:
        return
    species = list(map(as_species, atoms.info["occupancy"].values()))
    weighed = mean_atoms({**to_plain(atoms), "species": species})
    stated, actual = block.number(tag), density(weighed) / 1000
    # Programs often work it out as if deuterium were hydrogen.
    natural = actual * Atoms(atoms.numbers).get_masses().sum() / atoms.get_masses().sum()
    if min(abs(stated / each - 1) for each in (actual, natural)) <= DENSITY_TOLERANCES[tag]:
        return
    # With the formula and the cell confirmed, only the number of formula units could be wrong.
    # If no whole number of them gives the stated density, the slip is in that figure.
    units = math.gcd(*Counter(atoms.symbols).values()) * stated / actual
    same_cell = math.isclose(block.number("_cell_volume"), atoms.get_volume(), rel_tol=0.01)
    if not (formula and same_cell and abs(units / max(1, round(units)) - 1) > 0.03):
        raise InputError(
            f"it states a density of {stated:g} g/cm³, but its cell, sites and symmetry give "
            f"{actual:.3g}. Correct them, or remove {tag}"
        )
