"""Validate a model on a dataset, fit it to every labelled row, and predict: all as plain values."""

import itertools
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypedDict

import numpy as np
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.learning.base import Regressor, checked_level
from thermaflow.learning.dataset import Dataset
from thermaflow.learning.extrapolation import extrapolation_reasons
from thermaflow.learning.formulas import chemical_system
from thermaflow.learning.models import make_model
from thermaflow.learning.validation import (
    GROUPED_FOLDS,
    PAPER_SPLITS,
    THREADED_ROWS,
    grouped_splits,
    random_splits,
    validate,
)

MIN_ROWS = 6
# Splits times rows. A large table's test error is precise after fewer splits than the paper's 30.
SPLIT_BUDGET = 7_500
MOST_LOG = 300  # so that a wild extrapolation stays a finite number


class Prediction(TypedDict):
    prediction: float
    low: float
    high: float
    extrapolation: str | None  # why it is one


def require_labels(data: Dataset, least: int) -> None:
    """Refuse a dataset with too few distinct labelled rows, saying where the others went."""
    count = len(set(data.identities()))
    if count < least:
        message = f"{least} different rows with a value of {data.target} are needed, not {count}"
        if count < len(data.labelled):
            message += " (rows with equal predictors count as one)"
        if data.left_out:
            first = data.left_out[0]
            message += (
                f"; {len(data.left_out)} left out, such as {first['name']}: {first['reason']}"
            )
        raise InputError(message)


def require_positive(data: Dataset) -> None:
    """Refuse the labels that a log scale cannot hold, by name."""
    if bad := [data.samples[row] for row in np.flatnonzero(data.y <= 0)]:
        shown = ", ".join(f"{each.label:g} for {each.name}" for each in bad[:5])
        more = f", and {len(bad) - 5} more are not above 0" * (len(bad) > 5)
        raise InputError(f"a log scale needs values above 0, but {data.target} is {shown}{more}")


def run_study(
    data: Dataset,
    model: str,
    level: float = 0.9,
    splits: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    log: bool = False,
) -> dict[str, Any]:
    """The scores, the fitted model's description, and a prediction for every row.

    A labelled row's `prediction` has seen its label; its `held_out` value has not. With `log`,
    the scores and the fit are those of the natural logarithm, and the predictions are medians.
    """
    estimator, rows = make_model(model), data.labelled
    checked_level(level)
    require_labels(data, MIN_ROWS)
    X, y = data.X[rows], data.y[rows]
    if np.ptp(y) == 0:
        raise InputError(f"{data.target} is {y[0]:g} in every row, so there is nothing to learn")
    restore: Callable[[Any], Any] = np.asarray
    if log:
        require_positive(data)
        # Labels of both signs keep a model from putting its own transform on top.
        unit = (
            np.exp(np.log(y).mean()) if type(estimator)._restore is not Regressor._restore else 1.0
        )
        y, restore = np.log(y / unit), lambda values: unit * np.exp(np.minimum(values, MOST_LOG))
    if splits is None:
        splits = min(PAPER_SPLITS, max(1, SPLIT_BUDGET // len(y)))
    elif not 1 <= splits <= 1000:
        raise InputError(f"splits must be between 1 and 1000; got {splits}")

    partitions = random_splits(len(y), splits, together=data.identities())
    guesses = [np.sqrt(np.mean((y[test] - y[train].mean()) ** 2)) for train, test in partitions]
    formulas = [data.samples[row].formula for row in rows]
    systems = [chemical_system(formula) for formula in formulas if formula]
    shared = len(systems) == len(y) and 2 * GROUPED_FOLDS <= len(set(systems)) < len(y)
    by_system = grouped_splits(systems)[:splits] if shared else []
    fits = itertools.count()

    def count_fit() -> None:
        on_progress(next(fits), len(partitions) + len(by_system) + 1)

    count_fit()
    validation = validate(estimator, X, y, partitions, level, count_fit)
    grouped = asdict(validate(estimator, X, y, by_system, level, count_fit)) if shared else None

    with threadpool_limits(1 if len(y) < THREADED_ROWS else None):
        estimator.fit(X, y)
        predictions = predict_rows(estimator, X, data.X, data.predictors, level, restore)
    held_out = np.full(len(data.y), np.nan)
    held_out[rows] = restore(y - estimator.cv_residuals_)
    return {
        "target": data.target,
        "model": model,
        "log": log,
        "predictors": list(data.predictors),
        "constant_predictors": [data.predictors[i] for i in np.flatnonzero(np.ptp(X, axis=0) == 0)],
        "training_rows": len(y),
        "level": level,
        "validation": asdict(validation),
        "grouped_validation": grouped,
        "baseline_rmse": float(np.mean(guesses)),
        "fit": estimator.describe(data.predictors),
        "predictions": [
            {"name": sample.name, "label": sample.label, "held_out": _finite(value), **prediction}
            for sample, value, prediction in zip(data.samples, held_out, predictions, strict=True)
        ],
        "left_out": data.left_out,
    }


def predict_rows(
    fitted: Regressor,
    training: np.ndarray,
    X: np.ndarray,
    names: tuple[str, ...],
    level: float,
    restore: Callable[[Any], Any] = np.asarray,
) -> list[Prediction]:
    values, low, high = map(restore, (fitted.predict(X), *fitted.predict_interval(X, level)))
    reasons = extrapolation_reasons(training, X, names)
    return [
        {"prediction": value, "low": below, "high": above, "extrapolation": reason}
        for value, below, above, reason in zip(
            values.tolist(), low.tolist(), high.tolist(), reasons, strict=True
        )
    ]


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
