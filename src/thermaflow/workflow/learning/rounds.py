"""A search in the graph: each round replaces itself with its batch's jobs and the next round."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import starmap
from typing import Any

from jobflow import Flow, Job, OutputReference, Response, job
from monty.json import MSONable, jsanitize

from thermaflow.documents import Record
from thermaflow.material import Material, digest
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.outcomes import job_config
from thermaflow.properties.plan import Plan
from thermaflow.storage.cache import JobCache
from thermaflow.storage.parcels import Parcel
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import Entry, Filing, Request, build_rows
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.choices import Pick, Standing, observe
from thermaflow.workflow.learning.pool import Pool
from thermaflow.workflow.learning.search_settings import Search
from thermaflow.workflow.learning.shortlist import conclusion
from thermaflow.workflow.learning.table import Candidate, Columns, entries_from, slim, states
from thermaflow.workflow.materials import plan_materials

PART = 200  # materials in one parcel, since a round opens only those of its picks


def plan_search(step: Search, campaign: Campaign, plan: Plan) -> Record | None:
    """Give the cached result if its picks still have their values, or else add the first round."""
    makers, materials = campaign.makers, campaign.materials
    cheap = step.cheap(makers)
    known = [each for each in plan.entries.values() if each["property"] in cheap]
    key = step.key(makers, states(known, campaign.material_ids))
    if cached := not plan.outputs and plan.recall(key):
        stages, picks = step.stages(makers), [*cached["observations"], *cached["confirmations"]]
        for pick in {each["material_id"]: each for each in picks}.values():  # its last stage
            plan_materials(plan, [materials[pick["index"]]], stages[pick["stage"]], campaign.search)
        if not plan.outputs and _inputs(slim(plan.entries.values()), picks) == cached["inputs"]:
            return cached
    parts = [
        plan.pack([(m.name, m.structure, m.origin, m.source) for m in materials[at : at + PART]])
        for at in range(0, len(materials), PART)
    ]
    index = plan.pack([[tuple(Candidate.of(each)) for each in materials], slim(known)])
    loop = Loop(step, index, parts, campaign.search, plan.request)
    plan.jobs.append(loop.next_job(plan.outputs, makers))
    plan.outputs = [*plan.outputs, plan.jobs[-1].output]
    return None


@dataclass
class Loop(MSONable):
    """All that a round needs.

    A round looks only at the materials that the loop itself chose, whatever else the cache
    holds. So a run that was cut off replays its picks from there, and carries on.
    """

    step: Search
    index: Parcel  # the candidates and their predictors' entries; from the first round on, the Pool
    parts: list[Parcel]  # the materials
    search: Any
    request: Request
    key: str = ""  # of the result, from the first round on
    picks: list[Pick] = field(default_factory=list)
    entries: str = "{}"  # of the picks, by stage, as JSON

    def next_job(self, outputs: list[OutputReference], makers: Sequence[PropertyMaker]) -> Job:
        following = search_round(self, list(outputs), *makers)
        following.name = f"{self.step.method} {self.step.name} after {len(self.picks)}"
        return following

    def material(self, index: int, store: ResultStore | None) -> Material:
        return Material(*self.parts[index // PART].open(store)[index % PART])


@job(config=job_config())
def search_round(loop: Loop, outputs: list[Any], *makers: PropertyMaker) -> Record | Response:
    """Replace itself with the next batch's jobs and the round after them, or give the result."""
    step, cache, columns = loop.step, JobCache(), Columns(makers)
    stages, cheap = step.stages(makers), step.cheap(makers)
    early = [each for each in step.conditions if columns[each.column].maker.kind in cheap]
    late = [each for each in step.conditions if each not in early]
    plans = {
        stage: Plan(_later(loop.request, place), cache.store) for place, stage in enumerate(stages)
    }
    entries = {stage: [] for stage in stages} | json.loads(loop.entries)
    if loop.picks:
        pool = Pool(**loop.index.open(cache.store))
        entries[loop.picks[-1]["stage"]] += entries_from(outputs)
    else:  # the predictors have been computed
        listed, known = loop.index.open(cache.store)
        known += [each for each in entries_from(outputs) if each["property"] in cheap]
        engine_id = makers[0].engine.id
        candidates = {each.row_id(engine_id): each for each in starmap(Candidate, listed)}
        pool = Pool.of(candidates, build_rows(known), columns, step, early)
        loop = replace(loop, key=step.key(makers, states(known, list(candidates))))
        loop.index = next(iter(plans.values())).pack(pool.plain())

    picks, plan = list(loop.picks), next(iter(plans.values()))
    while not plan.jobs:
        rows = {k: build_rows([*entries[k], *slim(v.entries.values())]) for k, v in plans.items()}
        observed = [
            observe(pick, rows[pick["stage"]].get(pick["material_id"]), step, columns, late)
            for pick in picks
        ]
        standing = Standing(step, pool, observed, late)
        if not (batch := standing.next_batch()):
            break
        plan, wanted = plans[batch[0]["stage"]], stages[batch[0]["stage"]]
        chosen = [loop.material(pick["index"], cache.store) for pick in batch]
        plan_materials(plan, chosen, wanted, loop.search)
        engine_id = plan.resolved(wanted[0]).engine_id
        picks += [
            p | {"material_id": m.row_id(engine_id)} for p, m in zip(batch, chosen, strict=True)
        ]
    for stage, each in plans.items():
        entries[stage] += slim(each.entries.values())
        each.lighten(cache.store)
    changed = _last({stage: each.changed for stage, each in plans.items()}, entries)
    if plan.jobs:
        loop = replace(loop, picks=picks, entries=json.dumps(entries))
        following = loop.next_job(plan.outputs, makers)
        declared = cache.file({}, {"entries": changed})
        return Response(declared, replace=Flow([*plan.jobs, following], output=following.output))

    gathered, found = _last(entries, entries), conclusion(standing, makers[0].engine)
    result = step.record(loop.key, makers, found.pop("reason"))
    result |= found | {"inputs": _inputs(gathered, picks)}
    filing: Filing = {"record": True, "learning": loop.request, "entries": changed}
    return cache.file(jsanitize(result), filing) | {"gathered": gathered}


def _later(request: Request, ticks: int) -> Request:
    """In a row a later request prevails, as a later stage's result must."""
    at = datetime.fromisoformat(request["at"]) + timedelta(microseconds=ticks)
    return {**request, "at": at.isoformat(timespec="microseconds")}


def _last(entries: Mapping[str, list[Entry]], asked: Mapping[str, list[Entry]]) -> list[Entry]:
    """Of these entries by stage, those whose place in a row no later stage has `asked` for."""
    last = {(e["material_id"], e["property"]): stage for stage in asked for e in asked[stage]}
    return [
        each
        for stage in entries
        for each in entries[stage]
        if last[each["material_id"], each["property"]] == stage
    ]


def _inputs(entries: Sequence[Entry], picks: Sequence[Pick]) -> str:
    return digest(states(entries, [pick["material_id"] for pick in picks]))
