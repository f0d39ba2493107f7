"""The 23 predictors of Seko, Maekawa, Tsuda and Tanaka (2014), Tables 2 and 3."""

import math
from functools import cache

from ase.data import covalent_radii
from pymatgen.core import Element

from thermaflow.errors import InputError
from thermaflow.learning.formulas import atomic_fractions

# x1 to x4, under their names in the results.
COMPUTED = ("volume_per_atom", "nearest_neighbor_distance", "cohesive_energy", "bulk_modulus")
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
# x5 to x23: the paper's set (1). Its set (2) is FULL.
ELEMENTAL = (
    "composition_product",
    *(f"{name}_{form}" for name in ELEMENT_PROPERTIES for form in ("sum", "product")),
)
FULL = COMPUTED + ELEMENTAL
# The same with the modulus of a cell that is only scaled, which gives the paper's stepwise path.
CLAMPED = (*COMPUTED[:3], "clamped_modulus", *ELEMENTAL)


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
    return properties


def elemental_predictors(formula: str) -> dict[str, float]:
    """x5 to x23 of an element or a binary compound. An element counts as A with B = A."""
    parts = atomic_fractions(formula)
    if len(parts) > 2:
        raise InputError(
            f"{formula} has {len(parts)} elements; the paper's predictors are defined "
            "for elements and binary compounds only"
        )
    (first, share), (second, _) = parts[0], parts[-1]
    a, b = element_properties(first), element_properties(second)
    predictors = {"composition_product": share * (1 - share)}
    for name in ELEMENT_PROPERTIES:
        predictors[f"{name}_sum"] = a[name] + b[name]
        predictors[f"{name}_product"] = a[name] * b[name]
    return predictors
