"""thermaflow's collections, which lie beside the job collection of a jobflow store."""

import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from jobflow import JobStore
from maggma.core import Store
from maggma.stores import MemoryStore, MongoStore
from pymongo import WriteConcern
from pymongo.errors import ConnectionFailure, OperationFailure

from thermaflow.documents import SCHEMA_VERSION, Record
from thermaflow.errors import InputError
from thermaflow.storage.migration import UNKNOWN_OWNER, upgraded
from thermaflow.storage.rows import (
    PREDICTED,
    Entry,
    Filing,
    Row,
    build_rows,
    entries_in,
    supersedes,
)
from thermaflow.storage.sqlite import IN_MEMORY, SQLiteStore

FORMAT_KEY = "format"  # of the record that describes the store itself
STORE_ERRORS = (ConnectionFailure, OperationFailure, sqlite3.Error)

# Each collection's indexed fields; the first is its unique key.
COLLECTIONS = {
    "materials": ("material_id", "name", "formula", "status", "engine", "elements"),
    "records": ("key",),  # the cache: one finished step, whoever asked for it
    "entries": ("entry_id", "material_id", "claim"),  # what one property adds to one row
    "learning": ("key",),  # the current result of each learning step
    "inputs": ("key",),  # structures parsed from files, by the file's content
}
# Ranges on these are common in screening. The embedded store scans for a range instead.
RANGE_INDEXES = ("bulk_modulus", "cohesive_energy", "debye_temperature", "kappa")
_PASSING = ("filing", "gathered", "tasks")  # parts of an output that are no part of its record
_BATCH = 2000  # keys in one query


