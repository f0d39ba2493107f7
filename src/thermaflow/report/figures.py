"""A figure is a tidy table with a Vega-Lite specification. The page and the files draw the same."""

from collections.abc import Mapping, Sequence
from typing import Any

# Columns that broadcast together: each is a list or an array (n,), or an array (k, 1) or (k, n).
Table = dict[str, Any]
Figure = dict[str, Any]
Spec = dict[str, Any]

# Okabe and Ito's, which people with any colour vision can tell apart.
COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442"]
GREY = "#8a939e"
_TEXT = {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal"}
# What every specification starts from. At one column's 85 mm, the labels are 8 pt.
STYLE: Spec = {
    "width": 330,
    "height": 270,
    "padding": 8,
    "autosize": {"type": "fit", "contains": "padding"},
    "config": {
        "font": "Arial, Liberation Sans, Helvetica, sans-serif",
        "aria": False,  # a caption does more for a screen reader than thousands of labels
        "title": {"fontSize": 12, "anchor": "start", "frame": "group", "limit": 260},
        "view": {"stroke": "black"},
        "axis": _TEXT | {"grid": False, "domain": False, "tickColor": "black", "labelFlush": False},
        "axisQuantitative": {"tickCount": 5, "format": ".6~g"},
        "legend": _TEXT | {"orient": "bottom", "offset": 8, "symbolOpacity": 1, "labelLimit": 200},
        "range": {"category": COLORS, "ordinal": {"scheme": "plasma", "extent": [-0.1, 1]}},
        "mark": {"color": COLORS[0]},
        "line": {"strokeWidth": 1.5},
        "point": {"filled": True, "size": 40, "opacity": 0.85},
    },
}


def chart(
    name: str, title: str, caption: str, table: Table, *layers: Spec, **shared: Any
) -> Figure:
    """`name` is for its files. `shared` is the encoding that all the layers have."""
    spec = {"layer": layers, "encoding": shared}
    return {"name": name, "title": title, "caption": caption, "table": table, "spec": spec}


def layer(mark: str | Spec, where: str | Spec | None = None, **encoding: Any) -> Spec:
    """Marks for the table's rows, or for those that pass the filter `where`."""
    filters = {"transform": [{"filter": where}]} if where else {}
    return {"mark": mark, "encoding": encoding, **filters}


def axis(field: str, label: str | None, log: bool = False, **scale: Any) -> Spec:
    kind = {"type": "log"} if log else {"zero": False}
    return {"field": field, "type": "quantitative", "title": label, "scale": kind | scale}


FREQUENCY = axis("frequency_THz", "Frequency (THz)", zero=True)


def colored(field: str, order: Sequence[str] | None = None, colors: Sequence[str] = COLORS) -> Spec:
    scale = {"domain": order, "range": colors} if order else {}
    return {"field": field, "type": "nominal", "title": None, "scale": scale}


def by_temperature() -> Spec:
    legend = {"labelExpr": "datum.value + ' K'", "columns": 5}
    return {"field": "temperature_K", "type": "ordinal", "title": None, "legend": legend}


def series(
    kind: str,
    x: Sequence[float],
    y: Sequence[float],
    name: str = "",
    labels: Sequence[str] | None = None,
    show_labels: bool = False,
) -> dict[str, Any]:
    """A `line`, `steps` or `points`, for `figure`."""
    mark = {"line": "line", "steps": {"type": "line", "interpolate": "step-after"}}.get(kind)
    columns = {"series": [name] * len(x), "name": labels or [""] * len(x), "x": x, "y": y}
    return {"mark": mark, "name": name, "columns": columns, "show_labels": show_labels}


def figure(
    title: str,
    x: str | Mapping[str, Any],
    y: str | Mapping[str, Any],
    *drawn: Mapping[str, Any],
    diagonal: bool = False,
    caption: str = "",
) -> Figure:
    """Series on two axes. An axis is its label, or `{"label": ..., "log": True}`."""
    across, up = (
        axis(field, **({"label": each} if isinstance(each, str) else each), padding=10, nice=False)
        for field, each in (("x", x), ("y", y))
    )
    columns = drawn[0]["columns"]
    table = {name: [value for each in drawn for value in each["columns"][name]] for name in columns}
    color = {"color": colored("series", [each["name"] for each in drawn])} if drawn[1:] else {}
    layers = []
    if diagonal:
        ends = [
            {"x": end(table["x"] + table["y"]), "y": end(table["x"] + table["y"])}
            for end in (min, max)
        ]
        layers.append(layer({"type": "line", "color": GREY}) | {"data": {"values": ends}})
    for each in drawn:
        own = {"field": "series", "equal": each["name"]}
        points = {} if each["mark"] else {"tooltip": {"field": "name"}}
        layers.append(layer(each["mark"] or "point", own, **color, **points))
        if each["show_labels"]:
            label = {"type": "text", "dy": -9, "fontSize": 10, "color": "black", "limit": 90}
            layers.append(layer(label, own, text={"field": "name"}))
    headings = {"x": across["title"], "y": up["title"]}
    return chart(title, title, caption, table, *layers, x=across, y=up) | {"headings": headings}


def bars(title: str, label: str, names: Sequence[str], values: Sequence[float]) -> Figure:
    """Horizontal bars, the first on top. A name may repeat."""
    table = {"name": [f"{place}. {name}" for place, name in enumerate(names, 1)], "value": values}
    up = {"field": "name", "type": "nominal", "sort": None, "title": None}
    drawn = chart(title, title, "", table, layer("bar"), x=axis("value", label, zero=True), y=up)
    drawn["spec"]["height"] = 70 + 18 * len(names)
    return drawn | {"headings": {"value": label}}


def property_map() -> Figure:
    """The page fills in the table, and the titles and scales of the axes."""
    names = {"type": "text", "dy": -10, "fontSize": 11, "color": "black", "limit": 90}
    return chart(
        "map",
        "Map",
        "",
        {},
        layer(
            {"type": "point", "cursor": "pointer", "size": 55},
            color=colored("engine"),
            tooltip={"field": "name"},
        ),
        layer(names, text={"field": "name"}),
        x=axis("x", None),
        y=axis("y", None),
    )
