"""The shipped half-Heusler data, and the model behind `thermaflow predict conductivity`."""

import csv
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from thermaflow.formats.shipped import HALF_HEUSLER_COMPUTED, LABEL_TABLES
from thermaflow.formats.training_tables import read_labels
from thermaflow.learning.active_sampling import Components, Coverage
from thermaflow.learning.base import checked_level
from thermaflow.learning.dataset import Dataset, Sample, build_dataset, predictable, predictor_row
from thermaflow.learning.half_heusler.best import ELASTIC, SiteModel, site_features
from thermaflow.learning.half_heusler.candidates import (
    CLOSED_SHELLS,
    Sites,
    canonical,
    sites_of,
    valence_electrons,
)
from thermaflow.learning.study import predict_rows
from thermaflow.workflow.half_heuslers import site_name

TARGET = "kappa_500K"
TEMPERATURE = 500.0  # K, of the published values
TEMPERATURES = (300.0, 500.0, 700.0)
PUBLISHED = f"published_{TARGET}"
CALCULATED = f"computed_{TARGET}"
COMPUTED = (*ELASTIC, "density")
# The solver's other outputs would be taken for parts of the prediction.
_SOLVED = tuple(
    f"kappa_{name}"
    for name in (
        "particle",
        "single",
        "coherent",
        "tensor",
        "on_mesh",
        "error",
        "interval",
        "typical",
    )
)

Row = dict[str, Any]


@cache
def shipped_rows() -> dict[Sites, Row]:
    """The paper's compounds as the default engine computed them, beside the published value."""
    published = dict(read_labels(LABEL_TABLES["tranas2022"], "kappa_500K_W_mK"))
    with HALF_HEUSLER_COMPUTED.open(encoding="utf-8", newline="") as file:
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
    lacking = [row for row in rows if not _has_features(row)]
    left_out = [{"name": row["name"], "reason": row["reason"]} for row in lacking]
    return [row for row in rows if _has_features(row)], left_out


def paper_dataset(rows: Sequence[Row], tier: str) -> Dataset:
    return build_dataset([_sample(row) for row in rows], TARGET, [tier])


def best_features(rows: Sequence[Row], with_tdep: bool) -> np.ndarray:
    return np.array([list(_site_features(row, with_tdep).values()) for row in rows])


class ConductivityModel:
    """The best model, fitted to all the published values. That takes a moment, so no fit is
    shipped. `with_tdep` adds our own computed conductivity to its features."""

    def __init__(self, level: float = 0.9, with_tdep: bool = False) -> None:
        self.level, self.with_tdep = checked_level(level), with_tdep
        rows = [row for row in published_rows()[0] if row[CALCULATED] or not with_tdep]
        self.names = tuple(_site_features(rows[0], with_tdep))
        self.X, self.paper = best_features(rows, with_tdep), paper_dataset(rows, "tier1")
        with threadpool_limits(1):
            self.estimator = SiteModel().fit(self.X, self.paper.y)
        self.components = Components.of(self.paper.X)
        self.elements = {symbol for row in rows for symbol in sites_of(row["name"])}

    def shipped_row(self, text: str) -> Row | None:
        """For `half-heusler:NAME`, if the paper has it. That needs no engine."""
        kind, _, name = text.partition(":")
        if kind != "half-heusler":
            return None
        row = shipped_rows().get(canonical(sites_of(name)))
        return {**row, "name": name.strip()} if row else None

    def predict(self, rows: Sequence[Row]) -> list[Row]:
        """Add the prediction to shipped rows, or to result rows of the default engine."""
        results = [self._blank(row) for row in rows]
        for row in results:
            if row["half_heusler"] is None and row.get("structure"):
                row.update(status="failed", reason="prediction: the model is for half-Heuslers")
        ready = predictable(results, lambda row: best_features([row], self.with_tdep)[0])
        if not ready:
            return results
        usable, X = zip(*ready, strict=True)
        paper = [predictor_row(_sample(row), self.paper.predictors) for row in usable]
        found = predict_rows(self.estimator, self.X, np.array(X), self.names, self.level)
        points = self.components.coordinates(np.vstack([self.paper.X, paper]))
        doubts = Coverage(points, np.arange(len(self.X))).doubts()[len(self.X) :]
        # Three-phonon scattering gives 1/T.
        scales = [TEMPERATURE / kelvin for kelvin in TEMPERATURES]
        for row, each, doubt in zip(usable, found, doubts, strict=True):
            reasons = [*self._unfamiliar(row["half_heusler"]), doubt or each["extrapolation"]]
            row["kappa"] = [scale * each["prediction"] for scale in scales]
            row["kappa_interval"] = [[s * each["low"], s * each["high"]] for s in scales]
            row["extrapolation"] = "; ".join(filter(None, reasons)) or None
            row["trusted"] = row["extrapolation"] is None
        return results

    def _blank(self, row: Row) -> Row:
        name = row.get("half_heusler") or site_name(row)
        known = shipped_rows().get(canonical(sites_of(name)), {}) if name else {}
        computed = row.get("kappa") and row["kappa"][row["temperatures"].index(TEMPERATURE)]
        return {
            CALCULATED: computed,
            **{key: value for key, value in row.items() if not key.startswith(_SOLVED)},
            "half_heusler": name,
            PUBLISHED: known.get(PUBLISHED),
            "kappa_source": "predicted",
            "temperatures": list(TEMPERATURES),
            **dict.fromkeys(["kappa", "kappa_error", "kappa_interval", "trusted", "extrapolation"]),
        }

    def _unfamiliar(self, name: str) -> list[str]:
        sites, reasons = sites_of(name), []
        if new := [symbol for symbol in sites if symbol not in self.elements]:
            reasons.append(f"no training compound contains {' or '.join(new)}")
        if (count := sum(map(valence_electrons, sites))) not in CLOSED_SHELLS:
            reasons.append(f"it has {count} valence electrons, and the training compounds 8 or 18")
        return reasons


def _has_features(row: Row) -> bool:
    return all(row[name] is not None for name in COMPUTED)


def _sample(row: Row) -> Sample:
    values = {name: row[name] for name in COMPUTED}
    return Sample(row["name"], row["half_heusler"], values, row[PUBLISHED])


def _site_features(row: Row, with_tdep: bool) -> dict[str, float]:
    return site_features(sites_of(row["half_heusler"]), row, row[CALCULATED] if with_tdep else None)
