"""The least-squares fit of force constants to forces, under symmetry and sum rules."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numba
import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.physics.phonons.dipole import dipole_supercell_constants
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants, Tensors
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.basis import Basis
from thermaflow.physics.tdep.dense import fold
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell

# NumPy and SciPy each bring a BLAS, whose idle threads spin against the other's on small matrices.
on_one_blas_thread = threadpool_limits.wrap(limits=1, user_api="blas")

MAX_GROUPS = 10
_MIRRORED = 1e-7  # Å
_NEAR = 0.75  # of the triplets' cutoff, which takes in about as many neighbours as quartets do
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

    def on(self, cell: Cell) -> "Fit":
        """The same constants, for the cell that the displacements were really measured from."""
        first, *others = (replace(each, cell=cell) for each in (self.constants, *self.replicates))
        return replace(self, constants=first, replicates=others)


class _Part(NamedTuple):
    """Equations for some of the bases, which are listed by their index."""

    bases: list[int]
    displacements: np.ndarray
    forces: np.ndarray
    heats: np.ndarray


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
        drifts: Sequence[tuple[Basis, int]] = (),
    ) -> None:
        """`orders` are the second, the third and maybe the fourth.

        `relaxed` adds the rotational rules, unless the dipole part has its share in them.
        Each of the `drifts` adds constants that go as a power of the heat; see `fit_along`.
        """
        self.supercell, self.orders, self.born = supercell, orders, born
        self.cutoffs = tuple(basis.cutoff for basis in orders)
        self._group, self._relaxed = group, relaxed and born is None
        # F₀ keeps a force on the ideal sites from leaking into the third order.
        self._bases = [
            Basis(supercell, group, 1, 0),
            *orders[:2],
            *(b for b, _ in drifts),
            *orders[2:],
        ]
        self._powers = [0, 0, 0, *(power for _, power in drifts), 0][: len(self._bases)]
        # Where each drift's clusters lie among those of its order.
        self._within = {
            index: [places[key] for key in basis.clusters.keys().tolist()]
            for index, (basis, _) in enumerate(drifts, 3)
            if basis.order > 1 and (places := orders[basis.order - 2].clusters.indices())
        }
        self._edges = np.cumsum([0, *(basis.size for basis in self._bases)])
        self._rules = [basis.constraints(self._relaxed) for basis in self._bases]
        self.parameters = int(self._edges[-1]) - sum(map(len, self._rules))
        self.dipoles = None  # (3 × atoms, 3 × atoms), eV/Å²
        if born is not None:
            blocks = dipole_supercell_constants(supercell.unit, born, supercell.cell)
            self.dipoles = blocks.transpose(0, 2, 1, 3).reshape(3 * len(blocks), -1)

    def harmonic(self) -> "ForceModel":
        """The same model without the higher orders."""
        orders = [self.orders[0], Basis(self.supercell, self._group, 3, 0)]
        return ForceModel(self.supercell, orders, self._group, self.born, self._relaxed)

    def drifting(self, degree: int) -> "ForceModel":
        """The same model, whose near constants follow the heat: the pairs' to this degree.

        The far ones, which are many and small, are shared, so a temperature more costs few forces.
        """
        if not degree:
            return self
        third, group = self.orders[1], self._group
        cutoff = self.orders[-1].cutoff if len(self.orders) > 2 else _NEAR * third.cutoff
        sizes = [(1, 0), (2, min(self.cutoffs[:2])), (3, min(cutoff, third.cutoff))]
        own, pairs, triplets = (
            Basis(self.supercell, group, n, r + SITE_TOLERANCE / 2) for n, r in sizes
        )
        drifts = [(basis, power) for basis in (own, pairs) for power in range(1, degree + 1)]
        drifts.append((triplets, 1))
        return ForceModel(self.supercell, self.orders, group, self.born, self._relaxed, drifts)

    def dense(self, pairs: Tensors) -> np.ndarray:
        """Over the supercell's atoms, with the dipole part: (3 × atoms, 3 × atoms)."""
        blocks = fold(self.supercell, pairs, np.arange(len(self.supercell.atoms)))
        matrix = blocks.transpose(0, 2, 1, 3).reshape(3 * len(blocks), -1)
        return matrix if self.dipoles is None else matrix + self.dipoles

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
        return self.fit_along(displacements, forces, np.zeros(len(forces)), np.zeros(1))[0]

    def fit_along(
        self, displacements: np.ndarray, forces: np.ndarray, heats: np.ndarray, wanted: np.ndarray
    ) -> list[Fit]:
        """One fit to configurations of several `heats`, and its constants at each `wanted` one."""
        threads = numba.get_num_threads() if self.parameters >= _THREADED_PARAMETERS else None
        with threadpool_limits(threads, user_api="blas") if threads else nullcontext():
            return self._fit(displacements, forces, heats, wanted)

    def _fit(
        self, displacements: np.ndarray, forces: np.ndarray, heats: np.ndarray, wanted: np.ndarray
    ) -> list[Fit]:
        scale = np.mean(forces**2) * forces[0].size
        if self.dipoles is not None:
            flat = displacements.reshape(len(forces), -1)
            forces = forces + (flat @ self.dipoles).reshape(forces.shape)
        samples = sample_labels(displacements)
        parts = self._parts(displacements, forces, heats, samples)
        size = self._edges[-1]
        gram, moments = np.zeros((size, size), order="F"), np.zeros(size)
        for part in parts:
            for felt, homes in self._homes(part.bases).items():
                if not felt:
                    continue
                block = np.zeros((len(felt), len(felt)), order="F")
                for _, design, target in self._equations(part, homes, len(felt)):
                    block = linalg.blas.dsyrk(1, design.T, 1, block, trans=1, overwrite_c=True)
                    moments[[*felt]] += design @ target
                gram.T[np.ix_(felt, felt)] += block.T
        solvers = []  # with a fourth order, one that leaves it out comes first
        if len(self.orders) > 2:
            lower = gram[: self._edges[-2], : self._edges[-2]].copy(order="F")
            solvers.append(_ConstrainedSolver(lower, self._rules[:-1]))
        solvers.append(_ConstrainedSolver(gram, self._rules))
        best = np.array([solver.solve(moments) for solver in solvers])

        count = samples[-1] + 1
        groups = min(count, MAX_GROUPS)
        # Neighbours go in one group, since the steps of a trajectory are correlated.
        membership = np.eye(groups)[samples * groups // count]
        stride = len(forces) // len(parts[0].forces)
        squares, pulls = np.zeros(len(forces) // stride), np.zeros((len(solvers), size, groups))
        for part in parts:
            for felt, homes in self._homes(part.bases).items():
                for owners, design, target in self._equations(part, homes, len(felt)):
                    misfits = target - best[:, [*felt]] @ design
                    squares += np.bincount(owners, misfits[-1] ** 2, len(squares))
                    shares = misfits[..., None] * membership[owners * stride]
                    pulls[:, [*felt]] += design @ shares
        # A fit follows its own noise, so the misfits understate it.
        spare = (1 - 1 / groups) * (1 - self.parameters / (count * forces[0].size))
        moves = np.stack([s.solve(pull).T for s, pull in zip(solvers, pulls, strict=True)], axis=1)
        steps = moves / np.sqrt(spare) if spare > 0 else []
        return [
            Fit(
                constants=self._constants(best, heat),
                cutoffs=self.cutoffs,
                parameters=self.parameters,
                residuals=np.repeat(np.sqrt(squares / scale), stride),
                replicates=[self._constants(best + step, heat) for step in steps],
            )
            for heat in wanted
        ]

    def _parts(
        self, displacements: np.ndarray, forces: np.ndarray, heats: np.ndarray, samples: np.ndarray
    ) -> list[_Part]:
        """± pairs split the fit in two: the odd forces hold the even orders, and conversely."""
        every = range(len(self._bases))
        is_paired = len(forces) == 2 * (samples[-1] + 1)
        if not is_paired or np.abs(displacements[::2] + displacements[1::2]).max() > _MIRRORED:
            return [_Part(list(every), displacements, forces, heats)]
        return [
            _Part(
                [index for index in every if (-1) ** (self._bases[index].order - 1) == sign],
                displacements[::2],
                (forces[::2] + sign * forces[1::2]) / 2,
                heats[::2],
            )
            for sign in (1, -1)
        ]

    def _homes(self, bases: list[int]) -> dict[tuple[int, ...], list[int]]:
        """In a large cell each atom feels few parameters, and equivalent atoms the same ones."""
        homes: dict[tuple[int, ...], list[int]] = {}
        for home in range(len(self.supercell.unit.numbers)):
            felt = np.concatenate([self._edges[i] + self._bases[i].acting_on(home) for i in bases])
            homes.setdefault(tuple(felt.tolist()), []).append(home)
        return homes

    def _equations(
        self, part: _Part, homes: list[int], parameters: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Chunks of equations: their configurations, design (parameters, equations) and forces."""
        supercell = self.supercell
        step = max(_CHUNK_VALUES // (3 * supercell.size * max(parameters, 1)), 1)
        for start in range(0, len(part.forces), step):
            chosen = np.arange(start, min(start + step, len(part.forces)))
            moves = np.ascontiguousarray(part.displacements[chosen].transpose(1, 2, 0))
            heats = np.tile(part.heats[chosen], 3 * supercell.size)
            for home in homes:
                design = [np.zeros((0, len(heats)))]
                for index in part.bases:
                    power, rows = self._powers[index], self._bases[index].design(home, moves)
                    design += [each * heats**power for each in rows] if power else rows
                copies = supercell.index(np.array(home), supercell.cell_shifts)
                target = part.forces[chosen][:, copies].T.ravel()
                yield np.tile(chosen, 3 * supercell.size), np.vstack(design), target

    def _constants(self, parameters: np.ndarray, heat: float) -> ForceConstants:
        """From those of each solver, (solvers, parameters)."""
        first, last = (np.split(parameters[k], self._edges[1:-1]) for k in (0, -1))
        orders: dict[int, Tensors] = {}
        for index, (basis, power) in enumerate(zip(self._bases, self._powers, strict=True)):
            if basis.order > 1:
                part = basis.tensors((first if basis.order == 2 else last)[index] * heat**power)
                if power:
                    orders[basis.order].blocks[self._within[index]] += part.blocks
                else:
                    orders[basis.order] = part
        return ForceConstants(self.supercell.unit, orders[2], orders[3], self.born, orders.get(4))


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
