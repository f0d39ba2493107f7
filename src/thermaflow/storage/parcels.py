"""Arguments of jobs that may be too large for a firework, which MongoDB limits to 16 MB."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from monty.json import MSONable

from thermaflow.errors import SetupError
from thermaflow.storage.results import ResultStore

LARGEST_LOAD = 2_000_000  # bytes of all the parcels that travel inside jobs


@dataclass
class Parcel(MSONable):
    """A JSON value as text, which also spares jobflow from searching it for references."""

    key: str
    text: str | None  # None once it lies in the store

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        content = orjson.dumps(value)
        return cls(f"parcel {hashlib.sha256(content).hexdigest()[:32]}", content.decode())

    def open(self, store: ResultStore | None) -> Any:
        text = self.text or (None if store is None else store.get_blob(self.key))
        if text is None:
            raise SetupError("the store lacks this job's materials. Submit the campaign again")
        return orjson.loads(text)


def leave_behind(parcels: Sequence[Parcel], store: ResultStore) -> None:
    if sum(len(each.text or "") for each in parcels) > LARGEST_LOAD:
        for parcel in (each for each in parcels if each.text):
            if not store.blobs.count({"blob_uuid": parcel.key}):
                store.put_blob(parcel.key, parcel.text)
            parcel.text = None
