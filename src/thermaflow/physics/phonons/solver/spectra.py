"""Curves for a report, as plain lists whose size does not grow with the mesh."""

from itertools import pairwise
from typing import Any

import numpy as np

from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.lattices import reciprocal_basis
from thermaflow.physics.phonons.solver.deltas import Widths, choose_widths
from thermaflow.physics.phonons.solver.solution import Solution
from thermaflow.physics.phonons.solver.terms.isotopes import density_of_states

CURVE_POINTS = 200
MOST_LIFETIMES = 2000


def dispersion(matrix: DynamicalMatrix) -> dict[str, Any]:
    """Bands along ASE's standard path. Where the path jumps, a distance repeats."""
    from ase.cell import Cell as Lattice
    from ase.dft.kpoints import parse_path_string

    cell = matrix.cell
    path = Lattice(cell.lattice).bandpath(npoints=0)
    reciprocal = reciprocal_basis(cell.lattice)
    runs = parse_path_string(path.path)
    corners = [np.array([path.special_points[name] for name in run]) @ reciprocal for run in runs]
    length = sum(np.linalg.norm(np.diff(run, axis=0), axis=1).sum() for run in corners)
    wavevectors, distances, ticks = [], [], [0.0]
    labels: list[str] = []
    for names, run in zip(runs, corners, strict=True):
        names = ["Γ" if name == "G" else name for name in names]
        labels[-1:] = ["|".join([*labels[-1:], names[0]]), *names[1:]]
        for start, end in pairwise(run):
            size = float(np.linalg.norm(end - start))
            # Just inside the ends, so that a polar crystal keeps its LO branch at Γ.
            steps = np.linspace(1e-4, 1 - 1e-4, 2 + int(CURVE_POINTS * size / length))
            wavevectors.append(start + steps[:, None] * (end - start))
            distances.append(ticks[-1] + steps * size)
            ticks.append(ticks[-1] + size)
    return {
        "distances": _plain(np.concatenate(distances)),
        "frequencies": _plain(matrix.frequencies(np.concatenate(wavevectors)).T),
        "labels": labels,
        "label_distances": _plain(np.array(ticks)),
    }


def mode_curves(solution: Solution) -> dict[str, Any]:
    modes = solution.modes
    alive = modes.alive
    kappa = solution.mode_kappa.reshape(alive.size, -1)
    weights = np.repeat(modes.mesh.weights, alive.shape[1])[:, None]
    values = np.hstack([np.ones((alive.size, 1)), kappa * modes.mesh.size / weights])
    # A curve has no second sum to smooth it, so it takes wider deltas than the rates do.
    shape, slopes = choose_widths(modes)
    grid, fine = density_of_states(
        modes, Widths(shape._replace(floor=4 * shape.floor), 2 * slopes), values
    )
    # Bins of equal width keep the area under each curve.
    edges = np.linspace(0, grid[-1], CURVE_POINTS + 1)
    below = np.cumsum(fine, axis=0) * grid[1]
    curves = np.diff([np.interp(edges, grid + grid[1] / 2, curve, left=0) for curve in below.T])
    curves /= edges[1]
    centres = _plain(edges[:-1] + edges[1] / 2)

    paths = (modes.speeds[..., None] * solution.lifetimes).reshape(kappa.shape) / 10  # nm
    lengths = np.geomspace(0.1, max(1.01 * paths.max(), 1), CURVE_POINTS)
    cumulative = [
        np.bincount(np.searchsorted(lengths, path), parts, CURVE_POINTS).cumsum()
        for path, parts in zip(paths.T, kappa.T, strict=True)
    ]

    order = np.argsort(modes.frequencies[alive])
    shown = order[:: -(-len(order) // MOST_LIFETIMES)]
    return {
        "density_of_states": {"frequencies": centres, "states": _plain(curves[0])},
        "lifetimes": {
            "frequencies": _plain(modes.frequencies[alive][shown]),
            "lifetimes": _plain(solution.lifetimes[alive][shown].T),
            "speeds": _plain(modes.speeds[alive][shown] / 10),  # km/s
        },
        "spectral_kappa": {"frequencies": centres, "kappa": _plain(curves[1:])},
        "cumulative_kappa": {
            "mean_free_paths": _plain(lengths),
            "kappa": _plain(np.array(cumulative)),
        },
    }


def _plain(values: np.ndarray) -> list:
    return np.vectorize(lambda value: float(f"{value:.5g}"))(values).tolist()
