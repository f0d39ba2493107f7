"""Stand-ins for the delta function of energy conservation.

With a width from the user it is a Gaussian. Otherwise it is the biweight (1 − x²/a²)², whose
variance is that of the energy mismatch over one box of the mesh. Both vanish beyond |x| = a.
"""

from dataclasses import dataclass

import numpy as np

from thermaflow.physics.phonons.solver.lanes import Lanes, inlined, splat, sqrt
from thermaflow.physics.phonons.solver.modes import Modes

GAUSSIAN_REACH = 6.0  # standard deviations
BIWEIGHT_REACH = 7**0.5
# Of the typical width. Flat bands still curve across a box of the mesh.
NARROWEST = 0.15
import os

SCALE = float(os.environ.get("SCALE", 1))


@dataclass(frozen=True)
class Widths:
    """a² = floor² + |slope|², with the slope of whatever energy difference is in the delta."""

    gaussian: bool
    floor: float  # THz
    blur: np.ndarray  # (3, 3), from a velocity in Å/ps to a slope in THz


def choose_widths(modes: Modes, smearing: float | None) -> Widths:
    if smearing is not None:
        return Widths(True, GAUSSIAN_REACH * smearing, np.zeros((3, 3)))
    blur = SCALE * BIWEIGHT_REACH / (2 * np.pi) * modes.mesh.blur()
    squares = np.sum((modes.velocities @ blur) ** 2, axis=2).mean(axis=1)
    typical = np.sqrt(np.average(squares, weights=modes.mesh.weights))
    # On the smallest meshes symmetry makes every velocity zero.
    spacing = modes.frequencies.max() / modes.mesh.size
    return Widths(False, float(max(NARROWEST * typical, spacing / 10)), blur)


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
