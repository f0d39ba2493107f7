"""Fit the PBEsol correction to the cells of functional_cells.py.

It is a Gaussian process over pairs of elements, in which neighbours in the periodic table are
alike. That also gives values for the elements that GPAW has no suitable sets for.
"""

from itertools import pairwise

import ase.io
import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from pymatgen.core import Element
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from sources import HERE, record_in_card, ship
from student import radii

from thermaflow.potentials.correction import PairCorrection
from thermaflow.potentials.graph import Graph

ELEMENTS = 95
SHAPE = {"radii": np.minimum(radii(), 2.9), "centres": np.linspace(0.6, 2.2, 6), "width": 0.36}
# The prior's spread in eV: of all pairs together, of each element, and of each pair.
SPREADS = (0.03, 0.03, 0.015)
DECAY = 2.2  # of the prior, for each covalent bond length
OWN = 0.01  # the share of an element's variance that its neighbours say nothing about
LIKENESS = (5.0, 4.0, 0.9)  # groups, rows and Å of covalent radius
NOISE = {"pressure": 0.015, "shear": 0.008, "forces": 0.012, "energy": 0.03}  # eV, eV/Å


def likeness() -> np.ndarray:
    places = np.zeros((ELEMENTS, 3))
    for number in range(1, ELEMENTS):
        element = Element.from_Z(number)
        # With their f electrons frozen, Eu and Yb are divalent and the others trivalent.
        group = {1: 15, 63: 2, 70: 2, 90: 3.5}.get(number, 4.5 if number > 90 else element.group)
        row = 6 if element.is_lanthanoid or element.is_actinoid else element.row
        places[number] = group, row if row > 2 else row - 1, covalent_radii[number]
    offsets = (places[:, None] - places) / LIKENESS
    return (1 - OWN) * np.exp(-np.sum(offsets**2, axis=2) / 2) + OWN * np.eye(ELEMENTS)


def equations(cell: Atoms) -> tuple[list[tuple[int, int]], np.ndarray, np.ndarray, np.ndarray]:
    """The cell's pairs of elements, the design (equations, pairs, Gaussians), values and noise."""
    graph = Graph.of(cell, SHAPE["radii"])
    lengths = graph.lengths()
    values, slopes = PairCorrection(SHAPE | {"coefficients": None}).basis(graph, lengths)
    kinds = np.sort(cell.numbers[np.c_[graph.receivers, graph.senders]], axis=1)
    pairs, of_edge = np.unique(kinds, axis=0, return_inverse=True)

    def observed(energy: float, forces: np.ndarray, stress: np.ndarray) -> np.ndarray:
        virial = stress * cell.get_volume() / len(cell)
        pressure = np.trace(virial) / 3
        shear = (virial - pressure * np.eye(3))[np.triu_indices(3)][:5]
        return np.r_[pressure, energy / len(cell), shear, forces[1:].ravel()]

    def column(pair: int, gaussian: int) -> np.ndarray:
        mine = of_edge == pair
        energies = np.bincount(graph.receivers, mine * values[:, gaussian], len(cell))
        pulls = graph.vectors * (mine * slopes[:, gaussian] / lengths)[:, None]
        [found] = graph.evaluations(energies, pulls)
        return observed(found.energy, found.forces, found.stress)

    design = [[column(pair, each) for each in range(values.shape[1])] for pair in range(len(pairs))]
    wanted = observed(cell.get_potential_energy(), cell.get_forces(), cell.get_stress(voigt=False))
    kinds = ["pressure", "energy", *["shear"] * 5, *["forces"] * (3 * len(cell) - 3)]
    noise = np.array([NOISE[each] for each in kinds])
    return list(map(tuple, pairs.tolist())), np.transpose(design, (2, 0, 1)), wanted, noise


def pair_covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    alike = likeness()
    (a, b), (c, d) = first.T[:, :, None], second.T[:, None]
    elements = (alike[a, c] + alike[a, d] + alike[b, c] + alike[b, d]) / 4
    pairs = (alike[a, c] * alike[b, d] + alike[a, d] * alike[b, c]) / 2
    return SPREADS[0] ** 2 + SPREADS[1] ** 2 * elements + SPREADS[2] ** 2 * pairs


def fit(cells: list[Atoms], parts: list) -> tuple[np.ndarray, dict[str, float]]:
    """The coefficients, and the errors of each cell when it is left out."""
    known = sorted({pair for pairs, *_ in parts for pair in pairs})
    index = {pair: place for place, pair in enumerate(known)}
    wanted, noise = (np.concatenate([part[i] for part in parts]) for i in (2, 3))
    starts = np.cumsum([0, *(len(part[2]) for part in parts)])
    sizes = np.exp(-DECAY * (SHAPE["centres"] - 1))
    design = np.zeros((len(sizes), len(wanted), len(known)))
    # The functionals' energies differ by a large constant for each element, which is dropped.
    offsets = np.zeros((len(wanted), ELEMENTS))
    for start, cell, (pairs, own, *_) in zip(starts, cells, parts, strict=False):
        design[:, start : start + len(own), [index[each] for each in pairs]] = own.transpose(
            2, 0, 1
        )
        offsets[start + 1] = np.bincount(cell.numbers, minlength=ELEMENTS) / len(cell)
    wanted = wanted - offsets @ np.linalg.lstsq(offsets, wanted)[0]
    blocks = [csr_array(each * size) for each, size in zip(design, sizes, strict=True)]
    prior = pair_covariance(np.array(known), np.array(known))
    covariance = np.diag(noise**2) + 4 * offsets @ offsets.T
    for block in blocks:
        covariance += block @ (block @ prior).T
    inverse = cho_solve(cho_factor(covariance), np.eye(len(wanted)))
    weights = inverse @ wanted

    misses = np.concatenate(
        [np.linalg.solve(inverse[a:b, a:b], weights[a:b]) for a, b in pairwise(starts)]
    )
    pressure, forces = starts[:-1], noise == NOISE["forces"]
    scores = {
        "cells": len(cells),
        "pressure_error": np.median(np.abs(misses[pressure] / wanted[pressure])),
        "force_error": np.linalg.norm(misses[forces]) / np.linalg.norm(wanted[forces]),
    }
    every = np.array(list(np.ndindex(ELEMENTS, ELEMENTS)))
    pulled = np.stack(
        [size * (block.T @ weights) for block, size in zip(blocks, sizes, strict=True)], 1
    )
    coefficients = pair_covariance(every, np.array(known)) @ pulled
    return coefficients.reshape(ELEMENTS, ELEMENTS, -1), scores


def main() -> None:
    cells = ase.io.read(HERE / "functional_cells.extxyz", ":")
    coefficients, scores = fit(cells, [equations(each) for each in cells])
    ship("pbesol.npz", SHAPE | {"coefficients": coefficients.astype(np.float32)})
    record_in_card("correction", {name: round(each, 3) for name, each in scores.items()})
    print(scores)


if __name__ == "__main__":
    main()
