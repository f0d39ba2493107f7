"""Masses that a file of forces or constants states, in place of the standard atomic weights."""

from collections.abc import Mapping

import numpy as np
import periodictable

from thermaflow.physics.phonons.masses import Isotopes, masses_and_variances

SAME_ISOTOPE = 1e-3  # relative


def with_stated_masses(
    numbers: np.ndarray, isotopes: bool | Isotopes, stated: Mapping[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Mean masses in amu and mass variances, (atoms,) each. What `isotopes` gives comes first."""
    masses, variances = masses_and_variances(numbers, isotopes)
    for symbol, mass in stated.items():
        given = isotopes.get(symbol) if isinstance(isotopes, Mapping) else None
        chosen = numbers == periodictable.elements.symbol(symbol).number
        if not isinstance(given, Mapping):
            masses[chosen] = mass
        if given is None and is_one_isotope(symbol, mass):
            variances[chosen] = 0
    return masses, variances


def is_one_isotope(symbol: str, mass: float) -> bool:
    """Whether the mass is that of a pure isotope, which does not scatter."""
    element = periodictable.elements.symbol(symbol)
    return any(abs(mass / isotope.mass - 1) < SAME_ISOTOPE for isotope in element)
