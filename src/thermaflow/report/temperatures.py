"""Which of a row's temperatures have values, why others have none, and whose constants serve."""

from collections.abc import Mapping, Sequence
from typing import Any

from thermaflow.properties.cautions import kelvins
from thermaflow.report.blocks import Row
from thermaflow.storage.queries import causes

# What each property's `_reasons` and `_warnings` start with. The conductivity knows most.
STEMS = ("kappa", "phonons", "thermal_expansion")
NO_VALUE = "no value"


def usable(row: Row, field: str = "kappa") -> list[int]:
    """The places in `temperatures` at which a series has a value."""
    return [place for place, value in enumerate(row[field]) if value is not None]


def gaps(row: Row) -> dict[str, list[float]]:
    """The temperatures that failed alone, by their reason."""
    found: dict[str, list[float]] = {}
    for reasons in filter(None, (row.get(f"{stem}_reasons") for stem in STEMS)):
        for kelvin, reason in zip(row["temperatures"], reasons, strict=True):
            if reason and kelvin not in found.setdefault(reason, []):
                found[reason].append(kelvin)
    return found


def problems(row: Row) -> list[dict[str, str]]:
    """A row's failed properties, and its failed temperatures in the same form."""
    return causes(row) + [
        {"name": row["name"], "property": f"at {kelvins(at)}", "status": NO_VALUE, "reason": reason}
        for reason, at in gaps(row).items()
    ]


def sampling_of(row: Row, kind: str) -> Mapping[str, Any]:
    """Rows of store format 1 do not have it."""
    return row["properties"][kind]["settings"].get("sampling", {})


def expands(sampling: Mapping[str, Any]) -> bool:
    return bool(sampling.get("self_consistent") and sampling.get("expansion"))


def middle(temperatures: Sequence[float]) -> float:
    return sorted(temperatures)[(len(temperatures) - 1) // 2]


def solved_at(row: Row) -> float:
    """The temperature of the constants behind the conductivity's curves; 0 is at rest."""
    if (only := row["sampling_temperature"]) is not None:
        return only
    return middle([row["temperatures"][place] for place in usable(row)])


def constants_of(kelvin: float) -> str:
    return f"of {kelvin:g} K" if kelvin else "of the lattice at rest"
