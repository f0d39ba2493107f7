"""The search step with the settings of a discovery, which ends in a shortlist."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from thermaflow.extensions import DISCOVERY_SETS
from thermaflow.learning.dataset import Sample, build_dataset, expand_predictors
from thermaflow.learning.predictors import named_predictors
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.search import KrigingStep
from thermaflow.workflow.learning.table import Candidate, Columns, stored_columns


@dataclass(kw_only=True)
class DiscoveryStep(KrigingStep):
    """The loop of Tranås et al.: the same search, with other defaults."""

    target: str = "kappa_500K"
    start: Annotated[int, Field(ge=3)] = 10
    goal: Literal["max", "min"] = "min"
    log: bool = True
    confirm: Annotated[int, Field(ge=0)] = 5
    shortlist: Annotated[int, Field(ge=0)] = 15

    method: ClassVar[str] = "discovery"

    def defaults(
        self, given: Mapping[str, Any], campaign: Campaign, columns: Columns
    ) -> dict[str, Any]:
        maker, name, _ = columns[self.target]
        shipped = f"estimated_{name}"
        estimate = given.get("estimate", shipped if shipped in columns else None)
        defaults = {
            "estimate": estimate,
            "sampling": "kriging" if estimate else "both",
            "quick": getattr(maker, "preset", None) == "default",
        }
        if "predictors" not in given:
            sets = ("vibrations", *DISCOVERY_SETS)
            suited = (each for each in sets if _suits(each, campaign, columns, maker.kind))
            defaults["predictors"] = [next(suited, "composition")]
        own = {name: value for name, value in defaults.items() if name not in given}
        return super().defaults(given, campaign, columns) | own


def _suits(name: str, campaign: Campaign, columns: Columns, target_kind: str) -> bool:
    """Whether the campaign has the set's columns apart from its target, and formulas that fit."""
    sources = stored_columns([name])
    if any(each not in columns or columns[each].maker.kind == target_kind for each in sources):
        return False
    members = [
        each for each in expand_predictors([name]) if each in named_predictors().from_formula
    ]
    samples = [
        Sample("", Candidate.of(each).formula, {}, None) for each in campaign.materials[:200]
    ]
    return not members or 2 * len(build_dataset(samples, "", members).samples) > len(samples)
