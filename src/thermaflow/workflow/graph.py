"""The jobflow graph of a campaign. Building it may read a store, and writes nothing."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from jobflow import Flow, Job, job

from thermaflow.documents import Record
from thermaflow.properties.outcomes import job_config
from thermaflow.properties.plan import Plan
from thermaflow.storage.cache import JobCache
from thermaflow.storage.config import StoreLike, as_store
from thermaflow.storage.parcels import Parcel
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import Row, build_rows, new_request
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.table import gather
from thermaflow.workflow.materials import plan_materials, wanted_makers

BATCH = 250  # materials whose outputs one job gathers for the learning steps
_DECLARED_AT_ONCE = 1000  # entries


@dataclass
class Graph:
    """A campaign's missing jobs in three stages, each of which needs only those before it."""

    campaign: Campaign
    plan: Plan
    shared: list[Job] = field(default_factory=list)  # what several materials need, such as atoms
    batches: list[list[Job]] = field(default_factory=list)
    learning: list[Job] = field(default_factory=list)
    # To be filed when the jobs start: what is pending, what the cache has, and what has lapsed.
    declarations: list[Record] = field(default_factory=list)

    @property
    def jobs(self) -> list[Job]:
        return [*self.shared, *(each for batch in self.batches for each in batch), *self.learning]

    def declare(self, store: ResultStore) -> None:
        """For runners whose jobs all reach this store."""
        with store.deferred():
            self.plan.lighten(store)
            for declaration in self.declarations:
                store.file(declaration)

    def results(self, store: ResultStore) -> tuple[list[Row], list[Record]]:
        """Its rows, with nothing that another campaign asked for, and its learning results."""
        campaign, asked = self.campaign, defaultdict(set)
        current = store.find("learning", {"owner": campaign.owner, "engine_id": campaign.engine_id})
        by_name = {each["name"]: each for each in current}
        learned = [by_name[step.name] for step in campaign.learning if step.name in by_name]
        for entry in self.plan.entries.values():
            asked[entry["material_id"]].add(entry["property"])
        for pick in (pick for result in learned for pick in result.get("observations", ())):
            material = campaign.materials[pick["index"]]
            kinds = [maker.kind for maker in wanted_makers(campaign.makers, material)]
            asked[material.row_id(campaign.engine_id)].update(kinds, ["polymorph"])
        entries = (
            store.among("entries", asked, "material_id")
            if self.jobs
            else iter(self.plan.entries.values())
        )
        rows = build_rows(
            each for each in entries if each["property"] in asked[each["material_id"]]
        )
        later = [pick for result in learned for pick in result.get("confirmations", ())]
        anchored = store.rows(pick["material_id"] for pick in later if pick["stage"] == "anchored")
        return [*(rows[each] for each in campaign.material_ids if each in rows), *anchored], learned


def build_graph(
    campaign: Campaign,
    store: ResultStore | None,
    retry_failed: bool,
    batch_size: int = 0,
    portable: bool = False,
) -> Graph:
    campaign = replace(campaign)  # with its ids worked out anew, as files may have changed
    plan = Plan(new_request(campaign.name, campaign.owner, retry_failed), store, portable=portable)
    batch_size = batch_size or BATCH
    graph, makers, materials = Graph(campaign, plan), campaign.upfront_makers(), campaign.materials
    gathered = []
    for start in range(0, len(materials), batch_size) if makers else ():
        plan_materials(plan, materials[start : start + batch_size], makers, campaign.search)
        jobs = plan.take_jobs()
        graph.shared += [each for each in jobs if each.uuid in plan.shared_jobs]
        batch = [each for each in jobs if each.uuid not in plan.shared_jobs]
        if campaign.learning and plan.outputs and len(materials) > batch_size:
            batch.append(gather(plan.outputs))
            gathered.append(batch[-1].output)
            plan.outputs = []
        graph.batches += [batch] if batch else []
    plan.outputs += gathered
    # Steps that choose what to compute go first, so that the others have results to learn from.
    steps = sorted(campaign.learning, key=lambda step: not step.chooses_materials)
    cached = [result for step in steps if (result := step.plan(campaign, plan))]
    graph.learning = plan.take_jobs()
    if store is not None:
        graph.declarations = _declarations(campaign, plan, cached, store)
    return graph


def build_flow(
    campaign: Campaign, store: StoreLike | None = None, retry_failed: bool = False
) -> Flow:
    """One jobflow flow for a whole campaign. It writes nothing.

    campaign: a `Campaign`.
    store: if given, the flow holds only what is missing there. It is a run's folder, a store file
        or a jobflow `JobStore`.
    retry_failed: compute again whatever did not end as `ok`.
    """
    cache = None if store is None else as_store(store, create=False)
    graph = build_graph(campaign, cache, retry_failed, portable=True)
    declaring = [declare(Parcel.of(each)) for each in graph.declarations]
    return Flow([*declaring, *graph.jobs], name=campaign.name)


@job(config=job_config())
def declare(declaration: Parcel) -> Record:
    output = declaration.open(None)
    return JobCache().file(output, output["filing"])


def _declarations(
    campaign: Campaign, plan: Plan, cached: list[Record], store: ResultStore
) -> list[Record]:
    changed = list({each["entry_id"]: each for each in plan.changed}.values())
    declarations: list[Record] = [
        {"filing": {"entries": changed[start : start + _DECLARED_AT_ONCE]}}
        for start in range(0, len(changed), _DECLARED_AT_ONCE)
    ]
    for result in cached:
        shown = store.get("learning", result["key"]) or {}
        if (shown.get("owner"), shown.get("completed_at")) != (
            campaign.owner,
            result["completed_at"],
        ):
            declarations.append(result | {"filing": {"learning": plan.request}})
    earlier: dict[str, Any] = {
        "owner": campaign.owner,
        "before": plan.request["at"],
        "engine_id": campaign.engine_id,
        "keep": [result["key"] for result in cached],
        "names": [material.name for material in campaign.materials],
    }
    pending, steps = store.lapsed(**earlier)
    if pending or steps:
        earlier["names"] = sorted({each["header"].get("name", "") for each in pending})
        declarations.append({"filing": {"lapse": earlier}})
    return declarations
