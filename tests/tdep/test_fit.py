import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from hypothesis import given
from hypothesis import strategies as st
from symfc import Symfc
from symfc.utils.utils import SymfcAtoms
from tdep.crystals import (
    ALLOY,
    COPPER,
    MONOCLINIC,
    WURTZITE,
    bond_forces,
    cell_of,
    rattled,
    supercell_of,
)

from thermaflow.errors import InputError
from thermaflow.formats import tdep
from thermaflow.physics.tdep.cutoffs import build_model
from thermaflow.physics.tdep.dense import fold, unfold, unfold_pairs
from thermaflow.physics.tdep.force_set import ForceSet
from thermaflow.physics.tdep.from_forces import fit_force_set
from thermaflow.physics.tdep.supercell import Supercell, choose_supercell


def predicted(supercell, constants, moves):
    second = fold(supercell, constants.pairs, np.arange(len(supercell.atoms)))
    third = fold(supercell, constants.triplets, np.arange(len(supercell.atoms)))
    return -np.einsum("ijab,jb->ia", second, moves) - np.einsum(
        "ijkabc,jb,kc->ia", third, moves, moves / 2, optimize=True
    )


@given(seed=st.integers(0, 10**6), atoms=st.sampled_from([COPPER, ALLOY, MONOCLINIC]))
def test_known_forces_are_recovered_in_any_setting_of_the_cell(seed, atoms):
    rng = np.random.default_rng(seed)
    skew = np.eye(3) + np.triu(rng.integers(-2, 3, (3, 3)), 1)
    turn = np.linalg.qr(rng.normal(size=(3, 3))).Q
    lattice = skew @ atoms.cell.array @ turn
    far = rng.integers(-2, 3, (len(atoms), 3)) @ lattice + rng.normal(size=3)
    crystal = Atoms(atoms.numbers, atoms.positions @ turn + far, cell=lattice, pbc=True)
    supercell = choose_supercell(cell_of(crystal), 44)
    moves = rattled(supercell, 9, seed)
    forces = bond_forces(supercell.cell, moves, 3.3)
    fit = build_model(supercell, (3.3, 3.3)).fit(moves[1:], forces[1:])
    assert fit.residual < 1e-8
    assert predicted(supercell, fit.constants, moves[0]) == pytest.approx(forces[0], abs=1e-8)


@pytest.mark.parametrize(
    ("atoms", "repeats", "cutoff"),
    [(WURTZITE, (3, 3, 2), 3.0), (MONOCLINIC, 3, 2.95), (bulk("Si", cubic=True), 2, 2.5)],
)
def test_the_fit_of_noisy_forces_is_symfcs(atoms, repeats, cutoff):
    supercell = supercell_of(atoms, repeats)
    cell, moves = supercell.cell, rattled(supercell, 4)
    moves = np.concatenate([moves, -moves])
    # Noise that is odd in the displacements, or has no mean, leaves the constant force at zero.
    noise = rattled(supercell, 8, seed=1, size=0.01)
    noise -= noise.mean(axis=0)
    forces = bond_forces(cell, moves, cutoff) + noise
    ours = build_model(supercell, (cutoff, cutoff)).stressed().fit(moves, forces).constants
    peer = Symfc(
        SymfcAtoms(cell.numbers, cell.positions, cell.lattice), cutoff={2: cutoff, 3: cutoff}
    )
    peer.displacements, peer.forces = moves, forces
    peer.run(orders=[2, 3])
    for order, part, tolerance in [(2, ours.pairs, 1e-8), (3, ours.triplets, 0.02)]:
        expected = peer.force_constants[order]
        difference = fold(supercell, part, peer.p2s_map) - expected
        assert np.linalg.norm(difference) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "reference", "cutoffs"),
    [("ZrNiSn", "reference", (5.3, 5.3)), ("MgO", "reference", (6, 4))],
)
def test_the_fit_gives_tdeps_constants(shared_data, name, reference, cutoffs):
    folder = shared_data / "force_sets" / name
    force_set, theirs = tdep.read_force_set(folder), tdep.read_force_constants(folder / reference)
    ours = fit_force_set(force_set, cutoffs).constants
    supercell = Supercell(force_set.cell, force_set.supercell)
    for order in ("pairs", "triplets"):
        found, expected = (
            fold(supercell, getattr(c, order), supercell.homes) for c in (ours, theirs)
        )
        assert np.array_equal(np.abs(found) > 1e-9, np.abs(expected) > 1e-9)
        assert np.linalg.norm(found - expected) < 0.015 * np.linalg.norm(expected)


