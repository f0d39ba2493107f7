"""Atomic masses and their spread over isotopes, from the `periodictable` package."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import periodictable

from thermaflow.errors import InputError

# By element symbol: a mass variance Σ f (1 − m/m̄)², or the fraction f of each mass number.
Isotopes = Mapping[str, float | Mapping[int, float]]


def standard_masses(numbers: np.ndarray) -> np.ndarray:
    """Standard atomic weights in amu, (atoms,)."""
    return np.array([periodictable.elements[int(number)].mass for number in numbers])


def masses_and_variances(
    numbers: np.ndarray, isotopes: bool | Isotopes
) -> tuple[np.ndarray, np.ndarray]:
    """Mean masses in amu and mass variances, (atoms,) each. Unlisted elements are natural."""
    if isotopes is False:
        return standard_masses(numbers), np.zeros(len(numbers))
    given: Isotopes = {} if isotopes is True else isotopes
    elements = [periodictable.elements[int(number)] for number in numbers]
    masses, variances = np.array([_mixture(e, given.get(e.symbol)) for e in elements]).T
    return masses, variances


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
