"""The neighbour graph of one or more cells, and forces and stresses from its edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from ase import Atoms

from thermaflow.errors import CalculationError
from thermaflow.kernels.neighbours import find_bonds
from thermaflow.records import Evaluation

MIN_DISTANCE = 0.01  # Å
MIN_VOLUME = 0.5  # Å³ per atom; diamond has 5.7


@dataclass(frozen=True)
class Graph:
    """Atoms, and the edges between neighbours sorted by receiver."""

    cells: Sequence[Atoms]
    numbers: np.ndarray  # (atoms,), atomic numbers
    receivers: np.ndarray  # (edges,)
    senders: np.ndarray  # (edges,)
    vectors: np.ndarray  # (edges, 3), Å from receiver to sender

    @classmethod
    def of(cls, cell: Atoms, radii: np.ndarray) -> Graph:
        """The pairs within the sum of their `radii`, which go by atomic number."""
        if cell.pbc.all() and (volume := cell.cell.volume / len(cell)) < MIN_VOLUME:
            raise CalculationError(f"the cell has collapsed to {volume:.2g} Å³ per atom")
        cutoff = 2 * radii[cell.numbers].max()
        receivers, senders, vectors, lengths = find_bonds(cell, cutoff, cell.pbc)
        if len(lengths) and lengths.min() < MIN_DISTANCE:
            edge = lengths.argmin()
            raise CalculationError(f"atoms {receivers[edge]} and {senders[edge]} coincide")
        graph = cls([cell], cell.numbers, receivers, senders, vectors)
        return graph.select(graph.within(radii))

    def within(self, radii: np.ndarray) -> np.ndarray | slice:
        """The edges that these radii reach."""
        near = self.lengths() < self.reaches(radii)
        return slice(None) if near.all() else np.flatnonzero(near)

    def select(self, edges: np.ndarray | slice) -> Graph:
        ends = self.receivers[edges], self.senders[edges]
        return Graph(self.cells, self.numbers, *ends, self.vectors[edges])

    def lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))

    def reaches(self, radii: np.ndarray) -> np.ndarray:
        """For each edge, the sum of its atoms' `radii`."""
        own = radii[self.numbers]
        return own[self.receivers] + own[self.senders]

    @classmethod
    def join(cls, graphs: Sequence[Graph]) -> Graph:
        starts = np.cumsum([0, *(len(graph.numbers) for graph in graphs[:-1])])
        shifted = list(zip(graphs, starts, strict=True))
        return cls(
            [cell for graph in graphs for cell in graph.cells],
            np.concatenate([graph.numbers for graph in graphs]),
            np.concatenate([graph.receivers + start for graph, start in shifted]),
            np.concatenate([graph.senders + start for graph, start in shifted]),
            np.concatenate([graph.vectors for graph in graphs]),
        )

    def evaluations(self, energies: np.ndarray, d_vectors: np.ndarray) -> list[Evaluation]:
        """Each cell's result, from atomic `energies` and their sum's gradient along `vectors`."""
        count = len(self.numbers)
        forces = np.empty((count, 3))
        for axis, pulls in enumerate(d_vectors.T):
            forces[:, axis] = np.bincount(self.receivers, pulls, count)
            forces[:, axis] -= np.bincount(self.senders, pulls, count)
        atom_bounds = np.cumsum([0, *map(len, self.cells)])
        edge_bounds = np.searchsorted(self.receivers, atom_bounds)
        evaluations = []
        for index, cell in enumerate(self.cells):
            atoms, edges = (slice(*b[index : index + 2]) for b in (atom_bounds, edge_bounds))
            virial = self.vectors[edges].T @ d_vectors[edges]
            volume = cell.cell.volume or np.inf  # a molecule without a box has no stress
            stress = (virial + virial.T) / (2 * volume)
            evaluations.append(
                Evaluation(cell, float(energies[atoms].sum()), forces[atoms], stress)
            )
        return evaluations
