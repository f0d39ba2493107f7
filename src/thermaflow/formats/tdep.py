"""TDEP's input and force-constant files.

Positions are fractional and absolute, forces Cartesian in eV/Å, and indices start at 1. TDEP
moves the atoms of the unit cell into [0, 1), and its lattice vectors refer to those positions.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from thermaflow.errors import InputError
from thermaflow.formats.number_lines import NumberLines, find_file, format_rows
from thermaflow.formats.poscar import read_poscar, write_poscar
from thermaflow.physics.phonons.dipole import ewald_parameter
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants, Tensors
from thermaflow.physics.phonons.masses import masses_and_variances, mean_and_variance, with_masses
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.supercell import Supercell
from thermaflow.units import BOHR

UNIT_CELL = "infile.ucposcar"
FORCES = "infile.forces"
BORN = "infile.lotosplitting"
ISOTOPES = "infile.isotopes"
# TDEP reads the first name and writes the second.
PAIR_FILES = ("infile.forceconstant", "outfile.forceconstant")
ENDINGS = {2: "", 3: "_thirdorder", 4: "_fourthorder"}
_DIPOLE_SUBTRACTED = 3  # TDEP's polar correction type


def read_force_set(folder: Path | str) -> ForceSet:
    """Read the cells, `infile.positions` and `infile.forces`, checked against `infile.meta`."""
    folder = Path(folder)
    cell = _read_unit_cell(folder / UNIT_CELL, folder)
    supercell = read_poscar(folder / "infile.ssposcar")
    try:
        Supercell(cell, supercell)
    except InputError as error:
        raise InputError(f"{folder}/infile.ssposcar does not match {UNIT_CELL}: {error}") from error
    atoms = len(supercell.numbers)
    count = temperature = None
    if (folder / "infile.meta").exists():
        meta = NumberLines(folder / "infile.meta")
        meta.integer("the number of atoms, which infile.ssposcar also gives,", atoms, atoms)
        count = meta.integer("the number of configurations", 1)
        if meta.remaining >= 2 and (stated := meta.rows(2, 1)[1, 0]) > 0:
            temperature = float(stated)
    positions = _read_configurations(folder / "infile.positions", atoms, count, "infile.meta")
    forces = _read_configurations(folder / FORCES, atoms, len(positions), "infile.positions")
    steps = positions - supercell.positions
    displacements = (steps - np.rint(steps)) @ supercell.lattice
    return ForceSet(cell, supercell, displacements, forces, temperature)


def _read_unit_cell(path: Path, folder: Path) -> Cell:
    """With the masses of the folder's `infile.isotopes`: shares and masses for each atom."""
    cell = _wrapped(read_poscar(path))
    if not (folder / ISOTOPES).exists():
        return cell
    lines, mixtures = NumberLines(folder / ISOTOPES), []
    for _ in cell.numbers:
        shares, masses = lines.rows(lines.integer("the number of isotopes", 1), 2).T
        if not (shares.min() >= 0 and shares.any() and masses.min() > 0.9):
            raise lines.error("expected a concentration and then a mass in amu for each isotope")
        mixtures.append(mean_and_variance(masses, shares))
    if lines.remaining:
        raise lines.error(f"more follows the {len(cell.numbers)} atoms of {UNIT_CELL}")
    return with_masses(cell, *np.transpose(mixtures))


def _write_unit_cell(folder: Path, cell: Cell) -> None:
    write_poscar(folder / UNIT_CELL, _wrapped(cell))
    if cell.masses is None and cell.variances is None:
        return
    # Only the mean and the variance matter, and two equal shares can have any.
    masses, variances = masses_and_variances(cell)
    (folder / ISOTOPES).write_text(
        "".join(
            f"2\n0.5 {mass - spread:.12f}\n0.5 {mass + spread:.12f}\n"
            if spread
            else f"1\n1 {mass}\n"
            for mass, spread in zip(masses, masses * np.sqrt(variances), strict=True)
        )
    )


