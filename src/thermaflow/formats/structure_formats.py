"""Adapters to the libraries that read each format. They are imported when a file needs them."""

import re
from collections.abc import Mapping
from io import BytesIO, StringIO
from typing import Any

import numpy as np
import orjson
from ase import Atoms
from ase.data import atomic_numbers, chemical_symbols

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import as_decimals
from thermaflow.formats.poscar import read_poscar
from thermaflow.formats.structure_checks import (
    check_count,
    check_geometry,
    check_structure_count,
    meant_mass,
    set_occupants,
    tightest_contact,
)
from thermaflow.material import Occupants, commonest, host_atoms, occupants, own_moments
from thermaflow.physics.phonons.masses import HYDROGEN_ISOTOPES

MAX_YAML_CELL_BYTES = 1_000_000  # 2,000 atoms take a third of it
# In any case, or as an atomic number before a position.
_CASTEP_ELEMENT = re.compile(
    r"(?m)^[ \t]*([A-Za-z]{1,2}(?=(:\S+)?[ \t]+[-+.\d])|\d\d?(?=([ \t]+[-+.\d]\S*){3}))"
)


def from_object(given: Any) -> Atoms:
    """From a pymatgen Structure, its `as_dict()`, or a stored structure."""
    from pymatgen.core import IStructure, Structure

    if isinstance(given, Mapping):
        if "coords" in given:
            crystal = host_atoms(given)  # type: ignore[arg-type]
            set_occupants(crystal, list(map(occupants, given["species"])))
            return crystal
        check_count(len(given["sites"]))
        # Without their properties, whose decoding would import any module that they name.
        sites = [{key: site[key] for key in ("species", "abc")} for site in given["sites"]]
        properties = [site.get("properties") or {} for site in given["sites"]]
        given = Structure.from_dict({"lattice": given["lattice"], "sites": sites})
    elif isinstance(given, IStructure):
        check_count(len(given))
        properties = [site.properties for site in given]
    else:
        raise InputError(f"a crystal structure is needed, not a {type(given).__name__}")
    atoms, masses, moments, shares = [], [], [], list[Occupants]()
    for number, (site, own) in enumerate(zip(given, properties, strict=True), 1):
        shares.append({})
        for kind, share in site.species.items():
            if kind.symbol not in atomic_numbers:
                raise InputError(f"site {number} holds {kind.symbol}, which is not an element")
            shares[-1][kind.symbol] = shares[-1].get(kind.symbol, 0) + share
        if not shares[-1]:
            raise InputError(f"site {number} is empty")
        atoms.append(commonest(shares[-1]))
        specie = next(each for each in site.species if each.symbol == atoms[-1])
        isotope = HYDROGEN_ISOTOPES.get(getattr(specie, "name", ""))
        masses.append(own.get("mass") or own.get("masses") or isotope)
        moment = own.get("magmom", own.get("final_magmom", getattr(specie, "spin", None)))
        moment = moment["moment"] if isinstance(moment, Mapping) else moment
        moments.append(0.0 if moment is None else getattr(moment, "moment", moment))
    if any(map(np.ndim, moments)):
        moments = [each if np.ndim(each) else [0, 0, each] for each in moments]
    crystal = Atoms(
        atoms,
        cell=given.lattice.matrix,
        scaled_positions=given.frac_coords,
        pbc=given.pbc,
        masses=masses,
        magmoms=moments,
    )
    set_occupants(crystal, shares)
    return crystal


def with_computed_moments(atoms: Atoms) -> Atoms:
    """The moments that a calculation ended with serve as a start, where there is no other."""
    computed = getattr(atoms.calc, "results", {}).get("magmoms", atoms.arrays.get("magmom"))
    if computed is None or own_moments(atoms) is not None or len(computed) != len(atoms):
        return atoms
    atoms = atoms.copy()
    atoms.arrays["initial_magmoms"] = np.array(computed, dtype=float)
    return atoms


def read_vasp_cell(text: str) -> list[Atoms]:
    cell = read_poscar("the POSCAR", text, check_count)
    positions = cell.positions @ cell.lattice
    return [Atoms(cell.numbers, positions, cell=cell.lattice, pbc=True, masses=cell.masses)]


