"""Equivariant linear maps: one matrix per degree, which mixes the channels of that degree.

A row of features holds degree after degree, each as (2 × degree + 1, channels).
"""

from collections.abc import Sequence

import numpy as np

from thermaflow.kernels.compiling import compiled
from thermaflow.kernels.simd import NATIVE_WIDTH as LANES
from thermaflow.kernels.simd import aligned_copy, aligned_zeros, constructors, store

load, splat, broadcast, registers = constructors(LANES)

CHANNEL_MULTIPLE = 32  # the widest tile of the kernels on any processor
_TILE_ROWS = 6
_TILE_COLUMNS = 2 * LANES


def degree_offsets(channels: Sequence[int]) -> np.ndarray:
    """Where each degree starts in a row of features, then the row's length."""
    return np.cumsum([0, *((2 * degree + 1) * count for degree, count in enumerate(channels))])


class Linear:
    """The map given by one (input channels, output channels) matrix per degree.

    BLAS would spend longer packing these small matrices than multiplying by them.
    """

    def __init__(self, matrices: Sequence[np.ndarray]) -> None:
        self.inputs, self.outputs = np.array([matrix.shape for matrix in matrices]).T.copy()
        self.width = int(degree_offsets(self.outputs.tolist())[-1])
        panels = [
            matrix[:, column : column + _TILE_COLUMNS]
            for matrix in matrices
            for column in range(0, matrix.shape[1], _TILE_COLUMNS)
        ]
        self._panels = aligned_copy(np.concatenate(panels))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        result = aligned_zeros(len(features), self.width)
        self.add(features, result)
        return result

    def add(self, features: np.ndarray, result: np.ndarray) -> None:
        """Add the image of `features` (atoms, inputs) to `result` (atoms, outputs)."""
        _add_products(self._panels, self.inputs, self.outputs, features, result)

    def gradients(self, features: np.ndarray, d_result: np.ndarray) -> list[np.ndarray]:
        """The gradient with respect to each degree's matrix."""
        pairs = _by_degree(features, self.inputs), _by_degree(d_result, self.outputs)
        return [given.T @ wanted for given, wanted in zip(*pairs, strict=True)]


def _by_degree(rows: np.ndarray, channels: np.ndarray) -> list[np.ndarray]:
    """(atoms × components, channels) for each degree."""
    parts = np.split(rows, degree_offsets(channels.tolist())[1:-1], axis=1)
    return [
        part.reshape(len(rows) * (2 * degree + 1), count)
        for degree, (part, count) in enumerate(zip(parts, channels, strict=True))
    ]


@compiled
def _add_products(
    panels: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    features: np.ndarray,
    result: np.ndarray,
) -> None:
    atoms = len(features)
    sources = np.empty(atoms * (2 * len(inputs) - 1) + _TILE_ROWS, np.int64)
    targets = np.empty_like(sources)
    sums = registers()
    panel = source_start = target_start = 0
    for degree in range(len(inputs)):
        components, depth, width = 2 * degree + 1, inputs[degree], outputs[degree]
        rows = atoms * components
        for atom in range(atoms):
            for m in range(components):
                row = atom * components + m
                sources[row] = atom * features.shape[1] + source_start + m * depth
                targets[row] = atom * result.shape[1] + target_start + m * width
        sources[rows:] = 0  # the last tile's spare rows are computed and dropped
        for column in range(0, width, _TILE_COLUMNS):
            for first in range(0, rows, _TILE_ROWS):
                for i in range(2 * _TILE_ROWS):
                    sums[i] = splat(0.0)
                for k in range(depth):
                    left = load(panels, panel + k * _TILE_COLUMNS)
                    right = load(panels, panel + k * _TILE_COLUMNS + LANES)
                    for i in range(_TILE_ROWS):
                        feature = broadcast(features, sources[first + i] + k)
                        sums[2 * i] += feature * left
                        sums[2 * i + 1] += feature * right
                for i in range(_TILE_ROWS):
                    if first + i < rows:
                        at = targets[first + i] + column
                        store(result, at, load(result, at) + sums[2 * i])
                        store(result, at + LANES, load(result, at + LANES) + sums[2 * i + 1])
            panel += depth * _TILE_COLUMNS
        source_start += components * depth
        target_start += components * width
