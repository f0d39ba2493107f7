"""The few force calls of a probe: a loose relaxation, some strains, and ± displacements."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from ase.geometry import minkowski_reduce
from scipy.linalg import cholesky, solve_triangular

from thermaflow.errors import UnconvergedError
from thermaflow.material import moved
from thermaflow.physics.elasticity import strained
from thermaflow.physics.geometry import find_bonds
from thermaflow.physics.relaxation import Convergence, relax_together
from thermaflow.physics.symmetry import (
    UNIT_STRAINS,
    Symmetry,
    find_symmetry,
    standard_primitive,
    strain_rotations,
)
from thermaflow.records import Evaluate, Evaluation

LOOSE = Convergence(force_tolerance=0.02, stress_tolerance=0.1, max_steps=40)
SUPERCELL_EDGE = 9.0  # Å, at least
# Displaced atoms for each atom that symmetry leaves independent, and their least and most.
PER_INDEPENDENT, FEWEST, MOST = 50, 150, 480
THERMAL_ENERGY = 0.013  # eV, 150 K
TETHER = 0.1  # eV/Å², which holds loose atoms in the springs that the displacements come from
STRAIN, SWELLING = 0.006, 0.01


@dataclass(frozen=True)
class Response:
    """How a relaxed crystal answers strains and displacements. Units are eV and Å."""

    rest: Evaluation
    repeats: np.ndarray  # (3,), of the supercell, whose atoms are in the order of Atoms.repeat
    displacements: np.ndarray  # (pairs, supercell atoms, 3)
    odd: np.ndarray  # the part of the forces that changes sign with them
    even: np.ndarray  # the rest, less the forces at rest
    strains: np.ndarray  # (strains, 6), along UNIT_STRAINS, with the ions clamped
    stresses: np.ndarray  # (strains, 6), less the stress at rest
    pulls: np.ndarray  # (strains, atoms, 3), the forces that they cause
    pressures: np.ndarray  # (3,), shrunk by SWELLING in length, at rest, and swollen


def loosely_relaxed(crystal: Atoms, evaluate: Evaluate) -> Evaluation:
    """The primitive cell on its shortest vectors. An unfinished relaxation gives its best step."""
    start = standard_primitive(crystal, LOOSE.symmetry_tolerance)
    start = moved(start, np.array(minkowski_reduce(start.cell.array)[0]), start.positions)
    start.wrap()
    seen: list[Evaluation] = []

    def watched(cells: Sequence[Atoms]) -> list[Evaluation]:
        seen.extend(evaluate(cells))
        return seen[-1:]

    with suppress(UnconvergedError):
        return relax_together([start], watched, "cell", LOOSE)[0]
    return min(seen, key=lambda each: each.energy)


def respond(rest: Evaluation, evaluate: Evaluate) -> Response:
    crystal = rest.atoms
    symmetry = find_symmetry(crystal)
    repeats = np.ceil(SUPERCELL_EDGE / crystal.cell.lengths()).astype(int)
    supercell = crystal.repeat(repeats)
    wanted = np.clip(PER_INDEPENDENT * len(crystal) / len(symmetry), FEWEST, MOST)
    displacements = _thermal_displacements(supercell, max(1, round(wanted / len(supercell))))
    cells = [
        moved(supercell, supercell.cell.array, supercell.positions + each)
        for each in (*displacements, *-displacements)
    ]
    plus, minus = np.split(np.array([each.forces for each in evaluate(cells)]), 2)

    strains = _spanning_strains(symmetry)
    tensors = [*np.tensordot(strains, UNIT_STRAINS, 1), -SWELLING * np.eye(3), SWELLING * np.eye(3)]
    *sheared, shrunk, swollen = evaluate([strained(crystal, each) for each in tensors])
    return Response(
        rest,
        repeats,
        displacements,
        odd=(plus - minus) / 2,
        even=(plus + minus) / 2 - np.tile(rest.forces, (repeats.prod(), 1)),
        strains=strains,
        stresses=np.array([np.tensordot(UNIT_STRAINS, e.stress - rest.stress) for e in sheared]),
        pulls=np.array([each.forces - rest.forces for each in sheared]),
        pressures=np.array([-np.trace(each.stress) / 3 for each in (shrunk, rest, swollen)]),
    )


def guessed_stiffness(lengths: np.ndarray, contacts: np.ndarray) -> np.ndarray:
    """A bond's spring in eV/Å², from its length and the sum of its atoms' covalent radii."""
    slack = np.maximum(lengths / contacts - 1.1, 0)
    return 150 / np.maximum(lengths, 1.3) ** 4 * np.exp(-4 * slack)


def _thermal_displacements(supercell: Atoms, pairs: int) -> np.ndarray:
    """Drawn from guessed springs, so that soft motions are large and stiff bonds hardly stretch."""
    count = len(supercell)
    bonds, radii = find_bonds(supercell, 5.0), covalent_radii[supercell.numbers]
    stiffness = guessed_stiffness(bonds.lengths, radii[bonds.first] + radii[bonds.second])
    unit = bonds.vectors / bonds.lengths[:, None]
    springs = stiffness[:, None, None] * (unit[:, :, None] * unit[:, None] + 0.05 * np.eye(3))
    hessian = np.zeros((count, count, 3, 3))
    np.add.at(hessian, (bonds.first, bonds.second), -springs)
    np.add.at(hessian, (bonds.first, bonds.first), springs)
    matrix = hessian.swapaxes(1, 2).reshape(3 * count, -1) + TETHER * np.eye(3 * count)
    noise = np.random.default_rng(0).standard_normal((3 * count, pairs))
    drawn = solve_triangular(cholesky(matrix), noise).T.reshape(pairs, count, 3)
    return np.sqrt(THERMAL_ENERGY) * (drawn - drawn.mean(axis=1, keepdims=True))


def _spanning_strains(symmetry: Symmetry) -> np.ndarray:
    """The fewest of six orthogonal, general strains whose symmetry images span all strains."""
    general = np.cos(np.pi / 6 * np.outer(np.arange(6) + 0.5, np.arange(6) + 0.5)) / np.sqrt(3)
    rotations = strain_rotations(symmetry.rotations)
    for count in range(1, 7):
        images = (general[:count] @ rotations.mT).reshape(-1, 6)
        if np.linalg.eigvalsh(images.T @ images)[0] > 0.02 * len(rotations):
            break
    return STRAIN * general[:count]
