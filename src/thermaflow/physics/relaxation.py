"""Relaxation in the coordinates that keep a crystal's symmetry.

BFGS starts from the Hessian of a spring model, which already couples strain to the atoms and
tells stiff bonds from soft contacts. Cells advance together, so an engine sees batches.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from monty.json import MSONable
from pydantic import Field

from thermaflow.errors import CalculationError, UnconvergedError
from thermaflow.helptext import with_fields
from thermaflow.material import moved
from thermaflow.physics.geometry import find_bonds
from thermaflow.physics.symmetry import find_symmetry
from thermaflow.records import Evaluation
from thermaflow.settings import check_fields
from thermaflow.units import EV_PER_A3_TO_GPA

# What may move: the atoms; the atoms and the cell's shape; or those and the volume too.
Freedom = Literal["ions", "shape", "cell"]

LONGEST_MOVE = 0.25  # Å in one step
LARGEST_STRAIN = 0.06  # in one step
ENERGY_NOISE = 1e-3  # eV per atom; a plane-wave basis jumps by this much as the cell changes
SHORT_STEP = 0.05  # of the longest; a rise of the energy within it is such a jump, however large
VOLUME_RANGE = 8.0  # a cell that grows or shrinks by more has left its crystal behind


@with_fields()
@dataclass(frozen=True)
class Convergence(MSONable):
    """When a relaxation is finished."""

    force_tolerance: Annotated[float, Field(gt=0)] = 1e-3  # eV/Å, the largest force on an atom
    stress_tolerance: Annotated[float, Field(gt=0)] = 5e-3  # GPa, the largest component
    max_steps: Annotated[int, Field(ge=0, le=100_000)] = 500  # after which it is unconverged
    # Å, for finding the input's space group
    symmetry_tolerance: Annotated[float, Field(gt=0, le=0.5)] = 0.01
    pressure: Annotated[float, Field(ge=-20, le=1000)] = 0.0  # GPa, under which the cell relaxes

    def __post_init__(self) -> None:
        check_fields(self)

    def loaded(self, found: Evaluation) -> Evaluation:
        """With the enthalpy for its energy, and the stress that the pressure does not balance."""
        if not (pressure := self.pressure / EV_PER_A3_TO_GPA):
            return found
        enthalpy = found.energy + pressure * found.atoms.get_volume()
        return Evaluation(found.atoms, enthalpy, found.forces, found.stress + pressure * np.eye(3))

    def shortfall(self, forces: np.ndarray, stress: np.ndarray) -> str | None:
        """What is still above its tolerance, given the parts that are free to relax."""
        force = np.linalg.norm(forces, axis=1).max()
        pressure = np.abs(stress).max() * EV_PER_A3_TO_GPA
        if force <= self.force_tolerance and pressure <= self.stress_tolerance:
            return None
        return (
            f"force {force:.2g} eV/Å (tolerance {self.force_tolerance:g}), "
            f"stress {pressure:.2g} GPa (tolerance {self.stress_tolerance:g})"
        )


def relax_together(
    cells: Sequence[Atoms],
    evaluate: Callable[[Sequence[Atoms]], list[Evaluation]],
    freedom: Freedom,
    convergence: Convergence,
) -> list[Evaluation]:
    """Relax each cell, or raise UnconvergedError."""
    if freedom != "cell":  # at a fixed volume, a pressure does no work
        convergence = replace(convergence, pressure=0.0)
    searches = [_search(Coordinates(cell, freedom), convergence) for cell in cells]
    trials = {index: next(search) for index, search in enumerate(searches)}
    latest: dict[int, Evaluation] = {}
    while trials:
        latest.update(zip(trials, evaluate(list(trials.values())), strict=True))
        for index in list(trials):
            try:
                trials[index] = searches[index].send(convergence.loaded(latest[index]))
            except StopIteration:
                del trials[index]
    return [latest[index] for index in range(len(cells))]


def stretch_of(strain: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(strain)
    return (axes * np.exp(values)) @ axes.T


def log_strain_gradient(strain: np.ndarray, virial: np.ndarray) -> np.ndarray:
    """The derivative of the matrix exponential scales each off-diagonal term by sinh(d)/d."""
    values, axes = np.linalg.eigh(strain)
    gaps = np.abs(values[:, None] - values) + 1e-12
    return axes @ (axes.T @ virial @ axes * np.sinh(gaps) / gaps) @ axes.T


class Coordinates:
    """Logarithmic strain, then displacements in the unstrained cell, each in a symmetric basis."""

    def __init__(self, atoms: Atoms, freedom: Freedom) -> None:
        symmetry = find_symmetry(atoms)
        self.start = atoms
        self.modes = symmetry.displacement_basis()
        self.strains = symmetry.strain_basis(keep_volume=freedom == "shape")
        if freedom == "ions":
            self.strains = self.strains[:0]
        self.size = len(self.strains) + len(self.modes)

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The strain (3, 3) and the displacements (atoms, 3)."""
        count = len(self.strains)
        return np.tensordot(x[:count], self.strains, 1), np.tensordot(x[count:], self.modes, 1)

    def atoms_at(self, x: np.ndarray) -> Atoms:
        strain, displacements = self.split(x)
        stretch = stretch_of(strain)
        positions = (self.start.positions + displacements) @ stretch
        return moved(self.start, self.start.cell.array @ stretch, positions)

    def gradient(self, x: np.ndarray, found: Evaluation) -> np.ndarray:
        strain = self.split(x)[0]
        virial = log_strain_gradient(strain, found.stress * found.atoms.get_volume())
        pull = found.forces @ stretch_of(strain)
        return np.append(np.tensordot(self.strains, virial), -np.tensordot(self.modes, pull))

    def free_parts(self, found: Evaluation) -> tuple[np.ndarray, np.ndarray]:
        """The forces and the stress that these coordinates can relieve."""
        components = [
            np.tensordot(self.strains, found.stress),
            np.tensordot(self.modes, found.forces),
        ]
        stress, forces = self.split(np.concatenate(components))
        return forces, stress

    def spring_hessian(self) -> np.ndarray:
        """Springs that weaken with length, and faster beyond the sum of the covalent radii."""
        atoms, count = self.start, len(self.start)
        radii = covalent_radii[atoms.numbers]
        bonds = find_bonds(atoms, max(4.5, 1.7 * (atoms.get_volume() / count) ** (1 / 3)))
        stretched = bonds.lengths / (radii[bonds.first] + radii[bonds.second])
        stiffness = 150 / np.maximum(bonds.lengths, 1.3) ** 4
        stiffness *= np.exp(-4 * np.maximum(stretched - 1.1, 0))
        unit = bonds.vectors / bonds.lengths[:, None]
        springs = unit[:, :, None] * unit[:, None] + 0.05 * np.eye(3)
        springs *= stiffness[:, None, None] / 2  # each bond is listed twice

        by_strain = bonds.vectors @ self.strains  # (strains, bonds, 3)
        tension = np.einsum("bij,sbj->sbi", springs, by_strain)
        coupling = np.zeros((len(self.strains), count, 3))
        np.add.at(coupling.swapaxes(0, 1), bonds.first, -2 * tension.swapaxes(0, 1))
        pairs = np.zeros((count, count, 3, 3))
        np.add.at(pairs, (bonds.first, bonds.second), -2 * springs)
        np.add.at(pairs, (bonds.first, bonds.first), 2 * springs)

        modes = self.modes.reshape(-1, 3 * count)
        cell_block = np.tensordot(by_strain, tension, ([1, 2], [1, 2]))
        mixed_block = coupling.reshape(-1, 3 * count) @ modes.T
        atom_block = modes @ pairs.swapaxes(1, 2).reshape(3 * count, -1) @ modes.T
        hessian = np.block([[cell_block, mixed_block], [mixed_block.T, atom_block]])
        return hessian + 0.01 * np.eye(self.size)


