import json
from dataclasses import replace

import numba
import numpy as np
import pytest
from ase.build import bulk, make_supercell
from hypothesis import given, settings
from hypothesis import strategies as st
from solver import model_crystals

from thermaflow.errors import InputError, UnconvergedError, UnstableError
from thermaflow.physics.phonons import conductivity
from thermaflow.physics.phonons.conductivity import SolverSettings, default_mesh, solve_conductivity
from thermaflow.physics.phonons.harmonic import DynamicalMatrix
from thermaflow.physics.phonons.solver import crystal
from thermaflow.physics.phonons.solver.coherent import coherent_conductivity, coherent_slopes

SALT = model_crystals.rock_salt()
DIAMOND = model_crystals.diamond()


def solve(constants, mesh, like=None, **options):
    chosen = SolverSettings(mesh, **{"temperatures": [300], "tolerance": 0, **options})
    return solve_conductivity(constants, chosen, estimate_mesh_error=False, like=like)


@settings(max_examples=8)
@given(
    st.floats(0, 180),
    st.lists(st.integers(-2, 2), min_size=3, max_size=3),
    st.permutations(range(4)),
)
def test_turning_skewing_and_relabelling_the_cell_only_turns_the_tensor(angle, shears, order):
    atoms = bulk("ZnO", "wurtzite", a=3.25, c=5.2, u=0.38)
    before = solve(model_crystals.spring_constants(atoms, 3.4), 5)
    turned = atoms.copy()
    turned.rotate(angle, [1, 2, 0.5], rotate_cell=True)
    rotation = np.linalg.solve(atoms.cell.array, turned.cell.array).T
    turned.set_cell([[1, shears[0], shears[1]], [0, 1, shears[2]], [0, 0, 1]] @ turned.cell.array)
    turned.translate([0.3, -7.1, 2.2])
    after = solve(model_crystals.spring_constants(turned[list(order)], 3.4), 5)
    expected = rotation @ before.kappa_tensor @ rotation.T
    np.testing.assert_allclose(after.kappa_tensor, expected, atol=1e-3 * before.kappa[0])
    assert after.kappa_coherent == pytest.approx(before.kappa_coherent, rel=1e-2)


def test_a_supercell_gives_the_primitive_cell_on_the_same_wavevectors():
    atoms = make_supercell(bulk("MgO", "rocksalt", 4.2), np.diag([3, 1, 1]))
    tripled = solve(model_crystals.spring_constants(atoms, 3.2), (3, 9, 9))
    np.testing.assert_allclose(tripled.kappa_tensor, solve(SALT, 9).kappa_tensor, atol=0.01)


@pytest.mark.parametrize("name", ["diamond", "hexagonal", "monoclinic"])
def test_using_symmetry_changes_nothing(name, monkeypatch):
    constants = getattr(model_crystals, name)()
    expected = solve(constants, 5, smearing=0.4, isotopes=False)
    whole_group = crystal.operations_of
    monkeypatch.setattr(
        crystal, "operations_of", lambda m: whole_group(m).subset(np.array([0, -1]))
    )
    found = solve(constants, 5, smearing=0.4, isotopes=False)
    np.testing.assert_allclose(
        found.solution.lifetimes.max(), expected.solution.lifetimes.max(), 1e-4
    )
    # Without symmetry the cusps of crossing bands cannot be told from slopes, so take them out.
    assert found.kappa_particle - found.kappa_single_mode == pytest.approx(
        expected.kappa_particle - expected.kappa_single_mode, rel=5e-3
    )
    np.testing.assert_allclose(
        found.coherent_tensor, expected.coherent_tensor, atol=1e-3 * expected.kappa_coherent[0]
    )


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("diamond", 48),
        ("hexagonal", 24),
        ("ten_atoms", 12),
        ("twenty_atoms", 8),
        ("monoclinic", 4),
        ("triclinic", 2),
    ],
)
def test_the_whole_laue_group_is_found(name, order):
    constants = crystal.to_primitive(getattr(model_crystals, name)())
    assert (
        len(crystal.operations_of(DynamicalMatrix(constants.cell, constants.pairs)).signs) == order
    )


def test_constants_with_less_symmetry_than_their_cell_keep_their_own():
    atoms = bulk("MgO", "rocksalt", 4.2)
    atoms.set_cell(atoms.cell.array * [1, 1, 1.03], scale_atoms=True)
    strained = model_crystals.spring_constants(atoms, 3.2)
    xx, yy, zz = solve(replace(strained, cell=SALT.cell), 7).kappa_tensor[0].diagonal()
    assert xx == pytest.approx(yy)
    assert abs(zz / xx - 1) > 0.02


def test_constants_that_do_not_repeat_with_the_primitive_cell_keep_their_cell():
    atoms = make_supercell(bulk("MgO", "rocksalt", 4.2), np.diag([2, 1, 1]))
    ideal = model_crystals.spring_constants(atoms, 3.2).cell
    atoms.positions[0] += [0.05, 0.02, 0.03]
    distorted = model_crystals.spring_constants(atoms, 3.2)
    found, expected = (
        solve(c, 5, smearing=0.3) for c in (replace(distorted, cell=ideal), distorted)
    )
    np.testing.assert_allclose(
        found.kappa_tensor, expected.kappa_tensor, atol=1e-3 * found.kappa[0]
    )


