"""Grains, wires and films, from the modes of the endless crystal. Walls scatter diffusely.

Each mode keeps a share S(Λ/L) of its conductivity. Λ is its mean free path in a grain, and the part
of that which points at the walls in a wire or film:

    grain            1 / (1 + Λ/L)                   the rate v/L is added (Casimir)
    wire             1 − Λ ⟨1 − e^(−c/Λ)⟩ / ⟨c⟩      over the chords c of its circle (Chambers)
    along a film     1 − (Λ/L) (1 − e^(−L/Λ))        (Fuchs and Sondheimer)
    across a film    1 / (1 + 2 Λ/L)                 between contacts that absorb
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from thermaflow.physics.phonons.lattices import hemisphere
from thermaflow.physics.phonons.solver.boltzmann import conducting_capacities, ratio
from thermaflow.physics.phonons.solver.solution import Solution
from thermaflow.physics.phonons.solver.terms.boundaries import MICROMETRE

Shape = Literal["grain", "wire", "film_in_plane", "film_cross_plane"]

_PATHS = np.geomspace(1e-2, 1e12, 700)  # Å
_STEP = np.log(_PATHS[1] / _PATHS[0])
_DIRECTIONS = 48  # over which a wire of no given axis is averaged
_INNERMOST_POINTS = 14
# The waves that the mesh lacks, as fractions of its shortest wavevector.
_BEYOND_MESH = (np.arange(16) + 0.5) / 32


def _between_walls(paths: np.ndarray) -> np.ndarray:
    return 1 + paths * np.expm1(-1 / paths)


def _in_a_wire(paths: np.ndarray) -> np.ndarray:
    chords = np.cos((np.arange(24) + 0.5) * np.pi / 48)
    return _between_walls(paths[..., None] / chords) @ chords**2 / np.sum(chords**2)


KEPT: dict[Shape, Callable[[np.ndarray], np.ndarray]] = {
    "grain": lambda paths: 1 / (1 + paths),
    "wire": _in_a_wire,
    "film_in_plane": _between_walls,
    "film_cross_plane": lambda paths: 1 / (1 + 2 * paths),
}


def flow_projector(shape: Shape, axis: Sequence[float] | None) -> np.ndarray:
    """What a tensor is contracted with to give its value along the heat's flow."""
    if axis is None:
        return np.eye(3) / 3
    along = np.outer(axis, axis) / np.dot(axis, axis)
    return (np.eye(3) - along) / 2 if shape == "film_in_plane" else along


def kept_shares(
    solution: Solution,
    particle: np.ndarray,
    temperatures: np.ndarray,
    shape: Shape,
    sizes: Sequence[float],
    axis: Sequence[float] | None,
) -> np.ndarray:
    """Of the particles' conductivity, (sizes, temperatures). Sizes are in µm.

    `particle` is that of the endless mesh, and `axis` the wire's own or the film's normal.
    """
    modes = solution.modes
    carried, towards = _speeds(solution, shape, axis)
    capacities = conducting_capacities(modes, temperatures) * modes.mesh.weights[:, None, None]
    # The lifetimes with which single modes would carry what the full solution has them carry.
    lifetimes = ratio(3 * solution.mode_kappa, capacities * modes.speeds[..., None] ** 2)
    lifetimes = np.clip(lifetimes, 0.1 * solution.lifetimes, 1000 * solution.lifetimes)
    beyond = np.maximum(1 - solution.mode_kappa.sum(axis=(0, 1)) / particle, 0)
    inner = slice(1, 1 + np.searchsorted(modes.mesh.weights.cumsum(), _INNERMOST_POINTS))
    spectra = np.zeros((len(temperatures), len(_PATHS)))
    for index, spectrum in enumerate(spectra):
        own = lifetimes[..., index, None]
        weights, paths = capacities[..., index, None] * own * carried, own * towards
        spectrum += (1 - beyond[index]) * _spectrum(paths, weights)
        longer = paths[inner, :3, :, None] / _BEYOND_MESH**2
        spectrum += beyond[index] * _spectrum(longer, weights[inner, :3, :, None])
    return KEPT[shape](_PATHS / (MICROMETRE * np.array(sizes)[:, None])) @ spectra.T


def _speeds(
    solution: Solution, shape: Shape, axis: Sequence[float] | None
) -> tuple[np.ndarray, np.ndarray]:
    """v² along the flow, and the speed towards the walls, (stars, bands, directions)."""
    modes, mesh = solution.modes, solution.modes.mesh
    whole = modes.speeds[..., None] ** 2
    if shape == "grain":
        return whole, np.sqrt(whole)
    if axis is None:
        axes = hemisphere(_DIRECTIONS)
    else:  # turning the axis stands for turning each star's leader to its other points
        axes = np.array(axis) @ mesh.operations.on_wavevectors / np.linalg.norm(axis)
    along = np.tensordot(
        modes.velocity_products, axes[:, :, None] * axes[:, None], ((2, 3), (1, 2))
    )
    along = np.clip(along, 0, whole)
    if shape == "film_cross_plane":
        return along, np.sqrt(along)
    # A point stands for a box of the mesh, so even one that runs along the walls meets them.
    box = abs(np.linalg.det(mesh.steps)) ** (2 / 3) / 12
    blur = whole * (box / (np.sum(mesh.wavevectors**2, axis=1) + 3 * box))[:, None, None]
    if shape == "wire":
        return along, np.sqrt(whole - along + blur)
    return whole - along, np.sqrt(along + blur / 4)


def _spectrum(paths: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weights' shares on the grid of paths."""
    places = np.log(np.clip(paths, _PATHS[0], _PATHS[-1]) / _PATHS[0]) / _STEP
    weights = np.broadcast_to(weights, paths.shape).ravel()
    sums = np.bincount(np.rint(places).astype(int).ravel(), weights, len(_PATHS))
    return sums / max(sums.sum(), 1e-300)
