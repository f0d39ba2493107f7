"""Which of a row's temperatures have values, and whose constants serve."""

from collections.abc import Mapping, Sequence
from typing import Any

from thermaflow.report.blocks import Row


def usable(row: Row, field: str = "kappa") -> list[int]:
    """The places in `temperatures` at which a series has a value."""
    return [place for place, value in enumerate(row[field]) if value is not None]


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
