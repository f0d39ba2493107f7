"""The long-range dipole-dipole force constants of a polar crystal.

They are the reciprocal-space half of the Ewald sum of Gonze and Lee, Phys. Rev. B 55, 10355:

    C(a, b; q) = (e²/ε₀V) Σ (K·Z_a)(K·Z_b) / (K·ε·K) · exp(−K·ε·K/4Λ²) · exp(iK·(r_a − r_b))

over K = q + G ≠ 0, less an on-site term that restores translational invariance. The real-space
half is short-ranged and stays in the pairs. TDEP splits the sum in the same way.
"""

import numpy as np

from thermaflow.errors import InputError
from thermaflow.physics.phonons.force_constants import BornCharges, Cell
from thermaflow.physics.phonons.lattices import (
    diagonal_form,
    reciprocal_basis,
    shortest_images,
    vectors_within,
)
from thermaflow.units import COULOMB_EV_A

# Å. The real-space half decays as erfc(r / this), so it is gone within any useful pair cutoff.
SCREENING_LENGTH = 1.4
# Terms damped by more than exp(−this) are left out.
DAMPING_LIMIT = 20.0
TERMS_AT_ONCE = 1_000_000


def ewald_parameter(born: BornCharges) -> float:
    """Λ in 1/Å."""
    return born.ewald or float(np.sqrt(np.linalg.eigvalsh(born.dielectric)[-1]) / SCREENING_LENGTH)


class DipoleSum:
    """C(q) of one cell, in eV/Å², with lattice-vector phases."""

    def __init__(self, cell: Cell, born: BornCharges) -> None:
        atoms = len(cell.numbers)
        if born.charges.shape != (atoms, 3, 3):
            raise InputError(f"{len(born.charges)} Born charges were given for {atoms} atoms")
        if not (np.isfinite(born.charges).all() and np.isfinite(born.dielectric).all()):
            raise InputError("the Born charges or the dielectric tensor hold NaN or infinity")
        self._dielectric = (born.dielectric + born.dielectric.T) / 2
        if np.linalg.eigvalsh(self._dielectric)[0] <= 0:
            raise InputError("the dielectric tensor is not positive definite")
        # A net charge, left by an unconverged calculation, would open a gap in the sound waves.
        neutral = born.charges - born.charges.mean(axis=0)
        self._charges = neutral.transpose(1, 0, 2).reshape(3, -1)  # (field, atom and direction)
        self._sites = cell.positions @ cell.lattice
        self._reciprocal = reciprocal_basis(cell.lattice)
        self._prefactor = 4 * np.pi * COULOMB_EV_A / abs(np.linalg.det(cell.lattice))
        self._spread = 4 * ewald_parameter(born) ** 2
        self._root = np.linalg.cholesky(self._dielectric)

        at_rest = self._sums(np.zeros((1, 3)), gradient=False)[0, 0].real
        on_site = at_rest.reshape(atoms, 3, atoms, 3).sum(axis=2)
        on_site = (on_site + on_site.transpose(0, 2, 1)) / 2
        self._on_site = np.einsum("ab,aij->aibj", np.eye(atoms), on_site).reshape(at_rest.shape)

    def matrices(self, wavevectors: np.ndarray, gradient: bool = False) -> np.ndarray:
        """(q, 1, modes, modes) at Cartesian `wavevectors`; (q, 4, ...) with ∂/∂q after C."""
        result = self._sums(shortest_images(wavevectors, self._reciprocal), gradient)
        result[:, 0] -= self._on_site
        return result

    def _sums(self, wavevectors: np.ndarray, gradient: bool) -> np.ndarray:
        reach = np.sqrt(DAMPING_LIMIT * self._spread)
        reach += np.linalg.norm(wavevectors @ self._root, axis=1).max()
        images = vectors_within(self._reciprocal @ self._root, reach) @ np.linalg.inv(self._root)
        parts = 1 + len(wavevectors) * len(images) * self._charges.shape[1] // TERMS_AT_ONCE
        chunks = np.array_split(wavevectors, min(parts, len(wavevectors)))
        return np.concatenate([self._sum(chunk, images, gradient) for chunk in chunks])

    def _sum(self, wavevectors: np.ndarray, images: np.ndarray, gradient: bool) -> np.ndarray:
        k = wavevectors[:, None] + images
        screened = k @ self._dielectric
        norm = np.sum(k * screened, axis=2)
        norm[norm < 1e-14] = np.inf
        weight = self._prefactor * np.exp(-norm / self._spread) / norm
        sites = np.repeat(self._sites, 3, axis=0).T
        phases = np.exp(1j * (wavevectors @ sites))[:, None] * np.exp(1j * (images @ sites))
        dipoles = (k @ self._charges) * phases
        right = weight[..., None] * dipoles.conj()
        result = [dipoles.mT @ right]
        if gradient:
            # The phases are held fixed, which gives the velocity operator of atomic positions.
            slope = screened * (1 / norm + 1 / self._spread)[..., None]
            for axis in range(3):
                half = (self._charges[axis] * phases - slope[..., axis, None] * dipoles).mT @ right
                result.append(half + half.conj().mT)
        return np.stack(result, axis=1)


def dipole_supercell_constants(
    cell: Cell, born: BornCharges, supercell: Cell, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """The long-range constants between the atoms of `supercell`, (rows, N, 3, 3) in eV/Å².

    The forces to take off before a fit are −Σ_j constants[i, j] @ displacement[j].
    """
    matrix = supercell.lattice @ np.linalg.inv(cell.lattice)
    atoms, shifts, misses = cell.locate(supercell.positions @ matrix)
    if misses.max() > 0.05:
        raise InputError("the atoms of the supercell are not on the sites of the unit cell")
    # The transform over the wavevectors that repeat with the supercell.
    matrix = np.rint(matrix)
    sizes, left = diagonal_form(matrix)
    points = np.linalg.solve(left @ matrix, np.indices(sizes.tolist()).reshape(3, -1)).T
    sums = DipoleSum(cell, born).matrices(points @ reciprocal_basis(cell.lattice))
    sums = sums.reshape(len(points), len(cell.numbers), 3, -1, 3) / len(points)
    phases = np.exp(2j * np.pi * shifts @ points.T)
    constants = np.empty((len(atoms[rows]), len(atoms), 3, 3))
    for atom in range(len(cell.numbers)):
        ours = atoms[rows] == atom
        waves = np.einsum("qijk,jq->qjik", sums[:, atom][:, :, atoms], phases.conj())
        constants[ours] = np.tensordot(phases[rows][ours], waves, 1).real
    return constants
