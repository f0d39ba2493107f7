"""Settings are plain dataclasses, so that jobflow can serialise them. This checks their values."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from thermaflow.errors import InputError

T = TypeVar("T")


def check_fields(settings: Any, skip: Iterable[str] = ()) -> None:
    """Coerce each field of a dataclass to its annotation, or name the one that does not fit."""
    for name, adapter in _adapters(settings.__class__, tuple(skip)).items():
        object.__setattr__(settings, name, _validated(adapter, getattr(settings, name), name))


def coerced(cls: type[T], values: Any, name: str) -> T:
    """A settings dataclass from its fields' values, each coerced to its annotation."""
    return _validated(_adapter(cls), values, name)


def check_keys(given: Iterable[Any], known: Iterable[str], what: str) -> None:
    """Name the first unknown key, with the nearest known one."""
    names = list(known)
    for key in given:
        if key not in names:
            near = difflib.get_close_matches(str(key).lower(), names, n=1)
            hint = f"Did you mean {near[0]!r}? " if near else ""
            raise InputError(
                f"unknown {what} {key!r}. {hint}Known: {', '.join(names[:40]) or 'none'}"
            )


def from_mapping(cls: type[T], values: Any, where: str, /, **fixed: Any) -> T:
    """Build a settings dataclass from what a user typed; `fixed` fields are not theirs to set."""
    if values is None:
        values = {}
    if not isinstance(values, Mapping):
        raise InputError(f"{where} must be a mapping of settings, not {values!r}")
    fields = [f for f in dataclasses.fields(cls) if f.init and f.repr and f.name not in fixed]  # type: ignore[arg-type]
    check_keys(values, [field.name for field in fields], f"{where} setting")
    for field in fields:
        required = field.default is dataclasses.MISSING is field.default_factory
        if required and field.name not in values:
            raise InputError(f"{where} needs the setting {field.name!r}")
    try:
        return cls(**values, **fixed)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _validated(adapter: TypeAdapter, value: Any, name: str) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"{name} = {value!r}: {problem}") from None


_adapter: Any = cache(TypeAdapter)


@cache
def _adapters(cls: type, skip: tuple[str, ...]) -> dict[str, TypeAdapter]:
    hints = get_type_hints(cls, include_extras=True)
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return {
        field.name: TypeAdapter(
            hints[field.name],
            config=None if dataclasses.is_dataclass(hints[field.name]) else config,
        )
        for field in dataclasses.fields(cls)
        if field.name not in skip
    }
