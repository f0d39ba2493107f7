"""What the embedded potential can say of any crystal in a fraction of a second."""

from functools import cache
from typing import NamedTuple, cast

import numpy as np
from ase import Atoms

from thermaflow.engines.potential import PotentialEngine
from thermaflow.learning.elements import element_predictors, elemental_cohesive_energies
from thermaflow.material import to_atoms
from thermaflow.physics.probe.measures import measures
from thermaflow.physics.probe.response import loosely_relaxed, respond
from thermaflow.potentials.graph import Graph
from thermaflow.potentials.network import CompiledNetwork
from thermaflow.structures.library import elemental_crystals

ENGINE = PotentialEngine()  # whatever a campaign's is, since the models know this one's features


class Features(NamedTuple):
    formula: str
    probe: dict[str, float]
    pooled: np.ndarray  # the network's invariants, as a mean over the atoms

    def named(self, projection: np.ndarray) -> dict[str, float]:
        """`projection` is (1 + pooled, components): an offset, and the principal axes."""
        learned = (projection[0] + self.pooled @ projection[1:]).tolist()
        return (
            {f"probe_{name}": value for name, value in self.probe.items()}
            | {f"learned_{number}": value for number, value in enumerate(learned, 1)}
            | element_predictors(self.formula)
        )


def features_of(crystal: Atoms) -> Features:
    """It is relaxed first, at no pressure."""
    rest = loosely_relaxed(crystal, ENGINE.evaluate)
    probe, symbols = measures(respond(rest, ENGINE.evaluate)), rest.atoms.get_chemical_symbols()
    graph = Graph.of(rest.atoms, _network().radii)
    formation = float(np.mean(_network()(graph)[0] - [_elemental_energy(s) for s in symbols]))
    cohesive = float(np.mean([elemental_cohesive_energies()[s] for s in symbols])) - formation
    probe |= {"formation_energy": formation, "cohesive_energy": cohesive}
    formula = rest.atoms.get_chemical_formula(empirical=True)  # S80 would read as a mistyped S8O
    return Features(formula, probe, _network().invariants(graph).mean(0))


def _network() -> CompiledNetwork:
    return cast(CompiledNetwork, ENGINE.potential.network)


@cache
def _elemental_energy(symbol: str) -> float:
    crystal = next(each for each in elemental_crystals() if each.name == symbol)
    return float(_network()(Graph.of(to_atoms(crystal.structure), _network().radii))[0].mean())
