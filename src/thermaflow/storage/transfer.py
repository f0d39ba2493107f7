"""Bring results into a store, from another store or from its own jobs, and take rows out."""

import json
from collections.abc import Mapping
from typing import Any

from thermaflow.documents import Record
from thermaflow.errors import InputError
from thermaflow.storage.config import StoreLike, as_store, store_errors
from thermaflow.storage.queries import results
from thermaflow.storage.results import FORMAT_KEY, ResultStore
from thermaflow.storage.rows import PREDICTED


def copy_results(source: StoreLike, target: StoreLike) -> dict[str, int]:
    """Add what the target lacks. Where both have a property of a row, the later request stays.

    source, target: each a run's folder, a store file or a jobflow `JobStore`.
    """
    origin, destination = as_store(source, create=False), as_store(target)
    copied = dict.fromkeys(["materials", "records", "blobs", "learning"], 0)
    # In this order an interrupted copy leaves nothing that points at what is not there yet.
    with store_errors("source or target store"), destination.deferred():
        for blob in origin.blobs.query():
            is_ours = "job_uuid" not in blob
            if is_ours and not destination.blobs.count({"blob_uuid": blob["blob_uuid"]}):
                destination.put_blob(blob["blob_uuid"], blob["data"])
                copied["blobs"] += 1
        for record in origin.find("records"):
            if record["key"] != FORMAT_KEY and _is_news(record, destination):
                destination.put("records", record)
                copied["records"] += 1
        outdated = set()
        for result in origin.find("learning"):
            is_new = destination.get("learning", result["key"]) is None
            if not destination.adopt_learning(result):
                outdated.add(result["key"])
            copied["learning"] += is_new and result["key"] not in outdated
        entries = [
            entry
            for entry in origin.find("entries")
            if entry["provenance"]["key"] not in outdated
            # What the source has yet to compute must not hide a result of the target.
            if entry["provenance"]["status"] != "pending"
            or not (
                entry["property"].startswith(PREDICTED)
                or destination.get("entries", entry["entry_id"])
            )
        ]
        destination.publish(entries)
    return copied | {"materials": len({entry["material_id"] for entry in entries})}


def collect(store: StoreLike) -> int:
    """Make rows from the jobs that could not reach the store, as under jobflow-remote.

    Gives the number of job outputs that were new.

    store: a run's folder, a store file or a jobflow `JobStore`.
    """
    opened, count = as_store(store), 0
    jobs = opened.job_store.docs_store
    with store_errors(jobs), opened.deferred():
        unfiled = {"output.filing.filed_in": {"$exists": True, "$ne": opened.identity}}
        for job in list(jobs.query(unfiled, ["uuid", "index"])):
            receipt = {"key": f"collected {job['uuid']} {job['index']}"}
            if opened.get("records", receipt["key"]) is None:
                output = jobs.query_one({"uuid": job["uuid"], "index": job["index"]})["output"]
                if (arrays := output.get("arrays")) and "blob_uuid" not in arrays:
                    opened.put_blob(output["key"], arrays)
                if "tasks" in output:
                    opened.put_blob(output["key"], json.loads(output["tasks"]))
                if output["filing"].get("record"):
                    output["filing"]["record"] = _is_news(output, opened)
                opened.file(output | ({"arrays": True} if arrays else {}))
                opened.put("records", receipt)
                count += 1
    return count


def remove(store: StoreLike, query: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Take away the rows that match a query, and give them. Their calculations stay cached.

    store: a run's folder, a store file or a jobflow `JobStore`.
    query: a MongoDB query on the rows, such as {"status": "ok"}.
    """
    if not query:
        raise InputError("say which rows to remove; an empty query would match all")
    rows, opened = results(store, query), as_store(store)
    with store_errors(opened.job_store.docs_store), opened.deferred():
        material_ids = [row["material_id"] for row in rows]
        opened.drop(list(opened.among("entries", material_ids, "material_id")))
        opened.delete("materials", material_ids)
    return rows


def _is_news(record: Record, store: ResultStore) -> bool:
    """Whether the cache lacks it, or has a failure where it succeeded."""
    known = store.get("records", record["key"])
    return known is None or (record.get("status") == "ok" and known.get("status", "ok") != "ok")
