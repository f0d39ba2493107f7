"""What every step under a campaign's `learning:` has in common."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from jobflow import Job, OutputReference
from monty.json import MSONable

from thermaflow.material import digest
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.plan import Plan
from thermaflow.settings import check_fields
from thermaflow.storage.results import ResultStore
from thermaflow.storage.rows import SCHEMA_VERSION
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.columns import Row

Document = dict[str, Any]


@dataclass(kw_only=True)
class LearningStep(MSONable):
    """A dataclass of settings that travels with its jobs."""

    target: str
    name: str = ""  # the target, unless given
    predictors: list[str] = dataclasses.field(default_factory=list)

    method: ClassVar[str]
    # True if the step decides which materials are computed, in place of all of them.
    chooses_materials: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if isinstance(self.predictors, str):
            self.predictors = [name.strip() for name in self.predictors.split(",")]
        check_fields(self)
        # The name becomes part of field names in the store.
        self.name = re.sub(r"\W+", "_", self.name or self.target).strip("_")

    @classmethod
    def read(cls, settings: Mapping[str, Any], folder: Path, campaign: Campaign) -> Self:
        """Build the step from what the user wrote, or raise InputError."""
        raise NotImplementedError

    def jobs(self, campaign: Campaign, plan: Plan, after: list[OutputReference]) -> list[Job]:
        """The step's jobs, which wait for `after`; none if its stored result is up to date."""
        raise NotImplementedError

    def key(self, campaign: Campaign) -> str:
        makers = [(maker.kind, maker.settings()) for maker in campaign.makers]
        return digest(self.method, dataclasses.asdict(self), campaign.material_ids(), makers)

    def result(self, campaign: Campaign, store: ResultStore) -> Document | None:
        return store.get("learning", self.key(campaign))

    def is_current(self, campaign: Campaign, plan: Plan) -> bool:
        """Whether nothing is left to compute, and the stored result is for just these rows."""
        if plan.store is None or plan.added:
            return False
        stored = self.result(campaign, plan.store)
        rows = plan.store.rows(campaign.material_ids())
        return stored is not None and stored["inputs"] == inputs_digest(rows, campaign.makers)

    def document(
        self, key: str, rows: Sequence[Row], makers: Sequence[PropertyMaker], reason: str | None
    ) -> Document:
        """The fields that every stored result has. A `reason` marks it as failed."""
        engine = makers[0].engine
        return {
            "key": key,
            "name": self.name,
            "method": self.method,
            "target": self.target,
            "status": "failed" if reason else "ok",
            "reason": reason,
            "engine_label": engine.label,
            "engine_id": engine.id,
            "fidelity": engine.fidelity,
            "inputs": inputs_digest(rows, makers),
            "schema_version": SCHEMA_VERSION,
        }


def inputs_digest(rows: Sequence[Row], makers: Sequence[PropertyMaker]) -> str:
    found = ([row["properties"].get(maker.kind, {}) for maker in makers] for row in rows)
    return digest([[(each.get("key"), each.get("status")) for each in row] for row in found])
