"""One material's results as files for a paper, and its curves as tables."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from thermaflow.documents import as_structure
from thermaflow.errors import InputError
from thermaflow.formats.force_folders import require_unused
from thermaflow.report.blocks import Row, printable
from thermaflow.report.figures import STYLE, Figure
from thermaflow.report.material import figures_in, material_sections
from thermaflow.report.methods import Methods
from thermaflow.report.quantities import quantities
from thermaflow.report.references import as_bibtex, as_text
from thermaflow.report.trust import cautions
from thermaflow.storage import queries
from thermaflow.storage.config import StoreLike, as_store
from thermaflow.storage.paths import as_path, path_errors
from thermaflow.storage.queries import gaps
from thermaflow.storage.rows import computed
from thermaflow.units import kelvins

if TYPE_CHECKING:
    import pandas as pd

COLUMN_INCHES = 85 / 25.4
PPI = 600
_BY_KIND = {
    "scattering_shares": ("", "Its share of the resistance"),
    "kappa_without": ("W/(m K)", "If it were absent"),
}
SYMMETRY_TOLERANCE = 1e-4  # Å; the relaxed cell has been symmetrised


def find_row(store: StoreLike, material: str, having: str = "relaxation") -> dict[str, Any]:
    """The one row with this name or `material_id` that was asked for the property `having`."""
    named = {"$or": [{"name": material}, {"material_id": material}]}
    rows = [row for row in queries.results(store, named) if having in row["properties"]]
    if not rows:
        raise InputError(f"no material named {material!r} has a {having} in this store")
    if len(rows) > 1:
        choices = ", ".join(
            f"{row['material_id']} ({row['engine_label']}, {row.get('source') or row['status']})"
            for row in rows
        )
        raise InputError(f"several materials are named {material!r}; give one of {choices}")
    return rows[0]


def curves(store: StoreLike, material: str) -> dict[str, "pd.DataFrame"]:
    """The numbers behind each of a material's figures, as tidy tables with units in the headings.

    store: a run's folder, a store file or a jobflow `JobStore`.
    material: its name or `material_id`.
    """
    opened = as_store(store, create=False)
    drawn = figures_in(material_sections(find_row(opened, material), opened))
    return {each["name"]: _frame(each) for each in drawn if not each.get("picture")}


@path_errors()
def export_results(store: StoreLike, material: str, folder: str | Path) -> list[Path]:
    """Write a material's CIF, tables, figures, methods and references, and list the files.

    store: a run's folder, a store file or a jobflow `JobStore`.
    material: its name or `material_id`.
    folder: a new or empty one.
    """
    opened, folder = as_store(store, create=False), as_path(folder)
    row = find_row(opened, material)
    if not row.get("structure"):
        raise InputError(f"{material!r} has no results to export: {row['reason']}")
    require_unused(folder)
    methods, drawn = Methods(row), list(figures_in(material_sections(row, opened)))
    references = [f"[{n}] {as_text(key)}" for n, key in enumerate(methods.cited, 1)]
    captions = [f"{e['name']}: {e['title']}. {e['caption']} {e.get('note', '')}" for e in drawn]
    warned = [f"No value at {kelvins(at)}: {reason}." for reason, at in gaps(row).items()]
    warned += cautions(row).values()
    paragraphs = [
        methods.text,
        "\n".join(f"Caution. {each}" for each in warned),
        "\n".join(references),
    ]
    engine = opened.get("records", row["properties"]["relaxation"]["key"])["engine"]
    written: dict[str, str | bytes] = {
        "relaxed.cif": _cif(row),
        "properties.csv": _properties(row),
        "methods.txt": "\n\n".join(filter(None, paragraphs)) + "\n",
        "references.bib": "\n".join(map(as_bibtex, methods.cited)),
        "captions.txt": "".join(f"{' '.join(e.split())}\n" for e in captions),
        "provenance.json": orjson.dumps({"row": row, "engine": engine}, option=orjson.OPT_INDENT_2),
    }
    for each in drawn:
        written |= _figure_files(each, row["name"])
    stem = re.sub(r"[^\w.+-]+", "_", row["name"], flags=re.ASCII)[:60].strip("._-+")
    folder.mkdir(parents=True, exist_ok=True)
    paths = {folder / f"{stem or row['formula']}_{name}": each for name, each in written.items()}
    for path, content in paths.items():
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return sorted(paths)


def _frame(figure: Figure) -> "pd.DataFrame":
    import pandas as pd

    columns = np.broadcast_arrays(*figure["table"].values())
    return pd.DataFrame(
        {k: v.ravel().tolist() for k, v in zip(figure["table"], columns, strict=True)}
    )


def _figure_files(figure: Figure, material: str) -> dict[str, str | bytes]:
    import vl_convert

    name, frame = figure["name"], _frame(figure)
    data = {"title": printable(material), "data": {"values": frame.to_dict("records")}}
    svg = vl_convert.vegalite_to_svg(orjson.dumps(STYLE | figure["spec"] | data).decode())
    files: dict[str, str | bytes] = {
        f"{name}.svg": svg,
        f"{name}.pdf": vl_convert.svg_to_pdf(svg),
        f"{name}.png": vl_convert.svg_to_png(svg, COLUMN_INCHES * 72 / STYLE["width"], PPI),
    }
    if not figure.get("picture"):
        files[f"{name}.csv"] = frame.to_csv(index=False, float_format="%.6g")
    return files


def _properties(row: Row) -> str:
    import pandas as pd

    lines: list[tuple] = []
    why = {kelvin: f"No value: {reason}" for reason, at in gaps(row).items() for kelvin in at}
    for each in (each for kind in computed(row) for each in quantities(row, kind)):
        value, about = row[each.field], (each.unit, each.description)
        if each.shape == "number":
            lines.append((each.field, None, value, *about))
        elif each.shape == "series":
            for kelvin, number in zip(row["temperatures"], value, strict=True):
                note = why.get(kelvin) if number is None else each.description
                lines.append((each.field, kelvin, number, each.unit, note))
    for field, meaning in _BY_KIND.items():
        for kind, values in (row.get(field) or {}).items():
            pairs = zip(row["temperatures"], values, strict=True)
            lines += [(f"{field}.{kind}", kelvin, value, *meaning) for kelvin, value in pairs]
    headings = ["quantity", "temperature_K", "value", "unit", "description"]
    return pd.DataFrame(lines, columns=headings).to_csv(index=False, float_format="%.8g")


def _cif(row: Row) -> str:
    from pymatgen.io.cif import CifWriter

    return str(CifWriter(as_structure(row["structure"]), symprec=SYMMETRY_TOLERANCE))
