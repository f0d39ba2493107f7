"""Four-phonon scattering, after Feng and Ruan, Phys. Rev. B 93, 045202, over q + q₁ + q₂ + q₃ = G:

    1/τ = (πħ²/48N²) Σ |V|²/(ω ω₁ ω₂ ω₃) · h₁h₂h₃/h · Σ_± δ(ω ± ω₁ ± ω₂ ± ω₃),   h = √(n(n+1))

Where energy is conserved, h₁h₂h₃/h is the forward less the backward product of occupations. The
rates go on the diagonal of the collision operator.

Phonons 1 and 2 are drawn at random, and `processes` sums the rest. Stars are grouped in strata
that share their draws, and the strata that add most error to κ get most of them. The sixteen lanes
are independent estimates, whose scatter gives that error.
"""

from typing import NamedTuple

import numpy as np

from thermaflow.kernels.simd import WIDTH
from thermaflow.kernels.threads import in_threads
from thermaflow.physics.phonons.solver.deltas import NARROWEST, Shape
from thermaflow.physics.phonons.solver.terms.base import Gas, Term
from thermaflow.physics.phonons.solver.terms.four_phonon.couplings import arrange_couplings
from thermaflow.physics.phonons.solver.terms.four_phonon.processes import (
    Draws,
    Phonons,
    sum_processes,
)
from thermaflow.units import AMU, ANGSTROM, ELECTRON_VOLT, HBAR

# πħ²/48 for strengths in eV, Å, amu and THz and rates in 1/ps.
PREFACTOR = (
    np.pi / 48 * (HBAR * ELECTRON_VOLT / ANGSTROM**4 / AMU**2) ** 2 / (2e12 * np.pi) ** 5 * 1e-12
)
# Blocks of sixteen draws that each stratum starts with, at a tolerance of 1%.
OPENING_BLOCKS = 16
BLOCKS_AT_ONCE = 512  # summed in float32
# A sum over two meshes is smooth, and a narrower delta function would only add noise. So it is as
# wide as on a mesh of this many points times atoms, however fine the real one is.
WIDTH_OF_MESH = 2000
# This share of the draws ignores the occupations, so that cold modes too get some.
EVEN_SHARE = 0.1


class Plan(NamedTuple):
    edges: np.ndarray  # (strata + 1,), each one's first star
    blocks: np.ndarray  # (strata,)
    chances: np.ndarray  # (stars, bands), that a draw is this band of any point of the star


