from dataclasses import replace

import numpy as np
import pytest
from solver import model_crystals

from thermaflow import InputError
from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
from thermaflow.physics.phonons.samples import Sample
from thermaflow.physics.phonons.solver.sizes import KEPT

SETTINGS = SolverSettings(mesh=13, temperatures=(300,), tolerance=0, solver="rta")


def solve(constants, **changes):
    return solve_conductivity(constants, replace(SETTINGS, **changes), estimate_mesh_error=False)


@pytest.mark.parametrize(("solver", "tolerance"), [("rta", 0.003), ("iterative", 0.06)])
def test_a_grain_size_gives_what_a_solution_with_that_boundary_does(solver, tolerance):
    constants, sizes = model_crystals.rock_salt(), [0.01, 0.1, 1]
    bulk = solve(constants, solver=solver)
    listed = np.ravel(Sample(grain_sizes=sizes).conductivities(bulk)["kappa_grain"])
    direct = [solve(constants, solver=solver, boundary_length=each) for each in sizes]
    particles = [each.kappa_particle[0] for each in direct]
    assert listed - bulk.kappa_coherent == pytest.approx(particles, rel=tolerance)


@pytest.mark.parametrize("path", [0.1, 1.0, 10.0])
def test_wires_and_films_agree_with_phonons_that_are_followed_to_the_wall(path):
    random = np.random.default_rng(0)
    x, y = random.uniform(-0.5, 0.5, (2, 400_000))
    inside = x**2 + y**2 < 0.25
    to_wall = np.sqrt(0.25 - y[inside] ** 2) - x[inside]
    for shape, distances in (("wire", to_wall), ("film_in_plane", 0.5 - x)):
        kept = np.mean(1 - np.exp(-distances / path))
        assert KEPT[shape](np.array([path]))[0] == pytest.approx(kept, rel=0.01)


def test_a_thin_wire_has_casimirs_conductivity():
    """Averaged over its directions, every mode's mean free path is then the diameter."""
    solved = solve(model_crystals.diamond(), mesh=21, tolerance=0.05)
    found = Sample(grain_sizes=0.001, wire_diameters=0.001).conductivities(solved)
    grain, wire = (found[k][0][0] - solved.kappa_coherent[0] for k in ("kappa_grain", "kappa_wire"))
    assert wire == pytest.approx(grain, rel=0.1)


def test_large_samples_have_the_tensors_own_components():
    solved, sizes = solve(model_crystals.hexagonal(), mesh=(9, 9, 5)), [0.01, 0.1, 1, 1e6]
    found = Sample((), sizes, sizes, wire_axis=(0, 0, 2)).conductivities(solved)
    across, _, along = solved.kappa_tensor[0].diagonal()
    for name, limit in {"wire": along, "film_in_plane": across, "film_cross_plane": along}.items():
        values = np.ravel(found[f"kappa_{name}"])
        assert values[-1] == pytest.approx(limit, rel=1e-3)
        assert (np.diff(values) > 0).all()


def test_a_size_in_metres_is_refused():
    with pytest.raises(InputError, match="sizes are in µm"):
        Sample(grain_sizes=[5e-6])
