"""Engines by name."""

import json
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monty.json import MontyEncoder

from thermaflow.engines.base import Engine
from thermaflow.engines.calculator import CalculatorEngine, MakerEngine, names_a_file
from thermaflow.errors import InputError
from thermaflow.settings import check_keys, from_mapping

DEFAULT_ENGINE = "sevennet"

ENGINES = {
    "sevennet": "thermaflow.engines.potential:PotentialEngine",
    "nequix": "thermaflow.engines.potential:NequixEngine",
    "emt": "thermaflow.engines.calculator:EmtEngine",
    "ase": "thermaflow.engines.calculator:CalculatorEngine",
    "gpaw": "thermaflow.engines.gpaw:GpawEngine",
    "gpaw-quick": "thermaflow.engines.quick_gpaw:QuickGpawEngine",
    "espresso": "thermaflow.engines.espresso:EspressoEngine",
    "qe": "thermaflow.engines.espresso:EspressoEngine",
    "vasp": "thermaflow.engines.vasp:VaspEngine",
}


def as_engine(given: Any, folder: Path = Path()) -> Engine:
    """Accept an engine, its name, `{name: ..., settings}`, an import path or an atomate2 Maker."""
    if isinstance(given, Engine):
        return given
    if hasattr(type(given), "calculator") and hasattr(given, "make"):
        return MakerEngine(json.dumps(given, cls=MontyEncoder, sort_keys=True))
    if isinstance(given, str):
        given = {"name": given}
    if not isinstance(given, Mapping):
        raise InputError(f"engine must be a name or a mapping with a name, not {given!r}")
    settings = dict(given)
    name = str(settings.pop("name", "ase" if "calculator" in settings else DEFAULT_ENGINE))
    if isinstance(arguments := settings.get("arguments"), Mapping):
        # Jobs run in other folders than the one that these were written for.
        settings["arguments"] = {
            key: str((folder / value).resolve()) if names_a_file(value, folder) else value
            for key, value in arguments.items()
        }
    if "." in name:
        return from_mapping(CalculatorEngine, settings, "engine", calculator=name)
    check_keys([name.lower()], ENGINES, "engine")
    cls: type[Engine] = pkgutil.resolve_name(ENGINES[name.lower()])
    if "preset" in settings:
        check_keys([str(settings["preset"])], cls.presets, f"{name} preset")
        settings = cls.presets[settings.pop("preset")] | settings
    for key in cls.paths:
        if key in settings and (folder / str(settings[key])).exists():
            settings[key] = str((folder / settings[key]).resolve())
    return from_mapping(cls, settings, f"engine {name}")
