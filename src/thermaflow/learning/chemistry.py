"""Predictors from a formula with any number of elements.

The paper's sums and products forget which element is the anion and how much of it there is,
so Na2O and NaO2 look the same. These keep both.
"""

import math
from functools import cache

from thermaflow.learning.formulas import atomic_fractions
from thermaflow.learning.predictors import element_properties

BY_ROLE = ("valence", "period", "covalent_radius", "electronegativity", "ionization_energy")
AVERAGED = ("valence", "period", "covalent_radius", "electronegativity", "log_mass")
COMPOSITION = (
    *(f"{role}_{name}" for role in ("cation", "anion") for name in BY_ROLE),
    *(f"mean_{name}" for name in AVERAGED),
    "anion_fraction",
    "ionicity",
    "electronegativity_spread",
    "radius_spread",
)


@cache
def _properties(symbol: str) -> dict[str, float]:
    properties = element_properties(symbol)
    return properties | {"log_mass": math.log(properties["mass"])}


def composition_predictors(formula: str) -> dict[str, float]:
    """The anion is the most electronegative element; the cation is the average of the others."""
    parts = [(_properties(symbol), share) for symbol, share in atomic_fractions(formula)]
    parts.sort(key=lambda part: (part[0]["electronegativity"], part[0]["group"]))
    cations, (anion, anion_share) = parts[:-1] or parts, parts[-1]

    def mean(name: str, among: list[tuple[dict[str, float], float]] = parts) -> float:
        return sum(share * each[name] for each, share in among) / sum(share for _, share in among)

    def deviation(name: str) -> float:
        return math.sqrt(sum(share * (each[name] - mean(name)) ** 2 for each, share in parts))

    difference = anion["electronegativity"] - mean("electronegativity", cations)
    values = (
        *(mean(name, cations) for name in BY_ROLE),
        *(anion[name] for name in BY_ROLE),
        *(mean(name) for name in AVERAGED),
        anion_share if len(parts) > 1 else 0.5,
        1 - math.exp(-(difference**2) / 4),  # Pauling's
        deviation("electronegativity"),
        deviation("covalent_radius"),
    )
    return dict(zip(COMPOSITION, values, strict=True))
