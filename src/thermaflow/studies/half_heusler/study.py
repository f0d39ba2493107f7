"""The whole study of Tranås, Løvvik, Tomic and Berland (2022), on the shipped tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from thermaflow.learning.active_sampling import component_map
from thermaflow.learning.base import terms
from thermaflow.learning.dataset import Dataset
from thermaflow.learning.discovery import Discovery
from thermaflow.learning.forests.committee import MODELS, TRAINING_SIZE, Committee
from thermaflow.learning.forests.estimators import ExhaustiveForest
from thermaflow.learning.forests.selection import ForestSearch
from thermaflow.studies.half_heusler.features import TIER_1
from thermaflow.studies.half_heusler.predictor import (
    CALCULATED,
    PUBLISHED,
    best_features,
    paper_dataset,
    published_rows,
    shipped_rows,
)
from thermaflow.studies.half_heusler.protocol import LOWEST, PICKS, Split, spearman
from thermaflow.studies.half_heusler.site_model import SiteModel
from thermaflow.tasks import run_tasks

PAPER: dict[str, Any] = {
    "spearman": {"baseline": 0.79, "active": 0.85, "active_tier0": 0.78},
    "explained_variance": 0.56,
    "picked": ["BaBiK", "CdPNa", "LaPtSb"],
    "features_selected": {"baseline": 5.7, "active": 5.9, "active_tier0": 4.7},
}
# Each forest model's features, and how its training sets are added to.
FORESTS = {
    "baseline": ("tier1", None),
    "control": ("tier1", "random"),
    "active": ("tier1", "tier1"),
    "active_tier0": ("tier0", "tier0"),
}
REPLAY_START = 10
SEEDS_APART = 1000  # the models of a split count up from its seed times this


@dataclass(frozen=True)
class Settings:
    seeds: int = 1
    trees: int = 100  # of the search's forests
    trials: int = 30  # of the discovery loop's replay

    def describe(self) -> str:
        size = ForestSearch(self.trees).size(TRAINING_SIZE, len(TIER_1))
        return (
            f"Seeds: {self.seeds}. Each has {len(FORESTS)} models of {MODELS} training sets, and "
            f"a set's search has up to {size}."
        )


class Fit(NamedTuple):
    """A committee's answer for every compound."""

    mean: np.ndarray
    spread: np.ndarray
    frequencies: np.ndarray | None = None  # of each feature, if the models select them


