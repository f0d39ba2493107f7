"""Sentences that say when a result at temperature should not be believed."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from ase import Atoms

from thermaflow.extensions import CAUTIONS
from thermaflow.units import kelvins

# Of the forces, left unexplained by the pairs. Knoop et al., Phys. Rev. Materials 4, 083809, find
# 0.15 in silicon and 0.3 to 0.4 in alkali halides, and that phonons fail well above that.
STRONGLY_ANHARMONIC = 0.6
OVERDAMPED = 0.1  # of the modes, whose lifetime is under 1/ω


def at_temperatures(
    states: Sequence[Mapping[str, Any]], is_stable_at_rest: bool, crystal: Atoms | None = None
) -> list[str]:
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
    return cautions + [each for path in CAUTIONS for each in resolve_name(path)(states, crystal)]


METAL = (
    "By its electron count it is probably a metal. This is only the lattice's part: the electrons "
    "carry more heat, and also scatter phonons."
)
