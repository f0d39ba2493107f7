"""An equivariant network's forward and backward passes on the compiled kernels."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numba
import numpy as np

from thermaflow.kernels.simd import aligned_zeros
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.kernels.convolution import Convolution, Edges
from thermaflow.potentials.kernels.edges import (
    HARMONICS,
    MAX_DEGREE,
    describe_edges,
    vectors_gradient,
)
from thermaflow.potentials.kernels.gate import activate, apply_gates, gates_gradient
from thermaflow.potentials.kernels.linear import Linear, degree_offsets
from thermaflow.potentials.kernels.norm import normalise, pull_through_norm

Arrays = dict[str, np.ndarray]

_BLOCK_ATOMS = 12  # whose gathered features and edge gradients fit the second-level cache
_BATCH_EDGES = 2000  # per thread; larger batches only fall out of cache
_THREAD_EDGES = 500  # the least work that repays a thread


class _Block(NamedTuple):
    atoms: slice
    edges: Edges


class _Trace(NamedTuple):
    """What a layer's backward pass needs from its forward pass."""

    features: np.ndarray
    sent: np.ndarray
    gathered: np.ndarray | None  # kept only for the weights' gradients
    raw: np.ndarray
    mixed: np.ndarray  # `raw`, normalised if the layer does that
    activated: np.ndarray
    slopes: np.ndarray


# Calls a function once per thread with that thread's blocks, and lists the results.
_Spread = Callable[[Callable[[list[_Block]], Any]], list[Any]]


class _Layer:
    """features → gate(norm(keep(features) + receive(convolution(send(features)))))."""

    def __init__(self, arrays: Mapping[str, np.ndarray], prefix: str) -> None:
        def linear_and_transpose(name: str) -> tuple[Linear, Linear]:
            matrices = [arrays[f"{prefix}.{name}.{degree}"] for degree in range(MAX_DEGREE + 1)]
            return Linear(matrices), Linear([matrix.T for matrix in matrices])

        self.prefix = prefix
        self.keep, self.keep_back = linear_and_transpose("keep")
        self.send, self.send_back = linear_and_transpose("send")
        self.receive, self.receive_back = linear_and_transpose("receive")
        self.convolution = Convolution(
            self.send.outputs.tolist(),
            *(arrays[f"{prefix}.{name}"] for name in ("paths", "couplings", "radial")),
        )
        self.norm = arrays.get(f"{prefix}.norm")
        self.channels = arrays[f"{prefix}.channels"]
        self.width = int(degree_offsets(self.channels.tolist())[-1])
        self.gain = float(arrays["gain"])

    def forward(
        self, features: np.ndarray, spread: _Spread, tuning: bool
    ) -> tuple[np.ndarray, _Trace]:
        sent = self.send(features)
        raw = aligned_zeros(len(features), self.keep.width)
        gathered = aligned_zeros(len(features), self.convolution.width) if tuning else None

        def mix(blocks: list[_Block]) -> None:
            for atoms, edges in blocks:
                self.keep.add(features[atoms], raw[atoms])
                kept = None if gathered is None else gathered[atoms]
                self.receive.add(self.convolution(edges, sent, kept), raw[atoms])

        spread(mix)
        mixed = raw if self.norm is None else normalise(raw, self.norm)
        activated, slopes = activate(mixed[:, : self.keep.outputs[0]], self.gain)
        result = aligned_zeros(len(features), self.width)
        apply_gates(self.channels, mixed, activated, result)
        return result, _Trace(features, sent, gathered, raw, mixed, activated, slopes)

    def backward(
        self,
        trace: _Trace,
        d_result: np.ndarray,
        d_edges: np.ndarray,
        spread: _Spread,
        d_weights: Arrays,
    ) -> np.ndarray:
        """The gradient with respect to the layer's input. Adds to `d_edges` and `d_weights`."""
        d_raw = aligned_zeros(*trace.raw.shape)
        gates_gradient(self.channels, trace.mixed, trace.activated, trace.slopes, d_result, d_raw)
        if self.norm is not None:
            pull_through_norm(trace.raw, self.norm, d_raw)
        d_features = aligned_zeros(len(d_raw), self.keep_back.width)
        d_table = None if trace.gathered is None else self.convolution.empty_table()

        def unmix(blocks: list[_Block]) -> np.ndarray:
            d_sent = aligned_zeros(*trace.sent.shape)  # one per thread, as senders are shared
            for atoms, edges in blocks:
                self.keep_back.add(d_raw[atoms], d_features[atoms])
                d_gathered = self.receive_back(d_raw[atoms])
                self.convolution.add_gradient(
                    edges, trace.sent, d_gathered, d_sent, d_edges, d_table
                )
            return d_sent

        d_sent, *others = spread(unmix)
        for other in others:
            d_sent += other
        self.send_back.add(d_sent, d_features)
        if d_table is not None and trace.gathered is not None:
            d_weights[f"{self.prefix}.radial"] = self.convolution.as_radial(d_table)
            for name, matrices in {
                "keep": self.keep.gradients(trace.features, d_raw),
                "send": self.send.gradients(trace.features, d_sent),
                "receive": self.receive.gradients(trace.gathered, d_raw),
            }.items():
                d_weights |= {f"{self.prefix}.{name}.{d}": each for d, each in enumerate(matrices)}
        return d_features


