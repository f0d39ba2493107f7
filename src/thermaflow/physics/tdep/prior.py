"""What the pairs at rest say about the constants at temperature, before any thermal force is seen.

Thermal forces are noisy, since the higher orders act on them, and a crystal of low symmetry has
thousands of weak constants that plain least squares would fill with that noise. But heat changes a
pair by a share of its own size, and a cluster is no stronger than the weakest bond that holds it
together. Those sizes are the widths of a Gaussian prior, whose pull fades as forces are added.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from thermaflow.physics.phonons.force_constants import Cell, Clusters, Tensors
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.basis import Basis
from thermaflow.physics.tdep.supercell import Supercell

# Noise adds scattering and shrinking takes some away. The two about cancel at this excess width.
ALLOWANCE = 2.0
REPULSION_RANGE = 0.3  # Å: each order of a bond is about the one before it over this length
THIRD_BODY = 0.2  # what each atom beyond the second leaves of a cluster's size
# A pair may be small by cancellation. At one spacing it counts as this much of its atoms' own.
LEAST_PAIR = 0.03
# The fifth order and far triplets spoil the even forces by this many times what spoils the odd.
EVEN_NOISE = 1.7


class Noise(NamedTuple):
    """Of the force on each atom of the unit cell."""

    odd: np.ndarray  # variances, (eV/Å)², of the parts that do and do not change sign with u
    even: np.ndarray
    share: np.ndarray  # of the odd part, that the pairs at rest leave unexplained
    squares: float  # Å², the sum of the squared displacements behind them

    @classmethod
    def of(
        cls,
        supercell: Supercell,
        group: Symmetry,
        at_rest: np.ndarray,
        displacements: np.ndarray,
        forces: np.ndarray,
    ) -> Self:
        """From ± pairs of configurations, and the supercell's dense pair constants at rest."""
        moves = displacements[::2].reshape(len(forces) // 2, -1)
        odd, even = (forces[::2] - forces[1::2]) / 2, (forces[::2] + forces[1::2]) / 2
        misfit = odd + (moves @ at_rest).reshape(odd.shape)
        sites, size = supercell.atoms, supercell.size
        whole, left, even = (
            np.bincount(sites, np.mean(each**2, axis=(0, 2)))[group.images].mean(axis=0) / size
            for each in (odd, misfit, even)
        )
        floor = 1e-12 * whole  # a model may be exact
        shares = (left + floor) / whole
        variances = left + floor, EVEN_NOISE**2 * shares * even + floor
        return cls(*variances, np.sqrt(shares), float(np.sum(moves**2)))


@dataclass(frozen=True)
class Prior:
    cell: Cell
    pairs: Tensors  # at rest
    noise: Noise  # of the forces that those were fitted to

    def variances(self, basis: Basis, noise: Noise, information: np.ndarray) -> np.ndarray:
        """Of each parameter. `information` is the inverse variance that the new forces give it."""
        clusters, counts = basis.representatives()
        widths = ALLOWANCE * self._sizes(clusters) / REPULSION_RANGE ** (basis.order - 2)
        if basis.order > 2:
            return np.repeat(widths**2 / counts, counts)
        changes = (widths * noise.share[clusters.atoms].max(axis=1)) ** 2
        # The pairs at rest have an error of their own.
        ratios = (self.noise.odd / noise.odd)[clusters.atoms].max(axis=1)
        own = np.repeat(ratios, counts) * noise.squares / self.noise.squares / information
        return np.repeat(changes / counts, counts) + own

    def _sizes(self, clusters: Clusters) -> np.ndarray:
        """eV/Å²; endless for a single atom, whose constants the sum rules fix."""
        order, cell = clusters.order, self.cell
        sides = np.indices((order, order)).reshape(2, -1).T
        bonds = Clusters(
            clusters.atoms[:, sides].reshape(-1, 2), clusters.shifts[:, sides].reshape(-1, 2, 3)
        )
        norms, known = np.linalg.norm(self.pairs.blocks, axis=(1, 2)), self.pairs.indices()
        found = np.append(norms, 0)[[known.get(key, -1) for key in bonds.keys().tolist()]]
        stiffness = np.zeros(len(cell.numbers))
        np.maximum.at(stiffness, self.pairs.atoms[:, 0], norms)
        spacings = np.linalg.norm(bonds.vectors(cell)[:, 1], axis=1)
        spacings /= np.cbrt(cell.volume / len(cell.numbers))
        least = LEAST_PAIR * stiffness[bonds.atoms].min(axis=1) / np.maximum(spacings, 1) ** 4
        links = np.where(spacings > 0, np.hypot(found, least), np.inf).reshape(-1, order, order)
        bodies = np.sum(1 / np.isinf(links).sum(axis=2), axis=1)
        for k in range(order):  # the weakest link on the strongest path between each two atoms
            links = np.maximum(links, np.minimum(links[:, :, [k]], links[:, [k]]))
        return links.min(axis=(1, 2)) * THIRD_BODY ** (bodies - 2)
