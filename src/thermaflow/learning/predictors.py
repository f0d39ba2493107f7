"""The predictors and sets that have a name: the general ones, and those that studies add."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pkgutil import resolve_name

from thermaflow.errors import InputError
from thermaflow.extensions import PREDICTORS
from thermaflow.learning.chemistry import COMPOSITION, composition_predictors
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.units import EV_PER_A3_TO_GPA

COMPUTED = ("volume_per_atom", "nearest_neighbor_distance", "cohesive_energy", "bulk_modulus")


@dataclass(frozen=True)
class Predictors:
    # A name that stands for several predictors.
    sets: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # A predictor, and a function that gives it, among others, from a formula.
    from_formula: dict[str, Callable[[str], dict[str, float]]] = field(default_factory=dict)
    # A predictor, its function, and the columns that are the function's arguments.
    derived: dict[str, tuple[Callable[..., float], tuple[str, ...]]] = field(default_factory=dict)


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
    """B·V in eV per atom. Lindemann's rule makes T_m proportional to it."""
    return bulk_modulus * volume_per_atom / EV_PER_A3_TO_GPA


_ELASTIC = ("bulk_modulus", "volume_per_atom")
GENERAL = Predictors(
    sets={"computed": COMPUTED, "composition": COMPOSITION},
    from_formula=dict.fromkeys(COMPOSITION, composition_predictors),
    derived={
        "formation_energy": (formation_energy, ("formula", "cohesive_energy")),
        "elastic_energy": (elastic_energy, _ELASTIC),
        "root_elastic_energy": (lambda b, v: math.sqrt(elastic_energy(b, v)), _ELASTIC),
        "log_volume": (math.log, ("volume_per_atom",)),
        "log_bulk_modulus": (math.log1p, ("bulk_modulus",)),
    },
)


def named_predictors() -> Predictors:
    return _merged(*PREDICTORS)


@cache
def _merged(*paths: str) -> Predictors:
    merged = Predictors()
    for predictors in (GENERAL, *map(resolve_name, paths)):
        merged.sets.update(predictors.sets)
        merged.from_formula.update(predictors.from_formula)
        merged.derived.update(predictors.derived)
    return merged
