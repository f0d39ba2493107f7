"""The conductivity's sections: its value, the phonons, where the heat is and what scatters it."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import orjson

from thermaflow.report.blocks import Block, Row, listed, number, percent, table
from thermaflow.report.figures import Figure, axis, by_temperature, chart, colored, layer
from thermaflow.report.quantities import described, diagonal

Curves = Mapping[str, Any]  # the conductivity's blob

FREQUENCY = axis("frequency_THz", "Frequency (THz)", zero=True)
PARTS = ("kappa_particle", "kappa_coherent", "kappa_single_mode")


def kappa_unit() -> str:
    return described("conductivity")["kappa"].unit


def interval(row: Row) -> tuple[str, list[list[float]]]:
    """The widest statement of doubt that the row has, and what to call it."""
    if row.get("kappa_interval"):
        name = "90% interval" if row["kappa_interval_calibrated"] else "guessed 90% interval"
        return name, row["kappa_interval"]
    pairs = zip(row["kappa"], row["kappa_error"], strict=True)
    return "numerical error alone", [[max(k - error, 0.0), k + error] for k, error in pairs]


def _span(low: float, high: float) -> str:
    return f"{number(low, 2)} to {number(high, 2)}"


def headline(row: Row) -> str:
    name, [(low, high), *_] = interval(row)
    return (
        f"The lattice thermal conductivity at {row['temperatures'][0]:g} K is "
        f"{number(row['kappa'][0], 3)} {kappa_unit()} ({name}: {_span(low, high)})."
    )


def conductivity_section(row: Row) -> Iterator[Block]:
    name, ends = interval(row)
    parts = [described("conductivity")[each] for each in PARTS if row.get(each)]
    diagonals = [diagonal(tensor) for tensor in row["kappa_tensor"]]
    yield _against_temperature(row, diagonals)
    columns = {
        "T (K)": row["temperatures"],
        "κ": row["kappa"],
        name.capitalize(): [_span(*each) for each in ends],
        "Numerical error (95%)": [f"± {number(each, 2)}" for each in row["kappa_error"]],
        "κxx, κyy, κzz": diagonals,
    } | {each.title: row[each.field] for each in parts}
    yield table(list(columns), zip(*columns.values(), strict=True), 3) | {"across": True}
    meanings = "".join(f" {each.title}: {each.description.lower()}." for each in parts)
    yield f"All are in {kappa_unit()}. κ is a third of the tensor's trace.{meanings}"


def _against_temperature(row: Row, diagonals: list[list[float]]) -> Figure:
    name, ends = interval(row)
    columns = {
        "temperature_K": row["temperatures"],
        "kappa_W_mK": row["kappa"],
        "low_W_mK": [low for low, _ in ends],
        "high_W_mK": [high for _, high in ends],
        "numerical_error_W_mK": row["kappa_error"],
    }
    columns |= {f"{each}_W_mK": row[each] for each in PARTS if row.get(each)}
    for i, j in ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)):
        element = [round(tensor[i][j], 9) + 0.0 for tensor in row["kappa_tensor"]]
        columns[f"kappa_{'xyz'[i]}{'xyz'[j]}_W_mK"] = element
    label = f"Lattice κ ({kappa_unit()})"
    span = {"y": axis("low_W_mK", label, zero=True), "y2": {"field": "high_W_mK"}}
    # An area needs two temperatures.
    band = {"type": "area"} if ends[1:] else {"type": "rule", "strokeWidth": 14}
    layers = [
        layer(band | {"opacity": 0.18}, **span),
        layer({"type": "line", "point": True}, y=axis("kappa_W_mK", label, zero=True)),
    ]
    caption = f"The shaded range is the {name}."
    if any(max(each) > 1.03 * min(each) for each in diagonals):
        legend = {"legend": {"labelExpr": "'κ' + slice(datum.value, 6, 8)"}}
        dashed = {"type": "line", "strokeDash": [4, 3], "point": not ends[1:]}
        elements = [f"kappa_{each}_W_mK" for each in ("xx", "yy", "zz")]
        color = colored("key", elements, ["#d55e00", "#009e73", "#cc79a7"]) | legend
        along = layer(dashed, y=axis("value", label, zero=True), color=color)
        layers.append(along | {"transform": [{"fold": elements}]})
        caption += " The dashed lines are along the axes."
    across = axis("temperature_K", "Temperature (K)", padding=12, nice=False)
    return chart("kappa", "Lattice thermal conductivity", caption, columns, *layers, x=across)


def phonon_section(row: Row, curves: Curves) -> Iterator[Block]:
    bands, states = curves["dispersion"], curves["density_of_states"]
    frequencies, ticks = np.array(bands["frequencies"]), bands["label_distances"]
    origin = f"of {row['sampling_temperature']:g} K" if row["sampling_temperature"] else "at rest"
    yield f"With the force constants {origin}, the phonons reach {frequencies.max():.3g} THz."
    labels = f"{orjson.dumps(bands['labels']).decode()}[indexof({ticks}, datum.value)]"
    path = axis("distance_per_angstrom", None, domain=[0, ticks[-1]], nice=False)
    path["axis"] = {"values": ticks, "labelExpr": labels, "grid": True, "labelOverlap": False}
    path["axis"] |= {"tickCount": len(ticks), "gridColor": "black", "gridOpacity": 0.2}
    distances = np.array(bands["distances"])
    gaps = np.diff(distances, prepend=0)  # next to nothing at a corner, where the path may jump
    columns = {
        "band": np.arange(1.0, len(frequencies) + 1)[:, None],
        "segment": np.cumsum(gaps < 0.1 * gaps.mean(), dtype=float),
        "distance_per_angstrom": distances,
        "frequency_THz": frequencies,
    }
    corners = ", ".join(f"{k} {at:.4g}" for k, at in zip(bands["labels"], ticks, strict=True))
    lines = layer(
        {"type": "line", "strokeWidth": 1}, detail=[{"field": "band"}, {"field": "segment"}]
    )
    drawn = chart("dispersion", "Phonon dispersion", "", columns, lines, x=path, y=FREQUENCY)
    yield drawn | {"note": f"The path's corners, in 1/Å: {corners}."}
    columns = {
        "frequency_THz": np.array(states["frequencies"]),
        "states_per_THz": np.array(states["states"]),
    }
    up = axis("states_per_THz", "States per THz and primitive cell", zero=True)
    yield chart(
        "density_of_states", "Density of states", "", columns, layer("line"), x=FREQUENCY, y=up
    )


def carriers_section(row: Row, curves: Curves) -> Iterator[Block]:
    """The curves are sums over one mesh, and κ is extrapolated beyond it. So they are scaled."""
    paths, spectral = curves["cumulative_kappa"], curves["spectral_kappa"]
    temperatures, total = np.array(row["temperatures"])[:, None], np.array(row["kappa"])[:, None]
    particle = np.array(row.get("kappa_particle") or row["kappa"])[:, None]
    on_mesh, spectra = np.array(paths["kappa"]), np.array(spectral["kappa"])
    scale = particle / on_mesh[:, -1:]
    cumulative = total - particle + scale * on_mesh

    def reached(places: list[float], sums: np.ndarray, share: float) -> str:
        return number(places[bisect_left(sums, share * sums[-1])], 2)

    lengths, frequencies = paths["mean_free_paths"], spectral["frequencies"]
    coherent = float(1 - particle[0, 0] / total[0, 0])
    yield (
        f"At {temperatures[0, 0]:g} K, half of the heat that phonons carry as particles is below "
        f"{reached(frequencies, spectra[0].cumsum(), 0.5)} THz. Half is in mean free paths under "
        f"{reached(lengths, on_mesh[0], 0.5)} nm, and nine tenths under "
        f"{reached(lengths, on_mesh[0], 0.9)} nm: grains or films of such sizes would lower κ."
        + f" Tunnelling between modes carries {percent(coherent)} of κ."
        * (coherent > 0.005)
    )
    scaled = ""
    if abs((factor := float(scale[0, 0])) - 1) > 0.001:
        scaled = (
            f" The sum over the mesh is multiplied by {factor:.3f} (at {temperatures[0, 0]:g} K), "
            "as κ is extrapolated to an infinite mesh."
        )
    yield chart(
        "cumulative_kappa",
        "Cumulative conductivity",
        f"It {'starts at the coherent part and ' if coherent else ''}ends at κ.{scaled}",
        {
            "temperature_K": temperatures,
            "mean_free_path_nm": np.array(lengths),
            "kappa_W_mK": cumulative,
        },
        layer("line", color=by_temperature()),
        x=axis("mean_free_path_nm", "Mean free path (nm)", log=True, nice=False),
        y=axis("kappa_W_mK", f"Cumulative κ ({kappa_unit()})", zero=True),
    )
    yield chart(
        "spectral_kappa",
        "Spectral conductivity",
        f"The area under a curve is the particle part.{scaled}",
        {
            "temperature_K": temperatures,
            "frequency_THz": np.array(frequencies),
            "kappa_W_mK_THz": scale * spectra,
        },
        layer("line", color=by_temperature()),
        x=FREQUENCY,
        y=axis("kappa_W_mK_THz", f"κ per THz ({kappa_unit()})", zero=True),
    )


def scattering_terms(row: Row) -> list[str]:
    settings = row["properties"]["conductivity"]["settings"]
    terms = ["three-phonon processes"]
    if isotopes := settings.get("isotopes"):
        terms.append("natural isotopes" if isotopes is True else "the given isotopes")
    if length := settings.get("boundary_length"):
        terms.append(f"boundaries {length:g} µm apart")
    return terms


def scattering_section(row: Row, curves: Curves, most_modes: int | None) -> Iterator[Block]:
    modes, first = curves["lifetimes"], row["temperatures"][0]
    text = f"Phonons are scattered by {listed(scattering_terms(row))}."
    if row["properties"]["conductivity"]["settings"].get("solver") == "iterative":
        share = row["kappa_single_mode"][0] / (row.get("kappa_particle") or row["kappa"])[0]
        text += (
            " The relaxation-time approximation, which counts every collision as resistive, gives "
            f"{share:.0%} of the particle part at {first:g} K."
        )
    yield text
    step = -(-len(modes["frequencies"]) // most_modes) if most_modes else 1
    kept = 1 if most_modes else None  # of the temperatures
    columns = {
        "temperature_K": np.array(row["temperatures"][:kept])[:, None],
        "frequency_THz": np.array(modes["frequencies"][::step]),
        "lifetime_ps": np.array([each[::step] for each in modes["lifetimes"][:kept]]),
    }
    if "speeds" in modes and not most_modes:  # which earlier results lack
        speeds = np.array(modes["speeds"])
        columns |= {"speed_km_s": speeds, "mean_free_path_nm": speeds * columns["lifetime_ps"]}
    shown = f"datum.temperature_K == {first} && datum.lifetime_ps > 0"
    yield chart(
        "modes",
        f"Lifetimes at {first:g} K",
        f"Of {len(columns['frequency_THz'])} modes of the mesh, taken evenly by frequency.",
        columns,
        layer({"type": "point", "size": 10, "opacity": 0.55}, shown),
        x=FREQUENCY,
        y=axis("lifetime_ps", "Lifetime (ps)", log=True, nice=False, padding=8),
    )
