"""Force constants of any order, as tensors on clusters of atoms."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from thermaflow.physics.cell import Cell
from thermaflow.physics.phonons.disorder import DisorderRates


@dataclass(frozen=True)
class Clusters:
    """Ordered tuples of atoms of the infinite crystal, moved so that the first is in the home cell.

    `shifts` may be given for all the atoms, or for all but the first.
    """

    atoms: np.ndarray  # (clusters, order), indices into the cell
    shifts: np.ndarray  # (clusters, order, 3), integer lattice vectors; the first is zero

    def __post_init__(self) -> None:
        shifts = self.shifts
        if shifts.shape[:-1] != self.atoms.shape:
            shifts = np.insert(shifts.reshape(len(self), self.order - 1, 3), 0, 0, axis=1)
        object.__setattr__(self, "shifts", shifts - shifts[:, :1])

    def __len__(self) -> int:
        return len(self.atoms)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(self, **{name: values[chosen] for name, values in vars(self).items()})

    @property
    def order(self) -> int:
        return self.atoms.shape[1]

    def vectors(self, cell: Cell) -> np.ndarray:
        """From the first atom to each, (clusters, order, 3), Å."""
        places = cell.positions[self.atoms] + self.shifts
        return (places - places[:, :1]) @ cell.lattice

    def diameter(self, cell: Cell) -> float:
        """The longest distance within any one cluster, Å."""
        vectors = self.vectors(cell)
        return float(np.linalg.norm(vectors[:, None] - vectors[:, :, None], axis=3).max(initial=0))

    def keys(self) -> np.ndarray:
        """One sortable key for each cluster."""
        rows = np.hstack([self.atoms, self.shifts.reshape(-1, 3 * self.order)]).astype(np.int32)
        return rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]

    def indices(self) -> dict[bytes, int]:
        """Each cluster's index by its key."""
        return {key: index for index, key in enumerate(self.keys().tolist())}

    def permuted(self) -> "Clusters":
        """Each cluster's atoms in every order, as `permutations` lists them."""
        orders = permutations(self.order)
        shifts = self.shifts[:, orders].reshape(-1, self.order, 3)
        return Clusters(self.atoms[:, orders].reshape(-1, self.order), shifts)


@dataclass(frozen=True)
class Tensors(Clusters):
    """The constants Φ(0a, R′b, …) of one order: every permutation, on-site terms included."""

    blocks: np.ndarray  # (clusters, 3, 3, …), eV/Å to the power of the order

    def nonzero(self) -> "Tensors":
        return self[np.abs(self.blocks).reshape(len(self), -1).max(axis=1) > 0]

    def permutation_mean(self) -> "Tensors":
        """Every order of each cluster's atoms, with the mean of the blocks of those orders."""
        every, orders = self.permuted(), permutations(self.order)
        _, firsts, inverse = np.unique(every.keys(), return_index=True, return_inverse=True)
        merged = np.zeros((len(firsts), *self.blocks.shape[1:]))
        for order, targets in zip(orders, inverse.reshape(-1, len(orders)).T, strict=True):
            np.add.at(merged, targets, self.blocks.transpose(0, *(order + 1)) / len(orders))
        return Tensors(every.atoms[firsts], every.shifts[firsts], merged)


def permutations(order: int) -> np.ndarray:
    return np.array(list(itertools.permutations(range(order))))


@dataclass(frozen=True)
class BornCharges:
    """What the polar correction needs."""

    charges: np.ndarray  # (atoms, 3, 3), [atom, field, displacement], units of e
    dielectric: np.ndarray  # (3, 3), the electronic dielectric tensor
    # Λ in 1/Å, which splits off the long-range part (see `dipole`); None takes it from ε.
    ewald: float | None = None


@dataclass(frozen=True)
class ForceConstants:
    """The constants of a crystal. With `born` set, `pairs` exclude the dipole-dipole part."""

    cell: Cell
    pairs: Tensors
    triplets: Tensors
    born: BornCharges | None = None
    quartets: Tensors | None = None
    disorder: DisorderRates | None = None

    @property
    def orders(self) -> dict[str, Tensors]:
        """The orders that it has, from the second up, by the name of their field."""
        return {name: each for name, each in vars(self).items() if isinstance(each, Tensors)}