class FourPhonon(Term):
    name, finest = "four_phonon", 0.002

    def __init__(self, gas: Gas, plan: Plan | None = None) -> None:
        assert gas.constants.quartets is not None
        self._gas, mesh, (stars, bands, _) = gas, gas.modes.mesh, gas.spreads.shape
        self._couplings = couplings = arrange_couplings(gas.constants.quartets, bands // 3)
        spreads = np.ascontiguousarray(gas.spreads.reshape(stars, -1), dtype=np.float32)
        self._phonons = Phonons(gas.table, spreads, mesh.star, mesh.addresses, mesh.divisions)
        self._shape = _delta_shape(gas)
        # About the nanoseconds that one block takes, once and for each star.
        shared = 1500 + 40 * len(couplings.blocks)
        each = 500 + bands**3 + 25 * bands**2 + 6 * len(couplings.link_shifts)
        plan = plan or _opening_plan(gas, int(np.clip(2 * shared / each, 2, 64)))
        self._costs = shared + each * np.diff(plan.edges)
        self._members = np.argsort(mesh.star, kind="stable")
        self._starts = np.cumsum(mesh.weights) - mesh.weights
        self._streams = np.random.default_rng(gas.settings.seed).spawn(len(plan.blocks))
        self._sums = np.zeros((*gas.spreads.shape, WIDTH))
        self.plan = plan._replace(blocks=0 * plan.blocks)
        self._grow(plan.blocks)

    @staticmethod
    def applies(gas: Gas) -> bool:
        return gas.constants.quartets is not None

    def noise(self, departure: np.ndarray, lifetimes: np.ndarray, coupled: bool) -> np.ndarray:
        losses = np.sum(departure**2, axis=3) * self._gas.modes.mesh.weights[:, None, None]
        starts = self.plan.edges[:-1]
        changes = np.add.reduceat(np.einsum("qst,qstl->qtl", losses, self._misses), starts)
        bias = np.einsum("qst,qst->qt", losses * lifetimes, np.vecdot(self._misses, self._misses))
        return np.array([np.vecdot(changes, changes), np.add.reduceat(bias, starts)])

    def refine(self, loads: np.ndarray, target: float) -> None:
        unit_loads = loads * self.plan.blocks
        effort = np.sqrt(unit_loads * self._costs).sum() / target
        wanted = np.ceil(effort * np.sqrt(unit_loads / self._costs)).astype(int)
        self._grow(np.maximum(wanted, self.plan.blocks))

    def _grow(self, blocks: np.ndarray) -> None:
        gas, edges, added = self._gas, self.plan.edges, blocks - self.plan.blocks
        ladder = np.cumsum(self.plan.chances)

        def work(stratum: int) -> None:
            stars = slice(edges[stratum], edges[stratum + 1])
            inputs = (self._couplings, self._phonons, self._shape, gas.modes.mesh.leaders[stars])
            for start in range(0, added[stratum], BLOCKS_AT_ONCE):
                count = min(BLOCKS_AT_ONCE, added[stratum] - start)
                random = self._streams[stratum].random((count, 2, 2, WIDTH))
                self._sums[stars] += sum_processes(*inputs, self._draw(ladder, random))

        in_threads(work, np.argsort(-added * self._costs)[: np.count_nonzero(added)].tolist())
        self.plan, self.cost = self.plan._replace(blocks=blocks), float(blocks @ self._costs)
        scales = PREFACTOR / gas.spreads / np.repeat(blocks, np.diff(edges))[:, None, None]
        lanes = gas.modes.shared(self._sums * scales[..., None])
        self.rates = lanes.mean(axis=3)
        # Their squares add up to the variance of the mean.
        self._misses = (lanes - self.rates[..., None]) / np.sqrt(WIDTH * (WIDTH - 1))

    def _draw(self, ladder: np.ndarray, random: np.ndarray) -> Draws:
        mesh, chances = self._gas.modes.mesh, self.plan.chances
        modes = np.searchsorted(ladder, random[:, 0] * ladder[-1], side="right")
        stars, bands = np.divmod(modes, chances.shape[1])
        sizes = mesh.weights[stars]
        points = self._members[self._starts[stars] + (random[:, 1] * sizes).astype(int)]
        rarities = sizes / (mesh.size * chances[stars, bands])
        weights = (self._gas.spreads[stars, bands] * rarities[..., None]).prod(axis=1)
        return Draws(points, bands, np.ascontiguousarray(weights.mT, dtype=np.float32))


def _delta_shape(gas: Gas) -> Shape:
    if gas.settings.smearing is not None:
        return gas.widths.shape
    mesh, shape = gas.modes.mesh, gas.widths.shape
    coarsening = max(1, np.cbrt(mesh.size * len(gas.modes.masses) / WIDTH_OF_MESH))
    return shape._replace(floor=float(coarsening * shape.floor / NARROWEST))


def _opening_plan(gas: Gas, most_stars: int) -> Plan:
    """Strata near Γ are small, since the heat that a star carries changes fast there."""
    modes, edges = gas.modes, [0]
    while edges[-1] < len(modes.sets):
        edges.append(min(edges[-1] + min(1 + edges[-1] // 2, most_stars), len(modes.sets)))
    tolerance = max(gas.settings.tolerance, FourPhonon.finest)
    blocks = np.full(len(edges) - 1, int(np.ceil(OPENING_BLOCKS * 0.01 / tolerance)))
    # A phonon scatters others as the strain that it makes, whose square goes as νh, or √C.
    weights = (modes.alive * modes.mesh.weights[:, None])[..., None]
    strains = weights * np.sqrt(modes.heat_capacities(gas.temperatures))
    thermal = (strains / strains.sum(axis=(0, 1))).mean(axis=2)
    chances = (1 - EVEN_SHARE) * thermal + EVEN_SHARE * weights[..., 0] / weights.sum()
    return Plan(np.array(edges), blocks, chances)
