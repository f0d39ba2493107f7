"""The embedded model's architecture, and the weights that its training starts from."""

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from scipy.interpolate import BSpline

from thermaflow.engines.weights import weights_of
from thermaflow.potentials.kernels.edges import SPLINES
from thermaflow.potentials.network import Arrays
from thermaflow.potentials.splines import clamped_knots, fit_splines

WAVES = 18  # the smooth functions of which a change to a radial function is made


def radii() -> np.ndarray:
    """Å. Small atoms have many neighbours within a short reach, and large ones need a long one."""
    numbers = np.arange(len(chemical_symbols))
    found = np.select([numbers <= 10, numbers <= 36], [2.55, 2.9], 3.0)
    found[[atomic_numbers[each] for each in ("Na", "Ca", "Sr", "Xe")]] = 3.1
    found[[atomic_numbers[each] for each in ("K", "Rb", "Cs", "Ba")]] = 3.3
    return found


def starting_arrays() -> Arrays:
    """7net-l3i5 with a longer reach, coarser splines, and only the paths that keep parity."""
    published = weights_of("7net-l3i5").arrays()
    cutoff = 2 * radii().max()
    knots = clamped_knots(cutoff, count=36, offset=2.0)
    arrays = published | {"cutoff": np.array(cutoff), "knots": knots, "radii": radii()}
    for layer in range(published["layers"]):
        paths = published[f"{layer}.paths"]
        kept = paths.sum(axis=1) % 2 == 0
        widths = [len(published[f"{layer}.send.{degree}"]) for degree in paths[:, 0]]
        columns, results = np.repeat(kept, widths), np.repeat(paths[:, 2], widths)
        old = BSpline(published["knots"], published[f"{layer}.radial"][:, columns], SPLINES - 1)
        arrays[f"{layer}.radial"] = fit_splines(
            lambda lengths, old=old: old(np.clip(lengths, 0.45, published["cutoff"])), knots
        )
        for name in ("paths", "couplings"):
            arrays[f"{layer}.{name}"] = published[f"{layer}.{name}"][kept]
        for degree in np.unique(results):
            name = f"{layer}.receive.{degree}"
            arrays[name] = published[name][columns[results == degree]]
    return arrays


def radial_waves(knots: np.ndarray) -> np.ndarray:
    """(B-splines, WAVES). Short waves are small, since third derivatives have to stay smooth."""

    def waves(lengths: np.ndarray) -> np.ndarray:
        phase = np.log1p(lengths / 3) / np.log1p(knots[-1] / 3)
        orders = np.arange(WAVES)
        typical = 0.12 + 6 * np.exp(-lengths / 1.1)
        return typical[:, None] * np.cos(np.pi * np.outer(phase, orders)) / (1 + (orders / 7) ** 2)

    return fit_splines(waves, knots)
