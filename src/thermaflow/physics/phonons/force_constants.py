"""Force constants as lists of clusters. The first atom of a cluster is in the home cell."""

from dataclasses import dataclass

import numpy as np

from thermaflow.physics.kinds import site_kinds


@dataclass(frozen=True)
class Cell:
    """A periodic cell."""

    lattice: np.ndarray  # (3, 3), one vector a row, Å
    positions: np.ndarray  # (atoms, 3), fractional
    numbers: np.ndarray  # (atoms,), atomic numbers
    masses: np.ndarray | None = None  # (atoms,), amu; None for natural isotopes
    moments: np.ndarray | None = None  # (atoms,), μB; None if no magnetic order is given
    variances: np.ndarray | None = None  # (atoms,), of the masses; None if those imply them

    @property
    def kinds(self) -> np.ndarray:
        """What symmetry must keep, in place of the atomic numbers."""
        return site_kinds(self.numbers, self.masses, self.moments, self.variances)


@dataclass(frozen=True)
class Pairs:
    """Second-order constants Φ(0a, Rb): both orders of every pair, and the on-site terms."""

    atoms: np.ndarray  # (pairs, 2), indices a and b into the cell
    shifts: np.ndarray  # (pairs, 3), integer lattice vector R
    blocks: np.ndarray  # (pairs, 3, 3), eV/Å²


@dataclass(frozen=True)
class Triplets:
    """Third-order constants Φ(0a, R′b, R″c): every permutation of every triplet."""

    atoms: np.ndarray  # (triplets, 3), indices a, b and c into the cell
    shifts: np.ndarray  # (triplets, 2, 3), integer lattice vectors R′ and R″
    blocks: np.ndarray  # (triplets, 3, 3, 3), eV/Å³


@dataclass(frozen=True)
class BornCharges:
    """What the polar correction needs."""

    charges: np.ndarray  # (atoms, 3, 3), [atom, field, displacement], units of e
    dielectric: np.ndarray  # (3, 3), the electronic dielectric tensor
    # Λ in 1/Å, which splits off the long-range part (see `dipole`); None takes it from ε.
    ewald: float | None = None


@dataclass(frozen=True)
class ForceConstants:
    """The constants of a crystal. With `born` set, `pairs` exclude the dipole-dipole part."""

    cell: Cell
    pairs: Pairs
    triplets: Triplets
    born: BornCharges | None = None
