"""Learning as jobs of the campaign's graph. A new method is one file and one line in METHODS."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from thermaflow.errors import InputError
from thermaflow.settings import check_keys
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.learning.kriging_loop import KrigingStep
from thermaflow.workflow.learning.regression import RegressionStep
from thermaflow.workflow.learning.step import LearningStep

METHODS: dict[str, type[LearningStep]] = {"regression": RegressionStep, "kriging": KrigingStep}


def read_steps(specs: Sequence[Any], folder: Path, campaign: Campaign) -> list[LearningStep]:
    """Check the campaign's `learning:` list, and read the tables that it names."""
    steps: list[LearningStep] = []
    for spec in specs:
        if not isinstance(spec, Mapping):
            raise InputError(f"a learning step must be a mapping with a `target`, not {spec!r}")
        settings = dict(spec)
        method = settings.pop("method", "regression")
        check_keys([method], METHODS, "learning method")
        step = METHODS[method].read(settings, folder, campaign)
        if any(step.name == other.name for other in steps):
            raise InputError(f"two learning steps are named {step.name!r}; give each a `name`")
        steps.append(step)
    return steps
