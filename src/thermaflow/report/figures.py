"""Figures as plain values, which `charts.js` draws.

A figure has a `title`, axes `x` and `y` (`label`, and optionally `log` or `ticks`), and `series`.
A series has a `kind` (line, points or bars), `x` and `y`, and optionally a `name`, point `labels`,
`errors`, or more lines on the same x in `more`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Figure = dict[str, Any]

KAPPA = "κ (W/(m K))"
PARTS = {
    "kappa_particle": "particle",  # which rows of release 0.1 lack
    "kappa_coherent": "coherent",
    "kappa_single_mode": "single-mode",
}
FREQUENCY = "Frequency (THz)"
MOST_LIFETIMES = 250  # keeps a report on thousands of materials small


def figure(title: str, x: str | dict, y: str | dict, *series: dict, **options: Any) -> Figure:
    x_axis, y_axis = ({"label": axis} if isinstance(axis, str) else axis for axis in (x, y))
    return {"title": title, "x": x_axis, "y": y_axis, "series": list(series), **options}


def series(kind: str, x: Sequence, y: Sequence, name: str | None = None, **more: Any) -> dict:
    return {"kind": kind, "x": _short(x), "y": _short(y), "name": name, **more}


def material_figures(row: Mapping[str, Any], curves: Mapping[str, Any] | None) -> Iterator[Figure]:
    if not row.get("kappa"):
        return
    temperatures = row["temperatures"]
    total = series("line", temperatures, row["kappa"], "κ, 95% error", errors=row["kappa_error"])
    parts = [
        series("points", temperatures, row[key], name)
        for key, name in PARTS.items()
        if row.get(key)
    ]
    yield figure("Conductivity", "T (K)", {"label": KAPPA, "zero": True}, total, *parts)
    if curves is None:
        return

    def by_temperature(kind: str, x: Sequence, ys: Sequence[Sequence], step: int) -> list[dict]:
        pairs = zip(temperatures, ys, strict=True)
        return [series(kind, x[::step], y[::step], f"{t:g} K") for t, y in pairs]

    bands = curves["dispersion"]
    path = {"label": "", "ticks": list(zip(bands["label_distances"], bands["labels"], strict=True))}
    first, *others = bands["frequencies"]
    lines = series("line", bands["distances"], first, more=_short(others))
    yield figure("Dispersion", path, FREQUENCY, lines)

    cumulative = curves["cumulative_kappa"]
    lines_by_path = by_temperature("line", cumulative["mean_free_paths"], cumulative["kappa"], 3)
    free_path = {"label": "Mean free path (nm)", "log": True}
    yield figure("Cumulative conductivity", free_path, f"Particle {KAPPA}", *lines_by_path)

    spectral = curves["spectral_kappa"]
    spectra = by_temperature("line", spectral["frequencies"], spectral["kappa"], 1)
    yield figure("Spectral conductivity", FREQUENCY, f"Particle {KAPPA} per THz", *spectra)

    states = curves["density_of_states"]
    density = series("line", states["frequencies"], states["states"])
    yield figure("Density of states", FREQUENCY, "States per THz and cell", density)

    modes = curves["lifetimes"]
    step = -(-len(modes["frequencies"]) // MOST_LIFETIMES)
    points = series("points", modes["frequencies"][::step], modes["lifetimes"][0][::step])
    lifetime = {"label": "Lifetime (ps)", "log": True}
    yield figure(f"Lifetimes at {temperatures[0]:g} K", FREQUENCY, lifetime, points)


def _short(values: Sequence) -> list:
    """Four significant figures are more than a picture can show."""
    array = np.asarray(values, dtype=float)
    size = np.abs(np.where(np.isfinite(array) & (np.abs(array) > 1e-18), array, 1.0))
    scale = 10.0 ** np.maximum(3 - np.floor(np.log10(size)), 0)
    return (np.round(array * scale) / scale).tolist()
