"""Atomic masses and their spread over isotopes, from the `periodictable` package."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import periodictable
from ase.data import atomic_masses, atomic_masses_legacy

from thermaflow.errors import InputError

# By element symbol: a mass variance Σ f (1 − m/m̄)², or the fraction f of each mass number.
Isotopes = Mapping[str, float | Mapping[int, float]]

WEIGHT_REVISIONS = 5e-4  # relative; zinc has been 65.38, 65.39 and 65.409
HYDROGEN_ISOTOPES = {"D": periodictable.D.mass, "T": periodictable.T.mass}


def standard_masses(numbers: np.ndarray) -> np.ndarray:
    """Standard atomic weights in amu, (atoms,)."""
    return np.array([periodictable.elements[int(number)].mass for number in numbers])


def isotope_masses(number: int) -> dict[int, float]:
    """The mass in amu of each known isotope of an element, by mass number."""
    return {each.isotope: each.mass for each in periodictable.elements[int(number)]}


def is_natural(numbers: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Whether each mass is its element's standard weight, in one edition of the tables."""
    editions = [atomic_masses[numbers], atomic_masses_legacy[numbers], standard_masses(numbers)]
    return np.abs(masses / np.array(editions) - 1).min(axis=0) <= WEIGHT_REVISIONS


def masses_and_variances(
    numbers: np.ndarray, isotopes: bool | Isotopes, own: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Mean masses in amu and mass variances, (atoms,) each.

    What `isotopes` leaves unsaid follows from the crystal's `own` masses, or else is natural.
    """
    given: Isotopes = {} if isinstance(isotopes, bool) else isotopes
    elements = [periodictable.elements[int(number)] for number in numbers]
    masses, variances = np.array([_mixture(e, given.get(e.symbol)) for e in elements]).T
    if own is not None:
        for atom in np.flatnonzero(~is_natural(numbers, own)):
            entry = given.get(elements[atom].symbol)
            if not isinstance(entry, Mapping):
                masses[atom] = own[atom]
            if entry is None:
                variances[atom] = _least_variance(elements[atom], own[atom])
    return masses, variances * (isotopes is not False)


def _least_variance(element: Any, mass: float) -> float:
    """Of the mix of the two natural isotopes on either side of a mean mass; 0 for a pure one."""
    natural = [each.mass for each in element if each.abundance]
    lighter, heavier = [m for m in natural if m <= mass], [m for m in natural if m >= mass]
    if mass == round(mass) or not (lighter and heavier):  # a whole number names one isotope
        return 0.0
    return (mass - max(lighter)) * (min(heavier) - mass) / mass**2


def check_isotopes(isotopes: object) -> None:
    """Raise `InputError` unless `isotopes` is a flag or a valid table."""
    if isinstance(isotopes, bool):
        return
    if not isinstance(isotopes, Mapping):
        raise InputError(f"isotopes must be true, false or a table by element, not {isotopes!r}")
    elements = {element.symbol: element for element in periodictable.elements}
    for symbol, entry in isotopes.items():
        if symbol not in elements:
            raise InputError(f"isotopes: {symbol!r} is not an element")
        if not isinstance(entry, Mapping):
            if not _is_fraction(entry):
                raise InputError(
                    f"isotopes: the mass variance of {symbol} must be from 0 to 1, not {entry!r}"
                )
            continue
        known = {str(number) for number in elements[symbol].isotopes}
        for number in entry:
            if str(number) not in known:
                raise InputError(f"isotopes: {symbol} has no isotope of mass number {number!r}")
        fractions = list(entry.values())
        if not all(map(_is_fraction, fractions)) or not math.isclose(
            sum(fractions), 1, abs_tol=2e-3
        ):
            raise InputError(f"isotopes: the fractions of {symbol} must sum to 1: {fractions}")


def _is_fraction(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1


def _mixture(element: Any, given: float | Mapping[int, float] | None) -> tuple[float, float]:
    if given is not None and not isinstance(given, Mapping):
        return element.mass, given
    shares = given or {isotope.isotope: isotope.abundance for isotope in element}
    fractions = np.array(list(shares.values()), dtype=float)
    if not fractions.any():  # no stable isotope
        return element.mass, 0.0
    masses = np.array([element[int(number)].mass for number in shares])
    mean = np.average(masses, weights=fractions)
    return mean if given else element.mass, np.average((1 - masses / mean) ** 2, weights=fractions)
