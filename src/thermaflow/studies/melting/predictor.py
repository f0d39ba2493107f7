"""The paper's compounds, with their shipped descriptors and measured melting points."""

import csv
from functools import cache

from thermaflow.errors import InputError
from thermaflow.formats.training_tables import read_labels
from thermaflow.learning.dataset import Dataset, Sample, build_dataset
from thermaflow.learning.formulas import composition_key
from thermaflow.learning.predictors import COMPUTED
from thermaflow.storage.rows import Row
from thermaflow.studies.melting import DESCRIPTOR_TABLE, PUBLISHED_TABLE

TARGET = "melting_temperature"
MEASURED = f"measured_{TARGET}"
BEST_PREDICTORS = "melting"
ENGINE = {"functional": "PBE"}  # the default potential, with the paper's functional
DESCRIPTORS = (*COMPUTED, "clamped_modulus")


@cache
def shipped_rows() -> list[Row]:
    """The paper's 248 compounds in its order, then a few with no label, as result rows."""
    labels = dict(read_labels(PUBLISHED_TABLE, TARGET))
    with DESCRIPTOR_TABLE.open(encoding="utf-8", newline="") as file:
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
                MEASURED: labels.get(line["formula"]),
            }
            for line in csv.DictReader(file)
        ]


@cache
def _labelled_by_composition() -> dict[str, Row]:
    rows = [row for row in shipped_rows() if row[MEASURED] is not None]
    return {composition_key(row["formula"]): row for row in rows}


def training_row(formula: str) -> Row | None:
    """The shipped row of this composition, if the paper has it."""
    try:
        return _labelled_by_composition().get(composition_key(formula))
    except InputError:
        return None


def _sample(row: Row) -> Sample:
    values = {name: row.get(name) for name in DESCRIPTORS}
    return Sample(row["name"], row["formula"], values, row.get(MEASURED))


def melting_dataset(predictors: str, unlabelled: bool = False) -> Dataset:
    """The 248 compounds on one predictor set; with `unlabelled`, the other shipped rows too."""
    rows = shipped_rows() if unlabelled else _labelled_by_composition().values()
    return build_dataset([_sample(row) for row in rows], TARGET, [predictors])
