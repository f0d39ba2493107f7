"""Phonons from second-order force constants."""

import numpy as np

from thermaflow.errors import UnstableError
from thermaflow.physics.phonons.dipole import DipoleSum
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, Tensors
from thermaflow.physics.phonons.lattices import reciprocal_basis, reduced_basis, shortest_images
from thermaflow.physics.phonons.masses import masses_and_variances
from thermaflow.units import SQRT_EIGENVALUE_TO_THZ

# THz. An imaginary frequency smaller than this is rounding in the constants.
IMAGINARY_NOISE = 0.02
ELEMENTS_AT_ONCE = 250_000


class DynamicalMatrix:
    """D(a, b; q) = Σ Φ(0a, Rb) exp(iq·R) / √(m_a m_b), in THz², at Cartesian q in 1/Å."""

    def __init__(
        self,
        cell: Cell,
        pairs: Tensors,
        born: BornCharges | None = None,
        masses: np.ndarray | None = None,
    ) -> None:
        self.cell = cell
        self.masses = masses_and_variances(cell)[0] if masses is None else masses
        atoms = len(cell.numbers)
        self.bands = 3 * atoms
        shifts, which = np.unique(pairs.shifts[:, 1], axis=0, return_inverse=True)
        blocks = np.zeros((len(shifts), atoms, atoms, 3, 3))
        np.add.at(blocks, (which, *pairs.atoms.T), pairs.blocks)
        self._translations = shifts @ cell.lattice
        sites = cell.positions @ cell.lattice
        bonds = self._translations[:, None, None] + sites - sites[:, None]
        factors = np.concatenate([np.ones((*bonds.shape[:3], 1)), 1j * bonds], axis=3)
        self._table = np.einsum("rabk,rabij->rkaibj", factors, blocks).reshape(len(shifts), -1)
        self._dipoles = None if born is None else DipoleSum(cell, born)
        scale = np.repeat(SQRT_EIGENVALUE_TO_THZ / np.sqrt(self.masses), 3)
        self._scale = np.outer(scale, scale)

    def matrices(self, wavevectors: np.ndarray, gradient: bool = False) -> np.ndarray:
        """(q, 1, bands, bands); with `gradient`, (q, 4, ...) with ∂D/∂q after D.

        The gradient is that of atomic-position phases, on which the coherent term depends.
        """
        table = self._table[:, : (4 if gradient else 1) * self.bands**2]
        result = np.exp(1j * (wavevectors @ self._translations.T)) @ table
        result = result.reshape(len(wavevectors), -1, self.bands, self.bands)
        if self._dipoles is not None:
            result += self._dipoles.matrices(wavevectors, gradient)
        return (result + result.conj().mT) * (self._scale / 2)

    def chunks(self, wavevectors: np.ndarray) -> list[np.ndarray]:
        """`wavevectors` in pieces whose matrices take little memory."""
        size = max(1, ELEMENTS_AT_ONCE // max(4 * self.bands**2, len(self._translations)))
        return [wavevectors[start : start + size] for start in range(0, len(wavevectors), size)]

    def frequencies(self, wavevectors: np.ndarray) -> np.ndarray:
        """(q, bands) in THz, ascending, negative when imaginary."""
        squares = [np.linalg.eigvalsh(self.matrices(q)[:, 0]) for q in self.chunks(wavevectors)]
        return signed_root(np.concatenate(squares))

    def translations(self, eigenvectors: np.ndarray) -> np.ndarray:
        """Which three columns of the `eigenvectors` at Γ move the crystal as a whole."""
        momenta = np.sqrt(self.masses) @ eigenvectors.reshape(len(self.masses), -1)
        return np.argsort(np.linalg.norm(momenta.reshape(3, -1), axis=0))[-3:]


def signed_root(squares: np.ndarray) -> np.ndarray:
    return np.sign(squares) * np.sqrt(np.abs(squares))


def frequencies(
    cell: Cell, pairs: Tensors, qpoints: np.ndarray, born: BornCharges | None = None
) -> np.ndarray:
    """(q, modes) in THz, negative when imaginary, at `qpoints` in reciprocal-lattice units.

    Exactly at Γ a polar crystal gets its transverse frequencies.
    """
    wavevectors = np.atleast_2d(qpoints) @ reciprocal_basis(cell.lattice)
    return DynamicalMatrix(cell, pairs, born).frequencies(wavevectors)


def require_stable(cell: Cell, pairs: Tensors, born: BornCharges | None = None) -> None:
    """Raise `UnstableError`, with the q-point and the frequency, if a mode is imaginary."""
    matrix = DynamicalMatrix(cell, pairs, born)
    wavevectors = _special_mesh(matrix)
    found = matrix.frequencies(wavevectors)
    at_rest = np.linalg.eigh(matrix.matrices(wavevectors[:1])[0, 0]).eigenvectors
    found[0, matrix.translations(at_rest)] = 0
    require_real(found, wavevectors, cell.lattice)


def highest_frequency(cell: Cell, pairs: Tensors, born: BornCharges | None = None) -> float:
    """THz. The mesh is moved a little off Γ, where a polar crystal's LO mode lies."""
    matrix = DynamicalMatrix(cell, pairs, born)
    return float(matrix.frequencies(_special_mesh(matrix) + 1e-5).max())


def _special_mesh(matrix: DynamicalMatrix) -> np.ndarray:
    """Twelve divisions include the halves, thirds and quarters where extreme modes usually lie."""
    divisions = 12 if matrix.bands <= 30 else 6
    points = np.indices((divisions // 2 + 1, divisions, divisions)).reshape(3, -1).T / divisions
    return points @ reduced_basis(reciprocal_basis(matrix.cell.lattice))


def require_real(found: np.ndarray, wavevectors: np.ndarray, lattice: np.ndarray) -> None:
    """Raise `UnstableError` for the lowest of the frequencies `found` (q, bands), if imaginary."""
    worst = np.argmin(found.min(axis=1))
    if found[worst].min() < -IMAGINARY_NOISE:
        reciprocal = reciprocal_basis(lattice)
        point = shortest_images(wavevectors[[worst]], reciprocal)[0] @ np.linalg.inv(reciprocal)
        where = ", ".join(f"{x:g}" for x in point.round(3) + 0.0)
        raise UnstableError(
            f"dynamically unstable: imaginary frequency {-found[worst].min():.2f}i THz"
            f" at q = ({where})"
        )
