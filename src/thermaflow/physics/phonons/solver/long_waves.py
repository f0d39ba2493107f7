"""The long waves that a mesh lacks, in an alloy.

Disorder scatters as ν⁴ and anharmonicity as ν², so most heat is carried below the frequency where
they cross. That is near a mesh's first points, and κ is then not linear in 1/divisions. So sound
waves with the rates of those points,

    1/τ = c ν + b ν² + a ν⁴ + v/L + Akhiezer's damping,

are integrated around Γ, and their sum over the mesh is taken off. The first term is Landau
and Rumer's, for transverse waves.
"""

from functools import partial

import numpy as np

from thermaflow.physics.phonons.disorder import DisorderRates
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.lattices import hemisphere, reduced_basis, vectors_within
from thermaflow.physics.phonons.solver.boltzmann import ratio
from thermaflow.physics.phonons.solver.settings import SolverSettings
from thermaflow.physics.phonons.solver.solution import Solution
from thermaflow.physics.phonons.solver.terms.boundaries import MICROMETRE
from thermaflow.units import ANGSTROM, BOLTZMANN, PLANCK

ANHARMONIC = ("three_phonon", "four_phonon")
ELASTIC = ("isotopes", "mass_disorder", "bond_disorder")
ALLOY = ("mass_disorder", "bond_disorder", "akhiezer")
# From the first share of the resistance to the second, this method takes over from extrapolation.
DISORDER_SHARES = (0.05, 0.2)
WINDOW, WINDOW_REACH = 2.0, 1.8  # in steps of the mesh; it falls as exp(−x⁴)
DIRECTIONS, RADII = 150, 40
# The error is what they would gain with this share of their anharmonic rates, which are
# extrapolated, and that share of κ for the sample behind the disorder's rates.
WEAKEST, DOUBT = 0.6, 0.04


def reliance(solution: Solution) -> float:
    """From 0 for an ordered crystal to 1 for an alloy whose disorder dominates."""
    disorder = sum(solution.rates.get(kind, 0) for kind in ALLOY) * solution.lifetimes
    share = np.sum(solution.mode_kappa * disorder, axis=(0, 1)) / solution.kappa
    return float(np.interp(share.mean(), DISORDER_SHARES, (0, 1)))


def missing_waves(
    matrix: DynamicalMatrix,
    solution: Solution,
    settings: SolverSettings,
    disorder: DisorderRates | None,
) -> tuple[np.ndarray, np.ndarray]:
    """What they add to the tensor, (temperatures, 3, 3) in W/(m K), and κ's error with them."""
    mesh, temperatures = solution.modes.mesh, np.array(settings.temperatures)
    width = WINDOW * np.linalg.norm(reduced_basis(mesh.steps), axis=1).max()
    linear, quadratic, quartic = _coefficients(solution, width)

    def carried(directions: np.ndarray, radii: np.ndarray, volumes: np.ndarray) -> np.ndarray:
        """`radii` and their `volumes` of reciprocal space are (directions, any number)."""
        slopes, velocities = _sound(matrix, directions, 1e-2 * width)
        frequencies = (radii[..., None] * slopes[:, None])[..., None]
        anharmonic = linear * frequencies + quadratic * frequencies**2
        rates = np.array([anharmonic, WEAKEST * anharmonic]) + quartic * frequencies**4
        if disorder is not None:
            rates += disorder.damping(frequencies[..., 0], temperatures)
        if settings.boundary_length:
            speeds = np.linalg.norm(velocities, axis=2)[:, None, :, None]
            rates += speeds / (MICROMETRE * settings.boundary_length)
        half = np.minimum(PLANCK * 1e12 / BOLTZMANN * frequencies / temperatures / 2, 300)
        weights = (volumes * np.exp(-((radii / width) ** 4)))[..., None, None]
        sums = np.sum(weights * ratio((half / np.sinh(half)) ** 2, rates), axis=2)
        return np.einsum("kdst,dsa,dsb->ktab", sums, velocities, velocities)

    roots = (np.arange(RADII)[None] + 0.5) / RADII  # closer near Γ, where a cold alloy's heat is
    radii = WINDOW_REACH * width * roots**2
    shells = 8 * np.pi * radii**3 / roots / RADII / DIRECTIONS
    points = vectors_within(mesh.steps, WINDOW_REACH * width)
    points = points[points @ [1, np.e, np.pi] > 1e-9]  # one of each ± pair
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    summed = carried(points / lengths, lengths, np.array(2 * abs(np.linalg.det(mesh.steps))))
    missing = carried(hemisphere(DIRECTIONS), radii, shells) - summed
    missing = mesh.operations.average(missing) * BOLTZMANN * 1e12 / ANGSTROM / (2 * np.pi) ** 3
    doubt = np.abs(missing[1] - missing[0]) + DOUBT * (
        missing[0] + solution.tensor + solution.coherent
    )
    return missing[0], doubt.trace(0, 1, 2) / 3


def _coefficients(solution: Solution, width: float) -> tuple[np.ndarray, ...]:
    """c, b and a, (3 bands, temperatures or 1), from the points within the window."""
    mesh, rates = solution.modes.mesh, solution.rates
    radii = np.linalg.norm(mesh.wavevectors[1:], axis=1)
    weights = mesh.weights[1:] * np.exp(-((radii / width) ** 4)) / radii**2
    frequencies = np.maximum(solution.modes.frequencies[1:, :3, None], 1e-6)
    anharmonic, elastic = (
        sum(rates[kind][1:, :3] for kind in kinds if kind in rates) / frequencies**power
        for kinds, power in ((ANHARMONIC, 2), (ELASTIC, 4))
    )
    mean = partial(np.average, axis=0, weights=weights)
    periods = 1 / frequencies - mean(1 / frequencies)
    slope = mean(periods * anharmonic) / np.maximum(mean(periods**2), 1e-12)
    # The first points differ in direction too, which blurs the slope, so half of it is believed.
    linear = 0.5 * np.clip(slope, 0, mean(anharmonic) / mean(1 / frequencies))
    return linear, mean(anharmonic - linear / frequencies), mean(elastic)


def _sound(matrix: DynamicalMatrix, directions: np.ndarray, size: float) -> tuple[np.ndarray, ...]:
    """ν/|q| in THz Å, (directions, 3), and the velocities in Å/ps, (directions, 3, 3)."""
    slopes, velocities = [], []
    for wavevectors in matrix.chunks(size * directions):
        matrices = matrix.matrices(wavevectors, gradient=True)
        squares, vectors = np.linalg.eigh(matrices[:, 0])
        frequencies, vectors = np.sqrt(np.abs(squares[:, :3])), vectors[:, None, :, :3]
        gradients = np.sum(vectors.conj() * (matrices[:, 1:] @ vectors), axis=2).real.mT
        slopes.append(frequencies / size)
        velocities.append(np.pi * gradients / frequencies[..., None])
    return np.concatenate(slopes), np.concatenate(velocities)
