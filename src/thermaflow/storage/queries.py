"""Reading results: rows by query, and the progress of campaigns."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pymongo.errors import OperationFailure

from thermaflow.errors import InputError
from thermaflow.storage.config import StoreLike, as_store, store_errors
from thermaflow.storage.rows import PROBLEMS

if TYPE_CHECKING:
    import pandas as pd

STATES = ("ok", *PROBLEMS, "pending")


def results(store: StoreLike, query: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
    """The rows of `materials` that match a MongoDB query, by name."""
    opened = as_store(store, create=False)
    criteria = dict(query or {})
    with store_errors(opened.job_store.docs_store):
        try:
            rows = list(opened.find("materials", criteria))
        except (OperationFailure, NotImplementedError, TypeError, ValueError, re.error) as error:
            raise InputError(f"the query is not valid: {error}") from None
    return sorted(rows, key=lambda row: (row["name"], row["engine_label"], row["material_id"]))


def results_table(store: StoreLike, query: Mapping[str, Any] | None = None) -> "pd.DataFrame":
    """The same rows as a DataFrame."""
    import pandas as pd

    return pd.DataFrame(results(store, query))


def learning_results(store: StoreLike) -> list[dict[str, Any]]:
    """What each learning step stored: its training table, scores and predictions."""
    opened = as_store(store, create=False)
    with store_errors(opened.job_store.docs_store):
        return list(opened.find("learning"))


def status(store: StoreLike) -> dict[str, Any]:
    """Counts of materials and of each property by state, and every problem with its reason."""
    opened = as_store(store, create=False)
    with store_errors(opened.job_store.docs_store):
        expected = {plan["material_id"]: plan["keys"] for plan in opened.find("plans")}
        shown = ["material_id", "name", "status", "properties"]
        rows = {r["material_id"]: r for r in opened.collection("materials").query({}, shown)}
    materials: Counter[str] = Counter()
    properties: dict[str, Counter[str]] = {}
    problems = []
    for material_id in expected | rows:
        row = rows.get(material_id, {"properties": {}})
        states = {name: each["status"] for name, each in row["properties"].items()}
        for name, key in expected.get(material_id, {}).items():
            found = row["properties"].get(name)
            # A result for other settings does not answer the latest request.
            if found is None or (key and found.get("key") and found["key"] != key):
                states[name] = "pending"
        materials["pending" if "pending" in states.values() else row["status"]] += 1
        for name, state in states.items():
            properties.setdefault(name, Counter())[state] += 1
        problems += causes(row)
    return {
        "materials": {"total": materials.total(), **{state: materials[state] for state in STATES}},
        "properties": {name: {s: counts[s] for s in STATES} for name, counts in properties.items()},
        "problems": sorted(problems, key=lambda each: (each["name"], each["property"])),
    }


def causes(row: Mapping[str, Any]) -> list[dict[str, str]]:
    """A row's problems, less those that only follow from another of them."""
    troubled = {name: each for name, each in row["properties"].items() if each["status"] != "ok"}
    return [
        {"name": row["name"], "property": name, "status": each["status"], "reason": each["reason"]}
        for name, each in troubled.items()
        if each.get("blocked_by") not in troubled
    ]
