"""Turn Makers and materials into jobs: each step once, and none that the store already has."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from jobflow import Job, OutputReference

from thermaflow.material import Material
from thermaflow.storage.results import ResultStore

if TYPE_CHECKING:
    from thermaflow.properties.base import PropertyMaker


class Step(NamedTuple):
    """One Maker applied to one material."""

    maker: "PropertyMaker"
    material: Material


class Plan:
    """Collects jobs. With a store, it leaves out finished steps, and can retry failed ones."""

    def __init__(
        self, store: ResultStore | None = None, retry_failed: bool = False, dry: bool = False
    ) -> None:
        self.store = store
        self.retry_failed = retry_failed
        self.dry = dry  # look at the store, but leave it as it is
        self.jobs: list[Job] = []
        self.added = 0  # jobs so far, those already taken included
        self.rows: dict[str, dict[str, Any]] = {}  # what each row is waiting for
        self._keys: dict[tuple[str, str | None], OutputReference | None] = {}
        self._entries: dict[str, dict[str, Any]] = {}
        self._forgotten: set[str] = set()

    def add(self, maker: "PropertyMaker", material: Material) -> OutputReference | str:
        """Plan a step and all that it needs. Give its output, or its key if it is stored."""
        key, output = self._add(maker, material)
        return key if output is None else output

    def add_all(self, makers: Iterable["PropertyMaker"], material: Material) -> None:
        for maker in makers:
            self.add(maker, material)

    def append(self, job: Job) -> None:
        self.jobs.append(job)
        self.added += 1

    def expect(self, maker: "PropertyMaker", material: Material, key: str | None = None) -> None:
        """Note that a row is to get this property, so that its absence shows as pending."""
        row_id = material.row_id(maker.engine.id)
        row = self.rows.setdefault(
            row_id, {"material_id": row_id, "name": material.name, "keys": {}}
        )
        row["keys"][maker.kind] = key

    def announce(self) -> None:
        """Store what is expected, beside what other campaigns expect of the same rows."""
        if self.store is None or self.dry:
            return
        for known in self.store.find("plans", {"material_id": {"$in": list(self.rows)}}):
            row = self.rows[known["material_id"]]
            row["keys"] = known["keys"] | row["keys"]
            if row == known:
                del self.rows[known["material_id"]]
        self.store.put("plans", list(self.rows.values()))
        self.rows = {}

    def forget(self, keys: list[str]) -> None:
        """Have these records computed again. A dry run plans for that, but deletes nothing."""
        self._forgotten.update(keys)
        if self.store is not None and not self.dry:
            self.store.collection("records").remove_docs({"key": {"$in": keys}})

    def take_jobs(self) -> list[Job]:
        """Hand over the jobs so far. Steps added later read those results from the store."""
        jobs, self.jobs = self.jobs, []
        self._keys = dict.fromkeys(self._keys)
        return jobs

    def _add(
        self, maker: "PropertyMaker", material: Material
    ) -> tuple[str, OutputReference | None]:
        upstream = {name: self._add(*step) for name, step in maker.upstream(material).items()}
        key = maker.key(material, (key for key, _ in upstream.values()))
        row_id = material.row_id(maker.engine.id) if maker.in_row else None
        if (key, row_id) not in self._keys:
            if row_id is not None:
                self.expect(maker, material, key)
            output = None
            if not self._is_finished(key, row_id, maker.kind):
                inputs = {name: k if out is None else out for name, (k, out) in upstream.items()}
                step = maker.run(material, inputs)
                step.name = f"{material.name} {maker.kind}"
                self.append(step)
                output = step.output
            self._keys[key, row_id] = output
        return key, self._keys[key, row_id]

    def _is_finished(self, key: str, row_id: str | None, kind: str) -> bool:
        if self.store is None or (self.dry and key in self._forgotten):
            return False
        if row_id is not None:
            # The row is written last, so it is the proof that the whole step was stored.
            if row_id not in self._entries:
                row = self.store.get("materials", row_id)
                self._entries = {row_id: row["properties"] if row else {}}
            found = self._entries[row_id].get(kind)
            if found and found.get("key") == key and found["status"] == "ok":
                return True
        record = self.store.get("records", key)
        if record is not None and record["status"] != "ok" and self.retry_failed:
            self.forget([key, *record["details"].get("failed_calculations", [])])
            return False
        if row_id is not None:
            return record is not None and bool(found and found.get("key") == key)
        return record is not None
