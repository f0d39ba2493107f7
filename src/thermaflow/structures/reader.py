"""Structure files in their thousands: each is parsed once, and many on all cores."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from thermaflow.errors import InputError
from thermaflow.formats.structures import (
    format_of,
    named_after,
    parse_content,
    read_content,
    read_materials,
)
from thermaflow.material import Material, PlainStructure, digest
from thermaflow.tasks import run_tasks

PARALLEL_FILES = 1000  # fewer are parsed before other processes would pay for their start
BATCH = 100
_VERSION = version("thermaflow")
REVISION = 2  # raise it when the same file would give another crystal


class StructureReader:
    """Remembers what it parsed in the store, since that takes longer than the rest of a resume."""

    def __init__(
        self,
        recall: Callable[[list[str]], Iterable[dict[str, Any]]] | None = None,  # stored `documents`
        workers: int | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.recall, self.workers, self.on_progress = recall, workers, on_progress
        self._keys: dict[Path, str] = {}
        self._known: dict[str, list[PlainStructure]] = {}
        self._fresh: list[str] = []

    def prepare(self, paths: Sequence[Path]) -> None:
        """Parse these ahead of `read`, which is what reports a bad one."""
        files = {}
        for path in paths:
            with suppress(InputError):
                self._keys[path] = key = _key(path, read_content(path))
                files[key] = path
        if self.recall is not None and files:
            for found in self.recall(list(files)):
                self._known[found["key"]] = found["structures"]
        new = [path for key, path in files.items() if key not in self._known]
        tasks = {n: partial(_parse_all, new[n : n + BATCH]) for n in range(0, len(new), BATCH)}
        workers = self.workers if len(new) >= PARALLEL_FILES else 1
        for parsed in run_tasks(tasks, self.on_progress, workers).values():
            self._known |= parsed
            self._fresh += parsed

    def read(self, path: Path) -> list[Material]:
        structures = self._known.get(self._keys.get(path, ""))
        return named_after(path, structures) if structures else read_materials(path)

    def documents(self) -> list[dict[str, Any]]:
        """What the store lacks. A file of many structures could pass MongoDB's limit on one."""
        documents = [{"key": key, "structures": self._known[key]} for key in self._fresh]
        return [each for each in documents if len(each["structures"]) == 1]


def _key(path: Path, content: bytes) -> str:
    kind = format_of(path, content)
    return digest(hashlib.sha256(content).hexdigest(), kind and kind.reader, _VERSION, REVISION)


def _parse_all(paths: Sequence[Path]) -> dict[str, list[PlainStructure]]:
    parsed = {}
    for path in paths:
        with suppress(InputError):
            content = read_content(path)
            parsed[_key(path, content)] = parse_content(path, content)
    return parsed
