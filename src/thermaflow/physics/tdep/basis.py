"""The free parameters of one order of force constants, and the forces that each one makes."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from thermaflow.physics.phonons.force_constants import Clusters, Tensors
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.clusters import Orbit, find_clusters, find_orbits
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell

_DEPENDENT = 1e-8  # what is left of a rule's square, once the others are taken off


class Basis:
    """Constants of one order within a cutoff, expanded in tensors that have the crystal's symmetry.

    Clusters belong to the infinite crystal, so a cutoff covers all their real sides.
    The cutoff must be under the supercell's reach, so that no two clusters are periodic images.
    """

    def __init__(self, supercell: Supercell, group: Symmetry, order: int, cutoff: float) -> None:
        self._supercell, self._group, self.order = supercell, group, order
        unit = supercell.unit
        clusters = find_clusters(unit, order, cutoff)
        orbits = [orbit for orbit in find_orbits(group, clusters) if orbit.tensors.size]
        kept = np.sort(np.concatenate([np.zeros(0, int), *(orbit.members for orbit in orbits)]))
        self.clusters = clusters[kept]
        self._orbits = [Orbit(np.searchsorted(kept, o.members), o.tensors) for o in orbits]
        edges = np.cumsum([0, *(orbit.tensors.shape[2] for orbit in orbits)])
        self._columns = [slice(*span) for span in pairwise(edges)]
        self.size = int(edges[-1])
        self.cutoff = self.clusters.diameter(unit)
        self._constraints: dict[bool, np.ndarray] = {}
        self._terms = [self._force_terms(home) for home in range(len(unit.numbers))]

    def tensors(self, parameters: np.ndarray) -> Tensors:
        blocks = np.empty((len(self.clusters), 3**self.order))
        for orbit, columns in zip(self._orbits, self._columns, strict=True):
            blocks[orbit.members] = orbit.tensors @ parameters[columns]
        blocks = blocks.reshape(-1, *(3,) * self.order)
        return Tensors(self.clusters.atoms, self.clusters.shifts, blocks)

    def parameters(self, blocks: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        """The inverse of `tensors`. Other blocks are projected, and made to obey any `rules`."""
        flat = blocks.reshape(len(blocks), -1)
        found = np.concatenate([np.tensordot(flat[o.members], o.tensors) for o in self._orbits])
        counts = np.concatenate([[len(o.members)] * o.tensors.shape[2] for o in self._orbits])
        if rules is not None:
            found -= np.linalg.solve(rules / counts @ rules.T, rules @ (found / counts)) @ rules
        return found / counts

    def representatives(self) -> tuple[Clusters, np.ndarray]:
        """One cluster of each orbit, and how many parameters that has."""
        firsts = np.array([orbit.members[0] for orbit in self._orbits], int)
        return self.clusters[firsts], np.array([o.tensors.shape[2] for o in self._orbits], int)

    def acting_on(self, home: int) -> np.ndarray:
        """The parameters that put a force on one atom of the unit cell, in rising order."""
        return np.r_[(np.zeros(0, int), *(columns for columns, _, _ in self._terms[home][1]))]

    def design(self, home: int, displacements: np.ndarray) -> Iterator[np.ndarray]:
        """The force that each of those parameters puts on the atom's copies, orbit by orbit.

        `displacements` is (supercell atoms, 3, configurations), and each block is
        (parameters, 3 × unit cells × configurations).
        """
        neighbours, terms = self._terms[home]
        samples = self._supercell.size * displacements.shape[2]
        moves = displacements[neighbours].transpose(0, 2, 1, 3).reshape(-1, 3, samples)
        for _, others, weights in terms:
            products = moves[others[:, 0]] if self.order > 1 else np.ones(samples)
            for other in others.T[1:]:
                products = products.reshape(len(other), -1, 1, samples) * moves[other][:, None]
            yield (weights @ products.reshape(-1, samples)).reshape(-1, 3 * samples)

    def _force_terms(self, home: int) -> tuple[np.ndarray, list]:
        """An atom's neighbours in each unit cell, and each orbit's weights on their products."""
        clusters, supercell = self.clusters, self._supercell
        ours = clusters.atoms[:, 0] == home
        sites = np.dstack([clusters.atoms, clusters.shifts])[ours, 1:].reshape(-1, 4)
        sites, inverse = np.unique(sites, axis=0, return_inverse=True)
        others = np.zeros((len(clusters), self.order - 1), int)
        others[ours] = inverse.reshape(others[ours].shape)
        # F = −Φ u…u/(order − 1)!, where reordering the neighbours changes nothing. So only the
        # rising order is kept, and stands for all that differ from it.
        steps = np.diff(others, axis=1)
        orderings = np.array([math.factorial(k + 1) for k in range(self.order)])
        share = (ours & (steps >= 0).all(axis=1)) / orderings[np.sum(steps == 0, axis=1)]
        terms = []
        for orbit, columns in zip(self._orbits, self._columns, strict=True):
            used = share[orbit.members] > 0
            if used.any():
                members = orbit.members[used]
                tensors = -share[members, None, None] * orbit.tensors[used]
                count = tensors.shape[2]
                weights = tensors.reshape(len(members), 3, -1, count).transpose(3, 1, 0, 2)
                terms.append((columns, others[members], weights.reshape(3 * count, -1)))
        return supercell.index(sites[:, :1], sites[:, None, 1:] + supercell.cell_shifts), terms

    def constraints(self, relaxed: bool = False) -> np.ndarray:
        """Orthonormal rows that every allowed set of parameters is perpendicular to.

        The pairs of a `relaxed` crystal, free of forces and shear stress, obey further rules.
        """
        relaxed = relaxed and self.order == 2
        if relaxed not in self._constraints:
            self._constraints[relaxed] = self._find_constraints(relaxed)
        return self._constraints[relaxed]

    def _find_constraints(self, relaxed: bool) -> np.ndarray:
        rules = self._sum_rule()
        if relaxed:
            rules = sparse.vstack([rules, sparse.csr_array(self._rotation_rules())], format="csr")
        if rules.shape[0] > self.size:  # no more rows than columns span the same space
            factor, order, rank = _pivoted_root(rules.T @ rules)
            return np.linalg.qr(factor[:rank, np.argsort(order)].T).Q.T
        factor, order, rank = _pivoted_root(rules @ rules.T)
        return linalg.solve_triangular(factor[:rank, :rank], rules[order[:rank]].toarray(), "T")

    def _sum_rule(self) -> sparse.csr_array:
        """Moving the whole crystal costs nothing: the sum over a cluster's last atom is zero."""
        if self.order == 1:
            return self._sums(np.zeros(len(self.clusters), int))
        # Symmetry carries the rule from one head of an orbit to all the others.
        heads = find_clusters(self._supercell.unit, self.order - 1, self.cutoff + SITE_TOLERANCE)
        firsts = np.array([orbit.members[0] for orbit in find_orbits(self._group, heads)])
        rules = heads[firsts].indices()
        ours = Clusters(self.clusters.atoms[:, :-1], self.clusters.shifts[:, :-1])
        return self._sums(np.array([rules.get(key, -1) for key in ours.keys().tolist()], int))

    def _rotation_rules(self) -> np.ndarray:
        """Turning the crystal costs nothing: the conditions of Born and Huang, and of Huang.

        Without them, noise in far pairs makes the longest waves of a soft crystal imaginary.
        """
        unit = self._supercell.unit
        bonds = self.clusters.vectors(unit)[:, 1] / self.cutoff
        homes = np.eye(len(unit.numbers))[self.clusters.atoms[:, 0]]
        first = np.zeros((len(unit.numbers), 3, 3, 3, self.size))
        second = np.zeros((3, 3, 3, 3, self.size))
        for orbit, columns in zip(self._orbits, self._columns, strict=True):
            tensors, r = orbit.tensors.reshape(len(orbit.members), 3, 3, -1), bonds[orbit.members]
            first[..., columns] = np.einsum("nh,nabk,nc->habck", homes[orbit.members], tensors, r)
            second[..., columns] = np.einsum("nabk,nc,nd->abcdk", tensors, r, r)
        rules = [first - first.swapaxes(2, 3), second - second.transpose(2, 3, 0, 1, 4)]
        return np.vstack([rule.reshape(-1, self.size) for rule in rules])

    def _sums(self, labels: np.ndarray) -> sparse.csr_array:
        """Rows that add up the tensors of the clusters with each label; −1 leaves one out."""
        width, entries = 3**self.order, [np.zeros((3, 0))]
        for orbit, columns in zip(self._orbits, self._columns, strict=True):
            own = labels[orbit.members]
            tensors = orbit.tensors[own >= 0]
            member, component, column = found = np.nonzero(np.abs(tensors) > 1e-14)
            rows = own[own >= 0][member] * width + component
            entries.append(np.array([tensors[found], rows, columns.start + column]))
        values, rows, places = np.hstack(entries)
        used, rows = np.unique(rows, return_inverse=True)
        return sparse.csr_array((values, (rows, places.astype(int))), (len(used), self.size))


def _pivoted_root(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, int]:
    """The upper Cholesky factor of a semidefinite matrix, the order of its rows, and its rank."""
    if matrix.diagonal().max(initial=0) < _DEPENDENT:
        return np.zeros(matrix.shape), np.arange(matrix.shape[0]), 0
    factor, pivots, rank, _ = linalg.lapack.dpstrf(matrix.toarray(), _DEPENDENT)
    return np.triu(factor), pivots - 1, rank
