"""Real samples: what each kind of scattering takes, and the conductivity of grains and films."""

from collections.abc import Iterator

from thermaflow.report.blocks import Block, Row, number, percent, table
from thermaflow.report.figures import axis, by_temperature, chart, colored, layer

KINDS = {
    "three_phonon": "three-phonon processes",
    "four_phonon": "four-phonon processes",
    "isotopes": "isotopes",
    "mass_disorder": "the alloy's uneven masses",
    "bond_disorder": "its uneven or missing bonds",
    "akhiezer": "Akhiezer damping of its long waves",
    "disorder": "all of its disorder",
    "boundaries": "boundaries",
}
# What each shape is called, and the field that has its sizes.
SHAPES = {
    "kappa_grain": ("grains", "grain_sizes"),
    "kappa_wire": ("wire", "wire_diameters"),
    "kappa_film_in_plane": ("along a film", "film_thicknesses"),
    "kappa_film_cross_plane": ("across a film", "film_thicknesses"),
}


def is_alloy(row: Row) -> bool:
    return row.get("mixing_energy") is not None


def by_size(row: Row) -> Iterator[tuple[str, float, list[float | None]]]:
    """Each shape and size in µm, with κ at each temperature."""
    for field, (shape, sizes) in SHAPES.items():
        for size, values in zip(row.get(sizes) or (), row.get(field) or (), strict=True):
            yield shape, size, values


def budget(row: Row, place: int) -> Iterator[Block]:
    """At the temperature with that place. Earlier results have none."""
    if not (shares := row.get("scattering_shares")):
        return
    kelvin, kappa, without = row["temperatures"][place], row["kappa"][place], row["kappa_without"]
    lines = (
        [
            name[0].upper() + name[1:],
            percent(shares[kind][place]) if kind in shares else None,
            without[kind][place] if kind in without else None,
            percent(1 - kappa / without[kind][place]) if kind in without else None,
        ]
        for kind, name in KINDS.items()
        if kind in shares or kind in without
    )
    headings = ["Share of the resistance", "κ without it (W/(m K))", "It takes away"]
    yield table([f"Scattering at {kelvin:g} K by", *headings], lines, 3)


def sizes_section(row: Row, place: int) -> Iterator[Block]:
    if not (found := list(by_size(row))):
        return
    lines = [
        (shape, size, kelvin, value)
        for shape, size, values in found
        for kelvin, value in zip(row["temperatures"], values, strict=True)
        if value is not None
    ]
    fields = ("sample", "size_um", "temperature_K", "kappa_W_mK")
    columns = dict(zip(fields, map(list, zip(*lines, strict=True)), strict=True))
    kelvin, shapes = row["temperatures"][place], list(dict.fromkeys(columns["sample"]))
    is_single = len(shapes) == 1
    yield chart(
        "sizes",
        f"Conductivity by size: {shapes[0]}"
        if is_single
        else f"Conductivity by size at {kelvin:g} K",
        f"Walls scatter diffusely. The endless crystal has {number(row['kappa'][place], 3)} "
        f"W/(m K) at {kelvin:g} K.",
        columns,
        layer(
            {"type": "line", "point": True},
            None if is_single else f"datum.temperature_K == {kelvin}",
            color=by_temperature()
            if is_single
            else colored("sample", shapes) | {"legend": {"columns": 2}},
        ),
        x=axis("size_um", "Size (µm)", log=True, nice=False, padding=12),
        y=axis("kappa_W_mK", "Lattice κ (W/(m K))", zero=True),
    )
    headings = ["Shape", "Size (µm)", *(f"κ at {each:g} K" for each in row["temperatures"])]
    yield table(headings, ([shape, f"{size:g}", *values] for shape, size, values in found), 3)
