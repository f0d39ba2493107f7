"""Energies, forces and stresses from a model: a sum of terms on one neighbour graph."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol, Self

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from thermaflow.engines.weights import CORRECTION, EMBEDDED, Checkpoint, Weights, weights_of
from thermaflow.errors import CalculationError, InputError
from thermaflow.potentials.correction import PairCorrection
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.network import CompiledNetwork
from thermaflow.potentials.tuning import with_changes
from thermaflow.records import Evaluation


class Term(Protocol):
    """Turns a graph into atomic energies, and their sum's gradient along the edge vectors."""

    radii: np.ndarray  # Å, by atomic number: two atoms interact within the sum of theirs

    def __call__(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]: ...


class Network(Term, Protocol):
    numbers: frozenset[int]  # the atomic numbers it knows

    @property
    def batch_edges(self) -> int: ...


class Potential:
    """A network and any corrections to it, ready to evaluate cells."""

    def __init__(self, network: Network, *corrections: Term) -> None:
        self.network = network
        self.elements = frozenset(chemical_symbols[number] for number in network.numbers)
        self._terms = (network, *corrections)
        self._radii = np.max([term.radii for term in self._terms], axis=0)

    @classmethod
    def from_model(cls, model: Any) -> Self:
        """The potential of a sevenn model in memory, with the weights that it has now."""
        from thermaflow.potentials.sevenn_models import is_convertible, network_arrays
        from thermaflow.potentials.sevenn_network import SevennNetwork

        if is_convertible(model):
            return cls(CompiledNetwork(network_arrays(model)))
        return cls(SevennNetwork(model))

    @classmethod
    def from_state_dict(cls, weights: Mapping[str, Any], model: str = "7net-l3i5") -> Self:
        """`model` with some or all of its state replaced by tensors or arrays of the same names."""
        tuned = sevenn_model(model)
        import torch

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
                raise InputError(f"the potential was not trained on {symbols}")
        return [each for batch in self._batches(cells) for each in self._evaluate(batch)]

    def _evaluate(self, graph: Graph) -> list[Evaluation]:
        energies, d_vectors = np.zeros(len(graph.numbers)), np.zeros_like(graph.vectors)
        for term in self._terms:
            edges = graph.within(term.radii)
            with np.errstate(over="ignore", invalid="ignore"):
                own, pulls = term(graph.select(edges))
            energies += own
            d_vectors[edges] += pulls
        if not (np.isfinite(energies).all() and np.isfinite(d_vectors).all()):
            raise CalculationError("the potential overflowed, as it does when atoms are too close")
        return graph.evaluations(energies, d_vectors)

    def _batches(self, cells: Sequence[Atoms]) -> Iterator[Graph]:
        """Consecutive cells joined up to the network's limit. A larger cell goes alone."""
        limit, size = self.network.batch_edges, 0
        graphs: list[Graph] = []
        for cell in cells:
            graph = Graph.of(cell, self._radii)
            cost = len(graph.vectors) + len(cell)
            if graphs and size + cost > limit:
                yield Graph.join(graphs)
                graphs, size = [], 0
            graphs.append(graph)
            size += cost
        if graphs:
            yield Graph.join(graphs)


def sevenn_model(model: str = "7net-l3i5") -> Any:
    """A fresh, trainable torch model from the name of one of sevenn's, or a checkpoint's path."""
    return Checkpoint(model).sevenn_model()


def load_potential(model: str = EMBEDDED, functional: Any = None) -> Potential:
    """A potential, loaded once per process. It works in eV and Å.

    model: a model's name, or a SevenNet checkpoint's path.
    functional: "PBE" or "PBEsol"; by default what the engine of that model gives.
    """
    weights = weights_of(model)
    return assemble(weights, weights.digest, weights.imitates(functional) == "PBEsol", "")


@lru_cache(maxsize=6)
def assemble(weights: Weights, _digest: str, corrected: bool, changes: str) -> Potential:
    corrections = [PairCorrection(CORRECTION.arrays())] if corrected else []
    if (arrays := weights.arrays()) is None:
        from thermaflow.potentials.sevenn_network import SevennNetwork

        assert isinstance(weights, Checkpoint)
        return Potential(SevennNetwork(weights.sevenn_model()), *corrections)
    return Potential(CompiledNetwork(with_changes(arrays, changes)), *corrections)
