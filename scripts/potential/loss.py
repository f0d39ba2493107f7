"""What training minimises, and how a model is scored against its labels."""

from collections.abc import Sequence

import numpy as np

from thermaflow.potentials.gradients import Slopes
from thermaflow.records import Evaluation

Pair = list[Evaluation]  # a centre plus a disturbance, and the centre less it

# The odd part of a pair holds the harmonic and elastic response, and the even part the cubic one.
SIGNS = np.array([[0.5, -0.5], [0.5, 0.5]])
FORCE_WEIGHTS, VIRIAL_WEIGHTS = np.array([1.0, 0.9]), np.array([0.65, 0.1])
ENERGY_WEIGHT = 0.3  # per eV/atom
BINDING_WEIGHT = 6.0  # per eV/atom
OPENED = 0.12  # in the logarithm of the volume


def parts(pair: Sequence[Evaluation]) -> tuple[np.ndarray, np.ndarray]:
    """The odd and even parts of the forces (2, atoms, 3) and the virial per atom (2, 3, 3)."""
    volume = pair[0].atoms.cell.volume / len(pair[0].atoms)
    forces = np.tensordot(SIGNS, [each.forces for each in pair], 1)
    return forces, volume * np.tensordot(SIGNS, [each.stress for each in pair], 1)


def slopes(found: Sequence[Evaluation], wanted: Pair, static: float) -> list[Slopes]:
    """Of a loss linear in each error, relative to the size of the response.

    `static` scales the terms of the energy and the even virial. Their gradients are the noisiest,
    so they count for more only once the rate is low.
    """
    count = len(wanted[0].atoms)
    forces, virials = parts(found)
    # A label that is NaN is left out.
    true_forces, true_virials = (
        np.where(np.isnan(true), ours, true)
        for true, ours in zip(parts(wanted), (forces, virials), strict=True)
    )
    share = np.sqrt(count / 10)

    def pull(errors: np.ndarray, axis: tuple[int, ...], size: float, floor: float) -> np.ndarray:
        lengths = np.sqrt(np.sum(errors**2, axis, keepdims=True) + (0.01 * (size + floor)) ** 2)
        return share * errors / lengths / (size + floor) ** 0.8

    force_size = np.sqrt(np.sum(true_forces**2) / count)
    d_forces = pull(forces - true_forces, (2,), force_size, 0.15) / count
    virial_size = np.linalg.norm(true_virials[0]) + 0.2 * np.linalg.norm(true_virials[1])
    d_virials = pull(virials - true_virials, (1, 2), virial_size, 0.15)
    d_forces = np.tensordot(SIGNS.T * FORCE_WEIGHTS, d_forces, 1)
    d_stress = np.tensordot(SIGNS.T * VIRIAL_WEIGHTS * [1, static], d_virials, 1)
    d_stress *= wanted[0].atoms.cell.volume / count
    miss = sum(a.energy - b.energy for a, b in zip(found, wanted, strict=True)) / (2 * count)
    d_energy = static * ENERGY_WEIGHT * share * miss / np.hypot(miss, 0.01) / (2 * count)
    # Between cells of very different volumes, the energy holds what binds layers and molecules.
    opened = abs(np.log(wanted[0].atoms.cell.volume / wanted[1].atoms.cell.volume)) > OPENED
    gap = (found[0].energy - found[1].energy - wanted[0].energy + wanted[1].energy) / count
    d_gap = opened * BINDING_WEIGHT * share * gap / np.hypot(gap, 0.003) / count
    return [
        Slopes(np.nan_to_num(d_energy + sign * d_gap), d_forces[side], d_stress[side])
        for side, sign in enumerate((1, -1))
    ]


def misses(found: Sequence[Evaluation], wanted: Pair) -> dict[str, float]:
    """Forces and the odd virial in percent, the rest in meV per atom. NaN where none is defined."""
    (forces, virials), (true_forces, true_virials) = parts(found), parts(wanted)
    norm, count = np.linalg.norm, len(wanted[0].atoms)
    thermal = norm(true_forces[0]) > 0.15 * count**0.5
    odd, even = norm(forces - true_forces, axis=(1, 2)) / (norm(true_forces, axis=(1, 2)) + 1e-9)
    return {
        "odd_forces": 100 * odd if thermal else np.nan,
        "even_forces": 100 * even if thermal else np.nan,
        "odd_virial": 100 * norm(virials[0] - true_virials[0]) / norm(true_virials[0]),
        "even_virial": 1000 * norm(virials[1] - true_virials[1]),
        "energy": 1000 * abs(found[0].energy - wanted[0].energy) / count,
    }
