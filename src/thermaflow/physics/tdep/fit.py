"""The least-squares fit of force constants to forces, under symmetry and sum rules."""

from collections.abc import Iterator
from dataclasses import dataclass

import numba
import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.physics.phonons.dipole import dipole_supercell_constants
from thermaflow.physics.phonons.force_constants import BornCharges, ForceConstants
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.basis import Basis
from thermaflow.physics.tdep.supercell import Supercell

# NumPy and SciPy each bring a BLAS, whose idle threads spin against the other's on small matrices.
on_one_blas_thread = threadpool_limits.wrap(limits=1, user_api="blas")

MAX_GROUPS = 10
_THREADED_PARAMETERS = 1500  # from here on the matrices are not small
_CHUNK_VALUES = 4_000_000  # of the design matrix, held at one time


class TooFewConfigurationsError(InputError):
    """The forces do not determine the constants."""


@dataclass(frozen=True)
class Fit:
    """Fitted constants, and what is needed to judge them."""

    constants: ForceConstants
    cutoffs: tuple[float, ...]  # Å, the longest side of a pair, a triplet and any quartet
    parameters: int  # free ones
    residuals: np.ndarray  # (configurations,), RMS misfit over the RMS of all forces
    # Each is moved by the pull of one group of configurations. The squares of the changes that
    # they make in any smooth result add up to its variance.
    replicates: list[ForceConstants]

    @property
    def residual(self) -> float:
        return float(np.sqrt(np.mean(self.residuals**2)))


