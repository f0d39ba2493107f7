"""A step is one Maker applied to one material. This gives its key, inputs and record."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import orjson
from jobflow import Maker
from monty.json import jsanitize
from pydantic import TypeAdapter

from thermaflow.documents import SCHEMA_VERSION, Document, Quantity, Record, inert
from thermaflow.engines.base import Engine
from thermaflow.engines.registry import DEFAULT_ENGINE, as_engine
from thermaflow.errors import InputError
from thermaflow.material import Material, digest
from thermaflow.physics.relaxation import Convergence
from thermaflow.settings import check_fields, from_mapping
from thermaflow.storage.rows import Request, Slot, make_slot

_JSON = TypeAdapter(dict[str, Any])


class Step(NamedTuple):
    maker: "StepMaker"
    material: Material
    optional: bool = False  # the later step runs even if this one is unstable or unconverged


@dataclass(kw_only=True)
class StepMaker(Maker):
    """A Maker's settings, and what follows from them without running anything.

    Fields hold what the user gave, so that jobflow can update them. `resolved` fills in the rest.
    """

    name: str = "property"  # of its jobs and its flow
    # where forces come from: whatever `as_engine` takes. None is the engine of the Maker which this
    # one serves or of one that serves it, and failing those the embedded potential
    engine: Engine = None  # type: ignore[assignment]
    # a `Convergence` or its settings, for every relaxation. None is inherited likewise
    convergence: Convergence = None  # type: ignore[assignment]
    only: tuple[str, ...] = ()  # in a campaign, the names that get this property; by default all

    kind: ClassVar[str]
    document: ClassVar[type[Document]] = Document
    # The short way to describe plain numbers, in place of a `document`: their units and headings.
    units: ClassVar[dict[str, str]] = {}
    columns: ClassVar[dict[str, str]] = {}
    revision: ClassVar[int] = 1  # raise it when the same settings would give another result
    in_row: ClassVar[bool] = True  # False for a step that only other steps read
    shared_settings: ClassVar[tuple[str, ...]] = ()  # one value of each serves a whole campaign
    is_resolved: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.engine is not None:
            self.engine = as_engine(self.engine)
        if not isinstance(self.convergence, Convergence | None):
            self.convergence = from_mapping(Convergence, self.convergence, "relaxation")
        upstream = [each for each in dataclasses.fields(self) if each.name.endswith("_maker")]
        for each in upstream:
            kind = each.default_factory if isinstance(each.default_factory, type) else StepMaker
            if not isinstance(given := getattr(self, each.name), kind):
                raise InputError(
                    f"{each.name} must be our {kind.__name__}, not {type(given).__name__}. "
                    "One of atomate2's Makers goes under `engine`"
                )
        check_fields(self, skip=("engine", "convergence", *(each.name for each in upstream)))

    def upstream(self, material: Material) -> dict[str, Step]:
        """The steps whose documents `compute` needs."""
        return {}

    def alloy_upstream(self, material: Material) -> dict[str, Step]:
        """The same for an alloy."""
        raise InputError(f"{self.name} needs an ordered crystal, and {material.name} is an alloy")

    def beside(self, makers: Mapping[str, Any]) -> Self:
        """The Maker as it runs beside a campaign's others, by kind, whose work it may share."""
        return self

    def settings(self) -> dict[str, Any]:
        """All that decides the result, apart from the engine and the upstream steps."""
        return {name: each for name, each in self._fields() if not isinstance(each, Maker)}

    def recipe(self) -> dict[str, Any]:
        """Every setting but the engine, the upstream Makers' included."""
        fields = {k: v.recipe() if isinstance(v, StepMaker) else v for k, v in self._fields()}
        return _JSON.dump_python(fields, mode="json", fallback=partial(jsanitize, strict=True))

    @classmethod
    def described(cls) -> dict[str, Quantity]:
        """The fields of its values, whatever the settings."""
        short = {k: Quantity(unit, cls.columns.get(k), "number") for k, unit in cls.units.items()}
        return cls.document.values_class().quantities() | short

    def quantities(self) -> dict[str, Quantity]:
        """The fields of its values under these settings."""
        return self.described()

    def resolved(self, outer: "StepMaker | None" = None) -> Self:
        """A copy in which it and its upstream Makers have their engine and convergence."""
        if self.is_resolved:
            return self
        inner = dict(self._inner())
        below = list(self._descendants())
        engines = [each.engine for each in (outer, self, *below) if each and each.engine]
        if other := next(
            (e for e in engines if e is not engines[0] and e.id != engines[0].id), None
        ):
            raise InputError(
                f"{self.name} and its upstream Makers must share one engine, but have "
                f"{engines[0].label} and {other.label}. Give it to the outermost Maker alone"
            )
        given = (each.convergence for each in (self, outer, *below) if each and each.convergence)
        copy = object.__new__(type(self))  # its settings have been checked
        copy.__dict__ = vars(self) | {
            "engine": engines[0] if engines else as_engine(DEFAULT_ENGINE),
            "convergence": next(given, None) or Convergence(),
            "is_resolved": True,
        }
        copy.__dict__.update({name: each.resolved(copy) for name, each in inner.items()})
        return copy

    @cached_property
    def engine_id(self) -> str:
        """Of a resolved Maker. An engine reads its files to give it, so it is asked once."""
        return self.engine.id

    @cached_property
    def provenance(self) -> Record:
        """Of a resolved Maker: what all its records have in common."""
        return {
            "property": self.kind,
            "units": {name: each.unit for name, each in self.quantities().items() if each.unit},
            "settings": self._plain_settings,
            "engine": {"label": self.engine.label, **inert(self.engine.identity())},
            "versions": self.engine.versions(),
            "schema_version": SCHEMA_VERSION,
        }

    @cached_property
    def method_key(self) -> str:
        return digest(self.kind, self.revision, self.engine_id, self._plain_settings)

    def header(self, material: Material, request: Request) -> dict[str, Any]:
        return {
            "name": material.name,
            "material_id": material.row_id(self.engine_id),
            "source": material.source,
            "campaign": request["campaign"],
            **self._engine_header,
            **material.composition_fields(),
        }

    @cached_property
    def _plain_settings(self) -> Record:
        return inert(self.settings())

    @cached_property
    def _engine_header(self) -> dict[str, Any]:
        names = {"engine": self.engine.name, "engine_label": self.engine.label}
        return names | {"engine_id": self.engine_id, **self.engine.accuracy()}

    def _fields(self) -> Iterator[tuple[str, Any]]:
        for field in dataclasses.fields(self):
            if field.name not in ("name", "engine", "only"):
                value = getattr(self, field.name)
                is_plain = isinstance(value, Maker) or not dataclasses.is_dataclass(value)
                yield field.name, value if is_plain else dict(vars(value))

    def _inner(self) -> Iterator[tuple[str, "StepMaker"]]:
        return ((name, each) for name, each in vars(self).items() if isinstance(each, StepMaker))

    def _descendants(self) -> Iterator["StepMaker"]:
        for _, maker in self._inner():
            yield maker
            yield from maker._descendants()


