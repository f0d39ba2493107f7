"""The whole study of Seko, Maekawa, Tsuda and Tanaka (2014), on the shipped tables."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from pymatgen.core import Element
from threadpoolctl import threadpool_limits

from thermaflow.learning.extrapolation import extrapolation_reasons
from thermaflow.learning.formulas import atomic_fractions, chemical_system
from thermaflow.learning.kriging import Kriging, random_search_expectation, replay_search
from thermaflow.learning.models import make_model
from thermaflow.learning.stepwise import StepwiseLeastSquares
from thermaflow.learning.validation import grouped_splits, random_splits, validate
from thermaflow.studies.melting.predictor import (
    BEST_PREDICTORS,
    melting_dataset,
)
from thermaflow.tasks import run_tasks

# The paper's Table 4, and its section on kriging.
PUBLISHED: dict[str, Any] = {
    "test_rmse": {
        "elemental": {"ols": 472, "pls": 476, "svr": 364, "gpr": 481},
        "full": {"ols": 306, "pls": 305, "svr": 262, "gpr": 306},
    },
    "cv_rmse": {
        "elemental": {"ols": 473, "pls": 476, "svr": 376, "gpr": 492},
        "full": {"ols": 293, "pls": 291, "svr": 265, "gpr": 334},
    },
    "stepwise": [
        "cohesive_energy",
        "electronegativity_sum",
        "bulk_modulus",
        "composition_product",
        "nearest_neighbor_distance",
    ],
    "kriging": {"mean_observations": 16.1, "random_mean_observations": 133.4},
}
MODELS = {
    "elemental": ("svr", "ols", "pls", "gpr"),
    "full": ("svr", "ols", "pls", "gpr", "stepwise", "best"),
    "clamped": ("svr", "ols", "pls", "gpr"),
}
KRIGING_START = 12
OTHER_TRIALS = 100  # the searches beside the main one are longer
# Predictors and acquisition. The first is the default search on the paper's predictors, and the
# second has the paper's rule too. The two `melting_rules` were chosen with this search in view.
SEARCHES = (
    ("full", "expected_improvement"),
    ("full", "z_score"),
    ("elemental", "expected_improvement"),
    ("melting_rules", "expected_improvement"),
)
GROUP_14 = ("C", "Si", "Ge", "Sn", "Pb")


def reproduce(
    splits: int = 30, trials: int = 300, on_progress: Callable[[int, int], None] | None = None
) -> dict[str, Any]:
    """Every figure of the study as plain values, computed on all cores."""
    fits = [(predictors, model) for predictors, models in MODELS.items() for model in models]
    tasks: dict[Any, Callable[[], Any]] = {fit: partial(score, *fit, splits) for fit in fits}
    for search in SEARCHES:
        count = trials if search == SEARCHES[0] else min(trials, OTHER_TRIALS)
        tasks[search] = partial(simulate, *search, count)
    tasks["predictions"] = predict_nitrides_and_group_14
    done = run_tasks(tasks, on_progress)

    def figure(name: str) -> dict[str, dict[str, float]]:
        return {p: {m: done[p, m][name] for m in sorted(models)} for p, models in MODELS.items()}

    def selection(predictors: str) -> dict[str, Any]:
        data = melting_dataset(predictors)
        return make_model("stepwise").fit(data.X, data.y).describe(data.predictors)

    data = melting_dataset("full")
    return {
        "splits": splits,
        **{name: figure(name) for name in ("test_rmse", "cv_rmse", "grouped_rmse", "coverage")},
        "parities": [done["full", model]["parity"] for model in ("ols", "svr", "gpr", "best")],
        "stepwise": {predictors: selection(predictors) for predictors in ("clamped", "full")},
        **done["predictions"],
        "kriging": {
            **done[SEARCHES[0]],
            "start": KRIGING_START,
            "pool": data.y.tolist(),
            "random_mean_observations": random_search_expectation(len(data.y), KRIGING_START),
            "no_model_mean_observations": sorted_search(trials),
            "other_searches": [done[search] for search in SEARCHES[1:]],
        },
        "published": PUBLISHED,
    }


def score(predictors: str, model: str, splits: int) -> dict[str, Any]:
    data = melting_dataset(BEST_PREDICTORS if model == "best" else predictors)
    estimator = make_model(model)
    systems = [chemical_system(sample.name) for sample in data.samples]
    grouped = validate(estimator, data.X, data.y, grouped_splits(systems, 2)[:splits])
    at_random = validate(estimator, data.X, data.y, random_splits(len(data.y), splits))
    [(train, test)] = random_splits(len(data.y), 1)
    with threadpool_limits(1):
        predicted = estimator.fit(data.X[train], data.y[train]).predict(data.X[test])
    points = [
        {"name": data.samples[row].name, "label": data.samples[row].label, "held_out": value}
        for row, value in zip(test, predicted.tolist(), strict=True)
    ]
    parity = {"title": f"{model}, the test part of one split", "predictions": points}
    return {**asdict(at_random), "grouped_rmse": grouped.test_rmse, "parity": parity}


def simulate(predictors: str, acquisition: str, trials: int) -> dict[str, Any]:
    """Kriging for the highest melting temperature, from the seeds 0 to trials − 1."""
    data = melting_dataset(predictors)
    y, kriging = data.y, Kriging("max", acquisition)
    orders = [kriging.replay(data.X, y, KRIGING_START, seed) for seed in range(trials)]
    counts = [len(order) for order in orders]
    records = np.full((trials, max(counts)), y.max())
    for record, order in zip(records, orders, strict=True):
        record[: len(order)] = np.maximum.accumulate(y[order])
    return {
        "predictors": predictors,
        "acquisition": acquisition,
        "trials": trials,
        "highest": data.samples[int(np.argmax(y))].name,
        "mean_observations": float(np.mean(counts)),
        "standard_error": float(np.std(counts) / np.sqrt(trials)),
        "mean_best_so_far": records.mean(axis=0).tolist(),
    }


def sorted_search(trials: int) -> float:
    """With no model: after the same starts, down the product of cohesive energy and B·V."""
    data = melting_dataset("melting_rules")
    order, best = np.argsort(-data.X.prod(axis=1)), data.y.argmax()

    def next_rows(known: np.ndarray) -> list[int]:
        return order[np.isnan(known[order])][:1].tolist() if np.isnan(known[best]) else []

    orders = (replay_search(next_rows, data.y, KRIGING_START, seed) for seed in range(trials))
    return float(np.mean([len(each) for each in orders]))


def predict_nitrides_and_group_14() -> dict[str, Any]:
    """The paper's Fig. 6, and what one label for carbon does to the intervals there."""
    data = melting_dataset("full", unlabelled=True)
    names = [sample.name for sample in data.samples]
    shown = [i for i, name in enumerate(names) if name in GROUP_14 or _is_nitride(name)]
    X, y, wanted = data.X[data.labelled], data.y[data.labelled], data.X[shown]
    linear = StepwiseLeastSquares().fit(X, y)
    low, high = linear.confidence_interval(wanted)
    carbon = float(Element("C").melting_point)
    widened = StepwiseLeastSquares().fit(np.vstack([X, data.X[names.index("C")]]), [*y, carbon])
    low_after, high_after = widened.confidence_interval(wanted)
    ours = melting_dataset(BEST_PREDICTORS, unlabelled=True).X
    best = make_model("best").fit(ours[data.labelled], y)
    columns = {
        "name": [names[i] for i in shown],
        "measured": [data.samples[i].label for i in shown],
        "svr": make_model("svr").fit(X, y).predict(wanted).tolist(),
        "ols": linear.predict(wanted).tolist(),
        "ols_half_width": ((high - low) / 2).tolist(),
        "ols_half_width_with_carbon": ((high_after - low_after) / 2).tolist(),
        "best": best.predict(ours[shown]).tolist(),
        "best_interval": np.transpose(best.predict_interval(ours[shown])).tolist(),
        "extrapolation": extrapolation_reasons(X, wanted, data.predictors),
    }
    rows = [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)]
    return {"predictions": rows, "carbon_label": carbon}


def _is_nitride(formula: str) -> bool:
    shares = dict(atomic_fractions(formula))
    return shares.get("N", 1) < 0.6 and "S" not in shares  # neither an azide nor S4N4
