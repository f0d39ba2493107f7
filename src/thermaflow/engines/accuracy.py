"""The fields of a row that say how far to trust its engine."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from thermaflow.engines.weights import EMBEDDED, model_card

# Each gets a field NAME_typical_error: the median relative error against DFT.
SCORED = ("volume_per_atom", "bulk_modulus", "shear_modulus", "cohesive_energy", "kappa")
# Half-widths of the 90% interval of ln κ, before any doubt widens them, where none was calibrated.
_DFT_WIDTH = 0.25
_UNKNOWN_WIDTH = 0.9
# Each of these, or a factor e beyond it, makes the interval √2 times as wide.
_POOR_FIT = 0.3
_FIRM = 3.0


def typical_errors(scored_as: str | None) -> dict[str, float | None]:
    """`scored_as` names a section of typical_errors.json. What it lacks was not measured."""
    scores = _scores().get(scored_as or "", {})
    return {f"{name}_typical_error": scores.get(name, {}).get("median") for name in SCORED}


def doubt(values: Mapping[str, Any], elements: Iterable[str]) -> float:
    """1 for a plain crystal, and more for a poor fit, soft modes or an ill-learned element."""
    spreads = model_card()["element_doubt"]
    return math.hypot(
        1,
        values["fit_residual"] / _POOR_FIT,
        max(0, math.log(values["softness"] / _FIRM)),
        max((spreads.get(each, 0) for each in elements), default=0),
    )


def kappa_interval(
    values: Mapping[str, Any], elements: Iterable[str], scored_as: str | None, is_dft: bool
) -> dict[str, Any]:
    """For each temperature, the range that holds DFT's conductivity nine times in ten."""
    calibration = _scores().get(scored_as or "", {}).get("kappa_interval")
    width = calibration["width"] if calibration else _DFT_WIDTH if is_dft else _UNKNOWN_WIDTH
    if values.get("sampling_temperature", 0) != 0:  # the calibration was of the lattice at rest
        width = math.hypot(width, _scores()[EMBEDDED]["kappa_interval_heating"]["width"])
    width *= doubt(values, () if is_dft else elements)
    factors = [
        math.exp(math.hypot(width, math.log1p(error / kappa)))
        for kappa, error in zip(values["kappa"], values["kappa_error"], strict=True)
    ]
    return {
        "kappa_interval": [[k / f, k * f] for k, f in zip(values["kappa"], factors, strict=True)],
        "kappa_interval_calibrated": calibration is not None,
    }


@cache
def _scores() -> dict[str, Any]:
    return json.loads((files("thermaflow") / "data" / "typical_errors.json").read_text("utf-8"))
