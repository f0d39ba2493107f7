"""What a search knows of its candidates before it has chosen any."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from thermaflow.learning.dataset import Sample, build_dataset
from thermaflow.storage.rows import Row
from thermaflow.workflow.learning.conditions import Condition
from thermaflow.workflow.learning.search_settings import Search
from thermaflow.workflow.learning.table import Candidate, Columns, stored_columns


@dataclass
class Pool:
    """The candidates that can be chosen, a row each. It is worked out once, for all rounds."""

    indices: list[int]  # of each row among the campaign's materials
    names: list[str]
    material_ids: list[str]
    predictors: list[str]
    X: np.ndarray
    estimate: np.ndarray | None
    left_out: list[tuple[int, str, str]]  # the index, name and reason of each other material

    @classmethod
    def of(
        cls,
        candidates: Mapping[str, Candidate],
        rows: Mapping[str, Row],
        columns: Columns,
        step: Search,
        conditions: Sequence[Condition],
    ) -> Self:
        """`candidates` and `rows` are by material_id. The estimate is also a predictor."""
        if (estimate := step.estimate) and step.log:
            conditions = [*conditions, Condition(estimate, ">", 0)]
        predictors = [*step.predictors, *filter(None, [estimate])]
        wanted = [*stored_columns(predictors), *(each.column for each in conditions)]
        ids, names, samples, reasons = list(candidates), [], [], {}
        for index, (material_id, candidate) in enumerate(candidates.items()):
            row = rows.get(material_id)
            # A shortlist says which crystal of its family a formula turned out to be.
            names.append((step.shortlist and row and row.get("crystal_name")) or candidate.name)
            if not (reason := columns.problem(row, wanted)):
                values = columns.read(row, wanted)
                reason = next(filter(None, (c.breach(values[c.column]) for c in conditions)), None)
            if reason:
                reasons[index] = reason
            else:
                samples.append(Sample(str(index), candidate.formula, values, None))
        data = build_dataset(samples, step.target, predictors)
        reasons |= {int(each["name"]): each["reason"] for each in data.left_out}
        kept = [int(sample.name) for sample in data.samples]
        estimates = None
        if estimate:
            place = data.predictors.index(estimate)
            estimates = data.X[:, place].copy()
            data.X[:, place] = np.log(estimates) if step.log else estimates
        return cls(
            kept,
            [names[index] for index in kept],
            [ids[index] for index in kept],
            list(data.predictors),
            data.X,
            estimates,
            [(index, candidates[ids[index]].name, reason) for index, reason in reasons.items()],
        )

    def __post_init__(self) -> None:
        self.X = np.reshape(self.X, (len(self.indices), len(self.predictors)))
        self.estimate = None if self.estimate is None else np.asarray(self.estimate)

    def plain(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
