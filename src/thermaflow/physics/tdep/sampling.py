"""Displacements drawn from the canonical ensemble of a harmonic crystal."""

import copy
from typing import Self

import numpy as np

from thermaflow.errors import UnstableError
from thermaflow.physics.phonons.masses import masses_and_variances
from thermaflow.physics.tdep.supercell import Supercell
from thermaflow.physics.thermal.gas import oscillators
from thermaflow.units import BOLTZMANN_EV, SQRT_EIGENVALUE_TO_THZ, THZ_TO_EV

_QUANTUM = SQRT_EIGENVALUE_TO_THZ * THZ_TO_EV  # ħω in eV per √(eV/(Å² amu))
# No one mode moves the atoms by more than this fraction of a bond, however soft it is.
SOFT_MODE_LIMIT = 0.04
# A sample is unphysical if two atoms come closer than this fraction of their bonds.
CLOSEST_APPROACH = 0.6
# Lindemann's rule puts a solid's limit near 0.15; crystals with rattling atoms reach 0.25.
LINDEMANN_LIMIT = 0.3
_SPRING_POWER = 6
_DRAWS = 50


class Sampler:
    """Ensembles on one supercell. Constants here are dense, (3 × atoms, 3 × atoms) in eV/Å²."""

    def __init__(self, supercell: Supercell, temperature: float) -> None:
        self.temperature, self.share = temperature, 1.0
        self._sites = supercell.atoms
        count = len(self._sites)
        masses, _ = masses_and_variances(supercell.unit)
        self._masses = np.repeat(masses[self._sites], 3)
        self._vectors = supercell.separations()
        self._distances = np.linalg.norm(self._vectors, axis=2) + np.diag(np.full(count, np.inf))
        self._bonds = self._distances.min(axis=1)  # each atom's shortest
        self._near = np.nonzero(self._distances < 1.6 * self._bonds[:, None])
        self._directions = self._vectors[self._near] / self._distances[self._near][:, None]

    def at(self, temperature: float, share: float = 1.0) -> Self:
        """Each mode holds this share of its energy, zero-point part included."""
        other = copy.copy(self)
        other.temperature, other.share = temperature, share
        return other

    def frequencies(self, constants: np.ndarray) -> np.ndarray:
        """THz, without the translations; an imaginary one by its size."""
        return SQRT_EIGENVALUE_TO_THZ * np.sqrt(self._modes(constants)[0])

    def debye_springs(self, debye_temperature: float | None) -> np.ndarray:
        """Central springs, scaled so that the zero-point energy is (9/8)kθ per atom.

        Without θ, they are scaled so that atoms move by about a twentieth of a bond.
        """
        count = len(self._sites)
        stiffness = (self._bonds.min() / self._distances) ** _SPRING_POWER
        directions = self._vectors / self._distances[..., None]
        blocks = -np.einsum("ij,ija,ijb->ijab", stiffness, directions, directions)
        blocks[np.arange(count), np.arange(count)] = -blocks.sum(axis=1)
        springs = blocks.transpose(0, 2, 1, 3).reshape(3 * count, -1)
        if debye_temperature is None:
            wanted = BOLTZMANN_EV * max(self.temperature, 300) / (0.025 * self._bonds.mean()) ** 2
            return springs * wanted / springs.diagonal().mean()
        zero_point = _QUANTUM * np.sqrt(self._modes(springs)[0]).sum() / 2
        return springs * (9 / 8 * BOLTZMANN_EV * debye_temperature * count / zero_point) ** 2

    def amplitudes(self, constants: np.ndarray) -> np.ndarray:
        """The matrix that turns white noise into displacements, with quantum occupations."""
        squares, modes = self._modes(constants)
        energies = oscillators(SQRT_EIGENVALUE_TO_THZ * np.sqrt(squares), self.temperature).energy
        largest = self._masses.sum() / 3 * (SOFT_MODE_LIMIT * self._bonds.mean()) ** 2
        variances = np.minimum(self.share * energies / squares, largest)
        # The symmetric root does not depend on how degenerate modes happen to be mixed.
        return (modes * np.sqrt(variances)) @ modes.T / np.sqrt(self._masses)[:, None]

    def spread(self, amplitudes: np.ndarray) -> np.ndarray:
        """Mean squares, Å², of each unit-cell atom's displacement and of its bonds' stretch."""
        count, (first, second) = len(self._sites), self._near
        covariance = (amplitudes @ amplitudes.T).reshape(count, 3, count, 3)
        own = np.einsum("iaib->iab", covariance)
        relative = own[first] + own[second] - 2 * covariance[first, :, second]
        stretches = np.einsum("na,nab,nb->n", self._directions, relative, self._directions)
        return np.array(
            [
                np.bincount(sites, values) / np.bincount(sites)
                for sites, values in [
                    (self._sites, np.einsum("iaa->i", own)),
                    (self._sites[first], stretches),
                ]
            ]
        )

    def stretch(self, displacements: np.ndarray) -> float:
        """The mean of what `spread` gives for the bonds, in these very configurations."""
        first, second = self._near
        moves = displacements[:, second] - displacements[:, first]
        squares = np.mean(np.vecdot(moves, self._directions) ** 2, axis=0)
        sites = self._sites[first]
        return float(np.mean(np.bincount(sites, squares) / np.bincount(sites)))

    def is_stable(self, constants: np.ndarray) -> bool:
        """Whether every wave that fits in the supercell has a real frequency."""
        return bool(np.linalg.eigvalsh(constants)[0] > -1e-6)

    def lindemann_ratio(self, amplitudes: np.ndarray) -> float:
        return float(np.sqrt(self.spread(amplitudes)[0].mean()) / self._bonds.mean())

    def require_solid(self, amplitudes: np.ndarray) -> None:
        """Raise `UnstableError` if the atoms move too far for the crystal to hold."""
        ratio = self.lindemann_ratio(amplitudes)
        if ratio > LINDEMANN_LIMIT:
            raise UnstableError(
                f"not a stable solid at {self.temperature:g} K: atoms move by {ratio:.0%} of "
                "the distance to their neighbours"
            )

    def draw(self, amplitudes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Displacements u (atoms, 3) in Å, with no atoms too close at u or −u, and their scale.

        The scale is 1 unless the ensemble is so wide that nearly all its samples are unphysical.
        """
        first, second = self._near
        closest = CLOSEST_APPROACH * np.minimum(self._bonds[first], self._bonds[second])
        scale = 1.0
        while True:
            for _ in range(_DRAWS):
                moves = scale * (amplitudes @ rng.normal(size=len(amplitudes))).reshape(-1, 3)
                change = np.multiply.outer([1, -1], moves[second] - moves[first])
                if (np.linalg.norm(self._vectors[first, second] + change, axis=2) > closest).all():
                    return moves, scale
            scale *= 0.8

    def _modes(self, constants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """|ω²| and eigenvectors of all modes but the three translations."""
        roots = np.sqrt(self._masses)
        matrix = constants / np.outer(roots, roots)
        translations = np.tile(np.eye(3), len(self._sites)) * roots
        translations /= np.linalg.norm(translations, axis=1, keepdims=True)
        lifted = matrix + 2 * np.abs(matrix).sum(axis=1).max() * translations.T @ translations
        squares, modes = np.linalg.eigh(lifted)
        # An imaginary mode is sampled at the size of its frequency, so that it can stiffen.
        return np.abs(squares[:-3]) + 1e-12, modes[:, :-3]
