"""The relaxed crystal in its conventional cell."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from thermaflow.material import as_plain, formula_text, occupants
from thermaflow.report.blocks import Block, Row, number, table
from thermaflow.report.figures import GREY, Figure, chart, colored, layer
from thermaflow.report.quantities import under_pressure
from thermaflow.report.samples import is_alloy

# The conventional axes in terms of those of spglib's standard primitive cell, by centring.
AXES = {
    "P": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "A": [[1, 0, 0], [0, 1, -1], [0, 1, 1]],
    "C": [[1, 1, 0], [-1, 1, 0], [0, 0, 1]],
    "I": [[0, 1, 1], [1, 0, 1], [1, 1, 0]],
    "F": [[-1, 1, 1], [1, -1, 1], [1, 1, -1]],
    "R": [[1, -1, 0], [0, 1, -1], [1, 1, 1]],
}
_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = _CORNERS[[0, 1, 3, 2, 0, 4, 5, 1, 5, 7, 3, 7, 6, 2, 6, 4]]  # as one line
# From x, y and z to right, up and towards the eye, with z upright.
_VIEW = np.array([[-0.375, -0.241, 0.896], [0.927, -0.097, 0.362], [0.0, 0.966, 0.259]])
MOST_SITES = 40  # in the table


@cache
def _centring(letter: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    axes = np.array(AXES[letter], dtype=float)
    inverse = np.linalg.inv(axes)
    shifts = np.array(list(product(range(3), repeat=3))) @ inverse
    return axes, inverse, np.unique((shifts + 1e-9).round(9) % 1 // 1e-6 * 1e-6, axis=0)


def group_symbol(plain: str) -> str:
    return re.sub(r"_(\d)", lambda screw: "₀₁₂₃₄₅"[int(screw[1])], plain)


def crystal_section(row: Row) -> Iterator[Block]:
    plain = as_plain(row["structure"])
    axes, inverse, shifts = _centring(row["space_group"][0])
    lattice, sites = axes @ plain["lattice"], plain["coords"] @ inverse
    metric = lattice @ lattice.T
    lengths = np.sqrt(metric.diagonal())
    angles = np.degrees(np.arccos((metric / lengths / lengths[:, None])[[1, 0, 0], [2, 2, 1]]))
    count, species = len(sites), [formula_text(occupants(each)) for each in plain["species"]]
    noun = "site" if is_alloy(row) else "atom"
    yield (
        f"{row['formula']} relaxes{under_pressure(row)} to the space group "
        f"{group_symbol(row['space_group'])} "
        f"(no. {row['space_group_number']}), with {count} {noun}{'s' * (count > 1)} in the "
        f"primitive cell. The conventional cell has a, b, c = {number(lengths.tolist())} Å and "
        f"α, β, γ = {'°, '.join(map(number, angles.round(2).tolist()))}°."
    )
    if is_alloy(row):
        yield "This is the mean lattice of a random alloy, whose atoms lie a little off the sites."
    if row.get("polymorph"):
        yield (
            f"No structure was given. This one, {row['polymorph']}, has the lowest energy of "
            f"{row['polymorph_candidates']} candidates; the real crystal may be another."
        )
    yield _picture(lattice, (sites + shifts[:, None] + 1e-4) % 1 - 1e-4, species)
    if count <= MOST_SITES:
        places = [[f"{x:.4f}" for x in xyz] for xyz in (sites.round(4) % 1).tolist()]
        lines = ([symbol, *xyz] for symbol, xyz in zip(species, places, strict=True))
        yield table(["Atom of the primitive cell", "x/a", "y/b", "z/c"], lines) | {"beside": True}


def _picture(lattice: np.ndarray, sites: np.ndarray, species: list[str]) -> Figure:
    """`sites` is (centring translations, atoms, 3). Those on a face are shown on both sides."""
    images = sites + _CORNERS[:, None, None]
    inside = np.nonzero(images.max(axis=3) < 1.001)
    seen = lattice @ _VIEW
    atoms, edges = (images[inside] - 0.5) @ seen, ((_EDGES - 0.5) @ seen).round(2)
    order, reach = atoms[:, 2].argsort(), round(1.15 * float(np.abs(edges[:, :2]).max()), 2)
    right, up = atoms[order, :2].round(2).T.tolist()
    shown = {"element": [species[i] for i in inside[2][order].tolist()], "right": right, "up": up}
    ball = {"type": "point", "size": min(260, 9000 // len(up)), "stroke": "white", "opacity": 1}
    frame = layer({"type": "line", "color": GREY, "strokeWidth": 1}, order={"field": "index"})
    frame["data"] = {"values": [dict(zip(("right", "up"), edges.T.tolist(), strict=False))]}
    frame["transform"] = [
        {"flatten": ["right", "up"]},
        {"window": [{"op": "count", "as": "index"}]},
    ]
    scale = {
        "type": "quantitative",
        "axis": None,
        "scale": {"domain": [-reach, reach], "nice": False},
    }
    drawn = chart(
        "cell",
        "The conventional cell",
        "The z axis is upright.",
        shown,
        frame,
        layer(ball, color=colored("element")),
        x={"field": "right", **scale},
        y={"field": "up", **scale},
    )
    drawn["spec"] |= {"width": 230, "height": 230, "autosize": "pad", "view": {"stroke": None}}
    return drawn | {"picture": True}  # its table is not data
