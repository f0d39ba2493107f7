"""What the DFT engines share: functional, cutoff and k-points."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from ase import Atoms
from pydantic import Field, PositiveInt

from thermaflow.engines.base import Engine

Mesh = tuple[PositiveInt, PositiveInt, PositiveInt]


@dataclass(frozen=True)
class DftEngine(Engine):
    functional: Literal["PBE", "PBEsol"] = "PBE"
    cutoff: Annotated[float, Field(ge=100, le=3000)] = 600.0  # eV
    # k-points times atoms, so that a supercell is sampled as finely as its primitive cell.
    kpoint_density: Annotated[float, Field(ge=1, le=1e6)] = 2000.0
    kpoints: Mesh | None = None  # one mesh for every crystal cell, in place of the density

    fidelity: ClassVar[str] = "dft"

    def mesh(self, cell: Atoms, density: float | None = None) -> Mesh:
        """Divisions in proportion to the reciprocal vectors."""
        if self.kpoints is not None:
            return self.kpoints
        lengths = cell.cell.reciprocal().lengths()
        scale = ((density or self.kpoint_density) / len(cell) / lengths.prod()) ** (1 / 3)
        a, b, c = (max(1, int(each)) for each in np.floor(scale * lengths + 0.5 + 1e-6))
        return a, b, c

    def pinned_to(self, cell: Atoms) -> Self:
        return dataclasses.replace(self, kpoints=self.mesh(cell))

    @property
    def label(self) -> str:
        return f"{self.name} {self.functional}"
