"""The convolution of thermaflow.potentials.kernels on a CUDA GPU, for training alone.

A warp takes one strip, which is 32 channels on one path, through a run of atoms. All arrays are
flat. Features lie degree after degree, each as (atoms, components, channels).
"""

from numba import cuda, float32, uint64

from thermaflow.potentials.kernels.convolution import MAX_COMPONENTS
from thermaflow.potentials.kernels.edges import DESCRIPTION, HARMONICS, SLOPES, SPLINES, VALUES

LANES, WARPS, RUN = 32, 4, 4  # channels in a strip; warps in a block; atoms for a warp
TUNED_SPLINES = 40  # in a table that has a gradient
# The columns of the table of strips.
ROWS, COLUMNS, COMPONENTS, SENT, SENT_STRIDE, GATHERED, GATHERED_STRIDE, COUPLING, TABLE = range(9)
FIELDS = 9

_SUMS, _TABLE = MAX_COMPONENTS**2, TUNED_SPLINES * LANES
_SHARED = WARPS * _TABLE
inlined = cuda.jit(device=True, forceinline=True, fastmath=True)


@inlined
def get(array, index):
    return array[uint64(index)]  # unsigned, so that nothing checks for a negative index


def for_each_degree(kernel):
    """Inline `kernel` once for each pair of degrees, so that its sums stay in registers."""

    @inlined
    def for_columns(rows, columns, arrays):
        if columns == 1:
            kernel(rows, 1, arrays)
        elif columns == 3:
            kernel(rows, 3, arrays)
        elif columns == 5:
            kernel(rows, 5, arrays)
        else:
            kernel(rows, 7, arrays)

    @inlined
    def dispatch(arrays):
        strip = cuda.blockIdx.x * FIELDS
        rows, columns = get(arrays[0], strip + ROWS), get(arrays[0], strip + COLUMNS)
        if rows == 1:
            for_columns(1, columns, arrays)
        elif rows == 3:
            for_columns(3, columns, arrays)
        elif rows == 5:
            for_columns(5, columns, arrays)
        else:
            for_columns(7, columns, arrays)

    return dispatch


