"""The fields of a row that say how far to trust its engine."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

# Each gets a field NAME_typical_error: the median relative error against DFT.
SCORED = ("volume_per_atom", "bulk_modulus", "shear_modulus", "cohesive_energy", "kappa")


def typical_errors(scored_as: str | None) -> dict[str, float | None]:
    """`scored_as` names a section of typical_errors.json. What it lacks was not measured."""
    scores = _scores().get(scored_as or "", {})
    return {f"{name}_typical_error": scores.get(name, {}).get("median") for name in SCORED}


@cache
def _scores() -> dict[str, Any]:
    return json.loads((files("thermaflow") / "data" / "typical_errors.json").read_text("utf-8"))
