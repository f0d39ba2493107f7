"""The three-phonon processes of a list of triplets, with their strengths.

    V = Σ Φ(0a, R′b, R″c) e(a) e′(b) e″(c) exp(−iq·R″) exp(iq′·(R′ − R″)) / √(m_a m_b m_c)
    strength = weight · |V|² δ(ν_parent − ν_child − ν_child) / (ν ν′ ν″)

The sum over a and R″ is done once for each first point. The rest runs on sixteen triplets at once,
in tiles of three bands by three, and skips tiles that cannot conserve energy. Nothing here depends
on temperature.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thermaflow.kernels.compiling import compiled, inlined
from thermaflow.kernels.complex_lanes import (
    PAIR,
    TILE,
    Row,
    add_product,
    add_real,
    add_scaled_row,
    load_complex,
    sparse_tile_product,
    store_complex,
    store_tile,
    tile_product,
    zero_row,
)
from thermaflow.kernels.simd import (
    WIDTH,
    Lanes,
    aligned_zeros,
    append,
    below,
    broadcast,
    load,
    maximum,
    prefetch,
    splat,
    store,
)
from thermaflow.physics.phonons.solver.deltas import Shape, delta
from thermaflow.physics.phonons.solver.tables import amplitude_at, band_at, fill_phases, gather
from thermaflow.physics.phonons.solver.terms.three_phonon.couplings import Couplings
from thermaflow.physics.phonons.solver.terms.three_phonon.triplets import Blocks

PROCESSES_AT_ONCE = 500_000


class Processes(NamedTuple):
    """The processes of block k run from starts[k] to starts[k + 1]."""

    points: np.ndarray  # (blocks, 3, 16)
    weights: np.ndarray  # (blocks, 16)
    starts: np.ndarray  # (blocks + 1,)
    codes: np.ndarray  # (processes,), see `encode`
    strengths: np.ndarray  # (processes,)


@inlined
def encode(parent: int, first: int, second: int, third: int) -> int:
    """Which of the three phonons decays, and their bands. The lowest four bits take the lane."""
    return parent << 28 | first << 20 | second << 12 | third << 4


@inlined
def decode(code: int) -> tuple[int, int, int, int, int]:
    """The lane, the parent and the three bands."""
    return code & 15, code >> 28, code >> 20 & 255, code >> 12 & 255, code >> 4 & 255


class _Scratch(NamedTuple):
    first: np.ndarray  # rows of the phonon table, one point a lane
    second: np.ndarray
    third: np.ndarray
    powers: np.ndarray  # exp(iq·n a) along each lattice vector a
    phases: np.ndarray  # exp(iq·R) for each shift
    terms: np.ndarray  # Φ contracted with the first phonon, by band and term
    summed: np.ndarray  # ... summed over terms with the phase of the second point
    halfway: np.ndarray  # ... contracted with the second phonon
    tile: np.ndarray  # ... and with the third
    ranges: np.ndarray  # least and greatest frequency, and greatest squared slope, of three bands
    channels: np.ndarray  # for each tile, a bit for each parent that might conserve energy


class ProcessFinder:
    """Owns working memory, so each thread needs its own."""

    def __init__(self, couplings: Couplings, table: np.ndarray, bands: int, shape: Shape) -> None:
        self._inputs = (couplings, table, bands, shape)
        reach = np.abs(couplings.shifts).max()
        sizes = [table.shape[1] * WIDTH] * 3
        sizes += [3 * (2 * reach + 1) * PAIR, len(couplings.shifts) * PAIR]
        sizes += [bands * len(couplings.term_shifts) * PAIR, bands**2 * PAIR, 3 * bands * PAIR]
        sizes += [TILE, 2 * bands * WIDTH]
        self._scratch = _Scratch._make([*map(aligned_zeros, sizes), np.zeros(bands // 3, np.int64)])
        room = PROCESSES_AT_ONCE + 3 * WIDTH * (bands**3 + 1)
        self._codes, self._strengths = np.empty(room, np.int32), np.empty(room, np.float32)

    def find(self, blocks: Blocks) -> Iterator[Processes]:
        """The processes in pieces. Each piece overwrites the one before."""
        points, weights = blocks
        while len(points):
            starts = np.zeros(len(points) + 1, dtype=np.int64)
            output = Processes(points, weights, starts, self._codes, self._strengths)
            done = _find(*self._inputs, self._scratch, output)
            found = self._codes[: starts[done]], self._strengths[: starts[done]]
            yield Processes(points[:done], weights[:done], starts[: done + 1], *found)
            points, weights = points[done:], weights[done:]


@compiled
def _find(
    couplings: Couplings,
    table: np.ndarray,
    bands: int,
    shape: Shape,
    work: _Scratch,
    out: Processes,
) -> int:
    count, prepared, floor = 0, -1, shape.floor**2
    for block in range(len(out.points)):
        if out.points[block, 0, 0] != prepared:
            prepared = out.points[block, 0, 0]
            for k in range(table.shape[1]):
                store(work.first, k * WIDTH, broadcast(table, prepared * table.shape[1] + k))
            fill_phases(couplings.shifts, work.first, bands, work.powers, work.phases)
            _contract_first(couplings, work.first, bands, work.phases, work.terms)
        gather(table, out.points[block, 1], work.second)
        gather(table, out.points[block, 2], work.third)
        fill_phases(couplings.shifts, work.second, bands, work.powers, work.phases)
        _ranges(work.second, bands, work.ranges, 0)
        _ranges(work.third, bands, work.ranges, bands)
        weight = load(out.weights, block * WIDTH)
        for band in range(bands):
            if block + 1 < len(out.points):
                _prefetch_rows(table, out.points[block + 1], band, bands)
            _sum_terms(couplings, band, work.terms, work.phases, work.summed)
            for middle in range(bands // 3):
                if not _screen(work.first, work.ranges, bands, band, middle, floor, work.channels):
                    continue
                for atom in range(bands // 3):
                    tile = sparse_tile_product(
                        couplings.pairs, work.summed, atom, work.second, middle, bands
                    )
                    store_tile(work.halfway, atom * TILE, tile)
                for last in range(bands // 3):
                    if not work.channels[last]:
                        continue
                    store_tile(work.tile, 0, tile_product(work.halfway, 0, work.third, last, bands))
                    for parent in range(3):
                        if work.channels[last] >> parent & 1:
                            place = (parent, band, middle, last)
                            count = _record(work, bands, place, shape, weight, out, count)
        out.starts[block + 1] = count
        if count > PROCESSES_AT_ONCE:
            return block + 1
    return len(out.points)


@inlined
def _prefetch_rows(table: np.ndarray, points: np.ndarray, part: int, parts: int) -> None:
    """Ask for one of `parts` of the rows that the next block will gather."""
    for slot in range(2 * WIDTH * part // parts, 2 * WIDTH * (part + 1) // parts):
        start = points[1 + slot // WIDTH, slot % WIDTH] * table.shape[1]
        for k in range(0, min(table.shape[1], 64 * WIDTH), WIDTH):
            prefetch(table, start + k)


@inlined
def _contract_first(
    couplings: Couplings, rows: np.ndarray, bands: int, phases: np.ndarray, terms: np.ndarray
) -> None:
    term_count = len(couplings.term_shifts)
    for term in range(term_count):
        for band in range(bands):
            store_complex(terms, (band * term_count + term) * PAIR, zero_row()[0])
        for link in range(couplings.term_starts[term], couplings.term_starts[term + 1]):
            x, y, z = zero_row()
            for cluster in range(couplings.link_starts[link], couplings.link_starts[link + 1]):
                phase = load_complex(phases, couplings.cluster_shifts[cluster] * PAIR)
                x = add_real(x, phase, load(couplings.blocks, 3 * cluster * WIDTH))
                y = add_real(y, phase, load(couplings.blocks, (3 * cluster + 1) * WIDTH))
                z = add_real(z, phase, load(couplings.blocks, (3 * cluster + 2) * WIDTH))
            for band in range(bands):
                source = amplitude_at(bands, 3 * couplings.link_atoms[link], band) * WIDTH
                target = (band * term_count + term) * PAIR
                total = add_product(load_complex(terms, target), x, load_complex(rows, source))
                total = add_product(total, y, load_complex(rows, source + 3 * PAIR))
                total = add_product(total, z, load_complex(rows, source + 6 * PAIR))
                store_complex(terms, target, total)


@inlined
def _sum_terms(
    couplings: Couplings, band: int, terms: np.ndarray, phases: np.ndarray, summed: np.ndarray
) -> None:
    starts = couplings.pairs.term_starts
    for pair in range(len(starts) - 1):
        top, middle, bottom = zero_row(), zero_row(), zero_row()
        for term in range(starts[pair], starts[pair + 1]):
            phase = load_complex(phases, couplings.term_shifts[np.uint64(term)] * PAIR)
            place = (band * len(couplings.term_shifts) + term) * PAIR
            top = add_scaled_row(top, phase, _splat_row(terms, place))
            middle = add_scaled_row(middle, phase, _splat_row(terms, place + 3))
            bottom = add_scaled_row(bottom, phase, _splat_row(terms, place + 6))
        store_tile(summed, pair * TILE, (top, middle, bottom))


@inlined
def _splat_row(terms: np.ndarray, place: int) -> Row:
    return (
        (broadcast(terms, place), broadcast(terms, place + WIDTH)),
        (broadcast(terms, place + 1), broadcast(terms, place + WIDTH + 1)),
        (broadcast(terms, place + 2), broadcast(terms, place + WIDTH + 2)),
    )


@inlined
def _band(rows: np.ndarray, bands: int, band: int, sign: Lanes) -> tuple[Lanes, ...]:
    """A band's frequency and slope, times `sign`."""
    place = band_at(bands, band) * WIDTH
    return (
        sign * load(rows, place),
        sign * load(rows, place + WIDTH),
        sign * load(rows, place + 2 * WIDTH),
        sign * load(rows, place + 3 * WIDTH),
    )


