"""What the solver asks of every kind of scattering."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from thermaflow.physics.phonons.force_constants import ForceConstants
from thermaflow.physics.phonons.solver.deltas import Widths, choose_widths
from thermaflow.physics.phonons.solver.modes import Modes
from thermaflow.physics.phonons.solver.settings import SolverSettings
from thermaflow.physics.phonons.solver.tables import phonon_table

# Keeps products of √(n(n+1)) within float32. Modes this cold carry no heat.
COLDEST = 1e-12


@dataclass(frozen=True)
class Gas:
    """The phonons of one mesh, and all that a term may need to scatter them."""

    constants: ForceConstants  # in the primitive cell
    modes: Modes
    variances: np.ndarray  # (atoms,), of the masses
    settings: SolverSettings
    memory: float  # bytes for keeping processes

    @cached_property
    def temperatures(self) -> np.ndarray:
        return np.array(self.settings.temperatures)

    @cached_property
    def widths(self) -> Widths:
        return choose_widths(self.modes, self.settings.smearing, self.settings.convention == "tdep")

    @cached_property
    def table(self) -> np.ndarray:
        return phonon_table(self.modes, self.widths)

    @cached_property
    def spreads(self) -> np.ndarray:
        """h = √(n(n+1)), (stars, bands, temperatures)."""
        energies = self.modes.reduced_energies(self.temperatures)
        return np.maximum(0.5 / np.sinh(energies / 2), COLDEST)


class Term:
    """One part of the collision operator Ω. Rates are in 1/ps, (stars, bands, temperatures or 1).

    A term that is exact and only relaxes modes sets `rates`. One that moves heat between modes
    adds `mixes`, `balanced` and `apply`, and one that is sampled the rest.
    """

    name: ClassVar[str]
    mixes: ClassVar[bool] = False  # whether it has elements off the diagonal
    finest: ClassVar[float] = 0.0  # the least tolerance, if its sample can never be complete
    rates: np.ndarray  # 1/τ
    plan: Any = None  # given to a new term, it fixes that one's sample to be the same
    cost = 0.0  # of the sample so far, in about nanoseconds; zero if it has no sampling error

    def __init__(self, gas: Gas, plan: Any = None) -> None:
        raise NotImplementedError

    @staticmethod
    def applies(gas: Gas) -> bool:
        return True

    @property
    def balanced(self) -> np.ndarray:
        """The diagonal with which Ω is positive. It is 1/τ where energy is conserved exactly."""
        return self.rates

    def apply(self, departure: np.ndarray) -> np.ndarray:
        """Ωf with that diagonal, for f of shape (stars, bands, temperatures, 3)."""
        raise NotImplementedError

    def noise(self, departure: np.ndarray, lifetimes: np.ndarray, coupled: bool) -> np.ndarray:
        """The variance and the bias that sampling gives Σ f·Ωf, (2, strata, temperatures).

        The variance is the first-order effect of the noise in Ω. The bias is the second-order one:
        conductivity goes as 1/Ω, so noise in a mode's rate raises it on average. Unless `coupled`,
        Ω is only its diagonal.
        """
        raise NotImplementedError

    def refine(self, loads: np.ndarray, target: float) -> None:
        """Draw more, until the strata's `loads`, which go as variances, sum to `target`."""
        raise NotImplementedError

    def redouble(self) -> bool:
        """Draw more, if that could find a process for a mode that has none yet."""
        return False