class CompiledNetwork:
    """A model held in plain arrays, as `sevenn_models` and `nequix` lay them out."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.numbers = frozenset(arrays["numbers"].tolist())
        self._embedding, self._readout, self._shift = (
            arrays[name] for name in ("embedding", "readout", "shift")
        )
        # Without radii of its own, a model's radial functions vanish at its one cutoff.
        self._fading = arrays.get("radii", np.full(len(self._shift), np.inf))
        self.radii = np.minimum(self._fading, arrays["cutoff"] / 2)
        self._knots, self._polynomials = arrays["knots"], arrays["polynomials"]
        self._layers = [_Layer(arrays, str(index)) for index in range(arrays["layers"])]

    @property
    def batch_edges(self) -> int:
        return _BATCH_EDGES * _allowed_threads()

    def __call__(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        """Atomic energies in eV, and their sum's gradient with respect to the edge vectors."""
        return self._passes(graph, None)[:2]

    def invariants(self, graph: Graph) -> np.ndarray:
        """What each layer knows of each atom, whatever its orientation: (atoms, all scalars)."""
        [blocks] = self._share_out(graph, 1)
        features, scalars = self._embedding[graph.numbers], []
        for layer in self._layers:
            features, _ = layer.forward(features, lambda work: [work(blocks)], False)
            scalars.append(features[:, : layer.channels[0]])
        return np.hstack(scalars)

    def with_weight_gradients(
        self, graph: Graph, factors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Arrays]:
        """The same, and the gradient in the weights, of the energies summed with these factors.

        It runs on the calling thread alone.
        """
        return self._passes(graph, factors)

    def _passes(
        self, graph: Graph, factors: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, Arrays]:
        tuning = factors is not None
        shares = self._share_out(graph, 1 if tuning else _allowed_threads())
        with ThreadPoolExecutor(len(shares)) as pool:

            def spread(work: Callable[[list[_Block]], Any]) -> list[Any]:
                others = [pool.submit(work, share) for share in shares[1:]]
                return [work(shares[0]), *(other.result() for other in others)]

            features, traces = self._embedding[graph.numbers], []
            for layer in self._layers:
                features, trace = layer.forward(features, spread, tuning)
                traces.append(trace)
            readout = self._readout[graph.numbers]
            energies = (features * readout).sum(axis=1) + self._shift[graph.numbers]

            d_features = readout if factors is None else readout * factors[:, None]
            d_features = d_features.astype(np.float32)
            d_edges = np.zeros((len(graph.vectors), HARMONICS))
            d_weights: Arrays = {}
            for layer in reversed(self._layers):
                d_features = layer.backward(traces.pop(), d_features, d_edges, spread, d_weights)
        if factors is not None:
            by_element = np.eye(len(self._shift), dtype=np.float32)[:, graph.numbers]
            d_weights["embedding"] = by_element @ d_features
            d_weights["readout"] = (by_element * factors) @ features
            d_weights["shift"] = by_element @ factors
        return energies, vectors_gradient(graph.vectors, self._polynomials, d_edges), d_weights

    def _share_out(self, graph: Graph, most_threads: int) -> list[list[_Block]]:
        """Cut the atoms into blocks, and deal each thread a run of them."""
        count = len(graph.numbers)
        bounds = np.searchsorted(graph.receivers, np.arange(count + 1))
        per_edge = (
            graph.senders.astype(np.uint32),
            *describe_edges(
                graph.vectors, graph.reaches(self._fading), self._knots, self._polynomials
            ),
        )
        threads = max(1, min(most_threads, count, len(graph.vectors) // _THREAD_EDGES))
        shares = []
        for first, last in pairwise(count * thread // threads for thread in range(threads + 1)):
            cuts = pairwise([*range(first, last, _BLOCK_ATOMS), last])
            shares.append(
                [_Block(slice(a, b), Edges(bounds[a : b + 1], *per_edge)) for a, b in cuts]
            )
        return shares


def _allowed_threads() -> int:
    """The tightest of the limits set for numba, OpenMP and torch."""
    torch = sys.modules.get("torch")
    limits = [torch.get_num_threads()] if torch else []
    limits.append(numba.get_num_threads())
    if torch and torch.get_num_threads() != limits[0]:
        torch.set_num_threads(limits[0])  # numba's first call resets the OpenMP they share
    if (openmp := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        limits.append(max(1, int(openmp)))
    return min(limits)
