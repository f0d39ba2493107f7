"""PBEsol less PBE, as a pair potential: Gaussians of the length over the covalent radii."""

from collections.abc import Mapping

import numpy as np
from ase.data import covalent_radii

from thermaflow.kernels.compiling import compiled
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.kernels.edges import fade


class PairCorrection:
    """`coefficients` (elements, elements, Gaussians) go by atomic number, in eV for each edge."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.radii, self._centres = arrays["radii"], arrays["centres"]
        self._coefficients, self._width = arrays["coefficients"], float(arrays["width"])

    def __call__(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        lengths = graph.lengths()
        chosen = self._coefficients[graph.numbers[graph.receivers], graph.numbers[graph.senders]]
        values, slopes = (np.vecdot(chosen, each) for each in self.basis(graph, lengths))
        energies = np.bincount(graph.receivers, values, len(graph.numbers))
        return energies, graph.vectors * (slopes / lengths)[:, None]

    def basis(self, graph: Graph, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's Gaussians and their slopes: (edges, Gaussians) twice."""
        bonds, reaches = graph.reaches(covalent_radii), graph.reaches(self.radii)
        return _gaussians(lengths, bonds, reaches, self._centres, self._width)


@compiled
def _gaussians(
    lengths: np.ndarray, bonds: np.ndarray, reaches: np.ndarray, centres: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty((len(lengths), len(centres)))
    slopes = np.empty_like(values)
    for edge, length in enumerate(lengths):
        factor, slope = fade(length, reaches[edge])
        for index, centre in enumerate(centres):
            offset = (length / bonds[edge] - centre) / width
            gaussian = np.exp(-(offset**2) / 2)
            values[edge, index] = gaussian * factor
            slopes[edge, index] = gaussian * (slope - factor * offset / (width * bonds[edge]))
    return values, slopes
