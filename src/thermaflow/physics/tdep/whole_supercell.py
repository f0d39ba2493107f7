"""The least-squares fit that phono3py makes with symfc: every cluster that a supercell holds."""

from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.dense import SupercellConstants
from thermaflow.physics.tdep.fit import TooFewConfigurationsError, sample_labels
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell

_UNDETERMINED = "the displacements do not determine the force constants"


class WholeSupercell:
    """Fits one force set. A cutoff, in Å, applies to each side's nearest periodic image."""

    def __init__(self, force_set: ForceSet, symmetry: Symmetry | None = None) -> None:
        """Give the supercell's `symmetry` if magnetic order leaves it less than its sites have."""
        self.force_set = force_set
        self._sites = Supercell(force_set.cell, force_set.supercell)
        self._given_symmetry = symmetry
        samples = int(sample_labels(force_set.displacements)[-1]) + 1
        self.equations = samples * (force_set.forces[0].size - 3)  # independent ones

    @cached_property
    def _symmetry(self) -> Symmetry:
        return self._given_symmetry or Symmetry.of(self.force_set.supercell)

    @cached_property
    def _distances(self) -> np.ndarray:
        return np.linalg.norm(self._sites.separations(), axis=2)

    def parameters(self, cutoff: float | None = None) -> float:
        """About how many free third-order constants there are."""
        triplets = len(self._sites.atoms) ** 3
        if cutoff is not None:
            near = self._distances < cutoff
            triplets = self._sites.size * sum(near[r][:, r].sum() for r in near[self._sites.homes])
        return triplets * 3**3 / (6 * len(self._symmetry))

    def cutoff_within(self, parameters: float) -> float:
        """The longest cutoff of triplets that leaves about that many, or else the shortest."""
        lengths = np.unique(self._distances[self._sites.homes])
        ends = lengths[np.diff(lengths, append=np.inf) > SITE_TOLERANCE][1:] + SITE_TOLERANCE / 2
        return float(ends[max(bisect_right(ends.tolist(), parameters, key=self.parameters) - 1, 0)])

    def fit(self, cutoffs: dict[int, float | None]) -> SupercellConstants:
        """`cutoffs` has an entry for each order to fit: the second, or the second and third."""
        from symfc import Symfc
        from symfc.utils.utils import SymfcAtoms

        cell, orders = self.force_set.supercell, sorted(cutoffs)
        group = self._symmetry
        solver = Symfc(
            SymfcAtoms(numbers=cell.numbers, scaled_positions=cell.positions, cell=cell.lattice),
            spacegroup_operations={"rotations": group.turns, "translations": group.translations},
            cutoff=dict(cutoffs),  # type: ignore[arg-type]
            symprec=group.tolerance,
        )
        solver.displacements, solver.forces = self.force_set.displacements, self.force_set.forces
        try:
            solver.compute_basis_set(orders=orders)
            if self.force_set.is_systematic:
                arrays = _solve_sparse({n: solver.basis_set[n] for n in orders}, self.force_set)
            else:
                arrays = solver.solve(orders=orders, is_compact_fc=True).force_constants
        except (AssertionError, RuntimeError, ValueError) as error:
            raise TooFewConfigurationsError(
                f"{_UNDETERMINED}; add configurations, use smaller cutoffs or, if the supercell is "
                "tiny, a larger one"
            ) from error
        return SupercellConstants(self._sites, np.asarray(solver.p2s_map), arrays[2], arrays.get(3))


def _solve_sparse(bases: dict[int, Any], force_set: ForceSet) -> dict[int, np.ndarray]:
    """symfc's answer. Its dense equations take minutes for a wurtzite, and are nearly all zeros."""
    designs = [_design(basis, order, force_set) for order, basis in bases.items()]
    # Orders of equal weight converge in a few dozen steps.
    scales = [np.sqrt(design.shape[1]) / np.linalg.norm(design.data) for design in designs]
    blocks = [basis.blocked_basis_set for basis in bases.values()]
    edges = np.cumsum([block.shape[1] for block in blocks])

    def expand(free: np.ndarray) -> list[np.ndarray]:
        parts = zip(scales, blocks, np.split(free, edges[:-1]), strict=True)
        return [scale * (block @ part) for scale, block, part in parts]

    def forces_of(free: np.ndarray) -> np.ndarray:
        return np.sum([d @ part for d, part in zip(designs, expand(free), strict=True)], axis=0)

    def pull_of(forces: np.ndarray) -> np.ndarray:
        parts = zip(scales, blocks, designs, strict=True)
        return np.concatenate([s * (block.T @ (design.T @ forces)) for s, block, design in parts])

    equations = LinearOperator((force_set.forces.size, edges[-1]), forces_of, pull_of, dtype=float)

    def solve(forces: np.ndarray, tolerance: float) -> np.ndarray:
        return lsqr(equations, forces, atol=tolerance, btol=tolerance, iter_lim=1000)[0]

    # LSQR answers even when the equations leave constants open, so try it on known ones.
    known = np.random.default_rng(0).normal(size=edges[-1])
    if np.abs(solve(forces_of(known), 1e-8) - known).max() > 1e-3:
        raise TooFewConfigurationsError(_UNDETERMINED)
    atoms = force_set.forces.shape[1]
    return {
        order: (basis.compact_compression_matrix @ part).reshape(
            -1, *(atoms,) * (order - 1), *(3,) * order
        )
        for (order, basis), part in zip(
            bases.items(), expand(solve(force_set.forces.ravel(), 1e-11)), strict=True
        )
    }


def _design(basis: Any, order: int, force_set: ForceSet) -> sparse.csr_array:
    """The forces of each symmetric tensor of `basis`, when at most two atoms move."""
    displacements = force_set.displacements
    count, atoms, _ = displacements.shape
    others = np.argsort(~force_set.moved, axis=1, kind="stable")[:, :2]
    steps = np.take_along_axis(displacements, others[..., None], axis=1)
    products = -steps
    if order == 3:
        others = (others[:, :, None] * atoms + others[:, None]).reshape(count, 4)
        products = -np.einsum("cai,cbj->cabij", steps, steps).reshape(count, 4, 9) / 2
    width = products.shape[2]
    clusters = basis.atomic_decompr_idx.reshape(atoms, -1)[:, others].transpose(1, 0, 2)
    # (configurations, atoms, direction of the force, cluster, directions of the displacements)
    columns = (3 * clusters[:, :, None, :, None] + np.arange(3)[:, None, None]) * width
    columns = columns + np.arange(width)
    values = np.broadcast_to(products[:, None, None], columns.shape)
    starts = np.arange(0, columns.size + 1, products[0].size)
    tensors = basis.compact_compression_matrix
    shape = (displacements.size, tensors.shape[0])
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape) @ tensors
