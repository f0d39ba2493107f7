"""The shipped melting data, and the model behind `thermaflow predict melting`."""

import csv
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from thermaflow.errors import InputError
from thermaflow.formats.shipped import LABEL_TABLES, MELTING_DESCRIPTORS
from thermaflow.formats.training_tables import read_labels
from thermaflow.learning.base import checked_level
from thermaflow.learning.dataset import Dataset, Sample, build_dataset, predictable, predictor_row
from thermaflow.learning.formulas import atomic_fractions, composition_key
from thermaflow.learning.models import make_model
from thermaflow.learning.predictors import COMPUTED
from thermaflow.learning.study import predict_rows

TARGET = "melting_temperature"
BEST_PREDICTORS = "melting"
ENGINE = {"functional": "PBE"}  # the default potential, with the paper's functional
DESCRIPTORS = (*COMPUTED, "clamped_modulus")

Row = dict[str, Any]


@cache
def shipped_rows() -> list[Row]:
    """The paper's 248 compounds in its order, then a few with no label, as result rows."""
    labels = dict(read_labels(LABEL_TABLES["seko2014"], TARGET))
    with MELTING_DESCRIPTORS.open(encoding="utf-8", newline="") as file:
        return [
            {
                "name": line["formula"],
                "status": "ok",
                "reason": None,
                "formula": line["formula"],
                "engine_label": line["engine"],
                "polymorph": line["polymorph"],
                "space_group": line["space_group"],
                **{name: float(line[name]) for name in DESCRIPTORS},
                f"measured_{TARGET}": labels.get(line["formula"]),
            }
            for line in csv.DictReader(file)
        ]


@cache
def _labelled_by_composition() -> dict[str, Row]:
    rows = [row for row in shipped_rows() if row[f"measured_{TARGET}"] is not None]
    return {composition_key(row["formula"]): row for row in rows}


def training_row(formula: str) -> Row | None:
    """The shipped row of this composition, if the paper has it."""
    try:
        return _labelled_by_composition().get(composition_key(formula))
    except InputError:
        return None


def _sample(row: Mapping[str, Any]) -> Sample:
    values = {name: row.get(name) for name in DESCRIPTORS}
    return Sample(row["name"], row["formula"], values, row.get(f"measured_{TARGET}"))


def melting_dataset(predictors: str, unlabelled: bool = False) -> Dataset:
    """The 248 compounds on one predictor set; with `unlabelled`, the other shipped rows too."""
    rows = shipped_rows() if unlabelled else _labelled_by_composition().values()
    return build_dataset([_sample(row) for row in rows], TARGET, [predictors])


class MeltingModel:
    """The best model, fitted to all 248 compounds. That takes a moment, so no fit is shipped."""

    def __init__(self, level: float = 0.9) -> None:
        self.level = checked_level(level)
        self.data = melting_dataset(BEST_PREDICTORS)
        with threadpool_limits(1):
            self.estimator = make_model("best").fit(self.data.X, self.data.y)
        self.elements = {e for s in self.data.samples for e, _ in atomic_fractions(s.name)}

    def predict(self, rows: Sequence[Row]) -> list[Row]:
        """Add the prediction to result rows of ENGINE; null where there is none."""
        empty = dict.fromkeys([TARGET, f"{TARGET}_interval", "extrapolation", f"measured_{TARGET}"])
        results: list[Row] = [empty | row for row in rows]
        names = self.data.predictors
        ready = predictable(results, lambda row: predictor_row(_sample(row), names))
        if not ready:
            return results
        usable, X = zip(*ready, strict=True)
        found = predict_rows(self.estimator, self.data.X, np.array(X), names, self.level)
        for row, each in zip(usable, found, strict=True):
            known = training_row(row["formula"])
            row[TARGET] = each["prediction"]
            row[f"{TARGET}_interval"] = [each["low"], each["high"]]
            row[f"measured_{TARGET}"] = known[f"measured_{TARGET}"] if known else None
            reasons = [self._unfamiliar(row["formula"]), each["extrapolation"]]
            row["extrapolation"] = "; ".join(filter(None, reasons)) or None
        return results

    def _unfamiliar(self, formula: str) -> str | None:
        elements = [symbol for symbol, _ in atomic_fractions(formula)]
        if new := [symbol for symbol in elements if symbol not in self.elements]:
            return f"no training compound contains {' or '.join(new)}"
        return "no training compound has over two elements" if len(elements) > 2 else None
