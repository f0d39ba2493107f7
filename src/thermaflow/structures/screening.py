"""Rank candidate crystals with short, loose relaxations, dropping the hopeless ones early."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from ase import Atoms

from thermaflow.errors import CalculationError, UnconvergedError
from thermaflow.physics.relaxation import Convergence, relax_together
from thermaflow.physics.symmetry import standard_primitive
from thermaflow.physics.vacuum import is_bulk
from thermaflow.records import Evaluate, Evaluation
from thermaflow.units import EV_PER_A3_TO_GPA


class Round(NamedTuple):
    steps: int
    window: float  # eV per atom above the lowest; candidates beyond it stop here
    survivors: int


ROUNDS = (Round(6, 0.35, 24), Round(20, 0.08, 8), Round(60, 0.02, 3))
LOOSE_FORCE, LOOSE_STRESS = 0.01, 0.03  # eV/Å, GPa
TIE = 1e-3  # eV per atom
# GPa. PBE has no dispersion, and so favours open crystals about as a lack of this pressure would.
DISPERSION_PRESSURE = 0.3
# Of the candidates' median volume. A potential has deep false minima in cells this dense.
COLLAPSED = 0.5


class Screened(NamedTuple):
    name: str
    atoms: Atoms
    energy: float  # eV per atom

    @property
    def volume(self) -> float:
        return self.atoms.get_volume() / len(self.atoms)

    @property
    def rank(self) -> float:
        """The energy, with near ties going to the denser crystal, and then to the smaller cell."""
        work = DISPERSION_PRESSURE / EV_PER_A3_TO_GPA * self.volume
        return self.energy + work + TIE * (1 - 1 / len(self.atoms))


def screen(
    candidates: Mapping[str, Atoms],
    evaluate: Evaluate,
    symmetry_tolerance: float,
    known: Container[str] = (),
) -> tuple[list[Screened], dict[str, float | None]]:
    """The finalists, lowest first, and the last energy of every candidate (None if it broke).

    Those named in `known` are real crystals, which may be far denser than their rivals. One
    that drifts apart is passed on as it was given, since another engine may hold it together.
    """
    energies: dict[str, float | None] = {}
    running = list(candidates.items())
    smallest = None
    for steps, window, survivors in ROUNDS:
        ranked = []
        for name, atoms in running:
            try:
                start = standard_primitive(atoms, symmetry_tolerance)
                found = _lowest_within(steps, start, evaluate)
            except CalculationError:
                energies[name] = None
                continue
            holds = is_bulk(found.atoms)  # layers that hardly bind can drift apart
            if not (holds or name in known):
                energies[name] = None
                continue
            energies[name] = energy = found.energy / len(found.atoms)
            ranked.append(Screened(name, found.atoms if holds else candidates[name], energy))
        if ranked:
            smallest = smallest or COLLAPSED * median(each.volume for each in ranked)
            collapsed = [e.name for e in ranked if e.volume < smallest and e.name not in known]
            energies |= dict.fromkeys(collapsed)
            ranked = [each for each in ranked if each.name not in collapsed]
        ranked = _distinct(sorted(ranked, key=lambda each: each.rank))
        ranked = [each for each in ranked[:survivors] if each.energy <= ranked[0].energy + window]
        running = [(each.name, each.atoms) for each in ranked]
    return ranked, energies


def _distinct(ranked: Sequence[Screened]) -> list[Screened]:
    """Many candidates relax to the same crystal, and one of them is enough."""
    kept: list[Screened] = []
    for each in ranked:
        if not any(
            len(each.atoms) == len(other.atoms)
            and abs(each.energy - other.energy) < TIE / 10
            and abs(each.volume / other.volume - 1) < 0.003
            for other in kept
        ):
            kept.append(each)
    return kept


def _lowest_within(steps: int, atoms: Atoms, evaluate: Evaluate) -> Evaluation:
    seen: list[Evaluation] = []

    def watched(cells: Sequence[Atoms]) -> list[Evaluation]:
        seen.extend(evaluate(cells))
        return seen[-1:]

    with suppress(UnconvergedError):
        relax_together([atoms], watched, "cell", Convergence(LOOSE_FORCE, LOOSE_STRESS, steps))
    return min(seen, key=lambda each: each.energy)
