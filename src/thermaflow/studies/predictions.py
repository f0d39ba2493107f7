"""The rows of `thermaflow predict`, from those of a campaign with the property `estimates`."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from thermaflow.learning.base import checked_level
from thermaflow.material import as_plain
from thermaflow.physics.probe.response import LOOSE
from thermaflow.properties.cautions import METAL
from thermaflow.properties.metals import is_metallic
from thermaflow.settings import check_keys
from thermaflow.studies.half_heusler import TABLE_SETTINGS
from thermaflow.studies.half_heusler import predictor as half_heuslers
from thermaflow.studies.half_heusler.sites import site_name
from thermaflow.studies.melting.predictor import MEASURED, TARGET, training_row

Row = dict[str, Any]

TEMPERATURES = (300.0, 500.0, 700.0)
# What is left out of a row: the features, and the solver's numbers, which are no prediction's.
_HIDDEN = re.compile("estimated_|probe_|learned_|kappa_(?!slack)")


def predict(
    model: str, inputs: Iterable[Any], level: float, tdep: bool, run: Callable[[dict], list[Row]]
) -> list[Row]:
    """The inputs' rows, in order. `run` gives a campaign's."""
    check_keys([model], ("melting", "conductivity"), "model")
    inputs, is_melting = list(inputs), model == "melting"
    shipped = {
        place: row
        for place, each in enumerate(inputs)
        if not is_melting and isinstance(each, str) and (row := half_heuslers.shipped_row(each))
    }
    campaign = _campaign(checked_level(level), tdep and not is_melting)
    others = [each for place, each in enumerate(inputs) if place not in shipped]
    rows = run(campaign | {"materials": others}) if others or not shipped else []
    for place, row in shipped.items():
        later = {Path(str(each)).stem.rpartition(":")[2] for each in inputs[place:]}
        rows.insert(next((i for i, r in enumerate(rows) if r["name"] in later), len(rows)), row)
    return [_melting(row) if is_melting else _conductivity(row, level, tdep) for row in rows]


def _campaign(level: float, tdep: bool) -> dict[str, Any]:
    loose = {name: getattr(LOOSE, name) for name in ("force_tolerance", "stress_tolerance")}
    settings = TABLE_SETTINGS if tdep else {"relaxation": loose}
    return {
        "name": "predict",
        "properties": ["estimates", "elasticity", "conductivity"] if tdep else ["estimates"],
        "settings": {"estimates": {"level": level}, **settings},
    }


def _melting(row: Row) -> Row:
    value, doubt = row.get(f"estimated_{TARGET}"), row.get(f"estimated_{TARGET}_doubt")
    return _shown(row, value, doubt) | {
        TARGET: value,
        f"{TARGET}_interval": row.get(f"estimated_{TARGET}_interval"),
        f"{TARGET}_source": "predicted",
        MEASURED: (training_row(row.get("formula") or row["name"]) or {}).get(MEASURED),
    }


def _conductivity(row: Row, level: float, tdep: bool) -> Row:
    row = {"half_heusler": site_name(row), **row}
    row |= half_heuslers.known_values(row)
    is_ok = row["status"] == "ok"
    special = is_ok and half_heuslers.estimate(row, level, tdep)
    value, interval, doubt = special or (
        row.get(f"estimated_kappa{part}") if is_ok else None for part in ("", "_interval", "_doubt")
    )
    fields: Row = dict.fromkeys(["kappa", "kappa_interval", "kappa_error", "kappa_model"])
    if value and interval:
        # The particle part falls as 1/T, and the coherent part stays.
        coherent = 0.0 if special else _coherent_share(row)
        known_at = half_heuslers.TEMPERATURE if special else TEMPERATURES[0]
        scales = [coherent + (1 - coherent) * known_at / kelvin for kelvin in TEMPERATURES]
        fields["kappa"] = [scale * value for scale in scales]
        fields["kappa_interval"] = [[scale * each for each in interval] for scale in scales]
        fields["kappa_model"] = "half-Heusler" if special else "general"
    is_metal = row.get("structure") and is_metallic(as_plain(row["structure"]))
    return (_shown(row, value, doubt) | fields) | {
        "temperatures": list(TEMPERATURES),
        "kappa_source": "predicted",
        "warnings": [METAL] if value and is_metal else [],
    }


def _coherent_share(row: Row) -> float:
    return math.exp(row["probe_log_kappa_coherent"] - row["probe_log_kappa_300nm"])


def _shown(row: Row, value: float | None, doubt: str | None) -> Row:
    shown = {name: each for name, each in row.items() if not _HIDDEN.match(name)}
    if value is None and row["status"] == "ok":
        shown.update(status="failed", reason=doubt)
    return shown | {"extrapolation": doubt, "trusted": value is not None and not doubt}
