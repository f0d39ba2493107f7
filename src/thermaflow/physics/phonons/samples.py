"""What a solution says about real samples: their size, and what scatters their heat."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from thermaflow.physics.phonons.conductivity import Conductivity
from thermaflow.physics.phonons.solver.boltzmann import ratio
from thermaflow.physics.phonons.solver.long_waves import ALLOY, ANHARMONIC
from thermaflow.physics.phonons.solver.settings import ONE_OR_MORE
from thermaflow.physics.phonons.solver.sizes import Shape, flow_projector, kept_shares
from thermaflow.settings import check_fields


def _a_direction(vector: tuple[float, ...]) -> tuple[float, ...]:
    if not any(vector):
        raise ValueError("a direction cannot be zero")
    return vector


def _in_micrometres(size: float) -> float:
    if not 0.001 <= size <= 1e6:
        raise ValueError("sizes are in µm, from 0.001 to 1,000,000")
    return size


_Size = Annotated[float, AfterValidator(_in_micrometres)]
Sizes = Annotated[tuple[_Size, ...], Field(max_length=200), ONE_OR_MORE]
Direction = Annotated[tuple[float, float, float], AfterValidator(_a_direction)]


@dataclass(frozen=True)
class Sample:
    """The sizes and shapes for which κ is wanted."""

    grain_sizes: Sizes = ()  # in µm
    wire_diameters: Sizes = ()  # in µm
    film_thicknesses: Sizes = ()  # in µm
    # Cartesian, relative to the crystal's axes. None gives the mean over all directions
    wire_axis: Direction | None = None
    film_normal: Direction = (0.0, 0.0, 1.0)  # Cartesian, relative to the crystal's axes

    def __post_init__(self) -> None:
        check_fields(self)

    def conductivities(self, solved: Conductivity) -> dict[str, Any]:
        """The sizes that were asked for, and κ in W/(m K) for each, at each temperature."""
        shapes: dict[Shape, tuple[str, Any]] = {
            "grain": ("grain_sizes", None),
            "wire": ("wire_diameters", self.wire_axis),
            "film_in_plane": ("film_thicknesses", self.film_normal),
            "film_cross_plane": ("film_thicknesses", self.film_normal),
        }
        values: dict[str, Any] = {}
        for shape, (name, axis) in shapes.items():
            if sizes := getattr(self, name):
                particle, coherent = (
                    np.tensordot(each, flow_projector(shape, axis))
                    for each in (solved.particle_tensor, solved.coherent_tensor)
                )
                inputs = solved.solution, solved.kappa_particle, solved.temperatures
                kept = kept_shares(*inputs, shape, sizes, axis)
                values |= {
                    name: list(sizes),
                    f"kappa_{shape}": (particle * kept + coherent).tolist(),
                }
        return values


def scattering_budget(solved: Conductivity) -> dict[str, dict[str, list[float]]]:
    """By the kind of scattering: its share of the resistance, and κ if it alone were absent.

    A share is −d ln κ / d ln rate of the particles, with each mode relaxing by itself. The waves
    beyond the mesh have the anharmonic shares of its innermost ones, as nothing else reaches them.
    """
    rates, parts = solved.rates, solved.solution.mode_kappa
    total = np.sum(list(rates.values()), axis=0)
    beyond = np.maximum(solved.kappa_particle - parts.sum(axis=(0, 1)), 0)
    whole = parts.sum(axis=(0, 1)) + beyond
    inner = {k: rates[k][1, :3].sum(axis=0) for k in ANHARMONIC if k in rates}
    shares = {
        kind: np.sum(parts * ratio(each, total), axis=(0, 1))
        + beyond * ratio(inner.get(kind, 0), np.sum(list(inner.values()), axis=0))
        for kind, each in rates.items()
    }
    removed = {kind: each for kind, each in rates.items() if kind != "three_phonon"}
    if "bond_disorder" in rates:
        removed["disorder"] = np.sum([rates[kind] for kind in ALLOY if kind in rates], axis=0)
    gains = {
        k: np.sum(parts * ratio(each, total - each), axis=(0, 1)) for k, each in removed.items()
    }
    return {
        "scattering_shares": {k: (v / sum(shares.values())).tolist() for k, v in shares.items()},
        "kappa_without": {
            kind: (solved.kappa + solved.kappa_particle * gain / whole).tolist()
            for kind, gain in gains.items()
        },
    }
