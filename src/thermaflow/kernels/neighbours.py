"""The search for neighbours in a periodic cell."""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.geometry import complete_cell, minkowski_reduce
from matscipy.neighbours import neighbour_list

from thermaflow.errors import CalculationError

MAX_EXTENT = 1e5  # Å
_THIN = 1.0  # Å between lattice planes, below which a shorter basis is worth finding


class Bonds(NamedTuple):
    """Every ordered pair within a cutoff, periodic images included, sorted by its first atom."""

    first: np.ndarray  # (bonds,)
    second: np.ndarray  # (bonds,)
    vectors: np.ndarray  # (bonds, 3), from first to second, Å
    lengths: np.ndarray  # (bonds,), Å


def find_bonds(atoms: Atoms, cutoff: float, periodic: np.ndarray | bool = True) -> Bonds:
    pbc = np.full(3, periodic)
    places = {"positions": atoms.positions, "cell": _search_basis(atoms, pbc), "pbc": pbc}
    return Bonds(*neighbour_list("ijDd", cutoff=float(cutoff), **places))


def _search_basis(cell: Atoms, pbc: np.ndarray) -> np.ndarray:
    """A basis of the cell's lattice in which the search is short."""
    basis = cell.cell.array
    if not (np.abs(basis).max() < MAX_EXTENT and np.abs(cell.positions).max() < MAX_EXTENT):
        raise CalculationError(
            f"the cell or its positions are not finite, or beyond {MAX_EXTENT:g} Å"
        )
    if np.linalg.matrix_rank(basis * pbc[:, None]) < pbc.sum():
        raise CalculationError("the cell lacks a lattice vector in a periodic direction")
    if not pbc.all():
        basis = complete_cell(basis * pbc[:, None])
        basis[~pbc] *= np.linalg.norm(cell.positions, axis=1).max() + 10
    if np.linalg.norm(np.linalg.inv(basis), axis=0).max() > 1 / _THIN:
        basis = np.array(minkowski_reduce(basis, pbc)[0])
        if (shortest := np.linalg.norm(basis, axis=1).min()) < _THIN / 4:
            raise CalculationError(f"the cell has collapsed to a period of {shortest:.2g} Å")
    return basis
