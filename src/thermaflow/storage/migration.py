"""The rows of store format 1 in today's form. Records, blobs and learning need no change."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from thermaflow.documents import Record
from thermaflow.material import to_sites
from thermaflow.storage.rows import PREDICTED, Entry, Request, make_entry, make_slot, pending_entry

UNKNOWN_OWNER = "a campaign of format 1"
_EARLIEST = "0"  # sorts before every date


def upgraded(
    entries: Iterable[Any], plans: Iterable[Any], record_of: Callable[[str], Record | None]
) -> list[Entry]:
    """Every entry of the store. Some may be upgraded already, if a migration was cut off."""
    by_row: dict[str, dict[str, Any]] = defaultdict(dict)
    for entry in entries:
        by_row[entry["material_id"]][entry["property"]] = entry
    for slots in by_row.values():
        keys = {
            name: entry["provenance"].get("key")
            for name, entry in slots.items()
            if not name.startswith(PREDICTED)
        }
        for name, entry in slots.items():
            if "basis" not in entry:
                slots[name] = _entry(entry, keys, record_of)
    for plan in plans:
        slots = by_row[plan["material_id"]]
        named = {"name": plan["name"], "material_id": plan["material_id"], "engine_label": ""}
        header = next((e["header"] for e in slots.values() if "name" in e["header"]), named)
        # A result under other settings stays, or the store would show less than before.
        for name in plan["keys"].keys() - slots.keys():
            slots[name] = pending_entry(make_slot(name, header, {}, _request(_EARLIEST)))
    return [entry for slots in by_row.values() for entry in slots.values()]


def _entry(old: Any, keys: dict[str, str], record_of: Callable[[str], Record | None]) -> Entry:
    name, key = old["property"], old["provenance"].get("key")
    record = (key and record_of(key)) or {}
    if name.startswith(PREDICTED):
        basis = keys
    else:  # it is hidden if it belongs to another relaxation than the row's
        source = record
        while "relaxation" not in (inputs := source.get("inputs", {})) and inputs:
            source = record_of(next(iter(inputs.values()))) or {}
        basis = {"relaxation": inputs.get("relaxation", keys.get("relaxation"))}
        if name in ("relaxation", "polymorph") or "relaxation" not in keys:
            basis = {}
    completed = None if name.startswith(PREDICTED) else record.get("completed_at")
    content = old["provenance"] | {"values": old["values"], "completed_at": completed}
    if structure := old["values"].get("structure"):
        content["structure"] = to_sites(structure)
    slot = make_slot(name, old["header"], basis, _request(completed or _EARLIEST))
    return make_entry(slot, content)


def _request(at: str) -> Request:
    return {"campaign": None, "owner": UNKNOWN_OWNER, "at": at, "retry": False}
