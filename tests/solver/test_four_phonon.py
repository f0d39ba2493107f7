from dataclasses import replace
from itertools import product

import numba
import numpy as np
import pytest
from ase import units
from ase.build import bulk, make_supercell
from ase.data import atomic_masses
from solver import model_crystals
from solver.model_crystals import with_quartets

from thermaflow.errors import InputError
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.phonons.solver.terms.four_phonon import term

SALT = with_quartets(model_crystals.rock_salt(), 2.2, strength=50)


def solve(constants, mesh, like=None, **options):
    chosen = SolverSettings(mesh, **{"temperatures": [300], **options})
    return solve_conductivity(constants, chosen, estimate_mesh_error=False, like=like)


def direct_rates(constants, divisions, point, sigma, temperatures):
    """Every process of one point, (bands, temperatures) in 1/ps, in SI units and complex128.

    As in the textbooks, each choice of signs has its own product of occupations. Each is then
    moved onto the energy shell of the given mode, since a Gaussian lets the energies miss it.
    """
    cell, pairs, quartets = constants.cell, constants.pairs, constants.quartets
    atoms, hbar = len(cell.numbers), units._hbar
    roots = np.repeat(np.sqrt(atomic_masses[cell.numbers] * units._amu), 3)
    addresses = list(np.ndindex(*divisions))

    def phonons(address):
        matrix = np.zeros((atoms, atoms, 3, 3), complex)
        phases = np.exp(2j * np.pi * pairs.shifts[:, 1] @ np.divide(address, divisions))
        np.add.at(matrix, tuple(pairs.atoms.T), pairs.blocks * phases[:, None, None])
        matrix = matrix.transpose(0, 2, 1, 3).reshape(3 * atoms, -1) * units._e / 1e-20
        squares, vectors = np.linalg.eigh(matrix / np.outer(roots, roots))
        omega = np.sqrt(np.abs(squares))
        amplitudes = vectors / roots[:, None] * np.sqrt(hbar / 2 / omega) * (omega > 1e10)
        return np.maximum(omega, 1e10), amplitudes.reshape(atoms, 3, -1)

    modes = {address: phonons(address) for address in addresses}
    beta = hbar / units._k / np.array(temperatures)
    width, rates = 2e12 * np.pi * sigma, 0
    for first, second in product(addresses, repeat=2):
        third = tuple(-(np.add(first, second) + point) % divisions)
        members = [tuple(point), first, second, third]
        angles = np.einsum("nka,ka->n", quartets.shifts, np.divide(members, divisions))
        tensor = np.zeros((atoms,) * 4 + (3,) * 4, complex)
        blocks = np.einsum("n,n...->n...", np.exp(2j * np.pi * angles), quartets.blocks)
        np.add.at(tensor, tuple(quartets.atoms.T), blocks * units._e / 1e-40)
        for k, member in enumerate(members):
            tensor = np.tensordot(tensor, modes[member][1], ([0, 4 - k], [0, 1]))
        own, *others = (each[..., None] for each in np.ix_(*(modes[m][0] for m in members)))
        occupations = [1 / np.expm1(beta * omega) for omega in others]
        for made in list(product((1, 0), repeat=3))[:-1]:
            energy = sum(omega * (2 * m - 1) for omega, m in zip(others, made, strict=True))
            forward = backward = 1
            for n, m in zip(occupations, made, strict=True):
                forward, backward = forward * (n + m), backward * (n + 1 - m)
            delta = np.exp(-(((own - energy) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
            both = 2 * np.sqrt(forward * backward)
            assert np.allclose(both * np.sinh(beta * energy / 2), forward - backward, atol=1e-3)
            flow = both * np.sinh(beta * own / 2)
            rates += np.sum(np.abs(tensor[..., None]) ** 2 * flow * delta, axis=(1, 2, 3))
    # Only the mean over degenerate bands is defined.
    alike = np.isclose(own.reshape(-1, 1), own.ravel(), rtol=1e-6)
    rates = alike @ rates / alike.sum(axis=1, keepdims=True)
    return 2 * np.pi / hbar**2 / 6 / len(addresses) ** 2 * rates * 1e-12


@pytest.mark.parametrize(
    ("name", "cutoff", "divisions"),
    [("rock_salt", 2.2, (3, 3, 2)), ("triclinic", 2.9, (3, 2, 2))],
)
def test_rates_are_those_of_a_direct_sum(name, cutoff, divisions, monkeypatch):
    monkeypatch.setattr(term, "OPENING_BLOCKS", 1500)  # also for modes that carry no heat
    constants = with_quartets(getattr(model_crystals, name)(), cutoff)
    options = {"temperatures": [200, 900], "smearing": 0.6, "solver": "rta", "tolerance": 0.05}
    runs = [solve(constants, divisions, seed=seed, **options) for seed in range(16)]
    rates = np.array([run.rates["four_phonon"] for run in runs])
    wavevectors = runs[0].solution.modes.mesh.wavevectors
    for star in (1, -1):
        point = np.rint(constants.cell.lattice @ wavevectors[star] / (2 * np.pi) * divisions)
        expected = direct_rates(
            constants, divisions, point.astype(int) % divisions, 0.6, [200, 900]
        )
        errors = rates[:, star].std(axis=0, ddof=1) / np.sqrt(len(runs))
        assert np.all(np.abs(rates[:, star].mean(axis=0) - expected) < 4.5 * errors)
        assert np.median(errors / expected) < 0.02
        assert rates[:, star].mean(axis=0).sum() == pytest.approx(expected.sum(), rel=0.015)


def test_the_sampling_error_is_honest():
    options = {"temperatures": [900]}
    precise = solve(SALT, 7, tolerance=0.004, seed=99, **options).kappa[0]
    assert precise < 0.7 * solve(SALT, 7, four_phonon=False, **options).kappa[0]
    runs = [solve(SALT, 7, tolerance=0.02, seed=seed, **options) for seed in range(20)]
    misses = np.array([run.kappa[0] - precise for run in runs])
    errors = np.array([run.sampling_error[0] for run in runs])
    assert np.sum(np.abs(misses) <= errors) >= 17
    assert errors.mean() <= 2 * 1.96 * misses.std(ddof=1)
    assert np.abs(misses).max() <= 0.02 * precise


def test_hot_rates_go_as_the_square_of_the_temperature_and_add_up():
    result = solve(SALT, 5, temperatures=[5000, 10_000], boundary_length=1)
    assert list(result.rates) == ["three_phonon", "four_phonon", "isotopes", "boundaries"]
    three, four = (result.rates[name][1:].sum(axis=(0, 1)) for name in list(result.rates)[:2])
    assert (three[1] / three[0], four[1] / four[0]) == pytest.approx((2, 4), rel=0.01)
    np.testing.assert_allclose(sum(result.rates.values())[1:] * result.solution.lifetimes[1:], 1)


def test_a_repeated_sample_isolates_the_change_in_the_constants(monkeypatch):
    first = solve(SALT, 7, tolerance=0.02)
    stronger = replace(
        SALT,
        pairs=replace(SALT.pairs, blocks=(1 + 1e-7) * SALT.pairs.blocks),
        quartets=replace(SALT.quartets, blocks=2 * SALT.quartets.blocks),
    )
    monkeypatch.setattr(numba, "get_num_threads", lambda: 3)
    second = solve(stronger, 7, like=first, tolerance=0.02)
    np.testing.assert_allclose(second.rates["four_phonon"], 4 * first.rates["four_phonon"], 1e-3)


def test_a_supercell_gives_the_primitive_cell_on_the_same_wavevectors():
    atoms = make_supercell(bulk("MgO", "rocksalt", 4.2), np.diag([3, 1, 1]))
    tripled = with_quartets(model_crystals.spring_constants(atoms, 3.2), 2.2, strength=50)
    assert solve(tripled, (3, 9, 9)).kappa == pytest.approx(solve(SALT, 9).kappa, rel=0.012)


def test_the_setting_leaves_it_out_or_demands_it():
    plain = replace(SALT, quartets=None)
    assert solve(SALT, 7, four_phonon=False).kappa == solve(plain, 7).kappa
    with pytest.raises(InputError, match="four_phonon needs"):
        solve(plain, 7, four_phonon=True)
    broken = replace(SALT.quartets, blocks=np.nan * SALT.quartets.blocks)
    with pytest.raises(InputError, match=r"fourth-order.*NaN"):
        solve(replace(SALT, quartets=broken), 7)
