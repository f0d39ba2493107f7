"""The flat row of a material, built from one entry per property."""

from collections.abc import Iterable, Mapping
from typing import Any

SCHEMA_VERSION = 1

# A row takes the first of these that any of its properties has.
PROBLEMS = ("failed", "unconverged", "unstable")


def make_entry(
    header: Mapping[str, Any],
    property_name: str,
    values: Mapping[str, Any],
    provenance: Mapping[str, Any],
) -> dict[str, Any]:
    """What one property adds to a row.

    `header` has `material_id` and the other fields that name the row. `provenance` has at least
    `status` and `reason`; its `key` says which record the values came from.
    """
    return {
        "entry_id": f"{header['material_id']}:{property_name}",
        "material_id": header["material_id"],
        "property": property_name,
        "header": dict(header),
        "values": dict(values),
        "provenance": dict(provenance),
    }


def build_row(entries: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    # A fixed order makes the row the same whichever job finished first.
    ordered = sorted(entries, key=lambda e: (e["property"] != "relaxation", e["property"]))
    row: dict[str, Any] = {"name": None, "status": "ok", "reason": None}
    for entry in ordered:
        row.update(entry["header"])
    for entry in ordered:
        row.update(entry["values"])
    properties = {entry["property"]: entry["provenance"] for entry in ordered}
    for status in PROBLEMS:
        if found := [name for name, each in properties.items() if each["status"] == status]:
            # A cause is more use than the properties that it blocked.
            name = min(found, key=lambda name: "blocked_by" in properties[name])
            row.update(status=status, reason=f"{name}: {properties[name]['reason']}")
            break
    return {**row, "properties": properties, "schema_version": SCHEMA_VERSION}
