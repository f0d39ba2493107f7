"""The fit step: rows and labels in, a validated model and predictions out."""

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from jobflow import job
from monty.json import jsanitize
from pydantic import Field

from thermaflow.documents import Record
from thermaflow.errors import InputError
from thermaflow.formats.training_tables import labels_path, read_labels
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
from thermaflow.storage.cache import JobCache
from thermaflow.storage.parcels import Parcel
from thermaflow.storage.rows import (
    PREDICTED,
    Request,
    Row,
    build_rows,
    computed,
    make_slot,
    pending_entry,
    prediction_entries,
    prediction_fields,
)
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.step import LearningStep
from thermaflow.workflow.learning.table import (
    Candidate,
    Columns,
    entries_from,
    slim,
    states,
    stored_columns,
)


@dataclass(kw_only=True)
class RegressionStep(LearningStep):
    """Learn `target`: a column of the table `labels`, or else a property of the campaign."""

    labels: str | None = None
    model: str = "best"
    log: bool = False
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9
    splits: Annotated[int, Field(ge=1, le=1000)] | None = None
    # (composition key, value). They travel with the job, as a worker may not see the file.
    known: list[tuple[str, float]] = field(default_factory=list)

    method: ClassVar[str] = "regression"

    @classmethod
    def read(cls, settings: Mapping[str, Any], folder: Path, campaign: Campaign) -> Self:
        step = from_mapping(cls, settings, "learning step", known=[])
        check_keys([step.model], MODELS, "model")
        columns = Columns(campaign.makers)
        if step.labels is None:
            columns.check([step.target], "target (or give `labels`)")
        else:
            path = labels_path(step.labels, folder)
            wanted = {composition_key(Candidate.of(each).formula) for each in campaign.materials}
            labels = [e for e in read_labels(path, step.target) if composition_key(e[0]) in wanted]
            if step.log and (bad := [each for each in labels if each[1] <= 0]):
                raise InputError(
                    f"a log scale needs values above 0, but {path.name} has {bad[0][1]:g} "
                    f"for {bad[0][0]}"
                )
            measured = defaultdict(list)
            for formula, value in labels:
                measured[composition_key(formula)].append(value)
            mean = statistics.geometric_mean if step.log else statistics.fmean
            step.known = [(composition, mean(values)) for composition, values in measured.items()]
        names = stored_columns(step.predictors or [])
        columns.check(names, "predictor")
        if step.target in names:
            raise InputError(f"{step.target} is the target, so the predictors cannot use it")
        return step

    def plan(self, campaign: Campaign, plan: Plan) -> Record | None:
        known = [e for e in plan.entries.values() if not e["property"].startswith(PREDICTED)]
        material_ids = campaign.material_ids
        key = self.key(campaign.makers, states(known, material_ids))
        plan.look_up(material_ids)
        if cached := not plan.outputs and plan.recall(key):
            for entry in prediction_entries(cached, plan.request):
                plan.enter(entry)
            return cached
        fields = prediction_fields(self.name)
        for material_id in material_ids:
            slot = make_slot(fields[0], {"material_id": material_id}, {}, plan.request)
            plan.enter(pending_entry(slot, fields))
        table = plan.pack([[tuple(Candidate.of(each)) for each in campaign.materials], slim(known)])
        plan.jobs.append(learn(self, table, list(plan.outputs), plan.request, *campaign.makers))
        plan.jobs[-1].name = f"learn {self.name}"
        return None

    def study(self, data: Dataset, names: Mapping[str, str]) -> Record:
        """What is learned, with one of its `predictions` per sample. `names` is by material_id."""
        from thermaflow.learning.study import run_study

        return run_study(data, self.model, self.level, self.splits, log=self.log)

    def summary(self, study: Record) -> Summary:
        return study_summary(study)

    def dataset(
        self, candidates: Mapping[str, Candidate], rows: Mapping[str, Row], columns: Columns
    ) -> Dataset:
        """The training table; its `left_out` has every compound that is not trained on.

        Samples are named by their `material_id`, since several materials can share a name.
        """
        labels, reasons = self._labels(candidates, rows, columns)
        usual = [name for name in COMPUTED if name in columns and name != self.target]
        formulas = [each.formula for each in candidates.values()]
        predictors = self.predictors or default_predictors(usual, formulas, self.model, len(labels))
        names = stored_columns(predictors)
        samples = []
        for row_id, candidate in candidates.items():
            if problem := columns.problem(rows.get(row_id), names):
                reasons[row_id] = problem
            else:
                values = columns.read(rows.get(row_id), names)
                samples.append(Sample(row_id, candidate.formula, values, labels.get(row_id)))
        data = build_dataset(samples, self.target, predictors)
        reasons |= {each["name"]: each["reason"] for each in data.left_out}
        left_out = [
            {"name": candidate.name, "material_id": row_id, "reason": reasons[row_id]}
            for row_id, candidate in candidates.items()
            if row_id in reasons
        ]
        return dataclasses.replace(data, left_out=left_out)

    def _labels(
        self, candidates: Mapping[str, Candidate], rows: Mapping[str, Row], columns: Columns
    ) -> tuple[dict[str, float | None], dict[str, str]]:
        """By `material_id`: the labels, and why any other has none."""
        labels: dict[str, float | None] = {}
        reasons = {}
        if self.labels is None:
            for row_id in candidates:
                if problem := columns.problem(rows.get(row_id), [self.target]):
                    reasons[row_id] = problem
                else:
                    labels[row_id] = columns.read(rows[row_id], [self.target])[self.target]
                    if self.log and (value := labels[row_id]) is not None and value <= 0:
                        reasons[row_id] = f"its {self.target} is {value:g}, which has no logarithm"
                        del labels[row_id]
            return labels, reasons
        known = dict(self.known)
        owners: dict[str, str] = {}
        for row_id in sorted(
            candidates, key=lambda k: rows.get(k, {}).get("energy_per_atom", math.inf)
        ):
            name, _, formula = candidates[row_id]
            composition = composition_key(formula)
            if composition not in known:
                reasons[row_id] = f"{Path(self.labels).name} has no value for {formula}"
            elif composition in owners:
                reasons[row_id] = f"the label goes to {owners[composition]}, its lowest polymorph"
            else:
                owners[composition], labels[row_id] = name, known[composition]
        return labels, reasons


