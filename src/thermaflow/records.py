"""The plain values that pass between layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from ase import Atoms


@dataclass(frozen=True)
class Evaluation:
    """What an engine found for one arrangement of atoms."""

    atoms: Atoms
    energy: float  # eV
    forces: np.ndarray  # (atoms, 3), eV/Å
    stress: np.ndarray  # (3, 3), eV/Å³, positive under tension as in ASE


Evaluate = Callable[[Sequence["Atoms"]], list[Evaluation]]