def test_temperatures_do_not_affect_each_other():
    temperatures = [80, 150, 300, 500, 900, 2000]
    together = solve(SALT, 7, temperatures=temperatures)
    apart = [solve(SALT, 7, temperatures=[kelvin]).kappa[0] for kelvin in temperatures]
    np.testing.assert_allclose(together.kappa, apart, rtol=1e-5)


def test_a_tiny_sample_is_ballistic():
    result = solve(SALT, 9, boundary_length=1e-6, isotopes=False)
    doubled = solve(SALT, 9, boundary_length=2e-6)
    assert result.kappa_particle == pytest.approx(doubled.kappa_particle / 2, rel=1e-3)
    assert result.kappa_particle == pytest.approx(result.kappa_single_mode, rel=1e-3)


@pytest.mark.parametrize("smearing", [None, 0.3])
def test_a_cold_pure_crystal_converges_far_above_the_single_mode_result(smearing):
    result = solve(DIAMOND, 13, temperatures=[50, 100, 300], isotopes=False, smearing=smearing)
    gains = result.kappa_particle / result.kappa_single_mode
    assert gains[0] > 5
    assert gains[0] > gains[1] > gains[2] > 1.1


@pytest.mark.parametrize(
    ("name", "mesh", "solver"),
    [("rock_salt", 19, "rta"), ("diamond", 19, "iterative"), ("monoclinic", 9, "iterative")],
)
def test_the_sampling_error_is_honest(name, mesh, solver):
    constants = getattr(model_crystals, name)()
    full = solve(constants, mesh, solver=solver).kappa[0]
    runs = [solve(constants, mesh, solver=solver, tolerance=0.01, seed=seed) for seed in range(20)]
    misses = np.array([run.kappa[0] - full for run in runs])
    errors = np.array([run.sampling_error[0] for run in runs])
    assert np.sum(np.abs(misses) <= errors) >= 17
    assert errors.mean() <= 3 * 1.96 * misses.std(ddof=1)
    assert np.abs(misses).max() <= 0.01 * full


def test_the_mesh_error_reaches_a_much_finer_mesh():
    coarse = solve_conductivity(SALT, SolverSettings(13, [300]))
    distance = abs(solve(SALT, 41, tolerance=0.01).kappa - coarse.kappa)
    assert distance < coarse.mesh_error < 4 * distance


def test_the_errors_hold_where_most_heat_is_coherent():
    constants = model_crystals.monoclinic()
    glassy = replace(
        constants, triplets=replace(constants.triplets, blocks=20 * constants.triplets.blocks)
    )
    full = solve_conductivity(glassy, SolverSettings(9, [300], tolerance=0))
    assert full.kappa_coherent > full.kappa_particle
    assert full.kappa == pytest.approx(full.kappa_tensor.trace(0, 1, 2) / 3)
    assert full.kappa_on_mesh == pytest.approx(full.kappa)
    runs = [solve(glassy, 9, tolerance=0.02, seed=seed) for seed in range(10)]
    assert sum(abs(run.kappa[0] - full.kappa[0]) <= run.sampling_error[0] for run in runs) >= 9
    assert abs(solve(glassy, 19, tolerance=0.01).kappa - full.kappa) < full.mesh_error


def test_the_coherent_terms_slopes_are_its_derivatives():
    solution = solve(model_crystals.hexagonal(), 5, temperatures=[300]).solution
    modes, rates, kelvin = solution.modes, 30 * sum(solution.rates.values()), np.array([300.0])
    nudge = 1e-5 * rates * modes.shared(np.random.default_rng(0).random(rates.shape))
    more, less = (coherent_conductivity(modes, rates + s * nudge, kelvin) for s in (1, -1))
    expected = np.trace(more[0] - less[0]) / 2
    assert np.sum(coherent_slopes(modes, rates, kelvin) * nudge) == pytest.approx(expected, 1e-6)


def test_a_large_cell_is_sampled_for_the_sum_of_both_terms():
    constants = model_crystals.ten_atoms()
    glassy = replace(
        constants, triplets=replace(constants.triplets, blocks=20 * constants.triplets.blocks)
    )
    full = solve(glassy, 7, solver="rta")
    runs = [solve(glassy, 7, solver="rta", tolerance=0.01, seed=seed) for seed in range(10)]
    assert sum(abs(run.kappa[0] - full.kappa[0]) <= run.sampling_error[0] for run in runs) >= 9
    for run in runs:
        assert run.kappa == pytest.approx(full.kappa, 0.01)
        particles_alone = run.solution.sampling_error / run.solution.kappa
        assert run.sampling_error / run.kappa < 0.9 * particles_alone


