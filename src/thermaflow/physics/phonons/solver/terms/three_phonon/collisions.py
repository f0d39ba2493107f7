"""What a list of processes does to the phonons, at four temperatures at once.

Each mode has sixteen lanes: four for each temperature. With h = √(n(n+1)), and ψ = f/h for a
departure f from equilibrium, a process of strength w contributes

    to 1/τ of its parent:   w (n′ + n″ + 1)
    to 1/τ of a child:      w (n_sibling − n_parent)
    to (Ωf) of any member:  w h′h″ (ψ + ψ′ + ψ″)

In the last form a normal process leaves a drifting gas alone, however wide the delta function is.
Its diagonal, w h′h″/h, is the balanced rate; it equals 1/τ when energy is conserved exactly.
"""

from typing import NamedTuple

import numpy as np

from thermaflow.kernels.compiling import compiled, inlined
from thermaflow.kernels.simd import (
    WIDTH,
    Lanes,
    aligned_vector,
    load,
    prefetch,
    splat,
    spread,
    store,
)
from thermaflow.physics.phonons.solver.mesh import Mesh
from thermaflow.physics.phonons.solver.terms.three_phonon.processes import Processes, decode

TEMPERATURES_AT_ONCE = WIDTH // 4
_SELECTORS = np.tile(np.eye(4, dtype=np.float32), TEMPERATURES_AT_ONCE)
_SIGNS = (1 - 2 * np.eye(3)).astype(np.float32)  # −1 for the parent
_aligned_zeros = inlined(aligned_vector)


class Places(NamedTuple):
    """How each point of a mesh relates to the leader of its star."""

    star: np.ndarray  # (points,)
    operation: np.ndarray  # (points,)
    rotations: np.ndarray  # (operations, 2, 4, 16): the columns of each, then of its inverse


def places_of(mesh: Mesh) -> Places:
    rotations = mesh.operations.on_wavevectors
    matrices = np.zeros((len(rotations), 2, 4, 4), dtype=np.float32)
    matrices[:, 0, :3, :3], matrices[:, 1, :3, :3] = rotations, np.linalg.inv(rotations)
    matrices[:, 0, 3, 3] = 1
    lanes = np.ascontiguousarray(np.tile(matrices.mT, TEMPERATURES_AT_ONCE))
    return Places(mesh.star, mesh.operation, lanes)


