"""The convolution over neighbours, fused so that no message is ever stored.

A path couples features x of one degree with harmonics Y of another into a third:

    gathered[atom, k, channel] = Σ_ij coupling[k, i, j] Σ_edges w[channel](r) x[i, channel] Y[j]

The sum over an atom's edges comes first and stays in registers, so the coupling coefficients are
applied once per atom rather than once per edge. The radial weight w is read from a spline.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from thermaflow.kernels.compiling import compiled, inlined
from thermaflow.kernels.simd import NATIVE_WIDTH as LANES
from thermaflow.kernels.simd import aligned_copy, aligned_zeros, constructors, lane_sum, store
from thermaflow.potentials.kernels.edges import (
    DESCRIPTION,
    HARMONICS,
    MAX_DEGREE,
    SLOPES,
    SPLINES,
    VALUES,
)
from thermaflow.potentials.kernels.linear import degree_offsets

load, splat, broadcast, registers = constructors(LANES)

MAX_COMPONENTS = 2 * MAX_DEGREE + 1

# One vector of channels on one path. The fields from `sent` on are offsets and strides.
_STRIP = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("sent_degree", "edge_degree", "components"),
            *("sent", "sent_stride", "gathered", "gathered_stride", "coupling", "table"),
        )
    ]
)


class Edges(NamedTuple):
    """The edges that end on a run of atoms, sorted by that atom."""

    bounds: np.ndarray  # (atoms + 1,), each atom's first edge
    senders: np.ndarray  # (edges,)
    descriptions: np.ndarray  # (edges, DESCRIPTION)
    first_splines: np.ndarray  # (edges,)


class Convolution:
    """One layer's paths.

    `paths` (paths, 3) holds the degrees of x, Y and the result, and `couplings` the coefficients
    (paths, k, i, j), padded to MAX_COMPONENTS. `radial` (B-splines, weights) holds path after
    path, channel by channel. `channels` counts the channels of x per degree.
    """

    def __init__(
        self, channels: Sequence[int], paths: np.ndarray, couplings: np.ndarray, radial: np.ndarray
    ) -> None:
        widths = np.asarray(channels)[paths[:, 0]]
        gathered_channels = np.bincount(paths[:, 2], widths).astype(int).tolist()
        sent, gathered = degree_offsets(channels), degree_offsets(gathered_channels)
        self.width = int(gathered[-1])
        strips: list[tuple[int, ...]] = []
        for path, (first, second, third) in enumerate(paths):
            for channel in range(0, widths[path], LANES):
                strips.append(
                    (
                        *(first, second, 2 * third + 1),
                        *(sent[first] + channel, widths[path]),
                        *(gathered[third] + channel, gathered_channels[third]),
                        *(path * MAX_COMPONENTS**3, len(strips) * len(radial) * LANES),
                    )
                )
            gathered[third] += widths[path]
        # Strips that read the same features follow one another, while those are in cache.
        self._strips = np.sort(np.array(strips, _STRIP), order=["sent", "edge_degree"])
        self._couplings = aligned_copy(couplings)
        self._table = aligned_copy(radial.reshape(len(radial), -1, LANES).swapaxes(0, 1))

    def __call__(
        self, edges: Edges, sent: np.ndarray, gathered: np.ndarray | None = None
    ) -> np.ndarray:
        """What the run of atoms gathers from the features that all atoms have `sent`."""
        if gathered is None:
            gathered = aligned_zeros(len(edges.bounds) - 1, self.width)
        _gather(self._strips, (self._couplings, self._table, *edges, sent, gathered))
        return gathered

    def add_gradient(
        self,
        edges: Edges,
        sent: np.ndarray,
        d_gathered: np.ndarray,
        d_sent: np.ndarray,
        d_edges: np.ndarray,
        d_table: np.ndarray | None = None,
    ) -> None:
        """Add to the gradients `d_sent`, `d_edges` (see `edges.vectors_gradient`) and `d_table`."""
        first, last = edges.bounds[0], edges.bounds[-1]
        d_lanes = aligned_zeros(HARMONICS * (last - first), LANES)
        arrays = (self._couplings, self._table, *edges, sent, d_gathered, d_sent, d_lanes)
        wanted = self._table[:0] if d_table is None else d_table
        _scatter(self._strips, (*arrays, wanted), d_edges[first:last])

    def empty_table(self) -> np.ndarray:
        return aligned_zeros(*self._table.shape)

    @staticmethod
    def as_radial(table: np.ndarray) -> np.ndarray:
        """From the kernels' layout back to that of `radial`."""
        return table.swapaxes(0, 1).reshape(table.shape[1], -1)


def _unrolled(kernel: Callable[..., None]) -> Callable[..., None]:
    """Inline `kernel` once per pair of degrees, so that LLVM unrolls its loops over components."""

    @inlined
    def for_edge_degree(rows: int, strip: Any, arrays: tuple) -> None:
        if strip.edge_degree == 0:
            kernel(rows, 1, strip, arrays)
        elif strip.edge_degree == 1:
            kernel(rows, 3, strip, arrays)
        elif strip.edge_degree == 2:
            kernel(rows, 5, strip, arrays)
        else:
            kernel(rows, 7, strip, arrays)

    @inlined
    def for_degrees(strip: Any, arrays: tuple) -> None:
        if strip.sent_degree == 0:
            for_edge_degree(1, strip, arrays)
        elif strip.sent_degree == 1:
            for_edge_degree(3, strip, arrays)
        elif strip.sent_degree == 2:
            for_edge_degree(5, strip, arrays)
        else:
            for_edge_degree(7, strip, arrays)

    return for_degrees


