"""A calculator's code: a release counts by its version, and anything else by its source."""

import ast
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from thermaflow.engines.named_files import files_in
from thermaflow.engines.weights import model_card
from thermaflow.errors import InputError, SetupError
from thermaflow.material import digest, file_digest

# Libraries whose release does not decide a calculator's numbers.
_NEUTRAL = sys.stdlib_module_names | {"numpy", "scipy", "jobflow", "monty"}
_CLOCK_ERROR = 2.0  # s, in the time at which a process started

_imported: dict[str, str] = {}  # the digest that each of the user's packages had then


def package_of(path: str) -> str:
    return path.replace(":", ".").partition(".")[0]


def import_path(code: Any) -> str:
    """That of a class or function, by which workers will find it."""
    if code.__module__ == "__main__" or "<" in code.__qualname__:
        raise InputError(
            f"workers cannot import {code.__name__}, since it is defined in a script, a notebook "
            "or a function. Move it to a file such as my_calculator.py in the current folder, "
            f"and write: from my_calculator import {code.__name__}"
        )
    return f"{code.__module__}.{code.__qualname__}"


def home_of(paths: Iterable[str], folder: Path) -> str | None:
    """The campaign's folder or the current one, if that is where the code is."""
    own = [name for name in map(package_of, paths) if name and not _release(name)]
    homes = (str(each.resolve()) for each in (folder, Path()))
    importlib.invalidate_caches()
    return next((home for home in homes if any(PathFinder.find_spec(n, [home]) for n in own)), None)


def code_identity(paths: Iterable[str], home: str | None) -> dict[str, str]:
    """A version or a digest for each package, and for all that the user's own import."""
    found: dict[str, str] = {}
    waiting = [package_of(path) for path in paths]
    while waiting:
        if (name := waiting.pop()) in found or name in _NEUTRAL:
            continue
        if version := _release(name):
            found[name] = version
        elif files := _sources(name, home):
            digests = [file_digest(file) for file in files]
            found[name] = digest(list(zip((file.name for file in files), digests, strict=True)))
            waiting += [
                each for pair in zip(files, digests, strict=True) for each in _imports(*pair)
            ]
    return found


def import_current(paths: list[str], home: str | None, anew: bool = False) -> Any:
    """What the first path names, from the files as they are now. `anew` drops their caches too."""
    importlib.invalidate_caches()
    own = {k: v for k, v in code_identity(paths, home).items() if not _release(k)}
    if anew or any(_is_outdated(name, now, home) for name, now in own.items()):
        for module in [each for each in sys.modules if package_of(each) in own]:
            del sys.modules[module]
    for file in (file for name in own for file in _sources(name, home)):
        # Python would take old bytecode for a file of equal size that changed in the same second.
        with suppress(OSError):
            compiled = Path(importlib.util.cache_from_source(str(file)))
            if compiled.stat().st_mtime <= file.stat().st_ctime:
                compiled.unlink()
    sys.path[:0] = [home] if home else []
    try:
        found = [pkgutil.resolve_name(path) for path in paths]
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SetupError(
            f"cannot import the calculator {paths[-1]}: {error}. Write it as module.Name, with "
            "the module installed, beside the campaign file or in the current folder"
        ) from None
    finally:
        if home:  # it stays for imports inside functions, but hides no other module
            sys.path.remove(home)
            sys.path += [home] * (home not in sys.path)
    _imported.update(own)
    for factory in found if anew else ():
        getattr(factory, "cache_clear", lambda: None)()
    return found[0]


def _is_outdated(name: str, now: str, home: str | None) -> bool:
    import psutil

    if name not in sys.modules:
        return False
    files, origin = _sources(name, home), getattr(sys.modules[name], "__file__", None)
    if origin is not None and Path(origin).resolve() not in map(Path.resolve, files):
        return True  # another folder's module of the same name
    if name in _imported:
        return _imported[name] != now
    # Someone else imported it, at some time since this process started.
    started = psutil.Process().create_time() - _CLOCK_ERROR
    return any(file.stat().st_ctime > started for file in files)


def _spec(name: str) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):
        return importlib.util.find_spec(name)
    return None


@cache
def _release(name: str) -> str | None:
    """The version of a package that was installed as a copy, and so is not being edited."""
    if name == "thermaflow":
        return digest(metadata.version(name), model_card()["files"])
    spec = _spec(name)
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    if not place or not {"site-packages", "dist-packages"}.intersection(Path(place).parts):
        return None
    owners = [*metadata.distributions(name=name)] or [
        metadata.distribution(each) for each in metadata.packages_distributions().get(name, ())
    ]
    if not owners:
        return None
    if not owners[0].read_text("direct_url.json"):
        return owners[0].version
    # From a repository or a folder, in which the code changes under one version.
    record = (owners[0].read_text("RECORD") or "").splitlines()
    return digest(sorted(line for line in record if re.match(rf"{name}(/|\.py).*sha256", line)))


def _sources(name: str, home: str | None) -> list[Path]:
    spec = (PathFinder.find_spec(name, [home]) if home else None) or _spec(name)
    if spec is None:
        return []
    if spec.submodule_search_locations is None:
        return [file for file in [Path(spec.origin or "")] if file.is_file()]
    folders = map(Path, spec.submodule_search_locations)
    return [file for each in folders for file in files_in(each) if file.suffix in (".py", ".so")]


@cache
def _imports(file: Path, _digest: str) -> set[str]:
    names: set[str] = set()
    with suppress(SyntaxError, ValueError):  # importing it will say so
        for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else "")):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return set(map(package_of, names))
