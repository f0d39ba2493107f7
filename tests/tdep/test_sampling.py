from dataclasses import replace

import numpy as np
import pytest
from ase.build import bulk
from tdep.crystals import ALLOY, COPPER, bond_forces, cell_of, displaced, emt, supercell_of

from thermaflow import units
from thermaflow.errors import CalculationError, InputError, UnconvergedError, UnstableError
from thermaflow.physics.phonons.conductivity import SolverSettings
from thermaflow.physics.phonons.harmonic import frequencies
from thermaflow.physics.tdep.loop import sample_force_constants
from thermaflow.physics.tdep.sampling import Sampler
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.physics.tdep.uncertainty import configuration_error
from thermaflow.records import Evaluation

SMALL = {"supercell": (3, 3, 3), "configurations": 6, "error_target": None}
SMALL |= {"expansion": False, "fourth_order": False}  # these engines give forces alone


def mean_potential_energy(temperature, debye_temperature):
    supercell = supercell_of(ALLOY, 3)
    sampler, rng = Sampler(supercell, temperature), np.random.default_rng(0)
    springs = sampler.debye_springs(debye_temperature)
    amplitudes = sampler.amplitudes(springs)
    moves = np.array([sampler.draw(amplitudes, rng)[0].ravel() for _ in range(200)])
    return np.mean(np.sum(moves @ springs * moves, axis=1)) / 2 / units.BOLTZMANN_EV


def test_cold_samples_hold_half_the_debye_zero_point_energy():
    assert mean_potential_energy(1, 300) / 54 == pytest.approx(9 / 16 * 300, rel=0.02)


def test_hot_samples_obey_equipartition():
    assert mean_potential_energy(900, 300) / 53 == pytest.approx(1.5 * 900, rel=0.03)


def test_atoms_never_come_close_however_soft_the_model():
    supercell = supercell_of(COPPER, 4)
    sampler = Sampler(supercell, 3000)
    amplitudes = sampler.amplitudes(sampler.debye_springs(5))
    moves, scale = sampler.draw(amplitudes, np.random.default_rng(0))
    assert scale < 1
    for sign in (1, -1):
        distances = displaced(supercell.cell, sign * moves).get_all_distances(mic=True)
        assert distances[distances > 0].min() > 0.6 * 2.53


def springs(primitive, **options):
    """An engine of springs between the sites of a 3×3×3 supercell."""
    cell = supercell_of(primitive, 3).cell

    def evaluate(cells):
        moves = np.array([atoms.positions for atoms in cells]) - cell.positions @ cell.lattice
        forces = bond_forces(cell, moves, 3.0, **options)
        return [Evaluation(a, 0, f, np.zeros((3, 3))) for a, f in zip(cells, forces, strict=True)]

    return evaluate


def test_the_loop_finds_the_frequencies_of_a_spring_crystal():
    found = sample_force_constants(COPPER, 150, SamplingSettings(**SMALL), springs(COPPER))
    stiffness = 40 / (3.59 / 2**0.5) ** 3
    expected = np.sqrt(np.array([4, 4, 8]) * stiffness / 63.546) * units.SQRT_EIGENVALUE_TO_THZ
    at_x = frequencies(cell_of(COPPER), found.fits[0].constants.pairs, np.array([0, 0.5, 0.5]))
    assert at_x[0] == pytest.approx(expected, rel=1e-5)
    assert found.fits[0].residual < 1e-8
    assert found.errors[0] < 0.005


def test_a_poor_debye_temperature_is_forgotten():
    settings = SamplingSettings(**SMALL | {"configurations": 6})
    sizes = [
        sample_force_constants(COPPER, seed, settings, springs(COPPER))
        .force_sets[0]
        .displacements.std()
        for seed in (100, None, 1500)
    ]
    assert sizes == pytest.approx([sizes[0]] * 3, rel=0.01)


