"""Displacements and forces, the input of a fit."""

from dataclasses import dataclass

import numpy as np

from thermaflow.physics.phonons.force_constants import Cell


@dataclass(frozen=True)
class ForceSet:
    """The forces on displaced copies of one supercell."""

    cell: Cell
    supercell: Cell  # the ideal positions
    displacements: np.ndarray  # (configurations, supercell atoms, 3), Å
    forces: np.ndarray  # (configurations, supercell atoms, 3), eV/Å
    temperature: float | None = None  # K, at which the displacements were drawn

    @property
    def is_systematic(self) -> bool:
        """Whether one or two atoms move at a time, as in phono3py's default displacements."""
        return bool((self.moved.sum(axis=1) <= 2).all())

    @property
    def moved(self) -> np.ndarray:
        """Which atoms are displaced by more than a file's rounding, (configurations, atoms)."""
        return np.abs(self.displacements).max(axis=2) > 1e-7
