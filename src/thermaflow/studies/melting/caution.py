"""The warning for a result near or above the melting point."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ase import Atoms

from thermaflow.errors import CalculationError, InputError
from thermaflow.units import kelvins

# Lindemann's rule: the atoms' root mean square displacement at melting, as a fraction of a bond.
# Twenty non-metals lie between 0.12 and 0.18, which is a third either way in temperature.
LINDEMANN_RATIO, OF_METALS = 0.15, 0.115
NEAR = 0.8  # of the melting point
WORTH_ASKING = 0.3  # of Lindemann's melting point; below it, the model's cost is spared


def near_melting(
    states: Sequence[Mapping[str, Any]], crystal: Atoms | None = None
) -> Iterator[str]:
    """Lindemann's rule stands in where the model has no crystal, or doubts its prediction."""
    # The hottest state is the one least swayed by zero-point motion.
    hottest = max(states, key=lambda state: state["temperature"])
    ratio = OF_METALS if hottest["is_metal"] else LINDEMANN_RATIO
    melting = hottest["temperature"] * (ratio / hottest["lindemann_ratio"]) ** 2
    source = "Lindemann's rule puts"
    if crystal and hottest["temperature"] > WORTH_ASKING * melting:
        from thermaflow.studies.estimates import estimates_of

        with suppress(CalculationError, InputError):  # the engine may know other elements
            found = estimates_of(crystal)
            if not found["estimated_melting_temperature_doubt"]:
                melting, source = found["estimated_melting_temperature"], "a model predicts"
    if near := [each["temperature"] for each in states if each["temperature"] > NEAR * melting]:
        yield (
            f"At {kelvins(near)} it may be near or above its melting point, which {source} "
            f"at roughly {round(melting, -1):.0f} K."
        )
