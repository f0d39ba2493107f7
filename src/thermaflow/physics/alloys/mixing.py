"""When a regular solution, E = Σ x x′ Ω with the entropy of chance, separates."""

import itertools

import numpy as np
from scipy.special import rel_entr

from thermaflow.units import BOLTZMANN_EV


def separation_temperature(fractions: np.ndarray, interactions: np.ndarray) -> float:
    """In K: below it, a little of another composition lowers the free energy (the binodal).

    `interactions` is the symmetric matrix of Ω, in eV for each site.
    """
    corners = np.eye(len(fractions))
    # Near a corner, a pair's other member matters through its logarithm.
    shares = 1 / (1 + np.exp(np.linspace(-14, 14, 281)))[:, None]
    edges = [shares * a + (1 - shares) * b for a, b in itertools.combinations(corners, 2)]
    inside = np.random.default_rng(0).dirichlet(np.full(len(fractions), 0.7), 4000)
    trials = np.vstack([*edges, inside])
    steps = trials - fractions
    gains = -np.vecdot(steps @ interactions, steps) / 2
    costs = BOLTZMANN_EV * rel_entr(trials, fractions).sum(axis=1)
    return float(np.max(gains / np.maximum(costs, 1e-15), initial=0))
