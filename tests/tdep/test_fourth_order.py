import shutil

import numpy as np
import pytest
from ase import Atoms
from hypothesis import given, settings
from hypothesis import strategies as st
from solver.model_crystals import spring_constants, with_quartets
from tdep.crystals import (
    ALLOY,
    COPPER,
    WURTZITE,
    cell_of,
    displaced,
    emt,
    emt_force_set,
    rattled,
    supercell_of,
)

from thermaflow.errors import InputError
from thermaflow.formats import tdep
from thermaflow.formats.force_folders import Loaded, load_folder, write_folder
from thermaflow.physics.phonons.force_constants import Tensors
from thermaflow.physics.tdep.cutoffs import build_model
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.loop import sample_force_constants
from thermaflow.physics.tdep.settings import SamplingSettings
from thermaflow.physics.tdep.supercell import choose_supercell

QUICK = ["--mesh", "5", "--temperature", "900", "--tolerance", "0.03"]


def taylor_forces(supercell, constants, moves):
    forces = np.zeros_like(moves)
    for tensors, factor in zip(constants.orders.values(), (1, 2, 6), strict=True):
        for shift in supercell.cell_shifts:
            sites = supercell.index(tensors.atoms, tensors.shifts + shift)
            pulls = tensors.blocks[None]
            for member in sites.T[:0:-1]:
                pulls = np.einsum("cn...i,cni->cn...", pulls, moves[:, member])
            np.add.at(forces, (slice(None), sites[:, 0]), -pulls / factor)
    return forces


def difference(found, expected, cell, other_cell):
    """The largest between two sets of tensors, whose cells may differ by lattice vectors."""
    moved = np.rint(other_cell.positions - cell.positions).astype(int)[expected.atoms]
    both = Tensors(
        np.concatenate([found.atoms, expected.atoms]),
        np.concatenate([found.shifts, expected.shifts + moved]),
        np.concatenate([found.blocks, -expected.blocks]),
    )
    return np.abs(both.permutation_mean().blocks).max()