def _read_configurations(path: Path, atoms: int, count: int | None, source: str) -> np.ndarray:
    lines = NumberLines(path)
    if count is not None and lines.remaining != count * atoms:
        raise InputError(
            f"{path}: {lines.remaining} lines, but the {count} configurations of {atoms} atoms "
            f"in {source} need {count * atoms}"
        )
    if lines.remaining == 0 or lines.remaining % atoms:
        raise InputError(
            f"{path}: {lines.remaining} lines do not make whole configurations of {atoms} atoms"
        )
    return lines.table(3).reshape(-1, atoms, 3)


def write_force_set(folder: Path | str, force_set: ForceSet) -> None:
    """Write the files that TDEP's `extract_forceconstants` reads. Energies are written as 0."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    supercell, temperature = force_set.supercell, force_set.temperature or 0.0
    count, atoms, _ = force_set.forces.shape
    _write_unit_cell(folder, force_set.cell)
    write_poscar(folder / "infile.ssposcar", supercell)
    positions = supercell.positions + force_set.displacements @ np.linalg.inv(supercell.lattice)
    (folder / "infile.positions").write_text(format_rows(positions % 1))
    (folder / FORCES).write_text(format_rows(force_set.forces))
    (folder / "infile.meta").write_text(
        f"{atoms} # atoms\n{count} # configurations\n1.0 # time step, fs\n"
        f"{temperature} # temperature, K\n"
    )
    (folder / "infile.stat").write_text(
        "".join(f"{i + 1} {i}.0 0 0 0 {temperature} 0 0 0 0 0 0 0\n" for i in range(count))
    )


def read_born_charges(path: Path, atoms: int) -> BornCharges:
    """Read `infile.lotosplitting`: the dielectric tensor, then each atom's charge tensor."""
    lines = NumberLines(path)
    if lines.remaining != 3 + 3 * atoms:
        raise InputError(
            f"{path}: {lines.remaining} lines, but the dielectric tensor and the charges of "
            f"{atoms} atoms need {3 + 3 * atoms}"
        )
    dielectric = _read_dielectric(lines)
    return BornCharges(lines.rows(3 * atoms, 3).reshape(atoms, 3, 3), dielectric)


def write_born_charges(path: Path, born: BornCharges) -> None:
    path.write_text(format_rows(born.dielectric) + format_rows(born.charges))


def _read_dielectric(lines: NumberLines) -> np.ndarray:
    dielectric = lines.rows(3, 3)
    if np.linalg.eigvalsh(dielectric + dielectric.T).min() <= 0:
        raise lines.error("the dielectric tensor is not positive definite")
    return dielectric


def read_force_constants(folder: Path | str, fourth_order: bool = True) -> ForceConstants:
    """Read TDEP's force constants.

    folder: holds them. The cell may be in its parent.
    fourth_order: False leaves out any of that order.
    """
    folder = Path(folder)
    cell_path = folder / UNIT_CELL
    if not cell_path.exists() and (folder.resolve().parent / UNIT_CELL).exists():
        cell_path = folder.resolve().parent / UNIT_CELL
    cell = _read_unit_cell(cell_path, folder)
    name = next((name for name in PAIR_FILES if (folder / name).exists()), PAIR_FILES[1])

    lines = NumberLines(folder / name)
    pairs, born = _read_tensors(lines, cell, 2), _read_polar_part(lines, len(cell.numbers))
    triplets = _read_tensors(NumberLines(folder / f"{name}{ENDINGS[3]}"), cell, 3)
    fourth = find_file(folder / f"{name}{ENDINGS[4]}")
    if not (fourth_order and fourth.exists()):
        return ForceConstants(cell, pairs, triplets, born)
    return ForceConstants(cell, pairs, triplets, born, _read_tensors(NumberLines(fourth), cell, 4))


