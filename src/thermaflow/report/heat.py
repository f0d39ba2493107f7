"""The conductivity's sections: its value, where the heat is and what scatters it."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from thermaflow.physics.phonons.solver.long_waves import ALLOY
from thermaflow.report.blocks import Block, Row, listed, number, percent, table
from thermaflow.report.figures import COLORS, FREQUENCY, Figure, axis, by_temperature, chart, layer
from thermaflow.report.quantities import described, diagonal, under_pressure
from thermaflow.report.samples import KINDS, budget
from thermaflow.report.series import against_temperature, with_tensor
from thermaflow.report.temperatures import solved_at, usable

Curves = Mapping[str, Any]  # the conductivity's blob

CALIBRATED, GUESSED = "90% interval", "guessed 90% interval"
PARTS = ("kappa_particle", "kappa_coherent", "kappa_single_mode")


def kappa_unit() -> str:
    return described("conductivity")["kappa"].unit


def interval(row: Row) -> tuple[str, list[Any]]:
    """The widest statement of doubt that the row has, and what to call it."""
    if row.get("kappa_interval"):
        name = CALIBRATED if row["kappa_interval_calibrated"] else GUESSED
        return name, row["kappa_interval"]
    pairs = zip(row["kappa"], row["kappa_error"], strict=True)
    return "numerical error alone", [[max(k - error, 0.0), k + error] for k, error in pairs]


def _span(low: float, high: float) -> str:
    return f"{number(low, 2)} to {number(high, 2)}"


def quoted(row: Row) -> int:
    """The place of the temperature that sentences speak of: the nearest to a room's."""
    return min(usable(row), key=lambda place: abs(row["temperatures"][place] - 300))


def headline(row: Row) -> str:
    (name, ends), place = interval(row), quoted(row)
    return (
        f"The lattice thermal conductivity at {row['temperatures'][place]:g} K{under_pressure(row)}"
        f" is {number(row['kappa'][place], 3)} {kappa_unit()} ({name}: {_span(*ends[place])})."
    )


def conductivity_section(row: Row) -> Iterator[Block]:
    name, ends = interval(row)
    parts = [described("conductivity")[each] for each in PARTS if row.get(each)]
    diagonals = [diagonal(tensor) for tensor in row["kappa_tensor"]]
    yield _kappa_figure(row)
    columns = {
        "T (K)": row["temperatures"],
        "κ": row["kappa"],
        name.capitalize(): [each and _span(*each) for each in ends],
        "Numerical error (95%)": [each and f"± {number(each, 2)}" for each in row["kappa_error"]],
        "κxx, κyy, κzz": diagonals,
    } | {each.title: row[each.field] for each in parts}
    yield table(list(columns), zip(*columns.values(), strict=True), 3) | {"across": True}
    meanings = "".join(f" {each.title}: {each.description.lower()}." for each in parts)
    yield f"All are in {kappa_unit()}. κ is a third of the tensor's trace.{meanings}"


def _kappa_figure(row: Row) -> Figure:
    name, ends = interval(row)
    columns = {
        "kappa_W_mK": row["kappa"],
        "low_W_mK": [each and each[0] for each in ends],
        "high_W_mK": [each and each[1] for each in ends],
        "numerical_error_W_mK": row["kappa_error"],
    }
    columns |= {f"{each}_W_mK": row[each] for each in PARTS if row.get(each)}
    up = axis("kappa_W_mK", f"Lattice κ ({kappa_unit()})", zero=True)
    span = {"y": up | {"field": "low_W_mK"}, "y2": {"field": "high_W_mK"}}
    # An area needs two temperatures side by side.
    band = {"type": "area"} if ends[1:] and all(ends) else {"type": "rule", "strokeWidth": 14}
    drawn = against_temperature(
        row,
        "kappa",
        "Lattice thermal conductivity",
        f"The shaded range is the {name}.",
        columns,
        layer(band | {"opacity": 0.18, "color": COLORS[0]}, **span),
        layer({"type": "line", "point": True}, y=up),
    )
    return with_tensor(drawn, row["kappa_tensor"], "kappa_{}_W_mK", "κ", up)


def _at_usable(row: Row, field: str) -> np.ndarray:
    """As a column, beside the curves, which leave out the temperatures that failed."""
    return np.array([[row[field][place]] for place in usable(row)])


