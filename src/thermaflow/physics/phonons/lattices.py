"""Geometry of three-dimensional lattices, each given by three vectors in rows."""

from itertools import product

import numpy as np

NEIGHBOURS = np.array(list(product((0, -1, 1), repeat=3)))


def reduced_basis(basis: np.ndarray) -> np.ndarray:
    """The three shortest vectors that span the same lattice (Minkowski reduction)."""
    basis = np.array(basis, dtype=float)
    while True:
        basis = basis[np.argsort(np.linalg.norm(basis, axis=1).round(9), kind="stable")]
        before = np.sum(basis**2)
        basis[1] -= np.rint(basis[1] @ basis[0] / (basis[0] @ basis[0])) * basis[0]
        nearest = np.rint(np.linalg.lstsq(basis[:2].T, basis[2])[0])
        candidates = basis[2] - (nearest + NEIGHBOURS[:9, 1:]) @ basis[:2]
        basis[2] = candidates[np.argmin(np.linalg.norm(candidates, axis=1).round(9))]
        if np.sum(basis**2) > before * (1 - 1e-9):
            return basis


def shortest_images(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Cartesian `vectors` (n, 3) moved into the Wigner-Seitz cell of the lattice."""
    basis = reduced_basis(basis)
    near = vectors - np.rint(vectors @ np.linalg.inv(basis)) @ basis
    steps = NEIGHBOURS @ basis
    growth = 2 * near @ steps.T + np.sum(steps**2, axis=1)
    return near + steps[np.argmin(growth.round(10), axis=1)]


def integer_box(reach: int | np.ndarray) -> np.ndarray:
    """All integer vectors whose components lie within ±reach, (vectors, 3)."""
    return np.indices((2 * reach + np.ones(3, int)).tolist()).reshape(3, -1).T - reach


def vectors_within(basis: np.ndarray, radius: float) -> np.ndarray:
    """Every lattice vector no longer than `radius`, Cartesian, (n, 3)."""
    basis = reduced_basis(basis)
    reach = (radius * np.linalg.norm(np.linalg.inv(basis), axis=0)).astype(int)
    vectors = integer_box(reach) @ basis
    return vectors[np.linalg.norm(vectors, axis=1) <= radius]


def hemisphere(count: int) -> np.ndarray:
    """Unit vectors spread evenly over half of the directions, on Fibonacci's spiral."""
    heights = (np.arange(count) + 0.5) / count
    turns, radii = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights])


def reciprocal_basis(lattice: np.ndarray) -> np.ndarray:
    """Reciprocal vectors in rows, in 1/Å, with the factor 2π."""
    return 2 * np.pi * np.linalg.inv(lattice).T


def diagonal_form(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positive integers d and a unimodular U with U @ matrix @ V = diag(d), V unimodular too."""
    work, left = np.array(matrix, dtype=np.int64), np.eye(3, dtype=np.int64)
    for k in range(3):
        while not work[k, k] or work[k + 1 :, k].any() or work[k, k + 1 :].any():
            sizes = np.where(work[k:, k:] == 0, np.inf, np.abs(work[k:, k:]))
            row, column = k + np.array(np.unravel_index(np.argmin(sizes), sizes.shape))
            work[[k, row]], left[[k, row]] = work[[row, k]], left[[row, k]]
            work[:, [k, column]] = work[:, [column, k]]
            for other in range(k + 1, 3):
                times = work[other, k] // work[k, k]
                work[other] -= times * work[k]
                left[other] -= times * left[k]
                work[:, other] -= work[k, other] // work[k, k] * work[:, k]
    return np.abs(np.diag(work)), left
