"""A crystal's cheap features, and the conductivity and melting point that models predict."""

import hashlib
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar
from zipfile import BadZipFile

import numpy as np
from ase import Atoms
from pydantic import Field, create_model

from thermaflow.documents import Document, Quantity, Values, quantity
from thermaflow.errors import InputError
from thermaflow.helptext import with_fields
from thermaflow.learning.predictors import LEARNED, VIBRATIONS
from thermaflow.learning.pretrained import Pretrained
from thermaflow.material import Material
from thermaflow.properties.alloys import Cells, blend
from thermaflow.properties.base import Context, Result
from thermaflow.properties.features import ENGINE, features_of
from thermaflow.properties.relaxation import RelaxedPropertyMaker, relaxed_atoms
from thermaflow.properties.steps import Step

SHIPPED = Path(__file__).parents[1] / "data" / "predictors"
PROJECTION = SHIPPED / "learned.npy"
MODELS = {"estimated_kappa": "conductivity.npz", "estimated_melting_temperature": "melting.npz"}
UNSTABLE_SHARE = 0.05  # of the modes; fewer imaginary ones are within the springs' error
OF_AN_ALLOY = {
    "estimated_kappa": None,
    "estimated_kappa_interval": None,
    "estimated_kappa_doubt": "it is an alloy, which the model does not know; compute its κ",
    "estimated_melting_temperature_doubt": "it is an alloy, and this is its parents' mean",
}


class Predictions(Values):
    estimated_kappa: float | None = quantity(
        "W/(m K)",
        "Predicted by a model for 300 K, and not calculated",
        "predicted κ",
        title="Predicted κ at 300 K",
    )
    estimated_kappa_interval: list[float] | None = Field(description="Low and high, at `level`")
    estimated_kappa_doubt: str | None
    estimated_melting_temperature: float | None = quantity(
        "K", "Predicted by a model", "predicted T_m (K)", title="Predicted melting point"
    )
    estimated_melting_temperature_interval: list[float] | None = Field(description="The same")
    estimated_melting_temperature_doubt: str | None

    @classmethod
    def quantities(cls) -> dict[str, Quantity]:  # type: ignore[override]
        """A prediction can be learned from, although it may be null."""
        described = super().quantities()
        return described | {name: described[name]._replace(shape="number") for name in MODELS}


_LEARNED = dict.fromkeys(LEARNED, "A principal component of the potential's own features")
_FEATURES: dict[str, Any] = {
    name: (float, quantity("1", f"{text} (its logarithm)" if "_log_" in name else text))
    for name, text in (VIBRATIONS | _LEARNED).items()
}
Estimates = create_model("Estimates", __base__=Predictions, __module__=__name__, **_FEATURES)


class EstimatesDocument(Document[Estimates]):  # type: ignore[valid-type]
    """Predictions, and the features of the predictor sets `vibrations` and `learned`."""


@with_fields()
@dataclass(kw_only=True)
class EstimatesMaker(RelaxedPropertyMaker):
    """Probe the crystal with the embedded potential, whatever the engine, and ask the models."""

    name: str = "estimates"
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9  # the intervals' probability, as a fraction
    # a folder whose conductivity.npz or melting.npz stands in for the shipped one
    models: str | None = None

    kind: ClassVar[str] = "estimates"
    document: ClassVar[type[Document]] = EstimatesDocument

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.models is not None:  # jobs run in folders of their own
            self.models = str(Path(self.models).expanduser().resolve())
            if not any(Path(self.models, name).is_file() for name in MODELS.values()):
                raise InputError(f"{self.models} holds neither {' nor '.join(MODELS.values())}")
            _models(self.models)
        if self.convergence and self.convergence.pressure:
            raise InputError("estimates are for zero pressure, at which the models were trained")

    def settings(self) -> dict[str, Any]:
        digests = {name: each[1] for name, each in _models(self.models).items()}
        return super().settings() | {"models": digests, "features_from": ENGINE.id}

    def compute(self, context: Context) -> Result:
        return Result(estimates_of(relaxed_atoms(context), self.level, self.models))

    def alloy_upstream(self, material: Material) -> dict[str, Step]:
        return self.alloy_lattice(material) | Cells.of(material, self).parent_steps(self)

    def compute_alloy(self, context: Context) -> Result:
        """The models know only ordered crystals, whose mean says nothing of an alloy's κ."""
        weights = context.cells.parent_weights
        mean = blend(weights, {name: dict(context.inputs[name].values) for name in weights})
        return Result(mean | OF_AN_ALLOY)


def estimates_of(crystal: Atoms, level: float = 0.9, models: str | None = None) -> dict[str, Any]:
    """The fields of `Estimates`, with no job and no store."""
    features = features_of(crystal).named(_projection())
    values: dict[str, Any] = {name: features[name] for name in _FEATURES}
    imaginary = np.exp(features["probe_log_imaginary_share"])
    for name, (model, _) in _models(models).items():
        value, interval, doubt = model.estimate(features, crystal.symbols, level)
        if value and name == "estimated_kappa" and imaginary > UNSTABLE_SHARE:
            unstable = "it probably has imaginary modes, and the training crystals have none"
            doubt = "; ".join(filter(None, [unstable, doubt]))
        values |= {name: value, f"{name}_interval": interval, f"{name}_doubt": doubt}
    return values


@cache
def _projection() -> np.ndarray:
    return np.load(PROJECTION).astype(float)


def _models(folder: str | None) -> dict[str, tuple[Pretrained, str]]:
    paths = {name: Path(folder or SHIPPED, file) for name, file in MODELS.items()}
    paths = {name: path if path.is_file() else SHIPPED / path.name for name, path in paths.items()}
    return {name: _read(path, path.stat().st_mtime_ns) for name, path in paths.items()}


@lru_cache(maxsize=8)
def _read(path: Path, _modified: int) -> tuple[Pretrained, str]:
    """The model and its file's digest."""
    try:
        with np.load(path) as arrays:
            return Pretrained(**arrays), hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    except (OSError, ValueError, TypeError, EOFError, BadZipFile):
        raise InputError(f"{path} is not a model; scripts/predictors/fit.py makes one") from None
