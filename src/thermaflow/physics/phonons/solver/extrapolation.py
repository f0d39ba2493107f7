"""From a mesh to an endless one.

κ converges as 1/divisions, since a mesh lacks the long waves in the box around Γ and their
lifetimes grow as 1/q². A solution on about half the divisions gives the slope of that line, and
one on about a third shows how straight it is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from thermaflow.errors import UnconvergedError
from thermaflow.physics.phonons.solver.settings import SolverSettings
from thermaflow.physics.phonons.solver.solution import Solution

# Both lines may agree by chance, so this share of the step always counts as error.
LEAST_DOUBT = 0.35
# Of κ. A longer step means that the coarse mesh says nothing about the fine one.
LONGEST_STEP = 0.5

Solver = Callable[[np.ndarray, SolverSettings], Solution]


@dataclass(frozen=True)
class Step:
    """What the straight line through two meshes adds to the finer, in W/(m K) by temperature."""

    tensor: np.ndarray
    single_mode: np.ndarray
    sampling_error: np.ndarray  # of the finer solution with the step added
    usable: np.ndarray
    coherent: np.ndarray  # the size of that term's step, which is not added but counts as error

    @property
    def kappa(self) -> np.ndarray:
        return self.tensor.trace(0, 1, 2) / 3

    def towards(self, tensor: np.ndarray, fine: Solution, share: float) -> "Step":
        """With a `share` of it replaced by a `tensor` that was found without a second mesh."""
        size = tensor.trace(0, 1, 2) / 3
        error = fine.sampling_error * (1 + np.abs(size) / fine.kappa)
        return replace(
            self,
            tensor=self.tensor + share * (tensor - self.tensor),
            single_mode=self.single_mode + share * (size - self.single_mode),
            sampling_error=self.sampling_error + share * (error - self.sampling_error),
        )


def no_step(fine: Solution) -> Step:
    whole = fine.coherent.trace(0, 1, 2) / 3
    return Step(0 * fine.tensor, 0 * fine.kappa, fine.sampling_error, fine.kappa < 0, whole)


def step_from(
    fine: Solution, divisions: np.ndarray, coarsening: int, settings: SolverSettings, solve: Solver
) -> Step:
    """The step is zero at temperatures where it is not usable."""
    coarse = divisions // coarsening | 1
    nothing = no_step(fine)
    if coarse.max() < 3:
        return nothing
    ratio = float(np.mean((divisions / coarse)[divisions > 1]))
    try:
        other = solve(
            coarse, replace(settings, smearing=settings.smearing and settings.smearing * ratio)
        )
    except UnconvergedError:
        return nothing
    tensor = (fine.tensor - other.tensor) / (ratio - 1)
    usable = np.abs(tensor.trace(0, 1, 2)) / 3 < LONGEST_STEP * fine.kappa
    usable &= np.linalg.eigvalsh(fine.tensor + tensor)[:, 0] > -1e-6 * fine.kappa
    error = np.hypot(ratio * fine.sampling_error, other.sampling_error) / (ratio - 1)
    return Step(
        usable[:, None, None] * tensor,
        usable * (fine.single_mode - other.single_mode) / (ratio - 1),
        np.where(usable, error, fine.sampling_error),
        usable,
        np.abs(nothing.coherent - other.coherent.trace(0, 1, 2) / 3) / (ratio - 1),
    )


def step_error(fine: Solution, half: Step, third: Step) -> np.ndarray:
    """The 95% half-width of κ once `half` is added; all the particles' if that is not usable."""
    step = np.abs(half.kappa)
    # A long step is the sign of lifetimes that grow faster than 1/q², which it falls short of.
    doubt = step * (LEAST_DOUBT + step / np.maximum(LONGEST_STEP * fine.kappa, 1e-300))
    error = np.where(half.usable, np.maximum(np.abs(half.kappa - third.kappa), doubt), fine.kappa)
    return error + half.coherent
