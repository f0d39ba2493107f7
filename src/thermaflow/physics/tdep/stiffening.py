"""Pairs that are stable for every wave of the supercell may still be imaginary between them.

Those waves were never sampled, so they could not stiffen as a soft wave in a real crystal does, and
they rest on the farthest pairs, which are the least sure. Each is lifted by the least change of the
pairs that keeps the symmetry and the sum rules, if that is within what the fit leaves unexplained.
"""

from dataclasses import replace

import numpy as np

from thermaflow.physics.phonons.force_constants import Cell, ForceConstants
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.lattices import reciprocal_basis, reduced_basis
from thermaflow.physics.tdep.fit import Fit, ForceModel
from thermaflow.units import SQRT_EIGENVALUE_TO_THZ

# Of the third band's ω² at the same wavevector: where a mode is lifted to, and what will then do.
LIFTED, ENOUGH = 0.06, 0.02
MOST_LIFTS = 60
_WATCHED = 100  # of the softest wavevectors, between looks at them all


def stiffened(fit: Fit, model: ForceModel) -> tuple[Fit, float]:
    """The fit with any change that it needs, and the size of that as a share of the pairs."""
    constants, change = fit.constants, np.zeros_like(fit.constants.pairs.blocks)
    points = _wavevectors(constants.cell)
    softness = _softness(constants, points)
    if softness.min() > 0 or np.linalg.eigvalsh(model.dense(constants.pairs))[0] < -1e-6:
        return fit, 0.0
    watched = np.argsort(softness)[:_WATCHED]
    for _ in range(MOST_LIFTS):
        change += _lift(_changed(constants, change), points[softness.argmin()], model)
        share = float(np.linalg.norm(change) / np.linalg.norm(constants.pairs.blocks))
        if share > fit.residual:
            break
        softness[watched] = _softness(_changed(constants, change), points[watched])
        if softness[watched].min() > ENOUGH:
            softness = _softness(_changed(constants, change), points)
            if softness.min() > ENOUGH:
                first, *others = (_changed(each, change) for each in (constants, *fit.replicates))
                return replace(fit, constants=first, replicates=others), share
            watched = np.argsort(softness)[:_WATCHED]
        softness[np.setdiff1d(np.arange(len(points)), watched)] = np.inf
    return fit, 0.0


def _changed(constants: ForceConstants, change: np.ndarray) -> ForceConstants:
    pairs = constants.pairs
    return replace(constants, pairs=replace(pairs, blocks=pairs.blocks + change))


def _softness(constants: ForceConstants, points: np.ndarray) -> np.ndarray:
    found = DynamicalMatrix(constants.cell, constants.pairs, constants.born).frequencies(points)
    return found[:, 0] * np.abs(found[:, 0]) / found[:, 2] ** 2


def _lift(constants: ForceConstants, point: np.ndarray, model: ForceModel) -> np.ndarray:
    """The change of the pairs' blocks that lifts the lowest mode there, to first order."""
    pairs = constants.pairs
    matrix = DynamicalMatrix(constants.cell, pairs, constants.born)
    squares, vectors = np.linalg.eigh(matrix.matrices(point[None])[0, 0])
    moves = SQRT_EIGENVALUE_TO_THZ * vectors[:, 0].reshape(-1, 3) / np.sqrt(matrix.masses)[:, None]
    phases = np.exp(1j * pairs.shifts[:, 1] @ constants.cell.lattice @ point)
    first, second = moves[pairs.atoms.T]
    slopes = (first.conj()[:, :, None] * (second * phases[:, None])[:, None]).real
    direction = model.allowed_pairs(slopes)
    return direction * (LIFTED * abs(squares[2]) - squares[0]) / np.vdot(slopes, direction)


def _wavevectors(cell: Cell) -> np.ndarray:
    """Half the zone without Γ, and long waves towards each point of its faces."""
    half = 6 if len(cell.numbers) <= 10 else 3
    steps = np.indices((half + 1, 2 * half, 2 * half)).reshape(3, -1).T - [0, half, half]
    points = steps[steps.any(axis=1)] / (2 * half)
    points = np.vstack([points, points[np.abs(points).max(axis=1) == 0.5] / (3 * half)])
    return points @ reduced_basis(reciprocal_basis(cell.lattice))