def _rescaled(row: Row) -> str:
    if row["sampling_temperature"] is not None or len(usable(row)) == 1:
        return ""
    return (
        f" All come from the force constants of {solved_at(row):g} K, with the lifetimes scaled "
        "to each temperature's own κ."
    )


def carriers_section(row: Row, curves: Curves) -> Iterator[Block]:
    """The curves are sums over one mesh, and κ is extrapolated beyond it. So they are scaled."""
    paths, spectral = curves["cumulative_kappa"], curves["spectral_kappa"]
    temperatures, total = _at_usable(row, "temperatures"), _at_usable(row, "kappa")
    particle = _at_usable(row, "kappa_particle") if row.get("kappa_particle") else total
    shown = usable(row).index(quoted(row))
    on_mesh, spectra = np.array(paths["kappa"]), np.array(spectral["kappa"])
    scale = particle / on_mesh[:, -1:]
    cumulative = total - particle + scale * on_mesh

    def reached(places: list[float], sums: np.ndarray, share: float) -> str:
        return number(places[bisect_left(sums, share * sums[-1])], 2)

    lengths, frequencies = paths["mean_free_paths"], spectral["frequencies"]
    coherent = float(1 - particle[shown, 0] / total[shown, 0])
    kelvin = temperatures[shown, 0]
    yield (
        f"At {kelvin:g} K, half of the heat that phonons carry as particles is below "
        f"{reached(frequencies, spectra[shown].cumsum(), 0.5)} THz. Half is in mean free paths "
        f"under {reached(lengths, on_mesh[shown], 0.5)} nm, and nine tenths under "
        f"{reached(lengths, on_mesh[shown], 0.9)} nm: grains or films of such sizes would lower κ."
        + f" Tunnelling between modes carries {percent(coherent)} of κ."
        * (coherent > 0.005)
    )
    scaled = _rescaled(row)
    if abs((factor := float(scale[shown, 0])) - 1) > 0.001:
        scaled += (
            f" The sum over the mesh is multiplied by {factor:.3f} (at {kelvin:g} K), "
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
    terms = ["three-phonon processes"] + ["four-phonon processes"] * bool(row.get("four_phonon"))
    if isotopes := settings.get("isotopes"):
        terms.append("natural isotopes" if isotopes is True else "the given isotopes")
    terms += [KINDS[kind] for kind in ALLOY if kind in (row.get("scattering_shares") or ())]
    if length := settings.get("boundary_length"):
        terms.append(f"boundaries {length:g} µm apart")
    return terms


def scattering_section(row: Row, curves: Curves, most_modes: int | None) -> Iterator[Block]:
    modes, place = curves["lifetimes"], quoted(row)
    kelvin, index = row["temperatures"][place], usable(row).index(place)
    text = f"Phonons are scattered by {listed(scattering_terms(row))}."
    if row["properties"]["conductivity"]["settings"].get("solver") == "iterative":
        share = row["kappa_single_mode"][place] / (row.get("kappa_particle") or row["kappa"])[place]
        text += (
            " The relaxation-time approximation, which counts every collision as resistive, gives "
            f"{share:.0%} of the particle part at {kelvin:g} K."
        )
    yield text
    yield from budget(row, place)
    step = -(-len(modes["frequencies"]) // most_modes) if most_modes else 1
    kept = slice(index, index + 1) if most_modes else slice(None)  # of the temperatures
    columns = {
        "temperature_K": _at_usable(row, "temperatures")[kept],
        "frequency_THz": np.array(modes["frequencies"][::step]),
        "lifetime_ps": np.array([each[::step] for each in modes["lifetimes"][kept]]),
    }
    if "speeds" in modes and not most_modes:  # which earlier results lack
        speeds = np.array(modes["speeds"])
        columns |= {"speed_km_s": speeds, "mean_free_path_nm": speeds * columns["lifetime_ps"]}
    shown = f"datum.temperature_K == {kelvin} && datum.lifetime_ps > 0"
    yield chart(
        "modes",
        f"Lifetimes at {kelvin:g} K",
        f"Of {len(columns['frequency_THz'])} modes of the mesh, taken evenly by frequency."
        + _rescaled(row) * (kelvin != solved_at(row)),
        columns,
        layer({"type": "point", "size": 10, "opacity": 0.55}, shown),
        x=FREQUENCY,
        y=axis("lifetime_ps", "Lifetime (ps)", log=True, nice=False, padding=8),
    )
