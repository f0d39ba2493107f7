"""Scattering at boundaries a distance L apart, after Casimir:

1/τ = |v| / L
"""

from typing import Any

from thermaflow.physics.phonons.solver.terms.base import Gas, Term

MICROMETRE = 1e4  # Å


class Boundaries(Term):
    name = "boundaries"

    def __init__(self, gas: Gas, plan: Any = None) -> None:
        assert gas.settings.boundary_length is not None
        self.rates = gas.modes.speeds[..., None] / (MICROMETRE * gas.settings.boundary_length)

    @staticmethod
    def applies(gas: Gas) -> bool:
        return gas.settings.boundary_length is not None
