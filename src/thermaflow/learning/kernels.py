"""Covariance functions, and the fit of their parameters to data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize


def _gaussian(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value = np.exp(np.maximum(-squared / 2, -40))
    return value, -value / 2


def _matern(squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    r = np.sqrt(3 * squared)
    decay = np.exp(-np.minimum(r, 40))
    return (1 + r) * decay, -1.5 * decay


# Each gives the correlation at a squared distance, and its derivative in that. Matérn's ν is 3/2.
SHAPES = {"gaussian": _gaussian, "matern": _matern}
NOISE_FLOOR = 1e-6


class Prior(NamedTuple):
    """Log-normal beliefs about a kernel's signal, trend and noise variances."""

    medians: tuple[float, float, float]
    widths: tuple[float, float, float]  # standard deviations of their logarithms
    length: tuple[float, float] = (2**0.5, 1.0)  # its median over √predictors, and its width


BROAD = Prior((0.5, 0.5, 0.05), (1.5, 1.5, 1.5))


def _squared_distances(a: np.ndarray, b: np.ndarray, products: np.ndarray) -> np.ndarray:
    return np.maximum(np.square(a).sum(1)[:, None] + np.square(b).sum(1) - 2 * products, 0)


@dataclass(frozen=True)
class Kernel:
    """k(x, x′) = 1 + signal · shape(|u − u′|²) + trend · u·u′, with u = x / lengths.

    Variances are in units of the target's. The 1 stands for its unknown mean.
    """

    shape: str
    lengths: np.ndarray  # (predictors,)
    signal: float
    trend: float
    noise: float

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Covariances (len(a), len(b)), without the noise."""
        a, b = a / self.lengths, b / self.lengths
        products = a @ b.T
        correlation, _ = SHAPES[self.shape](_squared_distances(a, b, products))
        return 1 + self.signal * correlation + self.trend * products

    def variance(self, a: np.ndarray) -> np.ndarray:
        return 1 + self.signal + self.trend * np.square(a / self.lengths).sum(axis=1)


def fit_kernel(
    Z: np.ndarray, y: np.ndarray, shape: str, trend: bool, relevance: float, prior: Prior
) -> Kernel:
    """The most probable kernel for standardised Z (rows, predictors) and y (rows,).

    Priors keep the fit sensible on a dozen rows. `relevance` is the prior
    spread of each predictor's log length about the common one; 0 gives one length for all.
    """
    rows, columns = Z.shape
    # Logarithms of: signal, trend, noise, the common length, then each predictor's offset.
    centre = np.zeros(4 + columns)
    centre[:4] = np.log([*prior.medians, prior.length[0] * np.sqrt(columns)])
    width = np.array([*prior.widths, prior.length[1], *[relevance] * columns])

    def kernel_at(deviations: np.ndarray) -> Kernel:
        logs = centre + width * deviations
        signal, slope, noise = np.exp(logs[:3])
        lengths = np.exp(logs[3] + logs[4:])
        return Kernel(shape, lengths, signal, slope * trend, noise + NOISE_FLOOR)

    def objective(deviations: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = kernel_at(deviations)
        u = Z / kernel.lengths
        products = u @ u.T
        correlation, slope = SHAPES[shape](_squared_distances(u, u, products))
        covariance = 1 + kernel.signal * correlation + kernel.trend * products
        covariance.flat[:: rows + 1] += kernel.noise
        factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        if failed:
            return 1e12, deviations
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
        inverse = root.T @ root
        weights = inverse @ y
        # The derivative of the negative log likelihood in each element of the covariance.
        pull = (inverse - np.outer(weights, weights)) / 2
        radial = pull * slope
        by_trend = kernel.trend * np.einsum("ij,ij->j", u, pull @ u)
        by_distance = 2 * (radial.sum(axis=1) @ u**2 - np.einsum("ij,ij->j", u, radial @ u))
        by_length = -2 * (kernel.signal * by_distance + by_trend)
        shared = [
            kernel.signal * np.vdot(pull, correlation),
            by_trend.sum(),
            (kernel.noise - NOISE_FLOOR) * np.trace(pull),
            by_length.sum(),
        ]
        value = (y @ weights + log_determinant + deviations @ deviations) / 2
        return value, width * np.concatenate([shared, by_length]) + deviations

    result = minimize(
        objective,
        np.zeros_like(centre),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-7, 7)] * len(centre),
        options={"maxiter": 100, "ftol": 1e-6, "gtol": 1e-2},
    )
    return kernel_at(result.x)
