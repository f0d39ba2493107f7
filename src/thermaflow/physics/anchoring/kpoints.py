"""Few k-points that sample a cell without symmetry evenly."""

import numpy as np
from ase import Atoms

from thermaflow.physics.phonons.force_constants import Cell
from thermaflow.physics.tdep.supercell import choose_supercell, integer_box


def even_kpoints(cell: Atoms, count: int) -> np.ndarray:
    """At most `count` k-points in ± pairs, (points, 3), in units of the reciprocal vectors.

    A mesh errs by a sum over the vectors of the supercell that it stands for. So that supercell
    is made as round as possible, and the mesh is shifted to make its shortest vectors cancel.
    """
    point = Cell(cell.cell.array, np.zeros((1, 3)), np.ones(1, dtype=int))
    matrix = choose_supercell(point, count).matrix
    size = abs(round(np.linalg.det(matrix)))
    steps = integer_box(3)
    steps = steps[steps.any(axis=1)]
    lengths = np.linalg.norm(steps @ matrix @ cell.cell.array, axis=1)
    shifts = np.array(list(np.ndindex(2, 2, 2)))[1:] / 2
    errors = np.cos(2 * np.pi * shifts @ steps.T) @ np.exp(-0.5 * lengths)  # decay in 1/Å
    shift = shifts[np.abs(errors).round(12).argmin()]
    points = (np.array(list(np.ndindex(size, size, size))) + shift) @ np.linalg.inv(matrix).T
    numerators = np.unique(np.rint(2 * size * points + size).astype(int) % (2 * size), axis=0)
    return (numerators - size) / (2 * size)
