"""What a run would do, and roughly how long it would take."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jobflow import Job

from thermaflow.material import Material
from thermaflow.properties.base import PropertyMaker
from thermaflow.workflow.costs import JOB_SECONDS, Costs
from thermaflow.workflow.graph import Graph
from thermaflow.workflow.materials import wanted_makers

START_SECONDS = 2.0
LEARNING_SECONDS = 5.0
SAMPLE = 200  # of the jobs of each kind, from which the time of all is estimated


def preview(graph: Graph, cores: int) -> dict[str, Any]:
    """The graph with its jobs grouped by kind, and an estimate of time."""
    campaign, jobs = graph.campaign, graph.jobs
    cost = Costs(campaign)
    steps = graph.plan.steps
    kinds = {j.uuid: steps[j.uuid][0] if j.uuid in steps else j.function.__name__ for j in jobs}
    seconds: dict[str, float] = defaultdict(float)
    parents: dict[str, set[str]] = defaultdict(set)
    longest = 0.0

    def all_properties(
        material: Material, makers: Sequence[PropertyMaker], cost: Costs = cost
    ) -> float:
        wanted = wanted_makers(makers, material)
        sharing = {cost.samplings[m.kind]: m.kind for m in wanted if m.kind in cost.samplings}
        forces = sum(cost("force_constants", material, kind) for kind in sharing.values())
        return forces + sum(cost(maker.kind, material) for maker in wanted)

    counts = Counter(kinds.values())
    for job in _sample(jobs, kinds):
        kind = kinds[job.uuid]
        parents[kind].update(kinds[parent] for parent in job.input_uuids)
        materials = [each for each in job.function_args if isinstance(each, Material)]
        if kind == "gather":
            seconds[kind] += JOB_SECONDS
        elif isinstance(job.maker, PropertyMaker):
            seconds[kind] += (own := cost(*steps[job.uuid], job.maker.kind))
            longest = max(longest, own)
        elif materials:  # the properties of a formula, planned once its structure is found
            makers = [each for each in job.function_args if isinstance(each, PropertyMaker)]
            seconds[kind] += all_properties(materials[0], makers)
        else:
            seconds[kind] += LEARNING_SECONDS
    seconds = {kind: total * max(counts[kind] / SAMPLE, 1) for kind, total in seconds.items()}
    loops = [step for step in campaign.learning if step.chooses_materials] if jobs else []
    chosen = 0.0
    for step in loops:
        for place, own in enumerate(step.stages(campaign.makers).values()):
            staged = Costs(replace(campaign, makers=tuple(own)))
            picks = campaign.materials[: step.confirm if place else step.budget]
            chosen += sum(all_properties(material, own, staged) for material in picks)
    total = sum(seconds.values()) + chosen
    # One long job can hold up the end, and spare cores help it only a little.
    elapsed = START_SECONDS + max(total / cores, longest / cores**0.5)
    return {
        "materials": len(campaign.materials),
        "jobs": len(jobs),
        "steps": [
            {"step": kind, "jobs": count, "after": sorted(parents[kind]), "seconds": seconds[kind]}
            for kind, count in counts.items()
        ],
        "adds_jobs": bool(loops)
        or campaign.engine.fidelity == "dft"
        or any(material.structure is None for material in campaign.materials),
        "cores": cores,
        "estimated_seconds": elapsed if jobs else 0.0,
    }


def _sample(jobs: Sequence[Job], kinds: Mapping[str, str]) -> Iterator[Job]:
    groups = defaultdict(list)
    for job in jobs:
        groups[kinds[job.uuid]].append(job)
    for group in groups.values():  # kinds of equal count get the same materials, whose size is kept
        yield from random.Random(0).sample(group, min(len(group), SAMPLE))
