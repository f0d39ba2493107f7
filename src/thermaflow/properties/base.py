"""What every property shares: its key, its job, and how its result is stored."""

import dataclasses
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar

from jobflow import Flow, Job, JobConfig, Maker, OnMissing, OutputReference, Response, job
from monty.json import jsanitize

from thermaflow.engines.base import Calculations, Engine
from thermaflow.engines.registry import DEFAULT_ENGINE, as_engine
from thermaflow.errors import CalculationError
from thermaflow.material import Material, digest
from thermaflow.physics.relaxation import Convergence
from thermaflow.properties.fan_out import StoredCalculations, Suspended
from thermaflow.properties.outcomes import failure, job_config
from thermaflow.properties.plan import Plan, Step
from thermaflow.settings import check_fields, from_mapping
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import SCHEMA_VERSION, make_entry
from thermaflow.structures.inputs import as_material

Record = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """What a property computed. NumPy values are fine; they are stored as lists."""

    values: dict[str, Any]  # flat fields for the material's row
    details: dict[str, Any] = field(default_factory=dict)  # small; kept in the record only
    arrays: dict[str, Any] | None = None  # large; kept in the blob store


@dataclass(frozen=True)
class Context:
    """What a property computes from."""

    material: Material
    inputs: Mapping[str, Record]  # the records of `upstream`, under the same names
    calculations: Calculations
    store: ResultStore

    def arrays(self, name: str) -> dict[str, Any]:
        """The large arrays of an upstream record."""
        return self.store.get_blob(self.inputs[name]["key"])


