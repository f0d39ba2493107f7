"""The fit step with a committee of forests (Tranås et al.), and what active sampling would add."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from thermaflow.documents import Record
from thermaflow.errors import InputError
from thermaflow.learning.active_sampling import Coverage, component_map
from thermaflow.learning.base import terms
from thermaflow.learning.dataset import Dataset, expand_predictors
from thermaflow.learning.forests.committee import MODELS, TRAINING_SIZE, Committee, training_sets
from thermaflow.learning.forests.selection import ForestSearch
from thermaflow.learning.models import make_model
from thermaflow.learning.study import MIN_ROWS, require_labels
from thermaflow.learning.summaries import MOST_LINES, Summary, left_out_summary, table
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.fit import RegressionStep

# With few labels, the training sets take this share of them, so that the models still differ.
LARGEST_SHARE = 0.8
UNUSED = {"level", "splits", "log"}


@dataclass(kw_only=True)
class CommitteeStep(RegressionStep):
    """The labelled materials are the pool; the others are predicted, and may be picked."""

    predictors: list[str] = field(default_factory=lambda: ["tier1"])
    model: str = "forest"
    models: Annotated[int, Field(ge=2, le=100)] = MODELS
    training_size: Annotated[int, Field(ge=MIN_ROWS, le=1000)] = TRAINING_SIZE
    trees: Annotated[int, Field(ge=1, le=10_000)] = 100  # of the search's forests
    components: Annotated[int, Field(ge=1)] = 2
    seed: Annotated[int, Field(ge=0)] = 0

    method: ClassVar[str] = "forests"

    @classmethod
    def read(cls, settings: Mapping[str, Any], folder: Path, campaign: Campaign) -> Self:
        step = super().read(settings, folder, campaign)
        if step.model not in ("forest", "forward_forest") or settings.keys() & UNUSED:
            raise InputError(
                "a forests step has no `level`, `splits` or `log` (it always takes the logarithm), "
                "and its model is forest or forward_forest"
            )
        if step.model == "forest":
            ForestSearch().size(step.training_size, len(expand_predictors(step.predictors)))
        return step

    def study(self, data: Dataset, names: Mapping[str, str]) -> Record:
        require_labels(data, MIN_ROWS)
        pool = data.labelled
        if data.y[pool].min() <= 0:
            raise InputError(f"the forests take the logarithm of {self.target}, and one is <= 0")
        size = min(self.training_size, int(LARGEST_SHARE * len(pool)))
        sets = training_sets(pool, np.random.default_rng(self.seed), self.models, size)
        forest = make_model(self.model).set_params(trees=self.trees, random_state=self.seed)
        committee = Committee.fit(forest, data.X, data.y, sets)
        coverage = Coverage.of(data.X, pool, self.components)
        shown = [names[sample.name] for sample in data.samples]
        predictions = [
            {
                "name": sample.name,
                "label": sample.label,
                "prediction": float(mean),
                "low": float(mean * np.exp(-spread)),
                "high": float(mean * np.exp(spread)),
                "extrapolation": doubt,
            }
            for sample, mean, spread, doubt in zip(
                data.samples, *committee.predict(data.X), coverage.doubts(), strict=True
            )
        ]
        frequencies = committee.selection_frequencies()
        return {
            "model": self.model,
            "predictors": list(data.predictors),
            "training_rows": len(pool),
            "training_size": size,
            "forests": [model.describe(data.predictors) for model in committee.models],
            "selection_frequencies": terms(data.predictors, frequency=frequencies),
            "pca": component_map(data.X, self.components, pool, shown, data.predictors),
            "picks": [{"name": shown[row], "distance": far} for row, far in coverage.picks()],
            "covered": [shown[i] for i in np.flatnonzero(coverage.covered & np.isnan(data.y))],
            "predictions": predictions,
            "left_out": data.left_out,
        }

    def summary(self, study: Record) -> Summary:
        often = sorted(study["selection_frequencies"], key=lambda each: -each["frequency"])
        summary: Summary = [
            f"{self.target}: {len(study['forests'])} forests, each on {study['training_size']} of "
            f"{study['training_rows']} labelled materials.",
            "",
            table(["feature", "selected"], ([e["predictor"], e["frequency"]] for e in often)),
        ]
        unknown = [each for each in study["predictions"] if each["label"] is None]
        if unknown:
            lines = (
                [*(e[k] for k in ("name", "prediction", "low", "high")), e["extrapolation"] or ""]
                for e in sorted(unknown, key=lambda each: each["prediction"])[:MOST_LINES]
            )
            picks = ", ".join(pick["name"] for pick in study["picks"]) or "none"
            summary += [
                "",
                table(["name", "predicted", "−1σ of the forests", "+1σ", "not trusted, as"], lines),
                "",
                f"{len(study['covered'])} of the {len(unknown)} without a label are covered. "
                f"To cover the rest, add: {picks}.",
            ]
        return summary + left_out_summary(study["left_out"])
