"""Complex arithmetic on lanes, and 3×3 tiles of it, which fit the processor's registers.

A complex value is a pair of lanes, real then imaginary, and takes `PAIR` floats in memory.
"""

import numpy as np

from thermaflow.kernels.compiling import inlined
from thermaflow.kernels.simd import WIDTH, Lanes, load, splat, store

PAIR = 2 * WIDTH
TILE = 9 * PAIR

Complex = tuple[Lanes, Lanes]
Row = tuple[Complex, Complex, Complex]
Tile = tuple[Row, Row, Row]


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


@inlined
def tile_product(left: np.ndarray, i: int, right: np.ndarray, j: int, depth: int) -> Tile:
    """Columns 3i… of `left`, transposed, times columns 3j… of `right`.

    Both are square, of side `depth`, and stored as strips three columns wide.
    """
    top, middle, bottom = zero_row(), zero_row(), zero_row()
    for k in range(depth):
        row = load_row(right, (j * depth + k) * 3 * PAIR)
        place = (i * depth + k) * 3 * PAIR
        top = add_scaled_row(top, load_complex(left, place), row)
        middle = add_scaled_row(middle, load_complex(left, place + PAIR), row)
        bottom = add_scaled_row(bottom, load_complex(left, place + 2 * PAIR), row)
    return top, middle, bottom


@inlined
def _store_row(array: np.ndarray, index: int, row: Row) -> None:
    store_complex(array, index, row[0])
    store_complex(array, index + PAIR, row[1])
    store_complex(array, index + 2 * PAIR, row[2])
