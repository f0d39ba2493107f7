"""The phonons of a mesh, laid out for kernels that take sixteen points at once."""

import numpy as np

from thermaflow.kernels.compiling import compiled, inlined
from thermaflow.kernels.complex_lanes import PAIR, load_complex, store_complex, times
from thermaflow.kernels.simd import WIDTH, splat
from thermaflow.kernels.threads import in_threads
from thermaflow.physics.phonons.solver.deltas import Widths
from thermaflow.physics.phonons.solver.modes import Modes


@inlined
def amplitude_at(bands: int, component: int, band: int) -> int:
    """Where a real part is in a row of the phonon table. Three bands lie side by side."""
    return 2 * ((band // 3 * bands + component) * 3 + band % 3)


@inlined
def band_at(bands: int, band: int) -> int:
    """Where a band's frequency is; the three components of its slope follow."""
    return 2 * bands * bands + 4 * band


def phonon_table(modes: Modes, widths: Widths) -> np.ndarray:
    """One float32 row for each point of the mesh, rotated from its star's leader.

    A row holds the amplitudes e/√(mν), then each band's frequency and slope (see `Widths`), then
    the cosine and sine of the phase along each lattice vector.
    """
    mesh, bands = modes.mesh, modes.frequencies.shape[1]
    roots = modes.alive / np.sqrt(np.where(modes.alive, modes.frequencies, 1))
    amplitudes = modes.eigenvectors * roots[:, None] / np.repeat(np.sqrt(modes.masses), 3)[:, None]
    table = np.empty((mesh.size, 2 * bands**2 + 4 * bands + 6), dtype=np.float32)
    operations = mesh.operations
    leaders = amplitudes, modes.frequencies, widths.slopes
    moves = operations.on_wavevectors, operations.rotations, operations.signs
    inputs = (*leaders, *moves, operations.images, operations.shifts)
    angles = mesh.addresses @ (mesh.steps @ modes.lattice.T)
    size = 1 + 500_000 // table.shape[1]
    in_threads(
        lambda s: _fill(table[s], mesh.star[s], mesh.operation[s], angles[s], inputs),
        [slice(start, start + size) for start in range(0, mesh.size, size)],
    )
    return table


@compiled
def _fill(
    table: np.ndarray, stars: np.ndarray, operations: np.ndarray, angles: np.ndarray, inputs: tuple
) -> None:
    amplitudes, frequencies, slopes, on_slopes, rotations, signs, targets, shifts = inputs
    bands = frequencies.shape[1]
    for point in range(len(table)):
        star, op = stars[point], operations[point]
        for atom in range(bands // 3):
            angle = 0.0
            for axis in range(3):
                angle -= angles[point, axis] * shifts[op, atom, axis]
            cos, sin = np.cos(angle), np.sin(angle)
            for axis in range(3):
                for band in range(bands):
                    real, imag = 0.0, 0.0
                    for k in range(3):
                        value = amplitudes[star, 3 * atom + k, band]
                        real += rotations[op, axis, k] * value.real
                        imag += rotations[op, axis, k] * value.imag
                    place = amplitude_at(bands, 3 * targets[op, atom] + axis, band)
                    table[point, place] = cos * real - sin * signs[op] * imag
                    table[point, place + 1] = sin * real + cos * signs[op] * imag
        for band in range(bands):
            table[point, band_at(bands, band)] = frequencies[star, band]
            for axis in range(3):
                slope = 0.0
                for k in range(3):
                    slope += on_slopes[op, axis, k] * slopes[star, band, k]
                table[point, band_at(bands, band) + 1 + axis] = slope
        for axis in range(3):
            table[point, band_at(bands, bands) + 2 * axis] = np.cos(angles[point, axis])
            table[point, band_at(bands, bands) + 2 * axis + 1] = np.sin(angles[point, axis])


@inlined
def gather(table: np.ndarray, points: np.ndarray, rows: np.ndarray) -> None:
    """Put the rows of sixteen points in `rows`, one point a lane."""
    for start in range(0, table.shape[1], 64):
        for lane in range(WIDTH):
            point = np.uint64(points[lane])
            for k in range(start, min(start + 64, table.shape[1])):
                rows[np.uint64(k * WIDTH + lane)] = table[point, np.uint64(k)]


@inlined
def fill_phases(
    shifts: np.ndarray, rows: np.ndarray, bands: int, powers: np.ndarray, phases: np.ndarray
) -> None:
    """exp(iq·R) for each shift. `powers` is room for 3 (2 max|R| + 1) complex lanes."""
    span = len(powers) // (3 * PAIR)
    reach = span // 2
    for axis in range(3):
        unit = load_complex(rows, band_at(bands, bands) * WIDTH + axis * PAIR)
        power = splat(1.0), splat(0.0)
        for n in range(reach + 1):
            store_complex(powers, (axis * span + reach + n) * PAIR, power)
            store_complex(
                powers, (axis * span + reach - n) * PAIR, (power[0], splat(0.0) - power[1])
            )
            power = times(power, unit)
    for k in range(len(shifts)):
        phase = load_complex(powers, (reach + shifts[k, 0]) * PAIR)
        for axis in range(1, 3):
            phase = times(
                phase, load_complex(powers, (axis * span + reach + shifts[k, axis]) * PAIR)
            )
        store_complex(phases, k * PAIR, phase)
