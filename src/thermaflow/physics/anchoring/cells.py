"""The small displaced and strained cells on which DFT is run."""

import itertools
import zlib

import numpy as np
from ase import Atoms
from ase.geometry import minkowski_reduce

from thermaflow.physics.geometry import find_bonds

DISPLACEMENT = 0.028  # per component, over the bond length: a little above that at 300 K
STRAIN = 0.01  # per component
_SHAPES = 3
_LONGEST_BOND = 6.0  # Å
# A slight strain of no symmetry, or rounding would choose among lattice vectors of equal length.
_TIE_BREAKER = np.eye(3) + 1e-5 * np.sqrt([[2, 3, 5], [3, 7, 11], [5, 11, 13]])


def superlattices(lattice: np.ndarray, size: int) -> list[np.ndarray]:
    """One reduced matrix for each shape that `size` cells can have, the most compact first."""
    shapes: dict[tuple[float, ...], np.ndarray] = {}
    for a, c in itertools.product(range(1, size + 1), repeat=2):
        if size % (a * c):
            continue
        f = size // (a * c)
        for b, d, e in np.ndindex(c, f, f):
            hermite = np.array([[a, b, d], [0, c, e], [0, 0, f]])
            change = minkowski_reduce(hermite @ lattice @ _TIE_BREAKER)[1]
            lengths = np.sort(np.linalg.norm(change @ hermite @ lattice, axis=1))
            shapes.setdefault(
                tuple((lengths / lengths.prod() ** (1 / 3)).round(3)), change @ hermite
            )
    return [shapes[key] for key in sorted(shapes, key=lambda each: (each[2] / each[0], each))]


def displaced_cell(crystal: Atoms, number: int, atoms: int = 12) -> Atoms:
    """The crystal's cell of this number, of about `atoms` atoms; the same on every call.

    A small cell holds few wave vectors, so successive numbers take different shapes.
    """
    from ase.build import make_supercell  # which loads much of SciPy

    rng = np.random.default_rng([number, zlib.crc32(crystal.numbers.astype("<i8").tobytes())])
    shapes = superlattices(crystal.cell.array, max(round(atoms / len(crystal)), 1))[:_SHAPES]
    cell = make_supercell(crystal, shapes[number % len(shapes)], wrap=False)
    bonds = find_bonds(crystal, _LONGEST_BOND)
    shortest = [bonds.lengths[bonds.first == atom].min() for atom in np.unique(bonds.first)]
    moves = rng.normal(size=(len(cell), 3))
    moves -= moves.mean(axis=0)
    cell.positions += DISPLACEMENT * np.mean(shortest) * moves / moves.std()
    strain = rng.normal(scale=STRAIN, size=(3, 3))
    cell.set_cell(cell.cell.array @ (np.eye(3) + (strain + strain.T) / 2), scale_atoms=True)
    return cell


def scaled(crystal: Atoms, factor: float) -> Atoms:
    copy = crystal.copy()
    copy.set_cell(crystal.cell.array * factor, scale_atoms=True)
    return copy


def unstressed_scale(scales: tuple[float, float], stresses: list[np.ndarray]) -> float:
    """Where the line through the pressures at two sizes meets zero, within 5% of them."""
    first, second = (np.trace(each) for each in stresses)
    if second <= first:
        return 1.0
    root = scales[0] - first * (scales[1] - scales[0]) / (second - first)
    return round(float(np.clip(root, 0.95, 1.05)), 4)