def test_without_a_mesh_the_result_is_carried_to_an_endless_one():
    constants, chosen = model_crystals.rock_salt(), SolverSettings(temperatures=[300], solver="rta")
    result = solve_conductivity(constants, chosen)
    finer = solve(constants, 65, tolerance=0.01, solver="rta").kappa
    assert result.kappa_on_mesh < finer
    endless = finer + (finer - result.kappa_on_mesh) * 43 / (65 - 43)
    assert abs(result.kappa - endless) < result.mesh_error + result.sampling_error < 0.03 * endless
    assert result.sampling_error < 0.01 * result.kappa


def test_results_depend_on_the_seed_but_not_on_threads_or_memory(monkeypatch):
    first = solve(SALT, 15, tolerance=0.02)
    assert solve(SALT, 15, tolerance=0.02, seed=1).kappa != first.kappa
    monkeypatch.setattr(conductivity, "MOST_KEPT_BYTES", 1e5)
    monkeypatch.setattr(numba, "get_num_threads", lambda: 3)
    assert solve(SALT, 15, tolerance=0.02).kappa == first.kappa


def test_a_repeated_sample_isolates_the_change_in_the_constants():
    first = solve(SALT, 15, tolerance=0.02, isotopes=False)
    stronger = replace(SALT, triplets=replace(SALT.triplets, blocks=2 * SALT.triplets.blocks))
    second = solve(stronger, 15, like=first, tolerance=0.02, isotopes=False)
    assert second.kappa_particle == pytest.approx(first.kappa_particle / 4, rel=2e-4)


def test_the_report_is_plain_and_adds_up():
    result = solve(SALT, 15, temperatures=[300, 600])
    report = json.loads(json.dumps(result.report(), allow_nan=False))
    density, spectrum = report["density_of_states"], report["spectral_kappa"]
    assert np.trapezoid(density["states"], density["frequencies"]) == pytest.approx(6, rel=0.01)
    areas = np.trapezoid(spectrum["kappa"], spectrum["frequencies"])
    np.testing.assert_allclose(areas, result.kappa_particle, rtol=0.01)
    np.testing.assert_allclose(
        np.array(report["cumulative_kappa"]["kappa"])[:, -1], result.kappa_particle, 1e-3
    )
    dispersion = report["dispersion"]
    assert dispersion["labels"][:2] == ["Γ", "X"]
    assert len(dispersion["labels"]) == len(dispersion["label_distances"])
    assert np.shape(dispersion["frequencies"]) == (6, len(dispersion["distances"]))
    assert np.shape(report["lifetimes"]["lifetimes"]) == (
        2,
        len(report["lifetimes"]["frequencies"]),
    )


def test_the_default_mesh_follows_the_cell():
    assert default_mesh(SALT.cell) == (43, 43, 43)
    assert default_mesh(model_crystals.rock_salt(cubic=True).cell) == (27, 27, 27)
    assert default_mesh(model_crystals.hexagonal().cell) == (35, 35, 23)
    assert default_mesh(SALT.cell, density=1e-6) == (3, 3, 3)


@pytest.mark.parametrize(
    "bad",
    [
        {"mesh": 0},
        {"mesh": 2},
        {"mesh": (5, 5)},
        {"mesh": 7.5},
        {"temperatures": []},
        {"temperatures": [300, 0]},
        {"temperatures": [float("nan")]},
        {"temperatures": "300"},
        {"solver": "direct"},
        {"smearing": 0},
        {"boundary_length": -1},
        {"tolerance": 1},
        {"tolerance": float("nan")},
        {"seed": -1},
        {"convention": "other"},
        {"isotopes": "natural"},
        {"isotopes": {"Xx": 1e-4}},
        {"isotopes": {"Si": -1}},
        {"isotopes": {"Si": {28: 0.5}}},
        {"isotopes": {"Si": {3: 1.0}}},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        SolverSettings(**bad)


def test_settings_take_numbers_in_any_container():
    expected = SolverSettings((5, 5, 7), (300.0,))
    for mesh, temperatures in [(np.array([5, 5, 7]), 300), ([5, 5, 7], range(300, 301))]:
        assert SolverSettings(mesh, temperatures) == expected
    assert SolverSettings([9], np.array([300])).mesh == SolverSettings(np.int64(9)).mesh == 9


def test_problems_without_an_answer_say_why(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("resource.getrlimit", lambda kind: (10**9, 10**9))
        with pytest.raises(InputError, match="GB of memory; the limit is"):
            solve(SALT, 270)
    for value, cause in ((np.nan, "NaN"), (0, "all zero")):
        triplets = replace(SALT.triplets, blocks=value * SALT.triplets.blocks)
        with pytest.raises(InputError, match=f"third-order.*{cause}"):
            solve(replace(SALT, triplets=triplets), 5)
    with pytest.raises(UnstableError, match="THz at q"):
        solve(replace(SALT, pairs=replace(SALT.pairs, blocks=-SALT.pairs.blocks)), 5)
    with pytest.raises(UnconvergedError, match="at 1 K"):
        solve(DIAMOND, 9, temperatures=[1, 300])
    with pytest.raises(UnconvergedError, match="never scatter"):
        solve(DIAMOND, 5, smearing=1e-5, isotopes=False)
