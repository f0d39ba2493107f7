"""The cohesive energy: the free atoms' energy less the crystal's (Seko et al., Eq. 16)."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, ClassVar, Literal

from ase import Atoms
from pydantic import Field

from thermaflow.errors import CalculationError
from thermaflow.material import Material, to_atoms, to_plain
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.plan import Step
from thermaflow.properties.relaxation import RelaxedPropertyMaker

REFERENCES = {
    "raw": "the engine's own isolated atoms",
    "corrected": "corrected: the engine's elemental crystals plus their PBE cohesive energies",
}


@dataclass(kw_only=True)
class IsolatedAtomMaker(PropertyMaker):
    """The energy of one atom in a box; the material is that box."""

    name: str = "isolated atom"
    corrected: bool = False

    kind: ClassVar[str] = "isolated_atom"
    units: ClassVar[dict[str, str]] = {"raw": "eV", "corrected": "eV"}
    in_row: ClassVar[bool] = False

    def settings(self) -> dict[str, Any]:
        return {"corrected": self.corrected}  # nothing relaxes, so tolerances play no part

    def compute(self, context: Context) -> Result:
        [element] = context.material.elements
        values = {"raw": context.calculations.atom_energy(to_atoms(context.material.found))}
        if self.corrected:
            reference = _elemental_references().get(element)
            if reference is None:
                raise CalculationError(f"there is no PBE reference for {element}")
            crystal = to_atoms(reference["structure"])
            [found] = context.calculations.evaluate([crystal])
            values["corrected"] = found.energy / len(crystal) + reference["cohesive_energy"]
        return Result({"element": element, **values})


@dataclass(kw_only=True)
class CohesiveEnergyMaker(RelaxedPropertyMaker):
    """Positive when bound. The atoms always come from the crystal's own engine."""

    name: str = "cohesive energy"
    box: Annotated[float, Field(ge=5, le=50)] = 10.0  # Å
    # "auto" corrects the atoms of an engine that is known to get them wrong.
    reference: Literal["auto", "raw", "corrected"] = "auto"

    kind: ClassVar[str] = "cohesive_energy"
    units: ClassVar[dict[str, str]] = {
        "cohesive_energy": "eV/atom",
        "cohesive_energy_raw": "eV/atom",
    }
    columns: ClassVar[dict[str, str]] = {"cohesive_energy": "E_coh (eV)"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reference == "auto":
            self.reference = "raw" if self.engine.knows_free_atoms else "corrected"

    def upstream(self, material: Material) -> dict[str, Step]:
        corrected = self.reference == "corrected"
        engine = self.engine.for_energies.for_atoms_of(material.elements)
        maker = IsolatedAtomMaker(engine=engine, corrected=corrected)
        atoms = {f"{each} atom": Step(maker, _boxed(each, self.box)) for each in material.elements}
        return super().upstream(material) | atoms

    def compute(self, context: Context) -> Result:
        crystal = context.inputs["relaxation"]["values"]
        counts = Counter(crystal["structure"]["species"])

        def binding(reference: str) -> float:
            atoms = sum(
                count * context.inputs[f"{element} atom"]["values"][reference]
                for element, count in counts.items()
            )
            return atoms / counts.total() - crystal["energy_per_atom"]

        return Result(
            {
                "cohesive_energy": binding(self.reference),
                "cohesive_energy_raw": binding("raw"),
                "cohesive_energy_reference": REFERENCES[self.reference],
            }
        )


@cache
def _boxed(element: str, box: float) -> Material:
    atom = Atoms(element, scaled_positions=[[0.5] * 3], cell=[box] * 3, pbc=True)
    return Material(element, to_plain(atom))


@cache
def _elemental_references() -> dict[str, Any]:
    text = files("thermaflow").joinpath("data/elemental_references.json").read_text("utf-8")
    return json.loads(text)["elements"]
