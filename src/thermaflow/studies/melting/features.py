"""The paper's 23 predictors (its Tables 2 and 3), and our own sets for melting."""

from thermaflow.errors import InputError
from thermaflow.learning.chemistry import COMPOSITION, ELEMENT_PROPERTIES, element_properties
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.learning.predictors import COMPUTED, Predictors

# x5 to x23: the paper's set (1). Its set (2) is FULL, with COMPUTED as x1 to x4.
ELEMENTAL = (
    "composition_product",
    *(f"{name}_{form}" for name in ELEMENT_PROPERTIES for form in ("sum", "product")),
)
FULL = COMPUTED + ELEMENTAL
# The same with the modulus of a cell that is only scaled, which gives the paper's stepwise path.
CLAMPED = (*COMPUTED[:3], "clamped_modulus", *ELEMENTAL)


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


PREDICTORS = Predictors(
    sets={
        "elemental": ELEMENTAL,
        "full": FULL,
        "clamped": CLAMPED,
        "melting": (
            "log_volume",
            "nearest_neighbor_distance",
            "cohesive_energy",
            "log_bulk_modulus",
            "root_elastic_energy",
            "formation_energy",
            *COMPOSITION,
        ),
        # The classical rules of Guinea and of Lindemann.
        "melting_rules": ("cohesive_energy", "elastic_energy"),
    },
    from_formula=dict.fromkeys(ELEMENTAL, elemental_predictors),
)
