"""Assemble the report. Data travels as JSON and is only ever shown as text."""

import base64
import os
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson

from thermaflow.errors import InputError
from thermaflow.properties.registry import table_columns
from thermaflow.report.figures import material_figures
from thermaflow.report.learning_figures import learning_figures
from thermaflow.storage import queries
from thermaflow.storage.config import StoreLike, as_store, store_errors
from thermaflow.storage.results import ResultStore

Row = Mapping[str, Any]

_NOT_FACTS = ("structure", "properties", "schema_version", "material_id", "engine_id", "name")


def write_report(
    store: StoreLike,
    path: str | Path,
    query: Mapping[str, Any] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Write the rows that match `query`, the failures, and every learning step."""
    opened = as_store(store, create=False)
    rows = queries.results(opened, query)
    details = []
    with store_errors(opened.job_store.docs_store):
        for row in rows:
            details.append(_packed(_details(row, opened)))
            if on_progress is not None:
                on_progress(len(details), len(rows))
    columns = table_columns(rows)
    predicted = {field for row in rows for field in row if field.startswith("predicted_")}
    for field in sorted(f for f in predicted if f"{f}_interval" in predicted):
        columns[field] = field.replace("_", " ")
    content = {
        "counts": queries.status(opened)["materials"],
        "engines": sorted({row["engine_label"] for row in rows}),
        "columns": list(columns.values()),
        "rows": [[row.get(field) for field in columns] for row in rows],
        "details": details,
        "problems": [problem for row in rows for problem in queries.causes(row)],
    }
    return write_page(Path(path), queries.learning_results(opened), content)


def write_page(path: Path, studies: Iterable[Row], content: Row | None = None) -> Path:
    """Each study has a `name` and a `summary`, and whatever `learning_figures` can draw."""
    sections = [
        {
            "name": each["name"],
            "engine": each.get("engine_label"),
            "summary": each["summary"],
            "figures": list(learning_figures(each)),
        }
        for each in studies
    ]
    # Without "<", no text can close the script element that holds it.
    data = orjson.dumps({**(content or {}), "learning": sections}).decode().replace("<", "\\u003c")
    assets = files("thermaflow.report") / "assets"
    page = (assets / "page.html").read_text("utf-8")
    for name in ("style.css", "charts.js", "page.js"):
        page = page.replace(f"/*{name}*/", (assets / name).read_text("utf-8"))
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        unfinished.write_text(page.replace("/*data*/", data), "utf-8")
        return unfinished.replace(path)
    except OSError as error:
        unfinished.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _details(row: Row, store: ResultStore) -> dict[str, Any]:
    units = {f: u for each in row["properties"].values() for f, u in each.get("units", {}).items()}
    curves = store.get_blob(row["properties"]["conductivity"]["key"]) if row.get("kappa") else None
    return {
        "facts": [
            [field, value, "" if units.get(field, "1") == "1" else units[field]]
            for field, value in row.items()
            if field not in _NOT_FACTS and value is not None
        ],
        "figures": list(material_figures(row, curves)),
    }


def _packed(value: Mapping[str, Sequence]) -> str:
    """Compressed apart, so that the page opens only the material that is clicked."""
    return base64.b64encode(zlib.compress(orjson.dumps(value), 3)).decode()
