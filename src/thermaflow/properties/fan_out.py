"""One job per DFT calculation, for properties that are written as plain functions.

A property asks for calculations as it would ask a potential. If some are unknown, its job is
replaced by one job for each and a copy of itself, which takes their outputs, starts again from the
top and gets further. So no property has a second version for DFT, and none is repeated.
"""

import dataclasses
import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ase import Atoms
from jobflow import Job, job
from monty.json import jsanitize

from thermaflow.documents import SCHEMA_VERSION, Record, inert
from thermaflow.engines.base import Engine, collecting_tasks
from thermaflow.errors import CalculationError, UnconvergedError
from thermaflow.material import PlainStructure, digest, moved, structure_digest, to_atoms, to_plain
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.relaxation import Convergence, Freedom
from thermaflow.properties.outcomes import failure, job_config
from thermaflow.records import Evaluation
from thermaflow.storage.cache import JobCache

DFT_CATEGORY = "dft"  # FireWorks workers choose their jobs by it


class Suspended(BaseException):
    """Not an Exception, so that a property's own error handling lets it through."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs


class Answers:
    """The calculations that one step knows: from its earlier rounds, or from the cache."""

    def __init__(self, cache: JobCache, retry: bool, replay: Any) -> None:
        self.cache, self.retry = cache, retry
        earlier, outputs = replay or ("{}", {})
        self.carried: dict[str, Record] = json.loads(earlier)
        self.carried |= outputs
        self.awaited = set(outputs)
        self.read: dict[str, Record] = {}

    def find(self, keys: Sequence[str]) -> dict[str, Record]:
        found = {key: self.carried[key] for key in keys if key in self.carried}
        found |= self.cache.recall([key for key in keys if key not in found], self.retry)
        self.read |= {key: found[key] for key in keys if key in found}
        return found

    def remember(self, key: str, make: Callable[[], Any]) -> Any:
        if key not in self.find([key]):
            self.carried[key] = self.read[key] = {"key": key, "status": "ok", "values": make()}
            self.cache.file(self.carried[key], {"record": True})
        return self.read[key]["values"]

    def require_all(self) -> None:
        if None in self.carried.values():
            raise CalculationError("a DFT job did not finish", {"transient": True})

    def require_progress(self) -> None:
        if self.awaited and not self.awaited & self.read.keys():
            raise CalculationError(
                "it asked for other cells once its DFT jobs had ended, and would never finish",
                {"transient": True},
            )

    def replay(self, waiting: Suspended) -> list[Any]:
        """What the next round gets: the new jobs' outputs, and all that no cache will give."""
        earlier = {
            key: {name: value for name, value in each.items() if name != "tasks"}
            for key, each in self.carried.items()
            if each["status"] != "ok" or not self._is_cached(each)
        }
        return [json.dumps(earlier), {each.function_args[1]: each.output for each in waiting.jobs}]

    def used(self) -> dict[str, Any]:
        """The fields of a document that name its calculations."""
        runs = {k: each for k, each in self.read.items() if each.get("property") == "calculation"}
        folders = [each["dir_name"] for each in runs.values() if each.get("dir_name")]
        return {"calculations": list(runs), "dir_name": folders[-1] if folders else None}

    def _is_cached(self, answer: Record) -> bool:
        filed_in = answer.get("filing", {}).get("filed_in")
        return self.cache.store is not None and filed_in == self.cache.store.identity


