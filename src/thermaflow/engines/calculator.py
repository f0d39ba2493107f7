"""Any ASE calculator as an engine: by import path, as an object, or in an atomate2 Maker."""

import copy
import json
import pickle
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from ase import Atoms

from thermaflow.engines.base import Engine, package_version
from thermaflow.engines.makers import deciding_settings, fields_of
from thermaflow.engines.named_files import by_content, with_full_paths
from thermaflow.engines.user_code import (
    code_identity,
    home_of,
    import_current,
    import_path,
    package_of,
)
from thermaflow.errors import InputError, SetupError
from thermaflow.helptext import with_fields
from thermaflow.material import digest
from thermaflow.records import Evaluation

# The packages behind atomate2's force fields, by the start of their names there.
_FORCE_FIELDS = {
    "mace": ["mace"],
    "sevennet": ["sevenn"],
    "chgnet": ["chgnet", "matgl"],
    "m3gnet": ["matgl"],
    "matpes": ["matgl"],
    "gap": ["quippy"],
    "nep": ["calorine"],
    "nequip": ["nequip"],
    "allegro": ["nequip", "allegro"],
    "deepmd": ["deepmd"],
    "mattersim": ["mattersim"],
    "fairchem": ["fairchem"],
    "upet": ["upet"],
}

_loaded: dict[str, tuple[str, Any]] = {}  # by an engine's settings: its id then, and its calculator


def evaluate_with(calculator: Any, cell: Atoms) -> Evaluation:
    working = cell.copy()
    working.calc = calculator
    stress, forces = working.get_stress(voigt=False), working.get_forces()
    return Evaluation(cell, float(working.get_potential_energy()), forces, stress)


@dataclass(frozen=True, kw_only=True)
class AseEngine(Engine):
    """Runs a calculator inside the job. Its id follows the calculator's files and code."""

    scratch: tuple[str, ...] = ()  # arguments that name where the calculator writes
    home: str | None = field(default=None, repr=False)  # the folder of a module of the user's

    @property
    def code(self) -> list[str]:
        """Import paths; the first is what `build` gets."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        raise NotImplementedError

    def build(self, factory: Any) -> Any:
        raise NotImplementedError

    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        calculator = self._calculator()
        return [evaluate_with(calculator, cell) for cell in cells]

    def atom_energy(self, boxed_atom: Atoms) -> float:
        return float(self._calculator().get_potential_energy(boxed_atom.copy()))

    def identity(self) -> dict[str, Any]:
        code = code_identity(self.code, self.home)
        return {"name": self.name, **by_content(self.settings(), self.scratch), "code": code}

    @property
    def id(self) -> str:
        """Worked out each time, since files may change while this object lives."""
        vars(self)["_last_id"] = now = digest(self.identity())
        return now

    def check_installed(self) -> None:
        import_current(self.code, self.home)

    def versions(self) -> dict[str, str]:
        packages = map(package_of, self.code)
        return super().versions() | {name: package_version(name) for name in packages}

    def _calculator(self) -> Any:
        if vars(self).get("_last_id") not in (None, now := self.id):
            raise SetupError(
                f"the files or the code of {self.label} changed during the run. Run it again. If "
                "the calculator itself writes where an argument points, name that argument in "
                "the engine's `scratch`, as in `scratch: [folder]`"
            )
        key = digest(self.code, self.home, self.settings())
        if key not in _loaded or _loaded[key][0] != now:
            factory = import_current(self.code, self.home, anew=key in _loaded)
            _loaded[key] = now, self.build(factory)
        return _loaded[key][1]


@with_fields()
@dataclass(frozen=True)
class CalculatorEngine(AseEngine):
    """Any ASE calculator."""

    calculator: str  # the import path of a class or factory
    arguments: dict[str, Any] = field(default_factory=dict)  # what it is called with

    name: ClassVar[str] = "ase"

    @classmethod
    def like(cls, calculator: Any) -> Self:
        """The engine that builds this calculator object again in each worker."""
        path = import_path(type(calculator))
        with suppress(Exception):  # of any kind, from someone else's constructor
            arguments = json.loads(json.dumps(calculator.todict(), default=_plain))
            if _is_twin(calculator, type(calculator)(**arguments)):
                return cls(path, arguments)
        raise InputError(
            f"workers cannot build this {type(calculator).__name__} again from its `parameters`. "
            f'Write engine={{"calculator": "{path}", "arguments": {{...}}}}, with the keyword '
            "arguments that you gave it, or name a function of yours that returns it"
        )

    def found_from(self, folder: Path) -> Self:
        """The engine with its files and its module looked up from this folder."""
        arguments = with_full_paths(self.arguments, folder, self.scratch)
        try:
            json.dumps(arguments)
        except TypeError as error:
            raise InputError(f"engine: arguments must be plain values: {error}") from None
        return replace(self, arguments=arguments, home=home_of(self.code, folder))

    @property
    def code(self) -> list[str]:
        return [self.calculator]

    def settings(self) -> dict[str, Any]:
        return {"calculator": self.calculator, "arguments": self.arguments}

    def build(self, factory: Any) -> Any:
        return factory(**copy.deepcopy(self.arguments))

    @property
    def label(self) -> str:
        return self.calculator


@with_fields()
@dataclass(frozen=True)
class EmtEngine(CalculatorEngine):
    """ASE's effective-medium theory: quick, and good for little more than tests."""

    calculator: str = "ase.calculators.emt.EMT"

    name: ClassVar[str] = "emt"

    def identity(self) -> dict[str, Any]:
        """Its parameters are fixed by a paper, so ASE's release is left out."""
        is_ases = self.calculator == EmtEngine.calculator
        return {"name": self.name, **self.settings()} if is_ases else super().identity()

    def supported_elements(self) -> Iterable[str]:
        from ase.calculators.emt import parameters

        return parameters

    @property
    def label(self) -> str:
        return self.name


