"""What the DFT engines share: functional, cutoff, k-points and starting moments."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from pydantic import Field, PositiveInt

from thermaflow.engines.base import Engine
from thermaflow.errors import CalculationError
from thermaflow.physics.symmetry import find_symmetry
from thermaflow.records import Evaluation

Mesh = tuple[PositiveInt, PositiveInt, PositiveInt]
Density = Annotated[float, Field(ge=1, le=1e6)]

_MAGNETIC = frozenset(["V", "Cr", "Mn", "Fe", "Co", "Ni", *chemical_symbols[58:70]])
# Ti to Cu, Nb to Pd, Ce to Yb, Ta to Pt and the actinides: a d or f shell may be partly filled.
OPEN_SHELLS = frozenset(
    symbol
    for first, last in [(22, 29), (41, 46), (58, 70), (73, 78), (91, 103)]
    for symbol in chemical_symbols[first : last + 1]
)
_STARTING_MOMENT = 3.0  # μB
_SMALL_MOMENT = 1.0  # μB


@dataclass(frozen=True)
class DftSettings:
    functional: Literal["PBE", "PBEsol"] = "PBE"  # of exchange and correlation
    cutoff: Annotated[float, Field(ge=100, le=3000)] = 600.0  # of the plane waves, in eV
    # k-points times atoms, so that a supercell is sampled as finely as its primitive cell.
    kpoint_density: Density = 2000.0
    kpoints: Mesh | None = None  # one mesh for every crystal cell, in place of the density
    magnetic: bool | None = None  # None leaves it to the crystal's moments and elements


@dataclass(frozen=True)
class MeshEngine(Engine):
    """An engine whose k-points follow the cell, unless it is pinned."""

    fidelity: ClassVar[str] = "dft"

    def relax(self, cells: Sequence[Atoms], *args: Any, **kwargs: Any) -> list[Evaluation]:
        # A mesh that changed between steps would put a jump in the stress.
        return [Engine.relax(self.pinned_to(cell), [cell], *args, **kwargs)[0] for cell in cells]


@dataclass(frozen=True)
class DftEngine(DftSettings, MeshEngine):
    def mesh(self, cell: Atoms) -> Mesh:
        return self.kpoints or _rounded(divisions(cell, self.kpoint_density))

    def pinned_to(self, cell: Atoms) -> Self:
        return dataclasses.replace(self, kpoints=self.mesh(cell))

    @property
    def label(self) -> str:
        return f"{self.name} {self.functional}"


def divisions(cell: Atoms, density: float) -> np.ndarray:
    """In proportion to the reciprocal vectors, and not yet whole."""
    lengths = cell.cell.reciprocal().lengths()
    return lengths * (density / len(cell) / lengths.prod()) ** (1 / 3)


def symmetric_mesh(cell: Atoms, wanted: np.ndarray) -> Mesh:
    """Axes that the crystal's symmetry mixes get equal divisions, or the mesh would break it.

    The reciprocal vectors of a body-centred lattice are such axes, of unequal lengths.
    """
    lattice = cell.cell.array
    turns = np.linalg.inv(lattice.T) @ find_symmetry(cell).rotations @ lattice.T
    mixed = (np.abs(turns) > 0.5).any(axis=0)
    mixed = np.linalg.matrix_power(mixed | mixed.T, 2)
    return _rounded(np.exp(mixed @ np.log(wanted) / mixed.sum(axis=1)))


def _rounded(wanted: np.ndarray) -> Mesh:
    a, b, c = (max(1, int(each)) for each in np.floor(wanted + 0.5 + 1e-6))
    return a, b, c


def own_moments(cell: Atoms) -> np.ndarray:
    """Each atom's moment in μB, as the structure's file gave it."""
    given = cell.get_initial_magnetic_moments()
    if not given.any():
        return np.zeros(len(cell))
    return given if given.ndim == 1 else _along_their_axis(given)


def starting_moments(
    cell: Atoms, magnetic: bool | None, suspects: Collection[str] = ()
) -> np.ndarray:
    """Each atom's moment in μB: the cell's own, or else a ferromagnetic guess. Zeros mean no spin.

    `suspects` are elements that are seldom magnetic, but get the chance.
    """
    if magnetic is False:
        return np.zeros(len(cell))
    if (given := own_moments(cell)).any():
        return given
    symbols = cell.get_chemical_symbols()
    guess = np.array(
        [_STARTING_MOMENT if s in _MAGNETIC else _SMALL_MOMENT * (s in suspects) for s in symbols]
    )
    if not guess.any() and (magnetic or set(symbols) == {"O"}):
        return np.full(len(cell), _SMALL_MOMENT)
    return guess


def _along_their_axis(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1)
    axis = vectors[lengths.argmax()] / lengths.max()
    if np.abs(np.cross(vectors, axis)).max() > 0.1 * lengths.max():
        raise CalculationError("its magnetic moments are not collinear, and the DFT engines are")
    return vectors @ axis
