"""The lattice and the atoms' mean positions, in the coordinates that keep the symmetry.

At equilibrium the free energy's gradient along them vanishes. That gradient is the mean stress
and the mean forces of thermal configurations, and the static Hessian turns it into a step.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from thermaflow.physics.cell import Cell
from thermaflow.physics.phonons.force_constants import Tensors
from thermaflow.physics.relaxation import Coordinates, log_strain_gradient, stretch_of
from thermaflow.records import Evaluate

_STRAIN = 0.01  # of the central differences
_LEAST_STIFFNESS = 0.003  # eV per atom and unit coordinate squared, where the surface is flat


@dataclass(frozen=True)
class Lattice:
    """A coordinate vector x lists logarithmic strains, then displacements in Å."""

    rest: Cell
    strains: np.ndarray  # (strains, 3, 3)
    modes: np.ndarray  # (modes, atoms, 3)
    compliance: np.ndarray  # the inverse of the static Hessian, per primitive cell

    @classmethod
    def of(cls, rest: Cell, pairs: np.ndarray, evaluate: Evaluate) -> Self:
        """`pairs` are the constants at Γ, (3 × atoms, 3 × atoms). `evaluate` takes unit cells."""
        space = Coordinates(rest.decorated(), "cell")
        count, steps = len(space.strains), _STRAIN * np.eye(space.size)[: len(space.strains)]
        trials = [*steps, *-steps]
        answers = evaluate([space.atoms_at(x) for x in trials])
        slopes = np.array(list(map(space.gradient, trials, answers)))
        hessian = np.zeros((space.size, space.size))
        hessian[:count] = (slopes[:count] - slopes[count:]) / (2 * _STRAIN)
        hessian[count:, :count] = hessian[:count, count:].T
        modes = space.modes.reshape(-1, len(pairs))
        hessian[count:, count:] = modes @ pairs @ modes.T
        values, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        values = np.maximum(np.abs(values), _LEAST_STIFFNESS * len(rest.numbers))
        return cls(rest, space.strains, space.modes, (axes / values) @ axes.T)

    def strain(self, x: np.ndarray) -> np.ndarray:
        return np.tensordot(x[: len(self.strains)], self.strains, 1)

    def moves(self, x: np.ndarray) -> np.ndarray:
        return np.tensordot(x[len(self.strains) :], self.modes, 1)

    def size(self, x: np.ndarray) -> float:
        """The largest strain, or the strain that the largest move makes of a spacing of atoms."""
        spacing = np.cbrt(self.rest.volume / len(self.rest.numbers))
        return max(np.abs(self.strain(x)).max(), np.abs(self.moves(x)).max() / spacing)

    def distance(self, x: np.ndarray) -> float:
        """The strain of a swelling that takes the same energy. Soft ways to move count little."""
        swelling = np.zeros(len(x))
        swelling[: len(self.strains)] = self.strains.trace(0, 1, 2) / 3
        energy = x @ np.linalg.solve(self.compliance, x)
        return float(np.sqrt(energy * (swelling @ self.compliance @ swelling)))

    def compliance_after(self, change: np.ndarray) -> np.ndarray:
        """With whatever stiffens in this change of the constants at Γ, as hot soft modes do."""
        hessian, count = np.linalg.inv(self.compliance), len(self.strains)
        modes = self.modes.reshape(-1, len(change))
        values, axes = np.linalg.eigh(modes @ change @ modes.T)
        hessian[count:, count:] += (axes * np.maximum(values, 0)) @ axes.T
        return np.linalg.inv(hessian)

    def cell(self, x: np.ndarray) -> Cell:
        rest = self.rest
        positions = rest.positions + self.moves(x) @ np.linalg.inv(rest.lattice)
        return rest.reshaped(rest.lattice @ stretch_of(self.strain(x)), positions)

    def gradient(self, x: np.ndarray, forces: np.ndarray, virial: np.ndarray) -> np.ndarray:
        """From the forces on the unit cell's atoms, and its stress times its volume."""
        strain = self.strain(x)
        by_strain = np.tensordot(self.strains, log_strain_gradient(strain, virial))
        return np.append(by_strain, -np.tensordot(self.modes, forces @ stretch_of(strain)))


def cubic_load(
    cell: Cell, triplets: Tensors, correlations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean forces and virial that the third order makes, ½ Ψ⟨uu⟩.

    `correlations` (triplets, 3, 3) is ⟨u u⟩ of each triplet's first two atoms.
    """
    pulls = np.einsum("nabc,nab->nc", triplets.blocks, correlations) / 2
    forces = np.zeros((len(cell.numbers), 3))
    np.add.at(forces, triplets.atoms[:, 2], -pulls)
    virial = pulls.T @ triplets.vectors(cell)[:, 2]
    return forces, (virial + virial.T) / 2