class Node:
    """A step with all that it descends from. Equal keys mean equal results, on any machine."""

    def __init__(self, maker: StepMaker, material: Material, is_own: bool = True) -> None:
        """A step is not its request's own if it is for another material, such as a parent."""
        self.maker, self.material, self.is_own = maker, material, is_own
        self.in_row = maker.in_row and is_own
        steps = (maker.alloy_upstream if material.is_alloy else maker.upstream)(material)
        self.inputs = {
            name: Node(
                step.maker.resolved(maker), step.material, is_own and step.material is material
            )
            for name, step in steps.items()
        }
        self._optional = {name for name, step in steps.items() if step.optional}
        self.input_keys = {name: each.key for name, each in self.inputs.items()}
        structure = material.structure and material.structure_key
        self.key: str = digest(maker.method_key, structure, self.input_keys)

    def at(self, path: Sequence[str]) -> "Node":
        if path and path[0] not in self.inputs:
            raise changed_flow(self.maker, path[0])
        return self.inputs[path[0]].at(path[1:]) if path else self

    def basis(self) -> dict[str, str]:
        """The keys of the properties in its own row that it descends from."""
        keys: dict[str, str] = {}
        for each in (each for each in self.inputs.values() if each.material is self.material):
            keys |= each.basis() | ({each.maker.kind: each.key} if each.maker.in_row else {})
        return keys

    def slot(self, request: Request) -> Slot:
        header = self.maker.header(self.material, request)
        return make_slot(self.maker.kind, header, self.basis(), request)

    def record(self, status: str = "ok", reason: str | None = None, **outcome: Any) -> Record:
        return {
            "key": self.key,
            "status": status,
            "reason": reason,
            "values": {},
            "inputs": self.input_keys,
            "completed_at": datetime.now(UTC).isoformat(timespec="seconds"),
            **self.maker.provenance,
            **outcome,
        }

    def blocked(self, inputs: Mapping[str, Any]) -> Record | None:
        """Its record, if an input has no values. None stands for a job that left no output."""
        for name, given in ((name, inputs[name]) for name in self.inputs if name in inputs):
            if given is None:
                return self.record("failed", f"its {name} job did not finish", blocked_by=name)
            # A failure may pass, and what was made without that input would then be stale.
            if given["status"] != "ok" and (
                name not in self._optional or given["status"] == "failed"
            ):
                is_named = given.get("blocked_by") and self.inputs[name].material is self.material
                reason = given["reason"] if is_named else f"{name}: {given['reason']}"
                at = given["completed_at"]
                return self.record(given["status"], reason, blocked_by=name, completed_at=at)
        return None


class Order(NamedTuple):
    """What a job is to do, apart from its Maker and the outputs that it waits for."""

    material: Material
    request: Request
    path: Sequence[str]  # of upstream names, from the Maker to the job's own step
    known: dict[str, Record]  # the inputs that were there when it was planned

    def text(self) -> str:
        """As one string, which jobflow does not search through for references at every turn."""
        material = self.material
        fields = material.name, material.structure, material.origin, material.source
        return orjson.dumps([fields, *self[1:]]).decode()

    @classmethod
    def read(cls, text: str) -> Self:
        material, *others = orjson.loads(text)
        return cls(Material(*material), *others)


def changed_flow(maker: StepMaker, upstream: str) -> InputError:
    return InputError(
        f"{maker.name} and its {upstream} step no longer belong together: an update reached only "
        "one of them, or the engine's files differ from those that the flow was built with. "
        "Update the Maker or the campaign, and build the flow again"
    )
