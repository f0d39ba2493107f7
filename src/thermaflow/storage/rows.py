"""A material's flat row, as a view of entries: one for each property that was asked of it."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NotRequired, TypedDict

from thermaflow.documents import SCHEMA_VERSION, Record

Row = dict[str, Any]

# A row takes the first of these that any of its properties has.
STATES = ("pending", "failed", "unconverged", "unstable")
PREDICTED = "predicted_"
_PROVENANCE = "status reason blocked_by key units settings versions model completed_at".split()  # noqa: SIM905


class Request(TypedDict):
    """One asking for results. It travels with the jobs, and a later one prevails in a row."""

    campaign: str | None
    owner: str | None  # the same for every version of one campaign
    at: str
    retry: bool  # failures in the cache are computed again
    prev_dir: NotRequired[str]
    waiting: NotRequired[list[str]]  # the other properties that the row is to get


class Slot(TypedDict):
    """A property's place in a row."""

    property: str
    header: dict[str, Any]  # `material_id` and the other fields that name the row
    basis: dict[str, str]  # the key of each other property of the row that it descends from
    requested_at: str
    owner: str | None


class Entry(Slot):
    """A slot with what fills it."""

    entry_id: str
    material_id: str
    claim: str | None  # the owner, if this lapses once that campaign no longer asks for it
    values: dict[str, Any]
    provenance: dict[str, Any]


class Filing(TypedDict, total=False):
    """What a job's output adds to the store. The job files it, or else `collect` does later."""

    record: bool  # the output goes into the cache
    slot: Slot  # and into this place,
    fields: list[str]  # where these are null unless it has them
    entries: list[Entry]
    learning: Request  # the output is a learning step's result for this request
    lapse: dict[str, Any]  # the arguments of ResultStore.lapse
    filed_in: str | None


def new_request(
    campaign: str | None = None, owner: str | None = None, retry: bool = False
) -> Request:
    at = datetime.now(UTC).isoformat(timespec="microseconds")
    return {"campaign": campaign, "owner": owner, "at": at, "retry": retry}


def make_slot(name: str, header: dict[str, Any], basis: dict[str, str], request: Request) -> Slot:
    return {
        "property": name,
        "header": header,
        "basis": basis,
        "requested_at": request["at"],
        "owner": request["owner"],
    }


def make_entry(slot: Slot, record: Record, fields: Iterable[str] = ()) -> Entry:
    material_id, name = slot["header"]["material_id"], slot["property"]
    values = dict(record.get("values", {}))
    values |= {name: None for name in fields if name not in values}
    if "structure" in values and record["status"] == "ok":
        values["structure"] = record["structure"]
    lapses = record["status"] == "pending" or name.startswith(PREDICTED)
    provenance = {each: record[each] for each in _PROVENANCE if record.get(each) is not None}
    return {
        **slot,
        "entry_id": f"{material_id}:{name}",
        "material_id": material_id,
        "claim": slot["owner"] if lapses else None,
        "values": values,
        "provenance": {"reason": None, "key": None, **provenance},
    }


def pending_entry(slot: Slot, fields: Iterable[str] = (), key: str | None = None) -> Entry:
    return make_entry(slot, {"status": "pending", "key": key}, fields)


def prediction_fields(step_name: str) -> list[str]:
    return [f"{PREDICTED}{step_name}{suffix}" for suffix in ("", "_interval", "_extrapolation")]


def prediction_entries(result: Record, request: Request) -> Iterator[Entry]:
    """One for each material that a learning step was to predict, whether it could or not."""
    fields = prediction_fields(result["name"])
    predictions = {each["material_id"]: each for each in result.get("predictions", ())}
    shared = {name: result.get(name) for name in ("key", "model", "completed_at")}
    for material_id, basis in result.get("bases", {}).items():
        record = shared | {"status": "failed", "reason": result["reason"] or "it lacks a predictor"}
        if each := predictions.get(material_id):
            values = each["prediction"], [each["low"], each["high"]], each["extrapolation"]
            record = shared | {"status": "ok", "values": dict(zip(fields, values, strict=True))}
        slot = make_slot(fields[0], {"material_id": material_id}, basis, request)
        yield make_entry(slot, record, fields)


def entries_in(output: Record) -> list[Entry]:
    filing: Filing = output["filing"]
    entries = list(filing.get("entries", ()))
    if "slot" in filing:
        entries.append(make_entry(filing["slot"], output, filing.get("fields", ())))
    if "learning" in filing:
        entries += prediction_entries(output, filing["learning"])
    return entries


def supersedes(new: Entry, old: Entry | None) -> bool:
    """A later request does, and so does the answer to the same one, whichever arrives first."""

    def rank(entry: Entry) -> tuple[str, bool]:
        return entry["requested_at"], entry["provenance"]["status"] != "pending"

    return old is None or rank(new) >= rank(old)


def build_rows(entries: Iterable[Entry]) -> dict[str, Row]:
    """By `material_id`. An entry is shown only beside the very results that it descends from."""
    by_row: dict[str, dict[str, Entry]] = {}
    for entry in entries:
        slots = by_row.setdefault(entry["material_id"], {})
        if supersedes(entry, slots.get(entry["property"])):
            slots[entry["property"]] = entry
    return {
        material_id: _row(slots)
        for material_id, slots in by_row.items()
        if any("name" in entry["header"] for entry in slots.values())
    }


def computed(row: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The provenance of a row's properties, without its predictions."""
    return {k: each for k, each in row["properties"].items() if not k.startswith(PREDICTED)}


def _row(slots: dict[str, Entry]) -> Row:
    keys = {name: entry["provenance"]["key"] for name, entry in slots.items()}
    # A fixed order makes the row the same whichever job finished first.
    ordered = sorted(slots.values(), key=lambda e: (e["property"] != "relaxation", e["property"]))
    shown = [entry for entry in ordered if entry["basis"].items() <= keys.items()]
    # Series share one list of temperatures, which is that of the latest request.
    timed = (e for e in shown if e["values"].get("temperatures"))
    latest = max(timed, key=lambda entry: entry["requested_at"], default=None)
    wanted = latest and latest["values"]["temperatures"]
    shown = [e for e in shown if (e["values"].get("temperatures") or wanted) == wanted]
    row: Row = {"name": None, "status": "ok", "reason": None}
    for entry in sorted(ordered, key=lambda entry: entry["requested_at"]):
        row.update(entry["header"])
    for entry in shown:
        row.update(entry["values"])
    row.update({"temperatures": wanted} if wanted else {})
    row["properties"] = {entry["property"]: entry["provenance"] for entry in shown}
    properties = computed(row)
    for status in STATES:
        if names := [name for name, each in properties.items() if each["status"] == status]:
            # A cause is more use than the properties that it blocked.
            name = min(names, key=lambda name: properties[name].get("blocked_by") in properties)
            reason = properties[name]["reason"] or "it has not been computed yet"
            row.update(status=status, reason=f"{name}: {reason}")
            break
    times = [each.get("completed_at", "") for each in properties.values()]
    row["completed_at"] = None if row["status"] == "pending" else max(times, default="") or None
    return row | {"schema_version": SCHEMA_VERSION}
