"""Space-group symmetry: standard cells, and the strains and displacements that keep it.

Atoms that differ in mass or magnetic moment are distinct, so a magnetic order keeps its cell.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import spglib
from ase import Atoms

from thermaflow.errors import CalculationError
from thermaflow.material import moved, own_masses, own_moments
from thermaflow.physics.kinds import site_kinds

EXACT = 1e-5  # Å; for cells that are already symmetrised

VOIGT_PAIRS = ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1))


def _unit_strains() -> np.ndarray:
    strains = np.zeros((6, 3, 3))
    for strain, (i, j) in zip(strains, VOIGT_PAIRS, strict=True):
        strain[i, j] = strain[j, i] = 1.0 if i == j else np.sqrt(0.5)
    return strains


UNIT_STRAINS = _unit_strains()  # an orthonormal basis of the symmetric tensors, in Voigt order


@dataclass(frozen=True)
class Symmetry:
    """The operations of a crystal's space group."""

    number: int
    symbol: str
    rotations: np.ndarray  # (operations, 3, 3), Cartesian
    images: np.ndarray  # (operations, atoms), where each operation takes each atom

    def strain_rotations(self) -> np.ndarray:
        """How each operation acts on the components along UNIT_STRAINS: (operations, 6, 6)."""
        turned = self.rotations[:, None] @ UNIT_STRAINS @ self.rotations[:, None].swapaxes(2, 3)
        return np.einsum("aij,obij->oab", UNIT_STRAINS, turned)

    def strain_basis(self, keep_volume: bool) -> np.ndarray:
        """Orthonormal strains that keep the symmetry: (strains, 3, 3)."""
        projector = self.strain_rotations().mean(axis=0)
        if keep_volume:
            projector[:3, :3] -= 1 / 3
        return np.einsum("ak,aij->kij", _range_of(projector), UNIT_STRAINS)

    def displacement_basis(self) -> np.ndarray:
        """Orthonormal displacements that keep the symmetry and the centre: (modes, atoms, 3)."""
        count = self.images.shape[1]
        projector = np.zeros((count, 3, count, 3))
        for rotation, images in zip(self.rotations, self.images, strict=True):
            projector[images, :, np.arange(count), :] += rotation / len(self.rotations)
        projector -= self.rotations.mean(axis=0)[None, :, None, :] / count
        return _range_of(projector.reshape(3 * count, -1)).T.reshape(-1, count, 3)


def find_symmetry(atoms: Atoms, tolerance: float = EXACT) -> Symmetry:
    dataset = _spglib(spglib.get_symmetry_dataset, atoms, symprec=tolerance)
    lattice, fractional = atoms.cell.array, atoms.get_scaled_positions()
    images = []
    for rotation, translation in zip(dataset.rotations, dataset.translations, strict=True):
        offsets = (fractional @ rotation.T + translation)[:, None] - fractional
        images.append(np.square((offsets - offsets.round()) @ lattice).sum(axis=2).argmin(axis=1))
    rotations = lattice.T @ dataset.rotations @ np.linalg.inv(lattice.T)
    return Symmetry(int(dataset.number), dataset.international, rotations, np.array(images))


def standard_primitive(atoms: Atoms, tolerance: float) -> Atoms:
    """The symmetrised primitive cell in spglib's standard orientation, sorted by element."""
    lattice, fractional, kinds = _spglib(
        spglib.standardize_cell, atoms, to_primitive=True, symprec=tolerance
    )
    order = np.argsort(kinds, kind="stable")
    alike = (kinds[order, None] == _kinds(atoms)).argmax(axis=1)
    return moved(atoms[alike], lattice, fractional[order] @ lattice)


def _kinds(atoms: Atoms) -> np.ndarray:
    return site_kinds(atoms.numbers, own_masses(atoms), own_moments(atoms))


def _spglib(function: Any, atoms: Atoms, **options: Any) -> Any:
    found = function((atoms.cell.array, atoms.get_scaled_positions(), _kinds(atoms)), **options)
    if found is None:
        raise CalculationError("spglib could not find the symmetry of the cell")
    return found


def _range_of(projector: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh((projector + projector.T) / 2)
    return vectors[:, values > 0.5]
