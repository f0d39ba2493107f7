"""Force constants from forces that someone else computed."""

import numpy as np

from thermaflow.errors import InputError
from thermaflow.physics.phonons.force_constants import BornCharges, Pairs, Triplets
from thermaflow.physics.tdep.cutoffs import build_model, nearest_distance
from thermaflow.physics.tdep.dense import unfold_pairs, unfold_triplets
from thermaflow.physics.tdep.fit import (
    Fit,
    TooFewConfigurationsError,
    on_one_blas_thread,
    sample_labels,
)
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.supercell import Supercell

EQUATIONS_PER_PARAMETER = 2
# Forces that belong to other displacements leave about 1; very anharmonic crystals, 0.6.
MISMATCH_RESIDUAL = 0.85
# If the rotational rules raise the residual by this factor, the crystal was not relaxed.
STRESS_EVIDENCE = 1.01


@on_one_blas_thread
def fit_force_set(
    force_set: ForceSet,
    cutoffs: tuple[float, float] | None = None,
    born: BornCharges | None = None,
) -> Fit:
    """Fit configurations in which every atom is displaced, after checking that they make sense."""
    displacements, forces = force_set.displacements, force_set.forces
    model = build_model(Supercell(force_set.cell, force_set.supercell), cutoffs, born)
    lengths = np.linalg.norm(displacements - displacements.mean(axis=1, keepdims=True), axis=2)
    if lengths.max() > 0.75 * nearest_distance(force_set.cell):
        configuration, atom = np.unravel_index(lengths.argmax(), lengths.shape)
        raise InputError(
            f"atom {atom + 1} of configuration {configuration + 1} is {lengths.max():.2f} Å from "
            "its site; positions must be fractional, in the supercell's order, and of a solid"
        )
    if not forces.any() or lengths.max() < 1e-6:
        raise InputError("the forces or the displacements are all zero")
    samples = sample_labels(displacements)[-1] + 1
    needed = max(model.samples_needed(EQUATIONS_PER_PARAMETER), 2)
    if samples < needed:
        raise TooFewConfigurationsError(
            f"too few configurations: {samples} independent of {len(forces)}, but the "
            f"{model.parameters} parameters within {model.pairs.cutoff:.2f} and "
            f"{model.triplets.cutoff:.2f} Å need {needed}; add some, or use smaller cutoffs"
        )
    fit = model.fit(displacements, forces)
    if (stressed := model.stressed()).parameters > model.parameters:
        freer = stressed.fit(displacements, forces)
        if fit.residual > STRESS_EVIDENCE * freer.residual:
            fit = freer
    if fit.residuals.max() > MISMATCH_RESIDUAL:
        raise InputError(
            f"the forces of configuration {fit.residuals.argmax() + 1} do not match its "
            f"displacements: the fit misses by {fit.residuals.max():.0%} of a typical force"
        )
    return fit


def is_systematic(force_set: ForceSet) -> bool:
    """Whether one or two atoms move at a time, as in phono3py's default displacements."""
    return bool((force_set.displacements.any(axis=2).sum(axis=1) <= 2).all())


def fit_whole_supercell(
    force_set: ForceSet,
    cutoffs: dict[int, float | None],
    born: BornCharges | None = None,
) -> tuple[Pairs, Triplets | None]:
    """Fit as phono3py does, with symfc. `cutoffs` has an entry, in Å or None, for each order."""
    from symfc import Symfc
    from symfc.utils.utils import SymfcAtoms

    work = np.sum(force_set.displacements * force_set.forces, axis=(1, 2))
    if np.mean(work < 0) < 0.9:
        raise InputError("the forces do not oppose the displacements; are they in the same order?")
    supercell, cell = Supercell(force_set.cell, force_set.supercell), force_set.supercell
    solver = Symfc(
        SymfcAtoms(numbers=cell.numbers, scaled_positions=cell.positions, cell=cell.lattice),
        cutoff=cutoffs,  # type: ignore[arg-type]
    )
    solver.displacements, solver.forces = force_set.displacements, force_set.forces
    try:
        solver.run(orders=sorted(cutoffs), is_compact_fc=True)
    except (AssertionError, RuntimeError, ValueError) as error:
        raise TooFewConfigurationsError(
            f"the displacements do not determine the force constants ({error})"
        ) from error
    found, rows = solver.force_constants, np.asarray(solver.p2s_map)
    pairs = unfold_pairs(supercell, found[2], rows, born)
    return pairs, unfold_triplets(supercell, found[3], rows) if 3 in found else None
