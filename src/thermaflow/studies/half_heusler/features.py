"""The 14 features of Tranås et al. None depends on which element has which site."""

import math
import statistics
from functools import cache

from ase.data import atomic_masses, atomic_numbers, covalent_radii

from thermaflow.errors import InputError
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.learning.predictors import Predictors
from thermaflow.studies.half_heusler.allen import ALLEN

QUANTITIES = ("mass", "allen", "radius")
TABULATED = tuple(f"{each}_{form}" for each in QUANTITIES for form in ("ratio", "mean", "sigma"))
TIER_0 = (*TABULATED, "half_heusler_volume", "density")
# The paper takes Voigt's moduli. A cubic crystal has only one bulk modulus.
TIER_1 = (*TIER_0, "kappa_slack", "debye_temperature_voigt", "bulk_modulus_hill")


@cache
def element_values(symbol: str) -> tuple[float, float, float]:
    """Mass in amu, Allen's electronegativity, and Cordero's covalent radius in Å."""
    if symbol not in ALLEN:
        raise InputError(f"Allen's scale has no electronegativity for {symbol}")
    number = atomic_numbers[symbol]
    return float(atomic_masses[number]), ALLEN[symbol], float(covalent_radii[number])


def tabulated_features(formula: str) -> dict[str, float]:
    """Of each quantity: the least over the greatest, the mean, and ⅓ √Σ(x − mean)²."""
    parts = atomic_fractions(formula)
    if [round(3 * share, 6) for _, share in parts] != [1, 1, 1]:
        raise InputError(f"{formula} is not a half-Heusler, which has three elements as 1:1:1")
    features = []
    for values in zip(*(element_values(symbol) for symbol, _ in parts), strict=True):
        mean = statistics.fmean(values)
        features += [min(values) / max(values), mean, math.dist(values, [mean] * 3) / 3]
    return dict(zip(TABULATED, features, strict=True))


PREDICTORS = Predictors(
    sets={"tier0": TIER_0, "tier1": TIER_1},
    from_formula=dict.fromkeys(TABULATED, tabulated_features),
    derived={"half_heusler_volume": (lambda volume: 3 * volume, ("volume_per_atom",))},  # a cell's
)
