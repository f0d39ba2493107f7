"""An alloy's scattering against direct sums in a model fcc crystal, with no code in common."""

import numpy as np
import pytest
from ase.build import bulk
from matscipy.neighbours import neighbour_list

from thermaflow.physics.alloys.defects import measure_defect
from thermaflow.physics.alloys.scattering import Occupant, Site, disorder_rates
from thermaflow.physics.cell import Cell, as_cell
from thermaflow.physics.phonons.force_constants import ForceConstants, Tensors
from thermaflow.physics.relaxation import Convergence, relax_together
from thermaflow.records import Evaluation
from thermaflow.units import SQRT_EIGENVALUE_TO_THZ as THZ

HOST, GUEST, MASS = 29, 28, 60.0
BOND, SPRING, CUBIC = 2.5, 2.0, -9.0  # nearest neighbours only: E = k x²/2 + g x³/6
UNIT = bulk("Cu", "fcc", a=BOND * 2**0.5)
STEPS, VECTORS = neighbour_list("SD", UNIT, 1.2 * BOND)
UNITS = VECTORS / BOND
SPRINGS = SPRING * UNITS[:, :, None] * UNITS[:, None]


def bonds(atoms, misfit):
    """For each bond: its atoms, direction, length and stretch."""
    i, j, vectors, lengths = neighbour_list("ijDd", atoms, 1.2 * BOND)
    x = lengths - BOND - misfit * ((atoms.numbers[i] == GUEST) | (atoms.numbers[j] == GUEST))
    return i, j, vectors / lengths[:, None], lengths, x


def evaluator(misfit):
    def evaluate(cells):
        found = []
        for atoms in cells:
            i, _, units, _, x = bonds(atoms, misfit)
            forces = np.zeros((len(atoms), 3))
            np.add.at(forces, i, (SPRING * x + CUBIC * x**2 / 2)[:, None] * units)
            energy = np.sum(SPRING * x**2 / 2 + CUBIC * x**3 / 6) / 2
            found.append(Evaluation(atoms, energy, forces, np.zeros((3, 3))))
        return found

    return evaluate


def hessian(atoms, misfit):
    i, j, units, lengths, x = bonds(atoms, misfit)
    along = units[:, :, None] * units[:, None]
    tension = (SPRING * x + CUBIC * x**2 / 2) / lengths
    blocks = (SPRING + CUBIC * x - tension)[:, None, None] * along
    blocks += tension[:, None, None] * np.eye(3)
    matrix = np.zeros((len(atoms), len(atoms), 3, 3))
    np.add.at(matrix, (i, j), -blocks)
    np.add.at(matrix, (i, i), blocks)
    return matrix.transpose(0, 2, 1, 3).reshape(3 * len(atoms), -1)


def crystal():
    across = np.einsum("ab,nc->nabc", np.eye(3), UNITS)
    across += across.transpose(0, 1, 3, 2) + across.transpose(0, 3, 2, 1)
    along = np.einsum("na,nb,nc->nabc", UNITS, UNITS, UNITS)
    third = (CUBIC - 3 * SPRING / BOND) * along + SPRING / BOND * across
    home = 0 * STEPS
    shifts = [np.stack(each, axis=1) for each in ((home, STEPS), (STEPS, home), (STEPS, STEPS))]
    triplets = Tensors(np.zeros((36, 3), int), np.vstack(shifts), np.vstack([third, third, -third]))
    blocks = np.vstack([-SPRINGS, [SPRINGS.sum(axis=0)]])
    pairs = Tensors(np.zeros((13, 2), int), np.vstack([STEPS, home[:1]]), blocks)
    return ForceConstants(as_cell(UNIT), pairs, triplets)


def our_rates(guest, misfit=0.0, mass=MASS):
    """For one defect in a cell."""
    evaluate, host = evaluator(misfit), as_cell(UNIT)
    frame = Cell(host.lattice, host.positions, np.array([1]))

    def relax(cells):
        return relax_together(cells, evaluate, "ions", Convergence(force_tolerance=1e-6))

    defect = measure_defect(frame, host, 0, guest, relax, evaluate)
    occupant = Occupant(1.0, mass, defect.displacements, defect.stiffening)
    return disorder_rates(crystal(), np.array([MASS]), [Site(1, defect, [occupant])])


def modes(divisions, offset=0.0):
    points = (np.indices([divisions] * 3).reshape(3, -1).T + offset) / divisions
    matrices = np.tensordot(1 - np.cos(2 * np.pi * points @ STEPS.T), SPRINGS, 1)
    squares, vectors = np.linalg.eigh(matrices / MASS)
    return points, THZ * np.sqrt(np.abs(squares)), vectors


def mean_over(rates, low, high):
    """Of rate / ν⁴."""
    inside = (low < rates.frequencies) & (rates.frequencies < high)
    return np.mean((rates.elastic / rates.frequencies**4)[inside])


