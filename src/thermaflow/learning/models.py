"""The models by name. A new model is one line here."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from thermaflow.errors import InputError

if TYPE_CHECKING:
    from thermaflow.learning.base import Regressor

# Import paths under thermaflow.learning, so that naming a model does not load its libraries.
MODELS = {
    "ols": "linear:OrdinaryLeastSquares",
    "stepwise": "stepwise:StepwiseLeastSquares",
    "pls": "linear:PartialLeastSquares",
    "svr": "svr:SupportVectorRegression",
    "gpr": "gaussian_process:GaussianProcess",
    "best": "ensemble:Ensemble",
    "forest": "forests.estimators:ExhaustiveForest",
    "forward_forest": "forests.estimators:ForwardForest",
}


def make_model(name: str) -> Regressor:
    """A new, unfitted estimator with its default settings.

    name: a key of `MODELS`, such as "best" or "gpr".
    """
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}; choose from {', '.join(MODELS)}")
    return resolve_name(f"thermaflow.learning.{MODELS[name]}")()
