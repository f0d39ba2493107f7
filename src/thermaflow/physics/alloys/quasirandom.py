"""Special quasirandom supercells (Zunger et al., Phys. Rev. Lett. 65, 353), from sqsgenerator."""

import signal
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from ase import Atoms
from ase.data import atomic_masses

from thermaflow.errors import UnstableError
from thermaflow.material import commonest
from thermaflow.physics.alloys.sites import NUMBERS, Alloy
from thermaflow.physics.cell import Cell
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.physics.tdep.supercell import Supercell, choose_supercell

ATOMS, FEWEST_CELLS = 64, 8
SHUFFLES = 50_000
# Of a bond, in the root mean square. Lindemann's ratio is about half of it.
FARTHEST_FROM_SITES = 0.2


@dataclass(frozen=True)
class Quasirandom:
    """Of an alloy with two occupants on one sublattice."""

    sites: Supercell  # of the alloy's frame
    filled: np.ndarray  # (sites,), false for a vacancy
    atoms: Atoms

    def mean_cell(self, relaxed: Atoms) -> Atoms:
        """The host's primitive cell. Raises UnstableError if the atoms have left their sites."""
        unit = self.sites.unit
        moves = relaxed.get_scaled_positions() - self.sites.cell.positions[self.filled]
        moves = (moves - np.rint(moves)) @ relaxed.cell.array
        for kind in range(len(unit.numbers)):
            own = self.sites.atoms[self.filled] == kind
            moves[own] -= moves[own].mean(axis=0)
        if np.sqrt(3 * np.mean(moves**2)) > FARTHEST_FROM_SITES * nearest_neighbor_distance(
            self.atoms
        ):
            raise UnstableError("its atoms leave the sites of the alloy's structure")
        lattice = np.linalg.solve(self.sites.matrix, relaxed.cell.array)
        return unit.reshaped(lattice, unit.positions).to_atoms()


def quasirandom(alloy: Alloy, start: Cell) -> Quasirandom:
    """The arrangement follows from the frame alone, and the geometry is that of `start`."""
    [(index, shared)] = [
        (i, each) for i, each in enumerate(alloy.sublattices) if len(each.shares) > 1
    ]
    [guest] = shared.shares.keys() - {commonest(shared.shares)}
    fraction, count = shared.shares[guest], alloy.counts[index]
    unit = alloy.cell(tuple(commonest(each.shares) for each in alloy.sublattices))
    fewest = Fraction(fraction * count).limit_denominator(1000).denominator  # cells for whole atoms
    most = max(ATOMS, len(unit.numbers) * max(fewest, min(FEWEST_CELLS, 4 / fraction / count), 2))
    sites = choose_supercell(
        unit, int(most), lambda each: np.rint(np.linalg.det(each)) % fewest == 0
    )
    mixed = np.flatnonzero(alloy.frame.numbers[sites.atoms] == index + 1)
    taken = mixed[
        _arrange(sites.cell.lattice, sites.cell.positions[mixed], round(fraction * len(mixed)))
    ]
    sites = sites.reshaped(unit.reshaped(start.lattice, start.positions))
    atoms = sites.displaced(np.zeros(3))
    atoms.numbers[taken] = NUMBERS[guest]
    if unit.masses is not None:
        masses = unit.masses[sites.atoms]
        masses[taken] = atomic_masses[NUMBERS[guest]]
        atoms.set_masses(masses)
    return Quasirandom(sites, atoms.numbers > 0, atoms[atoms.numbers > 0])


def _arrange(lattice: np.ndarray, positions: np.ndarray, guests: int) -> np.ndarray:
    """Which sites the guests take, so that their neighbours are most nearly those of chance."""
    if guests == 1:
        return np.arange(len(positions)) == 0
    import sqsgenerator

    settings = {
        "structure": {
            "lattice": lattice.tolist(),
            "coords": positions.tolist(),
            "species": [1] * len(positions),
        },
        "composition": {"H": len(positions) - guests, "He": guests},
        "iterations": SHUFFLES,
        "thread_config": 1,
        "seed": 1,
        "keep": 1,
    }
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    results = sqsgenerator.optimize(settings)
    for number, handler in handlers.items():  # it leaves the system's defaults in their place
        with suppress(ValueError, TypeError):  # in a thread, or for a handler that is not Python's
            signal.signal(number, handler)
    _, tied = min(results, key=lambda group: group[0])
    return np.array(min(each.structure().species for each in tied)) == 2  # their order varies
