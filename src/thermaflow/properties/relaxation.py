"""The relaxed crystal, which every other property starts from."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from ase import Atoms
from pydantic import Field

from thermaflow.documents import Crystal, Document, Quantity, Values, plain_of, quantity
from thermaflow.engines.anchored import AnchoredEngine
from thermaflow.errors import CalculationError
from thermaflow.formats.structure_checks import SHORTEST_DISTANCE
from thermaflow.helptext import with_fields
from thermaflow.material import Material, to_atoms, to_plain
from thermaflow.physics.alloys.frames import Alignment
from thermaflow.physics.alloys.quasirandom import quasirandom
from thermaflow.physics.elasticity import density
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.physics.vacuum import is_bulk, require_bulk
from thermaflow.properties.alloy_lattice import (
    alloy_values,
    dopant_parents,
    mean_cells,
    mean_geometry,
)
from thermaflow.properties.alloys import Cells
from thermaflow.properties.anchoring import Anchoring, anchoring_fields, anchoring_steps
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.steps import Step
from thermaflow.records import Evaluation

# Relaxation can end in a higher symmetry than it began with. This close, the crystal has it.
GAINED_SYMMETRY_TOLERANCE = 1e-3  # Å


class Relaxation(Values):
    space_group: str = Field(json_schema_extra={"heading": "group"})
    space_group_number: int
    primitive_atoms: int
    volume_per_atom: float = quantity("Å³", "Of the relaxed cell", "V (Å³)")
    nearest_neighbor_distance: float = quantity("Å", "Periodic images included", "r_NN (Å)")
    energy_per_atom: float = quantity("eV", "From the engine's own zero")
    density: float = quantity("g/cm³", "Of the relaxed cell")
    pressure: float = quantity("GPa", "Under which it was relaxed")
    enthalpy_per_atom: float = quantity("eV", "The energy plus PV")
    mixing_energy: float | None = quantity(
        "eV/atom", "Of an alloy, above its parents", "E_mix (eV)", default=None
    )
    separation_temperature: float | None = quantity(
        "K", "Below it an alloy is likely to separate", "T_sep (K)", default=None
    )
    alloy_warnings: list[str] = Field([], description="When the random alloy is a poor model")
    structure: Crystal | None = Field(None, exclude=True, description="The document's own")


class RelaxationDocument(Document[Relaxation]):
    """The relaxed primitive cell."""

    def model_post_init(self, _: Any) -> None:
        if isinstance(self.values, Relaxation):
            self.values.structure = self.structure


@with_fields()
@dataclass(kw_only=True)
class RelaxationMaker(PropertyMaker):
    """Symmetrise, reduce to the primitive cell, and relax until forces and stress are small."""

    name: str = "relaxation"

    kind: ClassVar[str] = "relaxation"
    revision: ClassVar[int] = 3
    document: ClassVar[type[Document]] = RelaxationDocument
    takes_prev_dir: ClassVar[bool] = True

    def quantities(self) -> dict[str, Quantity]:
        anchored = isinstance(self.engine, AnchoredEngine)
        return super().quantities() | (Anchoring.quantities() if anchored else {})

    def upstream(self, material: Material) -> dict[str, Step]:
        steps = anchoring_steps(self.engine, material)
        if material.found.get("quasirandom"):  # which starts from its parents' mean
            steps |= Cells.of(material, self).parent_steps(self)
        return steps

    def alloy_upstream(self, material: Material) -> dict[str, Step]:
        cells = Cells.of(material, self)
        ends = {cells.name(each): Step(self, cells.parent(each)) for each in dopant_parents(cells)}
        return anchoring_steps(self.engine, material) | cells.steps(self) | ends

    def compute_alloy(self, context: Context) -> Result:
        cells, structures = context.cells, mean_cells(context.cells, context.inputs)
        mean = mean_geometry(cells, cells.weights, structures)
        structure = cells.alloy.mean_structure(mean.lattice, mean.positions)
        values = alloy_values(cells, context.inputs, structure) | anchoring_fields(context)
        return Result(values, {"cells": structures, "weights": cells.weights}, structure=structure)

    def compute(self, context: Context) -> Result:
        if context.material.found.get("quasirandom"):
            return self._supercell(context)
        tolerance = self.convergence.symmetry_tolerance
        start = standard_primitive(to_atoms(context.material.found), tolerance)
        require_bulk(start)
        [found] = context.calculations.relax([start], "cell", self.convergence)
        if (shortest := nearest_neighbor_distance(found.atoms)) < SHORTEST_DISTANCE:
            raise CalculationError(f"the atoms collapsed to {shortest:.2f} Å apart on relaxation")
        if shortest > (reach := self.engine.reach(found.atoms)):
            raise CalculationError(
                f"its atoms are {shortest:.2f} Å apart, and {self.engine.label} describes bonds "
                f"only up to {reach:.3g} Å. Use a DFT engine"
            )
        if not is_bulk(found.atoms):
            raise CalculationError(
                "its layers, chains or molecules drifted apart on relaxation. They need dispersion "
                f"forces, which {self.engine.label} lacks"
            )
        tidy = standard_primitive(found.atoms, min(tolerance, GAINED_SYMMETRY_TOLERANCE))
        if (find_symmetry(tidy).number, len(tidy)) != (find_symmetry(start).number, len(start)):
            [found] = context.calculations.relax([tidy], "cell", self.convergence)
            tidy = found.atoms
        return self._result(context, tidy, found)

    def _supercell(self, context: Context) -> Result:
        cells, weights = context.cells, context.cells.parent_weights
        structures = {name: plain_of(context.inputs[name].structure) for name in weights}
        start = quasirandom(cells.alloy, mean_geometry(cells, weights, structures))
        [found] = context.calculations.relax([start.atoms], "cell", self.convergence)
        result = self._result(context, found.atoms, found)
        result.details["mean_cell"] = to_plain(start.mean_cell(found.atoms))
        return result

    def _result(self, context: Context, tidy: Atoms, found: Evaluation) -> Result:
        symmetry = find_symmetry(tidy)
        values = Relaxation(
            space_group=symmetry.symbol,
            space_group_number=symmetry.number,
            primitive_atoms=len(tidy),
            volume_per_atom=tidy.get_volume() / len(tidy),
            nearest_neighbor_distance=nearest_neighbor_distance(tidy),
            energy_per_atom=found.energy / len(found.atoms),
            density=density(tidy) / 1000,
            pressure=self.convergence.pressure,
            enthalpy_per_atom=self.convergence.loaded(found).energy / len(found.atoms),
            **anchoring_fields(context),
        )
        details = {"stress": found.stress, "largest_force": abs(found.forces).max()}
        return Result(values, details, structure=tidy)


@dataclass(kw_only=True)
class RelaxedPropertyMaker(PropertyMaker):
    """A property of the relaxed crystal. All of them share one relaxation."""

    # makes the relaxed crystal
    relaxation_maker: RelaxationMaker = field(default_factory=RelaxationMaker)

    def upstream(self, material: Material) -> dict[str, Step]:
        relaxation = Step(self.relaxation_maker, material)
        return {"relaxation": relaxation} | anchoring_steps(self.engine, material)

    def alloy_lattice(self, material: Material) -> dict[str, Step]:
        return {"relaxation": Step(self.relaxation_maker, material)}


def aligned(context: Context, name: str) -> Alignment:
    """Of one of an alloy's parents or supercells."""
    return context.cells.alignment(name, context.inputs["relaxation"].details["cells"][name])


def relaxed_atoms(context: Context) -> Atoms:
    """The relaxed primitive cell."""
    return to_atoms(plain_of(context.inputs["relaxation"].structure))
