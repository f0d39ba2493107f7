"""Choosing a supercell, and relating its atoms to the unit cell's."""

import copy
from collections.abc import Callable

import numpy as np
from ase import Atoms

from thermaflow.errors import InputError
from thermaflow.physics.phonons.force_constants import Cell, Clusters
from thermaflow.physics.phonons.lattices import integer_box, reduced_basis, shortest_images

SITE_TOLERANCE = 2e-3  # Å
MAX_UNIT_ATOMS = 160
MAX_ATOMS = 4000
_FCC = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2 ** (1 / 3)  # of unit volume


def require_size(unit_atoms: int, supercell_atoms: int) -> None:
    if unit_atoms > MAX_UNIT_ATOMS or supercell_atoms > MAX_ATOMS:
        raise InputError(
            f"{unit_atoms} atoms in the unit cell and {supercell_atoms} in the supercell pass the "
            f"limits of {MAX_UNIT_ATOMS} and {MAX_ATOMS}"
        )


class Supercell:
    """A supercell whose atoms are each known as an atom of the unit cell and a lattice vector."""

    def __init__(self, unit: Cell, cell: Cell) -> None:
        require_size(len(unit.numbers), len(cell.numbers))
        self.unit, self.cell = unit, cell
        inverse = np.linalg.inv(unit.lattice)
        self.matrix = np.rint(cell.lattice @ inverse).astype(np.int64)
        self.size = abs(round(np.linalg.det(self.matrix)))
        if np.abs(self.matrix @ unit.lattice - cell.lattice).max() > 5 * SITE_TOLERANCE:
            raise InputError("the supercell's vectors are not lattice vectors of the unit cell")
        if self.size * len(unit.numbers) != len(cell.numbers):
            raise InputError(
                f"{self.size} unit cells hold {self.size * len(unit.numbers)} atoms, "
                f"but the supercell has {len(cell.numbers)}"
            )
        self.atoms, self.shifts, misses = unit.locate(cell.positions @ self.matrix)
        wrong = (misses > SITE_TOLERANCE) | (unit.numbers[self.atoms] != cell.numbers)
        if wrong.any():
            raise InputError(
                f"atom {wrong.argmax() + 1} of the supercell is not on a site that its element "
                "has in the unit cell"
            )
        self._adjugate = np.rint(np.linalg.inv(self.matrix) * self.size).astype(np.int64)
        self._keys, self._order = np.unique(self._key(self.atoms, self.shifts), return_index=True)
        if len(self._keys) < len(self.atoms):
            raise InputError("two atoms of the supercell are on the same site")
        self.cell_shifts = self.shifts[self.atoms == 0]  # one lattice vector for each unit cell
        self._reduced = reduced_basis(cell.lattice)

    @classmethod
    def from_matrix(cls, unit: Cell, matrix: np.ndarray) -> "Supercell":
        """The supercell whose vectors are `matrix @ unit.lattice`."""
        size = abs(round(np.linalg.det(matrix)))
        require_size(len(unit.numbers), size * len(unit.numbers))
        # A triangular basis of the same lattice has one cell at each point of a box.
        first = np.gcd.reduce(matrix[:, 0])
        both = np.gcd.reduce(np.cross(matrix[:, 0], matrix[:, 1]))
        shifts = np.array(list(np.ndindex(first, both // first, size // both)))
        positions = (unit.positions[:, None] + shifts).reshape(-1, 3) @ np.linalg.inv(matrix)
        positions -= np.floor(positions + 1e-9)
        return cls(unit, Cell(matrix @ unit.lattice, positions, np.repeat(unit.numbers, size)))

    @property
    def reach(self) -> float:
        """Half the distance from an atom to its nearest periodic image, Å."""
        return float(np.linalg.norm(self._reduced, axis=1).min() / 2)

    @property
    def homes(self) -> np.ndarray:
        """The first copy of each atom of the unit cell."""
        return np.unique(self.atoms, return_index=True)[1]

    def reshaped(self, unit: Cell) -> "Supercell":
        """The same sites, of a unit cell that is strained or whose atoms have moved a little."""
        other = copy.copy(self)
        positions = (unit.positions[self.atoms] + self.shifts) @ np.linalg.inv(self.matrix)
        other.unit, other.cell = unit, self.cell.reshaped(self.matrix @ unit.lattice, positions)
        other._reduced = reduced_basis(other.cell.lattice)
        return other

    def correlations(self, clusters: Clusters, covariance: np.ndarray) -> np.ndarray:
        """⟨u u⟩ of each cluster's first two atoms, from that of all (3 × atoms, 3 × atoms)."""
        sites = np.hstack([clusters.atoms[:, :2], clusters.shifts[:, 1]])
        sites, which = np.unique(sites, axis=0, return_inverse=True)
        first = self.index(sites[:, :1], self.cell_shifts[None])
        second = self.index(sites[:, 1:2], sites[:, None, 2:] + self.cell_shifts)
        products = covariance.reshape(len(self.atoms), 3, -1, 3)
        return products[first, :, second].mean(axis=1)[which.ravel()]

    def displaced(self, moves: np.ndarray) -> Atoms:
        """What an engine is given: the atoms moved by (atoms, 3) Å, with their moments."""
        atoms, moments = self.cell.to_atoms(), self.unit.moments
        atoms.positions += moves
        atoms.set_initial_magnetic_moments(None if moments is None else moments[self.atoms])
        return atoms

    def index(self, atoms: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The supercell's index of each unit-cell atom (...) moved by a lattice vector (..., 3)."""
        return self._order[np.searchsorted(self._keys, self._key(atoms, shifts))]

    def separations(self) -> np.ndarray:
        """A shortest vector from each atom to each other one, (atoms, atoms, 3), Å."""
        places = self.cell.positions @ self.cell.lattice
        first, second = np.triu_indices(len(places))
        vectors = np.zeros((len(places), len(places), 3))
        vectors[first, second] = shortest_images(places[second] - places[first], self._reduced)
        return vectors - vectors.transpose(1, 0, 2)

    def nearest_images(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every shortest periodic image of each Cartesian vector: whose it is, and the image."""
        steps = vectors @ np.linalg.inv(self._reduced)
        images = ((steps - np.rint(steps))[:, None] + integer_box(1)) @ self._reduced
        lengths = np.linalg.norm(images, axis=2)
        shortest = lengths < lengths.min(axis=1, keepdims=True) + SITE_TOLERANCE
        return np.nonzero(shortest)[0], images[shortest]

    def _key(self, atoms: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        digits = shifts @ self._adjugate % self.size
        return atoms * self.size**3 + digits @ self.size ** np.arange(3)


def choose_supercell(
    unit: Cell, atoms: int, suits: Callable[[np.ndarray], np.ndarray] | None = None
) -> Supercell:
    """The supercell of about `atoms` atoms, at most, whose periodic images are farthest apart.

    No lattice packs spheres better than fcc, so the candidates are fcc lattices in many
    orientations, rounded to the crystal's own lattice. The supercell need not have the crystal's
    symmetry, since the fit imposes that. `suits` says which of a stack of matrices may be chosen.
    """
    require_size(len(unit.numbers), atoms)
    most = max(atoms // len(unit.numbers), 2)
    basis = reduced_basis(unit.lattice)
    rng = np.random.default_rng(0)
    turns = np.linalg.qr(rng.normal(size=(4000, 3, 3))).Q
    volumes = abs(np.linalg.det(basis)) * most * rng.uniform(0.7, 1.1, size=(len(turns), 1, 1))
    rounded = np.rint(np.cbrt(volumes) * _FCC @ turns @ np.linalg.inv(basis))
    diagonal = (np.array(list(np.ndindex(6, 6, 6))) + 1)[:, :, None] * np.eye(3)
    matrices = np.concatenate([diagonal, rounded])
    sizes = np.rint(np.abs(np.linalg.det(matrices)))
    allowed = (sizes >= 1) & (sizes <= most)
    if suits is not None:
        allowed[allowed] = suits(np.rint(matrices[allowed] @ basis @ np.linalg.inv(unit.lattice)))
    matrices, sizes = matrices[allowed], sizes[allowed]
    vectors = integer_box(2)[:62] @ (matrices @ basis)  # one of each ± pair
    shortest = np.linalg.norm(vectors, axis=2).min(axis=1)
    best = matrices[np.lexsort([sizes, -shortest.round(4)])[0]]
    matrix = np.rint(best @ basis @ np.linalg.inv(unit.lattice)).astype(np.int64)
    return Supercell.from_matrix(unit, matrix * round(np.sign(np.linalg.det(matrix))))