class ScheduledCalculations:
    """Gives what is known, or raises Suspended with the jobs that are missing."""

    def __init__(self, engine: Engine, answers: Answers) -> None:
        self.engine = engine
        self.answers = answers

    def evaluate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        return list(map(_evaluation, cells, self._values(cells, {"task": "static"})))

    def relax(
        self, cells: Sequence[Atoms], freedom: Freedom, convergence: Convergence
    ) -> list[Evaluation]:
        until = dataclasses.asdict(convergence)
        if not (convergence.pressure and freedom == "cell"):  # then it plays no part
            del until["pressure"]
        task = {"task": "relax", "freedom": freedom, "until": until}
        return list(map(_evaluation, cells, self._values(cells, task)))

    def atom_energy(self, boxed_atom: Atoms) -> float:
        return self._values([boxed_atom], {"task": "atom"})[0]["energy"]

    def born_charges(self, primitive: Atoms) -> BornCharges | None:
        answer = self._values([primitive], {"task": "born"})[0]
        if not answer:
            return None
        return BornCharges(np.array(answer["charges"]), np.array(answer["dielectric"]))

    def pinned_to(self, cell: Atoms) -> "ScheduledCalculations":
        return ScheduledCalculations(self.engine.pinned_to(cell), self.answers)

    def for_supercell(self, cell: Atoms) -> "ScheduledCalculations":
        return ScheduledCalculations(self.engine.for_supercell(cell), self.answers)

    def _values(self, cells: Sequence[Atoms], task: dict[str, Any]) -> list[dict[str, Any]]:
        structures = [_without_masses(cell) for cell in cells]
        engine_id = self.engine.id
        keys = [digest(engine_id, task, structure_digest(each)) for each in structures]
        found = self.answers.find(keys)
        if failed := next((each for each in found.values() if each["status"] != "ok"), None):
            error = UnconvergedError if failed["status"] == "unconverged" else CalculationError
            raise error(failed["reason"])
        missing = {k: each for k, each in zip(keys, structures, strict=True) if k not in found}
        if missing:
            self.answers.require_progress()
            retry = self.answers.retry
            jobs = [calculate(self.engine, k, each, task, retry) for k, each in missing.items()]
            for each in jobs:
                each.name = f"{cells[0].get_chemical_formula()} {self.engine.name} {task['task']}"
            raise Suspended(jobs)
        return [found[key]["values"] for key in keys]


@job(config=job_config(manager_config={"_category": DFT_CATEGORY}))
def calculate(
    engine: Engine, key: str, structure: PlainStructure, task: dict[str, Any], retry: bool
) -> Record:
    """Run one DFT calculation. The task documents of atomate2's Makers are its blob."""
    cache = JobCache()
    if record := cache.recall([key], retry).get(key):
        return cache.file(record, {})
    engine.check_installed()  # a badly set-up worker is no fault of the material
    started = time.perf_counter()
    with collecting_tasks() as documents:
        try:
            outcome = {"status": "ok", "values": _answer(engine, to_atoms(structure), task)}
        except Exception as error:
            outcome = failure(error)
    record = {
        "key": key,
        "property": "calculation",
        **outcome,
        "units": {"energy": "eV", "forces": "eV/Å", "stress": "eV/Å³"},
        "settings": task,
        "engine": inert(engine.identity()),
        "versions": engine.versions(),
        "seconds": round(time.perf_counter() - started, 3),
        "schema_version": SCHEMA_VERSION,
    }
    if tasks := jsanitize(documents, strict=True, enum_values=True):
        record["dir_name"] = tasks[-1].get("dir_name")
        if not cache.keep_blob(key, tasks):
            return cache.file(record, {"record": True}) | {"tasks": json.dumps(tasks)}
    return cache.file(record, {"record": True})


def _answer(engine: Engine, atoms: Atoms, task: dict[str, Any]) -> dict[str, Any]:
    match task["task"]:
        case "atom":
            return {"energy": engine.atom_energy(atoms)}
        case "born":
            born = engine.born_charges(atoms)
            if born is None:
                return {}
            return {"charges": born.charges.tolist(), "dielectric": born.dielectric.tolist()}
        case "relax":
            [found] = engine.relax([atoms], task["freedom"], Convergence(**task["until"]))
        case _:
            [found] = engine.evaluate([atoms])
    return {
        "structure": to_plain(found.atoms),
        "energy": found.energy,
        "forces": found.forces.tolist(),
        "stress": found.stress.tolist(),
    }


def _without_masses(cell: Atoms) -> PlainStructure:
    """Electrons do not feel them, so isotopes share their calculations."""
    cell = cell.copy()
    cell.set_masses(None)
    return to_plain(cell)


def _evaluation(asked: Atoms, answer: dict[str, Any]) -> Evaluation:
    found = to_atoms(answer["structure"])
    atoms = moved(asked, found.cell.array, found.positions)
    return Evaluation(
        atoms, answer["energy"], np.array(answer["forces"]), np.array(answer["stress"])
    )
