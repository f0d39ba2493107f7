"""The four-phonon processes that a drawn pair of phonons offers to the modes of some points.

    V = Σ Φ(0a, R₁b, R₂c, R₃d) e(a) e₁(b) e₂(c) e₃(d) exp(i Σ qₖ·Rₖ) / √(m_a m_b m_c m_d)

Contracted with phonons 1 and 2, Φ becomes a second-order constant that does not depend on q. That
costly step is shared by all the points. Each of them then takes one Fourier sum and two matrix
products, which give V for all its bands and all those of q₃ = −q − q₁ − q₂. Sixteen pairs run at
once, one a lane.
"""

from typing import NamedTuple

import numpy as np

from thermaflow.kernels.compiling import compiled, inlined
from thermaflow.kernels.complex_lanes import (
    PAIR,
    TILE,
    Complex,
    Row,
    add_product,
    add_real,
    add_scaled_row,
    load_complex,
    load_row,
    sparse_tile_product,
    store_complex,
    store_tile,
    tile_product,
    times,
    zero_row,
)
from thermaflow.kernels.simd import (
    WIDTH,
    Lanes,
    aligned_zeros,
    broadcast,
    load,
    maximum,
    prefetch,
    splat,
    store,
)
from thermaflow.physics.phonons.solver.deltas import Shape, delta
from thermaflow.physics.phonons.solver.tables import amplitude_at, band_at, fill_phases, gather
from thermaflow.physics.phonons.solver.terms.four_phonon.couplings import Couplings


class Phonons(NamedTuple):
    table: np.ndarray  # see `phonon_table`
    spreads: np.ndarray  # (stars, bands × temperatures), √(n(n+1)) in float32
    star: np.ndarray  # these three are the mesh's
    addresses: np.ndarray
    divisions: np.ndarray


class Draws(NamedTuple):
    """Pairs of phonons, in blocks of sixteen."""

    points: np.ndarray  # (blocks, 2, 16)
    bands: np.ndarray  # (blocks, 2, 16)
    weights: np.ndarray  # (blocks, temperatures, 16), float32


class _Scratch(NamedTuple):
    own: np.ndarray  # rows of the phonon table, one point a lane
    last: np.ndarray
    spreads: np.ndarray  # of the last phonon
    powers: np.ndarray  # see `fill_phases`
    phases: np.ndarray
    moves: np.ndarray  # how the two drawn phonons move each site
    drawn: np.ndarray  # their frequencies
    links: np.ndarray  # Φ contracted with both, a tile for each link
    summed: np.ndarray  # ... summed over links with the phase of q₃
    halfway: np.ndarray  # ... contracted with three bands of q₃
    tile: np.ndarray  # ... and with three of q
    strengths: np.ndarray  # |V|² δ/(ν ν₁ ν₂ ν₃), by the bands of q and q₃


def sum_processes(
    couplings: Couplings, phonons: Phonons, shape: Shape, points: np.ndarray, draws: Draws
) -> np.ndarray:
    """Σ weight · h₃ · strength over the blocks, (points, bands, temperatures, 16)."""
    temperatures = draws.weights.shape[1]
    bands, reach = phonons.spreads.shape[1] // temperatures, np.abs(couplings.shifts).max()
    sizes = [phonons.table.shape[1] * WIDTH] * 2 + [bands * temperatures * WIDTH]
    sizes += [3 * (2 * reach + 1) * PAIR, len(couplings.shifts) * PAIR]
    sizes += [6 * len(couplings.sites) * PAIR, PAIR, len(couplings.link_shifts) * TILE]
    sizes += [bands**2 * PAIR, 3 * bands * PAIR, TILE, bands**2 * WIDTH]
    sums = aligned_zeros(len(points), bands, temperatures, WIDTH)
    _sum(couplings, phonons, shape, points, draws, _Scratch._make(map(aligned_zeros, sizes)), sums)
    return sums