class ResultStore:
    """The cache and the rows in a jobflow store."""

    def __init__(self, job_store: JobStore) -> None:
        self.job_store = job_store
        self.identity: str | None = None  # tells it from any other, whatever its address
        self._prepared = False
        self._collections: dict[str, Store] = {}

    @classmethod
    def of(cls, job_store: JobStore) -> "ResultStore":
        """The one instance for a jobflow store, so that it is prepared only once."""
        if not hasattr(job_store, "thermaflow_results"):
            job_store.connect()
            job_store.thermaflow_results = cls(job_store)
        return job_store.thermaflow_results

    def collection(self, name: str) -> Store:
        """One of COLLECTIONS. Pass `key=` to its `update`, or use `put`."""
        if name not in self._collections:
            self._adopt(name, self._sibling(name))
        return self._collections[name]

    def check_format(self) -> int | None:
        """The store's format, or None if it is new. A later release's is refused."""
        if (marker := self.get("records", FORMAT_KEY)) is None:
            return None
        if marker["schema_version"] > SCHEMA_VERSION:
            raise InputError(
                f"the store has format {marker['schema_version']}, and this thermaflow reads up "
                f"to {SCHEMA_VERSION}. Upgrade thermaflow"
            )
        self.identity = marker["store_id"]
        return marker["schema_version"]

    def prepare(self) -> None:
        """Make the store ready for writing. jobflow creates no indexes of its own."""
        if self._prepared:
            return
        self._collections = {}
        version = self.check_format()
        for name, fields in COLLECTIONS.items():
            for position, field in enumerate(fields):
                self.collection(name).ensure_index(field, unique=position == 0)
        self.job_store.docs_store.ensure_index("uuid")
        self.blobs.ensure_index("blob_uuid")
        if isinstance(self.job_store.docs_store, MongoStore):
            for field in RANGE_INDEXES:
                self.collection("materials").ensure_index(field)
        if version == 1:
            self.put("records", list(self.find("learning")))  # they outlast their steps there
            self._upgrade_rows()
        if version != SCHEMA_VERSION:  # last, so that a migration that was cut off starts again
            self.identity = self.identity or uuid.uuid4().hex
            marker = {"key": FORMAT_KEY, "schema_version": SCHEMA_VERSION}
            self.put("records", marker | {"store_id": self.identity})
        self._prepared = True

    def prepare_to_read(self) -> None:
        """Reading changes nothing, so an older store's rows are upgraded in memory."""
        if "materials" not in self._collections and self.check_format() == 1:
            self._upgrade_rows(SQLiteStore(IN_MEMORY))

    def get(self, name: str, key: str) -> Any:
        return next(self.find(name, {COLLECTIONS[name][0]: key}), None)

    def find(self, name: str, criteria: dict[str, Any] | None = None) -> Iterator[Any]:
        for document in self.collection(name).query(criteria):
            document.pop("_id", None)
            yield document

    def among(self, name: str, keys: Iterable[str], field: str | None = None) -> Iterator[Any]:
        """The documents with one of these values of `field`, by default their key."""
        wanted, field = list(dict.fromkeys(keys)), field or COLLECTIONS[name][0]
        for start in range(0, len(wanted), _BATCH):
            yield from self.find(name, {field: {"$in": wanted[start : start + _BATCH]}})

    def put(self, name: str, documents: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        if documents:
            self.collection(name).update(documents, key=COLLECTIONS[name][0])  # type: ignore[arg-type]

    def delete(self, name: str, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _BATCH):
            batch = keys[start : start + _BATCH]
            self.collection(name).remove_docs({COLLECTIONS[name][0]: {"$in": batch}})

    def recall(self, keys: Iterable[str], retry: bool = False) -> dict[str, Record]:
        """The records that the cache has. With `retry`, it forgets failures."""
        records = self.among("records", keys)
        return {each["key"]: each for each in records if not retry or each["status"] == "ok"}

    @property
    def blobs(self) -> Store:
        """The store's `data` store, as in atomate2, or else a collection beside the others."""
        if "blobs" not in self._collections:
            store = None
            with suppress(KeyError):
                store = self.job_store.additional_stores["data"]
            store = self._sibling("blobs") if store is None else store
            store.key = "blob_uuid"
            if isinstance(store, SQLiteStore):  # or a reader would scan every blob for each one
                store.ensure_index("blob_uuid")
            self._collections["blobs"] = store
        return self._collections["blobs"]

    def put_blob(self, key: str, data: Any) -> None:
        self.blobs.update({"blob_uuid": key, "data": data}, key="blob_uuid")

    def get_blob(self, key: str) -> Any:
        """The large arrays of the record with this key, or None."""
        found = self.blobs.query_one({"blob_uuid": key})
        return None if found is None else found["data"]

    def file(self, output: Record) -> None:
        """Put a job's output where its `filing` says."""
        filing: Filing = output["filing"]
        record = {name: each for name, each in output.items() if name not in _PASSING}
        if filing.get("record"):
            self.put("records", record)
        if request := filing.get("learning"):
            stamp = {"owner": request["owner"], "requested_at": request["at"]}
            if not self.adopt_learning(record | stamp | {"campaign": request["campaign"]}):
                return
        self.publish(entries_in(output))
        if "lapse" in filing:
            self.lapse(**filing["lapse"])

    def publish(self, entries: Sequence[Entry]) -> None:
        """Store the entries that no later request has replaced, and rebuild their rows."""
        for start in range(0, len(entries), _BATCH):
            batch = entries[start : start + _BATCH]
            stored, newer = self._entries_of(each["material_id"] for each in batch), {}
            for entry in batch:
                if supersedes(entry, stored.get(entry["entry_id"])):
                    stored[entry["entry_id"]] = newer[entry["entry_id"]] = entry
            self.put("entries", list(newer.values()))
            self._rebuild({each["material_id"] for each in batch}, stored)

    def adopt_learning(self, result: Record) -> bool:
        """Make it its step's current result, in place of the one before. False if it is older."""
        same = {name: result[name] for name in ("name", "engine_id")}
        owners = {"$in": [result.get("owner"), None]}  # format 1 knew no owners
        others = [
            each
            for each in self.find("learning", same | {"owner": owners})
            if each["key"] != result["key"] and "owner" in result
        ]
        if any(each.get("requested_at", "") > result["requested_at"] for each in others):
            return False
        self.put("learning", result)
        self._drop_learning([each["key"] for each in others], result.get("owner"))
        return True

    def lapsed(
        self, owner: str, before: str, engine_id: str, names: Sequence[str], keep: Sequence[str]
    ) -> tuple[list[Entry], list[str]]:
        """What a campaign's earlier requests left: pending entries, and learning steps' keys.

        `names` are its materials now, and `keep` the keys of the steps that still hold.
        """
        current = set(names)
        pending = [
            entry
            for entry in self.among("entries", [owner, UNKNOWN_OWNER], "claim")
            if entry["provenance"]["status"] == "pending" and entry["requested_at"] < before
            if entry["claim"] == owner or entry["header"]["name"] in current
        ]
        earlier = {"owner": owner, "engine_id": engine_id, "requested_at": {"$lt": before}}
        results = self.collection("learning").query(earlier, ["key"])
        return pending, [each["key"] for each in results if each["key"] not in keep]

    def lapse(self, **request: Any) -> None:
        """Take away what `lapsed` finds. The cache keeps all that was finished."""
        pending, steps = self.lapsed(**request)
        self.drop(pending)
        self._drop_learning(steps, request["owner"])

    def drop(self, entries: Sequence[Entry]) -> None:
        self.delete("entries", [each["entry_id"] for each in entries])
        material_ids = {each["material_id"] for each in entries}
        self._rebuild(material_ids, self._entries_of(material_ids))

    def rows(self, material_ids: Iterable[str]) -> list[Row]:
        """The rows that exist, in the order asked for."""
        wanted = list(dict.fromkeys(material_ids))
        by_id = {row["material_id"]: row for row in self.among("materials", wanted)}
        return [by_id[material_id] for material_id in wanted if material_id in by_id]

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Let the embedded store gather writes until `commit` or the end of the block."""
        jobs = self.job_store.docs_store
        if not isinstance(jobs, SQLiteStore):
            yield
            return
        jobs.database.deferring = True
        try:
            yield
        finally:
            jobs.database.deferring = False
            self.commit()

    def commit(self) -> None:
        if isinstance(self.job_store.docs_store, SQLiteStore):
            self.job_store.docs_store.database.commit()

    def _entries_of(self, material_ids: Iterable[str]) -> dict[str, Entry]:
        return {e["entry_id"]: e for e in self.among("entries", material_ids, "material_id")}

    def _rebuild(self, material_ids: set[str], entries: dict[str, Entry]) -> None:
        jobs = self.job_store.docs_store
        alone = isinstance(jobs, SQLiteStore) and jobs.database.deferring  # it holds the lock
        while material_ids:
            rows = build_rows(entries.values())
            self.put("materials", list(rows.values()))
            self.delete("materials", list(material_ids - rows.keys()))
            # Another worker may publish between our read and our write. Whoever writes last
            # reads again afterwards, so the row ends up with every entry, and needs no lock.
            written, entries = entries, entries if alone else self._entries_of(material_ids)
            if entries is written or entries == written:
                return

    def _drop_learning(self, keys: list[str], owner: str | None) -> None:
        if keys:
            claimed = self.among("entries", [owner or "", UNKNOWN_OWNER], "claim")
            predictions = (each for each in claimed if each["property"].startswith(PREDICTED))
            self.drop([each for each in predictions if each["provenance"]["key"] in keys])
            self.delete("learning", keys)

    def _upgrade_rows(self, scratch: SQLiteStore | None = None) -> None:
        plans = self._sibling("plans").query()
        entries = upgraded(self.find("entries"), plans, lambda key: self.get("records", key))
        for name in ("entries", "materials") if scratch is not None else ():
            self._adopt(name, scratch.sibling(name))  # type: ignore[union-attr]
        self.put("entries", entries)
        self.put("materials", list(build_rows(entries).values()))

    def _adopt(self, name: str, store: Store) -> None:
        if isinstance(store, SQLiteStore):  # it only uses the indexes that it is told of
            for field in COLLECTIONS[name]:
                store.ensure_index(field)
        self._collections[name] = store

    def _sibling(self, name: str) -> Store:
        jobs = self.job_store.docs_store
        if isinstance(jobs, MongoStore):  # MemoryStore is one too
            collection = jobs._collection.database[name]
            if not isinstance(jobs, MemoryStore):
                # By default a lone server acknowledges a write up to 0.1 s before it is on disk.
                durable = WriteConcern(**collection.write_concern.document | {"j": True})
                collection = collection.with_options(write_concern=durable)
            return MongoStore.from_collection(collection)
        return jobs.sibling(name)