def read_json(text: str) -> list[Atoms]:
    value = orjson.loads(text)
    if isinstance(value, dict) and "ids" in value:  # ASE's database
        check_structure_count(len(value["ids"]))
        return _read_with_ase(text, "json", slice(None))
    listed = value if isinstance(value, list) else [value]
    check_structure_count(len(listed))
    return [from_object(each) for each in listed]


def read_extxyz(text: str) -> list[Atoms]:
    lines, start, frames = text.strip().split("\n"), 0, []
    while start < len(lines):
        # ASE would take an empty line, or any other, for the end of the file.
        if not lines[start].strip().isdecimal():
            raise InputError(f"line {start + 1} should give the number of atoms in a frame")
        check_count(count := int(lines[start]))
        frames.append(lines[start : start + 2 + count])
        check_structure_count(len(frames))
        start += 2 + count
        while start < len(lines) and not lines[start].strip():
            start += 1
    return list(map(_xyz_frame, frames))


def _xyz_frame(lines: list[str]) -> Atoms:
    from ase.io.extxyz import read_xyz

    if len(lines) < 2 + int(lines[0]):
        raise InputError(f"it is cut short in a frame of {int(lines[0])} atoms")
    # GPUMD and OVITO take keys in any case; ASE does not.
    comment = re.sub(r"(?i)\b(lattice|properties)\s*=\s*", lambda m: f"{m[1].title()}=", lines[1])
    comment = re.sub(r"(?i)\bpbc\s*=\s*", "pbc=", comment).replace(":mass:R:", ":masses:R:")
    isotopes = [HYDROGEN_ISOTOPES.get("".join(line.split()[:1])) for line in lines[2:]]
    rows = [re.sub(r"^\s*[DT]\b", "H", line) for line in lines[2:]]
    [atoms] = read_xyz(StringIO("\n".join([lines[0], comment, *rows, ""])), index=slice(None))
    if any(isotopes) and not atoms.has("masses"):
        atoms.set_masses(isotopes)
    return atoms


def read_trajectory(content: bytes) -> list[Atoms]:
    from ase.io.trajectory import TrajectoryReader

    frames = TrajectoryReader(BytesIO(content))
    check_structure_count(len(frames))
    return list(frames)


def read_vasprun(text: str) -> list[Atoms]:
    if "</modeling>" not in text and '<varray name="forces"' not in text:
        raise InputError("it is cut short before the end of its first ionic step")
    [atoms] = _read_with_ase(text, "vasp-xml")
    parameters = getattr(atoms.calc, "parameters", {})
    moments = np.array(parameters.get("magmom", 1.0), dtype=float)
    spins = parameters.get("ispin") == 2 or parameters.get("lnoncollinear")
    if spins and (moments != 1).any():  # VASP's default is 1 on every atom
        atoms.set_initial_magnetic_moments(
            moments.reshape(-1, 3) if moments.size > len(atoms) else moments.ravel()
        )
    # ASE passes over the table of atom types: a count, a symbol and a mass for each.
    types = re.findall(r"<rc><c> *(\d+)</c><c>[ \w]+</c><c> *([\d.]+)</c>", text)
    counts = [int(count) for count, _ in types]
    if sum(counts) == len(atoms):
        masses = np.repeat(parameters.get("pomass") or [float(m) for _, m in types], counts)
        atoms.set_masses(list(map(meant_mass, atoms.numbers, masses)))
    return [atoms]


def read_aims_geometry(text: str) -> list[Atoms]:
    from ase.io.aims import read_aims

    # A species may have any name, and as a rule starts with its element: Fe_up, O2.
    site = re.compile(
        r"(?m)^([ \t]*atom(?:_frac)?(?:[ \t]+\S+){3}[ \t]+)([A-Z][a-z]?)(?:[\d_-]\S*)?"
    )
    check_count(len(symbols := [symbol for _, symbol in site.findall(text)]))
    text = site.sub(lambda m: m[1] + ("H" if m[2] in HYDROGEN_ISOTOPES else m[2]), text)
    atoms = read_aims(StringIO(as_decimals(text)), apply_constraints=False)
    atoms.set_masses([HYDROGEN_ISOTOPES.get(symbol) for symbol in symbols])
    return [atoms]


def read_aims_log(text: str) -> list[Atoms]:
    from ase.io.aims import read_aims_output

    return [read_aims_output(StringIO(text))]


