"""Converged GPAW values to score against: PBEsol volumes and PBE cohesive energies.

The volumes are of cubic compounds that neither the model nor its correction was trained on. Each
is one pressure near Nequix's volume, carried to zero with Nequix's bulk modulus.
"""

import numpy as np
import pandas as pd
from ase.data import chemical_symbols
from sources import HERE, WORK, composition, crystals, held_out

from thermaflow import api
from thermaflow.engines.gpaw import GpawEngine
from thermaflow.engines.potential import NequixEngine
from thermaflow.physics.elasticity import strained
from thermaflow.physics.relaxation import Convergence
from thermaflow.physics.symmetry import find_symmetry, standard_primitive

VOLUMES = 16
DFT = GpawEngine(
    functional="PBEsol",
    cutoff=800,
    kpoint_density=1200,
    smearing=0.1,
    parameters={"convergence": {"density": 1e-4}},
)
# Not magnetic, and with the same valence electrons in GPAW as in the potentials' data.
ELEMENTS = set(DFT.supported_elements()) - {*chemical_symbols[23:29], *chemical_symbols[58:71]}
COMPOUNDS = [
    *("zincblende:SiC", "rocksalt:MgO", "rocksalt:MgS"),
    *("antifluorite:Mg2Si", "antifluorite:Li2O", "rocksalt:LiCl"),
]


def pressure(engine, cell) -> float:
    return -np.trace(engine.evaluate([cell])[0].stress) / 3


def volume(crystal) -> float:
    guide = NequixEngine()
    near = guide.relax([crystal], "cell", Convergence())[0].atoms
    squeezed, stretched = (pressure(guide, strained(near, s * np.eye(3))) for s in (-0.01, 0.01))
    modulus = (squeezed - stretched) / 0.06
    return near.get_volume() / len(near) * np.exp(pressure(DFT, near) / modulus)


def main() -> None:
    unseen = {
        name: standard_primitive(each, 0.01)
        for name, each in sorted(crystals().items())
        if len(each) <= 4 and composition(each) in held_out() and ELEMENTS.issuperset(each.symbols)
    }
    cubic = [name for name, each in unseen.items() if find_symmetry(each).number >= 195]
    rows = []
    for name in np.random.default_rng(0).permutation(cubic)[:VOLUMES]:
        formula = unseen[name].get_chemical_formula()
        rows.append({"name": name, "formula": formula, "volume": volume(unseen[name])})
        print(rows[-1], flush=True)
    campaign = {"materials": COMPOUNDS, "properties": "cohesive_energy", "engine": "gpaw"}
    for name, row in zip(COMPOUNDS, api.run(campaign, WORK / "gpaw", workers=1).rows, strict=True):
        rows.append({"name": name, "formula": row["formula"]})
        rows[-1]["cohesive_energy"] = row["cohesive_energy"]
    table = pd.DataFrame(rows).assign(engine="GPAW")
    table.to_csv(HERE / "gpaw_references.csv", index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
