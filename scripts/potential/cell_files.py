"""Hundreds of thousands of cells in a small file that is quick to read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ase import Atoms


def save_cells(path: Path, cells: Sequence[Atoms], weights: Sequence[float]) -> None:
    """A cell's weight says how often training draws it."""
    partial = path.with_name(f"partial-{path.name}")
    np.savez_compressed(
        partial,
        ends=np.cumsum([len(each) for each in cells]),
        numbers=np.concatenate([each.numbers for each in cells]).astype(np.uint8),
        positions=np.concatenate([each.positions for each in cells]).round(4).astype(np.float32),
        lattices=np.array([each.cell.array for each in cells], np.float32),
        weights=weights,
    )
    partial.replace(path)


def load_cells(folder: Path, pattern: str) -> tuple[list[Atoms], np.ndarray]:
    cells, weights = [], []
    for file in map(np.load, sorted(folder.glob(pattern))):
        numbers, positions = (
            np.split(file[k], file["ends"][:-1]) for k in ("numbers", "positions")
        )
        cells += [
            Atoms(numbers=z, positions=x, cell=lattice, pbc=True)
            for z, x, lattice in zip(numbers, positions, file["lattices"], strict=True)
        ]
        weights += list(file["weights"])
    return cells, np.array(weights)