def test_a_crystal_that_only_temperature_holds_up_gets_its_self_consistent_stiffness():
    supercell = supercell_of(COPPER, 3)
    ideal = supercell.cell.positions @ supercell.cell.lattice
    vectors = supercell.separations()
    first, second = np.nonzero(np.isclose(np.linalg.norm(vectors, axis=2), 3.59 / 2**0.5))
    directions = vectors[first, second] / (3.59 / 2**0.5)

    def double_well(cells):
        for atoms in cells:
            moves = atoms.positions - ideal
            s = np.sum((moves[second] - moves[first]) * directions, axis=1)
            forces = np.zeros_like(moves)
            np.add.at(forces, first, (-0.3 * s + s**2 + 20 * s**3)[:, None] * directions)
            yield Evaluation(atoms, 0, forces, np.zeros((3, 3)))

    settings = SamplingSettings(**SMALL | {"configurations": 120, "temperature": 900})
    found = sample_force_constants(COPPER, None, settings, lambda cells: list(double_well(cells)))
    # Six bonds an atom share 3kT/2, so k = −0.3 + 60⟨s²⟩ with ⟨s²⟩ = (26/27) kT/2k.
    stiffness = max(np.roots([1, 0.3, -30 * units.BOLTZMANN_EV * 900 * 26 / 27]))
    on_site = found.fits[0].constants.pairs.blocks.max()
    assert on_site / 4 == pytest.approx(stiffness, rel=0.05)


def test_an_unstable_crystal_is_reported_with_its_mode():
    engine = springs(COPPER, stiffness=lambda length: -2.0)
    with pytest.raises(UnstableError, match=r"THz at q = \("):
        sample_force_constants(COPPER, None, SamplingSettings(**SMALL), engine)


def test_a_crystal_that_cannot_hold_its_atoms_is_not_given_constants():
    engine = springs(COPPER, stiffness=lambda length: 0.01)
    with pytest.raises(UnstableError, match="not a stable solid"):
        sample_force_constants(COPPER, None, SamplingSettings(**SMALL), engine)


def test_configurations_are_added_until_the_target_is_met():
    options = SMALL | {"error_target": 0.9}
    rough = sample_force_constants(COPPER, 320, SamplingSettings(**options), emt)
    options["error_target"] = rough.errors[0] * 0.7
    fine = sample_force_constants(COPPER, 320, SamplingSettings(**options), emt)
    assert fine.errors[0] <= rough.errors[0] * 0.7
    assert fine.evaluated > rough.evaluated
    options |= {"max_configurations": rough.evaluated}
    assert (
        sample_force_constants(COPPER, 320, SamplingSettings(**options), emt).errors[0]
        == rough.errors[0]
    )
    options |= {"error_target": rough.errors[0] / 4}
    with pytest.raises(UnconvergedError, match="max_configurations"):
        sample_force_constants(COPPER, 320, SamplingSettings(**options), emt)


def test_constants_within_noise_of_an_instability_have_an_error_of_all_of_kappa():
    fit = sample_force_constants(COPPER, 320, SamplingSettings(**SMALL), springs(COPPER)).fits[0]
    pairs = replace(fit.constants.pairs, blocks=-fit.constants.pairs.blocks)
    doubtful = replace(fit, replicates=[fit.constants, replace(fit.constants, pairs=pairs)])
    assert configuration_error(doubtful, SolverSettings()).tolist() == [1, 1, 1]


def test_a_replay_with_stored_answers_asks_for_the_same_cells():
    class Suspended(BaseException):
        pass

    answers, engine = {}, springs(COPPER)

    def stored(cells):
        keys = [atoms.positions.tobytes() for atoms in cells]
        if not answers.keys() >= set(keys):
            answers.update(zip(keys, engine(cells), strict=True))
            raise Suspended
        return [answers[key] for key in keys]

    for _ in range(5):
        try:
            found = sample_force_constants(COPPER, 320, SamplingSettings(**SMALL), stored)
        except Suspended:
            found = None
    assert found.evaluated == len(answers) == 8


@pytest.mark.parametrize("fault", [1e3, np.nan])
def test_unphysical_forces_are_replaced_and_too_many_are_an_error(fault):
    engine = springs(COPPER)

    def faulty(every):
        seen = []

        def evaluate(cells):
            found = engine(cells)
            for each in found:
                seen.append(each)
                if len(seen) % every == 0:
                    each.forces[0] = fault
            return found

        return evaluate

    found = sample_force_constants(COPPER, 320, SamplingSettings(**SMALL), faulty(8))
    assert (found.rejected, len(found.force_sets[0].forces)) == (2, 6)
    assert found.fits[0].residual < 1e-6
    with pytest.raises(CalculationError, match="unphysical"):
        sample_force_constants(COPPER, 320, SamplingSettings(**SMALL), faulty(2))


@pytest.mark.parametrize(
    "bad",
    [{"temperature": 0}, {"supercell": (2, 0, 2)}, {"configurations": 1}, {"error_target": 3}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        SamplingSettings(**bad)


def test_a_huge_supercell_is_refused_before_any_force():
    with pytest.raises(InputError, match="limit"):
        sample_force_constants(bulk("Cu"), 300, SamplingSettings(supercell=(99, 99, 99)), None)
