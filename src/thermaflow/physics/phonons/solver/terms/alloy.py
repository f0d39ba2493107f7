"""Scattering by disorder in an alloy's mean crystal.

The masses' part is Tamura's, mode by mode. `physics.alloys.scattering` tabulates what the bonds and
repeated scattering change in it.
"""

from typing import Any

import numpy as np

from thermaflow.physics.phonons.masses import alloy_variances
from thermaflow.physics.phonons.solver.terms.base import Gas, Term
from thermaflow.physics.phonons.solver.terms.isotopes import mass_rates


class MassDisorder(Term):
    name = "mass_disorder"

    def __init__(self, gas: Gas, plan: Any = None) -> None:
        rates = mass_rates(gas, alloy_variances(gas.constants.cell, gas.settings.isotopes))
        if (table := gas.constants.disorder) is not None:
            rates *= _by_mode(gas, table.frequencies, table.kept)
        self.rates = rates[..., None]

    @staticmethod
    def applies(gas: Gas) -> bool:
        return bool(alloy_variances(gas.constants.cell).any())


class BondDisorder(Term):
    name = "bond_disorder"

    def __init__(self, gas: Gas, plan: Any = None) -> None:
        table = gas.constants.disorder
        assert table is not None
        added = _by_mode(gas, table.frequencies, table.added)
        self.rates = (added * gas.modes.frequencies**4)[..., None]

    @staticmethod
    def applies(gas: Gas) -> bool:
        return gas.constants.disorder is not None


class Akhiezer(BondDisorder):
    name = "akhiezer"

    def __init__(self, gas: Gas, plan: Any = None) -> None:
        assert gas.constants.disorder is not None
        rates = np.zeros(gas.spreads.shape)
        rates[:, :3] = gas.constants.disorder.damping(
            gas.modes.frequencies[:, :3], gas.temperatures
        )
        self.rates = gas.modes.shared(rates)


def _by_mode(gas: Gas, frequencies: np.ndarray, rows: np.ndarray) -> np.ndarray:
    bands = enumerate(gas.modes.frequencies.T)
    values = [np.interp(each, frequencies, rows[min(band, 3)]) for band, each in bands]
    return gas.modes.shared(np.transpose(values))
