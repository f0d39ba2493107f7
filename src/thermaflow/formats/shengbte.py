"""The input files of ShengBTE and FourPhonon.

`CONTROL` has the cell, in nm. `FORCE_CONSTANTS_2ND` is phonopy's array over a supercell, in eV/Å²,
and `espresso.ifc2` that of Quantum ESPRESSO's q2r.x. `FORCE_CONSTANTS_3RD` lists triplets, in
eV/Å³, by their Cartesian lattice vectors in Å, and `FORCE_CONSTANTS_4TH` quartets in the same way.
"""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import f90nml
import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from phonopy.interface.qe import PH_Q2R

from thermaflow.errors import InputError
from thermaflow.formats.namelists import read_namelists
from thermaflow.formats.number_lines import NumberLines, find_file, format_rows, read_text
from thermaflow.formats.phonopy_objects import (
    blaming,
    finite,
    require_solid,
    symmetric_charges,
    to_cell,
    to_phonopy,
)
from thermaflow.physics.phonons.conductivity import default_mesh
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants, Tensors
from thermaflow.physics.phonons.masses import masses_and_variances, with_masses
from thermaflow.physics.symmetry import POSITION_TOLERANCE
from thermaflow.physics.tdep.dense import holding_supercell, unfold_pairs, whole_pairs
from thermaflow.physics.tdep.supercell import Supercell, require_size
from thermaflow.units import BOHR, HARTREE

CONTROL, SECOND = "CONTROL", "FORCE_CONSTANTS_2ND"
LISTS = {3: "FORCE_CONSTANTS_3RD", 4: "FORCE_CONSTANTS_4TH"}
NANOMETRE = 10.0  # Å


