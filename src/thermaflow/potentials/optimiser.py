"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenvectors of a matrix's gradients."""

import numpy as np

_MOMENTUM, _MEMORY = 0.95, 0.99
_REFRESH = 20  # steps between updates of the eigenvectors
_LONGEST_SIDE = 600  # that is rotated


class Soap:
    """The state for one matrix."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._steps = 0
        self._mean, self._squares = np.zeros((2, *shape), np.float32)
        sides = [axis for axis, size in enumerate(shape) if 1 < size <= _LONGEST_SIDE]
        self._moments = {axis: np.zeros((shape[axis],) * 2, np.float32) for axis in sides}
        self._axes: dict[int, np.ndarray] = {}

    def step(self, gradient: np.ndarray) -> np.ndarray:
        """The direction to descend against, with entries of about one at most."""
        gradient = gradient.astype(np.float32, copy=False)
        for axis, moment in self._moments.items():
            moment *= _MEMORY
            moment += gradient.T @ gradient if axis else gradient @ gradient.T
        if self._steps % _REFRESH == 0 or self._steps < 4:
            self._refresh()
        self._steps += 1
        rotated = self._rotate(gradient)
        self._mean += (1 - _MOMENTUM) * (rotated - self._mean)
        self._squares += (1 - _MEMORY) * (rotated**2 - self._squares)
        # The floor keeps directions that hold only rounding from getting whole steps.
        sizes = np.sqrt(self._squares + (1e-6 * self._squares.mean() + 1e-30))
        unbiased = (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        return self._rotate(self._mean / sizes * np.float32(unbiased), back=True)

    def _rotate(self, matrix: np.ndarray, back: bool = False) -> np.ndarray:
        for axis, vectors in self._axes.items():
            turn = vectors.T if back else vectors
            matrix = matrix @ turn if axis else turn.T @ matrix
        return matrix

    def _refresh(self) -> None:
        for axis, moment in self._moments.items():
            vectors = np.linalg.eigh(moment)[1]
            if axis in self._axes:  # carry the running means over to the new axes
                turn = self._axes[axis].T @ vectors
                self._mean = self._mean @ turn if axis else turn.T @ self._mean
                self._squares = self._squares @ turn**2 if axis else turn.T**2 @ self._squares
            self._axes[axis] = vectors
