"""Masses: ASE's standard atomic weights, and the isotopes of the `periodictable` package."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Annotated, Any

import numpy as np
import periodictable
from ase.data import atomic_masses, atomic_masses_legacy, atomic_numbers
from pydantic import BeforeValidator

from thermaflow.errors import InputError
from thermaflow.physics.phonons.force_constants import Cell

# By element symbol: a mass variance Σ f (1 − m/m̄)², or the fraction f of each mass number.
Isotopes = Mapping[str, float | Mapping[int, float]]

WEIGHT_REVISIONS = 5e-4  # relative; zinc has been 65.38, 65.39 and 65.409
ISOTOPE_ROUNDING = 0.004  # amu
HYDROGEN_ISOTOPES = {"D": periodictable.D.mass, "T": periodictable.T.mass}


def isotope_masses(number: int) -> dict[int, float]:
    """The mass in amu of each known isotope of an element, by mass number."""
    return {each.isotope: each.mass for each in periodictable.elements[int(number)]}


def names_isotope(number: int, mass: float) -> bool:
    return any(abs(each - mass) < ISOTOPE_ROUNDING for each in isotope_masses(number).values())


def is_natural(numbers: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Whether each mass is its element's standard weight, in one edition of the tables."""
    editions = [atomic_masses[numbers], atomic_masses_legacy[numbers]]
    return (np.abs(masses / np.array(editions) - 1) <= WEIGHT_REVISIONS).any(axis=0)


def unless_natural(numbers: np.ndarray, masses: np.ndarray | None) -> np.ndarray | None:
    """None if all are natural, so that writing them out does not make another material."""
    if masses is None:
        return None
    if not (np.isfinite(masses) & (masses > 0)).all():
        raise InputError("a mass is not a positive number")
    natural = is_natural(numbers, masses)
    return None if natural.all() else np.where(natural, atomic_masses[numbers], masses)


def with_masses(cell: Cell, masses: np.ndarray, variances: np.ndarray | None = None) -> Cell:
    """The cell with what a file states for each atom. What goes without saying is left out."""
    masses_given = unless_natural(cell.numbers, masses)
    cell = replace(cell, masses=masses_given, variances=None, occupancies=None)
    if variances is None or np.allclose(variances, masses_and_variances(cell)[1], atol=1e-12):
        return cell
    if not all(map(_is_fraction, variances)):
        raise InputError("a mass variance is not from 0 to 1")
    return replace(cell, variances=variances)


def masses_and_variances(
    cell: Cell, isotopes: bool | Isotopes = True
) -> tuple[np.ndarray, np.ndarray]:
    """Mean masses in amu and mass variances, (atoms,) each.

    What `isotopes` leaves unsaid is the cell's own, or else natural.
    """
    given: Isotopes = {} if isinstance(isotopes, bool) else isotopes
    elements = [periodictable.elements[int(number)] for number in cell.numbers]
    masses, variances = np.array([_mixture(e, given.get(e.symbol)) for e in elements]).T
    if (own := cell.masses) is not None:
        for atom in np.flatnonzero(~is_natural(cell.numbers, own)):
            entry = given.get(elements[atom].symbol)
            if not isinstance(entry, Mapping):
                masses[atom] = own[atom]
            if entry is None:
                variances[atom] = _least_variance(elements[atom], own[atom])
    for atom, shares, own_masses, own_variances in _shared_sites(cell, given):
        masses[atom] = shares @ own_masses
        variances[atom] = shares @ (own_variances * own_masses**2) / masses[atom] ** 2
    if cell.variances is not None:
        variances = np.where([e.symbol in given for e in elements], variances, cell.variances)
    return masses, variances * (isotopes is not False)


def alloy_variances(cell: Cell, isotopes: bool | Isotopes = True) -> np.ndarray:
    """What the elements that share a site add to its isotopes' mass variance, (atoms,)."""
    variances = np.zeros(len(cell.numbers))
    for atom, shares, masses, _ in _shared_sites(cell, isotopes):
        variances[atom] = mean_and_variance(masses, shares)[1]
    return variances


def element_mass(number: int, isotopes: bool | Isotopes = True) -> tuple[float, float]:
    """The mean mass and the mass variance."""
    element = periodictable.elements[int(number)]
    return _mixture(element, None if isinstance(isotopes, bool) else isotopes.get(element.symbol))


def _shared_sites(cell: Cell, isotopes: bool | Isotopes) -> Iterator[tuple]:
    """Each with its elements' shares of its atoms, masses and variances."""
    for atom, fractions in enumerate(() if cell.occupancies is None else cell.occupancies[:, 1:]):
        if len(present := np.flatnonzero(fractions)) > 1:
            masses, variances = np.array([element_mass(int(z) + 1, isotopes) for z in present]).T
            yield atom, fractions[present] / fractions.sum(), masses, variances


def _least_variance(element: Any, mass: float) -> float:
    """Of the mix of the two natural isotopes on either side of a mean mass; 0 for a pure one."""
    natural = [each.mass for each in element if each.abundance]
    lighter, heavier = [m for m in natural if m <= mass], [m for m in natural if m >= mass]
    if mass == round(mass) or names_isotope(element.number, mass) or not (lighter and heavier):
        return 0.0
    return (mass - max(lighter)) * (min(heavier) - mass) / mass**2


def _known_isotopes(isotopes: Any) -> Any:
    if not isinstance(isotopes, bool | Mapping):
        raise ValueError("give true, false or a table by element")
    for symbol, entry in isotopes.items() if isinstance(isotopes, Mapping) else ():
        if not atomic_numbers.get(symbol):
            raise ValueError(f"{symbol!r} is not an element")
        if isinstance(entry, Mapping):
            if unknown := set(map(str, entry)) - set(
                map(str, isotope_masses(atomic_numbers[symbol]))
            ):
                raise ValueError(f"{symbol} has no isotope of mass number {min(unknown)}")
            if not all(map(_is_fraction, entry.values())) or abs(sum(entry.values()) - 1) > 2e-3:
                raise ValueError(f"the fractions of {symbol} must sum to 1")
        elif not _is_fraction(entry):
            raise ValueError(f"the mass variance of {symbol} must be from 0 to 1")
    return isotopes


IsotopeSetting = Annotated[bool | Isotopes, BeforeValidator(_known_isotopes)]


def _is_fraction(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1


def _mixture(element: Any, given: float | Mapping[int, float] | None) -> tuple[float, float]:
    weight = atomic_masses[element.number]
    if given is not None and not isinstance(given, Mapping):
        return weight, given
    shares = given or {isotope.isotope: isotope.abundance for isotope in element}
    fractions = np.array(list(shares.values()), dtype=float)
    if not fractions.any():  # no stable isotope
        return weight, 0.0
    masses = np.array([element[int(number)].mass for number in shares])
    mean, variance = mean_and_variance(masses, fractions)
    return mean if given else weight, variance


def mean_and_variance(masses: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Of a mixture of isotopes. The variance is Σ f (1 − m/m̄)²."""
    mean = np.average(masses, weights=shares)
    return mean, np.average((1 - masses / mean) ** 2, weights=shares)