class ShengBTEFiles:
    """A folder with `CONTROL`. Its mesh, temperatures and choice of solver are not read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with blaming(find_file(folder / CONTROL)) as self._control:
            groups = read_namelists(read_text(self._control))
            self._crystal = crystal = groups["crystal"]
            self.flags = groups.get("flags", {})
            self._atoms = atoms = groups["allocations"]["natoms"]
            self._repeats = _filled(crystal["scell"], (3,)).astype(int)
            if min(atoms, *self._repeats) < 1:
                raise InputError("natoms and scell must be positive")
            require_size(atoms, atoms * int(self._repeats.prod(dtype=float)))
            symbols = [name.strip().capitalize() for name in np.ravel(crystal["elements"]).tolist()]
            types = _filled(crystal["types"], (atoms,)).astype(int) - 1
            if not 0 <= types.min() <= types.max() < len(symbols):
                raise InputError(f"types must be from 1 to {len(symbols)}, one for each element")
            self.cell = Cell(
                _filled(crystal["lattvec"], (3, 3)) * crystal.get("lfactor", 1) * NANOMETRE,
                _filled(crystal["positions"], (atoms, 3)),
                np.array([atomic_numbers[symbol] for symbol in symbols])[types],
            )
            require_solid(self.cell, "Is lfactor × lattvec in nm, and are positions fractional?")
            if not self.flags.get("autoisotopes", True):
                masses = _filled(crystal["masses"], (len(symbols),))
                variances = _filled(crystal.get("gfactors"), (len(symbols),), 0)
                self.cell = with_masses(self.cell, masses[types], variances[types])

    def born_charges(self) -> BornCharges | None:
        with blaming(self._control):
            # born(:, i, atom) runs over the field, for the displacement i.
            charges = _filled(self._crystal.get("born"), (self._atoms, 3, 3), 0).mT
            dielectric = _filled(self._crystal.get("epsilon"), (3, 3), np.eye(3))
            return symmetric_charges(to_phonopy(self.cell), charges, dielectric, POSITION_TOLERANCE)

    def force_constants(
        self, born: BornCharges | None, fourth_order: bool = True
    ) -> ForceConstants:
        """An `espresso.ifc2` that leaves out the dipole part brings its own charges."""
        if self.flags.get("tdep") and self.flags.get("nonanalytic", True):
            raise InputError(
                f"{self._control}: polar constants converted from TDEP's are not read; give the "
                "folder of its outfile.forceconstant"
            )
        if self.flags.get("espresso"):
            pairs, born = self._espresso_pairs(born)
        else:
            pairs = self._phonopy_pairs(born)
        wanted = fourth_order and find_file(self._folder / LISTS[4]).exists()
        triplets, quartets = self._listed(3), self._listed(4) if wanted else None
        return ForceConstants(self.cell, pairs, triplets, born, quartets)

    def _phonopy_pairs(self, born: BornCharges | None) -> Tensors:
        sites = _supercell(self.cell, self._repeats)
        atoms, lines = len(sites.atoms), NumberLines(find_file(self._folder / SECOND))
        rows, columns = (lines.rows(1, 2 if lines.starts_with_numbers(2) else 1)[0])[[0, -1]]
        if columns != atoms or rows not in range(1, atoms + 1):
            raise lines.error(f"{columns:g} atoms, but natoms and scell in {CONTROL} give {atoms}")
        table = lines.records(int(rows) * atoms, [2, 3, 3, 3]).reshape(-1, atoms, 11)
        homes = table[:, 0, 0].astype(int) - 1
        with blaming(Path(lines.path)):
            dense = table[..., 2:].reshape(-1, atoms, 3, 3)
            return unfold_pairs(sites, dense, homes, born)

    def _espresso_pairs(self, born: BornCharges | None) -> tuple[Tensors, BornCharges | None]:
        with blaming(find_file(self._folder / "espresso.ifc2")) as path:
            text, unit = read_text(path), to_phonopy(self.cell)
            header, reader = text.split(maxsplit=4), PH_Q2R(io.StringIO(text))
            if int(header[1]) != self._atoms:
                raise InputError(f"{header[1]} atoms, but {CONTROL} has {self._atoms}")
            try:
                reader.run(unit)
            except IndexError:
                raise InputError("the file is cut short") from None
            if not (self._repeats == reader.dimension).all():
                raise InputError(f"its grid, {reader.dimension}, is not the scell of {CONTROL}")
            assert reader.primitive is not None and reader.supercell is not None
            sites, homes = Supercell(self.cell, to_cell(reader.supercell)), reader.primitive.p2s_map
            dense = finite(reader.fc) * HARTREE / 2 / BOHR**2
            dense[np.arange(len(homes)), homes] -= dense.sum(axis=1)  # the sum rule, as ShengBTE
            if reader.borns is None:
                return unfold_pairs(sites, dense, homes, born), born
            born = symmetric_charges(unit, reader.borns, reader.epsilon, POSITION_TOLERANCE)
            # q2r.x splits at Λ² = α (2π/alat)². α is 1 unless it follows the flag T.
            alpha = re.findall(r"^ *T[ \t]*(\S*)", text, re.MULTILINE)[0] or 1
            ewald = np.sqrt(float(alpha)) * 2 * np.pi / (float(header[3]) * BOHR)
            return unfold_pairs(sites, dense, homes, None), born and replace(born, ewald=ewald)

    def _listed(self, order: int) -> Tensors:
        lines = NumberLines(find_file(self._folder / LISTS[order]))
        name, components = "triplet" if order == 3 else "quartet", _components(order)
        widths = [1, *[3] * (order - 1), order, *[order + 1] * len(components)]
        table = lines.records(lines.integer(f"the number of {name}s", 1), widths)
        _, vectors, atoms, values = np.hsplit(table, np.cumsum([1, 3 * (order - 1), order]))
        shifts = vectors.reshape(len(table), -1, 3) @ np.linalg.inv(self.cell.lattice)
        atoms, values = atoms.astype(np.int64) - 1, values.reshape(len(table), -1, order + 1)
        first, last = "1 " * order, "3 " * order
        for wrong, cause in [
            (np.abs(shifts - np.rint(shifts)) > 0.1, f"is not on the lattice of {CONTROL}"),
            ((atoms < 0) | (atoms >= self._atoms), f"has an atom outside 1 to {self._atoms}"),
            (values[..., :-1] != components, f"does not list {first}to {last}in order"),
        ]:
            if wrong.any():
                raise InputError(f"{lines.path}: {name} {np.argwhere(wrong)[0, 0] + 1} {cause}")
        if lines.remaining:
            raise InputError(f"{lines.path}: more follows the {len(table)} {name}s of line 1")
        blocks = values[..., -1].reshape(-1, *(3,) * order)
        return Tensors(atoms, np.rint(shifts).astype(np.int64), blocks).permutation_mean()


def _components(order: int) -> np.ndarray:
    return np.indices((3,) * order).reshape(order, -1).T + 1


def _filled(values: Any, shape: tuple[int, ...], default: Any = np.nan) -> np.ndarray:
    """A namelist's array, which may be given flat or in part. Fortran's last index comes first."""
    array = np.array(np.broadcast_to(default, shape), dtype=float)

    def fill(part: np.ndarray, given: Any) -> None:
        for index, value in enumerate(given if isinstance(given, list) else [given]):
            if isinstance(value, list):
                fill(part[index], value)
            elif value is not None:
                part.flat[index] = value

    try:
        fill(array, values)
    except IndexError:
        raise InputError("an array has more entries than natoms and elements allow") from None
    return finite(array)


def _supercell(cell: Cell, repeats: np.ndarray) -> Supercell:
    """In phonopy's order: by atom of the cell, then with the first lattice vector fastest."""
    shifts = np.array(list(np.ndindex(*repeats[::-1])))[:, ::-1]
    positions = ((cell.positions[:, None] + shifts) / repeats).reshape(-1, 3)
    numbers = np.repeat(cell.numbers, len(shifts))
    return Supercell(cell, Cell(repeats[:, None] * cell.lattice, positions, numbers))


