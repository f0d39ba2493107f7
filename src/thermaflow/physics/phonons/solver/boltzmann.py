"""The linearised Boltzmann equation Ωf = √C v, and κ = Σ √C v ⊗ f / NV."""

from dataclasses import dataclass

import numpy as np

from thermaflow.errors import UnconvergedError
from thermaflow.physics.phonons.solver.mesh import Mesh
from thermaflow.physics.phonons.solver.modes import Modes
from thermaflow.physics.phonons.solver.terms.base import Term
from thermaflow.units import ANGSTROM

# The relative error left in each diagonal element of κ.
ITERATION_TOLERANCE = 1e-4
MOST_ITERATIONS = 1000


def conducting_capacities(modes: Modes, temperatures: np.ndarray) -> np.ndarray:
    """C/NV, (stars, bands, temperatures), scaled so that C v² τ in Å and ps is in W/(m K)."""
    volume = abs(np.linalg.det(modes.lattice)) * modes.mesh.size
    return modes.heat_capacities(temperatures) * 1e12 / ANGSTROM / volume


@dataclass(frozen=True)
class Equation:
    """Arrays are (stars, bands, temperatures), with a last axis of 3 for vectors."""

    mesh: Mesh
    mixing: list[Term]
    drive: np.ndarray  # √C v
    lifetimes: np.ndarray  # ps; the inverse of the diagonal, zero for modes that take no part
    extra_rates: np.ndarray  # 1/ps; the diagonal less the balanced rates of the `mixing` terms

    def tensor(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Σ left ⊗ right over the whole mesh, (temperatures, 3, 3)."""
        left = (left * self.mesh.weights[:, None, None, None]).reshape(-1, *left.shape[2:])
        total = left.transpose(1, 2, 0) @ right.reshape(left.shape).transpose(1, 0, 2)
        return self.mesh.operations.average((total + total.mT) / 2)

    def single_mode(self) -> np.ndarray:
        return self.lifetimes[..., None] * self.drive

    def iterate(self, start: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """f and the residual √C v − Ωf, by conjugate gradients preconditioned with the lifetimes.

        Ω is symmetric and positive, so this converges where plain iteration diverges: in pure,
        stiff or cold crystals, whose collisions mostly conserve momentum.
        """
        relaxed = _trace(self.tensor(self.drive, self.single_mode()))
        departure = np.zeros_like(self.drive) if start is None else start
        residual = self.drive if start is None else self.drive - self._apply(start)
        direction, previous = np.zeros_like(self.drive), np.ones(len(relaxed))
        for _ in range(MOST_ITERATIONS):
            relaxing = self.lifetimes[..., None] * residual
            remainder = self.tensor(residual, relaxing)
            kappa = self.tensor(self.drive, departure)
            # The slowest motion outlives single modes by about the ratio of the conductivities.
            slowness = np.maximum(1, ratio(_trace(kappa), relaxed))[:, None]
            scale = np.maximum(kappa.diagonal(0, 1, 2), 1e-4 * _trace(kappa)[:, None])
            active = np.any(slowness * remainder.diagonal(0, 1, 2) > ITERATION_TOLERANCE * scale, 1)
            if not active.any():
                return departure, residual
            current = _trace(remainder)
            direction = relaxing + (active * ratio(current, previous))[:, None] * direction
            applied = self._apply(direction)
            curvature = _trace(self.tensor(direction, applied))
            if np.any(active & (curvature <= 0)):
                break
            step = (active * ratio(current, curvature))[:, None]
            departure, residual = departure + step * direction, residual - step * applied
            previous = current
        raise UnconvergedError(
            "the Boltzmann equation has no steady solution on this mesh, since too few collisions"
            " destroy momentum; give a boundary length, isotopes or a higher temperature"
        )

    def _apply(self, departure: np.ndarray) -> np.ndarray:
        relaxed = self.extra_rates[..., None] * departure
        return sum((term.apply(departure) for term in self.mixing), relaxed)


def _trace(tensors: np.ndarray) -> np.ndarray:
    return np.trace(tensors, axis1=-2, axis2=-1)


def ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(bottom), where=bottom > 0)
