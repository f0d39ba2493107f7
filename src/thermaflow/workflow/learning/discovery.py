"""The search step with the settings of a discovery, which ends in a shortlist."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from thermaflow.documents import Record
from thermaflow.learning.active_sampling import component_map
from thermaflow.learning.base import MIN_FIT_ROWS
from thermaflow.learning.dataset import Dataset
from thermaflow.learning.discovery import Choice, Discovery
from thermaflow.learning.summaries import Summary, left_out_summary, table
from thermaflow.workflow.learning.search import KrigingStep, Pick, Pool, known_values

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

    @property
    def discovery(self) -> Discovery:
        return Discovery(self.sampling, self.goal, self.acquisition, self.components)

    def observe(self, pick: Pick, pool: Pool) -> Pick:
        observed: Pick = super().observe(pick, pool) | {"name": _name(pool, pick["index"])}
        if observed["value"] is not None and observed["value"] <= 0:
            observed.update(value=None, reason=f"its {self.target} is not positive")
        return observed

    def suggest(
        self, X: np.ndarray, y: np.ndarray, failed: np.ndarray, room: int
    ) -> dict[int, Pick]:
        estimates = self.discovery.estimates(X, y, self.level)[0]
        leaders = self.discovery.ranking(estimates, failed)[: self.confirm]
        count = min(self.batch, room)
        choices = [Choice(int(row), "shortlist") for row in leaders if np.isnan(y[row])][:count]
        if not choices or room > self.confirm:
            choices = self.discovery.choose(X, y, count, failed) or choices
        return {row: {"prediction": estimates[row], "chosen_by": why} for row, why in choices}

    def conclude(self, result: Record, data: Dataset, pool: Pool) -> Record:
        indices, y, failed = known_values(data, result["observations"])
        if np.isfinite(y).sum() < MIN_FIT_ROWS:
            reason = f"under {MIN_FIT_ROWS} materials gave a value of {self.target}"
            summary = [
                f"{self.name}: no shortlist, as {reason}.",
                *left_out_summary(result["left_out"]),
            ]
            return result | {"status": "failed", "reason": reason, "summary": summary}
        names = [_name(pool, index) for index in indices]
        estimates = self.discovery.estimates(data.X, y, self.level)
        doubts = self.discovery.coverage(data.X, np.isfinite(y)).doubts()
        ranking = []
        for place in self.discovery.ranking(estimates[0], failed)[:MOST_RANKED]:
            row, computed = pool.rows[indices[place]] or {}, bool(np.isfinite(y[place]))
            value, *interval = estimates[:, place].tolist()
            ranking.append(
                {
                    "name": names[place],
                    "material_id": row.get("material_id"),
                    "value": value,
                    "interval": self._numerical_interval(row, pool) if computed else interval,
                    "source": "computed" if computed else "predicted",
                    "doubt": doubts[place],
                    "fidelity": row.get("fidelity"),
                }
            )
        known = np.flatnonzero(np.isfinite(y))
        result |= {
            "level": self.level,
            "shortlist": ranking[: self.shortlist],
            "ranking": ranking,
            "pca": component_map(data.X, self.components, known, names, data.predictors),
        }
        return result | {"summary": self._summary(result, len(pool.rows))}

    def _numerical_interval(self, row: Record, pool: Pool) -> list[float] | None:
        """From the field that holds the target's error, if its document has one."""
        _, name, place = pool.columns[self.target]
        if f"{name}_error" not in row:
            return None
        value, error = (row[k] if place is None else row[k][place] for k in (name, f"{name}_error"))
        return [value - error, value + error]

    def _summary(self, result: Record, count: int) -> Summary:
        def line(rank: int, each: dict[str, Any]) -> list[Any]:
            bounds = each["interval"] or [None, None]
            trusted = "" if each["source"] == "computed" else "no" if each["doubt"] else "yes"
            return [rank, each["name"], each["value"], *bounds, each["source"], trusted]

        return [
            f"{self.name}: {len(result['observations'])} of {count} materials were "
            f"tried. The {'lowest' if self.goal == 'min' else 'highest'}:",
            "",
            table(
                ["rank", "name", self.target, "from", "to", "source", "trusted"],
                (line(rank, each) for rank, each in enumerate(result["shortlist"], 1)),
            ),
            "",
            f"A prediction has a {self.level:.0%} interval; a computed value has its 95% "
            f"numerical one. Neither holds the error of the engine, {result['engine_label']}.",
            *left_out_summary(result["left_out"]),
        ]


def _name(pool: Pool, index: int) -> str:
    return (pool.rows[index] or {}).get("crystal_name") or pool.candidates[index].name
