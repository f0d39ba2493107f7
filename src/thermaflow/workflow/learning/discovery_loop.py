"""The discovery loop: cheap features for all, the dear property for a few, and a shortlist."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from thermaflow.learning.active_sampling import component_map
from thermaflow.learning.base import MIN_FIT_ROWS
from thermaflow.learning.dataset import Dataset
from thermaflow.learning.half_heusler.discovery import Choice, Discovery
from thermaflow.learning.summaries import Summary, left_out_summary, table
from thermaflow.workflow.half_heuslers import site_name
from thermaflow.workflow.learning.columns import Columns, Row
from thermaflow.workflow.learning.kriging_loop import KrigingStep, Loop, Pick
from thermaflow.workflow.learning.step import Document

MOST_RANKED = 10_000  # in the stored result, which MongoDB limits to 16 MB


@dataclass(kw_only=True)
class DiscoveryStep(KrigingStep):
    """Kriging on the logarithm of a positive `target`, with active sampling and a shortlist.

    The end of the budget goes to any of the best `confirm` that is only predicted.
    """

    target: str = "kappa_500K"
    predictors: list[str] = field(default_factory=lambda: ["tier1"])
    start: Annotated[int, Field(ge=3)] = 10
    goal: Literal["max", "min"] = "min"
    acquisition: Literal["z_score", "expected_improvement"] = "expected_improvement"
    sampling: Literal["pca", "kriging", "both"] = "both"
    components: Annotated[int, Field(ge=1)] = 2
    shortlist: Annotated[int, Field(ge=1)] = 15
    confirm: Annotated[int, Field(ge=0)] = 5
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9

    method: ClassVar[str] = "discovery"

    def loop_class(self) -> type[Loop]:
        return DiscoveryLoop

    @property
    def discovery(self) -> Discovery:
        return Discovery(self.sampling, self.goal, self.acquisition, self.components)


@dataclass
class DiscoveryLoop(Loop):
    step: DiscoveryStep

    def observe(self, picks: Sequence[Pick], rows: Sequence[Row | None]) -> list[Pick]:
        observed = super().observe(picks, rows)
        for each in observed:
            each["name"] = site_name(rows[each["index"]]) or each["name"]
            if each["value"] is not None and each["value"] <= 0:
                each.update(value=None, reason=f"its {self.step.target} is not positive")
        return observed

    def choose(self, data: Dataset, observed: Sequence[Pick]) -> list[Pick]:
        step, room = self.step, self.step.budget - len(observed)
        indices, y, failed = _known(data, observed)
        if np.isfinite(y).sum() < step.start or not room:
            return [{**pick, "chosen_by": "random"} for pick in super().choose(data, observed)]
        estimates = step.discovery.estimates(data.X, y, step.level)
        leaders = step.discovery.ranking(estimates[0], failed)[: step.confirm]
        unconfirmed = [Choice(int(row), "shortlist") for row in leaders if np.isnan(y[row])]
        count = min(step.batch, room)
        if unconfirmed and room <= step.confirm:
            choices = unconfirmed[:count]
        else:
            choices = step.discovery.choose(data.X, y, count, failed) or unconfirmed[:count]
        return [
            {
                "index": indices[row],
                "round": observed[-1]["round"] + 1,
                "prediction": float(estimates[0, row]),
                "std": None,
                "chosen_by": chosen_by,
            }
            for row, chosen_by in choices
        ]

    def conclude(
        self, observed: list[Pick], rows: Sequence[Row | None], excuses: dict[int, str]
    ) -> Document:
        document = super().conclude(observed, rows, excuses)
        step, (data, _) = self.step, self.candidates(rows)
        indices, y, failed = _known(data, observed)
        if np.isfinite(y).sum() < MIN_FIT_ROWS:
            reason = f"under {MIN_FIT_ROWS} materials gave a value of {step.target}"
            summary = [f"{step.name}: no shortlist, as {reason}."]
            summary += left_out_summary(document["left_out"])  # type: ignore[arg-type]
            return document | {"status": "failed", "reason": reason, "summary": summary}
        names = [site_name(rows[index]) or self.pool[index].name for index in indices]
        estimates = step.discovery.estimates(data.X, y, step.level)
        doubts = step.discovery.coverage(data.X, np.isfinite(y)).doubts()
        ranking = []
        for place in step.discovery.ranking(estimates[0], failed):
            row, computed = rows[indices[place]] or {}, bool(np.isfinite(y[place]))
            value, *interval = estimates[:, place].tolist()
            ranking.append(
                {
                    "name": names[place],
                    "material_id": row.get("material_id"),
                    "value": value,
                    "interval": self._numerical_interval(row, value) if computed else interval,
                    "source": "computed" if computed else "predicted",
                    "doubt": doubts[place],
                    "fidelity": row.get("fidelity"),
                }
            )
        known = np.flatnonzero(np.isfinite(y))
        document |= {
            "level": step.level,
            "shortlist": ranking[: step.shortlist],
            "ranking": ranking[:MOST_RANKED],
            "pca": component_map(data.X, step.components, known, names, data.predictors),
        }
        return document | {"summary": self._summary(document)}

    def _numerical_interval(self, row: Row, value: float) -> list[float] | None:
        name = self.step.target.replace("kappa_", "kappa_error_")
        error = Columns(self.makers).values(row, [name])[name]
        return None if error is None or name == self.step.target else [value - error, value + error]

    def _summary(self, document: Document) -> Summary:
        step = self.step

        def line(rank: int, each: dict[str, Any]) -> list[Any]:
            bounds = each["interval"] or [None, None]
            trusted = "" if each["source"] == "computed" else "no" if each["doubt"] else "yes"
            return [rank, each["name"], each["value"], *bounds, each["source"], trusted]

        return [
            f"{step.name}: {len(document['observations'])} of {len(self.pool)} materials were "
            f"tried. The {'lowest' if step.goal == 'min' else 'highest'}:",
            "",
            table(
                ["rank", "name", step.target, "from", "to", "source", "trusted"],
                (line(rank, each) for rank, each in enumerate(document["shortlist"], 1)),
            ),
            "",
            f"A prediction has a {step.level:.0%} interval; a computed value has its 95% "
            f"numerical one. Neither holds the error of the engine, {document['engine_label']}.",
            *left_out_summary(document["left_out"]),
        ]


def _known(data: Dataset, observed: Sequence[Pick]) -> tuple[list[int], np.ndarray, np.ndarray]:
    """For each row of `data`: its index in the pool, its value or NaN, and whether it failed."""
    indices = [int(sample.name) for sample in data.samples]
    tried = {each["index"]: each["value"] for each in observed}
    y = np.array([tried.get(index) for index in indices], dtype=float)
    return indices, y, np.isin(indices, list(tried)) & np.isnan(y)
