"""The store as a running job sees it: a cache that may be missing, and a place for large arrays."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from jobflow import CURRENT_JOB
from maggma.stores import JSONStore, MongoStore

from thermaflow.documents import Record
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import Filing


class JobCache:
    """Under jobflow-remote a job has only a file of its own, and then `store` is None."""

    def __init__(self) -> None:
        jobs, self.store, self.data = CURRENT_JOB.store.docs_store, None, None
        if hasattr(jobs, "sibling") or (
            isinstance(jobs, MongoStore) and not isinstance(jobs, JSONStore)
        ):
            self.store = ResultStore.of(CURRENT_JOB.store)
            self.store.prepare()
        with suppress(KeyError):
            self.data = CURRENT_JOB.store.additional_stores["data"]

    def recall(self, keys: Iterable[str], retry: bool) -> dict[str, Record]:
        return self.store.recall(keys, retry) if self.store else {}

    def file(self, output: Record, filing: Filing) -> Record:
        """The output with its filing, which says whether `collect` still has to see to it."""
        output = output | {"filing": {**filing, "filed_in": self.store and self.store.identity}}
        if self.store:
            self.store.file(output)
        return output

    def keep_blob(self, key: str, data: Any) -> bool:
        """True if it went to the `data` store, which every runner brings home."""
        if self.data is not None:
            self.data.update({"blob_uuid": key, "data": data}, key="blob_uuid")
        elif self.store:
            self.store.put_blob(key, data)
        return self.data is not None

    def passed_on(self, key: str, data: Any = None) -> Any:
        """A kept blob for an output: jobflow's pointer, which it loads for the jobs that follow.

        That is what jobflow's `data=` writes, but the cache and the output share one copy.
        """
        if self.data is not None:
            return {"blob_uuid": key, "store": "data"}
        return self.store.get_blob(key) if data is None and self.store else data
