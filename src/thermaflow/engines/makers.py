"""What the engines share that hold atomate2's Makers."""

import contextlib
import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from monty.json import jsanitize

from thermaflow.engines.base import keep_task
from thermaflow.engines.program import last_words
from thermaflow.errors import CalculationError, UnconvergedError

# A Maker's fields that say how a job is named, run and recorded.
_INCIDENTAL = re.compile(
    r"name|tags|wall_time|store_\w+|ionic_step_data|write_additional_data"
    r"|(run_\w+|copy_\w+|task_document|stop_children)_kwargs"
)


def code_of(maker: Any) -> str | None:
    """The part of atomate2 from which a Maker descends, such as vasp or ase."""
    modules = (cls.__module__.split(".") for cls in type(maker).__mro__)
    parts = (each[1] for each in modules if each[0] == "atomate2")
    return next((each for each in parts if each != "common"), None)


def fields_of(maker: Any) -> dict[str, Any]:
    return {f.name: getattr(maker, f.name) for f in dataclasses.fields(maker) if f.init}


def deciding_settings(maker: Any) -> dict[str, Any]:
    """The fields of a Maker that decide its numbers, as JSON values."""
    fields = {k: v for k, v in fields_of(maker).items() if not _INCIDENTAL.fullmatch(k)}
    return as_json(fields)


def as_json(value: Any) -> Any:
    """In Python's own types, not the YAML parser's, and without monty's notes of versions."""
    text = json.dumps(jsanitize(value, strict=True, enum_values=True))
    return json.loads(
        text, object_pairs_hook=lambda pairs: {k: v for k, v in pairs if k != "@version"}
    )


def with_inputs(maker: Any, **changes: Any) -> Any:
    """A copy of the Maker with these fields of its input set changed."""
    inputs = dataclasses.replace(maker.input_set_generator, **changes)
    return dataclasses.replace(maker, input_set_generator=inputs)


def as_structure(cell: Atoms, moments: np.ndarray) -> Any:
    from pymatgen.core import Structure

    return Structure(
        cell.cell.array,
        cell.numbers,
        cell.get_scaled_positions(wrap=False),
        site_properties={"magmom": moments.tolist()} if moments.any() else None,
    )


def run_maker(maker: Any, program: str, folder: Path, *arguments: Any) -> Any:
    """Run the Maker's job inside the current one, and keep its task document."""
    from custodian.custodian import CustodianError

    try:
        with contextlib.chdir(folder):
            result = maker.make.original(maker, *arguments)
    except CustodianError as error:
        said = last_words(folder / "std_err.txt", folder / f"{program.lower()}.out")
        raise CalculationError(f"{program} failed: {said} ({error}); see {folder}") from None
    keep_task(result.output)
    if getattr(result.output.state, "value", result.output.state) != "successful":
        raise UnconvergedError(f"{program} did not converge; see {folder}")
    return result.output
