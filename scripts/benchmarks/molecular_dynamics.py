"""The default method's conductivity beside molecular dynamics, which has every order of scattering.

    python scripts/benchmarks/molecular_dynamics.py [NAME ...]

Both get the same model: central bonds, fitted to the default potential's thermal forces, of which
the nearest repel exponentially. The dynamics are homogeneous non-equilibrium ones (Evans, 1982) on
8,450 atoms at most. The phonons are made classical by masses a hundred times as large.
"""

import argparse
import math
from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
from ase import Atoms, units
from numpy.polynomial.polynomial import polyval

from thermaflow.engines.registry import as_engine
from thermaflow.kernels.neighbours import find_bonds
from thermaflow.material import to_atoms
from thermaflow.physics.cell import Cell, as_cell
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.symmetry import standard_primitive
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.loop import sample_force_constants, supercell_for
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.records import Evaluation
from thermaflow.structures.inputs import as_material


class Case(NamedTuple):
    material: str
    temperature: float  # K
    push: float  # 1/Å, well under the inverse of the mean free paths
    step: float  # fs
    duration: float  # ps


CASES = {
    "NaCl": Case("rocksalt:NaCl", 300, 4e-4, 8, 1200),
    "KBr": Case("rocksalt:KBr", 300, 5e-4, 13, 1600),
    "MgO": Case("rocksalt:MgO", 1000, 4e-4, 3, 300),
    "Cu": Case("fcc:Cu", 600, 4e-4, 8, 1600),
}
CELLS, TERMS, HEAVIER = 16, 8, 100
FIXED = {"error_target": None, "for_transport": False}


