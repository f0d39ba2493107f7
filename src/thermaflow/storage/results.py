"""thermaflow's collections, which lie beside the job collection of a jobflow store."""

import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from jobflow import CURRENT_JOB, JobStore
from maggma.core import Store
from maggma.stores import MemoryStore, MongoStore
from pymongo import WriteConcern
from pymongo.errors import ConnectionFailure, OperationFailure

from thermaflow.errors import InputError
from thermaflow.storage.rows import SCHEMA_VERSION, build_row
from thermaflow.storage.sqlite import SQLiteStore

FORMAT_KEY = "format"  # of the record that describes the store itself
STORE_ERRORS = (ConnectionFailure, OperationFailure, sqlite3.Error)

# Each collection's indexed fields; the first is its unique key.
COLLECTIONS = {
    "materials": ("material_id", "name", "formula", "status", "engine", "elements"),
    "records": ("key",),  # one finished calculation, whoever asked for it
    "entries": ("entry_id", "material_id"),  # what one property adds to one row
    "plans": ("material_id",),  # what campaigns have asked for
    "learning": ("key",),  # training tables, scores and predictions
    "inputs": ("key",),  # structures parsed from files, by the file's content
}
# Ranges on these are common in screening. The embedded store scans for a range instead.
RANGE_INDEXES = ("bulk_modulus", "cohesive_energy", "debye_temperature", "kappa")


class ResultStore:
    """The results in a jobflow store. Jobs get theirs from `ResultStore.current()`."""

    def __init__(self, job_store: JobStore) -> None:
        self.job_store = job_store
        self._prepared = False
        self._collections: dict[str, Store] = {}

    @classmethod
    def of(cls, job_store: JobStore) -> "ResultStore":
        """The one instance for a jobflow store, so that it is prepared only once."""
        if not hasattr(job_store, "thermaflow_results"):
            job_store.connect()
            job_store.thermaflow_results = cls(job_store)
        return job_store.thermaflow_results

    @classmethod
    def current(cls) -> "ResultStore":
        """The store of the running job, which must have `expose_store` set."""
        store = cls.of(CURRENT_JOB.store)
        store.prepare()
        return store

    def collection(self, name: str) -> Store:
        """One of COLLECTIONS. Pass `key=` to its `update`, or use `put`."""
        if name not in self._collections:
            store = self._sibling(name)
            if isinstance(store, SQLiteStore):  # it only uses the indexes that it is told of
                store.ensure_index(COLLECTIONS[name][0])
            self._collections[name] = store
        return self._collections[name]

    def check_format(self) -> bool:
        """Refuse a later release's store. False if the store is new."""
        marker = self.get("records", FORMAT_KEY)
        if marker is not None and marker["schema_version"] > SCHEMA_VERSION:
            raise InputError(
                f"the store has format {marker['schema_version']}, and this thermaflow reads up "
                f"to {SCHEMA_VERSION}. Upgrade thermaflow"
            )
        return marker is not None

    def identity(self) -> str | None:
        """Tells this store from any other, whatever address it is reached by."""
        marker = self.get("records", FORMAT_KEY)
        return None if marker is None else marker["store_id"]

    def prepare(self) -> None:
        """Make the store ready for writing. jobflow creates no indexes of its own."""
        if self._prepared:
            return
        is_new = not self.check_format()
        for name, fields in COLLECTIONS.items():
            for position, field in enumerate(fields):
                self.collection(name).ensure_index(field, unique=position == 0)
        self.job_store.docs_store.ensure_index("uuid")
        self.blobs.ensure_index("blob_uuid")
        if isinstance(self.job_store.docs_store, MongoStore):
            for field in RANGE_INDEXES:
                self.collection("materials").ensure_index(field)
        if is_new:
            self.put(
                "records",
                {"key": FORMAT_KEY, "schema_version": SCHEMA_VERSION, "store_id": uuid.uuid4().hex},
            )
        self._prepared = True

    def get(self, name: str, key: str) -> dict[str, Any] | None:
        return next(self.find(name, {COLLECTIONS[name][0]: key}), None)

    def find(self, name: str, criteria: dict[str, Any] | None = None) -> Iterator[dict[str, Any]]:
        for document in self.collection(name).query(criteria):
            document.pop("_id", None)
            yield document

    def put(self, name: str, documents: dict[str, Any] | list[dict[str, Any]]) -> None:
        self.collection(name).update(documents, key=COLLECTIONS[name][0])

    def inputs(self, keys: list[str]) -> Iterator[dict[str, Any]]:
        return self.find("inputs", {"key": {"$in": keys}})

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

    def publish(self, entry: dict[str, Any]) -> None:
        """Store what one property says about one material, and rebuild that material's row."""
        self.put("entries", entry)
        self.rebuild_row(entry["material_id"])

    def rebuild_row(self, material_id: str) -> None:
        # Another worker may publish between our read and our write. Whoever writes last reads
        # again afterwards, so the row always ends up with every entry, and needs no lock.
        written = None
        while (entries := list(self.find("entries", {"material_id": material_id}))) != written:
            if entries:
                self.put("materials", build_row(entries))
            else:
                self.collection("materials").remove_docs({"material_id": material_id})
            written = entries

    def rows(self, material_ids: Iterable[str]) -> list[dict[str, Any]]:
        """The rows that exist, in the order asked for."""
        wanted = list(dict.fromkeys(material_ids))
        found = self.find("materials", {"material_id": {"$in": wanted}})
        by_id = {row["material_id"]: row for row in found}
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
