"""Turn Makers and materials into jobs: each step once, and none that the cache already has."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from jobflow import Job, OutputReference

from thermaflow.documents import Record
from thermaflow.material import Material
from thermaflow.properties.steps import Node, Order, StepMaker
from thermaflow.storage.parcels import Parcel, leave_behind
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import Entry, Request, make_entry, make_slot, pending_entry

Output: TypeAlias = OutputReference | Record


class Plan:
    """Collects jobs, and the entries that the rows have until those end. It only reads `store`."""

    def __init__(
        self,
        request: Request,
        store: ResultStore | None = None,
        known: Iterable[Record] = (),
        portable: bool = False,
    ) -> None:
        self.request, self.store = request, store
        self.portable = portable  # its jobs may run where they cannot reach the store
        self.jobs: list[Job] = []
        self.entries: dict[str, Entry] = {}  # all that the request asks for
        self.changed: list[Entry] = []  # those that the store has in another form, or not at all
        self.outputs: list[OutputReference] = []  # of the jobs that will fill the pending ones
        self.parcels: list[Parcel] = []
        self.steps: dict[str, tuple[str, Material]] = {}  # what each job is for, by uuid
        self.shared_jobs: set[str] = set()  # those that belong to no one material
        self._awaited: dict[str, list[str]] = {}  # the jobs that each one waits for
        self._records: dict[str, Record | None] = {each["key"]: each for each in known}
        self._planned: dict[tuple[str, str | None], Output] = {}
        self._stored: dict[str, Entry] = {}
        self._looked_up: set[str] = set()
        self._resolved: dict[int, tuple[StepMaker, StepMaker]] = {}

    def look_up(self, material_ids: Iterable[str]) -> None:
        """Read these rows' entries in one query. Those that still hold need no further work."""
        if self.store is not None and (new := set(material_ids) - self._looked_up):
            self._looked_up |= new
            entries = self.store.among("entries", new, "material_id")
            self._stored |= {entry["entry_id"]: entry for entry in entries}

    def ask(self, makers: Sequence[StepMaker], material: Material) -> None:
        """Plan these properties of one row."""
        request = self.request_for(makers)
        for maker in makers:
            node = self.node(maker, material)
            slot = node.slot(request)
            stored = self._stored.get(f"{slot['header']['material_id']}:{maker.kind}")
            if stored and _answers(stored, node.key) and stored["header"] == slot["header"]:
                self.entries[stored["entry_id"]] = stored
            else:
                self._add(maker, material, node, (), request)

    def output(
        self, maker: StepMaker, material: Material, path: Sequence[str] = (), **request: Any
    ) -> Output:
        """Plan a step, or its input at `path`. Give its job's output, or its cached record."""
        node = self.node(maker, material).at(path)
        return self._add(maker, material, node, tuple(path), self.request | request, True)  # type: ignore[arg-type]

    def shared(self, makers: Sequence[StepMaker], material: Material) -> list[Output]:
        """Plan only those inputs that belong to no one material, such as isolated atoms."""
        return [
            self.output(maker, material, [name])
            for maker in makers
            for name, node in self.node(maker, material).inputs.items()
            if node.material is not material
        ]

    def request_for(self, makers: Sequence[StepMaker]) -> Request:
        """Without a store, nothing declares the rows, so their first job does."""
        waiting = [] if self.store else [maker.kind for maker in makers if maker.in_row]
        return {**self.request, "waiting": waiting}

    def expect(self, maker: StepMaker, material: Material, record: Record | None = None) -> None:
        """Enter a property whose step is not known yet: as pending, or with what prevents it."""
        resolved = self.resolved(maker)
        slot = make_slot(maker.kind, resolved.header(material, self.request), {}, self.request)
        self.enter(make_entry(slot, record or {"status": "pending"}, resolved.quantities()))

    def enter(self, entry: Entry) -> None:
        self.entries[entry["entry_id"]] = entry
        stored = self._stored.get(entry["entry_id"])
        same = ("header", "basis", "claim", "values", "provenance")
        is_pending = entry["provenance"]["status"] == "pending"
        if is_pending or not stored or any(entry[k] != stored[k] for k in same):  # type: ignore[literal-required]
            self.changed.append(entry)

    def recall(self, key: str) -> Record | None:
        if key not in self._records:
            cached = self.store.recall([key], self.request["retry"]) if self.store else {}
            self._records[key] = cached.get(key)
        return self._records[key]

    def pack(self, value: Any) -> Parcel:
        self.parcels.append(Parcel.of(value))
        return self.parcels[-1]

    def take_jobs(self) -> list[Job]:
        """Hand over a batch. Later ones run beside it, so they wait only for its shared jobs."""
        jobs, self.jobs, self._awaited = self.jobs, [], {}
        planned = self._planned.items()
        self._planned = {k: v for k, v in planned if getattr(v, "uuid", None) in self.shared_jobs}
        return jobs

    def lighten(self, store: ResultStore | None) -> None:
        """For runners whose jobs all reach this store: large arguments go there."""
        if store is not None:
            leave_behind(self.parcels, store)

    def node(self, maker: StepMaker, material: Material) -> Node:
        return Node(self.resolved(maker), material)

    def resolved(self, maker: StepMaker) -> StepMaker:
        if id(maker) not in self._resolved:
            self._resolved[id(maker)] = maker, maker.resolved()
        return self._resolved[id(maker)][1]

    def _add(
        self,
        root: Any,
        material: Material,
        node: Node,
        path: tuple[str, ...],
        request: Request,
        is_input: bool = False,
    ) -> Output:
        """Every job belongs to the `root` Maker, so an update of that reaches its upstream jobs."""
        in_row = node.in_row
        place = node.key, node.material.row_id(node.maker.engine_id) if in_row else None
        if place in self._planned:
            if not node.is_own and isinstance(self._planned[place], OutputReference):
                self._share(self._planned[place].uuid)  # type: ignore[union-attr]
            return self._planned[place]
        output: Any = self.recall(node.key)
        # Large arrays stay out of arguments. If no cache can be counted on, their job runs again.
        passes_arrays = bool(self.portable and output and output.get("arrays"))
        if output is None or (passes_arrays and is_input):
            inputs = {
                name: self._add(root, material, each, (*path, name), request, True)
                for name, each in node.inputs.items()
            }
            known = {k: v for k, v in inputs.items() if isinstance(v, dict)}
            output = node.blocked(known)
            if output is None:
                awaited = {k: v for k, v in inputs.items() if k not in known}
                job = root.run(Order(material, request, path, known).text(), **awaited)
                vars(job)["name"] = f"{node.material.name} {node.maker.name}"  # not the Maker's too
                self.jobs.append(job)
                self.steps[job.uuid] = node.maker.kind, node.material
                self._awaited[job.uuid] = list(job.input_uuids)
                if not node.is_own:
                    self._share(job.uuid)
                output = job.output
        if in_row and isinstance(output, dict):
            self.enter(make_entry(node.slot(request), output, node.maker.quantities()))
        elif in_row:
            self.enter(pending_entry(node.slot(request), node.maker.quantities(), node.key))
            self.outputs.append(output)
        if is_input or not passes_arrays:
            self._planned[place] = output
            self._planned.setdefault((node.key, None), output)  # an alloy may need it as a parent
        return output

    def _share(self, uuid: str) -> None:
        if uuid not in self.shared_jobs:
            self.shared_jobs.add(uuid)
            for each in self._awaited.get(uuid, ()):
                self._share(each)


def _answers(entry: Entry, key: str) -> bool:
    return (entry["provenance"]["key"], entry["provenance"]["status"]) == (key, "ok")
