"""Campaign, store and launchpad files."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml
from yaml import YAMLError, events
from yaml.constructor import ConstructorError

from thermaflow.errors import InputError

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # with every alias written out

_QUOTE = "Put it in quotes if it is text"
_TAG = "tag:yaml.org,2002:"
_DIGITS = "[0-9][0-9_]*"
_SCALARS = {
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": f"[-+]?({_DIGITS}|0x[0-9a-fA-F]+|0o[0-7]+)",
    "float": rf"[-+]?(({_DIGITS}(\.[0-9_]*)?|\.{_DIGITS})([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))"
    r"|\.(nan|NaN|NAN)",
}


class _DuplicateKeyError(ConstructorError):
    pass


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML's safe loader, with the scalars and the unique keys of YAML 1.2."""

    yaml_implicit_resolvers: ClassVar[dict[str | None, list]] = {
        first: [each for each in resolvers if each[0].endswith(("null", "merge", "timestamp"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    } | {None: [(_TAG + kind, re.compile(f"({form})$")) for kind, form in _SCALARS.items()]}

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        text = self.construct_scalar(node).replace("_", "")
        return int(text, 10 if text.lstrip("+-").isdigit() else 0)  # 010 is ten

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if not hasattr(node, "is_checked"):  # merged keys may repeat, and are put in below
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if (key.tag, key.value) in seen:
                    problem = f'found duplicate key "{key.value}"'
                    raise _DuplicateKeyError(problem=problem, problem_mark=key.start_mark)
                seen.add((key.tag, key.value))
            vars(node)["is_checked"] = True
        super().flatten_mapping(node)


_Loader.add_constructor(_TAG + "int", _Loader.construct_integer)


def read_yaml(path: Path) -> Any:
    """YAML 1.2, in which the formula NO is not false and 1e-3 is a number."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit")
    return parse_yaml(content, path)


def parse_yaml(content: bytes, path: Path | str) -> Any:
    """`path` says in errors where the content came from."""
    try:
        _check_size(path, content)
        return yaml.load(content, _Loader)
    except InputError:
        raise
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}{where}: not valid YAML: {_problem(error, content)}") from None
    except (ValueError, LookupError, TypeError, AttributeError):  # such as the date 2020-13-45
        raise InputError(
            f"{path}: not valid YAML: a value only looks like a date, a number or a tag. {_QUOTE}"
        ) from None


def _problem(error: YAMLError, content: bytes) -> str:
    """The parser's complaint without what it quotes from the file, which may be a password."""
    if not isinstance(error, yaml.MarkedYAMLError) or not (error.problem and error.problem_mark):
        return "it is not text in UTF-8 or UTF-16"
    problem, mark = error.problem, error.problem_mark
    if "nesting depth" in problem:  # the parser may look ahead, and so see it first
        return f"it is nested over {MAX_DEPTH} levels deep, the limit"
    if problem == "second occurrence":
        return "two anchors have the same name"
    if isinstance(error, _DuplicateKeyError):
        return problem
    line = b"".join(content.splitlines()[mark.line : mark.line + 1])
    if re.match(rb" *\t", line) or "a tab" in problem:
        return "a tab stands where YAML needs spaces"
    if isinstance(error, ConstructorError) or problem.startswith(("found char", "found undefined")):
        return f"a value starts with a sign that YAML reserves, such as * ! % @ or {{. {_QUOTE}"
    own_words = re.findall(r"""^(?:expected '.'(?: or '.')?|[^'"])*""", problem)[0]
    return re.split(",? but ", own_words)[0].strip()


def _check_size(path: Path | str, content: bytes) -> None:
    total = 0
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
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
