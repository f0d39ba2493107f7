"""One stored job per DFT calculation, for properties that are written as plain functions.

A property asks for calculations as it would ask a potential. If the store lacks some, the
property's job is replaced by one job for each and a copy of itself, which starts again from the
top and gets further. So no property has a second version for DFT, and none is repeated.
"""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from jobflow import Flow, Job, OutputReference, Response, job

from thermaflow.engines.base import Engine
from thermaflow.errors import CalculationError, UnconvergedError
from thermaflow.material import PlainStructure, digest, moved, structure_digest, to_atoms, to_plain
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.relaxation import Convergence, Freedom
from thermaflow.properties.outcomes import failure, job_config
from thermaflow.records import Evaluation
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import SCHEMA_VERSION

DFT_CATEGORY = "dft"  # FireWorks workers choose their jobs by it


class Suspended(BaseException):
    """Not an Exception, so that a property's own error handling lets it through."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs

    @property
    def outputs(self) -> list[OutputReference]:
        return [each.output for each in self.jobs]

    def response(self, continuation: Job) -> Response:
        return Response(replace=Flow([*self.jobs, continuation], output=continuation.output))


class StoredCalculations:
    """Answers from the store, or raises Suspended with the jobs that are missing."""

    def __init__(self, engine: Engine, store: ResultStore) -> None:
        self.engine = engine
        self.store = store

    def evaluate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        return list(map(_evaluation, cells, self._answers(cells, {"task": "static"})))

    def relax(
        self, cells: Sequence[Atoms], freedom: Freedom, convergence: Convergence
    ) -> list[Evaluation]:
        request = {"task": "relax", "freedom": freedom, "until": dataclasses.asdict(convergence)}
        return list(map(_evaluation, cells, self._answers(cells, request)))

    def atom_energy(self, boxed_atom: Atoms) -> float:
        return self._answers([boxed_atom], {"task": "atom"})[0]["energy"]

    def born_charges(self, primitive: Atoms) -> BornCharges | None:
        answer = self._answers([primitive], {"task": "born"})[0]
        if not answer:
            return None
        return BornCharges(np.array(answer["charges"]), np.array(answer["dielectric"]))

    def pinned_to(self, cell: Atoms) -> "StoredCalculations":
        return StoredCalculations(self.engine.pinned_to(cell), self.store)

    def _answers(self, cells: Sequence[Atoms], request: dict[str, Any]) -> list[dict[str, Any]]:
        structures = [_without_masses(cell) for cell in cells]
        keys = [digest(self.engine.id, request, structure_digest(each)) for each in structures]
        found = {each["key"]: each for each in self.store.find("records", {"key": {"$in": keys}})}
        if failed := [record for record in found.values() if record["status"] != "ok"]:
            error = UnconvergedError if failed[0]["status"] == "unconverged" else CalculationError
            raise error(failed[0]["reason"], {"failed_calculations": [r["key"] for r in failed]})
        missing = {
            key: each for key, each in zip(keys, structures, strict=True) if key not in found
        }
        if missing:
            jobs = [calculate(self.engine, key, each, request) for key, each in missing.items()]
            for each in jobs:
                each.name = (
                    f"{cells[0].get_chemical_formula()} {self.engine.name} {request['task']}"
                )
            raise Suspended(jobs)
        return [found[key]["values"] for key in keys]


@job(config=job_config(manager_config={"_category": DFT_CATEGORY}))
def calculate(engine: Engine, key: str, structure: PlainStructure, request: dict[str, Any]) -> str:
    """Run one DFT calculation and store it under `key`."""
    store = ResultStore.current()
    if store.get("records", key) is None:
        engine.check_installed()  # a badly set-up worker is no fault of the material
        outcome: dict[str, Any]
        started = time.perf_counter()
        try:
            outcome = {"status": "ok", "values": _answer(engine, to_atoms(structure), request)}
        except Exception as error:
            outcome = failure(error)
        provenance = {
            "units": {"energy": "eV", "forces": "eV/Å", "stress": "eV/Å³"},
            "settings": request,
            "engine": engine.identity(),
            "versions": engine.versions(),
            "seconds": round(time.perf_counter() - started, 3),
            "schema_version": SCHEMA_VERSION,
        }
        store.put("records", {"key": key, "property": "calculation", **outcome, **provenance})
    return key


def _answer(engine: Engine, atoms: Atoms, request: dict[str, Any]) -> dict[str, Any]:
    match request["task"]:
        case "atom":
            return {"energy": engine.atom_energy(atoms)}
        case "born":
            born = engine.born_charges(atoms)
            if born is None:
                return {}
            return {"charges": born.charges.tolist(), "dielectric": born.dielectric.tolist()}
        case "relax":
            [found] = engine.relax([atoms], request["freedom"], Convergence(**request["until"]))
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
