"""What every property shares: how its flow is made, and the job that runs each of its steps."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ase import Atoms
from jobflow import Flow, Job, OutputReference, Response, job
from monty.json import jsanitize

from thermaflow.documents import Document, Record, Values
from thermaflow.engines.base import Calculations
from thermaflow.errors import CalculationError
from thermaflow.material import Material, PlainStructure, to_plain, to_sites
from thermaflow.properties.alloys import Cells, blend
from thermaflow.properties.fan_out import Answers, ScheduledCalculations, Suspended
from thermaflow.properties.outcomes import failure, job_config
from thermaflow.properties.plan import Plan
from thermaflow.properties.progress import Progress
from thermaflow.properties.steps import Node, Order, Step, StepMaker, changed_flow
from thermaflow.records import Evaluate
from thermaflow.storage.cache import JobCache
from thermaflow.storage.rows import Filing, Request, make_slot, new_request, pending_entry
from thermaflow.structures.inputs import as_material


@dataclass(frozen=True)
class Result:
    """What a property computed. NumPy values are fine; they are stored as lists."""

    values: Values | dict[str, Any]  # the fields of the document's values
    details: dict[str, Any] = field(default_factory=dict)  # small; not shown in the row
    arrays: dict[str, Any] | None = None  # large; kept in the blob store
    structure: Atoms | PlainStructure | None = None  # by default that of the upstream steps


@dataclass(frozen=True)
class Context:
    """What a property computes from."""

    maker: "PropertyMaker"
    material: Material
    inputs: Mapping[str, Document]  # of the steps of `upstream`, under the same names
    answers: Answers
    key: str
    prev_dir: str | None = None

    @cached_property
    def calculations(self) -> Calculations:
        engine = self.maker.engine
        if self.material.structure is None:  # no weights tuned for a crystal can apply yet
            engine = engine.for_energies
        else:
            engine = engine.with_tuning(
                self.arrays("anchoring") if "anchoring" in self.inputs else None
            )
        if self.prev_dir is not None and self.maker.takes_prev_dir:
            engine = engine.continuing(self.prev_dir)
        return ScheduledCalculations(engine, self.answers) if engine.fidelity == "dft" else engine

    @property
    def cells(self) -> Cells:
        """An alloy's parents and supercells."""
        return Cells.of(self.material, self.maker)

    def arrays(self, name: str) -> dict[str, Any]:
        """The large arrays of an upstream step."""
        document, store = self.inputs[name], self.answers.cache.store
        if document.arrays is True and store is not None:  # it came from the cache, without them
            return store.get_blob(document.key)
        return document.arrays

    @contextmanager
    def resumable(self, calculations: Calculations) -> Iterator[Evaluate]:
        """Their `evaluate`, whose answers survive an interruption as those of DFT do anyway."""
        store = self.answers.cache.store
        if store is None or isinstance(calculations, ScheduledCalculations):
            yield calculations.evaluate
            return
        progress = Progress(calculations.evaluate, store, self.key)
        try:
            yield progress
        except CalculationError:
            progress.discard()
            raise
        progress.discard()

    def remember(self, key: str, make: Callable[[], Any]) -> Any:
        """A JSON value that is made once, although DFT makes `compute` start again."""
        return self.answers.remember(key, make)


