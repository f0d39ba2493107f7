"""Predictors that follow from the four computed ones."""

import json
import math
from collections.abc import Callable
from functools import cache
from importlib.resources import files

from thermaflow.errors import InputError
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.units import EV_PER_A3_TO_GPA


@cache
def _elemental_cohesive_energies() -> dict[str, float]:
    text = files("thermaflow").joinpath("data/elemental_references.json").read_text("utf-8")
    return {name: each["cohesive_energy"] for name, each in json.loads(text)["elements"].items()}


def formation_energy(formula: str, cohesive_energy: float) -> float:
    """In eV per atom, from the PBE cohesive energies of the elements; negative when bound."""
    known = _elemental_cohesive_energies()
    parts = atomic_fractions(formula)
    if lacking := [symbol for symbol, _ in parts if symbol not in known]:
        raise InputError(f"{lacking[0]} has no tabulated cohesive energy")
    return sum(share * known[symbol] for symbol, share in parts) - cohesive_energy


def elastic_energy(bulk_modulus: float, volume_per_atom: float) -> float:
    """B·V in eV per atom. Lindemann's rule (the paper's Eq. 1) makes T_m proportional to it,
    for a fixed Poisson ratio."""
    return bulk_modulus * volume_per_atom / EV_PER_A3_TO_GPA


_ELASTIC = ("bulk_modulus", "volume_per_atom")
# Each function, and the columns that are its arguments.
DERIVED: dict[str, tuple[Callable[..., float], tuple[str, ...]]] = {
    "formation_energy": (formation_energy, ("formula", "cohesive_energy")),
    "elastic_energy": (elastic_energy, _ELASTIC),
    "root_elastic_energy": (lambda b, v: math.sqrt(elastic_energy(b, v)), _ELASTIC),
    "log_volume": (math.log, ("volume_per_atom",)),
    "half_heusler_volume": (lambda volume: 3 * volume, ("volume_per_atom",)),  # of its cell
    "log_bulk_modulus": (math.log1p, ("bulk_modulus",)),
}
