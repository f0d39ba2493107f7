"""Force constants from forces that someone else computed."""

from typing import NamedTuple

import numpy as np

from thermaflow.errors import InputError
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.physics.phonons.force_constants import BornCharges, ForceConstants, Tensors
from thermaflow.physics.symmetry import Symmetry
from thermaflow.physics.tdep.cutoffs import (
    DEFAULT_PARAMETERS,
    MAX_PARAMETERS,
    NEIGHBOURS,
    build_model,
    in_words,
    require_neighbours,
)
from thermaflow.physics.tdep.dense import SupercellConstants
from thermaflow.physics.tdep.fit import (
    Fit,
    TooFewConfigurationsError,
    on_one_blas_thread,
    sample_labels,
)
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.supercell import Supercell
from thermaflow.physics.tdep.whole_supercell import WholeSupercell

EQUATIONS_PER_PARAMETER = 2
# Forces that belong to other displacements leave about 1; very anharmonic crystals, 0.6.
MISMATCH_RESIDUAL = 0.85
# If the rotational rules raise the residual by this factor, the crystal was not relaxed.
STRESS_EVIDENCE = 1.01
# Å, root mean square. The third order then makes a percent or two of the forces, which is less
# than a cutoff of pairs leaves out. phono3py displaces by 0.01 or 0.03 Å.
SMALL_DISPLACEMENT = 0.04
# Larger displacements bring the noise of higher orders, and need more equations to average it.
THERMAL_EQUATIONS_PER_PARAMETER = 5


class Fitted(NamedTuple):
    constants: ForceConstants
    fit: Fit | None = None  # None for a fit over the whole supercell
    shortened: float | None = None  # Å, a cutoff of triplets that such a fit had to take


def fit_forces(
    force_set: ForceSet,
    cutoffs: tuple[float, float] | None = None,
    born: BornCharges | None = None,
    symmetry: Symmetry | None = None,
    like_phono3py: bool = False,
    fourth_order: bool | float = False,
) -> Fitted:
    """Fit small displacements over the whole supercell, and thermal ones within cutoffs.

    With `like_phono3py`, the whole supercell is fitted whenever the forces suffice. For
    `fourth_order`, see `build_model`.
    """
    if not (force_set.forces.any() and force_set.moved.any()):
        raise InputError("the forces or the displacements are all zero")
    small = np.sqrt(3 * np.mean(force_set.displacements**2)) < SMALL_DISPLACEMENT
    if fourth_order is not False:
        if small or force_set.is_systematic:
            raise InputError(
                "the fourth order needs thermal displacements of every atom, of at least "
                f"{SMALL_DISPLACEMENT} Å (root mean square)"
            )
        fit = fit_force_set(force_set, cutoffs, born, fourth_order)
        return Fitted(fit.constants, fit)
    whole = WholeSupercell(force_set, symmetry)
    if force_set.is_systematic or (like_phono3py and small):
        return _fit_whole_supercell(whole, cutoffs, born)
    if like_phono3py and cutoffs is None:
        affordable = min(whole.equations / THERMAL_EQUATIONS_PER_PARAMETER, MAX_PARAMETERS)
        if whole.parameters() < affordable:
            return _fit_whole_supercell(whole, None, born)
    fit = fit_force_set(force_set, cutoffs, born)
    if small and cutoffs is None and _cutoffs_do_harm(fit, whole):
        return _fit_whole_supercell(whole, None, born)
    return Fitted(fit.constants, fit)


def _cutoffs_do_harm(fit: Fit, whole: WholeSupercell) -> bool:
    """Whether they leave out more of the forces than the whole third order makes."""
    if len(whole.force_set.supercell.numbers) > 3 * NEIGHBOURS[2]:  # room for the default pairs
        return False
    try:
        harmonic = _misfits(whole.fit({2: None}), whole.force_set)
    except TooFewConfigurationsError:
        return False
    return bool(fit.residual > np.sqrt(np.mean(harmonic**2)))


