"""Would a D3(BJ) dispersion term give better melting predictions? Needs `pip install dftd3`.

Each shipped crystal is relaxed again with the term added to the default potential, and the
models are validated on both tables, with split seeds that the reported figures do not use.
"""

import dataclasses
import json
from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.units import Bohr, Hartree
from dftd3.interface import DispersionModel, RationalDampingParam

from thermaflow.engines.potential import PotentialEngine
from thermaflow.errors import CalculationError
from thermaflow.learning.dataset import Sample, build_dataset
from thermaflow.learning.models import make_model
from thermaflow.learning.validation import random_splits, validate
from thermaflow.material import Material, to_atoms
from thermaflow.physics.relaxation import Convergence
from thermaflow.properties.base import Context
from thermaflow.properties.bulk_modulus import BulkModulusMaker
from thermaflow.properties.relaxation import RelaxationMaker
from thermaflow.records import Evaluation
from thermaflow.studies.melting import CRYSTALS
from thermaflow.studies.melting.predictor import TARGET, melting_dataset

PBE = RationalDampingParam(method="pbe", atm=False)
# The cutoff of the coordination numbers is sharp, which limits how far forces converge.
CONVERGENCE = Convergence(3e-3, 1e-2, 200)
SOFT = 10.0  # GPa; nearly all solids below it are molecular or layered


@dataclasses.dataclass(frozen=True)
class WithDispersion(PotentialEngine):
    def calculate(self, cells: Sequence[Atoms]) -> list[Evaluation]:
        return [add_dispersion(found) for found in super().calculate(cells)]


def add_dispersion(found: Evaluation) -> Evaluation:
    atoms = found.atoms
    model = DispersionModel(atoms.numbers, atoms.positions / Bohr, atoms.cell[:] / Bohr, atoms.pbc)
    model.set_realspace_cutoff(disp2=32, disp3=1, cn=20, width2=4)  # bohr
    term = model.get_dispersion(PBE, grad=True)
    return Evaluation(
        atoms,
        found.energy + term["energy"] * Hartree,
        found.forces - term["gradient"] * Hartree / Bohr,
        found.stress + term["virial"] * Hartree / atoms.get_volume(),
    )


def recomputed(sample: Sample, structure: dict) -> Sample:
    engine, material = WithDispersion(functional="PBE"), Material(sample.name, structure)
    [plain] = PotentialEngine(functional="PBE").evaluate([to_atoms(structure)])
    values = RelaxationMaker(convergence=CONVERGENCE).compute(Context(material, {}, engine, None))
    relaxed = Context(material, {"relaxation": {"values": values.values}}, engine, None)
    found = values.values | BulkModulusMaker(convergence=CONVERGENCE).compute(relaxed).values
    gain = plain.energy / len(plain.atoms) - found["energy_per_atom"]
    found["cohesive_energy"] = sample.values["cohesive_energy"] + gain
    return dataclasses.replace(sample, values=found)


def main() -> None:
    crystals = json.loads(CRYSTALS.read_text("utf-8"))["crystals"]
    tables: dict[str, list[Sample]] = {"none": [], "D3(BJ)": []}
    for sample, crystal in zip(melting_dataset("full").samples, crystals, strict=True):
        try:
            tables["D3(BJ)"].append(recomputed(sample, crystal["structure"]))
            tables["none"].append(sample)
        except CalculationError as error:
            print(f"{sample.name} is left out of both: {error}")
    ratios = [
        new.values["volume_per_atom"] / old.values["volume_per_atom"]
        for old, new in zip(*tables.values(), strict=True)
        if old.values["bulk_modulus"] < SOFT
    ]
    print(f"The term changes {len(ratios)} soft solids' volumes by {np.median(ratios) - 1:.0%}.")
    print("| Dispersion | OLS | GPR | Best |\n|---|---|---|---|")
    for name, samples in tables.items():
        errors = []
        for model, predictors in (("ols", "full"), ("gpr", "full"), ("best", "melting")):
            data = build_dataset(samples, TARGET, [predictors])
            splits = random_splits(len(samples), first_seed=100)
            errors.append(validate(make_model(model), data.X, data.y, splits).test_rmse)
        print(f"| {name} | " + " | ".join(f"{error:.0f} K" for error in errors) + " |")


if __name__ == "__main__":
    main()
