"""The warning for a result near or above the melting point."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from thermaflow.properties.cautions import kelvins

# Lindemann's rule: the atoms' root mean square displacement at melting, as a fraction of a bond.
# Twenty non-metals lie between 0.12 and 0.18, which is a third either way in temperature.
LINDEMANN_RATIO, OF_METALS = 0.15, 0.115
NEAR = 0.8  # of the melting point


def near_melting(states: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    # The hottest state is the one least swayed by zero-point motion.
    hottest = max(states, key=lambda state: state["temperature"])
    ratio = OF_METALS if hottest["is_metal"] else LINDEMANN_RATIO
    melting = hottest["temperature"] * (ratio / hottest["lindemann_ratio"]) ** 2
    if near := [each["temperature"] for each in states if each["temperature"] > NEAR * melting]:
        yield (
            f"At {kelvins(near)} it may be near or above its melting point, which Lindemann's "
            f"rule puts at roughly {round(melting, -1):.0f} K."
        )