@for_each_degree
@inlined
def _gather_strip(rows, columns, arrays):
    strips, couplings, table, bounds, senders, descriptions, first_splines, sent, gathered = arrays
    strip, lane = cuda.blockIdx.x * FIELDS, cuda.threadIdx.x
    sent_start, sent_stride = get(strips, strip + SENT) + lane, get(strips, strip + SENT_STRIDE)
    table_start, components = get(strips, strip + TABLE) + lane, get(strips, strip + COMPONENTS)
    first_atom = (cuda.blockIdx.y * WARPS + cuda.threadIdx.y) * RUN
    sums = cuda.local.array(_SUMS, float32)
    for atom in range(first_atom, first_atom + RUN):
        for i in range(rows):
            for j in range(columns):
                sums[i * columns + j] = 0
        for edge in range(get(bounds, atom), get(bounds, atom + 1)):
            first, row = get(first_splines, edge), edge * DESCRIPTION
            sender = sent_start + get(senders, edge) * rows * sent_stride
            if first < 0:  # beyond the reach
                continue
            weight = float32(0)
            for n in range(SPLINES):
                coefficient = get(table, table_start + (first + n) * LANES)
                weight += coefficient * get(descriptions, row + VALUES + n)
            for i in range(rows):
                weighted = weight * get(sent, sender + i * sent_stride)
                for j in range(columns):
                    harmonic = get(descriptions, row + (columns // 2) * (columns // 2) + j)
                    sums[i * columns + j] += weighted * harmonic
        for k in range(components):
            total, coupling = float32(0), get(strips, strip + COUPLING) + k * _SUMS
            for i in range(rows):
                for j in range(columns):
                    factor = get(couplings, coupling + i * MAX_COMPONENTS + j)
                    total += sums[i * columns + j] * factor
            at = (atom * components + k) * get(strips, strip + GATHERED_STRIDE)
            gathered[uint64(get(strips, strip + GATHERED) + at + lane)] = total


@inlined
def add_over_lanes(values, columns, target, row):
    """Add each of `values`, summed over the warp, to an edge's gradient; the first is the length's.

    While several values are left, a lane hands half of its own to a partner and takes the rest.
    """
    lane, count = cuda.threadIdx.x, 1 if columns == 1 else 4 if columns == 3 else 8
    for level in range(5):
        half, partner = count >> (level + 1), 16 >> level
        upper = (lane & partner) != 0
        for i in range(4):
            if i < half:
                low, high = values[i], values[i + half]
                taken = cuda.shfl_xor_sync(-1, low if upper else high, partner)
                values[i] = (high if upper else low) + taken
        if half == 0:
            values[0] += cuda.shfl_xor_sync(-1, values[0], partner)
    index = uint64(lane) // uint64(LANES // count)
    if (lane & (LANES // count - 1)) == 0 and index <= uint64(columns):
        degree_start = uint64((columns // 2) * (columns // 2) - 1)
        slot = index + degree_start if index else index
        cuda.atomic.add(target, uint64(row) + slot, values[0])


@for_each_degree
@inlined
def _scatter_strip(rows, columns, arrays):
    strips, couplings, table, bounds, senders, descriptions, first_splines, sent = arrays[:8]
    d_gathered, d_sent, d_edges, d_own, tuning = arrays[8:]
    strip, lane = cuda.blockIdx.x * FIELDS, cuda.threadIdx.x
    sent_start, sent_stride = get(strips, strip + SENT) + lane, get(strips, strip + SENT_STRIDE)
    table_start, components = get(strips, strip + TABLE) + lane, get(strips, strip + COMPONENTS)
    first_atom = (cuda.blockIdx.y * WARPS + cuda.threadIdx.y) * RUN
    d_sums = cuda.local.array(_SUMS, float32)
    harmonics, d_row = cuda.local.array(8, float32), cuda.local.array(8, float32)
    for atom in range(first_atom, first_atom + RUN):
        for i in range(rows):
            for j in range(columns):
                d_sums[i * columns + j] = 0
        for k in range(components):
            at = (atom * components + k) * get(strips, strip + GATHERED_STRIDE)
            d_total = get(d_gathered, get(strips, strip + GATHERED) + at + lane)
            coupling = get(strips, strip + COUPLING) + k * _SUMS
            for i in range(rows):
                for j in range(columns):
                    factor = get(couplings, coupling + i * MAX_COMPONENTS + j)
                    d_sums[i * columns + j] += d_total * factor
        for edge in range(get(bounds, atom), get(bounds, atom + 1)):
            first, row = get(first_splines, edge), edge * DESCRIPTION
            sender = sent_start + get(senders, edge) * rows * sent_stride
            if first < 0:
                continue
            weight = slope = d_weight = float32(0)
            for n in range(SPLINES):
                coefficient = get(table, table_start + (first + n) * LANES)
                weight += coefficient * get(descriptions, row + VALUES + n)
                slope += coefficient * get(descriptions, row + SLOPES + n)
            for j in range(8):
                d_row[j] = 0
            for j in range(columns):
                harmonics[j] = get(descriptions, row + (columns // 2) * (columns // 2) + j)
            for i in range(rows):
                feature, d_weighted = get(sent, sender + i * sent_stride), float32(0)
                for j in range(columns):
                    d_weighted += d_sums[i * columns + j] * harmonics[j]
                    d_row[1 + j] += d_sums[i * columns + j] * (feature * weight)
                d_weight += d_weighted * feature
                cuda.atomic.add(d_sent, uint64(sender + i * sent_stride), d_weighted * weight)
            d_row[0] = d_weight * slope
            add_over_lanes(d_row, columns, d_edges, edge * HARMONICS)
            if tuning:
                for n in range(SPLINES):
                    at = cuda.threadIdx.y * _TABLE + (first + n) * LANES + lane
                    d_own[uint64(at)] += d_weight * get(descriptions, row + VALUES + n)


@cuda.jit(fastmath=True)
def gather(strips, couplings, table, bounds, senders, descriptions, first_splines, sent, gathered):
    edges = (bounds, senders, descriptions, first_splines)
    _gather_strip((strips, couplings, table) + edges + (sent, gathered))  # noqa: RUF005


@cuda.jit(fastmath=True, max_registers=128)
def scatter(
    strips, couplings, table, bounds, senders, descriptions, first_splines, sent,
    d_gathered, d_sent, d_edges, d_table,
):  # fmt: skip
    """Add to the three gradients. `d_table` is left out unless it has the size of `table`."""
    d_own, tuning = cuda.shared.array(_SHARED, float32), len(d_table) == len(table)
    own = cuda.threadIdx.y * _TABLE + cuda.threadIdx.x
    for n in range(TUNED_SPLINES):
        d_own[own + n * LANES] = 0
    inputs = (strips, couplings, table, bounds, senders, descriptions, first_splines, sent)
    _scatter_strip(inputs + (d_gathered, d_sent, d_edges, d_own, tuning))  # noqa: RUF005
    if tuning:
        start = get(strips, cuda.blockIdx.x * FIELDS + TABLE) + cuda.threadIdx.x
        for n in range(TUNED_SPLINES):
            cuda.atomic.add(d_table, start + n * LANES, d_own[own + n * LANES])
