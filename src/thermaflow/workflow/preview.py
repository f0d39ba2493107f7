"""What a run would do, and roughly how long it would take."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from jobflow import Job

from thermaflow.engines.base import Engine
from thermaflow.material import Material, to_atoms
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.properties.base import PropertyMaker
from thermaflow.workflow.graph import Graph
from thermaflow.workflow.materials import wanted_makers

START_SECONDS = 2.0
JOB_SECONDS = 0.01
LEARNING_SECONDS = 5.0
SAMPLE = 200  # of the jobs of each kind, from which the time of all is estimated


class Size(NamedTuple):
    atoms: int  # in the primitive cell
    operations: int  # of its point group


TYPICAL_CRYSTAL = Size(6, 12)  # for a formula, whose structure is not known yet


class Work(NamedTuple):
    calls: float  # force evaluations
    atoms: int  # in each
    seconds: float = 0.0  # besides those


def _steps(size: Size) -> float:
    """A relaxation takes longer the more coordinates symmetry leaves free."""
    return 4 + 12 * (size.atoms / size.operations) ** 0.7


# Typical work by kind of step. Any other property counts as one relaxation.
WORK: dict[str, Callable[[Size], Work]] = {
    "isolated_atom": lambda size: Work(2, 4),
    "cohesive_energy": lambda size: Work(0, 1),
    "bulk_modulus": lambda size: Work(2 * _steps(size) - 6, size.atoms),
    "elasticity": lambda size: Work(8 * _steps(size) - 30, size.atoms),
    "force_constants": lambda size: Work(40 + 60 * size.atoms / size.operations, 190, size.atoms),
    "conductivity": lambda size: Work(0, 1, size.atoms**1.5 * (48 / size.operations) ** 0.5 / 2),
    "screening": lambda size: Work(500, 12),
}


def preview(graph: Graph, cores: int) -> dict[str, Any]:
    """The graph with its jobs grouped by kind, and an estimate that is good to a factor of 3."""
    campaign, jobs = graph.campaign, graph.jobs
    seconds_per_call = _call_timer(campaign.engine, campaign.materials)
    steps = graph.plan.steps
    kinds = {j.uuid: steps[j.uuid][0] if j.uuid in steps else j.function.__name__ for j in jobs}
    seconds: dict[str, float] = defaultdict(float)
    parents: dict[str, set[str]] = defaultdict(set)
    sizes: dict[str, Size] = {}

    def cost(kind: str, material: Material) -> float:
        if material.structure and material.structure_key not in sizes:
            cell = standard_primitive(to_atoms(material.found), 0.01)
            sizes[material.structure_key] = Size(len(cell), len(find_symmetry(cell).rotations))
        size = sizes[material.structure_key] if material.structure else TYPICAL_CRYSTAL
        work = WORK.get(kind, lambda size: Work(_steps(size), size.atoms))(size)
        return JOB_SECONDS + work.calls * seconds_per_call(work.atoms) + work.seconds

    def all_properties(material: Material, makers: Sequence[PropertyMaker]) -> float:
        steps = {maker.kind for maker in wanted_makers(makers, material)}
        steps |= {"force_constants"} if "conductivity" in steps else set()
        return sum(cost(kind, material) for kind in steps)

    counts = Counter(kinds.values())
    for job in _sample(jobs, kinds):
        kind = kinds[job.uuid]
        parents[kind].update(kinds[parent] for parent in job.input_uuids)
        materials = [each for each in job.function_args if isinstance(each, Material)]
        if kind == "gather":
            seconds[kind] += JOB_SECONDS
        elif isinstance(job.maker, PropertyMaker):
            seconds[kind] += cost(*steps[job.uuid])
        elif materials:  # the properties of a formula, planned once its structure is found
            makers = [each for each in job.function_args if isinstance(each, PropertyMaker)]
            seconds[kind] += all_properties(materials[0], makers)
        else:
            seconds[kind] += LEARNING_SECONDS
    seconds = {kind: total * max(counts[kind] / SAMPLE, 1) for kind, total in seconds.items()}
    loops = [step for step in campaign.learning if step.chooses_materials] if jobs else []
    picks = [material for step in loops for material in campaign.materials[: step.budget]]
    chosen = sum(all_properties(material, campaign.makers) for material in picks)
    total = sum(seconds.values()) + chosen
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
        "estimated_seconds": START_SECONDS + total / cores if jobs else 0.0,
    }


def _sample(jobs: Sequence[Job], kinds: Mapping[str, str]) -> Iterator[Job]:
    groups = defaultdict(list)
    for job in jobs:
        groups[kinds[job.uuid]].append(job)
    for group in groups.values():  # kinds of equal count get the same materials, whose size is kept
        yield from random.Random(0).sample(group, min(len(group), SAMPLE))


def _call_timer(engine: Engine, materials: Sequence[Material]) -> Callable[[int], float]:
    """Core-seconds for one force call: timed here for a potential, and assumed for DFT."""
    if engine.fidelity == "dft":
        return lambda atoms: 2.0 * atoms**1.7

    @cache
    def per_atom() -> float:
        known = next((material for material in materials if material.structure), None)
        if known is None:
            return 3e-4
        cell = to_atoms(known.found)
        cell = cell.repeat(2) if len(cell) < 16 else cell
        try:
            engine.evaluate([cell])  # loads the engine
            cell.rattle(0.01, seed=0)
            started = time.process_time()
            engine.evaluate([cell])
        except Exception:  # the run itself will report it, against the material
            return 3e-4
        return (time.process_time() - started) / len(cell)

    return lambda atoms: per_atom() * (atoms + 2)
