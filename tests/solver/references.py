"""TDEP's fitted constants among the reference data."""

import shutil
import tempfile
from pathlib import Path

from thermaflow.formats.tdep import read_force_constants


def gather_constants(data, name, variant, folder):
    """Put a set's cell and constants together in `folder`."""
    source = data / "force_sets" / name
    for path in [source / "infile.ucposcar", *(source / variant).iterdir()]:
        shutil.copyfile(path, folder / path.name)


def reference_constants(data, name, variant="reference"):
    with tempfile.TemporaryDirectory() as folder:
        gather_constants(data, name, variant, Path(folder))
        return read_force_constants(Path(folder))


# Set, variant, mesh, temperature, and TDEP's single-mode and collective parts in W/(m K).
TDEP_ROWS = [
    ("ZrNiSn", "reference", 15, 500, 4.143, 0.167),
    ("ZrNiSn", "reference", 21, 500, 4.353, 0.170),
    ("MgO", "reference", 15, 300, 55.43, 6.876),
    ("MgO", "reference_polar", 15, 300, 55.73, 6.738),
]
