"""The phonons at each temperature, and the thermodynamics that follows from them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from thermaflow.documents import Document, quantity
from thermaflow.helptext import with_fields
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.solver.spectra import CURVE_POINTS, dispersion
from thermaflow.properties.base import Context, Result
from thermaflow.properties.thermal import (
    AtTemperatures,
    Heated,
    Reasons,
    Series,
    ThermalPropertyMaker,
    Warnings,
)
from thermaflow.units import EV_TO_J_PER_MOL

MOLAR = "J/(K mol)"


class Phonons(AtTemperatures):
    highest_frequency: float = quantity("THz", "Of the lattice at rest", "ν_max (THz)")
    heat_capacity: Series = quantity(MOLAR, "C_V per mole of atoms", "C_V (J/(K mol))", series=True)
    entropy: Series = quantity(MOLAR, "Per mole of atoms", series=True)
    free_energy: Series = quantity("eV/atom", "Gibbs's, above the lattice at rest", series=True)
    gruneisen: Series = quantity(
        "1", "The modes' mean, weighted by heat capacity", "γ", series=True
    )
    phonons_reasons: Reasons
    phonons_warnings: Warnings


class PhononsDocument(Document[Phonons]):
    """The dispersion and density of states at its first temperature are in the blob store."""


@with_fields()
@dataclass(kw_only=True)
class PhononsMaker(ThermalPropertyMaker):
    """Heat capacity, entropy, free energy and Grüneisen parameter at each temperature.

    They are sums over that temperature's self-consistent phonons, on its own lattice.
    """

    name: str = "phonons"

    kind: ClassVar[str] = "phonons"
    document: ClassVar[type[Document]] = PhononsDocument

    def compute(self, context: Context) -> Result:
        heated = Heated(context, self.temperatures)
        crystal, usable = heated.crystal, heated.usable
        constants, gas = crystal.constants(usable[0]), crystal.gas(usable[0])
        sums = [crystal.thermodynamics(usable[0], gas), *map(crystal.thermodynamics, usable[1:])]
        frequencies = gas.frequencies
        states, edges = np.histogram(frequencies, CURVE_POINTS // 2, (0, 1.02 * frequencies.max()))
        values = Phonons(
            temperatures=heated.temperatures,
            highest_frequency=heated.details["highest_frequency"],
            heat_capacity=heated.spread([each.heat_capacity * EV_TO_J_PER_MOL for each in sums]),
            entropy=heated.spread([each.entropy * EV_TO_J_PER_MOL for each in sums]),
            free_energy=heated.spread([each.free_energy for each in sums]),
            gruneisen=heated.spread([crystal.gruneisen(each) for each in usable]),
            phonons_reasons=heated.reasons,
            phonons_warnings=heated.warnings(),
        )
        curves = {
            "temperature": usable[0],
            "dispersion": dispersion(
                DynamicalMatrix(constants.cell, constants.pairs, constants.born)
            ),
            "density_of_states": {
                "frequencies": edges[:-1] + edges[1] / 2,
                "states": states / len(frequencies) / edges[1],
            },
        }
        return Result(values, arrays=curves)

    def compute_alloy(self, context: Context) -> Result:
        """The curves are the virtual crystal's. Its mean masses would understate the entropy."""
        return Result(self.parents_mean(context), arrays=self.compute(context).arrays)
