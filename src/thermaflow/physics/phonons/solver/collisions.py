"""What a list of processes does to the phonons, at four temperatures at once.

Each mode has sixteen lanes: four for each temperature. With h = √(n(n+1)), and ψ = f/h for a
departure f from equilibrium, a process of strength w contributes

    to 1/τ of its parent:   w (n′ + n″ + 1)
    to 1/τ of a child:      w (n_sibling − n_parent)
    to (Ωf) of any member:  w h′h″ (ψ + ψ′ + ψ″)

In the last form a normal process leaves a drifting gas alone, however wide the delta function is.
Its diagonal, w h′h″/h, is the balanced rate; it equals 1/τ when energy is conserved exactly.
"""

import numpy as np

from thermaflow.physics.phonons.solver.lanes import (
    WIDTH,
    Lanes,
    compiled,
    inlined,
    load,
    splat,
    spread,
    store,
)
from thermaflow.physics.phonons.solver.processes import Processes, decode

TEMPERATURES_AT_ONCE = WIDTH // 4
_SELECTORS = np.tile(np.eye(4, dtype=np.float32), TEMPERATURES_AT_ONCE)


def rotation_lanes(rotations: np.ndarray) -> np.ndarray:
    """(operations, 2, 4, 16): the columns of each rotation, then of its inverse, in lanes."""
    matrices = np.zeros((len(rotations), 2, 4, 4), dtype=np.float32)
    matrices[:, 0, :3, :3], matrices[:, 1, :3, :3] = rotations, np.linalg.inv(rotations)
    matrices[:, 0, 3, 3] = 1
    return np.ascontiguousarray(np.tile(matrices.mT, TEMPERATURES_AT_ONCE))


@compiled
def add_rates(
    found: Processes, scale: float, star: np.ndarray, state: np.ndarray, rates: np.ndarray
) -> None:
    """From a `state` of (n, h, 1/h, 0), add (1/τ, balanced rate, 0, 0) to `rates`."""
    bands = state.shape[1]
    plain, balanced = load(_SELECTORS, 0) * splat(scale), load(_SELECTORS, WIDTH) * splat(scale)
    homes = np.empty(3 * WIDTH, dtype=np.int64)
    # The first point is common to a block; a copy for each lane lets additions overlap in time.
    own = np.zeros(WIDTH * bands * WIDTH, dtype=np.float32)
    for block in range(len(found.points)):
        for member in range(3):
            for lane in range(WIDTH):
                homes[member * WIDTH + lane] = star[found.points[block, member, lane]] * bands
        for k in range(np.uint64(found.starts[block]), np.uint64(found.starts[block + 1])):
            lane, parent, first, second, third = decode(found.codes[k])
            at1 = (homes[0] + first) * WIDTH
            at2 = (homes[WIDTH + lane] + second) * WIDTH
            at3 = (homes[2 * WIDTH + lane] + third) * WIDTH
            a, b, c = load(state, at1), load(state, at2), load(state, at3)

            sign1, sign2, sign3 = _SIGNS[parent, 0], _SIGNS[parent, 1], _SIGNS[parent, 2]
            strength = splat(found.strengths[k])
            to1 = _rate(a, b, c, sign2, sign3, plain, balanced)
            _add(own, (lane * bands + first) * WIDTH, strength * to1)
            _add(rates, at2, strength * _rate(b, a, c, sign1, sign3, plain, balanced))
            _add(rates, at3, strength * _rate(c, a, b, sign1, sign2, plain, balanced))
        for lane in range(WIDTH):
            for band in range(bands):
                _add(rates, (homes[0] + band) * WIDTH, load(own, (lane * bands + band) * WIDTH))
                store(own, (lane * bands + band) * WIDTH, splat(0.0))


_SIGNS = (1 - 2 * np.eye(3)).astype(np.float32)  # −1 for the parent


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
    found: Processes,
    scale: float,
    star: np.ndarray,
    operation: np.ndarray,
    rotations: np.ndarray,
    state: np.ndarray,
    coupled: bool,
    result: np.ndarray,
    moments: np.ndarray,
) -> None:
    """From a `state` of (ψx, ψy, ψz, h), add Ωf to `result`; only its diagonal unless `coupled`.

    If `moments` (5, 16) is not empty, `result` is instead read as an inverse diagonal, and the
    sums that give the sampling error are added to `moments`. With g = f·Ωf for one triplet of
    weight W, they are Σg, Σg², ΣgW, ΣW² and Σ|Ωf|²/diagonal.
    """
    bands = state.shape[1]
    size = 3 * WIDTH * bands * WIDTH
    raw = np.zeros(2 * size + WIDTH, dtype=np.float32)
    local = raw[-np.int64(raw.ctypes.data) // 4 % WIDTH :]
    for block in range(len(found.points)):
        for slot in range(3 * WIDTH):
            point = found.points[block, slot // WIDTH, slot % WIDTH]
            if 0 < slot < WIDTH:
                continue
            for band in range(bands):
                value = load(state, (star[point] * bands + band) * WIDTH)
                store(
                    local,
                    (slot * bands + band) * WIDTH,
                    _turn(rotations, operation[point], 0, value),
                )
        for k in range(np.uint64(found.starts[block]), np.uint64(found.starts[block + 1])):
            lane, _, first, second, third = decode(found.codes[k])
            at2 = ((WIDTH + lane) * bands + second) * WIDTH
            at3 = ((2 * WIDTH + lane) * bands + third) * WIDTH
            a, b, c = load(local, first * WIDTH), load(local, at2), load(local, at3)
            h1, h2, h3 = spread(a, 3), spread(b, 3), spread(c, 3)
            strength = splat(found.strengths[k] * np.float32(scale))
            if coupled:
                a = b = c = a + b + c
            _add(local, size + (lane * bands + first) * WIDTH, strength * h2 * (h3 * a))
            _add(local, size + at2, strength * h1 * (h3 * b))
            _add(local, size + at3, strength * h1 * (h2 * c))
        for lane in range(WIDTH):
            loss, noise = splat(0.0), splat(0.0)
            for member in range(3):
                point = found.points[block, member, lane]
                for band in range(bands):
                    place = ((member * WIDTH + lane) * bands + band) * WIDTH
                    change = _turn(rotations, operation[point], 1, load(local, size + place))
                    store(local, size + place, splat(0.0))
                    home = (star[point] * bands + band) * WIDTH
                    if len(moments):
                        value = load(state, home)
                        loss = loss + change * value * spread(value, 3)
                        noise = noise + change * load(result, home) * change
                    else:
                        _add(result, home, change)
            if len(moments):
                loss, weight = _total(loss), splat(found.weights[block, lane])
                _add(moments, 0, loss)
                _add(moments, WIDTH, loss * loss)
                _add(moments, 2 * WIDTH, loss * weight)
                _add(moments, 3 * WIDTH, weight * weight)
                _add(moments, 4 * WIDTH, _total(noise))


@inlined
def _turn(rotations: np.ndarray, operation: int, inverse: int, value: Lanes) -> Lanes:
    place = (2 * operation + inverse) * 4 * WIDTH
    return (
        load(rotations, place) * spread(value, 0)
        + load(rotations, place + WIDTH) * spread(value, 1)
        + load(rotations, place + 2 * WIDTH) * spread(value, 2)
        + load(rotations, place + 3 * WIDTH) * value
    )


@inlined
def _total(value: Lanes) -> Lanes:
    return spread(value, 0) + spread(value, 1) + spread(value, 2)


@inlined
def _add(array: np.ndarray, index: int, value: Lanes) -> None:
    store(array, index, load(array, index) + value)
