"""The search step: compute the most promising materials, refit, and repeat within a budget."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from jobflow import Flow, Job, OutputReference, Response, job
from monty.json import MSONable, jsanitize
from pydantic import Field

from thermaflow.documents import Record
from thermaflow.errors import InputError
from thermaflow.learning.dataset import Dataset, Sample, build_dataset
from thermaflow.learning.summaries import left_out_summary, table
from thermaflow.material import Material, digest
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.outcomes import job_config
from thermaflow.properties.plan import Plan
from thermaflow.settings import from_mapping
from thermaflow.storage.cache import JobCache
from thermaflow.storage.parcels import Parcel
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import Filing, Request, Row, build_rows
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.step import LearningStep
from thermaflow.workflow.learning.table import (
    Candidate,
    Columns,
    entries_from,
    slim,
    states,
    stored_columns,
)
from thermaflow.workflow.materials import plan_materials

PART = 200  # structures in one parcel, since a round opens only those of its picks

# One chosen material: its `index` in the pool, its `round`, and the `prediction` and `std` then.
Pick = dict[str, Any]


@dataclass
class Pool:
    """The candidates as a round sees them, each under its index."""

    candidates: list[Candidate]
    rows: list[Row | None]
    columns: Columns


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
        columns = Columns(campaign.makers)
        columns.check([step.target], "target")
        columns.check(step.columns, "predictor")
        if step.start > step.budget:
            raise InputError(f"kriging step: start = {step.start} is above budget = {step.budget}")
        if columns[step.target].maker.kind in step.cheap(campaign.makers):
            raise InputError(
                f"kriging step: the predictors would compute {step.target} for every material, "
                "which leaves nothing to search for"
            )
        return step

    @property
    def columns(self) -> list[str]:
        return stored_columns(self.predictors)

    def cheap(self, makers: Sequence[PropertyMaker]) -> set[str]:
        """The properties that the predictors come from, with those that they start from."""
        columns = Columns(makers)
        kinds = {columns[name].maker.kind for name in self.columns}
        return kinds and {*kinds, "relaxation", "polymorph"}

    def plan(self, campaign: Campaign, plan: Plan) -> Record | None:
        makers, materials = campaign.makers, campaign.materials
        cheap = self.cheap(makers)
        known = [each for each in plan.entries.values() if each["property"] in cheap]
        key = self.key(makers, states(known, campaign.material_ids))
        if cached := not plan.outputs and plan.recall(key):
            earlier = [materials[pick["index"]] for pick in cached["observations"]]
            plan_materials(plan, earlier, makers, campaign.search)  # some may be lost or retried
            picked = [each.row_id(campaign.engine_id) for each in earlier]
            inputs = digest(states(slim(plan.entries.values()), picked))
            if not plan.outputs and inputs == cached["inputs"]:
                return cached
        parts = [
            plan.pack([(m.structure, m.origin, m.source) for m in materials[start : start + PART]])
            for start in range(0, len(materials), PART)
        ]
        index = plan.pack([[tuple(Candidate.of(each)) for each in materials], slim(known)])
        loop = Loop(self, index, parts, campaign.search, plan.request)
        plan.jobs.append(loop.next_job(plan.outputs, makers))
        plan.outputs = [*plan.outputs, plan.jobs[-1].output]
        return None

    def dataset(self, pool: Pool) -> tuple[Dataset, dict[int, str]]:
        """The predictors, each sample named by its index in the pool; and why any has none."""
        names, samples, reasons = self.columns, [], {}
        for index, (candidate, row) in enumerate(zip(pool.candidates, pool.rows, strict=True)):
            if problem := pool.columns.problem(row, names):
                reasons[index] = problem
            else:
                values = pool.columns.read(row, names)
                samples.append(Sample(str(index), candidate.formula, values, None))
        data = build_dataset(samples, self.target, self.predictors)
        return data, reasons | {int(each["name"]): each["reason"] for each in data.left_out}

    def observe(self, pick: Pick, pool: Pool) -> Pick:
        """The pick with its name and its `value`, or the `reason` that it has none."""
        row = pool.rows[pick["index"]]
        reason = pool.columns.problem(row, [self.target])
        value = None if reason else pool.columns.read(row, [self.target])[self.target]
        if value is None and not reason:
            reason = f"it has no {self.target}"
        name = pool.candidates[pick["index"]].name
        return {**pick, "name": name, "value": value, "reason": reason}

    def choose(self, data: Dataset, observed: Sequence[Pick], pool: Pool) -> list[Pick]:
        """The next batch: at random until `start` materials have a value, then by the model."""
        indices, y, failed = known_values(data, observed)
        room = self.budget - len(observed)
        if (lacking := self.start - np.isfinite(y).sum()) > 0:
            shuffled = np.random.default_rng(self.seed).permutation(len(pool.candidates))
            untried = shuffled[np.isin(shuffled, indices[np.isnan(y) & ~failed])]
            drawn = untried[: min(lacking, room)]
            picks = [{"index": int(each), "chosen_by": "random"} for each in drawn]
        else:
            suggested = self.suggest(data.X, y, failed, room) if room else {}
            picks = [{"index": int(indices[row]), **each} for row, each in suggested.items()]
        number = observed[-1]["round"] + 1 if observed else 0
        return [{"round": number, "prediction": None, "std": None, **each} for each in picks]

    def suggest(
        self, X: np.ndarray, y: np.ndarray, failed: np.ndarray, room: int
    ) -> dict[int, Pick]:
        """By row of X, with what the model expects of each."""
        from thermaflow.learning.kriging import Kriging

        rows = np.flatnonzero(~failed)
        kriging = Kriging(self.goal, self.acquisition, min(self.batch, room))
        return {
            rows[each.row]: {"prediction": each.prediction, "std": each.std, "chosen_by": "kriging"}
            for each in kriging.suggest(X[rows], y[rows])
        }

    def conclude(self, result: Record, data: Dataset, pool: Pool) -> Record:
        """Add to a result that has its `observations`, `best` and `left_out`."""
        observed, best = result["observations"], result["best"]
        headline = f"{self.name}: kriging found nothing, as {result['reason']}."
        if best:
            headline = (
                f"{self.name}: kriging computed {len(observed)} of {len(pool.rows)} materials. "
                f"The {'highest' if self.goal == 'max' else 'lowest'} {self.target} among them is "
                f"{best['value']:.4g}, for {best['name']}."
            )
        shown = ("round", "name", "prediction", "std", "value")
        history = table(
            ["round", "name", "predicted", "±1σ", "computed"],
            ([each[name] for name in shown] for each in observed),
        )
        return result | {"summary": [headline, "", history, *left_out_summary(result["left_out"])]}


def known_values(data: Dataset, observed: Sequence[Pick]) -> tuple[np.ndarray, ...]:
    """For each row of `data`: its index in the pool, its value or NaN, and whether it failed."""
    indices = np.array([int(sample.name) for sample in data.samples], dtype=int)
    tried = {each["index"]: each["value"] for each in observed}
    y = np.array([tried.get(index) for index in indices.tolist()], dtype=float)
    return indices, y, np.isin(indices, list(tried)) & np.isnan(y)


@dataclass
class Loop(MSONable):
    """All that a round needs.

    A round looks only at the materials that the loop itself chose, whatever else the cache
    holds. So a run that was cut off replays its picks from there, and carries on.
    """

    step: KrigingStep
    index: Parcel  # the candidates, and the entries of their predictors
    parts: list[Parcel]  # their structures
    search: Any
    request: Request
    picks: list[Pick] = field(default_factory=list)
    entries: str = "[]"  # of the picks, as JSON

    def next_job(self, outputs: list[OutputReference], makers: Sequence[PropertyMaker]) -> Job:
        following = search_round(self, list(outputs), *makers)
        following.name = f"kriging {self.step.name} after {len(self.picks)}"
        return following

    def material(self, index: int, name: str, store: ResultStore | None) -> Material:
        return Material(name, *self.parts[index // PART].open(store)[index % PART])


@job(config=job_config())
def search_round(loop: Loop, outputs: list[Any], *makers: PropertyMaker) -> Record | Response:
    """Replace itself with the next batch's jobs and the round after them, or give the result."""
    step, cache = loop.step, JobCache()
    listed, known = loop.index.open(cache.store)
    entries, plan = json.loads(loop.entries), Plan(loop.request, cache.store)
    if loop.picks:
        entries += entries_from(outputs)
    else:  # the predictors have been computed
        cheap = step.cheap(makers)
        known += [each for each in entries_from(outputs) if each["property"] in cheap]
        loop = replace(loop, index=plan.pack([listed, known]))
    candidates = list(starmap(Candidate, listed))
    engine_id = makers[0].engine.id
    material_ids = [each.row_id(engine_id) for each in candidates]
    rows = build_rows(known)
    key = step.key(makers, states(known, material_ids))
    pool = Pool(candidates, [rows.get(each) for each in material_ids], Columns(makers))
    (data, reasons), picks = step.dataset(pool), loop.picks
    while True:
        rows = build_rows([*entries, *slim(plan.entries.values())])
        for pick in picks:
            pool.rows[pick["index"]] = rows.get(material_ids[pick["index"]])
        observed = [step.observe(pick, pool) for pick in picks]
        if plan.jobs or not (batch := step.choose(data, observed, pool)):
            break
        picks = [*picks, *batch]
        chosen = [loop.material(p["index"], listed[p["index"]][0], cache.store) for p in batch]
        plan_materials(plan, chosen, makers, loop.search)
    entries += slim(plan.entries.values())
    if plan.jobs:
        plan.lighten(cache.store)
        loop = replace(loop, picks=picks, entries=json.dumps(entries))
        following = loop.next_job(plan.outputs, makers)
        declared = cache.file({}, {"entries": plan.changed})
        return Response(declared, replace=Flow([*plan.jobs, following], output=following.output))

    reasons |= {each["index"]: each["reason"] for each in observed if each["reason"]}
    valued = [each for each in observed if each["value"] is not None]
    best = {"max": max, "min": min}[step.goal](valued, key=lambda each: each["value"], default=None)
    result = step.record(
        key, makers, None if best else f"no material gave a value of {step.target}"
    )
    result |= {
        "inputs": digest(states(entries, [material_ids[pick["index"]] for pick in picks])),
        "goal": step.goal,
        "predictors": step.predictors,
        "best": best,
        "observations": observed,
        "left_out": [{"name": candidates[i].name, "reason": reasons[i]} for i in sorted(reasons)],
    }
    result = jsanitize(step.conclude(result, data, pool))
    filing: Filing = {"record": True, "learning": loop.request, "entries": plan.changed}
    return cache.file(result, filing) | {"gathered": entries}
