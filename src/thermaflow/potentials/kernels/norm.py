"""The root-mean-square norm of each atom's features: y = gains × x / √(Σ shares × x²).

`weights` (2, features) holds the shares and the gains.
"""

import numpy as np

_FLOOR = np.float32(1e-12)


def normalise(raw: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares, gains = weights
    return raw * gains / _sizes(raw, shares)


def pull_through_norm(raw: np.ndarray, weights: np.ndarray, gradient: np.ndarray) -> None:
    """Turn the `gradient` with respect to y into that with respect to x, in place."""
    shares, gains = weights
    sizes = _sizes(raw, shares)
    gradient *= gains
    gradient -= raw * shares * (np.vecdot(gradient, raw)[:, None] / sizes**2)
    gradient /= sizes


def _sizes(raw: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij,j->i", raw, raw, shares) + _FLOOR)[:, None]
