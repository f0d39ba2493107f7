"""One foreign atom or vacancy in a host: how its neighbours move, and how their bonds change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms

from thermaflow.errors import UnstableError
from thermaflow.physics.cell import Cell, as_cell
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.physics.phonons.lattices import shortest_images
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.supercell import SITE_TOLERANCE, Supercell, choose_supercell
from thermaflow.records import Evaluate, Evaluation

ATOMS, FEWEST_CELLS = 140, 8
CORE_ATOMS = 27  # at most, in whole shells
STEP = 0.01  # Å
FARTHEST_MOVE = 0.4  # of a bond


@dataclass(frozen=True)
class Defect:
    """The defect is in the home cell. The core is it and its nearest shells, itself first."""

    matrix: (
        np.ndarray
    )  # (3, 3), of the supercell, whose atoms are in `Supercell.from_matrix`'s order
    displacements: np.ndarray  # (atoms, 3), Å
    core_atoms: np.ndarray  # (core,), of the unit cell
    core_shifts: np.ndarray  # (core, 3), their lattice vectors
    stiffening: np.ndarray  # (3 core, 3 core), the change of the pair constants, eV/Å²


def measure_defect(
    frame: Cell,
    host: Cell,
    site: int,
    guest: int,
    relax: Callable[[Sequence[Atoms]], list[Evaluation]],
    evaluate: Evaluate,
) -> Defect:
    """The atomic number `guest`, or 0 for a vacancy, on a `site` of the relaxed `host`.

    `frame` is the host at a standard size, with a number for each sublattice. The supercell and
    the core follow from it alone, so that they are the same in every host.
    """
    standard = _symmetric_supercell(frame)
    sites, centre = Supercell.from_matrix(host, standard.matrix), standard.homes[site]
    core, shifts, within_reach = _core(standard, site)
    perfect = sites.displaced(np.zeros(3))
    start = perfect.copy()
    start.numbers[centre] = guest
    present = start.numbers > 0
    [relaxed] = relax([start[present]])
    steps = relaxed.atoms.get_scaled_positions() - sites.cell.positions[present]
    moves = np.zeros((len(start), 3))
    moves[present] = (steps - np.rint(steps)) @ sites.cell.lattice
    moves -= moves[present].mean(axis=0)
    if np.linalg.norm(moves, axis=1).max() > FARTHEST_MOVE * nearest_neighbor_distance(perfect):
        raise UnstableError("its atoms leave the sites of the alloy's structure")
    if not guest:
        moves[centre] = moves[core[1:]].mean(axis=0)

    labels = standard.cell.numbers * (np.arange(len(start)) != centre)
    probes = _Probes(Symmetry.of(replace(as_cell(perfect), numbers=labels)), core)
    before = probes.constants(perfect, np.ones_like(present), evaluate)
    change = probes.constants(relaxed.atoms, present, evaluate) - before
    if not guest:
        # The host's atom stays, without mass; what it passes between its neighbours is taken off.
        change[3:, 3:] += before[3:, :3] @ np.linalg.solve(before[:3, :3], before[:3, 3:])
        change[:3], change[:, :3] = 0, 0
    change *= np.kron(within_reach, np.ones((3, 3)))
    return Defect(standard.matrix, moves, standard.atoms[core], shifts, balanced(change))


def balanced(constants: np.ndarray) -> np.ndarray:
    """The symmetric matrix with these pairs, and on-site terms that let it shift as a whole."""
    count = len(constants) // 3
    blocks = ((constants + constants.T) / 2).reshape(count, 3, count, 3)
    blocks[np.arange(count), :, np.arange(count)] -= blocks.sum(axis=2)
    whole = blocks.reshape(constants.shape)
    relative = np.kron(np.eye(count) - 1 / count, np.eye(3))
    return relative @ (whole + whole.T) / 2 @ relative


def _symmetric_supercell(frame: Cell) -> Supercell:
    turns = Symmetry.of(frame).turns

    def keeps_symmetry(matrices: np.ndarray) -> np.ndarray:
        images = matrices[:, None] @ turns.mT @ np.linalg.inv(matrices)[:, None]
        return np.abs(images - np.rint(images)).max(axis=(1, 2, 3)) < 1e-6

    atoms = len(frame.numbers)
    return choose_supercell(frame, max(ATOMS, min(FEWEST_CELLS * atoms, 2 * ATOMS)), keeps_symmetry)


def _core(sites: Supercell, site: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its atoms, their lattice vectors, and which pairs are nearer than their periodic images."""
    unit, places = sites.unit, sites.cell.positions @ sites.cell.lattice
    vectors = shortest_images(places - places[sites.homes[site]], sites.cell.lattice)
    distances = np.linalg.norm(vectors, axis=1)
    order = np.argsort(distances.round(4), kind="stable")
    beyond = min(distances[order[min(CORE_ATOMS, len(order) - 1)]], sites.reach)
    core = order[distances[order] < beyond - SITE_TOLERANCE]
    steps = vectors[core] @ np.linalg.inv(unit.lattice) + unit.positions[site]
    shifts = np.rint(steps - unit.positions[sites.atoms[core]]).astype(int)
    apart = np.linalg.norm(vectors[core, None] - vectors[core], axis=2)
    return core, shifts, apart < sites.reach - SITE_TOLERANCE


class _Probes:
    """Displacements of the core whose images under the defect's symmetry span all its motions."""

    def __init__(self, symmetry: Symmetry, core: np.ndarray) -> None:
        self._core, self._rotations = core, symmetry.rotations
        places = np.zeros(len(symmetry.cell.numbers), dtype=int)
        places[core] = np.arange(len(core))
        self._images = places[symmetry.images[:, core]]
        random, size = np.random.default_rng(0), 3 * len(core)
        self._moves, spanned = np.zeros((0, len(core), 3)), np.zeros((0, size))
        while len(spanned) < size:
            move = random.normal(size=size)
            move -= spanned.T @ (spanned @ move)
            move *= STEP * size**0.5 / np.linalg.norm(move)
            self._moves = np.concatenate([self._moves, move.reshape(1, -1, 3)])
            _, values, axes = np.linalg.svd(self._with_images(self._moves), full_matrices=False)
            spanned = axes[values > 0.02 * values[0]]

    def constants(self, atoms: Atoms, present: np.ndarray, evaluate: Evaluate) -> np.ndarray:
        """Among the core's sites, of which `atoms` has those that are `present`."""
        cells = []
        for move in (*self._moves, *-self._moves):
            whole = np.zeros((len(present), 3))
            whole[self._core] = move
            cells.append(atoms.copy())
            cells[-1].positions += whole[present]
        forces = np.zeros((len(cells), len(present), 3))
        forces[:, present] = [each.forces for each in evaluate(cells)]
        forward, backward = np.split(forces[:, self._core], 2)
        responses = self._with_images((backward - forward) / 2)
        return np.linalg.lstsq(self._with_images(self._moves), responses)[0]

    def _with_images(self, vectors: np.ndarray) -> np.ndarray:
        images = np.zeros((len(self._images), *vectors.shape))
        for image, rotation, targets in zip(images, self._rotations, self._images, strict=True):
            image[:, targets] = vectors @ rotation.T
        return images.reshape(-1, 3 * len(self._core))
