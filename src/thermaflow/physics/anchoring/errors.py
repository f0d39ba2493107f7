"""How far a potential is from DFT."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thermaflow.records import Evaluation
from thermaflow.units import EV_PER_A3_TO_GPA


class Errors(NamedTuple):
    """Root mean squares over cells."""

    force: float  # as a fraction of each cell's DFT forces
    pressure: float  # GPa


def errors(found: Sequence[Evaluation], dft: Sequence[Evaluation]) -> Errors:
    misses = [
        (
            np.linalg.norm(ours.forces - theirs.forces) / np.linalg.norm(theirs.forces),
            np.trace(ours.stress - theirs.stress) / 3 * EV_PER_A3_TO_GPA,
        )
        for ours, theirs in zip(found, dft, strict=True)
    ]
    return Errors(*np.sqrt(np.mean(np.square(misses), axis=0)).tolist())