@dataclass(kw_only=True)
class PropertyMaker(Maker):
    """A dataclass of settings. A property adds its own, with `upstream` and `compute`."""

    name: str = "property"
    engine: Engine = DEFAULT_ENGINE  # type: ignore[assignment]  # or whatever as_engine takes
    convergence: Convergence = field(default_factory=Convergence)
    only: tuple[str, ...] = ()  # in a campaign, the names that get this property; by default all

    kind: ClassVar[str]
    units: ClassVar[dict[str, str]] = {}  # of the fields in Result.values
    columns: ClassVar[dict[str, str]] = {}  # the fields that a printed table shows, with headings
    revision: ClassVar[int] = 1  # raise it when the same settings would give another result
    in_row: ClassVar[bool] = True  # False for a step that only other steps read
    optional_inputs: ClassVar[tuple[str, ...]] = ()  # upstream steps whose failure is no obstacle

    def __post_init__(self) -> None:
        self.engine = as_engine(self.engine)
        if not isinstance(self.convergence, Convergence):
            self.convergence = from_mapping(Convergence, self.convergence, "relaxation")
        check_fields(self, skip=("engine", "convergence"))

    def upstream(self, material: Material) -> dict[str, Step]:
        """The steps whose records `compute` needs."""
        return {}

    def compute(self, context: Context) -> Result:
        """Return the result, or raise CalculationError."""
        raise NotImplementedError

    def cooperate(self, makers: Mapping[str, "PropertyMaker"]) -> None:
        """Adopt the campaign's other Makers, by kind, where they serve as upstream steps."""

    def make(self, structure: Any, name: str | None = None) -> Flow | Job:
        """The flow for one crystal; its output is this property's record.

        `structure` is a pymatgen Structure, ASE Atoms, a file, a prototype such as
        "half-heusler:ZrNiSn", or a reference to the structure that another job will give.
        """
        if isinstance(structure, OutputReference):
            return self.make_later(structure, name)
        material = as_material(structure, name)
        self.engine.check_elements(material.elements)
        if self.engine.weights is not None:
            self.engine.weights.require()
        plan = Plan()
        output = plan.add(self, material)
        return Flow(plan.take_jobs(), output=output, name=f"{material.name} {self.kind}")

    @job(config=JobConfig(on_missing_references=OnMissing.ERROR))
    def make_later(self, structure: Any, name: str | None) -> Response:
        return Response(replace=self.make(structure, name))

    def settings(self) -> dict[str, Any]:
        """All that decides the result, apart from the engine and the upstream steps."""
        chosen = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        return {
            name: dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value  # type: ignore[arg-type]
            for name, value in chosen.items()
            if name not in ("name", "engine", "only") and not isinstance(value, Maker)
        }

    def key(self, material: Material, upstream_keys: Iterable[str]) -> str:
        """Equal keys mean equal results, whatever the campaign, name or machine."""
        source = sorted(upstream_keys) or material.structure_key
        return digest(self.kind, self.revision, self.engine.id, self.settings(), source)

    def row_header(self, material: Material) -> dict[str, Any]:
        return {
            "name": material.name,
            "material_id": material.row_id(self.engine.id),
            "engine": self.engine.name,
            "engine_label": self.engine.label,
            "engine_id": self.engine.id,
            **self.engine.accuracy(),
            **material.composition_fields(),
        }

    @job(config=job_config())
    def run(self, material: Material, inputs: dict[str, Record | str | None]) -> Record | Response:
        """Compute the property unless the store has it. An input is a record or its key."""
        store = ResultStore.current()
        records = {
            name: store.get("records", each) if isinstance(each, str) else each
            for name, each in inputs.items()
        }
        known = {name: record for name, record in records.items() if record and record["key"]}
        if lost := sorted(records.keys() - known.keys()):
            reason = f"its {lost[0]} job did not finish"
            return self.publish_loss(store, material, reason, blocked_by=lost[0])

        key = self.key(material, (record["key"] for record in known.values()))
        record = store.get("records", key)
        if record is None:
            try:
                record = self._computed(store, key, material, known)
            except Suspended as waiting:
                return waiting.response(self.resume(material, known, waiting.outputs))
        self._publish(store, material, record)
        return record

    @job(config=job_config())
    def resume(
        self, material: Material, inputs: dict[str, Record], finished: list[str | None]
    ) -> Record | Response:
        """Run again, now that the DFT jobs which it waited for have ended."""
        if None in finished:
            reason = "a DFT job did not finish"
            return self.publish_loss(ResultStore.current(), material, reason)
        return PropertyMaker.run.original(self, material, inputs)

    def publish_loss(
        self, store: ResultStore, material: Material, reason: str, **more: str
    ) -> Record:
        """Report work that was cut off. It has no key, so the next run tries it again."""
        record = self._record(None, {"status": "failed", "reason": reason, **more})
        self._publish(store, material, record)
        return record

    def _computed(
        self, store: ResultStore, key: str, material: Material, inputs: dict[str, Record]
    ) -> Record:
        started = time.perf_counter()
        outcome, arrays = self._outcome(store, material, inputs)
        record = self._record(key, outcome)
        record["seconds"] = round(time.perf_counter() - started, 3)
        record["inputs"] = {name: each["key"] for name, each in inputs.items()}
        if arrays is not None:  # before the record, so that no record lacks its arrays
            store.put_blob(key, jsanitize(arrays))
        store.put("records", record)
        return record

    def _outcome(
        self, store: ResultStore, material: Material, inputs: dict[str, Record]
    ) -> tuple[dict[str, Any], dict[str, Any] | None]:
        for name, record in inputs.items():
            if record["status"] != "ok" and name not in self.optional_inputs:
                reason = (
                    record["reason"] if "blocked_by" in record else f"{name}: {record['reason']}"
                )
                return {"status": record["status"], "reason": reason, "blocked_by": name}, None
        try:
            if material.structure is None:  # no weights tuned for a crystal can apply yet
                engine = self.engine.for_energies
            else:
                engine = self.engine.for_crystal(material.structure, store.get_blob)
            calculations = StoredCalculations(engine, store) if engine.fidelity == "dft" else engine
            result = self.compute(Context(material, inputs, calculations, store))
            values = jsanitize(result.values)
            _require_finite(values)
        except Exception as error:
            return failure(error), None
        return {"values": values, "details": jsanitize(result.details)}, result.arrays

    def _record(self, key: str | None, outcome: dict[str, Any]) -> Record:
        return {
            "key": key,
            "property": self.kind,
            "status": "ok",
            "reason": None,
            "values": {},
            "details": {},
            **outcome,
            "units": self.units,
            "settings": jsanitize(self.settings()),
            "engine": {"label": self.engine.label, **jsanitize(self.engine.identity())},
            "versions": self.engine.versions(),
            "completed_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "schema_version": SCHEMA_VERSION,
        }

    def _publish(self, store: ResultStore, material: Material, record: Record) -> None:
        if self.in_row:
            shown = ("status", "reason", "blocked_by", "key", "units", "settings", "versions")
            provenance = {name: record[name] for name in shown if name in record}
            # Null, not absent, so that every row of a campaign has the same fields.
            values = dict.fromkeys(self.units) | record["values"]
            store.publish(make_entry(self.row_header(material), self.kind, values, provenance))


def _require_finite(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        numbers = value if isinstance(value, list) else [value]
        if any(isinstance(each, float) and not math.isfinite(each) for each in numbers):
            raise CalculationError(f"{name} came out as {value}")
