"""Whether a prediction reaches beyond the rows a model was trained on."""

from collections.abc import Sequence

import numpy as np

from thermaflow.learning.base import spread

# How far past the training range a predictor may lie, as a share of that range.
MARGIN = 0.05


def extrapolation_reasons(
    training: np.ndarray, X: np.ndarray, names: Sequence[str]
) -> list[str | None]:
    """For each row of X, why it is an extrapolation, or None.

    Either a predictor is outside the training range, or the combination has more leverage
    than any training row has when that row is left out.
    """
    low, high = training.min(axis=0), training.max(axis=0)
    span = np.maximum(high - low, 1e-9 * np.maximum(np.abs(high), 1e-30))
    excess = np.maximum(low - X, X - high) / span
    centre, scale = training.mean(axis=0), spread(training)
    known, new = (training - centre) / scale, (X - centre) / scale
    # The ridge keeps leverage finite with collinear columns or few rows.
    inverse = np.linalg.inv(known.T @ known + np.eye(known.shape[1]))
    inside = np.sum(known @ inverse * known, axis=1)
    unusual = np.sum(new @ inverse * new, axis=1) > np.max(inside / (1 - inside))
    reasons: list[str | None] = []
    for row, worst in enumerate(excess.argmax(axis=1)):
        if excess[row, worst] > MARGIN:
            reasons.append(
                f"{names[worst]} is {X[row, worst]:.4g}, outside the training range "
                f"{low[worst]:.4g} to {high[worst]:.4g}"
            )
        elif unusual[row]:
            reasons.append("its combination of predictors is unlike any in training")
        else:
            reasons.append(None)
    return reasons
