"""The learning job: stored results and labels in, a validated model and predictions out."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from jobflow import Job, OutputReference, job
from pydantic import Field

from thermaflow.errors import InputError
from thermaflow.formats.shipped import LABEL_TABLES
from thermaflow.formats.training_tables import read_labels
from thermaflow.learning.dataset import (
    Dataset,
    Sample,
    build_dataset,
    default_predictors,
)
from thermaflow.learning.formulas import composition_key
from thermaflow.learning.models import MODELS
from thermaflow.learning.predictors import COMPUTED
from thermaflow.learning.summaries import Summary, left_out_summary, study_summary
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.outcomes import job_config
from thermaflow.properties.plan import Plan
from thermaflow.settings import check_keys, from_mapping
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import make_entry
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.columns import (
    Columns,
    Entry,
    Row,
    check_columns,
    entries_of,
    stored_columns,
)
from thermaflow.workflow.learning.step import Document, LearningStep


@dataclass(kw_only=True)
class RegressionStep(LearningStep):
    """Learn `target`: a column of the table `labels`, or else a property of the campaign."""

    labels: str | None = None
    model: str = "best"
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9
    splits: Annotated[int, Field(ge=1, le=1000)] | None = None
    # (composition key, value). They travel with the job, as a worker may not see the file.
    known: list[tuple[str, float]] = field(default_factory=list)

    method: ClassVar[str] = "regression"

    @classmethod
    def read(cls, settings: Mapping[str, Any], folder: Path, campaign: Campaign) -> Self:
        step = from_mapping(cls, settings, "learning step", known=[])
        check_keys([step.model], MODELS, "model")
        if step.labels is None:
            check_columns([step.target], campaign.makers, "target (or give `labels`)")
        else:
            path = LABEL_TABLES.get(step.labels) or folder / Path(step.labels).expanduser()
            wanted = {composition_key(entry.formula) for entry in entries_of(campaign)}
            measured = defaultdict(list)
            for formula, value in read_labels(path, step.target):
                measured[composition_key(formula)].append(value)
            step.known = [(k, statistics.fmean(v)) for k, v in measured.items() if k in wanted]
        names = stored_columns(step.predictors or [])
        check_columns(names, campaign.makers, "predictor")
        if step.target in names:
            raise InputError(f"{step.target} is the target, so the predictors cannot use it")
        return step

    def jobs(self, campaign: Campaign, plan: Plan, after: list[OutputReference]) -> list[Job]:
        if not after and self.is_current(campaign, plan):
            return []
        entries = [list(entry) for entry in entries_of(campaign)]
        learning = learn(self, self.key(campaign), entries, list(campaign.makers), after)
        learning.name = f"learn {self.name}"
        return [learning]

    def study(self, data: Dataset, names: Mapping[str, str]) -> Document:
        """What is learned, with one of its `predictions` per sample. `names` is by material_id."""
        from thermaflow.learning.study import run_study

        return run_study(data, self.model, self.level, self.splits)

    def summary(self, study: Document) -> Summary:
        return study_summary(study)

    def dataset(
        self, entries: Sequence[Entry], rows: Mapping[str, Row], columns: Columns
    ) -> Dataset:
        """The training table; its `left_out` has every compound that is not trained on.

        Samples are named by their `material_id`, since several materials can share a name.
        """
        labels, excuses = self._labels(entries, rows, columns)
        computed = [name for name in COMPUTED if name in columns.makers and name != self.target]
        formulas = [entry.formula for entry in entries]
        predictors = self.predictors or default_predictors(
            computed, formulas, self.model, len(labels)
        )
        names = stored_columns(predictors)
        samples = []
        for row_id, _, formula in entries:
            if problem := columns.problem(rows.get(row_id), names):
                excuses[row_id] = problem
            else:
                values = columns.values(rows.get(row_id), names)
                samples.append(Sample(row_id, formula, values, labels.get(row_id)))
        data = build_dataset(samples, self.target, predictors)
        excuses |= {each["name"]: each["reason"] for each in data.left_out}
        left_out = [
            {"name": name, "material_id": row_id, "reason": excuses[row_id]}
            for row_id, name, _ in entries
            if row_id in excuses
        ]
        return dataclasses.replace(data, left_out=left_out)

    def _labels(
        self, entries: Sequence[Entry], rows: Mapping[str, Row], columns: Columns
    ) -> tuple[dict[str, float | None], dict[str, str]]:
        labels: dict[str, float | None] = {}
        excuses = {}
        if self.labels is None:
            for row_id, _, _ in entries:
                if problem := columns.problem(rows.get(row_id), [self.target]):
                    excuses[row_id] = problem
                else:
                    labels[row_id] = columns.values(rows[row_id], [self.target])[self.target]
            return labels, excuses

        def energy(entry: Entry) -> float:
            value = rows.get(entry.material_id, {}).get("energy_per_atom")
            return float("inf") if value is None else value

        known = dict(self.known)
        owners: dict[str, str] = {}
        for row_id, name, formula in sorted(entries, key=energy):
            composition = composition_key(formula)
            if composition not in known:
                excuses[row_id] = f"{Path(self.labels).name} has no value for {formula}"
            elif composition in owners:
                excuses[row_id] = f"the label goes to {owners[composition]}, its lowest polymorph"
            else:
                owners[composition], labels[row_id] = name, known[composition]
        return labels, excuses


@job(config=job_config(resolve_references=False))
def learn(
    step: RegressionStep,
    key: str,
    entries: list[list[str]],
    makers: list[PropertyMaker],
    after: list[OutputReference],
) -> str:
    """Fit to whatever the jobs in `after` have stored, and store the result under `key`."""
    store = ResultStore.current()
    materials = [Entry(*each) for each in entries]
    found = store.rows(entry.material_id for entry in materials)
    rows = {row["material_id"]: row for row in found}
    data = step.dataset(materials, rows, Columns(makers))
    names = {entry.material_id: entry.name for entry in materials}
    try:
        study = step.study(data, names)
    except InputError as error:
        summary = [f"{step.name} was not learned: {error}.", *left_out_summary(data.left_out)]
        document = step.document(key, found, makers, str(error))
        store.put("learning", {**document, "left_out": data.left_out, "summary": summary})
        return key

    for each in study["predictions"]:
        each.update(material_id=each["name"], name=names[each["name"]])
        if row := rows.get(each["material_id"]):
            store.publish(_prediction_entry(step, key, row, each))
    store.put_blob(key, {"predictors": list(data.predictors), "values": data.X.tolist()})
    document = step.document(key, found, makers, None)
    store.put(
        "learning", {**document, **study, "labels": step.labels, "summary": step.summary(study)}
    )
    return key


def _prediction_entry(step: RegressionStep, key: str, row: Row, predicted: Document) -> Document:
    name = f"predicted_{step.name}"
    values = {
        name: predicted["prediction"],
        f"{name}_interval": [predicted["low"], predicted["high"]],
        f"{name}_extrapolation": predicted["extrapolation"],
    }
    provenance = {"status": "ok", "reason": None, "key": key, "model": step.model}
    return make_entry({"material_id": row["material_id"]}, name, values, provenance)
