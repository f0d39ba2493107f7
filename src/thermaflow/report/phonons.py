"""The sections on the phonons, their thermodynamics, and thermal expansion."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import orjson

from thermaflow.report.blocks import Block, Row, number
from thermaflow.report.figures import FREQUENCY, axis, chart, layer
from thermaflow.report.quantities import quantities
from thermaflow.report.series import series_figure, series_table
from thermaflow.report.temperatures import constants_of, sampling_of, solved_at, usable


def phonon_section(row: Row, curves: Mapping[str, Any]) -> Iterator[Block]:
    """`curves` is the blob of the phonons, or of the conductivity."""
    bands, states = curves["dispersion"], curves["density_of_states"]
    frequencies, ticks = np.array(bands["frequencies"]), bands["label_distances"]
    origin = f"the force constants {constants_of(_origin(row, curves))}"
    at_rest = row.get("highest_frequency")
    is_harmonic = at_rest is None or not sampling_of(row, "phonons")["self_consistent"]
    yield f"With {origin}, the phonons reach {frequencies.max():.3g} THz." + (
        "" if is_harmonic else f" On the lattice at rest they reach {at_rest:.3g} THz."
    )
    labels = f"{orjson.dumps(bands['labels']).decode()}[indexof({ticks}, datum.value)]"
    path = axis("distance_per_angstrom", None, domain=[0, ticks[-1]], nice=False)
    path["axis"] = {"values": ticks, "labelExpr": labels, "grid": True, "labelOverlap": False}
    path["axis"] |= {"tickCount": len(ticks), "gridColor": "black", "gridOpacity": 0.2}
    distances = np.array(bands["distances"])
    steps = np.diff(distances, prepend=0)  # next to nothing at a corner, where the path may jump
    columns = {
        "band": np.arange(1.0, len(frequencies) + 1)[:, None],
        "segment": np.cumsum(steps < 0.1 * steps.mean(), dtype=float),
        "distance_per_angstrom": distances,
        "frequency_THz": frequencies,
    }
    corners = ", ".join(f"{k} {at:.4g}" for k, at in zip(bands["labels"], ticks, strict=True))
    lines = layer(
        {"type": "line", "strokeWidth": 1}, detail=[{"field": "band"}, {"field": "segment"}]
    )
    caption = f"With {origin}."
    drawn = chart("dispersion", "Phonon dispersion", caption, columns, lines, x=path, y=FREQUENCY)
    yield drawn | {"note": f"The path's corners, in 1/Å: {corners}."}
    columns = {
        "frequency_THz": np.array(states["frequencies"]),
        "states_per_THz": np.array(states["states"]),
    }
    up = axis("states_per_THz", "States per THz and primitive cell", zero=True)
    yield chart(
        "density_of_states", "Density of states", caption, columns, layer("line"), x=FREQUENCY, y=up
    )


def _origin(row: Row, curves: Mapping[str, Any]) -> float:
    if "temperature" not in curves:
        return solved_at(row)
    sampling = sampling_of(row, "phonons")
    if sampling["displacement"]:
        return 0
    # The settings list only the temperatures that were to get constants of their own.
    own = sampling["temperatures"]
    if sampling["stations"] == 1 or len(own) == 1:
        failed = {
            t for t, why in zip(row["temperatures"], row["phonons_reasons"], strict=True) if why
        }
        return max(set(own[: (len(own) + 1) // 2]) - failed, default=own[0])
    return curves["temperature"]


def thermodynamics_section(row: Row, with_figures: bool) -> Iterator[Block]:
    series = [each for each in quantities(row, "phonons") if each.shape == "series"]
    yield from (series_figure(row, each) for each in series if with_figures)
    yield series_table(row, series)


def expansion_section(row: Row, with_figures: bool) -> Iterator[Block]:
    alpha, volume = (e for e in quantities(row, "thermal_expansion") if e.shape == "series")
    first = min(usable(row, alpha.field), key=lambda place: abs(row["temperatures"][place] - 300))
    values = alpha.readable(row[alpha.field])[1]
    growth = row[volume.field][first] / row["volume_per_atom"] - 1
    yield (
        f"At {row['temperatures'][first]:g} K the linear expansion coefficient is "
        f"{number(values[first], 3)} × 10⁻⁶/K, and the volume is {abs(growth):.2%} "
        f"{'above' if growth >= 0 else 'below'} that of the lattice at rest."
    )
    tensors = alpha.readable(row["thermal_expansion_tensor"])[1]
    if with_figures:
        yield series_figure(row, alpha, tensors, "α")
        yield series_figure(row, volume)
    diagonals = [each and [round(each[i][i], 6) for i in range(3)] for each in tensors]
    yield series_table(row, [alpha, volume], {"αxx, αyy, αzz (10⁻⁶/K)": diagonals})
