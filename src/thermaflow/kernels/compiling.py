"""How loops are compiled, and kept on disk for the next process."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba import config, njit

CPU_FEATURES = config.CPU_FEATURES
if CPU_FEATURES is None:
    CPU_FEATURES = binding.get_host_cpu_features().flatten()
_PROCESSOR = f"{config.CPU_NAME or binding.get_host_cpu_name()} {CPU_FEATURES} {config.ENABLE_AVX}"


def compiled(function: Callable) -> Any:
    """For a function called from Python. It runs without the interpreter lock."""
    # numba names its files after the function. Under one name it numbers them without a lock, so
    # two processors can swap code, and it watches only the function's own source file.
    version = hashlib.sha256(_PROCESSOR.encode() + _source_digest(function.__module__))
    function.__qualname__ += f"_{version.hexdigest()[:12]}"
    return njit(function, cache=True, nogil=True, error_model="numpy")


def inlined(function: Callable) -> Any:
    """For a function called only from compiled code."""
    return njit(function, forceinline=True, error_model="numpy", no_cpython_wrapper=True)


@cache
def _source_digest(module: str) -> bytes:
    """Of a module, and of all those of its package that it imports names from."""
    source = Path(str(sys.modules[module].__file__)).read_text("utf-8")
    imported = re.findall(rf"^from ({module.split('.')[0]}\.[\w.]+) import", source, re.MULTILINE)
    return hashlib.sha256(source.encode() + b"".join(map(_source_digest, imported))).digest()
