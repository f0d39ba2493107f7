"""thermaflow.potentials.optimiser for a stack of matrices, in steps that a GPU can replay."""

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.95, 0.99


class StackedSoap:
    def __init__(self, shape: tuple[int, int, int], device: str) -> None:
        self.mean, self.squares = torch.zeros(2, *shape, device=device)
        self.axes = [torch.eye(n, device=device).repeat(shape[0], 1, 1) for n in shape[1:]]
        self.moments = [torch.zeros_like(each) for each in self.axes]

    def step(self, gradient: Tensor) -> Tensor:
        left, right = self.axes
        self.moments[0].baddbmm_(gradient, gradient.mT, beta=MEMORY)
        self.moments[1].baddbmm_(gradient.mT, gradient, beta=MEMORY)
        rotated = left.mT @ gradient @ right
        self.mean.lerp_(rotated, 1 - MOMENTUM)
        self.squares.lerp_(rotated.square(), 1 - MEMORY)
        sizes = (self.squares + (1e-6 * self.squares.mean((1, 2), keepdim=True) + 1e-30)).sqrt()
        return left @ (self.mean / sizes) @ right.mT

    def turn(self, axes: list[Tensor]) -> None:
        """Carry the running means over to new eigenvectors of the moments."""
        axes = [each.to(self.mean) for each in axes]
        left, right = (old.mT @ new for old, new in zip(self.axes, axes, strict=True))
        self.mean.copy_(left.mT @ self.mean @ right)
        self.squares.copy_(left.mT.square() @ self.squares @ right.square())
        for old, new in zip(self.axes, axes, strict=True):
            old.copy_(new)