def test_triplets_close_in_the_crystal_and_obey_the_sum_rule():
    # Three atoms in a row round this supercell are mutual neighbours only through its boundary.
    supercell = supercell_of(COPPER, 3)
    moves = rattled(supercell, 10)
    fit = build_model(supercell, (9, 9)).fit(moves, rattled(supercell, 10, seed=1))
    triplets = fit.constants.triplets
    sides = np.diff(triplets.shifts, axis=1, append=0) @ COPPER.cell.array
    assert fit.cutoffs == pytest.approx((3.59, 3.59))
    assert np.linalg.norm(sides, axis=2).max() == pytest.approx(3.59)
    assert np.abs(fold(supercell, triplets, supercell.homes).sum(axis=2)).max() < 1e-9
    assert np.abs(fit.constants.pairs.blocks.sum(axis=0)).max() < 1e-9


def test_turning_a_relaxed_crystal_makes_no_force_whatever_the_noise():
    supercell = supercell_of(WURTZITE, (4, 4, 2))
    model = build_model(supercell, (4.5, 2.0))
    moves, noise = rattled(supercell, 2), rattled(supercell, 2, seed=1)

    def largest_force(pairs):
        cell = supercell.unit
        places = (cell.positions[pairs.atoms[:, 1]] + pairs.shifts[:, 1]) @ cell.lattice
        forces = np.einsum("nab,nb->na", pairs.blocks, np.cross([1, 2, 3], places))
        return np.abs(forces[pairs.atoms[:, 0] == 0].sum(axis=0)).max()

    assert largest_force(model.fit(moves, noise).constants.pairs) < 1e-9
    assert largest_force(model.stressed().fit(moves, noise).constants.pairs) > 1e-2


def test_forces_of_a_stressed_crystal_are_fitted_without_the_rotational_rules():
    supercell = supercell_of(ALLOY, 3)
    moves = rattled(supercell, 2)
    # A string under tension along z resists sideways motion, which no relaxed crystal does alone.
    up = np.array([0, 0, 1])
    above, below = (supercell.index(supercell.atoms, supercell.shifts + s) for s in (up, -up))
    forces = bond_forces(supercell.cell, moves, 3.0) + moves[:, above] + moves[:, below] - 2 * moves
    force_set = ForceSet(supercell.unit, supercell.cell, moves, forces)
    assert fit_force_set(force_set, (3.6, 3.0)).residual < 1e-8


def test_replicates_predict_the_scatter_between_independent_fits():
    supercell = supercell_of(ALLOY, 3)
    model = build_model(supercell, (3.0, 3.0))
    values, variances = [], []
    for seed in range(60):
        moves = rattled(supercell, 6, seed)
        fit = model.fit(moves, bond_forces(supercell.cell, moves, 4.2))
        values.append(fit.constants.triplets.blocks)
        variances.append(sum(np.sum((r.triplets.blocks - values[-1]) ** 2) for r in fit.replicates))
    assert np.mean(variances) == pytest.approx(np.var(values, axis=0, ddof=1).sum(), rel=0.2)


def test_unfolding_keeps_the_forces_when_images_are_equally_near():
    large, small = supercell_of(ALLOY, 4), supercell_of(ALLOY, 2)
    moves = rattled(large, 3)
    constants = (
        build_model(large, (3.6, 3.6)).fit(moves, bond_forces(large.cell, moves, 3.6)).constants
    )
    homes = np.array([3, 12])
    second, third = fold(small, constants.pairs, homes), fold(small, constants.triplets, homes)
    assert fold(small, unfold_pairs(small, second, homes, None), homes) == pytest.approx(second)
    assert np.allclose(fold(small, unfold(small, third, homes), homes), third)


@pytest.mark.parametrize("atoms", [COPPER, WURTZITE, MONOCLINIC, bulk("Mg", a=2.5, c=9)])
def test_the_chosen_supercell_is_nearly_close_packed(atoms):
    supercell = choose_supercell(cell_of(atoms), 200)
    densest = np.cbrt(2**0.5 * 200 * atoms.get_volume() / len(atoms)) / 2
    assert len(supercell.atoms) <= 200
    assert 0.88 * densest < supercell.reach <= densest


@pytest.mark.parametrize(
    ("repeats", "cutoffs", "message"),
    [
        (1, None, "too small"),
        (3, (1, 3), "nearest"),
        (3, (np.nan, 3), "nearest"),
        (9, (11, 11), "limit"),
    ],
)
def test_impossible_cutoffs_are_refused(repeats, cutoffs, message):
    with pytest.raises(InputError, match=message):
        build_model(supercell_of(COPPER, repeats), cutoffs)