def _search(space: Coordinates, convergence: Convergence) -> Generator[Atoms, Evaluation, None]:
    """Yield trial cells until the last one sent back is converged."""
    x = np.zeros(space.size)
    best = latest = yield space.atoms_at(x)
    gradient = space.gradient(x, best)
    hessian = None
    trust = 1.0
    for steps in range(convergence.max_steps + 1):
        shortfall = convergence.shortfall(*space.free_parts(latest))
        if shortfall is None and latest is best:
            return
        if steps == convergence.max_steps:
            break
        if hessian is None:
            hessian = space.spring_hessian()
        step = -np.linalg.solve(hessian, gradient)
        strain, moves = space.split(step)
        reach = max(np.abs(strain).max() / LARGEST_STRAIN, np.abs(moves).max() / LONGEST_MOVE)
        step *= min(1.0, trust / reach)

        latest = yield space.atoms_at(x + step)
        new_gradient = space.gradient(x + step, latest)
        hessian = _updated(hessian, step, new_gradient - gradient, rescale=steps == 0)
        # For small steps the mean gradient gives the energy change better than the energies do.
        rise = latest.energy - best.energy
        if abs(rise) < ENERGY_NOISE * len(space.start) or min(trust, reach) < SHORT_STEP:
            rise = (gradient + new_gradient) @ step / 2
        if rise > 0:
            trust = max(min(trust, reach) / 2, 1e-6)
            continue
        x, gradient, best, trust = x + step, new_gradient, latest, min(1.0, 2 * trust)
        growth = best.atoms.get_volume() / space.start.get_volume()
        if not 1 / VOLUME_RANGE < growth < VOLUME_RANGE:
            raise CalculationError(
                f"the cell {'fell apart' if growth > 1 else 'collapsed'} on relaxation: "
                f"its volume reached {growth:.2g} times the starting one"
            )
    shortfall = convergence.shortfall(*space.free_parts(best))
    raise UnconvergedError(f"not converged after {convergence.max_steps} steps: {shortfall}")


def _updated(
    hessian: np.ndarray, step: np.ndarray, change: np.ndarray, rescale: bool
) -> np.ndarray:
    """BFGS with Powell's damping, which keeps the Hessian positive on a concave slope."""
    if rescale:
        hessian = hessian * np.clip(change @ step / (step @ hessian @ step), 0.2, 5.0)
    expected = hessian @ step
    curvature, measured = expected @ step, change @ step
    if measured < 0.2 * curvature:
        weight = 0.8 * curvature / (curvature - measured)
        change = weight * change + (1 - weight) * expected
    return (
        hessian
        + np.outer(change, change) / (change @ step)
        - np.outer(expected, expected) / curvature
    )
