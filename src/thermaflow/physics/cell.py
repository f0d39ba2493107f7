"""A periodic cell in plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms

from thermaflow.material import own_masses, own_moments


@dataclass(frozen=True)
class Cell:
    lattice: np.ndarray  # (3, 3), one vector a row, Å
    positions: np.ndarray  # (atoms, 3), fractional
    numbers: np.ndarray  # (atoms,), atomic numbers
    masses: np.ndarray | None = None  # (atoms,), amu; None for natural isotopes
    moments: np.ndarray | None = None  # (atoms,), μB; None if no magnetic order is given
    variances: np.ndarray | None = None  # (atoms,), of the masses; None if those imply them
    # Of an alloy's mean crystal, whose `numbers` are the commonest: (atoms, elements), the fraction
    # of each atomic number, with the vacancies under 0.
    occupancies: np.ndarray | None = None

    @property
    def site_arrays(self) -> dict[str, np.ndarray | None]:
        """What tells atoms of one element apart."""
        return {k: getattr(self, k) for k in ("masses", "moments", "variances", "occupancies")}

    @property
    def kinds(self) -> np.ndarray:
        """A whole number for each atom, shared by those that symmetry may exchange."""
        given = [each for each in self.site_arrays.values() if each is not None]
        if not given:
            return self.numbers
        table = np.column_stack([self.numbers, *given])
        return np.unique(table, axis=0, return_inverse=True)[1].ravel() + 1

    @property
    def volume(self) -> float:
        return float(abs(np.linalg.det(self.lattice)))

    def reshaped(self, lattice: np.ndarray, positions: np.ndarray) -> "Cell":
        return replace(self, lattice=lattice, positions=positions)

    def decorated(self) -> Atoms:
        """With its masses and moments, and so with its own symmetry."""
        atoms = self.to_atoms()
        atoms.set_masses(self.masses)
        atoms.set_initial_magnetic_moments(self.moments)
        return atoms

    def to_atoms(self) -> Atoms:
        """The geometry alone."""
        return Atoms(self.numbers, self.positions @ self.lattice, cell=self.lattice, pbc=True)

    def locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For fractional `positions` (n, 3): the nearest atom, its lattice vector, and the miss."""
        steps = positions[:, None] - self.positions
        misses = np.linalg.norm((steps - np.rint(steps)) @ self.lattice, axis=2)
        atoms = misses.argmin(axis=1)
        shifts = np.rint(positions - self.positions[atoms]).astype(np.int64)
        return atoms, shifts, misses.min(axis=1)


def as_cell(atoms: Atoms) -> Cell:
    positions = atoms.get_scaled_positions(wrap=False)
    return Cell(atoms.cell.array, positions, atoms.numbers, own_masses(atoms), own_moments(atoms))
