"""What every step under a campaign's `learning:` has in common."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Self

from monty.json import MSONable

from thermaflow.documents import SCHEMA_VERSION, Record
from thermaflow.material import digest
from thermaflow.properties.base import PropertyMaker
from thermaflow.properties.plan import Plan
from thermaflow.settings import check_fields
from thermaflow.workflow.campaign import Campaign


@dataclass(kw_only=True)
class LearningStep(MSONable):
    """A dataclass of settings that travels with its jobs."""

    target: str
    name: str = ""  # the target, unless given
    predictors: list[str] = dataclasses.field(default_factory=list)

    method: ClassVar[str]
    revision: ClassVar[int] = 1  # raise it when the same inputs would give another result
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

    def plan(self, campaign: Campaign, plan: Plan) -> Record | None:
        """Give the cached result for the plan's inputs, or else add the step's job to it."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def check_installed(self) -> None:
        """Raise if this machine lacks a program that the step needs beside the engine."""

    def key(self, makers: Sequence[PropertyMaker], inputs: Any) -> str:
        recipes = [(maker.kind, maker.revision, maker.only, maker.recipe()) for maker in makers]
        return digest(self.method, self.revision, self.settings(), recipes, inputs)

    def record(self, key: str, makers: Sequence[PropertyMaker], reason: str | None) -> Record:
        """The fields that every result has. A `reason` marks it as failed."""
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
            "completed_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "schema_version": SCHEMA_VERSION,
        }
