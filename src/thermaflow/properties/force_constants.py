"""Temperature-dependent force constants (TDEP): the costly half of a conductivity."""

import base64
import dataclasses
import io
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
from ase import Atoms

from thermaflow.documents import Document, Values, quantity
from thermaflow.errors import InputError
from thermaflow.formats.force_folders import Loaded
from thermaflow.physics.cell import as_cell
from thermaflow.physics.elasticity import Moduli, debye_temperature, elastic_tensor
from thermaflow.physics.phonons.conductivity import require_few_atoms
from thermaflow.physics.phonons.force_constants import BornCharges, Cell, ForceConstants, Tensors
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.properties.base import Context, Result
from thermaflow.properties.relaxation import RelaxedPropertyMaker, relaxed_atoms
from thermaflow.settings import check_keys, coerced
from thermaflow.storage.results import ResultStore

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


def _matrix(tensor: Tensor) -> np.ndarray:
    array = np.array(tensor, dtype=float)
    return array if array.ndim == 2 else array * np.eye(3)


class ForceConstantsFit(Values):
    sampling_temperature: float = quantity("K", "0 for the lattice at rest")
    supercell_atoms: int
    configurations: int
    cutoffs: list[float] = quantity("Å", "Of each order, as far as the supercell reaches")
    fit_residual: float = quantity("1", "The forces' share that the constants leave out")
    softness: float = quantity("1", "Large where a mode is nearly unstable")
    error_target_met: bool
    polar: bool


class ForceConstantsDocument(Document[ForceConstantsFit]):
    """Its `arrays` hold the constants and the forces, as `unpack` reads them."""


@dataclass(kw_only=True)
class ForceConstantsMaker(RelaxedPropertyMaker):
    """Second- and third-order constants fitted to the forces on thermal configurations."""

    name: str = "force constants"
    sampling: dict[str, Any] = field(default_factory=dict)  # SamplingSettings
    polar: bool = True  # use Born charges, if they are given or the engine has them
    born_charges: GivenCharges | None = None

    kind: ClassVar[str] = "force_constants"
    document: ClassVar[type[Document]] = ForceConstantsDocument
    revision: ClassVar[int] = 2
    in_row: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_keys(self.sampling, _SAMPLING_SETTINGS, "sampling setting")

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"sampling": dataclasses.asdict(self.sampling_settings())}

    def sampling_settings(self) -> SamplingSettings:
        is_dft = self.engine is not None and self.engine.fidelity == "dft"
        limit = {"max_configurations": DFT_MAX_CONFIGURATIONS} if is_dft else {}
        return coerced(SamplingSettings, limit | self.sampling, "sampling")

    def compute(self, context: Context) -> Result:
        from thermaflow.physics.tdep.loop import sample_force_constants

        atoms, sampling = relaxed_atoms(context), self.sampling_settings()
        require_few_atoms(len(atoms))
        born = None
        if self.polar:
            given = self.born_charges
            born = given.of(atoms) if given else context.calculations.born_charges(atoms)
        seed = self._debye_temperature(context, atoms)
        found = sample_force_constants(atoms, seed, sampling, context.calculations.evaluate, born)
        fit, supercell = found.fit, found.force_set.supercell
        return Result(
            {
                "sampling_temperature": 0.0 if sampling.displacement else sampling.temperature,
                "supercell_atoms": len(supercell.numbers),
                "configurations": len(found.force_set.forces),
                "cutoffs": fit.cutoffs,
                "fit_residual": fit.residual,
                "softness": found.softness,
                "error_target_met": found.error <= (sampling.error_target or np.inf),
                "polar": born is not None,
            },
            {
                "configuration_error": found.error,
                "seed_debye_temperature": seed,
                "supercell_matrix": np.rint(supercell.lattice @ np.linalg.inv(atoms.cell.array)),
                "parameters": fit.parameters,
                "configurations_evaluated": found.evaluated,
                "configurations_rejected": found.rejected,
            },
            pack(fit.constants, found.force_set),
        )

    def _debye_temperature(self, context: Context, atoms: Atoms) -> float | None:
        """From the Voigt moduli. A crystal that only temperature holds up may have none."""
        calculations = context.calculations.pinned_to(atoms)
        relax = partial(calculations.relax, freedom="ions", convergence=self.convergence)
        tensor = elastic_tensor(atoms, DEBYE_STRAIN, relax)
        if np.linalg.eigvalsh(tensor)[0] <= 0:
            return None
        return debye_temperature(atoms, Moduli.voigt(tensor))


def pack(constants: ForceConstants, force_set: ForceSet) -> dict[str, Any]:
    """A blob that is a small fraction of the size of nested lists: an .npz file in base64."""
    parts: dict[str, Any] = {
        "cell": constants.cell,
        **constants.orders,
        "born": constants.born,
        "supercell": force_set.supercell,
    }
    arrays: dict[str, Any] = {
        f"{name}.{key}": value
        for name, part in parts.items()
        if part is not None
        for key, value in dataclasses.asdict(part).items()
        if value is not None
    }
    file = io.BytesIO()
    np.savez_compressed(
        file, displacements=force_set.displacements, forces=force_set.forces, **arrays
    )
    return {"npz": base64.b64encode(file.getvalue()).decode(), "temperature": force_set.temperature}


def unpack(blob: dict[str, Any]) -> Loaded:
    arrays = np.load(io.BytesIO(base64.b64decode(blob["npz"])))

    def part(name: str) -> dict[str, Any]:
        return {k.split(".")[1]: arrays[k][()] for k in arrays.files if k.startswith(f"{name}.")}

    cell, supercell, born = Cell(**part("cell")), Cell(**part("supercell")), part("born")
    constants = ForceConstants(
        cell,
        Tensors(**part("pairs")),
        Tensors(**part("triplets")),
        BornCharges(**born) if born else None,
        Tensors(**quartets) if (quartets := part("quartets")) else None,
    )
    forces = ForceSet(
        cell, supercell, arrays["displacements"], arrays["forces"], blob["temperature"]
    )
    return Loaded(constants, supercell, forces)


def stored_force_constants(store: ResultStore, row: dict[str, Any]) -> Loaded:
    """The constants and the forces behind a row's conductivity."""
    entry = row["properties"]["conductivity"]
    record = store.get("records", entry["key"]) if entry["key"] else None
    blob = record and store.get_blob(record["inputs"]["force_constants"])
    if blob is None:
        raise InputError(f"{row['name']} has no force constants: {entry['reason']}")
    return unpack(blob)
