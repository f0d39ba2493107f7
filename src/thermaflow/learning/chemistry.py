"""Predictors from a formula with any number of elements.

Sums and products of element properties forget which element is the anion and how much of it
there is, so Na2O and NaO2 look the same. These keep both.
"""

import math
from functools import cache

from ase.data import covalent_radii
from pymatgen.core import Element

from thermaflow.errors import InputError
from thermaflow.learning.formulas import atomic_fractions

ELEMENT_PROPERTIES = (
    "atomic_number",
    "mass",
    "valence",
    "group",
    "period",
    "vdw_radius",
    "covalent_radius",
    "electronegativity",
    "ionization_energy",
)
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
TRACE = 0.1  # of the atoms


@cache
def element_properties(symbol: str) -> dict[str, float]:
    """Masses in amu, radii in Å (Cordero's covalent ones), Pauling's scale, energies in eV."""
    element = Element(symbol)
    values = (
        element.Z,
        element.atomic_mass,
        element.group - 10 if element.group > 10 else element.group,
        element.group,
        element.row,
        element.van_der_waals_radius,
        covalent_radii[element.Z],
        element.X,
        element.ionization_energy,
    )
    properties = {}
    for name, value in zip(ELEMENT_PROPERTIES, values, strict=True):
        if value is None or math.isnan(value):
            raise InputError(f"{symbol} has no tabulated {name.replace('_', ' ')}")
        properties[name] = float(value)
    return properties | {"log_mass": math.log(properties["mass"])}


def composition_predictors(formula: str) -> dict[str, float]:
    """The anion is the most electronegative element; the cation is the average of the others.

    So that a dopant changes little, the next element joins an anion that is only a trace.
    """
    parts = [(element_properties(symbol), share) for symbol, share in atomic_fractions(formula)]
    parts.sort(key=lambda part: (part[0]["electronegativity"], part[0]["group"]))
    anions, cations, above = [], [], 0.0
    for each, share in reversed(parts):
        anions.append((each, taken := share * max(1 - above / TRACE, 0)))
        cations.append((each, share - taken))
        above += share
    anion_share = sum(share for _, share in anions)
    cations = cations if len(parts) > 1 else parts

    def mean(name: str, among: list[tuple[dict[str, float], float]] = parts) -> float:
        return sum(share * each[name] for each, share in among) / sum(share for _, share in among)

    def deviation(name: str) -> float:
        return math.sqrt(sum(share * (each[name] - mean(name)) ** 2 for each, share in parts))

    difference = mean("electronegativity", anions) - mean("electronegativity", cations)
    values = (
        *(mean(name, cations) for name in BY_ROLE),
        *(mean(name, anions) for name in BY_ROLE),
        *(mean(name) for name in AVERAGED),
        anion_share if len(parts) > 1 else 0.5,
        1 - math.exp(-(difference**2) / 4),  # Pauling's
        deviation("electronegativity"),
        deviation("covalent_radius"),
    )
    return dict(zip(COMPOSITION, values, strict=True))
