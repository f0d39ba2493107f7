"""Campaign, store and launchpad files."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import DuplicateKeyError

from thermaflow.errors import InputError

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # with every alias written out


def read_yaml(path: Path) -> Any:
    """YAML 1.2, in which the formula NO is not false and 1e-3 is a number."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit")
        _check_size(path, content)
        return YAML(typ="safe", pure=True).load(content)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except YAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not text in UTF-8 or UTF-16"
        if isinstance(error, DuplicateKeyError):
            problem = problem.partition(" with value")[0]
        where = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}{where}: not valid YAML: {problem}") from None


def _check_size(path: Path, content: bytes) -> None:
    total = 0
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    for event in YAML(typ="safe", pure=True).parse(content):
        if isinstance(event, events.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
            sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor has no end
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = total - start
        total += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if len(open_nodes) > MAX_DEPTH:
            raise InputError(f"{path} is nested over {MAX_DEPTH} levels deep, the limit")
        if total > MAX_VALUES:
            raise InputError(f"{path} has over {MAX_VALUES} values, aliases included, the limit")
