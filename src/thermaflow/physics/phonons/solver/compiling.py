"""How the solver's loops are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


class _Cache(FunctionCache):
    """numba's cache on disk, with two changes."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        # numba watches only the function's own file, and would run stale code from the others.
        self._cache_file._source_stamp = _SOURCES

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba first imports all that it would need to compile, SciPy included. That takes as
        # long as a default solve, and finished code needs only the runtime.
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def compiled(function: Callable) -> Any:
    """For a function called from Python. It runs without the interpreter lock."""
    dispatcher: Any = njit(function, nogil=True, error_model="numpy")
    dispatcher._cache = _Cache(function)
    return dispatcher


def inlined(function: Callable) -> Any:
    """For a function called only from compiled code."""
    return njit(function, forceinline=True, error_model="numpy", no_cpython_wrapper=True)