class ForceModel:
    """F = F₀ − Φu − ½Ψuu − ⅙Xuuu on one supercell. Build it once and fit it many times.

    The pairs that it gives are always TDEP's effective ones, which are fitted without X and so
    hold its thermal mean, ½X⟨uu⟩. X itself comes from a fit of all the orders together.
    """

    def __init__(
        self,
        supercell: Supercell,
        orders: list[Basis],
        group: Symmetry,
        born: BornCharges | None = None,
        relaxed: bool = True,
    ) -> None:
        """`orders` are the second, the third and maybe the fourth.

        `relaxed` adds the rotational rules, unless the dipole part has its share in them.
        """
        self.supercell, self.orders, self.born = supercell, orders, born
        self.cutoffs = tuple(basis.cutoff for basis in orders)
        self._group, self._relaxed = group, relaxed and born is None
        # F₀ keeps a force on the ideal sites from leaking into the third order.
        self._bases = [Basis(supercell, group, 1, 0), *orders]
        self._edges = np.cumsum([0, *(basis.size for basis in self._bases)])
        self._rules = [basis.constraints(self._relaxed) for basis in self._bases]
        self.parameters = int(self._edges[-1]) - sum(map(len, self._rules))
        # In a large cell each atom feels few of the parameters, and equivalent atoms the same ones.
        self._homes: dict[tuple[int, ...], list[int]] = {}
        for home in range(len(supercell.unit.numbers)):
            parts = zip(self._edges, self._bases, strict=False)
            felt = np.concatenate([start + basis.acting_on(home) for start, basis in parts])
            self._homes.setdefault(tuple(felt.tolist()), []).append(home)
        self.dipoles = None  # (3 × atoms, 3 × atoms), eV/Å²
        if born is not None:
            blocks = dipole_supercell_constants(supercell.unit, born, supercell.cell)
            self.dipoles = blocks.transpose(0, 2, 1, 3).reshape(3 * len(blocks), -1)

    def harmonic(self) -> "ForceModel":
        """The same model without the higher orders."""
        orders = [self.orders[0], Basis(self.supercell, self._group, 3, 0)]
        return ForceModel(self.supercell, orders, self._group, self.born, self._relaxed)

    def stressed(self) -> "ForceModel":
        """The same model without the rules that only a relaxed crystal obeys."""
        if not self._relaxed:
            return self
        return ForceModel(self.supercell, self.orders, self._group, relaxed=False)

    def samples_needed(self, equations_per_parameter: float) -> int:
        """How many configurations, or ± pairs of them, give that many equations."""
        equations = 3 * len(self.supercell.atoms) - 3
        return int(np.ceil(equations_per_parameter * self.parameters / equations))

    def fit(self, displacements: np.ndarray, forces: np.ndarray) -> Fit:
        """Fit to displacements (Å) and forces (eV/Å), each (configurations, atoms, 3)."""
        if self.parameters < _THREADED_PARAMETERS:
            return self._fit(displacements, forces)
        with threadpool_limits(numba.get_num_threads(), user_api="blas"):
            return self._fit(displacements, forces)

    def _fit(self, displacements: np.ndarray, forces: np.ndarray) -> Fit:
        scale = np.mean(forces**2) * forces[0].size
        if self.dipoles is not None:
            flat = displacements.reshape(len(forces), -1)
            forces = forces + (flat @ self.dipoles).reshape(forces.shape)
        size = self._edges[-1]
        gram, moments = np.zeros((size, size), order="F"), np.zeros(size)
        for felt, homes in self._homes.items():
            part = np.zeros((len(felt), len(felt)), order="F")
            for _, design, target in self._equations(homes, len(felt), displacements, forces):
                part = linalg.blas.dsyrk(1, design.T, 1, part, trans=1, overwrite_c=True)
                moments[[*felt]] += design @ target
            gram.T[np.ix_(felt, felt)] += part.T
        solvers = []  # with a fourth order, one that leaves it out comes first
        if len(self._bases) > 3:
            lower = gram[: self._edges[3], : self._edges[3]].copy(order="F")
            solvers.append(_ConstrainedSolver(lower, self._rules[:3]))
        solvers.append(_ConstrainedSolver(gram, self._rules))
        best = np.array([solver.solve(moments) for solver in solvers])

        samples = sample_labels(displacements)
        count = samples[-1] + 1
        groups = min(count, MAX_GROUPS)
        # Neighbours go in one group, since the steps of a trajectory are correlated.
        membership = np.eye(groups)[samples * groups // count]
        squares, pulls = np.zeros(len(forces)), np.zeros((len(solvers), size, groups))
        for felt, homes in self._homes.items():
            for owners, design, target in self._equations(homes, len(felt), displacements, forces):
                misfits = target - best[:, [*felt]] @ design
                squares += np.bincount(owners, misfits[-1] ** 2, len(forces))
                pulls[:, [*felt]] += design @ (misfits[..., None] * membership[owners])
        # A fit follows its own noise, so the misfits understate it.
        spare = (1 - 1 / groups) * (1 - self.parameters / (count * forces[0].size))
        moves = np.stack([s.solve(pull).T for s, pull in zip(solvers, pulls, strict=True)], axis=1)
        steps = moves / np.sqrt(spare) if spare > 0 else []
        return Fit(
            constants=self._constants(best),
            cutoffs=self.cutoffs,
            parameters=self.parameters,
            residuals=np.sqrt(squares / scale),
            replicates=[self._constants(best + step) for step in steps],
        )

    def _equations(
        self, homes: list[int], parameters: int, displacements: np.ndarray, forces: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Chunks of equations: their configurations, design (parameters, equations) and forces."""
        supercell = self.supercell
        step = max(_CHUNK_VALUES // (3 * supercell.size * parameters), 1)
        for start in range(0, len(forces), step):
            chosen = np.arange(start, min(start + step, len(forces)))
            moves = np.ascontiguousarray(displacements[chosen].transpose(1, 2, 0))
            for home in homes:
                design = np.vstack([row for b in self._bases for row in b.design(home, moves)])
                copies = supercell.index(np.array(home), supercell.cell_shifts)
                target = forces[chosen][:, copies].T.ravel()
                yield np.tile(chosen, 3 * supercell.size), design, target

    def _constants(self, parameters: np.ndarray) -> ForceConstants:
        """From those of each solver, (solvers, parameters)."""
        first, last = (np.split(parameters[k], self._edges[1:-1]) for k in (0, -1))
        pairs, triplets, *quartets = map(Basis.tensors, self.orders, [first[1], *last[2:]])
        return ForceConstants(self.supercell.unit, pairs, triplets, self.born, *quartets)


def sample_labels(displacements: np.ndarray) -> np.ndarray:
    """Number the independent samples: a configuration and its mirror image right after are one."""
    sums = np.abs(displacements[1:] + displacements[:-1]).max(axis=(1, 2), initial=0)
    mirrored = sums < 1e-3 * np.abs(displacements).max()
    return np.concatenate([[0], np.cumsum(~mirrored)])


class _ConstrainedSolver:
    """Solves G x = b among the x that are perpendicular to some orthonormal rows."""

    def __init__(self, gram: np.ndarray, rules: list[np.ndarray]) -> None:
        """`rules` has each order's rows. The upper triangle of `gram` is read and overwritten."""
        rows, edges = linalg.block_diag(*rules), np.cumsum([rule.shape[1] for rule in rules])
        # A penalty on the forbidden directions leaves the answer alone and makes G invertible.
        orders = [part for part in np.split(gram.diagonal(), edges) if len(part)]
        typical = np.concatenate([np.full(len(part), part.mean()) for part in orders])
        if len(rows):
            penalty = (rows * np.sqrt(typical)).T
            gram = linalg.blas.dsyrk(1, penalty, 1, gram, overwrite_c=True)
        self._factor, failed = linalg.lapack.dpotrf(gram, overwrite_a=True)
        if failed or (self._factor.diagonal() ** 2 < 1e-9 * typical).any():
            raise TooFewConfigurationsError(
                "the displacements do not determine every force constant within the cutoffs"
            )
        self._rows = rows
        self._responses = self._free(rows.T)
        self._coupling = rows @ self._responses

    def solve(self, right: np.ndarray) -> np.ndarray:
        """Any parameters that `right` has beyond those of G are zero."""
        size, answer = len(self._factor), np.zeros_like(right)
        free = self._free(right[:size])
        answer[:size] = free - self._responses @ np.linalg.solve(self._coupling, self._rows @ free)
        return answer

    def _free(self, right: np.ndarray) -> np.ndarray:
        return linalg.cho_solve((self._factor, False), right, check_finite=False)