def read_castep_cell(text: str) -> list[Atoms]:
    text = re.sub(r"[#!;].*", "", text)
    if re.search(r"(?i)\bmixture\b", text):
        raise InputError("a site has partial occupancy (MIXTURE); give an alloy as a CIF")
    # ASE fails on other blocks that it does not know, and on these words in lower case.
    wanted = r"(?i)%block\s+(lattice_cart|lattice_abc|positions_(?:frac|abs)|species_mass)([^%]*)"
    blocks = "".join(f"%block {n}{b}%endblock {n}\n" for n, b in re.findall(wanted, text))
    blocks = re.sub(r"(?i)\b(spin|magmom)\b[ \t]*[=:]?[ \t]*", "SPIN=", blocks)
    blocks = re.sub(r"(?i)\ba0\b", "bohr", blocks)
    check_count(max((b.count("\n") - 2 for b in blocks.split("%")), default=1) or 1, at_least=True)
    blocks = as_decimals(_CASTEP_ELEMENT.sub(_element_symbol, blocks))
    # At this tolerance ASE does not start CASTEP to ask it for its keywords.
    [atoms] = _read_with_ase(blocks, "castep-cell", calculator_args={"keyword_tolerance": 3})
    # Materials Studio lists a mass for every element, from old tables.
    atoms.set_masses(list(map(meant_mass, atoms.numbers, atoms.get_masses())))
    return [atoms]


def _element_symbol(found: re.Match[str]) -> str:
    return chemical_symbols[int(found[1])] if found[1].isdecimal() else found[1].capitalize()


def read_castep_output(text: str) -> list[Atoms]:
    return _read_with_ase(text, "castep-castep")


def read_castep_geom(text: str) -> list[Atoms]:
    """The last whole step. ASE drops one that no empty line follows, and takes one cut short."""
    steps = re.split(r"\n\s*\n", re.sub(r"(?<=[A-Za-z]):\S+", "", text))
    whole = [step for step in steps if 0 < step.count("<-- R") == step.count("<-- F")]
    if not whole:
        raise InputError("it is cut short before the end of its first step")
    check_count(whole[-1].count("<-- R"))
    return _read_with_ase(f"BEGIN header\nEND header\n\n{whole[-1].rstrip()}\n\n", "castep-geom")


def read_phonopy_cell(text: str) -> list[Atoms]:
    """The unit cell. Only its own lines are parsed, since the forces can be far longer."""
    from phonopy.physical_units import get_calculator_physical_units
    from phonopy.structure.atoms import parse_cell_dict

    from thermaflow.formats.phono3py_yaml import modern_cell, parse_yaml
    from thermaflow.formats.phonopy_objects import TIGHTEST_BOND_IN_BOHR

    section = re.search(r"(?m)^unit_cell:.*\n(?:(?:[ #].*)?\n)*+", text + "\n")
    if not section:
        raise InputError("it has no unit_cell")
    check_count(section[0].count(" symbol:"))
    if len(section[0]) > MAX_YAML_CELL_BYTES:
        raise InputError("its unit_cell is not as phonopy writes it")
    cell = parse_cell_dict(modern_cell(parse_yaml(section[0])["unit_cell"]))
    if cell is None or re.search(" (mixture|weight):", section[0]):
        raise InputError("its unit_cell is incomplete, or has partial occupancy")
    calculator = re.search(r"(?m)^ +calculator: *[\"']?(\w+)", text)
    stated = re.search(r"(?im)^ +length: *[\"']?(au|angstrom)\b", text)
    name = (
        {"au": "qe", "angstrom": "vasp"}[stated[1].lower()]
        if stated
        else calculator and calculator[1]
    )
    length = get_calculator_physical_units(name).distance_to_A
    atoms = Atoms(
        cell.numbers,
        cell=cell.cell * length,
        scaled_positions=cell.scaled_positions,
        pbc=True,
        masses=cell.masses,
        magmoms=cell.magnetic_moments,
    )
    check_geometry(atoms)
    if length != 1 and tightest_contact(atoms) < TIGHTEST_BOND_IN_BOHR:
        raise InputError("its lengths should be in bohr, but its bonds are then far too short")
    return [atoms]


def _read_with_ase(text: str, kind: str, index: slice | None = None, **options: Any) -> list[Atoms]:
    """By default the last structure, which is what a calculation ended with."""
    import ase.io

    file = StringIO(text)
    file.name = "the"  # for ASE's messages, which go on with "file"
    found = ase.io.read(file, index, kind, parallel=False, **options)
    return found if isinstance(found, list) else [found]
