"""The shipped half-Heusler data, and the model behind `thermaflow predict conductivity`."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from thermaflow.formats.training_tables import read_labels
from thermaflow.learning.active_sampling import Components, Coverage
from thermaflow.learning.dataset import Dataset, Sample, build_dataset, predictor_row
from thermaflow.learning.study import Prediction
from thermaflow.studies.half_heusler import COMPUTED_TABLE, PUBLISHED_TABLE, TABLE_SETTINGS
from thermaflow.studies.half_heusler.site_model import ELASTIC, SiteModel, site_features
from thermaflow.studies.half_heusler.sites import (
    CLOSED_SHELLS,
    Sites,
    canonical,
    site_name,
    sites_of,
    valence_electrons,
)
from thermaflow.studies.shipped import Row, ShippedModel

TARGET = "kappa_500K"
TEMPERATURE = 500.0  # K, of the published values
TEMPERATURES = (300.0, 500.0, 700.0)
PUBLISHED = f"published_{TARGET}"
CALCULATED = f"computed_{TARGET}"
COMPUTED = (*ELASTIC, "density")
# The solver's other outputs would be taken for parts of the prediction.
_SOLVED = re.compile("kappa_(particle|single|coherent|tensor|on_mesh|error|interval|typical)")


@cache
def shipped_rows() -> dict[Sites, Row]:
    """The paper's compounds as the default engine computed them, beside the published value."""
    published = dict(read_labels(PUBLISHED_TABLE, "kappa_500K_W_mK"))
    with COMPUTED_TABLE.open(encoding="utf-8", newline="") as file:
        return {
            canonical(sites_of(line["name"])): {
                "name": line["name"],
                "half_heusler": line["name"],
                "status": line["status"],
                "reason": line["reason"] or None,
                "engine_label": line["engine"],
                **{name: float(line[name]) if line[name] else None for name in COMPUTED},
                CALCULATED: float(line[TARGET]) if line[TARGET] else None,
                PUBLISHED: published.get(line["name"]),
            }
            for line in csv.DictReader(file)
        }


def published_rows() -> tuple[list[Row], list[dict[str, str]]]:
    """Those with a published value and all the features; and why any other has none."""
    rows = [row for row in shipped_rows().values() if row[PUBLISHED] is not None]
    lacking = [row for row in rows if any(row[name] is None for name in COMPUTED)]
    left_out = [{"name": row["name"], "reason": row["reason"]} for row in lacking]
    return [row for row in rows if row not in lacking], left_out


def paper_dataset(rows: Sequence[Row], tier: str) -> Dataset:
    return build_dataset([_sample(row) for row in rows], TARGET, [tier])


def best_features(rows: Sequence[Row], with_tdep: bool) -> np.ndarray:
    return np.array([list(_site_features(row, with_tdep).values()) for row in rows])


class ConductivityModel(ShippedModel):
    """`SiteModel` on all the published values. `with_tdep` adds our own computed conductivity
    to its features."""

    def __init__(self, level: float = 0.9, with_tdep: bool = False) -> None:
        rows = [row for row in published_rows()[0] if row[CALCULATED] or not with_tdep]
        self.with_tdep, self.paper = with_tdep, paper_dataset(rows, "tier1")
        names, X = tuple(_site_features(rows[0], with_tdep)), best_features(rows, with_tdep)
        super().__init__(SiteModel(), replace(self.paper, predictors=names, X=X), level)
        self.components = Components.of(self.paper.X)
        properties = ["elasticity", "conductivity"] if with_tdep else ["elasticity"]
        self.campaign = {"properties": properties, "structure_search": {"half_heusler": True}}
        self.campaign["settings"] = TABLE_SETTINGS

    def shipped_row(self, text: str) -> Row | None:
        kind, _, name = text.partition(":")
        row = shipped_rows().get(canonical(sites_of(name))) if kind == "half-heusler" else None
        return {**row, "name": name.strip()} if row else None

    def blank(self, row: Row) -> Row:
        name = row.get("half_heusler") or site_name(row)
        known = shipped_rows().get(canonical(sites_of(name)), {}) if name else {}
        blank = {
            CALCULATED: row.get("kappa") and row["kappa"][row["temperatures"].index(TEMPERATURE)],
            **{key: value for key, value in row.items() if not _SOLVED.match(key)},
            "half_heusler": name,
            PUBLISHED: known.get(PUBLISHED),
            "kappa_source": "predicted",
            "temperatures": list(TEMPERATURES),
            **dict.fromkeys(["kappa", "kappa_error", "kappa_interval", "trusted", "extrapolation"]),
        }
        if name is None and row.get("structure"):
            blank.update(status="failed", reason="prediction: the model is for half-Heuslers")
        return blank

    def features(self, row: Row) -> list[float]:
        return list(_site_features(row, self.with_tdep).values())

    def fields(self, row: Row, prediction: Prediction) -> Row:
        sites = sites_of(row["half_heusler"])
        reasons = [self.new_elements(sites)]
        if (count := sum(map(valence_electrons, sites))) not in CLOSED_SHELLS:
            reasons.append(f"it has {count} valence electrons, and the training compounds 8 or 18")
        X = np.vstack([self.paper.X, predictor_row(_sample(row), self.paper.predictors)])
        coverage = Coverage(self.components.coordinates(X), np.arange(len(X) - 1))
        reasons.append(coverage.doubts()[-1] or prediction["extrapolation"])
        # Three-phonon scattering gives 1/T.
        scales = [TEMPERATURE / kelvin for kelvin in TEMPERATURES]
        return {
            "kappa": [scale * prediction["prediction"] for scale in scales],
            "kappa_interval": [[s * prediction["low"], s * prediction["high"]] for s in scales],
            "extrapolation": "; ".join(filter(None, reasons)) or None,
            "trusted": not any(reasons),
        }


def _sample(row: Row) -> Sample:
    values = {name: row[name] for name in COMPUTED}
    return Sample(row["name"], row["half_heusler"], values, row[PUBLISHED])


def _site_features(row: Row, with_tdep: bool) -> dict[str, float]:
    return site_features(sites_of(row["half_heusler"]), row, row[CALCULATED] if with_tdep else None)
