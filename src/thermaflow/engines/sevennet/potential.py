"""Energies, forces and stresses from a SevenNet model."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from thermaflow.engines.sevennet.array_cache import keep_arrays, read_arrays
from thermaflow.engines.sevennet.graph import Graph
from thermaflow.engines.sevennet.network import CompiledNetwork
from thermaflow.engines.sevennet.weights import DEFAULT_MODEL, checkpoint_path, weights_digest
from thermaflow.errors import CalculationError, InputError
from thermaflow.records import Evaluation

# For fewer atoms the kernels finish in about the time torch spends dispatching the model's steps.
_GPU_ATOMS = 200


class Network(Protocol):
    """Turns a graph into atomic energies, and their sum's gradient along the edge vectors."""

    cutoff: float  # Å
    numbers: frozenset[int]  # the atomic numbers it knows

    @property
    def batch_edges(self) -> int: ...

    def __call__(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]: ...


class Potential:
    """A SevenNet model, ready to evaluate cells.

    `sevenn_model` supplies the model behind `network` if a large request finds a GPU.
    """

    def __init__(self, network: Network, sevenn_model: Callable[[], Any] | None = None) -> None:
        self.network = network
        self.cutoff = network.cutoff
        self.elements = frozenset(chemical_symbols[number] for number in network.numbers)
        self._sevenn_model = sevenn_model

    @classmethod
    def from_model(cls, model: Any) -> Potential:
        """The potential of a sevenn model in memory, with the weights that it has now."""
        from thermaflow.engines.sevennet.conversion import is_convertible, network_arrays
        from thermaflow.engines.sevennet.stock import StockNetwork

        model = deepcopy(model)
        if is_convertible(model):
            return cls(CompiledNetwork(network_arrays(model)), lambda: model)
        return cls(StockNetwork(model, "cpu"), lambda: model)

    @classmethod
    def from_state_dict(cls, weights: Mapping[str, Any], model: str = DEFAULT_MODEL) -> Potential:
        """`model` with some or all of its state replaced by tensors or arrays of the same names."""
        import torch

        tuned = sevenn_model(model)
        state = {name: torch.as_tensor(value) for name, value in weights.items()}
        try:
            tuned.load_state_dict(tuned.state_dict() | state)
        except RuntimeError as error:
            raise InputError(f"the weights do not fit {model}: {error}") from error
        return cls.from_model(tuned)

    def evaluate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        """Energy, forces and stress of each cell, in order."""
        for cell in cells:
            if not len(cell):
                raise InputError("a cell holds no atoms")
            if unknown := set(cell.numbers.tolist()) - self.network.numbers:
                symbols = ", ".join(chemical_symbols[number] for number in sorted(unknown))
                raise InputError(f"the SevenNet model was not trained on {symbols}")
        network = self.network
        if sum(map(len, cells)) >= _GPU_ATOMS:
            network = self._gpu_network or network
        evaluations = []
        for batch in _batches(cells, network):
            fits = len(batch.vectors) <= network.batch_edges  # a GPU has little memory to spare
            with np.errstate(over="ignore", invalid="ignore"):
                energies, d_vectors = (network if fits else self.network)(batch)
            if not (np.isfinite(energies).all() and np.isfinite(d_vectors).all()):
                raise CalculationError("SevenNet overflowed, as it does when atoms are too close")
            evaluations += batch.evaluations(energies, d_vectors)
        return evaluations

    @cached_property
    def _gpu_network(self) -> Network | None:
        if self._sevenn_model is None or not (device := _gpu_device()):
            return None
        from thermaflow.engines.sevennet.stock import StockNetwork

        return StockNetwork(self._sevenn_model(), device)


def _gpu_device() -> str | None:
    if not shutil.which("nvidia-smi"):  # spares machines without a driver the import of torch
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None


def _batches(cells: Sequence[Atoms], network: Network) -> Iterator[Graph]:
    """Consecutive cells joined up to the network's limit. A larger cell goes alone."""
    limit, size = network.batch_edges, 0
    graphs: list[Graph] = []
    for cell in cells:
        graph = Graph.of(cell, network.cutoff)
        cost = len(graph.vectors) + len(cell)
        if graphs and size + cost > limit:
            yield Graph.join(graphs)
            graphs, size = [], 0
        graphs.append(graph)
        size += cost
    if graphs:
        yield Graph.join(graphs)


def sevenn_model(model: str = DEFAULT_MODEL) -> Any:
    """A fresh, trainable torch model from a bundled model's name or a checkpoint's path."""
    from thermaflow.engines.sevennet.stock import read_model

    return read_model(checkpoint_path(model))


def load_potential(model: str = DEFAULT_MODEL) -> Potential:
    """The potential of a bundled model's name or a checkpoint's path, loaded once per process."""
    return _load(model, weights_digest(model))


@lru_cache(maxsize=8)
def _load(model: str, digest: str) -> Potential:
    arrays = read_arrays(digest)
    if arrays is None:
        from thermaflow.engines.sevennet.conversion import is_convertible, network_arrays

        stock = sevenn_model(model)
        if not is_convertible(stock):
            return Potential.from_model(stock)
        arrays = network_arrays(stock)
        keep_arrays(digest, arrays)
    return Potential(CompiledNetwork(arrays), lambda: sevenn_model(model))
