"""Sentences that say when a result at temperature should not be believed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from thermaflow.extensions import CAUTIONS

# Of the forces, left unexplained by the pairs. Knoop et al., Phys. Rev. Materials 4, 083809, find
# 0.15 in silicon and 0.3 to 0.4 in alkali halides, and that phonons fail well above that.
STRONGLY_ANHARMONIC = 0.6
OVERDAMPED = 0.1  # of the modes, whose lifetime is under 1/ω


def at_temperatures(states: Sequence[Mapping[str, Any]], is_stable_at_rest: bool) -> list[str]:
    """A state is as `SampledConstants.state` gives it, with `is_metal` and maybe `overdamped`."""
    cautions = []
    if not is_stable_at_rest:
        cautions.append(
            "At rest it has imaginary modes, and only its vibrations hold it up: it probably "
            "changes phase on cooling, and the result is least sure near that change."
        )
    if lifted := [state["temperature"] for state in states if state.get("stiffening")]:
        cautions.append(
            f"At {kelvins(lifted)} some waves that do not fit in the supercell were imaginary, and "
            "have been stiffened. It may be near a change of phase; a larger supercell can tell."
        )
    if failing := [
        state["temperature"]
        for state in states
        if state["anharmonicity"] > STRONGLY_ANHARMONIC or state.get("overdamped", 0) > OVERDAMPED
    ]:
        cautions.append(f"At {kelvins(failing)} it is too anharmonic for phonons to describe well.")
    return cautions + [each for path in CAUTIONS for each in resolve_name(path)(states)]


def kelvins(temperatures: list[float]) -> str:
    *others, last = (f"{each:g}" for each in temperatures)
    return f"{', '.join(others)} and {last} K" if others else f"{last} K"


METAL = (
    "By its electron count it is probably a metal. This is only the lattice's part: the electrons "
    "carry more heat, and also scatter phonons."
)


def is_probably_metal(species: Sequence[str]) -> bool:
    """Whether the anions leave electrons over, beyond what closed d shells hold."""
    from pymatgen.core import Element

    atoms = {Element(symbol): count for symbol, count in Counter(species).items()}
    if len(atoms) == 1:
        return all(each.is_metal or each.symbol in ("As", "Sb") for each in atoms)
    anions = {e: n for e, n in atoms.items() if e.symbol in ("H", "B") or 14 <= e.group <= 17}
    cations = {e: n for e, n in atoms.items() if e not in anions and not e.is_noble_gas}
    if not (anions and cations):
        return bool(cations)
    wanted = sum(n * (1 if e.symbol == "H" else 18 - e.group) for e, n in anions.items())
    excess = (
        sum(n * (e.group if e.group <= 11 else e.group - 10) for e, n in cations.items()) - wanted
    )
    if not any(3 < e.group <= 11 for e in cations):  # heavy ones may keep their s pair
        return excess - 2 * sum(n for e, n in cations.items() if e.group == 13 and e.row > 4) > 0
    if any(e.group >= 16 and e.symbol != "Te" for e in anions):
        return False  # what such an ionic crystal's d electrons do, counting cannot say
    late = sum(n for e, n in cations.items() if 8 <= e.group <= 11)
    return excess not in (0, 6 * late, 10 * late)
