"""The phonons of a mesh: one set of bands for each star."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thermaflow.kernels.threads import in_threads
from thermaflow.physics.phonons.harmonic import DynamicalMatrix, signed_root
from thermaflow.physics.phonons.solver.mesh import Mesh
from thermaflow.units import BOLTZMANN, PLANCK

DEGENERACY = 1e-4  # THz
# THz. Slower modes neither scatter nor carry heat.
LOWEST_FREQUENCY = 1e-3
# THz². Picks the eigenvectors of a degenerate set, which rounding would otherwise do. A sample of
# modes then means the same for slightly different constants.
TIE_BREAK = 1e-9


@dataclass(frozen=True)
class Modes:
    """Velocities are in Å/ps.

    Within a degenerate set no single band has a velocity of its own. Each gets the set's mean,
    which does not depend on the choice of eigenvectors, and an equal share of the set's v⊗v.
    """

    mesh: Mesh
    masses: np.ndarray  # (atoms,), amu
    lattice: np.ndarray  # (3, 3), Å
    frequencies: np.ndarray  # (stars, bands), THz; negative when imaginary
    eigenvectors: np.ndarray  # (stars, atom and direction, bands)
    velocity_operator: np.ndarray  # (stars, 3, bands, bands)
    sets: np.ndarray  # (stars, bands), a running label of the degenerate sets

    @property
    def alive(self) -> np.ndarray:
        return self.frequencies > LOWEST_FREQUENCY

    @cached_property
    def velocities(self) -> np.ndarray:
        """(stars, bands, 3)."""
        return self.shared(np.einsum("qass->qsa", self.velocity_operator).real)

    @cached_property
    def speeds(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.velocity_products.trace(0, 2, 3), 0))

    @cached_property
    def velocity_products(self) -> np.ndarray:
        """v⊗v, (stars, bands, 3, 3).

        Bands that cross along a symmetry line or plane keep their slopes along it. Across it they
        have a cusp and count as flat, as in phono3py.
        """
        wavevectors = self.mesh.wavevectors
        images = np.tensordot(wavevectors, self.mesh.operations.on_wavevectors, axes=(1, 2))
        unmoved = np.abs(images - wavevectors[:, None]).max(axis=2) < 1e-6
        along = self.mesh.projectors(unmoved)[:, None]
        return along @ self.set_products() @ along.mT

    def set_products(self) -> np.ndarray:
        """Each band's share of the trace of v⊗v over its degenerate set, (stars, bands, 3, 3)."""
        star, row, column = np.nonzero(self.sets[:, :, None] == self.sets[:, None])
        elements = self.velocity_operator[star, :, row, column]
        products = (elements[:, :, None] * elements[:, None].conj()).real
        starts = np.flatnonzero(np.diff(self.sets[star, row], prepend=-1))
        sizes = np.bincount(self.sets.ravel())
        return (np.add.reduceat(products, starts) / sizes[:, None, None])[self.sets]

    def shared(self, values: np.ndarray) -> np.ndarray:
        """`values` (stars, bands, ...) averaged over each degenerate set."""
        members, starts, sizes = self._degenerate
        result = np.array(values, dtype=float, order="C").reshape(self.sets.size, -1)
        means = np.add.reduceat(result[members], starts) / sizes[:, None]
        result[members] = np.repeat(means, sizes, axis=0)
        return result.reshape(values.shape)

    @cached_property
    def _degenerate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels = self.sets.ravel()
        members = np.flatnonzero(np.bincount(labels)[labels] > 1)
        _, starts, sizes = np.unique(labels[members], return_index=True, return_counts=True)
        return members, starts, sizes

    def reduced_energies(self, temperatures: np.ndarray) -> np.ndarray:
        """hν/kT, (stars, bands, temperatures); 1 for modes that take no part."""
        ratio = PLANCK * 1e12 / BOLTZMANN * self.frequencies[..., None] / temperatures
        return np.where(self.alive[..., None], np.minimum(ratio, 600), 1)

    def heat_capacities(self, temperatures: np.ndarray) -> np.ndarray:
        """In J/K, (stars, bands, temperatures)."""
        half = self.reduced_energies(temperatures) / 2
        return BOLTZMANN * (half / np.sinh(half)) ** 2 * self.alive[..., None]


def find_modes(matrix: DynamicalMatrix, mesh: Mesh, break_ties: bool = False) -> Modes:
    nudge = break_ties * TIE_BREAK * np.diag(np.linspace(0, 1, matrix.bands) ** 2)

    def diagonalise(wavevectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrices = matrix.matrices(wavevectors, gradient=True)
        squares, vectors = np.linalg.eigh(matrices[:, 0] + nudge)
        slopes = vectors.conj().mT[:, None] @ matrices[:, 1:] @ vectors[:, None]
        return signed_root(squares), vectors, slopes

    pieces = in_threads(diagonalise, matrix.chunks(mesh.wavevectors))
    frequencies, vectors, slopes = (np.concatenate(part) for part in zip(*pieces, strict=True))
    frequencies[0, matrix.translations(vectors[0])] = 0
    alive = frequencies > LOWEST_FREQUENCY
    roots = alive / np.sqrt(np.where(alive, frequencies, 1))
    slopes *= np.pi * roots[:, None, :, None] * roots[:, None, None]
    opens_set = np.diff(frequencies, axis=1, prepend=-np.inf) > DEGENERACY
    sets = np.cumsum(opens_set).reshape(opens_set.shape) - 1
    return Modes(mesh, matrix.masses, matrix.cell.lattice, frequencies, vectors, slopes, sets)
