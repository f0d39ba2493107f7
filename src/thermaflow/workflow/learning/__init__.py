"""Learning as jobs of the campaign's graph. A new method is one file and one line in METHODS."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from thermaflow.errors import InputError

if TYPE_CHECKING:
    from thermaflow.workflow.campaign import Campaign
    from thermaflow.workflow.learning.step import LearningStep

METHODS = {
    "regression": "thermaflow.workflow.learning.fit:RegressionStep",
    "kriging": "thermaflow.workflow.learning.search:KrigingStep",
    "forests": "thermaflow.workflow.learning.forest_committee:CommitteeStep",
    "discovery": "thermaflow.workflow.learning.discovery:DiscoveryStep",
}


def read_steps(specs: Sequence[Any], folder: Path, campaign: Campaign) -> list[LearningStep]:
    """Check the campaign's `learning:` list, and read the tables that it names."""
    from thermaflow.settings import check_keys

    steps: list[LearningStep] = []
    for spec in specs:
        if not isinstance(spec, Mapping):
            raise InputError(f"a learning step must be a mapping with a `target`, not {spec!r}")
        settings = dict(spec)
        method = settings.pop("method", "regression")
        check_keys([method], METHODS, "learning method")
        step = resolve_name(METHODS[method]).read(settings, folder, campaign)
        if any(step.name == other.name for other in steps):
            raise InputError(f"two learning steps are named {step.name!r}; give each a `name`")
        steps.append(step)
    return steps
