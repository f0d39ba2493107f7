"""What lets a soft crystal of low symmetry have constants from few forces."""

import gzip
from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from tdep.crystals import COPPER, MONOCLINIC, bond_forces, rattled, supercell_of

from thermaflow import api
from thermaflow.physics.phonons.harmonic import frequencies
from thermaflow.physics.tdep.cutoffs import build_model
from thermaflow.physics.tdep.prior import Noise, Prior
from thermaflow.physics.tdep.stiffening import stiffened


def mirrored(moves):
    return np.stack([moves, -moves], axis=1).reshape(-1, *moves.shape[1:])


def test_a_prior_brings_a_noisy_fit_nearer_to_the_truth_and_fades_with_more_forces():
    supercell = supercell_of(MONOCLINIC, 4)
    model = build_model(supercell, (6.0, 4.2))

    def forces(moves, factor):
        exact = factor * bond_forces(supercell.cell, moves, 3.3)
        odd, even = (exact[::2] - exact[1::2]) / 2, (exact[::2] + exact[1::2]) / 2
        first, second = np.random.default_rng(1).normal(size=(2, *odd.shape))
        share = 40 * np.mean(moves**2)
        noise = mirrored(first * odd.std()) + np.repeat(second * even.std(), 2, axis=0)
        return exact, exact + share * noise

    small = mirrored(rattled(supercell, 3, size=0.01))
    at_rest = forces(small, 1)[1]
    pairs = model.harmonic().fit(small, at_rest).constants.pairs
    prior = Prior(
        supercell.unit,
        pairs,
        Noise.of(model.supercell, model.group, model.dense(pairs), small, at_rest),
    )
    misses = {}
    for count in (3, 30):
        moves = mirrored(rattled(supercell, count, seed=2, size=0.07))
        exact, noisy = forces(moves, 0.85)  # heat has softened it
        truth = model.fit(moves, exact).constants.orders
        misses[count] = [
            np.linalg.norm(fitted.blocks - truth[name].blocks) / np.linalg.norm(truth[name].blocks)
            for each in (None, prior)
            for name, fitted in model.fit(moves, noisy, each).constants.orders.items()
        ]
    assert np.all(np.divide(misses[3][2:], misses[3][:2]) < 0.8)
    assert np.all(np.less(misses[30][2:], misses[30][:2]))
    assert np.all(np.divide(misses[30][2:], misses[3][2:]) < 0.6)


def test_the_fourth_orders_mean_in_the_pairs_is_that_of_the_ensemble():
    """Bonds of tension s + 20 s³ have the mean stiffness 1 + 60⟨s²⟩, and ⟨s²⟩ = 2⟨u²⟩."""
    supercell, size = supercell_of(COPPER, 4), 0.1
    moves = mirrored(rattled(supercell, 2, size=size))
    vectors = supercell.separations()
    first, second = np.nonzero(np.isclose(np.linalg.norm(vectors, axis=2), 3.59 / 2**0.5))
    directions = vectors[first, second] / (3.59 / 2**0.5)
    s = np.vecdot(moves[:, second] - moves[:, first], directions)
    forces = np.zeros_like(moves)
    np.add.at(forces, (slice(None), first), (s + 20 * s**3)[..., None] * directions)
    model, white = build_model(supercell, (4.5, 2.6), None, 2.6), size**2 * np.eye(moves[0].size)
    [fit] = model.fit_along(moves, forces, np.zeros(4), np.zeros(1), covariances=[white])
    assert fit.constants.pairs.blocks.max() / 4 == pytest.approx(1 + 120 * size**2, rel=1e-6)


@pytest.mark.parametrize(("residual", "is_lifted"), [(0.1, True), (1e-4, False)])
def test_waves_between_the_supercells_are_lifted_only_within_the_fits_residual(residual, is_lifted):
    """Second neighbours that push apart make the longest waves along the axes imaginary."""
    supercell = supercell_of(Atoms("Cu", cell=[2.5] * 3, pbc=True), 5)
    shells = lambda length: np.select([length < 2.6, length < 3.6, length > 4.9], [1, 0.2, -0.37])  # noqa: E731
    model, moves = build_model(supercell, (5.1, 2.6)), rattled(supercell, 2)
    fit = model.fit(moves, bond_forces(supercell.cell, moves, 5.1, shells))
    lifted, share = stiffened(replace(fit, residuals=np.array([residual])), model)
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (300, 3))
    before, after = (
        frequencies(supercell.unit, each.constants.pairs, np.r_[[[0.03, 0, 0]], points])
        for each in (fit, lifted)
    )
    assert before.min() < 0
    assert (after.min() > 0, 0 < share < residual) == (is_lifted, is_lifted)
    assert np.median(np.abs(after / before - 1)) < 0.03
    assert lifted.constants.pairs.blocks.sum(axis=0) == pytest.approx(np.zeros((3, 3)), abs=1e-9)


def test_quick_gives_a_soft_orthorhombic_crystal_a_conductivity_near_dfts(tmp_path, shared_data):
    """PbICl has twelve atoms, and 0.37 W/(m K) in Phonix."""

    with gzip.open(shared_data / "crystals" / "materials_project.extxyz.gz", "rt") as file:
        lines = file.read().splitlines()
    start = next(i for i, line in enumerate(lines) if "mp_id=mp-23053 " in line) - 1
    (tmp_path / "PbICl.extxyz").write_text("\n".join(lines[start : start + 14]))
    settings = {"conductivity": {"preset": "quick", "temperatures": [300]}}
    campaign = {"materials": [tmp_path / "PbICl.extxyz"], "properties": "conductivity"}
    [row] = api.run(campaign | {"settings": settings}, tmp_path / "run", workers=1).rows
    assert row["kappa"] == pytest.approx([0.37], rel=0.35)