@dataclass(kw_only=True)
class PropertyMaker(StepMaker):
    """A dataclass of settings. A property adds its own, with a `document` and `compute`."""

    passes_arrays: ClassVar[bool] = True  # False if only people read its large arrays
    takes_prev_dir: ClassVar[bool] = False

    def compute(self, context: Context) -> Result:
        """Return the result, or raise CalculationError."""
        raise NotImplementedError

    def alloy_upstream(self, material: Material) -> dict[str, Step]:
        return self.alloy_lattice(material) | Cells.of(material, self).steps(self)

    def alloy_lattice(self, material: Material) -> dict[str, Step]:
        """The alloy's own relaxation, if this Maker has one."""
        return {}

    def compute_alloy(self, context: Context) -> Result:
        """By default, the weighted sum of the values of its parents and supercells."""
        weights = context.cells.atom_weights
        return Result(blend(weights, {k: dict(context.inputs[k].values) for k in weights}))

    def make(
        self, structure: Any, prev_dir: str | Path | None = None, name: str | None = None
    ) -> Flow | Job:
        """The flow for one crystal; its output is this property's document.

        structure: a pymatgen Structure, ASE Atoms, a file, a prototype such as "rocksalt:MgO",
            or another job's output that is or has one of these.
        prev_dir: the folder of an earlier VASP run, from which the relaxation goes on.
        name: of the material's row; by default its formula.
        """
        if isinstance(structure, OutputReference) or isinstance(prev_dir, OutputReference):
            return self.make_later(structure, prev_dir, name)
        material, engine = as_material(structure, name), self.resolved().engine
        engine.check_elements(material.elements)
        if engine.weights is not None:
            engine.weights.require()
        plan = Plan(new_request())
        request: Any = plan.request_for([self])
        if prev_dir is not None:
            engine.continuing(request.setdefault("prev_dir", str(prev_dir)))
        output = plan.output(self, material, **request)
        return Flow(plan.take_jobs(), output=output, name=self.name)

    @job
    def make_later(self, structure: Any, prev_dir: str | None, name: str | None) -> Response:
        return Response(replace=self.make(structure, prev_dir, name))

    @job(config=job_config())
    def run(
        self, order: str, replay: Any = None, /, **awaited: Document | Record | None
    ) -> Document | Response:
        """Compute this Maker's step or one upstream of it, unless the cache has that."""
        material, request, path, known = Order.read(order)
        inputs: dict[str, Any] = known | awaited
        node, cache = Node(self.resolved(), material).at(path), JobCache()
        for name in {*inputs, *node.inputs}:
            given = inputs.get(name, {"key": None})
            if name not in node.inputs or (given and given["key"] != node.input_keys[name]):
                raise changed_flow(node.maker, name)
        documents = {
            name: node.inputs[name].maker.document.model_validate(each)
            for name, each in inputs.items()
            if each is not None
        }
        record = node.blocked(inputs) or cache.recall([node.key], request["retry"]).get(node.key)
        arrays, is_new = None, record is None
        if record is None:
            answers = Answers(cache, request["retry"], replay)
            context = Context(
                node.maker, node.material, documents, answers, node.key, request.get("prev_dir")
            )  # type: ignore[arg-type]
            try:
                record, arrays = _computed(node, context, cache)
            except Suspended as waiting:
                again = self.run(order, answers.replay(waiting), **awaited)
                vars(again)["name"] = f"{node.material.name} {node.maker.name}"
                return Response(replace=Flow([*waiting.jobs, again], output=again.output))
        is_new = is_new and not record.get("details", {}).get("transient")
        output = cache.file(record, _filing(node, record, request, is_new))
        if record.get("arrays"):
            output["arrays"] = cache.passed_on(node.key, arrays)
        if not output.get("structure"):
            own = (
                documents.get(k)
                for k, each in node.inputs.items()
                if each.material is node.material
            )
            source = next((each for each in own if each and each.structure), None)
            output["structure"] = source and source.structure
            output["dir_name"] = output.get("dir_name") or (source and source.dir_name)
        return node.maker.document(**output)

    def loss(self, job: Job, reason: str) -> Record:
        """What to file for one of this Maker's jobs that raised or died. It is not cached."""
        material, request, path, _ = Order.read(job.function_args[0])
        node = Node(self.resolved(), material).at(path)
        record = node.record("failed", reason)
        return record | {"filing": _filing(node, record, request, False)}


def _computed(node: Node, context: Context, cache: JobCache) -> tuple[Record, Any]:
    started, arrays, maker = time.perf_counter(), None, context.maker
    try:
        context.answers.require_all()
        result = (maker.compute_alloy if node.material.is_alloy else maker.compute)(context)
        given = result.values.model_dump() if isinstance(result.values, Values) else result.values
        values = maker.document.values_class().model_validate(jsanitize(given)).model_dump()
        _require_finite(values)
        outcome = {"values": values, "details": jsanitize(result.details)}
        if (cell := result.structure) is not None:
            outcome["structure"] = to_sites(to_plain(cell) if isinstance(cell, Atoms) else cell)
        if result.arrays is not None:
            arrays = jsanitize(result.arrays)
    except Exception as error:
        outcome = failure(error)
    if arrays is not None:  # before the record, so that no record lacks its arrays
        cache.keep_blob(node.key, arrays)
        outcome["arrays"] = maker.passes_arrays or None
    seconds = round(time.perf_counter() - started, 3)
    return node.record(**outcome, **context.answers.used(), seconds=seconds), arrays


def _filing(node: Node, record: Record, request: Request, is_new: bool) -> Filing:
    filing: Filing = {"record": is_new}
    if node.in_row:
        filing["slot"] = slot = node.slot(request)
        filing["fields"] = [
            name for name in node.maker.quantities() if name not in record["values"]
        ]
        waiting = [] if slot["basis"] else request.get("waiting", [])
        slots = [make_slot(kind, slot["header"], {}, request) for kind in waiting]
        filing["entries"] = [pending_entry(s) for s in slots if s["property"] != node.maker.kind]
    return filing


def _require_finite(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        numbers = value if isinstance(value, list) else [value]
        if any(isinstance(each, float) and not math.isfinite(each) for each in numbers):
            raise CalculationError(f"{name} came out as {value}")
