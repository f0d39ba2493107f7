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
