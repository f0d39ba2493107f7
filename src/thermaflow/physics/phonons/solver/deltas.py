"""Stand-ins for the delta function of energy conservation, which vanish beyond |x| = a.

By default it is the biweight (1 − x²/a²)², whose width follows the change of the energy mismatch
across a box of the mesh. A width from the user, or TDEP's recipe, gives a Gaussian.
"""

from typing import NamedTuple

import numpy as np

from thermaflow.kernels.compiling import inlined
from thermaflow.kernels.simd import Lanes, splat, sqrt
from thermaflow.physics.phonons.lattices import reduced_basis
from thermaflow.physics.phonons.solver.modes import DEGENERACY, Modes

GAUSSIAN_REACH = 6.0  # a, in standard deviations
BIWEIGHT_REACH = 7**0.5
# A rate sums many boxes, whose gaps average out, so half a box is enough. A wider delta lets
# forbidden processes through, and κ then converges more slowly with the mesh.
NARROWING = 0.5
# Of the typical width. Flat bands still curve across a box of the mesh.
NARROWEST = 0.15


class Shape(NamedTuple):
    """For one phonon a² = floor² + |slope|², in THz²."""

    floor: float
    gaussian: bool
    independent: bool  # for three, add the squares of their slopes, not of the differences


class Widths(NamedTuple):
    shape: Shape
    slopes: np.ndarray  # (stars, bands, 3), THz; they rotate like velocities


def choose_widths(modes: Modes, smearing: float | None = None, tdep: bool = False) -> Widths:
    velocities, operations = modes.velocities, modes.mesh.operations
    if smearing is not None:
        return Widths(Shape(GAUSSIAN_REACH * smearing, True, True), np.zeros_like(velocities))
    edges = reduced_basis(modes.mesh.steps) / (2 * np.pi)
    variances, axes = np.linalg.eigh(operations.average(edges.T @ edges / 12))
    reach = GAUSSIAN_REACH if tdep else NARROWING * BIWEIGHT_REACH
    slopes = reach * velocities @ (axes * np.sqrt(variances) @ axes.T)
    typical = np.average(np.sum(slopes**2, axis=2).mean(axis=1), weights=modes.mesh.weights) ** 0.5
    return Widths(Shape(max(NARROWEST * float(typical), DEGENERACY), tdep, tdep), slopes)


@inlined
def delta(ratio: Lanes, inverse: Lanes, gaussian: bool) -> Lanes:
    """The delta function in 1/THz, from x²/a² and 1/a². Only valid where x²/a² < 1."""
    one = splat(1.0)
    if not gaussian:
        return splat(15 / 16) * sqrt(inverse) * (one - ratio) * (one - ratio)
    # exp(−y) as the 32nd power of a short series in y/32.
    y = ratio * splat(-(GAUSSIAN_REACH**2) / 64)
    power = splat(1 / 24) + y * splat(1 / 120)
    power = one + y * (one + y * (splat(1 / 2) + y * (splat(1 / 6) + y * power)))
    for _ in range(5):
        power = power * power
    return splat(GAUSSIAN_REACH / np.sqrt(2 * np.pi)) * sqrt(inverse) * power
