"""Sums over the modes of one set of pair constants: energy, entropy and ⟨u u⟩."""

from typing import NamedTuple

import numpy as np

from thermaflow.physics.phonons.force_constants import Clusters, ForceConstants
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.lattices import reciprocal_basis, reduced_basis
from thermaflow.units import BOLTZMANN_EV, SQRT_EIGENVALUE_TO_THZ, THZ_TO_EV


class Thermodynamics(NamedTuple):
    """Of harmonic oscillators, in eV and eV/K."""

    energy: np.ndarray
    heat_capacity: np.ndarray
    entropy: np.ndarray
    free_energy: np.ndarray


def oscillators(frequencies: np.ndarray, temperature: float) -> Thermodynamics:
    """For each frequency in THz."""
    quanta = THZ_TO_EV * np.maximum(np.abs(frequencies), 1e-6)
    reduced = quanta / (BOLTZMANN_EV * temperature)
    occupation = np.exp(-reduced) / -np.expm1(-reduced)
    energy = quanta * (occupation + 0.5)
    free_energy = quanta / 2 + BOLTZMANN_EV * temperature * np.log(-np.expm1(-reduced))
    capacity = BOLTZMANN_EV * reduced**2 * occupation * (occupation + 1)
    return Thermodynamics(energy, capacity, (energy - free_energy) / temperature, free_energy)


class PhononGas:
    """The modes on a mesh of about `points` points times atoms, which steps around Γ."""

    def __init__(self, constants: ForceConstants, points: int) -> None:
        self._cell = cell = constants.cell
        self._matrix = matrix = DynamicalMatrix(cell, constants.pairs, constants.born)
        basis = reduced_basis(reciprocal_basis(cell.lattice))
        lengths = np.linalg.norm(basis, axis=1)
        wanted = lengths * np.cbrt(points / len(cell.numbers) / lengths.prod())
        divisions = 2 * np.ceil(wanted / 2).astype(int)
        # Half of the mesh, since −q has the conjugate modes.
        half = np.indices((divisions[0] // 2, *divisions[1:])).reshape(3, -1).T
        self._wavevectors = (half + 0.5) / divisions @ basis
        solved = [
            np.linalg.eigh(matrix.matrices(q)[:, 0]) for q in matrix.chunks(self._wavevectors)
        ]
        squares, self._vectors = map(np.concatenate, zip(*solved, strict=True))
        self.frequencies = np.sqrt(np.abs(squares))

    def per_atom(self, temperature: float) -> Thermodynamics:
        return Thermodynamics(
            *(3 * each.mean() for each in oscillators(self.frequencies, temperature))
        )

    def correlations(self, pairs: Clusters, energies: np.ndarray) -> np.ndarray:
        """⟨u u⟩ in Å² of each cluster's first two atoms, if the modes hold these energies in eV."""
        atoms, stiffness = len(self._cell.numbers), (self.frequencies / SQRT_EIGENVALUE_TO_THZ) ** 2
        moves = self._vectors / np.sqrt(np.repeat(self._matrix.masses, 3))[:, None]
        by_wave = (moves * (energies / (stiffness + 1e-12))[:, None]) @ moves.conj().mT
        shifts, which = np.unique(pairs.shifts[:, 1], axis=0, return_inverse=True)
        phases = np.exp(-1j * shifts @ self._cell.lattice @ self._wavevectors.T)
        blocks = np.tensordot(phases, by_wave, 1).real.reshape(-1, atoms, 3, atoms, 3)
        return blocks[which.ravel(), pairs.atoms[:, 0], :, pairs.atoms[:, 1]] / len(by_wave)