def _read_tensors(lines: NumberLines, cell: Cell, order: int) -> Tensors:
    count, listed = len(cell.numbers), _listed_atoms(order)
    lines.integer(f"the number of atoms, which {UNIT_CELL} also gives,", count, count)
    lines.rows(1, 1)  # the cutoff
    widths = [1] * listed + [3] * (listed + 3 ** (order - 1))
    records = [
        lines.records(lines.integer("the number of clusters", 0), widths) for _ in range(count)
    ]
    atoms, shifts, blocks = np.hsplit(np.vstack(records), [listed, 4 * listed])
    if ((atoms < 1) | (atoms > count)).any():
        raise InputError(f"{lines.path}: an atom index is outside 1 to {count}")
    homes = np.repeat(np.arange(count), [len(record) for record in records])
    atoms = np.column_stack([homes, _whole(lines, atoms) - 1])[:, -order:]
    shifts = _whole(lines, shifts).reshape(-1, listed, 3)
    return Tensors(atoms, shifts, blocks.reshape(-1, *[3] * order))


def _listed_atoms(order: int) -> int:
    """The file of pairs leaves out the home atom."""
    return 1 if order == 2 else order


def _whole(lines: NumberLines, values: np.ndarray) -> np.ndarray:
    if np.abs(values - np.rint(values)).max(initial=0) > 1e-4:
        raise InputError(f"{lines.path}: an index or lattice vector is not a whole number")
    return np.rint(values).astype(np.int64)


def _read_polar_part(lines: NumberLines, atoms: int) -> BornCharges | None:
    kind = lines.integer("the polar flag", 0, _DIPOLE_SUBTRACTED)
    if kind == 0:
        return None
    if kind != _DIPOLE_SUBTRACTED:
        raise lines.error(f"polar correction type {kind} is not supported; use TDEP's default, 3")
    dielectric = _read_dielectric(lines)
    ewald = lines.rows(1, 1)[0, 0] / BOHR
    if not 0 < ewald < 20:
        raise lines.error("the Ewald parameter is out of range")
    count = lines.integer("the number of irreducible charges", 1)
    irreducible = lines.rows(count, 1)[:, 0]
    charges = lines.rows(9 * atoms, count) @ irreducible
    # These are in the order [displacement, field], unlike the lines of `infile.lotosplitting`.
    return BornCharges(charges.reshape(atoms, 3, 3).mT, dielectric, ewald)


def write_force_constants(folder: Path | str, constants: ForceConstants) -> None:
    """Write the unit cell, `outfile.forceconstant` and its twins of higher orders."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    _write_unit_cell(folder, constants.cell)
    for tensors in constants.orders.values():
        text = _format_clusters(constants.cell, tensors)
        text += _format_polar_part(constants) if tensors.order == 2 else ""
        (folder / f"{PAIR_FILES[1]}{ENDINGS[tensors.order]}").write_text(text)


def _format_clusters(cell: Cell, clusters: Tensors) -> str:
    atoms, cutoff = clusters.atoms, clusters.diameter(cell)
    moved = np.rint(cell.positions - _wrapped(cell).positions)[atoms]
    shifts, first = clusters.shifts + moved - moved[:, :1], -_listed_atoms(clusters.order)
    parts = [f"{len(cell.numbers)} # atoms in the unit cell\n{cutoff + 1e-5:.6f} # cutoff, A\n"]
    for home in range(len(cell.numbers)):
        chosen = np.flatnonzero(atoms[:, 0] == home)
        parts.append(f"{len(chosen)} # clusters of atom {home + 1}\n")
        for i in chosen:
            parts += [f"{atom + 1}\n" for atom in atoms[i, first:]]
            parts += [f"{x:.1f} {y:.1f} {z:.1f}\n" for x, y, z in shifts[i, first:]]
            parts.append(format_rows(clusters.blocks[i]))
    return "".join(parts)


def _format_polar_part(constants: ForceConstants) -> str:
    born = constants.born
    if born is None:
        return "0 # not polar\n"
    ewald = ewald_parameter(born) * BOHR
    return (
        f"{_DIPOLE_SUBTRACTED} # polar: the blocks above exclude the dipole part\n"
        f"{format_rows(born.dielectric)}{ewald:.12f} # Ewald parameter\n"
        "1 # one irreducible component, whose coefficients are the charges\n1.0\n"
        + "".join(f"{value:.16e}\n" for value in born.charges.mT.ravel())
        + format_rows(born.charges)
    )


def _wrapped(cell: Cell) -> Cell:
    return replace(cell, positions=cell.positions - np.floor(cell.positions + 1e-8))
