"""The least-squares fit of force constants to forces, under symmetry and sum rules."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.physics.phonons.dipole import dipole_supercell_constants
from thermaflow.physics.phonons.force_constants import (
    BornCharges,
    Cell,
    Clusters,
    ForceConstants,
    Tensors,
)
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.basis import Basis
from thermaflow.physics.tdep.dense import fold
from thermaflow.physics.tdep.prior import Noise, Prior
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell

# NumPy and SciPy each bring a BLAS, whose idle threads spin against the other's on small matrices.
on_one_blas_thread = threadpool_limits.wrap(limits=1, user_api="blas")

MAX_GROUPS = 10
_MIRRORED = 1e-7  # Å
_NEAR = 0.75  # of the triplets' cutoff, which takes in about as many neighbours as quartets do
_THREADED_PARAMETERS = 1500  # from here on the matrices are not small
_MOST_USED = 0.5  # of the equations; a prior keeps the parameters from taking more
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
    has_prior: bool = False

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
        self.group, self._relaxed = group, relaxed and born is None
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
        orders = [self.orders[0], Basis(self.supercell, self.group, 3, 0)]
        return ForceModel(self.supercell, orders, self.group, self.born, self._relaxed)

    def drifting(self, degree: int) -> "ForceModel":
        """The same model, whose near constants follow the heat: the pairs' to this degree.

        The far ones, which are many and small, are shared, so a temperature more costs few forces.
        """
        if not degree:
            return self
        third, group = self.orders[1], self.group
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

    def allowed_pairs(self, blocks: np.ndarray) -> np.ndarray:
        """The nearest blocks that have the symmetry and obey the rules."""
        return self.orders[0].tensors(self.orders[0].parameters(blocks, self._rules[1])).blocks

    def stressed(self) -> "ForceModel":
        """The same model without the rules that only a relaxed crystal obeys."""
        if not self._relaxed:
            return self
        return ForceModel(self.supercell, self.orders, self.group, relaxed=False)

    def samples_needed(self, equations_per_parameter: float) -> int:
        """How many configurations, or ± pairs of them, give that many equations."""
        equations = 3 * len(self.supercell.atoms) - 3
        return int(np.ceil(equations_per_parameter * self.parameters / equations))

    def samples_with_prior(self, equations_per_parameter: float) -> int:
        """The same for ± pairs, each of which has equations for the odd and for the even orders."""
        free = [
            basis.size - len(rule) for basis, rule in zip(self._bases, self._rules, strict=True)
        ]
        most = np.bincount([basis.order % 2 for basis in self._bases], free).max()
        return int(np.ceil(equations_per_parameter * most / (3 * len(self.supercell.atoms) - 3)))

    def fit(self, displacements: np.ndarray, forces: np.ndarray, prior: Prior | None = None) -> Fit:
        """Fit to displacements (Å) and forces (eV/Å), each (configurations, atoms, 3).

        A `prior` needs ± pairs.
        """
        return self.fit_along(displacements, forces, np.zeros(len(forces)), np.zeros(1), prior)[0]

    def fit_along(
        self,
        displacements: np.ndarray,
        forces: np.ndarray,
        heats: np.ndarray,
        wanted: np.ndarray,
        prior: Prior | None = None,
        covariances: Sequence[np.ndarray] = (),
    ) -> list[Fit]:
        """One fit to configurations of several `heats`, and its constants at each `wanted` one.

        Given the `covariances` of those ensembles, ½X⟨uu⟩ is added to the pairs that were fitted
        beside X. That has the same mean as leaving X out, but X's forces are then no noise.
        """
        noise = (
            Noise.of(self.supercell, self.group, self.dense(prior.pairs), displacements, forces)
            if prior
            else None
        )
        scale = np.mean(forces**2) * forces[0].size
        if self.dipoles is not None:
            flat = displacements.reshape(len(forces), -1)
            forces = forces + (flat @ self.dipoles).reshape(forces.shape)
        samples = sample_labels(displacements)
        parts = self._parts(displacements, forces, heats, samples)
        count = samples[-1] + 1
        groups = min(count, MAX_GROUPS)
        # Neighbours go in one group, since the steps of a trajectory are correlated.
        stride = len(forces) // len(parts[0].forces)
        membership = np.eye(groups)[samples * groups // count][::stride]
        # The first solution leaves out the fourth order.
        best, moves = np.zeros((2, self._edges[-1])), np.zeros((groups, 2, self._edges[-1]))
        squares = np.zeros(len(membership))
        threads = numba.get_num_threads() if self.parameters >= _THREADED_PARAMETERS else None
        with threadpool_limits(threads, user_api="blas") if threads else nullcontext():
            for part in parts:
                own = np.concatenate([np.arange(*self._edges[i : i + 2]) for i in part.bases])
                best[:, own], moves[..., own], left = self._solve(part, membership, prior, noise)
                squares += left
        # A fit follows its own noise, so the misfits understate it.
        used = self.parameters / (count * forces[0].size)
        spare = (1 - 1 / groups) * (1 - (min(used, _MOST_USED) if prior else used))
        steps = moves / np.sqrt(spare) if spare > 0 else moves[:0]
        correlations: list[np.ndarray | None] = [None] * len(wanted)
        if covariances and len(self.orders) > 2:
            quartets = self.orders[2].clusters
            correlations = [self.supercell.correlations(quartets, each) for each in covariances]
        return [
            Fit(
                constants=self._constants(best, heat, moving),
                cutoffs=self.cutoffs,
                parameters=self.parameters,
                residuals=np.repeat(np.sqrt(squares / scale), stride),
                replicates=[self._constants(best + step, heat, moving) for step in steps],
                has_prior=prior is not None,
            )
            for heat, moving in zip(wanted, correlations, strict=True)
        ]

    def _solve(
        self, part: _Part, membership: np.ndarray, prior: Prior | None, noise: Noise | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its parameters without and with the fourth order, each group's pull on them, and each
        configuration's squared misfit."""
        bases, rules = [self._bases[i] for i in part.bases], [self._rules[i] for i in part.bases]
        edges, homes = np.cumsum([0, *(basis.size for basis in bases)]), self._homes(part.bases)
        weights = np.ones(len(self.supercell.unit.numbers))
        if noise is not None:
            weights /= noise.odd if bases[0].order == 2 else noise.even
        gram, moments = np.zeros((edges[-1], edges[-1]), order="F"), np.zeros(edges[-1])
        for felt, alike in homes:
            block, weight = np.zeros((len(felt), len(felt)), order="F"), weights[alike].mean()
            for _, design, target in self._equations(part, alike, len(felt)) if len(felt) else ():
                block = linalg.blas.dsyrk(weight, design.T, 1, block, trans=1, overwrite_c=True)
                moments[felt] += weight * design @ target
            gram.T[np.ix_(felt, felt)] += block.T
        if prior is not None and noise is not None:
            for index, basis, start in zip(part.bases, bases, edges, strict=False):
                if basis.order > 1 and basis.size:
                    own = start + np.arange(basis.size)
                    precisions = 1 / prior.variances(basis, noise, gram[own, own])
                    gram[own, own] += precisions
                    if basis.order == 2 and not self._powers[index]:
                        moments[own] += precisions * basis.parameters(prior.pairs.blocks)
        solver = _ConstrainedSolver(gram, rules)
        orders = [len(bases) - (bases[-1].order == 4), len(bases)]
        best = np.array([solver.solve(moments, each) for each in orders])
        squares, pulls = np.zeros(len(membership)), np.zeros((2, edges[-1], membership.shape[1]))
        for felt, alike in homes:
            for owners, design, target in self._equations(part, alike, len(felt)):
                misfits = target - best[:, felt] @ design
                squares += np.bincount(owners, misfits[-1] ** 2, len(squares))
                shares = misfits[..., None] * membership[owners]
                pulls[:, felt] += weights[alike].mean() * design @ shares
        pulls -= pulls.mean(axis=2, keepdims=True)  # which is the prior's
        moves = [solver.solve(pull, each).T for pull, each in zip(pulls, orders, strict=True)]
        return best, np.stack(moves, axis=1), squares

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

    def _homes(self, bases: list[int]) -> list[tuple[np.ndarray, list[int]]]:
        """In a large cell each atom feels few parameters, and equivalent atoms the same ones."""
        homes: dict[bytes, tuple[np.ndarray, list[int]]] = {}
        starts = np.cumsum([0, *(self._bases[i].size for i in bases[:-1])])
        for home in range(len(self.supercell.unit.numbers)):
            felt = np.concatenate(
                [at + self._bases[i].acting_on(home) for at, i in zip(starts, bases, strict=True)]
            )
            homes.setdefault(felt.tobytes(), (felt, []))[1].append(home)
        return list(homes.values())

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

    def _constants(
        self, parameters: np.ndarray, heat: float, correlations: np.ndarray | None
    ) -> ForceConstants:
        """From those without and with the fourth order, (2, parameters)."""
        first, last = (np.split(parameters[k], self._edges[1:-1]) for k in (0, -1))
        first = first if correlations is None else last
        orders: dict[int, Tensors] = {}
        for index, (basis, power) in enumerate(zip(self._bases, self._powers, strict=True)):
            if basis.order > 1:
                part = basis.tensors((first if basis.order == 2 else last)[index] * heat**power)
                if power:
                    orders[basis.order].blocks[self._within[index]] += part.blocks
                else:
                    orders[basis.order] = part
        if correlations is not None:
            mean = np.zeros_like(orders[2].blocks)
            parts = np.einsum("nabcd,nab->ncd", orders[4].blocks, correlations) / 2
            np.add.at(mean, self._last_pairs[self._last_pairs >= 0], parts[self._last_pairs >= 0])
            orders[2].blocks[:] += self.allowed_pairs(mean)
        return ForceConstants(self.supercell.unit, orders[2], orders[3], self.born, orders.get(4))

    @cached_property
    def _last_pairs(self) -> np.ndarray:
        """Where each quartet's last two atoms lie among the pairs; −1 if nowhere."""
        quartets, places = self.orders[2].clusters, self.orders[0].clusters.indices()
        keys = Clusters(quartets.atoms[:, 2:], quartets.shifts[:, 2:]).keys().tolist()
        return np.array([places.get(key, -1) for key in keys], int)


