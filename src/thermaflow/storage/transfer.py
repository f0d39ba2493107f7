"""Copy results between stores, such as from a laptop's file to a group's MongoDB."""

from typing import Any

from thermaflow.storage.config import StoreLike, as_store, store_errors
from thermaflow.storage.results import FORMAT_KEY, ResultStore


def copy_results(source: StoreLike, target: StoreLike) -> dict[str, int]:
    """Add what the target lacks. Where both have a property of a row, the later result stays."""
    origin, destination = as_store(source, create=False), as_store(target)
    copied = dict.fromkeys(["materials", "records", "blobs", "learning"], 0)
    # In this order an interrupted copy leaves nothing that points at what is not there yet.
    with store_errors("source or target store"), destination.deferred():
        for blob in origin.blobs.query():
            is_ours = "job_uuid" not in blob
            if is_ours and not destination.blobs.count({"blob_uuid": blob["blob_uuid"]}):
                destination.put_blob(blob["blob_uuid"], blob["data"])
                copied["blobs"] += 1
        for name in ("records", "learning"):
            for document in origin.find(name):
                known = destination.get(name, document["key"])
                if document["key"] != FORMAT_KEY and (known is None or _mends(document, known)):
                    destination.put(name, document)
                    copied[name] += 1
        touched = set()
        for entry in origin.find("entries"):
            known = destination.get("entries", entry["entry_id"])
            if known is None or _replaces(entry, known, destination):
                destination.put("entries", entry)
            touched.add(entry["material_id"])
        for material_id in touched:
            destination.rebuild_row(material_id)
        for plan in origin.find("plans"):
            if destination.get("plans", plan["material_id"]) is None:
                destination.put("plans", plan)
    return copied | {"materials": len(touched)}


def _mends(new: dict[str, Any], known: dict[str, Any]) -> bool:
    return new.get("status") == "ok" and known.get("status", "ok") != "ok"


def _replaces(new: dict[str, Any], known: dict[str, Any], store: ResultStore) -> bool:
    def finished(entry: dict[str, Any]) -> str:
        key = entry["provenance"].get("key")
        return ((key and store.get("records", key)) or {}).get("completed_at", "")

    return _mends(new["provenance"], known["provenance"]) or finished(new) > finished(known)
