"""Complex arithmetic on lanes, and 3×3 tiles of it.

A complex value is a pair of lanes, real then imaginary, and takes `PAIR` floats in memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thermaflow.kernels.compiling import inlined
from thermaflow.kernels.simd import NATIVE_WIDTH, WIDTH, Lanes, load, splat, store

PAIR = 2 * WIDTH
TILE = 9 * PAIR

Complex = tuple[Lanes, Lanes]
Row = tuple[Complex, Complex, Complex]
Tile = tuple[Row, Row, Row]


class Pattern(NamedTuple):
    """The tiles of a sparse matrix, strip after strip. Each is the sum of a run of terms."""

    strip_starts: np.ndarray  # (strips + 1,)
    places: np.ndarray  # (tiles,), each one's place along its strip
    term_starts: np.ndarray  # (tiles + 1,)


def pattern_of(term_tiles: np.ndarray, strips: int) -> Pattern:
    """From each term's strip × `strips` + place, in rising order."""
    tiles, starts = np.unique(term_tiles, return_index=True)
    strip_starts = np.searchsorted(tiles // strips, np.arange(strips + 1))
    return Pattern(strip_starts, tiles % strips, np.append(starts, len(term_tiles)))


@inlined
def load_complex(array: np.ndarray, index: int) -> Complex:
    return load(array, index), load(array, index + WIDTH)


@inlined
def store_complex(array: np.ndarray, index: int, value: Complex) -> None:
    store(array, index, value[0])
    store(array, index + WIDTH, value[1])


@inlined
def times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inlined
def add_product(total: Complex, a: Complex, b: Complex) -> Complex:
    return total[0] + a[0] * b[0] - a[1] * b[1], total[1] + a[0] * b[1] + a[1] * b[0]


@inlined
def add_real(total: Complex, factor: Complex, value: Lanes) -> Complex:
    return total[0] + factor[0] * value, total[1] + factor[1] * value


@inlined
def zero_row() -> Row:
    zero = splat(0.0), splat(0.0)
    return zero, zero, zero


@inlined
def load_row(array: np.ndarray, index: int) -> Row:
    return (
        load_complex(array, index),
        load_complex(array, index + PAIR),
        load_complex(array, index + 2 * PAIR),
    )


@inlined
def add_scaled_row(total: Row, factor: Complex, row: Row) -> Row:
    return (
        add_product(total[0], factor, row[0]),
        add_product(total[1], factor, row[1]),
        add_product(total[2], factor, row[2]),
    )


@inlined
def store_tile(array: np.ndarray, index: int, tile: Tile) -> None:
    _store_row(array, index, tile[0])
    _store_row(array, index + 3 * PAIR, tile[1])
    _store_row(array, index + 6 * PAIR, tile[2])


def _within_registers(product: Callable[..., Tile]) -> Any:
    """Narrow registers hold one row of a tile. The compiler drops the rows that a pass ignores."""
    if NATIVE_WIDTH == WIDTH:
        return product
    return inlined(lambda *args: (product(*args)[0], product(*args)[1], product(*args)[2]))


@_within_registers
@inlined
def tile_product(left: np.ndarray, i: int, right: np.ndarray, j: int, depth: int) -> Tile:
    """Columns 3i… of `left`, transposed, times columns 3j… of `right`.

    Both are square, of side `depth`, and stored as strips three columns wide.
    """
    tile = zero_row(), zero_row(), zero_row()
    for k in range(depth):
        tile = _add_outer(tile, left, i * depth + k, right, j * depth + k)
    return tile


@_within_registers
@inlined
def sparse_tile_product(
    pattern: Pattern, left: np.ndarray, i: int, right: np.ndarray, j: int, depth: int
) -> Tile:
    """The same for a `left` that holds only the tiles of `pattern`."""
    tile = zero_row(), zero_row(), zero_row()
    for index in range(pattern.strip_starts[i], pattern.strip_starts[i + 1]):
        start = j * depth + 3 * pattern.places[np.uint64(index)]
        for k in range(3):
            tile = _add_outer(tile, left, 3 * index + k, right, start + k)
    return tile


@inlined
def _add_outer(total: Tile, left: np.ndarray, i: int, right: np.ndarray, j: int) -> Tile:
    column, row = load_row(left, i * 3 * PAIR), load_row(right, j * 3 * PAIR)
    return (
        add_scaled_row(total[0], column[0], row),
        add_scaled_row(total[1], column[1], row),
        add_scaled_row(total[2], column[2], row),
    )


@inlined
def _store_row(array: np.ndarray, index: int, row: Row) -> None:
    store_complex(array, index, row[0])
    store_complex(array, index + PAIR, row[1])
    store_complex(array, index + 2 * PAIR, row[2])
