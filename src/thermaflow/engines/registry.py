"""Engines by name."""

import copy
import inspect
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thermaflow.engines.base import Engine
from thermaflow.engines.calculator import CalculatorEngine, MakerEngine
from thermaflow.engines.makers import code_of, fields_of
from thermaflow.engines.user_code import import_path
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
    "vasp": "thermaflow.engines.vasp_settings:VaspSettings",
}


def as_engine(given: Any, folder: Path = Path()) -> Engine:
    """The engine, or source of forces, that `given` describes.

    given: an engine, a name such as "sevennet", `{name: ..., settings}`, an ASE calculator or its
        import path, an atomate2 Maker, or `{static: Maker, relax: Maker}`.
    folder: where its files and modules are looked for.
    """
    if isinstance(given, Engine):
        return given
    if isinstance(given, Mapping) and given.keys() & {"static", "relax"}:
        check_keys(given, ["static", "relax"], "key of a pair of Makers")
        static, relax = given.get("static"), given.get("relax")
        return _from_makers(static or relax, relax or static, folder)
    if hasattr(given, "make"):
        return _from_makers(given, given, folder)
    if inspect.isclass(given) or inspect.isfunction(given):
        given = import_path(given)
    elif hasattr(given, "get_potential_energy"):
        return CalculatorEngine.like(given).found_from(folder)
    if isinstance(given, str):
        given = {"name": given}
    if not isinstance(given, Mapping):
        raise InputError(
            "engine must be a name, a mapping with a name, an ASE calculator or an atomate2 "
            f"Maker, not {given!r}"
        )
    engine = _from_settings(dict(given), folder)
    return engine.found_from(folder) if isinstance(engine, CalculatorEngine) else engine


def _from_settings(settings: dict[str, Any], folder: Path) -> Engine:
    name = str(settings.pop("name", "ase" if "calculator" in settings else DEFAULT_ENGINE))
    if name.endswith(".py") or "/" in name:
        module = Path(name).name.partition(".")[0]
        raise InputError(
            f"engine: {name} is a file. Put it beside the campaign file or in the current folder, "
            f"and name the calculator in it, as in {module}.MyCalculator"
        )
    if "." in name or ":" in name:
        return from_mapping(CalculatorEngine, settings, "engine", calculator=name)
    check_keys([name.lower()], ENGINES, "engine")
    cls = pkgutil.resolve_name(ENGINES[name.lower()])
    if "preset" in settings:
        check_keys([str(settings["preset"])], cls.presets, f"{name} preset")
        settings = cls.presets[settings.pop("preset")] | settings
    for key in cls.paths:
        if key in settings and (folder / str(settings[key])).exists():
            settings[key] = str((folder / settings[key]).resolve())
    built = from_mapping(cls, settings, f"engine {name}")
    return built if isinstance(built, Engine) else built.engine()


def _from_makers(static: Any, relax: Any, folder: Path) -> Engine:
    for maker in (static, relax):
        if inspect.isclass(maker):
            raise InputError(f"engine: write {maker.__name__}(), with the brackets")
        if not hasattr(maker, "make"):
            raise InputError(f"engine: {maker!r} is not an atomate2 Maker")
    if fields_of(static).keys() == {"name", "relax_maker", "static_maker"} and static is relax:
        static, relax = static.static_maker or static.relax_maker, static.relax_maker
    static, code = getattr(static, "relax_maker2", static), code_of(static)
    if code == "vasp" == code_of(relax):
        from thermaflow.engines.vasp import VaspEngine

        return VaspEngine(copy.deepcopy(static), copy.deepcopy(relax))
    if _numbers_of(static) != _numbers_of(getattr(relax, "relax_maker2", relax)):
        raise InputError(
            "engine: the static and the relaxation Maker differ in their code, calculator or "
            "settings. Only VASP's may; for any other, give one Maker, which then serves both"
        )
    if hasattr(type(static), "calculator"):
        return MakerEngine(static).found_from(folder)
    from thermaflow.engines.other_codes import CODES

    if code in CODES and hasattr(static, "input_set_generator"):
        return CODES[code](copy.deepcopy(static))
    raise InputError(
        f"{type(static).__name__} cannot be an engine, which needs the energy, forces and stress "
        "of one cell in known units. Give a static or relaxation Maker of atomate2's force "
        "fields, ASE, VASP, FHI-aims, ABINIT or CP2K"
    )


def _numbers_of(maker: Any) -> list[Any]:
    """What the static and the relaxation Maker of one calculation have in common."""
    inputs = getattr(maker, "input_set_generator", None)
    settings = {k: v for k, v in vars(inputs).items() if k.startswith("user_")} if inputs else {}
    named = [getattr(maker, name, None) for name in ("calculator_meta", "calculator_kwargs")]
    return [code_of(maker), getattr(type(maker), "_get_calculator", None), settings, *named]
