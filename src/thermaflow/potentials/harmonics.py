"""Real spherical harmonics of mean square one, and the couplings between them that keep parity.

Any orthonormal basis of a degree serves, since a network's weights never mix its components.
"""

from functools import cache

import numpy as np

from thermaflow.potentials.kernels.convolution import MAX_COMPONENTS
from thermaflow.potentials.kernels.edges import MAX_DEGREE, POWERS


def monomials(directions: np.ndarray, powers: np.ndarray = POWERS) -> np.ndarray:
    return np.prod(directions[:, None] ** powers, axis=2)


@cache
def _on_the_sphere() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A quadrature that is exact for three harmonics: directions, weights, and the harmonics."""
    heights, weights = np.polynomial.legendre.leggauss(2 * MAX_DEGREE)
    angles = np.linspace(0, 2 * np.pi, 4 * MAX_DEGREE, endpoint=False)
    z, angle = (each.ravel() for each in np.meshgrid(heights, angles, indexing="ij"))
    ring = np.sqrt(1 - z**2)
    directions = np.c_[ring * np.cos(angle), ring * np.sin(angle), z]
    weights = np.repeat(weights, len(angles)) / (2 * len(angles))
    # On the sphere z² is 1 − x² − y², which leaves 2 × degree + 1 monomials of each degree.
    powers = [p for p in np.ndindex(MAX_DEGREE + 1, MAX_DEGREE + 1, 2) if sum(p) <= MAX_DEGREE]
    roots = np.sqrt(weights)[:, None]
    basis, triangle = np.linalg.qr(roots * monomials(directions, np.array(sorted(powers, key=sum))))
    return directions, weights, basis * np.sign(triangle.diagonal()) / roots


def polynomials() -> np.ndarray:
    """The harmonics in terms of POWERS: (monomials, harmonics)."""
    directions, _, harmonics = _on_the_sphere()
    return np.ascontiguousarray(np.linalg.lstsq(monomials(directions), harmonics)[0])


def coupling(first: int, second: int, result: int) -> np.ndarray:
    """Gaunt's integrals (k, i, j), padded, and scaled so that each k has a norm of one."""
    _, weights, harmonics = _on_the_sphere()
    parts = (harmonics[:, degree**2 : (degree + 1) ** 2] for degree in (result, first, second))
    integrals = np.einsum("n,nk,ni,nj->kij", weights, *parts)
    integrals *= np.sqrt(2 * result + 1) / np.linalg.norm(integrals)
    return np.pad(integrals, [(0, MAX_COMPONENTS - size) for size in integrals.shape])
