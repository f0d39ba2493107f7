"""Assemble the report. Data travels as JSON and is only ever shown as text."""

import base64
import gc
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from thermaflow.engines.weights import user_cache
from thermaflow.errors import InputError
from thermaflow.report.blocks import Row
from thermaflow.report.figures import STYLE
from thermaflow.report.learning_figures import learning_section
from thermaflow.report.material import material_sections
from thermaflow.report.overview import overview, predictions_by_row
from thermaflow.storage import queries
from thermaflow.storage.config import StoreLike, as_store, store_errors

PACK = 20  # materials that are compressed together; the page opens only the pack that it needs
# Above this many materials, each shows fewer modes, and its curves are good to 0.15%, not 0.06%.
MANY = 200
MOST_MODES = 200
EXACT = 64  # an array with fewer numbers keeps all its digits


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Nothing here makes cycles, and scanning the rows for them takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def write_report(
    store: StoreLike,
    path: str | Path,
    query: Mapping[str, Any] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Write the rows that match `query`, and every learning step, as one offline HTML file.

    store: a run's folder, a store file or a jobflow `JobStore`.
    path: of the file to write.
    query: a MongoDB query on the rows, such as {"status": "ok"}.
    on_progress: gets the finished and the total number of rows.
    """
    opened = as_store(store, create=False)
    rows, studies = queries.results(opened, query), queries.learning_results(opened)
    predictions = predictions_by_row(rows, studies)
    most_modes, dropped = (MOST_MODES, 14) if len(rows) > MANY else (None, 10)  # bits of a float32
    packs = []
    with store_errors(opened.job_store.docs_store):
        for start in range(0, len(rows), PACK):
            materials = [
                material_sections(row, opened, predictions[row["material_id"]], most_modes)
                for row in rows[start : start + PACK]
            ]
            packs.append(_packed(materials, dropped))
            if on_progress is not None:
                on_progress(start + len(materials), len(rows))
    packing = {"size": PACK, "dropped": dropped}
    content = overview(rows, predictions) | {"query": query, "packing": packing}
    return write_page(Path(path), studies, content, packs)


def write_page(
    path: Path, studies: Iterable[Row], content: Row | None = None, packs: Sequence[str] = ()
) -> Path:
    """Each study has a `name` and a `summary`, and whatever `learning_section` can draw."""
    data = {**(content or {}), "style": STYLE, "learning": list(map(learning_section, studies))}
    assets = files("thermaflow.report") / "assets"
    parts = {name: (assets / name).read_text("utf-8") for name in ("style.css", "page.js")}
    # Without "<", no text can close the script element that holds it.
    text = orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", "\\u003c")
    parts |= {"vega": _library(), "data": text, "packs": "\n".join(packs)}
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with unfinished.open("w", encoding="utf-8") as file:
            for place, piece in enumerate((assets / "page.html").read_text("utf-8").split("@@")):
                file.write(parts[piece] if place % 2 else piece)
        return unfinished.replace(path)
    except OSError as error:
        unfinished.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@cache
def _library() -> str:
    """Vega-Lite, which draws the figures, as the package that draws the files has it."""
    kept = user_cache() / f"vega-{version('vl-convert-python')}.js"  # bundling takes a second
    with suppress(OSError):
        return kept.read_text("utf-8")
    import vl_convert

    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        unfinished = kept.with_suffix(f".{os.getpid()}")
        unfinished.write_text(bundle, "utf-8")
        unfinished.replace(kept)
    return bundle


def _packed(materials: list[Any], dropped: int) -> str:
    """Their JSON and, apart, the numbers of their large arrays. `unpack` in page.js undoes it.

    The numbers are second differences, with the sign in the lowest bit, split into bytes.
    """
    arrays = [np.empty(0)]

    def set_aside(array: np.ndarray) -> dict[str, Any]:
        if array.size < EXACT:
            return {"$shape": array.shape, "values": array.ravel().tolist()}
        arrays.append(array.ravel())
        return {"$shape": array.shape}

    text = zlib.compress(orjson.dumps(materials, default=set_aside))
    bits = np.concatenate(arrays, dtype=np.float32).view(np.int32)
    steps = np.diff((bits + (1 << dropped - 1)) >> dropped, 2, prepend=np.zeros(2, np.int32))
    planes = (steps << 1 ^ steps >> 31).astype("<u4").view(np.uint8).reshape(-1, 4).T[:3]
    runs = zlib.compressobj(strategy=zlib.Z_RLE)
    numbers = runs.compress(planes.tobytes()) + runs.flush()
    return " ".join(base64.b64encode(each).decode() for each in (text, numbers))
