"""Crystals from the input and output of Quantum ESPRESSO's pw.x.

ASE parses the cards. Its own `read` takes only ibrav = 0, drops the masses, and gives Fe1 and Fe2
the same moment.
"""

import re
from collections.abc import Mapping
from io import StringIO
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, ground_state_magnetic_moments
from ase.geometry import cellpar_to_cell
from ase.io import espresso

from thermaflow.errors import InputError
from thermaflow.formats.namelists import read_namelists
from thermaflow.formats.number_lines import as_decimals
from thermaflow.formats.structure_checks import check_count, meant_mass
from thermaflow.physics.phonons.masses import HYDROGEN_ISOTOPES
from thermaflow.units import BOHR

# starting_magnetization is a fraction of the valence electrons, which only the pseudopotential
# knows. This many is typical of a magnetic element.
VALENCE_ELECTRONS = 10
MAX_NAMELIST_BYTES = 50_000

# Twice the primitive vectors in terms of the conventional ones, by ibrav.
_CENTRINGS = {
    2: [[-1, 0, 1], [0, 1, 1], [-1, 1, 0]],
    3: [[1, 1, 1], [-1, 1, 1], [-1, -1, 1]],
    -3: [[-1, 1, 1], [1, -1, 1], [1, 1, -1]],
    7: [[1, -1, 1], [1, 1, 1], [-1, -1, 1]],
    9: [[1, 1, 0], [-1, 1, 0], [0, 0, 2]],
    -9: [[1, -1, 0], [1, 1, 0], [0, 0, 2]],
    91: [[2, 0, 0], [0, 1, -1], [0, 1, 1]],
    10: [[1, 0, 1], [1, 1, 0], [0, 1, 1]],
    11: [[1, 1, 1], [-1, 1, 1], [-1, -1, 1]],
    13: [[1, 0, -1], [0, 2, 0], [1, 0, 1]],
    -13: [[1, 1, 0], [-1, 1, 0], [0, 0, 2]],
}
_PRIMITIVE = (1, 4, 5, -5, 6, 8, 12, -12, 14)


def read_pw_input(text: str) -> list[Atoms]:
    text = re.sub(r"[!#].*", "", text)
    text = re.sub(r"(?i)atomic_(species|positions)|cell_param\w+", lambda m: m[0].upper(), text)
    head, *rest = re.split("(?=ATOMIC_SPECIES|ATOMIC_POSITIONS|CELL_PARAM)", text, maxsplit=1)
    system, text = _system(head), as_decimals("".join(rest).replace(",", " "))
    if system.get("space_group"):
        raise InputError("space_group with Wyckoff positions is not read; give pw.x's output")
    check_count(count := _needed(system, "nat"))
    cards = [line.strip() for line in text.splitlines()]

    alat = system["celldm(1)"] * BOHR if system.get("celldm(1)") else system.get("a")
    if _needed(system, "ibrav"):
        cell = _bravais_lattice(system)
    elif (cell := espresso.get_cell_parameters(cards, alat)[0]) is None:
        raise InputError("it has ibrav = 0 but no CELL_PARAMETERS")
    try:
        species = espresso.get_atomic_species(cards, _needed(system, "ntyp"))
        sites = espresso.get_atomic_positions(cards, count, cell, alat or np.linalg.norm(cell[0]))
    except (StopIteration, IndexError):
        species = sites = None
    if not (species and sites):
        raise InputError("its ATOMIC_SPECIES or ATOMIC_POSITIONS are fewer than ntyp and nat")
    card = re.split(r"ATOMIC_POSITIONS.*", text)[1]
    rows = re.match(r"(\s*[A-Za-z]\S{0,4}([ \t]+[-+.\d(]\S*){3,}[ \t]*$)*", card, re.MULTILINE)
    if rows and len(rows[0].strip().splitlines()) > count + rows[0].strip().count("\n\n"):
        raise InputError(f"it lists more ATOMIC_POSITIONS than nat = {count}")

    kinds = {}
    for index, (label, mass, _) in enumerate(species, 1):
        number, mass = _species(label, mass)
        kinds[label.lower()] = number, mass, _starting_moment(system, index, number)
    numbers, masses, moments = zip(*(kinds[site[0].lower()] for site in sites), strict=True)
    positions = [site[1] for site in sites]
    return [Atoms(numbers, positions, cell=cell, pbc=True, masses=masses, magmoms=moments)]


