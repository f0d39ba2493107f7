"""One layer's convolution as a torch function, on a GPU's kernels or on the package's."""

from typing import Any, NamedTuple

import gpu_kernels
import numpy as np
import torch
from gpu_kernels import LANES, RUN, WARPS
from numba import cuda
from torch import Tensor

from thermaflow.kernels.simd import aligned_copy, aligned_zeros
from thermaflow.potentials.kernels import convolution
from thermaflow.potentials.kernels.convolution import MAX_COMPONENTS


class Edges(NamedTuple):
    """As the package's, but an edge beyond the reach has the first spline −1."""

    bounds: Tensor
    senders: Tensor
    descriptions: Tensor
    first_splines: Tensor


class Paths:
    """Features lie flat, degree after degree, each as (atoms, components, channels)."""

    def __init__(self, channels: list[int], paths: np.ndarray, couplings: np.ndarray, atoms: int):
        self.channels, self.paths, self.couplings, self.atoms = channels, paths, couplings, atoms
        self.widths = np.asarray(channels)[paths[:, 0]]
        self.results = np.bincount(paths[:, 2], self.widths).astype(int).tolist()

    def sizes(self, channels: list[int]) -> list[int]:
        return [self.atoms * (2 * degree + 1) * each for degree, each in enumerate(channels)]


class OnProcessor(Paths):
    def gather(self, edges: Edges, sent: Tensor, radial: Tensor) -> Tensor:
        kernel, listed = self._kernel(edges, radial)
        return self._flat(kernel(listed, self._rows(sent, self.channels)), self.results)

    def scatter(
        self, edges: Edges, sent: Tensor, radial: Tensor, d_gathered: Tensor, d_edges: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        kernel, listed = self._kernel(edges, radial)
        rows, d_table = self._rows(sent, self.channels), kernel.empty_table()
        d_sent, d_rows = aligned_zeros(*rows.shape), self._rows(d_gathered, self.results)
        kernel.add_gradient(listed, rows, d_rows, d_sent, sums := np.zeros(d_edges.shape), d_table)
        d_edges += torch.from_numpy(sums)
        return self._flat(d_sent, self.channels), torch.from_numpy(kernel.as_radial(d_table))

    def _kernel(self, edges: Edges, radial: Tensor) -> tuple[Any, Any]:
        bounds, senders, descriptions, first = (each.numpy() for each in edges)
        senders, first = senders.astype(np.uint32), first.clip(0).astype(np.uint32)
        table = radial.detach().numpy()
        return (
            convolution.Convolution(self.channels, self.paths, self.couplings, table),
            convolution.Edges(bounds.astype(int), senders, descriptions, first),
        )

    def _rows(self, flat: Tensor, channels: list[int]) -> np.ndarray:
        parts = flat.detach().split(self.sizes(channels))
        return aligned_copy(np.hstack([each.view(self.atoms, -1).numpy() for each in parts]))

    def _flat(self, rows: np.ndarray, channels: list[int]) -> Tensor:
        parts = torch.from_numpy(rows).split([n // self.atoms for n in self.sizes(channels)], 1)
        return torch.cat([each.flatten() for each in parts])


class OnGpu(Paths):
    _constants: tuple[Tensor, Tensor] | None = None

    def gather(self, edges: Edges, sent: Tensor, radial: Tensor) -> Tensor:
        gathered = sent.new_empty(sum(self.sizes(self.results)))
        self._launch(gpu_kernels.gather, radial, *edges, sent, gathered)
        return gathered

    def scatter(
        self, edges: Edges, sent: Tensor, radial: Tensor, d_gathered: Tensor, d_edges: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        tuning = radial.requires_grad
        assert not tuning or len(radial) == gpu_kernels.TUNED_SPLINES
        d_sent, d_table = torch.zeros_like(sent), sent.new_zeros(radial.numel() if tuning else 1)
        self._launch(
            gpu_kernels.scatter, radial, *edges, sent, d_gathered, d_sent, d_edges, d_table
        )
        return d_sent, d_table.view(-1, len(radial), LANES).swapaxes(0, 1).flatten(
            1
        ) if tuning else None

    def _launch(self, kernel: Any, radial: Tensor, *tensors: Tensor) -> None:
        if self._constants is None:
            strips = radial.new_tensor(self._strips(len(radial)), dtype=torch.int32)
            self._constants = strips, radial.new_tensor(self.couplings)
        table = radial.view(len(radial), -1, LANES).swapaxes(0, 1).contiguous()
        flat = [each.detach().view(-1) for each in (*self._constants, table, *tensors)]
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        blocks = len(self._constants[0]), self.atoms // (WARPS * RUN)
        kernel[blocks, (LANES, WARPS), stream](*(cuda.as_cuda_array(t, sync=False) for t in flat))

    def _strips(self, splines: int) -> np.ndarray:
        sent, gathered = (np.cumsum([0, *self.sizes(c)]) for c in (self.channels, self.results))
        strips: list[list[int]] = []
        for path, ((first, _, third), width) in enumerate(
            zip(self.paths, self.widths, strict=True)
        ):
            for channel in range(0, width, LANES):
                places = [
                    sent[first] + channel,
                    width,
                    gathered[third] + channel,
                    self.results[third],
                ]
                tables = [path * MAX_COMPONENTS**3, len(strips) * splines * LANES]
                strips.append([*(2 * self.paths[path] + 1), *places, *tables])
            gathered[third] += width
        return np.array(strips)


class Convolve(torch.autograd.Function):
    """`geometry` holds each edge's length and harmonics, and is there to take their gradient."""

    @staticmethod
    def forward(ctx: Any, paths: Any, edges: Edges, *inputs: Tensor) -> Tensor:
        ctx.paths, ctx.edges = paths, edges
        ctx.save_for_backward(*inputs)
        return paths.gather(edges, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, d_gathered: Tensor) -> tuple[Tensor | None, ...]:
        geometry, sent, radial = ctx.saved_tensors
        d_edges = torch.zeros_like(geometry)
        others = ctx.paths.scatter(ctx.edges, sent, radial, d_gathered.contiguous(), d_edges)
        return None, None, d_edges, *others