@settings(max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_known_quartets_are_recovered_in_any_setting_of_the_cell(seed):
    rng = np.random.default_rng(seed)
    skew = np.eye(3) + np.triu(rng.integers(-2, 3, (3, 3)), 1)
    turn = np.linalg.qr(rng.normal(size=(3, 3))).Q
    lattice = skew @ WURTZITE.cell.array @ turn
    places = WURTZITE.positions @ turn + rng.integers(-2, 3, (4, 3)) @ lattice
    crystal = Atoms(WURTZITE.numbers, places, cell=lattice, pbc=True)
    known = with_quartets(spring_constants(crystal, 2.0), 2.0)
    supercell = choose_supercell(cell_of(crystal), 48)
    moves = rattled(supercell, 16, seed, size=0.1)
    forces = taylor_forces(supercell, known, moves)
    fit = build_model(supercell, (3.2, 2.0), fourth_order=3.2).fit(moves, forces)
    assert fit.residual < 1e-7
    for name in ("triplets", "quartets"):
        found, expected = getattr(fit.constants, name), getattr(known, name)
        assert difference(found, expected, known.cell, known.cell) < 1e-5


def test_pairs_stay_effective_and_quartets_obey_the_sum_rule_whatever_the_noise():
    supercell = supercell_of(ALLOY, 3)
    moves, noise = rattled(supercell, 8), rattled(supercell, 8, seed=1)
    plain, fit = (build_model(supercell, fourth_order=on).fit(moves, noise) for on in (False, True))
    np.testing.assert_allclose(fit.constants.pairs.blocks, plain.constants.pairs.blocks, atol=1e-9)
    assert fit.cutoffs[2] <= fit.cutoffs[1]
    quartets = fit.constants.quartets
    heads = np.hstack([quartets.atoms[:, :3], quartets.shifts[:, :3].reshape(-1, 9)])
    sums = np.zeros_like(quartets.blocks)
    np.add.at(sums, np.unique(heads, axis=0, return_inverse=True)[1], quartets.blocks)
    assert np.abs(sums).max() < 1e-9 * np.abs(quartets.blocks).max()


def test_the_loop_gives_the_fourth_derivative_of_the_energy():
    chosen = SamplingSettings(
        temperature=100, supercell=(4, 4, 4), expansion=False, error_target=None
    )
    quartets = sample_force_constants(COPPER, 340, chosen, emt).fits[0].constants.quartets
    on_site = quartets.blocks[~quartets.shifts.any(axis=(1, 2))][0]
    cell, step = supercell_of(COPPER, 4).cell, 0.03
    moves = np.zeros((2, 64, 3))
    moves[:, 0, 0] = step, 2 * step
    near, far = (each.forces[0, 0] for each in emt([displaced(cell, each) for each in moves]))
    assert on_site[0, 0, 0, 0] == pytest.approx((2 * near - far) / step**3, rel=0.15)


@pytest.mark.parametrize("file_format", ["tdep", "shengbte"])
def test_written_quartets_read_back(tmp_path, file_format):
    atoms = WURTZITE.copy()
    atoms.translate([-4.1, 7.3, 2.2])
    known = with_quartets(spring_constants(atoms, 2.0), 2.0)
    write_folder(tmp_path, file_format, Loaded(known))
    again = load_folder(tmp_path, f"{file_format}-constants").constants
    assert difference(again.quartets, known.quartets, again.cell, known.cell) < 1e-10


@pytest.fixture(scope="module")
def copper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copper")
    tdep.write_force_set(folder, emt_force_set(COPPER, 3, 8))
    return folder


def test_the_command_fits_writes_and_reads_the_fourth_order(copper, tmp_path, kappa, refusal):
    plain = kappa(copper, *QUICK, "--write-tdep", tmp_path / "plain")
    writes = [f"--write-{name}={tmp_path / name}" for name in ("tdep", "shengbte")]
    first = kappa(copper, *QUICK, "--quartet-cutoff", 2.6, *writes)
    assert (plain["four_phonon"], first["four_phonon"]) == (False, True)
    assert first["cutoffs"][2] == pytest.approx(3.59 / 2**0.5)
    assert first["kappa"][0] < 0.95 * plain["kappa"][0]
    assert first["kappa_error"][0] > first["kappa_error_parts"]["sampling"][0] > 0
    for path in ("tdep", "shengbte/FORCE_CONSTANTS_4TH"):
        again = kappa(tmp_path / path, *QUICK)
        assert again["kappa"] == pytest.approx(first["kappa"], rel=0.04)
        assert not kappa(tmp_path / path, *QUICK, "--no-four-phonon")["four_phonon"]
    assert kappa(tmp_path / "tdep", *QUICK, "--four-phonon")["source"] == "tdep-constants"
    assert kappa(tmp_path / "plain", *QUICK, "--four-phonon")["source"] == "tdep-forces"

    fourth = tmp_path / "shengbte" / "FORCE_CONSTANTS_4TH"
    fourth.write_text(fourth.read_text().replace("3 3 3 2 ", "3 3 2 3 "))
    assert "quartet 1 does not list 1 1 1 1 to 3 3 3 3 in order" in refusal(fourth.parent)
    shutil.copy(tmp_path / "shengbte" / "FORCE_CONSTANTS_3RD", fourth)
    assert "FORCE_CONSTANTS_4TH" in refusal(fourth.parent)
    fourth.unlink()
    assert "no constants of the fourth order" in refusal(fourth.parent, "--four-phonon")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--quartet-cutoff 0", "nearest neighbour"),
        ("--quartet-cutoff nan", "nearest neighbour"),
        ("--quartet-cutoff 3 --no-four-phonon", "contradicts"),
    ],
)
def test_bad_options_are_named(copper, refusal, options, expected):
    assert expected in refusal(copper, *options.split())


def test_small_displacements_and_long_cutoffs_are_refused(tmp_path, refusal):
    supercell = supercell_of(COPPER, 3)
    moves = rattled(supercell, 8, size=0.01)
    tdep.write_force_set(tmp_path, ForceSet(supercell.unit, supercell.cell, moves, -moves))
    assert "needs thermal displacements" in refusal(tmp_path, "--four-phonon")
    with pytest.raises(InputError, match="60 in quartets"):
        build_model(supercell_of(COPPER, 7), (4, 4), fourth_order=7.0)


def test_shifts_may_leave_out_the_home_cell_as_stored_constants_do():
    for tensors in spring_constants(ALLOY, 3.0).orders.values():
        stored = Tensors(tensors.atoms, tensors.shifts[:, 1:].squeeze(), tensors.blocks)
        assert np.array_equal(stored.shifts, tensors.shifts)