def reproduce(
    settings: Settings,
    checkpoints: Path | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """Every figure of the study as plain values, computed on all cores."""
    rows, left_out = published_rows()
    data = {tier: paper_dataset(rows, tier) for tier in ("tier1", "tier0")}
    X, y, names = data["tier1"].X, data["tier1"].y, np.array([row["name"] for row in rows])
    tiers = {tier: dataset.X for tier, dataset in data.items()}
    splits = [Split.draw(tiers, y, seed) for seed in range(settings.seeds)]
    tasks: dict[Any, Callable[[], Any]] = {}
    for seed, split in enumerate(splits):
        forest = ExhaustiveForest(settings.trees, 5, SEEDS_APART * seed, checkpoints)
        for model, (tier, sampling) in FORESTS.items():
            tasks[seed, model] = partial(_forests, forest, data[tier], split.sets_with(sampling))
        tasks[seed, "best"] = partial(best_models, rows, split.sets_with("tier1"))
    for sampling in ("both", "kriging"):
        tasks[sampling] = partial(replay, Discovery(sampling), X, y, settings.trials)
    done = run_tasks(tasks, on_progress)

    runs = [
        _run(split, {m: done[seed, m] for m in FORESTS} | done[seed, "best"], names, y)
        for seed, split in enumerate(splits)
    ]
    models = runs[0]["models"]

    def figure(name: str, statistic: Callable[..., Any] = np.mean) -> dict[str, float | None]:
        values = {m: [run["models"][m].get(name) for run in runs] for m in models}
        known = {m: [v for v in each if v is not None] for m, each in values.items()}
        return {m: float(statistic(each)) if each else None for m, each in known.items()}

    pca = component_map(X, 2, splits[0].pool, names.tolist(), TIER_1)
    picks = [name for run in runs for name in run["picked"]]
    return {
        "settings": vars(settings),
        "compounds": len(rows),
        "left_out": left_out,
        "engine_label": rows[0]["engine_label"],
        "spearman": figure("spearman") | {"direct": _direct()},
        "spearman_spread": figure("spearman", np.std),
        **{name: figure(name) for name in ("r2", "rmse", "low_rmse", "features_selected")},
        "baseline_on_all_test": float(np.mean([run["baseline_on_all_test"] for run in runs])),
        "picked": sorted(dict.fromkeys(picks), key=picks.count, reverse=True)[:PICKS],
        "explained_variance": sum(pca["explained_variance"][:2]),
        "selection_frequencies": {
            model: terms(
                data[tier].predictors,
                frequency=np.mean([done[s, model].frequencies for s in range(len(runs))], 0),
            )
            for model, (tier, _) in FORESTS.items()
        },
        "pca": pca,
        "replay": {
            "mean_observations": done["both"],
            "kriging_alone": done["kriging"],
            "random": LOWEST * (len(y) + 1) / (LOWEST + 1),
            "start": REPLAY_START,
        },
        "runs": runs,
        "published": PAPER,
    }


def _forests(forest: ExhaustiveForest, data: Dataset, sets: Sequence[np.ndarray]) -> Fit:
    committee = Committee.fit(forest, data.X, data.y, sets)
    return Fit(*committee.predict(data.X), committee.selection_frequencies())


def best_models(rows: list[dict[str, Any]], sets: Sequence[np.ndarray]) -> dict[str, Fit]:
    """Our model without and with the computed conductivity. A compound that has none is
    predicted by the first."""
    y = np.array([row[PUBLISHED] for row in rows])
    solved = np.flatnonzero([row[CALCULATED] for row in rows])
    with threadpool_limits(1):
        X = best_features(rows, False)
        plain = np.array(Committee.fit(SiteModel(), X, y, sets).predict(X))
        X = best_features([rows[i] for i in solved], True)
        usable = [np.flatnonzero(np.isin(solved, training)) for training in sets]
        full = plain.copy()
        full[:, solved] = Committee.fit(SiteModel(), X, y[solved], usable).predict(X)
    return {"best_without_tdep": Fit(*plain), "best": Fit(*full)}


def replay(discovery: Discovery, X: np.ndarray, y: np.ndarray, trials: int) -> float:
    """Mean observations until the five lowest are found, over the seeds 0 to trials − 1."""
    orders = (discovery.replay(X, y, REPLAY_START, LOWEST, seed) for seed in range(trials))
    return float(np.mean([len(order) for order in orders]))


def _run(split: Split, fitted: dict[str, Fit], names: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    scored = split.scored
    return {
        "picked": names[split.added("tier1")].tolist(),
        "picked_tier0": names[split.added("tier0")].tolist(),
        "picked_at_random": names[split.added("random")].tolist(),
        "farthest": [{"name": str(names[i]), "distance": d} for i, d in split.farthest["tier1"]],
        "rule_stops_after": split.stops_after["tier1"],
        "test": names[scored].tolist(),
        "published": y[scored].tolist(),
        "baseline_on_all_test": spearman(fitted["baseline"].mean[split.test], y[split.test]),
        "models": {
            model: {
                **split.scores(fit.mean, y),
                "features_selected": None
                if fit.frequencies is None
                else float(sum(fit.frequencies)),
                "predicted": fit.mean[scored].tolist(),
                "spread": fit.spread[scored].tolist(),
            }
            for model, fit in fitted.items()
        },
    }


def _direct() -> float:
    """Our computed conductivities against all the published ones; an unstable one counts as 0."""
    rows = [row for row in shipped_rows().values() if row[PUBLISHED] is not None]
    ours, theirs = np.array([(row[CALCULATED] or 0.0, row[PUBLISHED]) for row in rows]).T
    return spearman(ours, theirs)