@inlined
def _ranges(rows: np.ndarray, bands: int, ranges: np.ndarray, offset: int) -> None:
    for start in range(0, bands, 3):
        steepest = splat(0.0)
        for band in range(start, start + 3):
            _, x, y, z = _band(rows, bands, band, splat(1.0))
            steepest = maximum(steepest, x * x + y * y + z * z)
        place = (offset + start) * WIDTH
        store(ranges, place, load(rows, band_at(bands, start) * WIDTH))
        store(ranges, place + WIDTH, load(rows, band_at(bands, start + 2) * WIDTH))
        store(ranges, place + 2 * WIDTH, steepest)


@inlined
def _screen(
    rows: np.ndarray,
    ranges: np.ndarray,
    bands: int,
    band: int,
    middle: int,
    floor: float,
    channels: np.ndarray,
) -> bool:
    """Fill `channels` for one strip of tiles, and say whether any is open."""
    nu, x, y, z = _band(rows, bands, band, splat(1.0))
    low2, high2 = load_complex(ranges, 3 * middle * WIDTH)
    shared = splat(floor) + x * x + y * y + z * z + load(ranges, (3 * middle + 2) * WIDTH)
    any_open = 0
    for last in range(bands // 3):
        low3, high3 = load_complex(ranges, (bands + 3 * last) * WIDTH)
        widest = shared + load(ranges, (bands + 3 * last + 2) * WIDTH)
        channels[last] = (
            _reaches(low2 + low3 - nu, nu - high2 - high3, widest)
            | _reaches(nu + low3 - high2, low2 - nu - high3, widest) << 1
            | _reaches(nu + low2 - high3, low3 - nu - high2, widest) << 2
        )
        any_open |= channels[last]
    return any_open != 0


@inlined
def _reaches(excess: Lanes, shortfall: Lanes, widest: Lanes) -> int:
    gap = maximum(maximum(excess, shortfall), splat(0.0))
    return int(below(gap * gap, widest) != 0)


@inlined
def _record(
    work: _Scratch,
    bands: int,
    place: tuple[int, int, int, int],
    shape: Shape,
    weight: Lanes,
    out: Processes,
    count: int,
) -> int:
    """Append the processes of one tile that have this parent."""
    parent, band, middle, last = place
    nu1, x1, y1, z1 = _band(work.first, bands, band, splat(1 - 2 * (parent == 0)))
    sign2, sign3 = splat(1 - 2 * (parent == 1)), splat(1 - 2 * (parent == 2))
    common = splat(0.0 if shape.independent else 1 / 3)
    for i in range(3):
        nu2, x2, y2, z2 = _band(work.second, bands, 3 * middle + i, sign2)
        for j in range(3):
            nu3, x3, y3, z3 = _band(work.third, bands, 3 * last + j, sign3)
            # Hold each phonon still in turn and move the other two. The mean of the three squared
            # differences of slope favours none, which keeps the collision operator symmetric.
            squares = x1 * x1 + y1 * y1 + z1 * z1 + x2 * x2 + y2 * y2 + z2 * z2
            squares = squares + x3 * x3 + y3 * y3 + z3 * z3
            x, y, z = x1 + x2 + x3, y1 + y2 + y3, z1 + z2 + z3
            slopes = squares - (x * x + y * y + z * z) * common
            inverse = splat(1.0) / (splat(shape.floor**2) + slopes)
            mismatch = nu1 + nu2 + nu3
            ratio = mismatch * mismatch * inverse
            real, imag = load_complex(work.tile, (3 * i + j) * PAIR)
            square = weight * (real * real + imag * imag)
            count = append(
                out.strengths,
                out.codes,
                count,
                square * delta(ratio, inverse, shape.gaussian),
                encode(parent, band, 3 * middle + i, 3 * last + j),
                below(ratio, splat(1.0)) & below(splat(0.0), square),
            )
    return count
