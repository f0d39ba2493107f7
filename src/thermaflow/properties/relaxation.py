"""The relaxed crystal, which every other property starts from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from ase import Atoms

from thermaflow.errors import CalculationError
from thermaflow.formats.structure_checks import SHORTEST_DISTANCE
from thermaflow.material import Material, to_atoms, to_plain
from thermaflow.physics.elasticity import density
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.physics.symmetry import find_symmetry, standard_primitive
from thermaflow.physics.vacuum import require_bulk
from thermaflow.properties.anchoring import anchoring_fields, anchoring_steps
from thermaflow.properties.base import Context, PropertyMaker, Result
from thermaflow.properties.plan import Step

# Relaxation can end in a higher symmetry than it began with. This close, the crystal has it.
GAINED_SYMMETRY_TOLERANCE = 1e-3  # Å


@dataclass(kw_only=True)
class RelaxationMaker(PropertyMaker):
    """Symmetrise, reduce to the primitive cell, and relax until forces and stress are small."""

    name: str = "relaxation"

    kind: ClassVar[str] = "relaxation"
    revision: ClassVar[int] = 2
    units: ClassVar[dict[str, str]] = {
        "volume_per_atom": "Å³",
        "nearest_neighbor_distance": "Å",
        "energy_per_atom": "eV",
        "density": "g/cm³",
    }
    columns: ClassVar[dict[str, str]] = {
        "space_group": "group",
        "volume_per_atom": "V (Å³)",
        "nearest_neighbor_distance": "r_NN (Å)",
    }

    def upstream(self, material: Material) -> dict[str, Step]:
        return anchoring_steps(self.engine, material)

    def key(self, material: Material, upstream_keys: Iterable[str]) -> str:
        # A family shares one anchoring step, so that step's key does not tell its crystals apart.
        return super().key(material, ())

    def compute(self, context: Context) -> Result:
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
        tidy = standard_primitive(found.atoms, min(tolerance, GAINED_SYMMETRY_TOLERANCE))
        symmetry = find_symmetry(tidy)
        if (symmetry.number, len(tidy)) != (find_symmetry(start).number, len(start)):
            [found] = context.calculations.relax([tidy], "cell", self.convergence)
            tidy = found.atoms
        return Result(
            {
                "volume_per_atom": tidy.get_volume() / len(tidy),
                "nearest_neighbor_distance": nearest_neighbor_distance(tidy),
                "energy_per_atom": found.energy / len(found.atoms),
                "density": density(tidy) / 1000,
                "space_group": symmetry.symbol,
                "space_group_number": symmetry.number,
                "primitive_atoms": len(tidy),
                "structure": to_plain(tidy),
                **anchoring_fields(context),
            },
            details={"stress": found.stress, "largest_force": abs(found.forces).max()},
        )


@dataclass(kw_only=True)
class RelaxedPropertyMaker(PropertyMaker):
    """A property of the relaxed crystal. All of them share one relaxation."""

    def upstream(self, material: Material) -> dict[str, Step]:
        relaxation = RelaxationMaker(engine=self.engine, convergence=self.convergence)
        return {"relaxation": Step(relaxation, material)}


def relaxed_atoms(context: Context) -> Atoms:
    """The relaxed primitive cell."""
    return to_atoms(context.inputs["relaxation"]["values"]["structure"])