@dataclass(frozen=True)
class MakerEngine(AseEngine):
    """The calculator of an atomate2 force-field or ASE Maker."""

    maker: Any

    name: ClassVar[str] = "atomate2"

    def found_from(self, folder: Path) -> Self:
        """This also leaves behind any model that the user's Maker has loaded."""
        fields = fields_of(self.maker)
        own = {key: fields[key] for key in deciding_settings(self.maker)}
        maker = replace(self.maker, **with_full_paths(own, folder, self.scratch))
        return replace(self, maker=maker, home=home_of(self.code, folder))

    @property
    def code(self) -> list[str]:
        named = getattr(self.maker, "calculator_meta", None)
        is_path = type(named) is str and "." in named and not named.startswith("MLFF.")
        return [import_path(type(self.maker)), *[str(named)] * is_path]

    def settings(self) -> dict[str, Any]:
        return {"maker": self.code[0], **deciding_settings(self.maker)}

    def identity(self) -> dict[str, Any]:
        name = self.label.lower()
        behind = [
            p for start, each in _FORCE_FIELDS.items() if name.startswith(start) for p in each
        ]
        return super().identity() | {"packages": code_identity(behind, None)}

    def build(self, factory: Any) -> Any:
        return factory(**copy.deepcopy(fields_of(self.maker))).calculator

    @property
    def label(self) -> str:
        named = getattr(self.maker, "calculator_meta", None) or type(self.maker).__name__
        return str(getattr(named, "value", named))


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()


def _is_twin(given: Any, rebuilt: Any) -> bool:
    """Whether the two agree in all but what a calculation has left in `given`."""
    names = {*vars(rebuilt), *(name for name in vars(given) if hasattr(rebuilt, name))}
    for name in names - {"atoms", "results"}:
        ours, theirs = getattr(given, name), getattr(rebuilt, name)
        if callable(ours) and getattr(ours, "__self__", None) is given:
            continue
        is_unused = theirs is None and given.results and name == "nl"  # ASE's neighbour list
        if not (is_unused or pickle.dumps(ours) == pickle.dumps(theirs) or ours == theirs):
            return False
    return True
