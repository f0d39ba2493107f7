"""The virtual crystal: the parents' lattices and constants, each at its own size, averaged.

A mean of stable crystals' constants is stable, and keeps their sum rules.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from thermaflow.errors import InputError
from thermaflow.physics.alloys.frames import Alignment
from thermaflow.physics.alloys.sites import Alloy
from thermaflow.physics.phonons.force_constants import BornCharges, ForceConstants, Tensors
from thermaflow.physics.thermal.crystal import ThermalCrystal


class Part(NamedTuple):
    weight: float
    alignment: Alignment
    crystal: ThermalCrystal
    usable: tuple[float, float]  # K, the range in which its constants hold


def virtual_crystal(alloy: Alloy, parts: Sequence[Part]) -> ThermalCrystal:
    """At the stations of the parent that has the most weight."""
    leading = max(parts, key=lambda part: part.weight).crystal
    stations: list[ForceConstants] = []
    for kelvin in leading.temperatures:
        own = [
            part.crystal.constants(
                kelvin if part.crystal is leading else np.clip(kelvin, *part.usable)
            )
            for part in parts
        ]
        if stations:  # they share the fourth order
            own = [replace(each, quartets=None) for each in own]
        mean = _mean(alloy, parts, own)
        stations.append(replace(mean, quartets=(stations[0] if stations else mean).quartets))
    return ThermalCrystal(stations, leading.temperatures, leading.spectrum)


def _mean(alloy: Alloy, parts: Sequence[Part], own: list[ForceConstants]) -> ForceConstants:
    weights = np.array([part.weight for part in parts])

    def mean(things: Sequence[Any], field: str) -> np.ndarray:
        return np.tensordot(weights, [getattr(each, field) for each in things], 1)

    both = [(part.alignment, each) for part, each in zip(parts, own, strict=True)]
    cells = [alignment.cell(each.cell) for alignment, each in both]
    orders: dict[str, Any] = {
        name: _summed(weights, [alignment.tensors(each.orders[name]) for alignment, each in both])
        for name in own[0].orders
    }
    polar = [alignment.born(each.born) for alignment, each in both if each.born is not None]
    if 0 < len(polar) < len(own):
        raise InputError("born_charges must be given for all of an alloy's parents, or for none")
    born = BornCharges(mean(polar, "charges"), mean(polar, "dielectric")) if polar else None
    cell = alloy.mean_cell(mean(cells, "lattice"), mean(cells, "positions"))
    return ForceConstants(cell, born=born, **orders)


def _summed(weights: np.ndarray, tensors: list[Tensors]) -> Tensors:
    """On every cluster that any of them has."""
    fields = zip(*((each.atoms, each.shifts, each.blocks) for each in tensors), strict=True)
    every = Tensors(*map(np.concatenate, fields))
    _, firsts, targets = np.unique(every.keys(), return_index=True, return_inverse=True)
    blocks = np.zeros((len(firsts), *every.blocks.shape[1:]))
    ends = np.cumsum([len(each) for each in tensors])
    for weight, each, own in zip(weights, tensors, np.split(targets, ends[:-1]), strict=True):
        blocks[own] += weight * each.blocks
    return replace(every[firsts], blocks=blocks)
