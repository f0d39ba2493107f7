"""Third-order constants and phonons, laid out for the kernel in `processes`."""

from typing import NamedTuple

import numpy as np

from thermaflow.physics.phonons.force_constants import Triplets
from thermaflow.physics.phonons.solver.compiling import compiled, inlined
from thermaflow.physics.phonons.solver.deltas import Widths
from thermaflow.physics.phonons.solver.lanes import WIDTH
from thermaflow.physics.phonons.solver.modes import Modes
from thermaflow.physics.phonons.solver.threads import in_threads


class Couplings(NamedTuple):
    """Φ(0a, R′b, R″c), sorted so that each level below is a run of the next.

    A pair (b, c) has terms, one for each R′ − R″. A term has links, one for each atom a.
    A link has clusters, one for each R″.
    """

    shifts: np.ndarray  # (shifts, 3), every lattice vector that gives a phase
    pair_starts: np.ndarray  # (atoms² + 1,)
    term_shifts: np.ndarray  # (terms,), R′ − R″ as an index into `shifts`
    term_starts: np.ndarray  # (terms + 1,)
    link_atoms: np.ndarray  # (links,)
    link_starts: np.ndarray  # (links + 1,)
    cluster_shifts: np.ndarray  # (clusters,), −R″ as an index into `shifts`
    blocks: np.ndarray  # (clusters, 3, 16), eV/Å³; the last two directions fill nine lanes


def arrange_couplings(triplets: Triplets, atom_count: int) -> Couplings:
    keep = triplets.blocks.any(axis=(1, 2, 3))
    atoms, (second, third) = triplets.atoms[keep], triplets.shifts[keep].transpose(1, 0, 2)
    vectors = np.concatenate([second - third, -third])
    _, found, which = np.unique(
        vectors @ [1 << 40, 1 << 20, 1], return_index=True, return_inverse=True
    )
    between, back = which.reshape(2, -1)
    term = (atoms[:, 1] * atom_count + atoms[:, 2]) * len(found) + between
    link = term * atom_count + atoms[:, 0]
    order = np.argsort(link, kind="stable")
    links, link_starts = np.unique(link[order], return_index=True)
    terms, term_starts = np.unique(links // atom_count, return_index=True)
    blocks = np.zeros((len(order), 3, WIDTH), dtype=np.float32)
    blocks[..., :9] = triplets.blocks[keep][order].reshape(-1, 3, 9)
    return Couplings(
        np.ascontiguousarray(vectors[found], dtype=np.int64),
        np.searchsorted(terms // len(found), np.arange(atom_count**2 + 1)),
        terms % len(found),
        np.append(term_starts, len(links)),
        links % atom_count,
        np.append(link_starts, len(order)),
        back[order],
        blocks,
    )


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
    inputs = (
        amplitudes,
        modes.frequencies,
        widths.slopes,
        np.ascontiguousarray(operations.on_wavevectors),
        np.ascontiguousarray(operations.rotations),
        operations.signs,
        operations.targets,
        np.rint(operations.shifts @ np.linalg.inv(modes.lattice)),
    )
    angles = mesh.addresses @ (mesh.steps @ modes.lattice.T)
    size = 1 + 500_000 // table.shape[1]
    in_threads(
        lambda s: _fill(table[s], mesh.star[s], mesh.operation[s], angles[s], *inputs),
        [slice(start, start + size) for start in range(0, mesh.size, size)],
    )
    return table


@compiled
def _fill(
    table: np.ndarray,
    stars: np.ndarray,
    operations: np.ndarray,
    angles: np.ndarray,
    amplitudes: np.ndarray,
    frequencies: np.ndarray,
    slopes: np.ndarray,
    on_slopes: np.ndarray,
    rotations: np.ndarray,
    signs: np.ndarray,
    targets: np.ndarray,
    shifts: np.ndarray,
) -> None:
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
