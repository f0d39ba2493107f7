"""The paths that users give for stores and results."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from thermaflow.errors import InputError


@contextmanager
def path_errors() -> Iterator[None]:
    """Name a path that cannot be used, such as a read-only or overlong one."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        path = str(error.filename)
        shown = path if len(path) <= 200 else f"{path[:100]}…{path[-50:]}"
        raise InputError(f"cannot use {shown}: {error.strerror}") from None


def as_path(location: str | Path) -> Path:
    """A URI taken for a path would become a folder, and be printed, with its password."""
    if re.search(r"mongodb(\+srv)?:/", str(location)):
        raise InputError(
            "a MongoDB URI cannot stand for a file or folder. Put it in a store or launchpad "
            "file, such as stores/store.yaml, and give that"
        )
    return Path(location).expanduser()
