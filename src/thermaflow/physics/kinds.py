"""Which atoms symmetry may exchange."""

import numpy as np


def site_kinds(numbers: np.ndarray, *properties: np.ndarray | None) -> np.ndarray:
    """A whole number for each atom, shared by those of equal element, mass and moment."""
    given = [each for each in properties if each is not None]
    if not given:
        return numbers
    return np.unique(np.column_stack([numbers, *given]), axis=0, return_inverse=True)[1].ravel() + 1