def density_over_squares(low, high):
    frequencies = modes(40, 0.37)[1]
    return np.sum((low < frequencies) & (frequencies < high)) / 40**3 * 3 / (high**3 - low**3)


def test_a_slightly_heavier_atom_scatters_as_rayleigh_says():
    rates = our_rates(GUEST, mass=1.01 * MASS)
    expected = np.pi**2 * density_over_squares(0.8, 2.0) * 0.01**2 / 3
    assert mean_over(rates, 0.8, 2.0) == pytest.approx(expected, rel=0.08)
    assert rates.added[:, :20].max() < 0.1 * expected


def test_a_misfitting_atom_agrees_with_the_golden_rule_in_a_large_supercell():
    misfit, cells, window = 0.001, 9, (1.3, 3.0)
    atoms = UNIT.repeat(cells)
    places = np.rint(atoms.positions @ np.linalg.inv(UNIT.cell))
    perfect = hessian(atoms, 0)
    atoms.numbers[0] = GUEST
    for _ in range(2):
        [found] = evaluator(misfit)([atoms])
        step = np.linalg.solve(perfect + 1e-6 * np.eye(len(perfect)), found.forces.ravel())
        atoms.positions += step.reshape(-1, 3)
    points, frequencies, vectors = modes(cells)
    point, band = np.nonzero((window[0] < frequencies) & (frequencies < window[1]))
    own = frequencies[point, band]
    waves = np.exp(2j * np.pi * points[point] @ places.T)[..., None] * vectors[point, None, :, band]
    waves = waves.reshape(len(own), -1) * THZ / own[:, None] / MASS**0.5
    squares = np.abs(waves.conj() @ (hessian(atoms, misfit) - perfect) @ waves.T) ** 2
    is_pair = (np.abs(own - own[:, None]) < 0.3) & (point != point[:, None])
    direct = np.average(
        [row[kept].mean() for row, kept in zip(squares, is_pair, strict=True)], weights=own**-2
    )
    expected = np.pi**2 * density_over_squares(*window) * direct
    assert mean_over(our_rates(GUEST, misfit), *window) == pytest.approx(expected, rel=0.1)


def test_a_vacancy_agrees_with_the_t_matrix_of_its_cut_bonds():
    points, frequencies, vectors = modes(48, 0.37)
    stretches = (np.exp(2j * np.pi * points @ STEPS.T) - 1)[..., None] * (UNITS @ vectors)
    stretches = stretches.mT.reshape(-1, 12) / MASS**0.5
    squares, expected = (frequencies.ravel() / THZ) ** 2, []
    for frequency in (2.0, 2.5, 3.0):
        energy = (frequency * (1 + 0.02j) / THZ) ** 2
        green = (stretches.T / (squares - energy)) @ stretches.conj() / len(points)
        matrix = np.linalg.inv(green - np.eye(12) / SPRING)
        near = stretches[np.abs(frequencies.ravel() / frequency - 1) < 0.02]
        pairs = np.abs(near[::5].conj() @ matrix @ near.T) ** 2 / (frequency / THZ) ** 4
        window = density_over_squares(0.9 * frequency, 1.1 * frequency)
        expected.append(np.pi**2 * window * pairs.mean())
    found = mean_over(our_rates(0, mass=0.0), 1.8, 3.2)
    assert found == pytest.approx(np.mean(expected), rel=0.1)


def test_sound_is_damped_as_the_shifts_of_a_strained_crystal_say():
    """Akhiezer's couplings, from the frequencies of cells that are really strained."""
    random, (points, frequencies, _) = np.random.default_rng(0), modes(12, 0.37)
    bins, expected = (frequencies.ravel() * 4).astype(int), np.zeros(3)

    def strained(strain):
        vectors = VECTORS @ (np.eye(3) + strain)
        lengths = np.linalg.norm(vectors, axis=1)[:, None, None]
        along, x = vectors[:, :, None] * vectors[:, None] / lengths**2, lengths - BOND
        blocks = (SPRING + CUBIC * x) * along + SPRING * x / lengths * (np.eye(3) - along)
        matrices = np.tensordot(1 - np.cos(2 * np.pi * points @ STEPS.T), blocks, 1)
        return np.log(np.linalg.eigvalsh(matrices)).ravel() / 2

    for direction in random.normal(size=(60, 3)):
        direction /= np.linalg.norm(direction)
        christoffel = np.tensordot((VECTORS @ direction) ** 2 / 2, SPRINGS, 1) / MASS
        speeds, polarisations = np.linalg.eigh(christoffel)
        for band in range(3):
            strain = 1e-6 * np.outer(direction, polarisations[:, band])
            shifts = (strained(strain) - strained(-strain)) / 2e-6
            shifts -= (np.bincount(bins, shifts) / np.bincount(bins).clip(1))[bins]
            expected[band] += np.sum(shifts**2) / len(points) / (MASS * speeds[band] * THZ**2) / 60
    couplings = our_rates(GUEST, mass=1.01 * MASS).couplings
    assert couplings.sum(axis=1) == pytest.approx(expected, rel=0.1)
