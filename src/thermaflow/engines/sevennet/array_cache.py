"""Converted models on disk, so that a worker starts without importing torch or sevenn."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import numpy as np

_VERSION = 2  # raise it whenever `conversion.network_arrays` changes


def _path(digest: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return root / "thermaflow" / f"sevennet-{_VERSION}-{digest}.npz"


def read_arrays(digest: str) -> dict[str, np.ndarray] | None:
    """The arrays kept for a checkpoint's digest, unless they are absent or damaged."""
    try:
        with _path(digest).open("rb") as file:
            return dict(np.load(file))
    except (OSError, ValueError, EOFError, BadZipFile):
        return None


def keep_arrays(digest: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Write the file in one step. Where that is not allowed, each process converts for itself."""
    path = _path(digest)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            np.savez(draft, allow_pickle=False, **arrays)
            draft.replace(path)
