"""Radial functions as the quintic B-splines that the kernels read."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import BSpline

from thermaflow.potentials.kernels.edges import SPLINES

# Published radial functions vary fastest at short range, so knots lie 0.004 Å apart at 0.3 Å and
# 0.03 Å apart at 3 Å. The splines then err about as much as float32 rounding does.
_KNOTS = 440
_KNOT_OFFSET = 0.1  # Å


def clamped_knots(
    cutoff: float, count: int = _KNOTS, offset: float = _KNOT_OFFSET, kink: float | None = None
) -> np.ndarray:
    """Knots spaced in proportion to length plus `offset`, and repeated where curvature jumps."""
    knots = np.geomspace(offset, cutoff + offset, count) - offset
    knots[-1] = cutoff
    repeated = [0.0, cutoff] * (SPLINES - 1)
    if kink:
        knots[1 + np.abs(knots[1:-1] - kink).argmin()] = kink
        repeated += [kink] * (SPLINES - 3)
    return np.sort(np.concatenate([knots, repeated]))


def fit_splines(functions: Callable[[np.ndarray], np.ndarray], knots: np.ndarray) -> np.ndarray:
    """Coefficients (B-splines, functions) of `functions`: lengths → (lengths, functions)."""
    breaks = np.unique(knots)
    nodes = (np.polynomial.legendre.leggauss(SPLINES)[0] + 1) / 2
    lengths = (breaks[:-1, None] + np.outer(np.diff(breaks), nodes)).ravel()
    # Without the last two B-splines, values and slopes vanish exactly at the cutoff.
    design = BSpline.design_matrix(lengths, knots, SPLINES - 1)[:, :-2]
    coefficients = np.linalg.solve((design.T @ design).toarray(), design.T @ functions(lengths))
    return np.pad(coefficients, [(0, 2), (0, 0)]).astype(np.float32)