def sample_labels(displacements: np.ndarray) -> np.ndarray:
    """Number the independent samples: a configuration and its mirror image right after are one."""
    sums = np.abs(displacements[1:] + displacements[:-1]).max(axis=(1, 2), initial=0)
    mirrored = sums < 1e-3 * np.abs(displacements).max()
    return np.concatenate([[0], np.cumsum(~mirrored)])


class _ConstrainedSolver:
    """Solves G x = b among the x that are perpendicular to some orthonormal rows."""

    def __init__(self, gram: np.ndarray, rules: list[np.ndarray]) -> None:
        """`rules` has each order's rows. The upper triangle of `gram` is read and overwritten."""
        self._sizes = np.cumsum([[0, 0], *(rule.shape for rule in rules)], axis=0)
        typical = np.zeros(len(gram))
        for rule, (start, end) in zip(rules, pairwise(self._sizes[:, 1]), strict=True):
            if end > start:
                # A penalty on the forbidden directions leaves the answer alone and makes G
                # invertible.
                typical[start:end] = gram.diagonal()[start:end].mean()
                gram[start:end, start:end] += typical[start] * (rule.T @ rule)
        self._factor, failed = linalg.lapack.dpotrf(gram, overwrite_a=True)
        if failed or (self._factor.diagonal() ** 2 < 1e-9 * typical).any():
            raise TooFewConfigurationsError(
                "the displacements do not determine every force constant within the cutoffs"
            )
        self._rows = self._divided(linalg.block_diag(*rules).T, "T")
        self._roots: dict[int, tuple[np.ndarray, bool]] = {}

    def solve(self, right: np.ndarray, orders: int) -> np.ndarray:
        """With all but the first `orders` held at zero; G's factor begins with that of theirs."""
        count, size = self._sizes[orders]
        rows, halfway = self._rows[:size, :count], self._divided(right, "T")
        if orders not in self._roots:
            self._roots[orders] = linalg.cho_factor(rows.T @ rows, check_finite=False)
        halfway[size:] = 0
        halfway[:size] -= rows @ linalg.cho_solve(self._roots[orders], rows.T @ halfway[:size])
        return self._divided(halfway, "N")

    def _divided(self, right: np.ndarray, turn: str) -> np.ndarray:
        return linalg.solve_triangular(self._factor, right, turn, check_finite=False)