@compiled
def _sum(
    couplings: Couplings,
    phonons: Phonons,
    shape: Shape,
    points: np.ndarray,
    draws: Draws,
    work: _Scratch,
    sums: np.ndarray,
) -> None:
    table, bands, temperatures = phonons.table, sums.shape[1], sums.shape[2]
    lasts, stars = np.empty((len(points), WIDTH), np.int32), np.empty(WIDTH, np.int32)
    for block in range(len(draws.points)):
        _close_quartets(phonons, points, draws.points[block], lasts)
        for member in range(2):
            _move_sites(couplings, table, bands, draws, block, member, work)
        _contract_pair(couplings, work.moves, work.links)
        for index in range(len(points)):
            for k in range(table.shape[1]):
                store(work.own, k * WIDTH, broadcast(table, points[index] * table.shape[1] + k))
            gather(table, lasts[index], work.last)
            for lane in range(WIDTH):
                stars[lane] = phonons.star[lasts[index, lane]]
                coming = lasts[min(index + 1, len(points) - 1), lane] * table.shape[1]
                for k in range(0, min(table.shape[1], 16 * WIDTH), WIDTH):
                    prefetch(table, coming + k)
            gather(phonons.spreads, stars, work.spreads)
            fill_phases(couplings.shifts, work.last, bands, work.powers, work.phases)
            _sum_links(couplings, work.links, work.phases, work.summed)
            _find_strengths(couplings, work, bands, shape)
            for band in range(bands):
                for t in range(temperatures):
                    total = splat(0.0)
                    for last in range(bands):
                        strength = load(work.strengths, (band * bands + last) * WIDTH)
                        total += strength * load(work.spreads, (last * temperatures + t) * WIDTH)
                    weight = load(draws.weights, (block * temperatures + t) * WIDTH)
                    place = ((index * bands + band) * temperatures + t) * WIDTH
                    store(sums, place, load(sums, place) + weight * total)


@inlined
def _close_quartets(
    phonons: Phonons, points: np.ndarray, pairs: np.ndarray, lasts: np.ndarray
) -> None:
    """The points q₃, (points, 16)."""
    addresses, divisions = phonons.addresses, phonons.divisions
    lasts[:] = 0
    for lane in range(WIDTH):
        for axis in range(3):
            size = divisions[axis]
            rest = -(addresses[pairs[0, lane], axis] + addresses[pairs[1, lane], axis]) % size
            for index in range(len(points)):
                address = rest - addresses[points[index], axis]
                lasts[index, lane] = lasts[index, lane] * size + address + size * (address < 0)


@inlined
def _move_sites(
    couplings: Couplings,
    table: np.ndarray,
    bands: int,
    draws: Draws,
    block: int,
    member: int,
    work: _Scratch,
) -> None:
    """Each lane's own band takes the place of the first in a row, and then moves the sites."""
    rows = work.last
    for lane in range(WIDTH):
        row, band = table[draws.points[block, member, lane]], draws.bands[block, member, lane]
        for component in range(bands):
            source, target = amplitude_at(bands, component, band), amplitude_at(bands, component, 0)
            rows[target * WIDTH + lane] = row[source]
            rows[(target + 1) * WIDTH + lane] = row[source + 1]
        for k in range(band_at(bands, bands), len(row)):
            rows[k * WIDTH + lane] = row[k]
        work.drawn[member * WIDTH + lane] = row[band_at(bands, band)]
    fill_phases(couplings.shifts, rows, bands, work.powers, work.phases)
    for site in range(len(couplings.sites)):
        phase = load_complex(work.phases, couplings.sites[site, 0] * PAIR)
        for axis in range(3):
            place = amplitude_at(bands, 3 * couplings.sites[site, 1] + axis, 0) * WIDTH
            move = times(phase, load_complex(rows, place))
            store_complex(work.moves, ((3 * site + axis) * 2 + member) * PAIR, move)


