"""An alloy's force constants, from its parents' stored ones."""

from typing import Any

from thermaflow.errors import UnstableError
from thermaflow.physics.alloys.sites import MOST_DEFECTS
from thermaflow.physics.alloys.virtual import Part, virtual_crystal
from thermaflow.properties.alloys import blend
from thermaflow.properties.base import Context, Result
from thermaflow.properties.relaxation import aligned
from thermaflow.properties.stored_constants import pack, unpack_crystal


def averaged_constants(context: Context) -> Result:
    weights, warnings = context.cells.stable_parents(context.inputs)
    documents = {name: context.inputs[name] for name in weights}
    parts = []
    for name, document in documents.items():
        usable = [each["temperature"] for each in document.details["states"] if not each["reason"]]
        crystal = unpack_crystal(context.arrays(name))
        parts.append(
            Part(weights[name], aligned(context, name), crystal, (min(usable), max(usable)))
        )
    crystal = virtual_crystal(context.cells.alloy, parts)
    by_parent = {name: each.details["states"] for name, each in documents.items()}
    states = [
        _state(weights, dict(zip(by_parent, each, strict=True)))
        for each in zip(*by_parent.values(), strict=True)
    ]
    if all(state["reason"] for state in states):
        raise UnstableError(states[0]["reason"])
    details = blend(
        weights,
        {
            k: {
                "is_stable_at_rest": e.details["is_stable_at_rest"],
                "highest_frequency": e.details["highest_frequency"],
            }
            for k, e in documents.items()
        },
    )
    details |= {
        "states": states,
        "sampled_temperatures": crystal.temperatures,
        "parents": weights,
        "warnings": warnings,
    }
    values = blend(weights, {name: dict(each.values) for name, each in documents.items()})
    values["error_target_met"] = all(each.values["error_target_met"] for each in documents.values())
    return Result(values, details, pack(crystal, None))


def _state(weights: dict[str, float], states: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A minor parent that fails at this temperature lends the constants of its nearest other."""
    failed = {name: weights[name] for name, each in states.items() if each["reason"]}
    reason = None
    if sum(failed.values()) > MOST_DEFECTS + 1e-9:
        name = max(failed, key=failed.__getitem__)
        reason = f"{name}: {states[name]['reason']}"
    return blend(weights, states) | {"reason": reason}
