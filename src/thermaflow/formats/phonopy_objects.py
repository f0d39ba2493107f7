"""What the readers of phono3py's and ShengBTE's files share: phonopy's types, and checks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import chemical_symbols, covalent_radii
from phonopy.structure.atoms import PhonopyAtoms
from phonopy.structure.symmetry import symmetrize_borns_and_epsilon

from thermaflow.errors import InputError
from thermaflow.physics.phonons.force_constants import BornCharges, Cell
from thermaflow.physics.phonons.lattices import reduced_basis, shortest_images
from thermaflow.physics.phonons.masses import masses_and_variances

# The shortest bond of a solid, over the sum of its atoms' covalent radii. Bohr read as Å give 1.9.
TIGHTEST_BOND, LOOSEST_BOND = 0.5, 1.5
# Å read as bohr shrink the bonds to 0.5 to 0.65 of their radii. phono3py's `save` can cause that.
TIGHTEST_BOND_IN_BOHR = 0.65
_NOBLE_GASES = [2, 10, 18, 36, 54, 86]


@contextmanager
def blaming(path: Path) -> Iterator[Path]:
    """Turn whatever a malformed file causes in a library into an `InputError` that names it."""
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            yield path
    except MemoryError:
        raise
    except KeyError as error:
        raise InputError(f"{path}: {error} is missing or unknown") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or "the file is damaged or incomplete"
        raise InputError(cause if str(path) in cause else f"{path}: {cause}") from error


def finite(values: Any) -> np.ndarray:
    array = np.array(values, dtype=float)
    if not np.isfinite(array).all():
        raise InputError("a value is missing, NaN or infinite")
    return array


def to_cell(atoms: PhonopyAtoms, length: float = 1.0) -> Cell:
    """`length` is the unit of the lattice, in Å."""
    return Cell(finite(atoms.cell) * length, finite(atoms.scaled_positions), atoms.numbers)


def to_phonopy(cell: Cell) -> PhonopyAtoms:
    return PhonopyAtoms(
        [chemical_symbols[number] for number in cell.numbers],
        cell=cell.lattice,
        scaled_positions=cell.positions,
        masses=masses_and_variances(cell)[0],
    )


def symmetric_charges(
    atoms: PhonopyAtoms, charges: Any, dielectric: Any, tolerance: float
) -> BornCharges | None:
    """Neutral charges with the symmetry of the cell, or None if they then vanish."""
    charges, dielectric = finite(charges), finite(dielectric)
    if charges.shape != (len(atoms), 3, 3) or dielectric.shape != (3, 3):
        raise InputError(f"expected 3×3 Born charges for {len(atoms)} atoms, and a 3×3 dielectric")
    if np.linalg.eigvalsh(dielectric + dielectric.T).min() <= 0:
        raise InputError("the dielectric tensor is not positive definite")
    charges, dielectric = symmetrize_borns_and_epsilon(
        charges, dielectric, atoms, symprec=tolerance
    )
    return BornCharges(charges, dielectric) if np.abs(charges).max() > 1e-6 else None


def require_solid(cell: Cell, question: str, tightest: float = TIGHTEST_BOND) -> None:
    """Refuse a cell whose bonds show that its lengths are in another unit."""
    if abs(np.linalg.det(cell.lattice)) < 1e-6:
        raise InputError("the cell has no volume")
    places = cell.positions @ cell.lattice
    vectors = shortest_images((places[:, None] - places).reshape(-1, 3), cell.lattice)
    lengths = np.linalg.norm(vectors, axis=1).reshape(len(places), -1)
    np.fill_diagonal(lengths, np.linalg.norm(reduced_basis(cell.lattice), axis=1).min())
    radii = np.add.outer(covalent_radii[cell.numbers], covalent_radii[cell.numbers])
    pair = np.unravel_index((lengths / radii).argmin(), radii.shape)
    loosest = np.inf if np.isin(cell.numbers, _NOBLE_GASES).any() else LOOSEST_BOND
    if not tightest < lengths[pair] / radii[pair] < loosest:
        bond = "–".join(chemical_symbols[cell.numbers[atom]] for atom in pair)
        raise InputError(
            f"the shortest {bond} bond is {lengths[pair]:.2f} Å, where about {radii[pair]:.1f} Å "
            f"is usual. {question}"
        )
