"""How forces are sampled and fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thermaflow.errors import InputError
from thermaflow.physics.tdep.supercell import MAX_ATOMS

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # As in DFT databases: the constants of the lattice at rest.
    "three_phonon": {"displacement": 0.02, "self_consistent": False, "error_target": 0.08},
    # Tranås, Løvvik, Tomic and Berland, Comput. Mater. Sci. 202, 110938.
    "paper": {
        "supercell": (3, 3, 3),
        "cutoffs": (7.0, 6.1),
        "configurations": 50,
        "mirror_pairs": False,
        "self_consistent": False,
        "error_target": None,
    },
}


@dataclass(frozen=True)
class SamplingSettings:
    """Everything that decides the force constants, apart from the crystal and the engine."""

    temperature: float = 300.0  # K
    # A number of atoms not to exceed, three multiples of the primitive cell, or a 3×3 matrix.
    supercell: int | Sequence[int] | Sequence[Sequence[int]] = 200
    cutoffs: tuple[float, float] | None = None  # Å, pairs and triplets; None is by geometry
    configurations: int = 20  # the fewest that are fitted
    max_configurations: int = 1000  # the most that are computed
    # The 95% half-width that the configurations may leave in κ, as a fraction of it.
    error_target: float | None = 0.04
    mirror_pairs: bool = True  # follow each displacement u with −u
    self_consistent: bool = True  # draw from the fitted constants, not from the Debye model
    # Å, root mean square along an axis: a fixed size, in place of the temperature's.
    displacement: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        shape = np.shape(self.supercell)
        checks = {
            "temperature": (0 < self.temperature <= 10_000, "above 0 and at most 10000 K"),
            "supercell": (
                np.min(self.supercell) >= 1
                if shape in [(), (3,)]
                else shape == (3, 3) and np.linalg.det(np.array(self.supercell)) > 0.5,
                "a number of atoms, three positive multiples or a right-handed 3×3 matrix",
            ),
            "cutoffs": (
                self.cutoffs is None or (len(self.cutoffs) == 2 and min(self.cutoffs) > 0),
                "two positive lengths",
            ),
            "configurations": (self.configurations >= 4, "at least 4"),
            "max_configurations": (
                self.configurations <= self.max_configurations <= 10_000,
                f"from configurations ({self.configurations}) to 10000",
            ),
            "error_target": (
                self.error_target is None or 0 < self.error_target < 1,
                "a fraction between 0 and 1",
            ),
            "displacement": (
                self.displacement is None
                or (0.001 <= self.displacement <= 0.5 and not self.self_consistent),
                "from 0.001 to 0.5 Å, and only with self_consistent: false",
            ),
            "seed": (self.seed >= 0, "zero or more"),
        }
        for name, (valid, expected) in checks.items():
            if not valid:
                raise InputError(f"{name} must be {expected}, not {getattr(self, name)!r}")
        given = np.array(self.supercell, dtype=float)
        if (np.linalg.det(given) if given.ndim == 2 else given.prod()) > MAX_ATOMS + 0.5:
            raise InputError(f"supercell {self.supercell} has over {MAX_ATOMS} atoms, the limit")
