"""Arrays as text, which every store takes: a small fraction of the size of nested lists."""

import base64
import io
from typing import Any

import numpy as np


def to_text(arrays: dict[str, Any]) -> str:
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return base64.b64encode(file.getvalue()).decode()


def from_text(text: str) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(base64.b64decode(text))))
