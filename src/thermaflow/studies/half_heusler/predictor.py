"""The shipped half-Heusler data, and the family's own model in `predict conductivity`."""

import csv
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from thermaflow.formats.training_tables import read_labels
from thermaflow.learning.dataset import Dataset, Sample, build_dataset
from thermaflow.learning.pretrained import Estimate
from thermaflow.learning.study import predict_rows
from thermaflow.storage.rows import Row
from thermaflow.studies.half_heusler import COMPUTED_TABLE, PUBLISHED_TABLE
from thermaflow.studies.half_heusler.site_model import ELASTIC, PROBED, SiteModel, site_features
from thermaflow.studies.half_heusler.sites import (
    CLOSED_SHELLS,
    Sites,
    canonical,
    sites_of,
    valence_electrons,
)

TARGET = "kappa_500K"
TEMPERATURE = 500.0  # K, of the published values
PUBLISHED = f"published_{TARGET}"
CALCULATED = f"computed_{TARGET}"
COMPUTED = (*ELASTIC, *PROBED, "density")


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


def shipped_row(text: str) -> Row | None:
    """The row of an input that the paper has, which then needs no engine."""
    kind, _, name = text.partition(":")
    if kind != "half-heusler" or not re.fullmatch("([A-Z][a-z]?){3}", name := name.strip()):
        return None
    row = shipped_rows().get(canonical(sites_of(name)))
    return {**row, "name": name} if row else None


def known_values(row: Row) -> Row:
    """The paper's conductivity and our computed one, where the row has them."""
    known = (
        shipped_rows().get(canonical(sites_of(name)), {}) if (name := row["half_heusler"]) else {}
    )
    computed = row.get("kappa") and row["kappa"][row["temperatures"].index(TEMPERATURE)]
    return {CALCULATED: row.get(CALCULATED, computed), PUBLISHED: known.get(PUBLISHED)}


def estimate(row: Row, level: float, with_tdep: bool) -> Estimate | None:
    """κ at 500 K. None unless it is a half-Heusler of elements that the paper's compounds have."""
    elements = {symbol for each in published_rows()[0] for symbol in sites_of(each["name"])}
    if not (row["half_heusler"] and elements.issuperset(sites := sites_of(row["half_heusler"]))):
        return None
    with_tdep = with_tdep and bool(row[CALCULATED])
    features = _site_features(row, with_tdep)
    with threadpool_limits(1):
        model, training = _fitted(with_tdep)
        X = np.array([list(features.values())])
        [found] = predict_rows(model, training, X, tuple(features), level)
    reasons = [row.get("estimated_kappa_doubt"), found["extrapolation"]]
    if (count := sum(map(valence_electrons, sites))) not in CLOSED_SHELLS:
        reasons.insert(0, f"it has {count} valence electrons, and the training compounds 8 or 18")
    doubt = "; ".join(filter(None, reasons)) or None
    return Estimate(found["prediction"], [found["low"], found["high"]], doubt)


@cache
def _fitted(with_tdep: bool) -> tuple[SiteModel, np.ndarray]:
    """On all the published values. That takes a moment, so no fit is shipped."""
    rows = [row for row in published_rows()[0] if row[CALCULATED] or not with_tdep]
    X = best_features(rows, with_tdep)
    return SiteModel().fit(X, [row[PUBLISHED] for row in rows]), X


def _sample(row: Row) -> Sample:
    values = {name: row[name] for name in COMPUTED}
    return Sample(row["name"], row["half_heusler"], values, row[PUBLISHED])


def _site_features(row: Row, with_tdep: bool) -> dict[str, float]:
    return site_features(sites_of(row["half_heusler"]), row, row[CALCULATED] if with_tdep else None)
