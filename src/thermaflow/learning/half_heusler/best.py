"""Our best model of a half-Heusler's conductivity: a Gaussian process that knows the sites."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from thermaflow.learning.base import Regressor
from thermaflow.learning.gaussian_process import GaussianProcess
from thermaflow.learning.half_heusler.candidates import Sites, canonical
from thermaflow.learning.half_heusler.features import element_values

COMPUTED = (
    *("volume_per_atom", "density", "bulk_modulus_hill", "shear_modulus"),
    *("debye_temperature_voigt", "kappa_slack"),
)


def site_features(
    sites: Sites, row: Mapping[str, float], computed_kappa: float | None = None
) -> dict[str, float]:
    features = {f"log_{name}": math.log(row[name]) for name in COMPUTED}
    for site, symbol in zip(("4a", "4c", "4b"), canonical(sites), strict=True):
        mass, _, radius = element_values(symbol)
        features |= {f"log_mass_{site}": math.log(mass), f"radius_{site}": radius}
    if computed_kappa is not None:
        features["log_computed_kappa"] = math.log(computed_kappa)
    return features


class SiteModel(Regressor):
    def __init__(self, with_tdep: bool = False) -> None:
        self.with_tdep = with_tdep

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.process_ = GaussianProcess("matern", trend=True, relevance=1.0).fit(Z, np.log(y))
        self.cv_residuals_ = y - y * np.exp(-self.process_.cv_residuals_)

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return np.exp(self.process_.predict(Z))

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.process_.predict_interval(self._standardised(X), level)
        return np.exp(low), np.exp(high)
