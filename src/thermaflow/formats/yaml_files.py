"""Campaign, store and launchpad files."""

import re
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.constructor import ConstructorError, DuplicateKeyError

from thermaflow.errors import InputError

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # with every alias written out

_QUOTE = "Put it in quotes if it is text"


def read_yaml(path: Path) -> Any:
    """YAML 1.2, in which the formula NO is not false and 1e-3 is a number."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit")
        _check_size(path, content)
        with warnings.catch_warnings(action="ignore"):  # they quote lines too
            return YAML(typ="safe", pure=True).load(content)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}{where}: not valid YAML: {_problem(error)}") from None
    except (ValueError, KeyError, TypeError):  # from building a value, such as the date 2020-13-45
        raise InputError(
            f"{path}: not valid YAML: a value only looks like a date, a number or a tag. {_QUOTE}"
        ) from None


def _problem(error: YAMLError) -> str:
    """The parser's complaint without what it quotes from the file, which may be a password."""
    problem = getattr(error, "problem", None) or "it is not text in UTF-8 or UTF-16"
    if isinstance(error, DuplicateKeyError):
        return problem.partition(" with value")[0]
    if problem.startswith(r"found character '\t'"):
        return "a tab stands where YAML needs spaces"
    if isinstance(error, ConstructorError) or problem.startswith(("found char", "found undefined")):
        return f"a value starts with a sign that YAML reserves, such as * ! % @ or {{. {_QUOTE}"
    own_words = re.findall(r"""^(?:expected '.'(?: or '.')?|[^'"])*""", problem)[0]
    return re.split(",? but ", own_words)[0].strip()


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
