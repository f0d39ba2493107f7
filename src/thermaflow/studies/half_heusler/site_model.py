"""Our best model of a half-Heusler's conductivity: a Gaussian process that knows the sites."""

import math
from collections.abc import Mapping

import numpy as np

from thermaflow.learning.base import Regressor, conformal_quantile, cross_validation
from thermaflow.learning.gaussian_process import GaussianProcess
from thermaflow.studies.half_heusler.features import element_values, tabulated_features
from thermaflow.studies.half_heusler.sites import Sites, canonical

# The fields of a row that it takes: those of the property `estimates`,
PROBED = (
    "probe_log_volume",
    "probe_log_bulk_modulus",
    "probe_log_shear_modulus",
    "probe_log_kappa_300nm",
    "probe_log_anharmonicity",
    "probe_gruneisen",
    "probe_log_rattling",
)
# or these beside a computed conductivity, which goes roughly as a power of each.
ELASTIC = (
    "volume_per_atom",
    "bulk_modulus_hill",
    "shear_modulus",
    "debye_temperature_voigt",
    "kappa_slack",
)
SITES = ("4a", "4c", "4b")
# Two sites, and their distance in lattice constants.
BONDS = ((0, 1, 3**0.5 / 4), (2, 1, 3**0.5 / 4), (0, 2, 0.5))


def site_features(
    sites: Sites, row: Mapping[str, float], computed_kappa: float | None = None
) -> dict[str, float]:
    """The less electronegative of the outer elements counts as 4a."""
    masses, allens, radii = zip(*map(element_values, canonical(sites)), strict=True)
    if computed_kappa is None:
        features = {name: row[name] for name in PROBED}
    else:
        features = {f"log_{name}": math.log(row[name]) for name in ELASTIC}
        features["log_computed_kappa"] = math.log(computed_kappa)
    for site, mass, allen in zip(SITES, masses, allens, strict=True):
        features |= {f"log_mass_{site}": math.log(mass), f"allen_{site}": allen}
    # An atom that is small for its cage rattles, and scatters the phonons that carry heat.
    lattice = (12 * row["volume_per_atom"]) ** (1 / 3)
    for one, other, distance in BONDS:
        filled = (radii[one] + radii[other]) / (distance * lattice)
        features[f"filling_{SITES[one]}_{SITES[other]}"] = filled
    contrast = tabulated_features("".join(sites))
    return features | {name: contrast[name] for name in ("mass_ratio", "mass_sigma")}


class SiteModel(Regressor):
    """A Matérn process on ln κ, with a linear trend and a length for each of `site_features`."""

    scores_: list[float]  # worked out when the first interval is asked for

    def _fit(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.logs_, self.inputs_, self.scores_ = np.log(y), Z, []
        self.process_ = _process().fit(Z, self.logs_)
        self.cv_residuals_ = y - y * np.exp(-self.process_.cv_residuals_)

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self.process_.predict(Z)

    def _restore(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values)

    def _half_width(self, Z: np.ndarray, level: float) -> np.ndarray:
        """The process's spread, scaled to its errors when refitted without each fold. With this
        many lengths, the residuals of a kernel that has seen every row would be too small."""
        scores = self.scores_
        for fold, rest, logs in () if scores else cross_validation(self.inputs_, self.logs_):
            process, held_out = _process().fit(rest, logs), self.inputs_[fold]
            errors = self.logs_[fold] - process.predict(held_out)
            scores += list(errors / process.predict_std(held_out, noise=True))
        return conformal_quantile(np.array(scores), level) * self.process_.predict_std(Z, True)


def _process() -> GaussianProcess:
    return GaussianProcess("matern", trend=True, relevance=1.0)
