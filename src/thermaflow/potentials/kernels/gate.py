"""The gated nonlinearity: SiLU of the scalars, and of one extra scalar per other channel.

A row of `mixed` holds the scalars, the gates, then the degrees above zero. `channels` counts the
output's channels per degree.
"""

import numpy as np

from thermaflow.kernels.compiling import compiled


def activate(scalars: np.ndarray, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """`gain` × SiLU, and its slope."""
    sigmoid = 1 / (1 + np.exp(-np.maximum(scalars, -60)))
    scaled = gain * sigmoid
    values = scalars * scaled
    return values, scaled + values * (1 - sigmoid)


@compiled
def apply_gates(
    channels: np.ndarray, mixed: np.ndarray, activated: np.ndarray, features: np.ndarray
) -> None:
    """Fill `features` from `mixed` and the `activated` values of its scalars and gates."""
    scalars, gates = channels[0], activated.shape[1] - channels[0]
    for atom in range(len(mixed)):
        for channel in range(scalars):
            features[atom, channel] = activated[atom, channel]
        start = gate = scalars
        for degree in range(1, len(channels)):
            factors = activated[atom, gate:]
            for _ in range(2 * degree + 1):
                source, target = mixed[atom, gates + start :], features[atom, start:]
                for channel in range(channels[degree]):
                    target[channel] = source[channel] * factors[channel]
                start += channels[degree]
            gate += channels[degree]


@compiled
def gates_gradient(
    channels: np.ndarray,
    mixed: np.ndarray,
    activated: np.ndarray,
    slopes: np.ndarray,
    d_features: np.ndarray,
    d_mixed: np.ndarray,
) -> None:
    """Fill `d_mixed`, which starts at zero, from the gradient with respect to the features."""
    scalars, gates = channels[0], activated.shape[1] - channels[0]
    for atom in range(len(mixed)):
        for channel in range(scalars):
            d_mixed[atom, channel] = d_features[atom, channel]
        start = gate = scalars
        for degree in range(1, len(channels)):
            factors, d_factors = activated[atom, gate:], d_mixed[atom, gate:]
            for _ in range(2 * degree + 1):
                source, d_source = mixed[atom, gates + start :], d_mixed[atom, gates + start :]
                d_target = d_features[atom, start:]
                for channel in range(channels[degree]):
                    d_source[channel] = d_target[channel] * factors[channel]
                    d_factors[channel] += d_target[channel] * source[channel]
                start += channels[degree]
            gate += channels[degree]
        for channel in range(scalars + gates):
            d_mixed[atom, channel] *= slopes[atom, channel]
