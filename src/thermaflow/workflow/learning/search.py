"""The search step: compute the most promising materials, refit, and repeat within a budget."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from thermaflow.documents import Record
from thermaflow.engines.base import Engine
from thermaflow.errors import InputError
from thermaflow.properties.plan import Plan
from thermaflow.settings import from_mapping
from thermaflow.workflow.anchoring import read_anchoring
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.rounds import plan_search
from thermaflow.workflow.learning.search_settings import Search
from thermaflow.workflow.learning.table import Columns, stored_columns


@dataclass(kw_only=True)
class KrigingStep(Search):
    """A search as a campaign's step: read from its settings, checked, and planned."""

    @classmethod
    def read(cls, settings: Mapping[str, Any], folder: Path, campaign: Campaign) -> Self:
        step = from_mapping(cls, settings, f"{cls.method} step")
        columns = Columns(campaign.makers)
        columns.check([step.target], "target")
        step = dataclasses.replace(step, **step.defaults(settings, campaign, columns))
        columns.check(filter(None, [step.estimate]), "estimate")
        columns.check(stored_columns(step.predictors), "predictor")
        columns.check([each.column for each in step.conditions], "column under `where`:")
        try:
            step._check(campaign, columns)
            if step.anchoring in (None, False):
                step.anchoring = None
            else:
                step.anchoring = step._anchored_engine(campaign, folder)
            step.stages(campaign.makers)
        except InputError as error:
            raise InputError(f"{cls.method} step: {error}") from None
        return step

    def defaults(
        self, given: Mapping[str, Any], campaign: Campaign, columns: Columns
    ) -> dict[str, Any]:
        """The settings that the user left out and that depend on the campaign."""
        return {} if "start" in given else {"start": min(self.start, self.budget)}

    def _check(self, campaign: Campaign, columns: Columns) -> None:
        maker = columns[self.target].maker
        if self.start > self.budget:
            raise InputError(f"start = {self.start} is above budget = {self.budget}")
        if maker.kind in self.cheap(campaign.makers):
            raise InputError(
                f"the predictors would compute {self.target} for every material, "
                "which leaves nothing to search for"
            )
        if self.quick is not False and not hasattr(maker, "preset"):
            raise InputError(f"`quick` needs a target with presets, and {maker.kind} has none")

    def _anchored_engine(self, campaign: Campaign, folder: Path) -> Engine:
        if not self.confirm:
            raise InputError("`anchoring` is for the confirmed leaders, so set `confirm`")
        if isinstance(self.anchoring, Mapping) and self.anchoring.get("scope") == "family":
            raise InputError("each leader is anchored on its own, so `scope` cannot be family")
        return read_anchoring(self.anchoring, campaign.engine, [], folder)

    def plan(self, campaign: Campaign, plan: Plan) -> Record | None:
        return plan_search(self, campaign, plan)