class Bonds:
    """Those of a cell within one lattice constant, in shells."""

    def __init__(self, cell: Cell, unit: Cell) -> None:
        found = find_bonds(cell.to_atoms(), 1.01 * np.cbrt(4 * unit.volume))
        self.first, self.second, self.vectors = found.first, found.second, found.vectors
        kinds = cell.numbers[found.first] + cell.numbers[found.second]
        self.shells = np.unique(np.c_[found.lengths.round(2), kinds], return_inverse=True, axis=0)[
            1
        ]

    def forces(self, tensions: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """`tensions` has each shell's polynomial in the stretch."""
        vectors = self.vectors + moves[self.second] - moves[self.first]
        lengths = np.linalg.norm(vectors, axis=1)
        stretches = lengths - np.linalg.norm(self.vectors, axis=1)
        pulls, forces = polyval(stretches, tensions[self.shells].T, False), np.zeros_like(moves)
        np.add.at(forces, self.first, vectors * (pulls / lengths)[:, None])
        return forces


def fit_tensions(given: ForceSet) -> np.ndarray:
    bonds, moves, fits = Bonds(given.supercell, given.cell), given.displacements[:12], []
    single = np.eye((bonds.shells.max() + 1) * TERMS).reshape(-1, bonds.shells.max() + 1, TERMS)
    linear = single[single[..., :2].any(axis=(1, 2))]
    columns = [np.ravel([bonds.forces(each, u) for u in moves]) for each in linear]
    for reach in (0.24, 0.28, 0.32, 0.36, 0.42):
        repulsion = 0 * single[0]
        repulsion[0, 2:] = [(-1 / reach) ** n / math.factorial(n) for n in range(2, TERMS)]
        design = np.transpose([*columns, np.ravel([bonds.forces(repulsion, u) for u in moves])])
        weights = np.linalg.lstsq(design, given.forces[:12].ravel())[0]
        misfit = np.linalg.norm(design @ weights - given.forces[:12].ravel())
        fits.append((misfit, np.tensordot(weights, [*linear, repulsion], 1)))
    return min(fits, key=lambda fit: fit[0])[1]


def by_phonons(unit: Cell, tensions: np.ndarray, temperature: float) -> list[float]:
    """Without and with four-phonon scattering."""
    heavy = unit.to_atoms()
    heavy.set_masses(HEAVIER * heavy.get_masses())
    settings = SamplingSettings(
        temperature=temperature, expansion=False, configurations=40, **FIXED
    )
    cell = supercell_for(as_cell(heavy), settings).cell
    bonds, sites = Bonds(cell, unit), cell.positions @ cell.lattice

    def evaluate(cells: Sequence[Atoms]) -> list[Evaluation]:
        forces = (bonds.forces(tensions, each.positions - sites) for each in cells)
        return [Evaluation(a, 0, f, np.zeros((3, 3))) for a, f in zip(cells, forces, strict=True)]

    constants = sample_force_constants(heavy, None, settings, evaluate).fits[0].constants
    solvers = (
        SolverSettings(temperatures=(temperature,), isotopes=False, tolerance=0.02, four_phonon=on)
        for on in (False, True)
    )
    return [HEAVIER**0.5 * solve_conductivity(constants, s, density=0.3).kappa[0] for s in solvers]


@numba.njit(fastmath=True, error_model="numpy")
def _pull(moves, first, second, offset, vector, tension, pulls):
    """The pull on the first atom in each cell, less that at rest."""
    (x0, y0, z0), (c0, c1, c2, c3, c4, c5, c6, c7) = vector, tension
    rest, ours, theirs = np.sqrt(x0 * x0 + y0 * y0 + z0 * z0), moves[first], moves[second]
    ax, ay, az = ours[0], ours[1], ours[2]
    bx, by, bz = theirs[0, offset:], theirs[1, offset:], theirs[2, offset:]
    px, py, pz = pulls[0], pulls[1], pulls[2]
    for n in range(len(px)):
        x, y, z = x0 + bx[n] - ax[n], y0 + by[n] - ay[n], z0 + bz[n] - az[n]
        length = np.sqrt(x * x + y * y + z * z)
        d = length - rest
        t = (c0 + d * (c1 + d * (c2 + d * (c3 + d * (c4 + d * (c5 + d * (c6 + d * c7))))))) / length
        px[n], py[n], pz[n] = t * x - c0 / rest * x0, t * y - c0 / rest * y0, t * z - c0 / rest * z0


@numba.njit(fastmath=True, error_model="numpy")
def _spread(target, pulls, factor):
    for n in range(len(pulls)):
        target[n] += factor * pulls[n]


@numba.njit(fastmath=True, error_model="numpy")
def _forces(moves, ends, vectors, tensions, sums):
    """`sums` gets the forces, and what each atom's velocity carries of the heat along x."""
    pulls = np.empty((3, moves.shape[2] // 2), np.float32)
    sums[:] = 0
    for bond in range(len(ends)):
        (first, second, offset), share = ends[bond], np.float32(-0.5) * vectors[bond, 0]
        _pull(moves, first, second, offset, vectors[bond], tensions[bond], pulls)
        for axis in range(3):
            _spread(sums[0, first, axis], pulls[axis], np.float32(1))
            _spread(sums[0, second, axis, offset:], pulls[axis], np.float32(-1))
            _spread(sums[1, first, axis], pulls[axis], share)
            _spread(sums[1, second, axis, offset:], pulls[axis], share)


def by_dynamics(unit: Cell, tensions: np.ndarray, case: Case) -> tuple[float, float]:
    """With its standard error. The cells lie on a helix, so that a bond is one offset along it."""
    bonds, count = Bonds(unit, unit), CELLS**3 + CELLS**2 // 2 + 1
    places = unit.positions[bonds.first] + bonds.vectors @ np.linalg.inv(unit.lattice)
    shifts = np.rint(places - unit.positions[bonds.second]).astype(int)
    ends = np.c_[bonds.first, bonds.second, shifts @ [1, CELLS, CELLS**2 + CELLS // 2] % count]
    once = bonds.vectors @ [1, 1e-2, 1e-4] > 0
    model = ends[once], np.float32(bonds.vectors[once]), np.float32(tensions[bonds.shells[once]])
    masses = np.float32(unit.to_atoms().get_masses())[:, None, None]
    heat, step = units.kB * case.temperature, float(case.step * units.fs)
    noise = np.random.default_rng(0).normal(size=(len(masses), 3, count))
    speeds = np.float32(noise * np.sqrt(2 * heat / masses))
    moves = np.zeros((len(masses), 3, 2, count), np.float32)
    sums, currents = np.zeros((2, len(masses), 3, 2 * count), np.float32), []
    for index in range(round(1100 * case.duration / case.step)):
        _forces(moves.reshape(len(masses), 3, -1), *model, sums)
        forces, carried = sums[..., :count] + sums[..., count:]
        kick = (forces + case.push * carried) * (step / masses)
        currents.append(np.vdot(carried, speeds) + np.vdot(carried, kick) / 2)
        speeds += kick
        if index % 10 == 0:
            speeds -= np.sum(masses * speeds.mean(2, keepdims=True), axis=0) / masses.sum()
            speeds *= 1 + 0.02 * (heat / np.mean(masses * speeds**2) - 1)
        moves += step * speeds[:, :, None]
    kappas = np.array([each.mean() for each in np.array_split(currents, 11)[1:]], float)
    kappas *= (
        units.m * units.second / units.J / (count * unit.volume * case.temperature * case.push)
    )
    return kappas.mean(), kappas.std(ddof=1) / np.sqrt(len(kappas))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    engine = as_engine("sevennet")
    for name in parser.parse_args().names or CASES:
        case = CASES[name]
        start = standard_primitive(to_atoms(as_material(case.material).structure), 0.01)
        [relaxed] = engine.relax([start], "cell", Convergence())
        settings = SamplingSettings(temperatures=(case.temperature,), stations=1, **FIXED)
        [forces] = sample_force_constants(relaxed.atoms, None, settings, engine.evaluate).force_sets
        tensions = fit_tensions(forces)
        three, four = by_phonons(forces.cell, tensions, case.temperature)
        kappa, error = by_dynamics(forces.cell, tensions, case)
        print(
            f"{name} at {case.temperature:g} K: three phonons {three:.2f}, and four {four:.2f}; "
            f"molecular dynamics {kappa:.2f} ± {error:.2f} W/(m K)",
            flush=True,
        )


if __name__ == "__main__":
    main()