def _fit_whole_supercell(
    whole: WholeSupercell, cutoffs: tuple[float, float] | None, born: BornCharges | None
) -> Fitted:
    force_set, equations = whole.force_set, whole.equations

    def fit(second: float | None, third: float | None) -> ForceConstants:
        return checked(whole.fit({2: second, 3: third}), force_set).unfolded(born)

    if cutoffs is not None:
        require_neighbours(force_set.cell, cutoffs)
        if whole.parameters(cutoffs[1]) > MAX_PARAMETERS:
            raise InputError(
                f"a cutoff of {cutoffs[1]:g} Å passes the limit of {MAX_PARAMETERS} parameters"
            )
        return Fitted(fit(*cutoffs))
    if whole.parameters() <= min(equations, MAX_PARAMETERS):
        try:
            return Fitted(fit(None, None))
        except TooFewConfigurationsError:  # the count was only an estimate
            if force_set.is_systematic:
                raise
    third = whole.cutoff_within(min(equations / EQUATIONS_PER_PARAMETER, DEFAULT_PARAMETERS[3]))
    return Fitted(fit(None, third), shortened=third)


def fit_pairs(
    force_set: ForceSet, symmetry: Symmetry, cutoff: float | None, born: BornCharges | None
) -> Tensors:
    """The second order alone, over the whole supercell."""
    return checked(WholeSupercell(force_set, symmetry).fit({2: cutoff}), force_set).pairs(born)


def checked(constants: SupercellConstants, force_set: ForceSet) -> SupercellConstants:
    """The constants, if the forces that they were fitted to belong to the displacements."""
    work = np.sum(force_set.displacements * force_set.forces, axis=(1, 2))
    if np.mean(work[force_set.moved.any(axis=1)] < 0) < 0.9:
        raise InputError("the forces do not oppose the displacements; are they in the same order?")
    _require_matching(_misfits(constants, force_set))
    return constants


def _misfits(constants: SupercellConstants, force_set: ForceSet) -> np.ndarray:
    """What the second order leaves of each configuration's forces, over a typical force."""
    misfits = force_set.forces - constants.harmonic_forces(force_set.displacements)
    misfits -= misfits.mean(axis=0)  # the forces on the ideal sites
    return np.sqrt(np.mean(misfits**2, axis=(1, 2)) / np.mean(force_set.forces**2))


def _require_matching(residuals: np.ndarray) -> None:
    if residuals.max() > MISMATCH_RESIDUAL:
        raise InputError(
            f"the forces of configuration {residuals.argmax() + 1} do not match its "
            f"displacements: the fit misses by {residuals.max():.0%} of a typical force"
        )


@on_one_blas_thread
def fit_force_set(
    force_set: ForceSet,
    cutoffs: tuple[float, float] | None = None,
    born: BornCharges | None = None,
    fourth_order: bool | float = False,
) -> Fit:
    """Fit configurations in which every atom is displaced, after checking that they make sense."""
    displacements, forces = force_set.displacements, force_set.forces
    model = build_model(Supercell(force_set.cell, force_set.supercell), cutoffs, born, fourth_order)
    lengths = np.linalg.norm(displacements - displacements.mean(axis=1, keepdims=True), axis=2)
    if lengths.max() > 0.75 * nearest_neighbor_distance(force_set.cell.to_atoms()):
        configuration, atom = np.unravel_index(lengths.argmax(), lengths.shape)
        raise InputError(
            f"atom {atom + 1} of configuration {configuration + 1} is {lengths.max():.2f} Å from "
            "its site; positions must be fractional, in the supercell's order, and of a solid"
        )
    samples = sample_labels(displacements)[-1] + 1
    needed = max(model.samples_needed(EQUATIONS_PER_PARAMETER), 2)
    if samples < needed:
        raise TooFewConfigurationsError(
            f"too few configurations: {samples} independent of {len(forces)}, but the "
            f"{model.parameters} parameters within {in_words(model.cutoffs)} need {needed}; "
            "add some, or use smaller cutoffs"
        )
    fit = model.fit(displacements, forces)
    if (stressed := model.stressed()).parameters > model.parameters:
        freer = stressed.fit(displacements, forces)
        if fit.residual > STRESS_EVIDENCE * freer.residual:
            fit = freer
    _require_matching(fit.residuals)
    return fit
