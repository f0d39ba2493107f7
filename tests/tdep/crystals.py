"""Small crystals, and forces whose constants are known."""

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT

from thermaflow.physics.phonons.force_constants import Cell
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.supercell import Supercell
from thermaflow.records import Evaluation

COPPER = bulk("Cu", a=3.59)
ALLOY = Atoms("CuAu", scaled_positions=[[0, 0, 0], [0.5] * 3], cell=[2.82, 2.82, 3.55], pbc=True)
WURTZITE = bulk("AlN", "wurtzite", a=3.11, c=4.98, u=0.382)
MONOCLINIC = Atoms(
    "CuAg",
    scaled_positions=[[0, 0, 0], [0.45, 0.5, 0.56]],
    cell=[[3.1, 0, 0], [0, 3.0, 0], [-0.4, 0, 3.2]],
    pbc=True,
)


def cell_of(atoms):
    return Cell(atoms.cell.array, atoms.get_scaled_positions(wrap=False), atoms.numbers)


def supercell_of(atoms, repeats):
    return Supercell.from_matrix(cell_of(atoms), np.diag(np.broadcast_to(repeats, 3)))


def displaced(cell, moves):
    return Atoms(cell.numbers, cell.positions @ cell.lattice + moves, cell=cell.lattice, pbc=True)


def emt(cells):
    found = []
    for atoms in cells:
        atoms.calc = EMT()
        found.append(Evaluation(atoms, 0.0, atoms.get_forces(), np.zeros((3, 3))))
    return found


def bond_forces(cell, moves, reach, stiffness=lambda length: 40 / length**3, cubic=-2.0):
    """Forces from bonds up to `reach`, of energy k(s²/2 + c s³/6), with s the linear stretch."""
    from ase.neighborlist import neighbor_list

    first, second, vectors = neighbor_list("ijD", displaced(cell, 0), reach)
    lengths = np.linalg.norm(vectors, axis=1)
    directions = vectors / lengths[:, None]
    stretch = np.sum((moves[:, second] - moves[:, first]) * directions, axis=2)
    tension = stiffness(lengths) * (stretch + cubic * stretch**2 / 2)
    forces = np.zeros_like(moves)
    np.add.at(forces, (slice(None), first), tension[..., None] * directions)
    return forces


def rattled(supercell, count, seed=0, size=0.05):
    return np.random.default_rng(seed).normal(0, size, (count, len(supercell.atoms), 3))


def emt_force_set(atoms, repeats, count):
    supercell = supercell_of(atoms, repeats)
    moves = rattled(supercell, count)
    found = emt([displaced(supercell.cell, each) for each in moves])
    forces = np.array([each.forces for each in found])
    return ForceSet(supercell.unit, supercell.cell, moves, forces, 300.0)
