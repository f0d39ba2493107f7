"""Makes `help()` on a dataclass of settings list its fields, inherited ones included."""

import ast
import dataclasses
import inspect
import io
import textwrap
import tokenize
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=type)


def with_fields(*borrowed: type) -> Callable[[T], T]:
    """Describe each field by the comment beside or above it.

    A field with none takes that of a base class, or else of a `borrowed` one.
    """

    def decorate(cls: T) -> T:
        cls.__doc__ = _Docstring(cls, borrowed)  # type: ignore[assignment]
        return cls

    return decorate


class _Docstring:
    """Written when it is read, so that importing parses no source."""

    def __init__(self, cls: Any, borrowed: tuple[type, ...]) -> None:
        self.cls, self.borrowed, self.summary = cls, borrowed, inspect.cleandoc(cls.__doc__)

    def __get__(self, *_: Any) -> str:
        comments: dict[str, str] = {}
        for each in filter(dataclasses.is_dataclass, (*self.borrowed, *self.cls.__mro__[::-1])):
            comments |= _comments(each)
        lines = [self.summary, ""]
        for field in dataclasses.fields(self.cls):
            if field.repr:  # the others are not for users to set
                line = f"{field.name}: {comments.get(field.name, '')}"
                lines += textwrap.wrap(line, 92, subsequent_indent="    ")
        return "\n".join(lines)


def _comments(cls: Any) -> dict[str, str]:
    try:
        source = textwrap.dedent(inspect.getsource(cls))
    except (OSError, TypeError):  # a class that was typed at a prompt
        return {}
    by_line = {
        token.start[0]: token.string.lstrip("# ")
        for token in tokenize.generate_tokens(io.StringIO(source).readline)
        if token.type == tokenize.COMMENT and not token.string.startswith("# type:")
    }
    definition: Any = ast.parse(source).body[0]
    comments, end = {}, definition.lineno
    for node in definition.body:
        start, end = end + 1, node.end_lineno
        text = " ".join(by_line[line] for line in range(start, end + 1) if line in by_line)
        if text and isinstance(node, ast.AnnAssign):
            comments[ast.unparse(node.target)] = text
    return comments