@_unrolled
@inlined
def _gather_strip(rows: int, columns: int, strip: Any, arrays: tuple) -> None:
    couplings, table, bounds, senders, descriptions, first_splines, sent, gathered = arrays
    sent_start, sent_stride, table_start = strip.sent, strip.sent_stride, strip.table
    first_harmonic = (columns // 2) ** 2
    sums = registers()
    for atom in range(len(bounds) - 1):
        for i in range(rows):
            for j in range(columns):
                sums[i * columns + j] = splat(0.0)
        for edge in range(bounds[atom], bounds[atom + 1]):
            description = edge * DESCRIPTION
            spline = table_start + first_splines[np.uintp(edge)] * LANES
            weight = splat(0.0)
            for n in range(SPLINES):
                coefficient = load(table, spline + n * LANES)
                weight += coefficient * broadcast(descriptions, description + VALUES + n)
            sender = senders[np.uintp(edge)] * sent.shape[1] + sent_start
            for i in range(rows):
                weighted = weight * load(sent, sender + i * sent_stride)
                for j in range(columns):
                    harmonic = broadcast(descriptions, description + first_harmonic + j)
                    sums[i * columns + j] += weighted * harmonic
        for k in range(strip.components):
            total = splat(0.0)
            for i in range(rows):
                coupling = strip.coupling + (k * MAX_COMPONENTS + i) * MAX_COMPONENTS
                partial = splat(0.0)
                for j in range(columns):
                    partial += sums[i * columns + j] * broadcast(couplings, coupling + j)
                total += partial
            at = atom * gathered.shape[1] + strip.gathered + k * strip.gathered_stride
            store(gathered, at, total)


@_unrolled
@inlined
def _scatter_strip(rows: int, columns: int, strip: Any, arrays: tuple) -> None:
    couplings, table, bounds, senders, descriptions, first_splines = arrays[:6]
    sent, d_gathered, d_sent, d_lanes, d_table = arrays[6:]
    sent_start, sent_stride, table_start = strip.sent, strip.sent_stride, strip.table
    first_harmonic = (columns // 2) ** 2
    first_edge, edges = bounds[0], bounds[-1] - bounds[0]
    d_sums, harmonics, d_harmonics = registers(), registers(), registers()
    for atom in range(len(bounds) - 1):
        for i in range(rows):
            for j in range(columns):
                d_sums[i * columns + j] = splat(0.0)
        for k in range(strip.components):
            at = atom * d_gathered.shape[1] + strip.gathered + k * strip.gathered_stride
            d_total = load(d_gathered, at)
            for i in range(rows):
                coupling = strip.coupling + (k * MAX_COMPONENTS + i) * MAX_COMPONENTS
                for j in range(columns):
                    d_sums[i * columns + j] += d_total * broadcast(couplings, coupling + j)
        for edge in range(bounds[atom], bounds[atom + 1]):
            description = edge * DESCRIPTION
            spline = table_start + first_splines[np.uintp(edge)] * LANES
            weight = slope = d_weight = splat(0.0)
            for n in range(SPLINES):
                coefficient = load(table, spline + n * LANES)
                weight += coefficient * broadcast(descriptions, description + VALUES + n)
                slope += coefficient * broadcast(descriptions, description + SLOPES + n)
            for j in range(columns):
                harmonics[j] = broadcast(descriptions, description + first_harmonic + j)
                d_harmonics[j] = splat(0.0)
            sender = senders[np.uintp(edge)] * sent.shape[1] + sent_start
            for i in range(rows):
                at = sender + i * sent_stride
                feature = load(sent, at)
                d_weighted = splat(0.0)
                for j in range(columns):
                    d_weighted += d_sums[i * columns + j] * harmonics[j]
                    d_harmonics[j] += d_sums[i * columns + j] * feature
                d_weight += d_weighted * feature
                store(d_sent, at, load(d_sent, at) + d_weighted * weight)
            at = (edge - first_edge) * LANES
            store(d_lanes, at, load(d_lanes, at) + d_weight * slope)
            if columns > 1:
                for j in range(columns):
                    at = (first_harmonic * edges + (edge - first_edge) * columns + j) * LANES
                    store(d_lanes, at, load(d_lanes, at) + d_harmonics[j] * weight)
            if len(d_table):
                for n in range(SPLINES):
                    at, value = spline + n * LANES, description + VALUES + n
                    change = d_weight * broadcast(descriptions, value)
                    store(d_table, at, load(d_table, at) + change)


@compiled
def _gather(strips: np.ndarray, arrays: tuple) -> None:
    for strip in strips:
        _gather_strip(strip, arrays)


@compiled
def _scatter(strips: np.ndarray, arrays: tuple, d_edges: np.ndarray) -> None:
    for strip in strips:
        _scatter_strip(strip, arrays)
    # Lanes are summed only now. They lie degree after degree, each as (edges, components).
    d_lanes, at = arrays[-2], 0
    for degree in range(MAX_DEGREE + 1):
        for edge in range(len(d_edges)):
            for harmonic in range(degree**2, (degree + 1) ** 2):
                d_edges[edge, harmonic] += lane_sum(load(d_lanes, at))
                at += LANES
