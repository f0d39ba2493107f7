"""Reading results: rows by query, and the progress of campaigns."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pymongo.errors import OperationFailure

from thermaflow.errors import InputError
from thermaflow.storage.config import StoreLike, as_store, store_errors
from thermaflow.storage.rows import STATES, computed
from thermaflow.units import kelvins

if TYPE_CHECKING:
    import pandas as pd

COUNTED = ("ok", *STATES[1:], "pending")
# What each property's `_reasons` and `_warnings` start with. The conductivity knows most.
STEMS = ("kappa", "phonons", "thermal_expansion")
NO_VALUE = "no value"


def results(store: StoreLike, query: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
    """The rows that match a query, sorted by name.

    store: a run's folder, a store file or a jobflow `JobStore`.
    query: a MongoDB query on the rows, such as {"status": "ok"}.
    """
    opened = as_store(store, create=False)
    criteria = dict(query or {})
    with store_errors(opened.job_store.docs_store):
        try:
            rows = list(opened.find("materials", criteria))
        except (OperationFailure, NotImplementedError, TypeError, ValueError, re.error) as error:
            raise InputError(f"the query is not valid: {error}") from None
    return sorted(rows, key=lambda row: (row["name"], row["engine_label"], row["material_id"]))


def results_table(store: StoreLike, query: Mapping[str, Any] | None = None) -> "pd.DataFrame":
    """The rows that match a query, sorted by name, as a DataFrame.

    store: a run's folder, a store file or a jobflow `JobStore`.
    query: a MongoDB query on the rows, such as {"status": "ok"}.
    """
    import pandas as pd

    return pd.DataFrame(results(store, query))


def learning_results(store: StoreLike) -> list[dict[str, Any]]:
    """Each learning step's current result: its training table, scores and predictions.

    store: a run's folder, a store file or a jobflow `JobStore`.
    """
    opened = as_store(store, create=False)
    with store_errors(opened.job_store.docs_store):
        return list(opened.find("learning"))


def task_documents(store: StoreLike, result: Any) -> list[dict[str, Any]]:
    """The task documents of atomate2's Makers behind a result, as dicts, in the order they ran.

    store: a run's folder, a store file or a jobflow `JobStore`.
    result: a row, or a Maker's output.
    """
    opened = as_store(store, create=False)

    def calculations(key: str | None) -> list[str]:
        record = (key and opened.get("records", key)) or {}
        earlier = [each for k in record.get("inputs", {}).values() for each in calculations(k)]
        return earlier + record.get("calculations", [])

    steps = computed(result).values() if "properties" in result else [result]
    with store_errors(opened.job_store.docs_store):
        keys = dict.fromkeys(key for step in steps for key in calculations(step["key"]))
        return [task for key in keys for task in opened.get_blob(key) or ()]


def status(store: StoreLike) -> dict[str, Any]:
    """Counts of materials and of each property by state, and every problem with its reason.

    store: a run's folder, a store file or a jobflow `JobStore`.
    """
    opened = as_store(store, create=False)
    with store_errors(opened.job_store.docs_store):
        shown = ["name", "status", "properties", "temperatures"]
        shown += [f"{stem}_reasons" for stem in STEMS]
        rows = list(opened.collection("materials").query({}, shown))
    materials = Counter(row["status"] for row in rows)
    properties: dict[str, Counter[str]] = {}
    for row in rows:
        for name, each in computed(row).items():
            properties.setdefault(name, Counter())[each["status"]] += 1
    found = [problem for row in rows for problem in problems(row)]
    return {
        "materials": {"total": materials.total(), **{state: materials[state] for state in COUNTED}},
        "properties": {
            name: {s: counts[s] for s in COUNTED} for name, counts in properties.items()
        },
        "problems": sorted(found, key=lambda each: (each["name"], each["property"])),
    }


def gaps(row: Mapping[str, Any]) -> dict[str, list[float]]:
    """The temperatures that failed alone, by their reason."""
    found: dict[str, list[float]] = {}
    for reasons in filter(None, (row.get(f"{stem}_reasons") for stem in STEMS)):
        for kelvin, reason in zip(row["temperatures"], reasons, strict=True):
            if reason and kelvin not in found.setdefault(reason, []):
                found[reason].append(kelvin)
    return found


def problems(row: Mapping[str, Any]) -> list[dict[str, str]]:
    """A row's failed properties, and its failed temperatures in the same form."""
    return causes(row) + [
        {"name": row["name"], "property": f"at {kelvins(at)}", "status": NO_VALUE, "reason": reason}
        for reason, at in gaps(row).items()
    ]


def causes(row: Mapping[str, Any]) -> list[dict[str, str]]:
    """A row's problems, less those that only follow from another of them."""
    troubled = {
        k: each for k, each in computed(row).items() if each["status"] not in ("ok", "pending")
    }
    return [
        {"name": row["name"], "property": name, "status": each["status"], "reason": each["reason"]}
        for name, each in troubled.items()
        if each.get("blocked_by") not in troubled
    ]