@compiled
def add_rates(
    found: Processes, scale: float, star: np.ndarray, state: np.ndarray, rates: np.ndarray
) -> None:
    """From a `state` of (n, h, 1/h, 0), add (1/τ, balanced rate, 0, 0) to `rates`."""
    bands = state.shape[1]
    plain, balanced = load(_SELECTORS, 0) * splat(scale), load(_SELECTORS, WIDTH) * splat(scale)
    homes = np.empty(3 * WIDTH, dtype=np.int64)
    # The first point is common to a block; a copy for each lane lets additions overlap in time.
    own = _aligned_zeros(WIDTH * bands * WIDTH)
    for block in range(len(found.points)):
        for slot in range(3 * WIDTH):
            homes[slot] = star[found.points[block, slot // WIDTH, slot % WIDTH]] * bands
        for k in range(np.uint64(found.starts[block]), np.uint64(found.starts[block + 1])):
            lane, parent, first, second, third = decode(found.codes[k])
            at2 = (homes[WIDTH + lane] + second) * WIDTH
            at3 = (homes[2 * WIDTH + lane] + third) * WIDTH
            a, b, c = load(state, (homes[0] + first) * WIDTH), load(state, at2), load(state, at3)
            sign1, sign2, sign3 = _SIGNS[parent, 0], _SIGNS[parent, 1], _SIGNS[parent, 2]
            strength = splat(found.strengths[k])
            to1 = _rate(a, b, c, sign2, sign3, plain, balanced)
            _add(own, (lane * bands + first) * WIDTH, strength * to1)
            _add(rates, at2, strength * _rate(b, a, c, sign1, sign3, plain, balanced))
            _add(rates, at3, strength * _rate(c, a, b, sign1, sign2, plain, balanced))
        for lane in range(WIDTH):
            for band in range(bands):
                _add(rates, (homes[0] + band) * WIDTH, _take(own, (lane * bands + band) * WIDTH))


@inlined
def _rate(
    own: Lanes,
    one: Lanes,
    other: Lanes,
    sign: float,
    other_sign: float,
    plain: Lanes,
    balanced: Lanes,
) -> Lanes:
    occupations = splat(sign) * one + splat(other_sign) * other + splat(sign + other_sign > 0)
    return plain * occupations + balanced * spread(own, 2) * one * other


@compiled
def add_collisions(
    found: Processes, scale: float, places: Places, state: np.ndarray, result: np.ndarray
) -> None:
    """From a `state` of (ψx, ψy, ψz, h), add Ωf to `result`."""
    bands = state.shape[1]
    inputs, changes = _block_buffer(bands), _block_buffer(bands)
    for block in range(len(found.points)):
        _collide(found, block, scale, True, places, state, result, inputs, changes)
        for slot in range(3 * WIDTH):
            point = found.points[block, slot // WIDTH, slot % WIDTH]
            back, home = _rotation(places, point, 1), places.star[point] * bands
            for band in range(bands):
                change = _take(changes, (slot * bands + band) * WIDTH)
                _add(result, (home + band) * WIDTH, _turn(back, change))


@compiled
def add_moments(
    found: Processes,
    scale: float,
    coupled: bool,
    places: Places,
    state: np.ndarray,
    inverse_diagonal: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Add the sums that give the sampling error to `moments` (5, 16).

    With g = f·Ωf for one triplet of weight W, they are Σg, Σg², ΣgW, ΣW² and Σ|Ωf|²/diagonal.
    Unless `coupled`, Ω is only its diagonal.
    """
    bands = state.shape[1]
    inputs, changes = _block_buffer(bands), _block_buffer(bands)
    for block in range(len(found.points)):
        _collide(found, block, scale, coupled, places, state, inverse_diagonal, inputs, changes)
        for lane in range(WIDTH):
            loss, noise = splat(0.0), splat(0.0)
            for member in range(3):
                slot = member * WIDTH + lane
                home = places.star[found.points[block, member, lane]] * bands
                for band in range(bands):
                    change = _take(changes, (slot * bands + band) * WIDTH)
                    value = load(inputs, ((slot if member else 0) * bands + band) * WIDTH)
                    loss = loss + change * value * spread(value, 3)
                    noise = noise + change * load(inverse_diagonal, (home + band) * WIDTH) * change
            loss, weight = _total(loss), splat(found.weights[block, lane])
            _add(moments, 0, loss)
            _add(moments, WIDTH, loss * loss)
            _add(moments, 2 * WIDTH, loss * weight)
            _add(moments, 3 * WIDTH, weight * weight)
            _add(moments, 4 * WIDTH, _total(noise))


@inlined
def _block_buffer(bands: int) -> np.ndarray:
    """Lanes for every band of every point of a block."""
    return _aligned_zeros(3 * WIDTH * bands * WIDTH)


@inlined
def _collide(
    found: Processes,
    block: int,
    scale: float,
    coupled: bool,
    places: Places,
    state: np.ndarray,
    needed_next: np.ndarray,
    inputs: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Rotate the state of a block's points into `inputs`, and put their Ωf in `changes`."""
    bands, coming = state.shape[1], min(block + 1, len(found.points) - 1)
    for slot in range(3 * WIDTH):
        if 0 < slot < WIDTH:  # the first point is common to the block
            continue
        point = found.points[block, slot // WIDTH, slot % WIDTH]
        forth, home = _rotation(places, point, 0), places.star[point] * bands
        later = places.star[found.points[coming, slot // WIDTH, slot % WIDTH]] * bands
        for band in range(bands):
            value = _turn(forth, load(state, (home + band) * WIDTH))
            store(inputs, (slot * bands + band) * WIDTH, value)
            prefetch(state, (later + band) * WIDTH)
            prefetch(needed_next, (later + band) * WIDTH)
    for k in range(np.uint64(found.starts[block]), np.uint64(found.starts[block + 1])):
        lane, _, first, second, third = decode(found.codes[k])
        at2 = ((WIDTH + lane) * bands + second) * WIDTH
        at3 = ((2 * WIDTH + lane) * bands + third) * WIDTH
        a, b, c = load(inputs, first * WIDTH), load(inputs, at2), load(inputs, at3)
        h1, h2, h3 = spread(a, 3), spread(b, 3), spread(c, 3)
        strength = splat(found.strengths[k] * np.float32(scale))
        if coupled:
            a = b = c = a + b + c
        _add(changes, (lane * bands + first) * WIDTH, strength * h2 * (h3 * a))
        _add(changes, at2, strength * h1 * (h3 * b))
        _add(changes, at3, strength * h1 * (h2 * c))


@inlined
def _rotation(places: Places, point: int, inverse: int) -> tuple[Lanes, ...]:
    start = (2 * places.operation[point] + inverse) * 4 * WIDTH
    return (
        load(places.rotations, start),
        load(places.rotations, start + WIDTH),
        load(places.rotations, start + 2 * WIDTH),
        load(places.rotations, start + 3 * WIDTH),
    )


@inlined
def _turn(columns: tuple[Lanes, ...], value: Lanes) -> Lanes:
    x, y, z = spread(value, 0), spread(value, 1), spread(value, 2)
    return columns[0] * x + columns[1] * y + columns[2] * z + columns[3] * value


@inlined
def _take(array: np.ndarray, index: int) -> Lanes:
    value = load(array, index)
    store(array, index, splat(0.0))
    return value


@inlined
def _total(value: Lanes) -> Lanes:
    return spread(value, 0) + spread(value, 1) + spread(value, 2)


@inlined
def _add(array: np.ndarray, index: int, value: Lanes) -> None:
    store(array, index, load(array, index) + value)
