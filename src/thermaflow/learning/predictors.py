"""The predictors and sets that have a name: the general ones, and those that studies add."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name

from thermaflow.errors import InputError
from thermaflow.extensions import PREDICTORS
from thermaflow.learning.chemistry import COMPOSITION, composition_predictors
from thermaflow.learning.elements import ELEMENTS, element_predictors, elemental_cohesive_energies
from thermaflow.learning.formulas import atomic_fractions
from thermaflow.units import EV_PER_A3_TO_GPA

COMPUTED = ("volume_per_atom", "nearest_neighbor_distance", "cohesive_energy", "bulk_modulus")
# Columns of the property `estimates`, with what each is.
VIBRATIONS = {
    "probe_log_kappa_300nm": "Conductivity at 300 K of the springs, with free paths up to 300 nm",
    "probe_log_kappa_coherent": "Its coherent part",
    "probe_log_kappa_anisotropy": "Its greatest over its least, by direction",
    "probe_log_carrier_speed": "Mean speed of the phonons that carry the heat, in 9.82 km/s",
    "probe_log_anharmonicity": "Even over odd forces at 300 K",
    "probe_gruneisen": "Mean Grüneisen parameter",
    "probe_log_lindemann_ratio": "Root mean square displacement at 300 K, over the mean spacing",
    "probe_log_rattling": "The greatest mean square displacement of an atom, over the mean",
    "probe_log_imaginary_share": "The share of imaginary modes, plus 0.002",
    "probe_log_median_frequency": "In THz",
    "probe_log_highest_frequency": "In THz",
    "probe_log_bulk_modulus": "Hill average, in GPa",
    "probe_log_shear_modulus": "Hill average, in GPa",
    "probe_log_volume": "Å³ per atom",
    "probe_log_atoms": "In the primitive cell",
    "probe_log_coordination": "Effective number of nearest neighbours, plus 0.5",
    "probe_log_mass_ratio": "The heaviest atom over the lightest",
    "probe_cohesive_energy": "eV per atom",
    "probe_formation_energy": "eV per atom",
}
LEARNED = tuple(f"learned_{number}" for number in range(1, 17))


@dataclass(frozen=True)
class Predictors:
    # A name that stands for several predictors.
    sets: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # A predictor, and a function that gives it, among others, from a formula.
    from_formula: dict[str, Callable[[str], dict[str, float]]] = field(default_factory=dict)
    # A predictor, its function, and the columns that are the function's arguments.
    derived: dict[str, tuple[Callable[..., float], tuple[str, ...]]] = field(default_factory=dict)


def formation_energy(formula: str, cohesive_energy: float) -> float:
    """In eV per atom, from the PBE cohesive energies of the elements; negative when bound."""
    known = elemental_cohesive_energies()
    parts = atomic_fractions(formula)
    if lacking := [symbol for symbol, _ in parts if symbol not in known]:
        raise InputError(f"{lacking[0]} has no tabulated cohesive energy")
    return sum(share * known[symbol] for symbol, share in parts) - cohesive_energy


def elastic_energy(bulk_modulus: float, volume_per_atom: float) -> float:
    """B·V in eV per atom. Lindemann's rule makes T_m proportional to it."""
    return bulk_modulus * volume_per_atom / EV_PER_A3_TO_GPA


_ELASTIC = ("bulk_modulus", "volume_per_atom")
GENERAL = Predictors(
    sets={
        "computed": COMPUTED,
        "composition": COMPOSITION,
        "elements": ELEMENTS,
        "vibrations": tuple(VIBRATIONS),
        "learned": LEARNED,
    },
    from_formula=dict.fromkeys(COMPOSITION, composition_predictors)
    | dict.fromkeys(ELEMENTS, element_predictors),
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
