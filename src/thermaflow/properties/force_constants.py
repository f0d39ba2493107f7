"""Temperature-dependent force constants (TDEP): the costly half of a conductivity."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
from ase import Atoms

from thermaflow.documents import Document, Values, quantity
from thermaflow.errors import InputError
from thermaflow.helptext import with_fields
from thermaflow.material import Material
from thermaflow.physics.cell import as_cell
from thermaflow.physics.elasticity import Moduli, debye_temperature, elastic_tensor
from thermaflow.physics.phonons.conductivity import require_few_atoms
from thermaflow.physics.phonons.force_constants import BornCharges
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.properties.alloys import Cells
from thermaflow.properties.base import Context, Result
from thermaflow.properties.relaxation import RelaxedPropertyMaker, relaxed_atoms
from thermaflow.properties.steps import Step
from thermaflow.properties.stored_constants import pack
from thermaflow.properties.virtual_crystal import averaged_constants
from thermaflow.settings import check_keys, coerced

# A number, a diagonal or a matrix, in the axes of the relaxed primitive cell.
Tensor = float | tuple[float, float, float] | list[tuple[float, float, float]]
DEBYE_STRAIN = 0.01
DFT_MAX_CONFIGURATIONS = 120  # by default; a potential may use many more
_SAMPLING_SETTINGS = [each.name for each in dataclasses.fields(SamplingSettings)]


@dataclass(frozen=True)
class GivenCharges:
    """Born charges that the user supplies."""

    dielectric: Tensor
    charges: dict[str, Tensor] | list[Tensor]  # by element, or by atom of the relaxed cell

    def of(self, atoms: Atoms) -> BornCharges:
        listed = self.charges
        if isinstance(listed, dict):
            listed = [listed[symbol] for symbol in atoms.symbols if symbol in listed]
        if len(listed) != len(atoms):
            raise InputError(f"born_charges must cover the atoms {' '.join(atoms.symbols)}")
        charges = np.array([_matrix(each) for each in listed])
        symmetric = Symmetry.of(as_cell(atoms)).average_on_atoms(charges)
        if np.abs(symmetric - charges).max() > 0.05:
            raise InputError(
                "born_charges lack the crystal's symmetry; give them in the axes and the order "
                "of the relaxed structure"
            )
        return BornCharges(symmetric, _matrix(self.dielectric))


def charges_for(material: Material, given: Mapping[str, GivenCharges]) -> GivenCharges | None:
    """By its name or formula."""
    if not given:
        return None
    return given.get(material.name) or given.get(material.composition_fields()["formula"])


def _matrix(tensor: Tensor) -> np.ndarray:
    array = np.array(tensor, dtype=float)
    return array if array.ndim == 2 else array * np.eye(3)


class ForceConstantsFit(Values):
    sampling_temperature: float | None = quantity("K", "0 at rest; null if each has its own")
    supercell_atoms: int
    configurations: int
    cutoffs: list[float] = quantity("Å", "Of each order, as far as the supercell reaches")
    fit_residual: float = quantity("1", "The forces' share that the constants leave out")
    softness: float = quantity("1", "Large where a mode is nearly unstable")
    error_target_met: bool
    polar: bool


class ForceConstantsDocument(Document[ForceConstantsFit]):
    """Its `arrays` hold the constants and the forces, as `stored_constants` reads them."""


@with_fields()
@dataclass(kw_only=True)
class ForceConstantsMaker(RelaxedPropertyMaker):
    """Constants up to the fourth order, fitted to the forces on thermal configurations."""

    name: str = "force constants"
    # settings of `thermaflow.physics.tdep.settings.SamplingSettings`
    sampling: dict[str, Any] = field(default_factory=dict)
    polar: bool = True  # use Born charges, if they are given or the engine has them
    # `dielectric` relative to the vacuum's, and `charges` in units of e
    born_charges: GivenCharges | None = None
    # For an alloy that has none of its own: its parents', by their formulas.
    parent_charges: dict[str, GivenCharges] = field(default_factory=dict)

    kind: ClassVar[str] = "force_constants"
    document: ClassVar[type[Document]] = ForceConstantsDocument
    revision: ClassVar[int] = 4
    in_row: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_keys(self.sampling, _SAMPLING_SETTINGS, "sampling setting")

    def settings(self) -> dict[str, Any]:
        settings = super().settings() | {"sampling": dataclasses.asdict(self.sampling_settings())}
        del settings["parent_charges"]  # they are in the parents' keys
        return settings

    def alloy_upstream(self, material: Material) -> dict[str, Step]:
        steps = Cells.of(material, self).parent_steps(self, optional=True)
        for name, (_, parent, _) in steps.items() if self.parent_charges else ():
            given = charges_for(parent, self.parent_charges)
            own = dataclasses.replace(self, born_charges=given, parent_charges={})
            steps[name] = Step(own, parent, optional=True)
        return self.alloy_lattice(material) | steps

    def compute_alloy(self, context: Context) -> Result:
        return averaged_constants(context)

    def sampling_settings(self) -> SamplingSettings:
        is_dft = self.engine is not None and self.engine.fidelity == "dft"
        limit = {"max_configurations": DFT_MAX_CONFIGURATIONS} if is_dft else {}
        sampling = coerced(SamplingSettings, limit | self.sampling, "sampling")
        # Temperatures that change no force must not change the key.
        return dataclasses.replace(sampling, temperatures=tuple(sampling.sampled_temperatures()))

    def compute(self, context: Context) -> Result:
        from thermaflow.physics.tdep.loop import sample_force_constants, supercell_for

        atoms, sampling = relaxed_atoms(context), self.sampling_settings()
        require_few_atoms(len(atoms))
        calculations, born = context.calculations, None
        if self.polar:
            given = self.born_charges
            born = given.of(atoms) if given else calculations.born_charges(atoms)
        seed = None if sampling.self_consistent else self._debye_temperature(context, atoms)
        on_units = calculations.pinned_to(atoms).evaluate
        if sampling.self_consistent and self.engine.fidelity == "dft":  # as the lattice expands
            sites = supercell_for(as_cell(atoms), sampling)
            calculations = calculations.for_supercell(sites.displaced(np.zeros(3)))
        with context.resumable(calculations) as evaluate:
            sampled = sample_force_constants(atoms, seed, sampling, evaluate, born, on_units)
        fit, forces = sampled.fits[0], sampled.force_sets
        only = forces[0].temperature if len(forces) == 1 else None
        values = ForceConstantsFit(
            sampling_temperature=0 if sampling.displacement else only,
            supercell_atoms=len(forces[0].supercell.numbers),
            configurations=sum(len(each.forces) for each in forces),
            cutoffs=list(fit.cutoffs),
            fit_residual=fit.residual,
            softness=sampled.softness,
            error_target_met=max(sampled.errors) <= (sampling.error_target or np.inf),
            polar=born is not None,
        )
        matrix = forces[0].supercell.lattice @ np.linalg.inv(forces[0].cell.lattice)
        details = {
            "states": [sampled.state(each) for each in sampling.temperatures],
            "sampled_temperatures": sampled.crystal.temperatures,
            "is_stable_at_rest": sampled.is_stable_at_rest,
            "highest_frequency": sampled.highest_frequency,
            "seed_debye_temperature": seed,
            "supercell_matrix": np.rint(matrix),
            "parameters": fit.parameters,
            "configurations_evaluated": sampled.evaluated,
            "configurations_rejected": sampled.rejected,
        }
        return Result(values, details, pack(sampled.crystal, forces))

    def _debye_temperature(self, context: Context, atoms: Atoms) -> float | None:
        """From the Voigt moduli. A crystal that only temperature holds up may have none."""
        calculations = context.calculations.pinned_to(atoms)
        relax = partial(calculations.relax, freedom="ions", convergence=self.convergence)
        tensor = elastic_tensor(atoms, DEBYE_STRAIN, relax)
        if np.linalg.eigvalsh(tensor)[0] <= 0:
            return None
        return debye_temperature(atoms, Moduli.voigt(tensor))