@inlined
def _contract_pair(couplings: Couplings, moves: np.ndarray, links: np.ndarray) -> None:
    blocks, sites = couplings.blocks, couplings.cluster_sites
    for link in range(len(couplings.link_shifts)):
        top, middle, bottom = zero_row(), zero_row(), zero_row()
        for cluster in range(couplings.link_starts[link], couplings.link_starts[link + 1]):
            for i in range(3):
                b = (3 * sites[np.uint64(cluster), 0] + i) * 2 * PAIR
                for j in range(3):
                    c = (3 * sites[np.uint64(cluster), 1] + j) * 2 * PAIR
                    both = times(load_complex(moves, b), load_complex(moves, c + PAIR))
                    both = add_product(both, load_complex(moves, b + PAIR), load_complex(moves, c))
                    place = 81 * cluster + 27 * i + 9 * j
                    top = _add_constants(top, both, blocks, place)
                    middle = _add_constants(middle, both, blocks, place + 3)
                    bottom = _add_constants(bottom, both, blocks, place + 6)
        store_tile(links, link * TILE, (top, middle, bottom))


@inlined
def _add_constants(total: Row, factor: Complex, blocks: np.ndarray, place: int) -> Row:
    return (
        add_real(total[0], factor, broadcast(blocks, place)),
        add_real(total[1], factor, broadcast(blocks, place + 1)),
        add_real(total[2], factor, broadcast(blocks, place + 2)),
    )


@inlined
def _sum_links(
    couplings: Couplings, links: np.ndarray, phases: np.ndarray, summed: np.ndarray
) -> None:
    starts = couplings.pairs.term_starts
    for pair in range(len(starts) - 1):
        top, middle, bottom = zero_row(), zero_row(), zero_row()
        for link in range(starts[pair], starts[pair + 1]):
            phase = load_complex(phases, couplings.link_shifts[np.uint64(link)] * PAIR)
            top = add_scaled_row(top, phase, load_row(links, link * TILE))
            middle = add_scaled_row(middle, phase, load_row(links, link * TILE + 3 * PAIR))
            bottom = add_scaled_row(bottom, phase, load_row(links, link * TILE + 6 * PAIR))
        store_tile(summed, pair * TILE, (top, middle, bottom))


@inlined
def _find_strengths(couplings: Couplings, work: _Scratch, bands: int, shape: Shape) -> None:
    first, second = load_complex(work.drawn, 0)
    added, taken = first + second, first - second
    for lasts in range(bands // 3):
        for atom in range(bands // 3):
            tile = sparse_tile_product(couplings.pairs, work.summed, atom, work.last, lasts, bands)
            store_tile(work.halfway, atom * TILE, tile)
        for owns in range(bands // 3):
            store_tile(work.tile, 0, tile_product(work.own, owns, work.halfway, 0, bands))
            for k in range(9):
                band, last = 3 * owns + k // 3, 3 * lasts + k % 3
                own = load(work.own, band_at(bands, band) * WIDTH)
                other = load(work.last, band_at(bands, last) * WIDTH)
                # Every choice of signs but that in which all four phonons vanish.
                deltas = _delta(own + other - added, shape)
                deltas += _deltas(own + other, taken, shape) + _deltas(own - other, taken, shape)
                deltas += _deltas(own - other, added, shape)
                real, imag = load_complex(work.tile, k * PAIR)
                strength = (real * real + imag * imag) * deltas
                store(work.strengths, (band * bands + last) * WIDTH, strength)


@inlined
def _deltas(one: Lanes, other: Lanes, shape: Shape) -> Lanes:
    return _delta(one + other, shape) + _delta(one - other, shape)


@inlined
def _delta(mismatch: Lanes, shape: Shape) -> Lanes:
    one, inverse = splat(1.0), splat(1 / (shape.floor * shape.floor))
    inside = maximum(one - mismatch * mismatch * inverse, splat(0.0))
    return delta(one - inside, inverse, shape.gaussian)