def write_folder(folder: Path, constants: ForceConstants) -> None:
    """Write `CONTROL` and the constants, with a supercell that holds the pairs."""
    cell = constants.cell
    repeats = np.diag(holding_supercell(cell, constants.pairs).matrix)
    sites = _supercell(cell, repeats)
    atoms = len(sites.atoms)
    folder.mkdir(parents=True, exist_ok=True)
    f90nml.Namelist(_control(constants, repeats)).write(folder / CONTROL)
    with (folder / SECOND).open("w") as file:
        file.write(f"{atoms} {atoms}\n")
        rows = whole_pairs(sites, constants, sites.homes)
        blocks = [["%.12g %.12g %.12g\n" * 3 % (*b.ravel(),) for b in row] for row in rows]
        for first, (atom, shift) in enumerate(zip(sites.atoms, sites.shifts, strict=True), 1):
            seen = enumerate(sites.index(sites.atoms, sites.shifts - shift).tolist(), 1)
            file.writelines(f"{first} {second}\n{blocks[atom][at]}" for second, at in seen)
    for tensors in list(constants.orders.values())[1:]:
        order = tensors.order
        components = "".join("%d " * order % (*row,) + "%.15e\n" for row in _components(order))
        with (folder / LISTS[order]).open("w") as file:
            file.write(f"{len(tensors)}\n")
            for index, members in enumerate(tensors.atoms + 1):
                file.write(
                    f"\n{index + 1}\n{format_rows(tensors.shifts[index, 1:] @ cell.lattice)}"
                )
                print(*members, file=file)
                file.write(components % (*tensors.blocks[index].ravel(),))


def _control(constants: ForceConstants, repeats: np.ndarray) -> list[tuple[str, dict[str, Any]]]:
    """ShengBTE reads the namelists in this order."""
    cell, born = constants.cell, constants.born
    _, firsts, types = np.unique(cell.kinds, return_index=True, return_inverse=True)
    numbers, natural = cell.numbers[firsts], cell.masses is None and cell.variances is None
    crystal = {
        "lfactor": 1 / NANOMETRE,
        "lattvec": cell.lattice.tolist(),
        "elements": [chemical_symbols[number] for number in numbers],
        "types": (types + 1).tolist(),
        "positions": cell.positions.tolist(),
        "scell": repeats.tolist(),
    }
    if born is not None:
        neutral = born.charges - born.charges.mean(axis=0)
        crystal |= {"epsilon": born.dielectric.tolist(), "born": neutral.mT.tolist()}
    if not natural:
        masses, variances = masses_and_variances(cell)
        crystal |= {"masses": masses[firsts].tolist(), "gfactors": variances[firsts].tolist()}
    mesh = list(default_mesh(cell, density=0.1))
    flags = {"nonanalytic": born is not None, "autoisotopes": natural}
    if constants.quartets is not None:  # ShengBTE itself does not know this flag
        flags["four_phonon"] = True
    return [
        ("allocations", {"nelements": len(numbers), "natoms": len(types), "ngrid": mesh}),
        ("crystal", crystal),
        ("parameters", {"T": 300.0}),
        ("flags", flags),
    ]