def _system(text: str) -> dict[str, Any]:
    """The settings of &SYSTEM, with an array's under names such as celldm(1)."""
    found = re.search(r"(?is)&system\b[^&]*", text)
    if not found:
        raise InputError("it has no &SYSTEM namelist")
    if len(found[0]) > MAX_NAMELIST_BYTES:
        raise InputError(f"its &SYSTEM namelist is over {MAX_NAMELIST_BYTES} bytes, the limit")
    system: dict[str, Any] = {}
    for name, value in read_namelists(f"{found[0]}\n/")["system"].items():
        listed = enumerate(value if isinstance(value, list) else [value], 1)
        system |= {name: value} | {f"{name}({i})": each for i, each in listed if each is not None}
    return system


def read_pw_output(text: str) -> list[Atoms]:
    """The last structure."""
    check_count(len(labels := re.findall(r"(\S+) +tau\(", _first_table(text, "site n\\."))))
    [atoms] = espresso.read_espresso_out(StringIO(text), slice(-1, None), results_required=False)
    rows = [line.split() for line in _first_table(text, "atomic species +valence").splitlines()]
    masses = {row[0]: _species(row[0], float(row[2]))[1] for row in rows}
    atoms.set_masses([masses[label] for label in labels])
    # ASE finds moments only after the last positions, where a relaxation prints none.
    moments = re.findall(r"charge[:=] *\S+ +magn[:=] *(\S+)", text)[-len(atoms) :]
    atoms.set_initial_magnetic_moments(list(map(float, moments)) or None)
    atoms.calc = None
    return [atoms]


def _first_table(text: str, heading: str) -> str:
    found = re.search(rf"{heading}.*\n((?:[ \t]*\S.*\n)+)", text)
    if not found:
        raise InputError("this output of pw.x ends before it gives the crystal")
    return found[1]


def _species(label: str, mass: float) -> tuple[int, float]:
    if re.fullmatch(r"[DT][\d_]*", label):
        return 1, HYDROGEN_ISOTOPES[label[0]]
    number = atomic_numbers[espresso.label_to_symbol(label)]
    return number, meant_mass(number, mass)


def _starting_moment(system: Mapping[str, Any], index: int, number: int) -> Any:
    """In μB, and no more than the free atom has. A vector if the run is not collinear."""
    moment = system.get(f"starting_magnetization({index})", 0.0)
    if abs(moment) <= 1:  # pw.x takes a larger value as μB
        most = max(1.0, ground_state_magnetic_moments[number])
        moment = np.clip(VALENCE_ELECTRONS * moment, -most, most)
    if not system.get("noncolin"):
        return moment * (system.get("nspin") == 2)
    polar, azimuth = np.radians([system.get(f"angle{n}({index})", 0.0) for n in (1, 2)])
    return moment * np.array(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    )


def _bravais_lattice(system: Mapping[str, Any]) -> np.ndarray:
    """The vectors that pw.x has taken for each ibrav since version 6.5."""
    ibrav = system["ibrav"]
    if ibrav not in (*_CENTRINGS, *_PRIMITIVE):
        raise InputError(f"ibrav = {ibrav} is not a lattice of pw.x")
    by_celldm = bool(system.get("celldm(1)"))
    a = system["celldm(1)"] * BOHR if by_celldm else _needed(system, "a")

    def length(index: int, name: str) -> float:
        return a * _needed(system, f"celldm({index})") if by_celldm else _needed(system, name)

    def cosine(index: int, name: str) -> float:
        return system.get(f"celldm({index})" if by_celldm else name, 0.0)

    if abs(ibrav) == 5:
        cos = cosine(4, "cosab")
        x, y, z = np.sqrt([(1 - cos) / 2, (1 - cos) / 6, (1 + 2 * cos) / 3])
        if ibrav == 5:
            return a * np.array([[x, -y, z], [0, 2 * y, z], [-x, -y, z]])
        return a / np.sqrt(3) * (z + np.sqrt(2) * y * (1 - 3 * np.eye(3)))
    cosines = {
        4: (0, 0, -0.5),
        **dict.fromkeys((12, 13), (0, 0, cosine(4, "cosab"))),
        **dict.fromkeys((-12, -13), (0, cosine(5, "cosac"), 0)),
        14: (cosine(4, "cosbc"), cosine(5, "cosac"), cosine(6, "cosab")),
    }.get(ibrav, (0, 0, 0))
    b = length(2, "b") if abs(ibrav) >= 8 else a
    c = length(3, "c") if abs(ibrav) >= 4 else a
    conventional = cellpar_to_cell([a, b, c, *np.degrees(np.arccos(cosines))])
    return np.array(_CENTRINGS.get(ibrav, 2 * np.eye(3))) / 2 @ conventional


def _needed(system: Mapping[str, Any], name: str) -> Any:
    if not isinstance(system.get(name), int | float):
        raise InputError(f"its &SYSTEM namelist needs a number for {name}")
    return system[name]