@job(config=job_config())
def learn(
    step: RegressionStep,
    table: Parcel,
    outputs: list[Any],
    request: Request,
    *makers: PropertyMaker,
) -> Record:
    """Fit to what was known when the flow was built, and to what its jobs have given since."""
    cache = JobCache()
    listed, known = table.open(cache.store)
    engine_id = makers[0].engine.id
    candidates = {each.row_id(engine_id): each for each in starmap(Candidate, listed)}
    known += entries_from(outputs)
    rows, key = build_rows(known), step.key(makers, states(known, list(candidates)))
    data = step.dataset(candidates, rows, Columns(makers))
    names = {row_id: each.name for row_id, each in candidates.items()}
    try:
        study = step.study(data, names)
    except InputError as error:
        summary = [f"{step.name} was not learned: {error}.", *left_out_summary(data.left_out)]
        result = step.record(key, makers, str(error)) | {"left_out": data.left_out}
    else:
        for each in study["predictions"]:
            each.update(material_id=each["name"], name=names[each["name"]])
        cache.keep_blob(key, {"predictors": list(data.predictors), "values": data.X.tolist()})
        summary, result = step.summary(study), step.record(key, makers, None) | study
    bases = {
        row_id: {kind: each["key"] for kind, each in computed(rows[row_id]).items()}
        if row_id in rows
        else {}
        for row_id in candidates
    }
    result |= {"labels": step.labels, "summary": summary, "bases": bases}
    return cache.file(jsanitize(result), {"record": True, "learning": request})
