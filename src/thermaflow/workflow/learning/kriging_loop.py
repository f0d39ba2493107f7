"""Live kriging: compute the most promising materials, refit, and repeat within a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from jobflow import Flow, Job, OutputReference, Response, job
from monty.json import MSONable
from pydantic import Field

from thermaflow.errors import InputError
from thermaflow.learning.dataset import Dataset, Sample, build_dataset
from thermaflow.learning.summaries import left_out_summary, table
from thermaflow.material import Material
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.outcomes import job_config
from thermaflow.properties.plan import Plan
from thermaflow.settings import from_mapping
from thermaflow.storage.results import ResultStore
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.graph import plan_materials
from thermaflow.workflow.learning.columns import (
    Columns,
    Row,
    check_columns,
    column_makers,
    formula_of,
    stored_columns,
)
from thermaflow.workflow.learning.step import Document, LearningStep

# One chosen material: its `index` in the pool, its `round`, and the `prediction` and `std` then.
Pick = dict[str, Any]


@dataclass(kw_only=True)
class KrigingStep(LearningStep):
    """Search the campaign's materials for the highest or lowest `target`.

    Properties named in `predictors` are computed for every material first; the others only
    for the chosen ones. `budget` counts every material tried, the random `start` included.
    """

    budget: Annotated[int, Field(ge=3)]
    predictors: list[str] = field(default_factory=lambda: ["composition"])
    start: Annotated[int, Field(ge=3)] = 5
    batch: Annotated[int, Field(ge=1)] = 1
    goal: Literal["max", "min"] = "max"
    acquisition: Literal["z_score", "expected_improvement"] = "z_score"
    seed: Annotated[int, Field(ge=0)] = 0

    method: ClassVar[str] = "kriging"
    chooses_materials: ClassVar[bool] = True

    @classmethod
    def read(cls, settings: Mapping[str, Any], folder: Path, campaign: Campaign) -> Self:
        step = from_mapping(cls, settings, f"{cls.method} step")
        check_columns([step.target], campaign.makers, "target")
        check_columns(step.columns, campaign.makers, "predictor")
        if step.start > step.budget:
            raise InputError(f"kriging step: start = {step.start} is above budget = {step.budget}")
        if column_makers(campaign.makers).get(step.target) in step.cheap(campaign.makers):
            raise InputError(
                f"kriging step: the predictors would compute {step.target} for every material, "
                "which leaves nothing to search for"
            )
        return step

    @property
    def columns(self) -> list[str]:
        return stored_columns(self.predictors)

    def cheap(self, makers: Sequence[PropertyMaker]) -> list[PropertyMaker]:
        """The Makers that the predictors come from, with the relaxation that they start from."""
        sources = column_makers(makers)
        kinds = {sources[name].kind for name in self.columns}
        return [maker for maker in makers if kinds and maker.kind in (*kinds, "relaxation")]

    def jobs(self, campaign: Campaign, plan: Plan, after: list[OutputReference]) -> list[Job]:
        search, makers = campaign.structure_search, campaign.makers
        if cheap := self.cheap(makers):
            plan_materials(plan, campaign.materials, cheap, search)
        if stored := plan.store and self.result(campaign, plan.store):
            earlier = [campaign.materials[pick["index"]] for pick in stored["observations"]]
            plan_materials(plan, earlier, makers, search)  # any that were cut off or are retried
        if not after and self.is_current(campaign, plan):
            return []
        first = plan.take_jobs()
        pool = list(campaign.materials)
        loop = self.loop_class()(self, self.key(campaign), pool, list(makers), search)
        return [*first, loop.next_job([], after + [each.output for each in first])]

    def loop_class(self) -> type["Loop"]:
        return Loop


@dataclass
class Loop(MSONable):
    """All that a round needs.

    A round looks only at the materials that the loop itself chose, whatever else the store
    holds. So a run that was cut off replays its picks from stored results and carries on.
    """

    step: KrigingStep
    key: str
    pool: list[Material]
    makers: list[PropertyMaker]
    search: Any

    def next_job(self, picks: list[Pick], after: list[OutputReference]) -> Job:
        following = kriging_round(self, picks, after)
        following.name = f"kriging {self.step.name} after {len(picks)}"
        return following

    def row_ids(self) -> list[str]:
        return [material.row_id(self.makers[0].engine.id) for material in self.pool]

    def candidates(self, rows: Sequence[Row | None]) -> tuple[Dataset, dict[int, str]]:
        """The predictors, each sample named by its index in the pool; and why any has none."""
        columns, names = Columns(self.makers), self.step.columns
        samples, excuses = [], {}
        for index, (material, row) in enumerate(zip(self.pool, rows, strict=True)):
            if problem := columns.problem(row, names):
                excuses[index] = problem
            else:
                values = columns.values(row, names)
                samples.append(Sample(str(index), formula_of(material), values, None))
        data = build_dataset(samples, self.step.target, self.step.predictors)
        return data, excuses | {int(each["name"]): each["reason"] for each in data.left_out}

    def observe(self, picks: Sequence[Pick], rows: Sequence[Row | None]) -> list[Pick]:
        """The picks, each with its name and its `value`, or the `reason` that it has none."""
        columns, target = Columns(self.makers), self.step.target
        observed = []
        for pick in picks:
            row = rows[pick["index"]]
            reason = columns.problem(row, [target])
            value = None if reason else columns.values(row, [target])[target]
            name = self.pool[pick["index"]].name
            observed.append({**pick, "name": name, "value": value, "reason": reason})
        return observed

    def choose(self, data: Dataset, observed: Sequence[Pick]) -> list[Pick]:
        """The next batch: at random until `start` materials have a value, then by kriging."""
        from thermaflow.learning.kriging import Kriging

        step = self.step
        tried = {each["index"]: each["value"] for each in observed}
        indices = np.array([int(sample.name) for sample in data.samples], dtype=int)
        usable = np.array([tried.get(index, 0) is not None for index in indices], dtype=bool)
        indices, y = indices[usable], np.array([tried.get(i) for i in indices[usable]], dtype=float)
        room = step.budget - len(observed)
        number = observed[-1]["round"] + 1 if observed else 0
        if (lacking := step.start - np.isfinite(y).sum()) > 0 or room == 0:
            shuffled = np.random.default_rng(step.seed).permutation(len(self.pool))
            untried = shuffled[np.isin(shuffled, indices[np.isnan(y)])]
            return [
                {"index": int(index), "round": number, "prediction": None, "std": None}
                for index in untried[: max(0, min(lacking, room))]
            ]
        kriging = Kriging(step.goal, step.acquisition, min(step.batch, room))
        return [
            {
                "index": int(indices[s.row]),
                "round": number,
                "prediction": s.prediction,
                "std": s.std,
            }
            for s in kriging.suggest(data.X[usable], y)
        ]

    def conclude(
        self, observed: list[Pick], rows: Sequence[Row | None], excuses: dict[int, str]
    ) -> Document:
        step = self.step
        excuses = excuses | {each["index"]: each["reason"] for each in observed if each["reason"]}
        left_out = [{"name": self.pool[i].name, "reason": excuses[i]} for i in sorted(excuses)]
        valued = [each for each in observed if each["value"] is not None]
        extreme = max if step.goal == "max" else min
        best = extreme(valued, key=lambda each: each["value"]) if valued else None
        reason = None if best else f"no material gave a value of {step.target}"
        headline = f"{step.name}: kriging found nothing, as {reason}."
        if best:
            headline = (
                f"{step.name}: kriging computed {len(observed)} of {len(self.pool)} materials. "
                f"The {'highest' if step.goal == 'max' else 'lowest'} {step.target} among them is "
                f"{best['value']:.4g}, for {best['name']}."
            )
        shown = ("round", "name", "prediction", "std", "value")
        history = table(
            ["round", "name", "predicted", "±1σ", "computed"],
            ([each[name] for name in shown] for each in observed),
        )
        return {
            **step.document(self.key, [row for row in rows if row], self.makers, reason),
            "goal": step.goal,
            "predictors": step.predictors,
            "best": best,
            "observations": observed,
            "left_out": left_out,
            "summary": [headline, "", history, *left_out_summary(left_out)],
        }


@job(config=job_config(resolve_references=False))
def kriging_round(loop: Loop, picks: list[Pick], after: list[OutputReference]) -> str | Response:
    """Replace itself with the next batch's jobs and the round after them, or store the result."""
    store, row_ids = ResultStore.current(), loop.row_ids()

    def stored_rows() -> list[Row | None]:
        found = {row["material_id"]: row for row in store.rows(row_ids)}
        return [found.get(row_id) for row_id in row_ids]

    rows = stored_rows()
    data, excuses = loop.candidates(rows)
    while batch := loop.choose(data, loop.observe(picks, rows)):
        picks = [*picks, *batch]
        plan = Plan(store)
        plan_materials(plan, [loop.pool[p["index"]] for p in batch], loop.makers, loop.search)
        jobs = plan.take_jobs()
        plan.announce()
        if jobs:
            following = loop.next_job(picks, [each.output for each in jobs])
            return Response(replace=Flow([*jobs, following], output=following.output))
        rows = stored_rows()
    store.put("learning", loop.conclude(loop.observe(picks, rows), rows, excuses))
    return loop.key
