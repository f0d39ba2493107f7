"""Predictors from a formula: what its elements are like as solids, and how they differ."""

import math
import warnings
from functools import cache

import numpy as np
from ase.data import covalent_radii
from pymatgen.core import Element

from thermaflow.learning.formulas import atomic_fractions
from thermaflow.material import elemental_references

TRAITS = (
    "melting_point",
    "boiling_point",
    "cohesive_energy",
    "electronegativity",
    "radius",
    "log_mass",
    "group",
    "mendeleev_number",
    "open_d_shell",
)
# `anion` is the most electronegative element, and `cation` the least.
FORMS = ("mean", "spread", "anion", "cation", "others")
ELEMENTS = (
    *(f"element_{form}_{trait}" for form in FORMS for trait in TRAITS),
    "element_anion_fraction",
    "element_entropy",
    "element_beyond_binary",
    "element_metal_fraction",
    "element_hydrogen_fraction",
    "element_cation_charge",
)
NOBLE_ELECTRONEGATIVITY = 3.0  # Pauling's scale has none for He, Ne and Ar


@cache
def elemental_cohesive_energies() -> dict[str, float]:
    """PBE's, in eV per atom."""
    return {name: each["cohesive_energy"] for name, each in elemental_references().items()}


@cache
def _traits(symbol: str) -> np.ndarray:
    """A value that pymatgen's tables lack follows roughly from the others."""
    element = Element(symbol)
    with warnings.catch_warnings(action="ignore"):
        melting, boiling, pauling = element.melting_point, element.boiling_point, element.X
        mendeleev = element.mendeleev_no or 0
    melting = melting or 1000.0
    boiling = boiling or 2 * melting
    is_f_block = element.is_lanthanoid or element.is_actinoid
    return np.array(
        [
            melting,
            boiling,
            elemental_cohesive_energies().get(symbol, boiling / 800),
            NOBLE_ELECTRONEGATIVITY if math.isnan(pauling) else pauling,
            covalent_radii[element.Z],
            math.log(element.atomic_mass),
            3 if is_f_block else element.group,
            mendeleev,
            0 if is_f_block else max(0, 5 - abs(element.group - 7)),
        ],
        dtype=float,
    )


def element_predictors(formula: str) -> dict[str, float]:
    """`others` is the mean without the anion; the charge is what the anion would take of each."""
    pauling = TRAITS.index("electronegativity")
    parts = sorted(atomic_fractions(formula), key=lambda part: _traits(part[0])[pauling])
    traits = np.array([_traits(symbol) for symbol, _ in parts])
    shares = np.array([share for _, share in parts])
    mean = shares @ traits
    others = np.average(traits[:-1], 0, shares[:-1]) if len(parts) > 1 else mean
    wanted = 18 - group if (group := Element(parts[-1][0]).group) > 13 else parts[-1][0] == "H"
    values = (
        *np.concatenate(
            [mean, np.sqrt(shares @ (traits - mean) ** 2), traits[-1], traits[0], others]
        ),
        shares[-1] if len(parts) > 1 else 0.5,
        -shares @ np.log(shares),
        len(parts) > 2,
        sum(share for symbol, share in parts if Element(symbol).is_metal),
        dict(parts).get("H", 0),
        min(wanted * shares[-1] / (1 - shares[-1]), 8) if len(parts) > 1 else 0,
    )
    return dict(zip(ELEMENTS, map(float, values), strict=True))
