"""The cohesive energy: the free atoms' energy less the crystal's (Seko et al., Eq. 16)."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from ase import Atoms
from pydantic import Field

from thermaflow.documents import Document, Values, quantity
from thermaflow.engines.base import Engine
from thermaflow.errors import CalculationError
from thermaflow.helptext import with_fields
from thermaflow.material import Material, elemental_references, to_atoms, to_plain
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.relaxation import RelaxedPropertyMaker, relaxed_atoms
from thermaflow.properties.steps import Step

REFERENCES = {
    "raw": "the engine's own isolated atoms",
    "corrected": "corrected: the engine's elemental crystals plus their PBE cohesive energies",
}


class IsolatedAtom(Values):
    element: str
    raw: float = quantity("eV", "The engine's own")
    corrected: float | None = quantity("eV", "The elemental crystal's plus its PBE cohesion")


class IsolatedAtomDocument(Document[IsolatedAtom]):
    """The energy of one free atom."""


@dataclass(kw_only=True)
class IsolatedAtomMaker(PropertyMaker):
    """The energy of one atom in a box; the material is that box."""

    name: str = "isolated atom"
    corrected: bool = False

    kind: ClassVar[str] = "isolated_atom"
    document: ClassVar[type[Document]] = IsolatedAtomDocument
    in_row: ClassVar[bool] = False

    def settings(self) -> dict[str, Any]:
        return {"corrected": self.corrected}  # nothing relaxes, so tolerances play no part

    def compute(self, context: Context) -> Result:
        [element] = context.material.elements
        raw, corrected = context.calculations.atom_energy(to_atoms(context.material.found)), None
        if self.corrected:
            reference = elemental_references().get(element)
            if reference is None:
                raise CalculationError(f"there is no PBE reference for {element}")
            crystal = to_atoms(reference["structure"])
            [found] = context.calculations.evaluate([crystal])
            corrected = found.energy / len(crystal) + reference["cohesive_energy"]
        return Result(IsolatedAtom(element=element, raw=raw, corrected=corrected))


class CohesiveEnergy(Values):
    cohesive_energy: float = quantity("eV/atom", "Positive when bound", "E_coh (eV)")
    cohesive_energy_raw: float = quantity("eV/atom", "With the engine's own free atoms")
    cohesive_energy_reference: str = Field(description="Which atoms were used")


class CohesiveEnergyDocument(Document[CohesiveEnergy]):
    """The free atoms' energy less the crystal's."""


@with_fields()
@dataclass(kw_only=True)
class CohesiveEnergyMaker(RelaxedPropertyMaker):
    """The cohesive energy in eV per atom, positive when bound. Atoms have the crystal's engine."""

    name: str = "cohesive energy"
    # the side of the cube around a free atom, in Å
    box: Annotated[float, Field(ge=5, le=50)] = 10.0
    # "raw" takes the engine's free atoms, and "corrected" its elemental crystals plus PBE's
    # cohesive energies. "auto" corrects an engine that is known to get free atoms wrong
    reference: Literal["auto", "raw", "corrected"] = "auto"

    kind: ClassVar[str] = "cohesive_energy"
    document: ClassVar[type[Document]] = CohesiveEnergyDocument

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"reference": self._reference}

    @property
    def _reference(self) -> str:
        by_default = "raw" if self.engine.knows_free_atoms else "corrected"
        return by_default if self.reference == "auto" else self.reference

    def upstream(self, material: Material) -> dict[str, Step]:
        maker = self._atom_maker(self.engine.for_energies.for_atoms_of(material.elements))
        atoms = {f"{each} atom": Step(maker, _boxed(each, self.box)) for each in material.elements}
        return super().upstream(material) | atoms

    def _atom_maker(self, engine: Engine) -> IsolatedAtomMaker:
        """It has no field, since every one of its settings has to follow from the crystal's."""
        made = self.__dict__.setdefault("_atom_makers", {})
        if (key := engine is self.engine.for_energies or engine.id) not in made:
            corrected = self._reference == "corrected"
            made[key] = IsolatedAtomMaker(engine=engine, corrected=corrected).resolved()
        return made[key]

    def compute(self, context: Context) -> Result:
        crystal = context.inputs["relaxation"]["values"]
        counts = Counter(relaxed_atoms(context).symbols)

        def binding(reference: str) -> float:
            atoms = sum(
                count * context.inputs[f"{element} atom"]["values"][reference]
                for element, count in counts.items()
            )
            return atoms / counts.total() - crystal["energy_per_atom"]

        return Result(
            CohesiveEnergy(
                cohesive_energy=binding(self._reference),
                cohesive_energy_raw=binding("raw"),
                cohesive_energy_reference=REFERENCES[self._reference],
            )
        )


@cache
def _boxed(element: str, box: float) -> Material:
    atom = Atoms(element, scaled_positions=[[0.5] * 3], cell=[box] * 3, pbc=True)
    return Material(element, to_plain(atom))
