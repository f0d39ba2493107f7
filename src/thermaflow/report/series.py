"""A quantity along the temperatures, as a figure and as a table. A failed temperature is a gap."""

from collections.abc import Mapping, Sequence
from typing import Any

from thermaflow.report.blocks import Block, Row, table
from thermaflow.report.figures import GREY, Figure, Spec, Table, axis, chart, colored, layer
from thermaflow.report.quantities import Described
from thermaflow.storage.queries import gaps

Tensors = Sequence[list[list[float]] | None]
_ELEMENTS = {"xx": (0, 0), "yy": (1, 1), "zz": (2, 2), "yz": (1, 2), "xz": (0, 2), "xy": (0, 1)}
_TEMPERATURE = axis("temperature_K", "Temperature (K)", padding=12, nice=False)
_UNITS = str.maketrans({"/": "_", " ": "", "(": "", ")": "", "Å": "A", "³": "3"})


def series_figure(
    row: Row, each: Described, tensors: Tensors | None = None, symbol: str = ""
) -> Figure:
    label, values = each.readable(row[each.field])
    unit = "1e-6_K" if label != each.label else each.unit.translate(_UNITS)
    field = f"{each.field}_{unit}".rstrip("_").replace(".", "_")
    up = axis(field, label, padding=10)
    line = layer({"type": "line", "point": True}, y=up)
    drawn = against_temperature(
        row, each.field, each.title, f"{each.description}.", {field: values}, line
    )
    return (
        with_tensor(drawn, tensors, f"{each.field}_{{}}_{unit}", symbol, up) if tensors else drawn
    )


def against_temperature(
    row: Row, name: str, title: str, caption: str, columns: Table, *layers: Spec
) -> Figure:
    """The first of the columns is null where a temperature failed."""
    field, values = next(iter(columns.items()))
    columns = {"temperature_K": row["temperatures"]} | columns
    if None in values:
        why = {kelvin: reason for reason, at in gaps(row).items() for kelvin in at}
        pairs = zip(row["temperatures"], values, strict=True)
        columns["reason"] = [why.get(t) if value is None else None for t, value in pairs]
        dotted = {"type": "rule", "color": GREY, "strokeDash": [2, 3], "strokeWidth": 1.5}
        layers += (layer(dotted, f"!isValid(datum['{field}'])", tooltip={"field": "reason"}),)
        caption += " A dotted line marks a temperature that has no value."
    return chart(name, title, caption, columns, *layers, x=_TEMPERATURE)


def with_tensor(drawn: Figure, tensors: Tensors, pattern: str, symbol: str, up: Spec) -> Figure:
    """Its elements join the table, named by `pattern`. The diagonal is drawn if it is uneven."""
    for name, (i, j) in _ELEMENTS.items():
        drawn["table"][pattern.format(name)] = [t and round(t[i][j], 9) + 0.0 for t in tensors]
    elements = [pattern.format(name) for name in ("xx", "yy", "zz")]
    diagonals = zip(*(drawn["table"][name] for name in elements), strict=True)
    if any(
        None not in each and max(each) - min(each) > 0.03 * abs(min(each)) for each in diagonals
    ):
        start = pattern.index("{")
        legend = {"legend": {"labelExpr": f"'{symbol}' + slice(datum.value, {start}, {start + 2})"}}
        color = colored("key", elements, ["#d55e00", "#009e73", "#cc79a7"]) | legend
        dashed = {"type": "line", "strokeDash": [4, 3], "point": {"size": 14}}
        along = layer(dashed, y=up | {"field": "value"}, color=color)
        drawn["spec"]["layer"] += (along | {"transform": [{"fold": elements}]},)
        drawn["caption"] += " The dashed lines are along the axes."
    return drawn


def series_table(
    row: Row, series: Sequence[Described], more: Mapping[str, Any] | None = None
) -> Block:
    shown = dict(each.readable(row[each.field]) for each in series)
    columns = {"T (K)": row["temperatures"], **shown, **(more or {})}
    return table(list(columns), zip(*columns.values(), strict=True)) | {"across": True}
