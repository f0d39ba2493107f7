import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.phonons import Phonons
from hypothesis import given, settings
from hypothesis import strategies as st

from thermaflow import as_engine, units
from thermaflow.learning.elements import ELEMENTS, element_predictors
from thermaflow.physics.elasticity import Moduli, elastic_tensor
from thermaflow.physics.probe.measures import measures
from thermaflow.physics.probe.response import loosely_relaxed, respond
from thermaflow.physics.probe.springs import fit_springs
from thermaflow.physics.relaxation import Convergence
from thermaflow.records import Evaluation

EMT_ENGINE = as_engine("emt")


def probed(crystal, evaluate=EMT_ENGINE.evaluate):
    return respond(loosely_relaxed(crystal, evaluate), evaluate)


def test_springs_are_the_derivatives_of_a_pair_potential():
    depth, size = 1.0, 2.5

    def evaluate(cells):
        for cell in cells:
            cell.calc = LennardJones(epsilon=depth, sigma=size, rc=3.5)
        return [
            Evaluation(c, c.get_potential_energy(), c.get_forces(), c.get_stress(voigt=False))
            for c in cells
        ]

    springs = fit_springs(probed(bulk("Cu", "hcp", a=2.8), evaluate))
    nearest = springs.bonds.lengths < 3
    r, unit = springs.bonds.lengths[nearest], springs.bonds.vectors[nearest]
    unit = unit / r[:, None]
    second = 4 * depth * (156 * size**12 / r**14 - 42 * size**6 / r**8)
    third = 4 * depth * (-2184 * size**12 / r**15 + 336 * size**6 / r**9)
    along = np.einsum("bi,bij,bj->b", unit, springs.stiffness[nearest], unit)
    assert along == pytest.approx(second, rel=0.05)
    assert springs.cubic[nearest, 0] == pytest.approx(third, rel=0.1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_highest_frequency_is_that_of_finite_displacements(tmp_path):
    response = probed(bulk("Ni"))
    phonons = Phonons(response.rest.atoms, EMT(), supercell=(4, 4, 4), name=tmp_path / "ni")
    phonons.run()
    phonons.read()
    highest = phonons.band_structure(np.array([[0.5, 0, 0], [0.5, 0.5, 0]])).max() / units.THZ_TO_EV
    assert np.exp(measures(response)["log_highest_frequency"]) == pytest.approx(highest, rel=0.07)


def test_the_moduli_are_those_with_relaxed_ions():
    response = probed(bulk("Ni", "hcp", a=2.5))
    tensor = elastic_tensor(
        response.rest.atoms, 0.005, lambda cells: EMT_ENGINE.relax(cells, "ions", Convergence())
    )
    found, hill = measures(response), Moduli.hill(tensor)
    assert np.exp(found["log_bulk_modulus"]) == pytest.approx(hill.bulk, rel=0.06)
    assert np.exp(found["log_shear_modulus"]) == pytest.approx(hill.shear, rel=0.06)


def test_a_turned_supercell_has_the_same_measures():
    other = bulk("Al", cubic=True).repeat((2, 1, 1))
    other.rotate(37, (1, 2, 3), rotate_cell=True)
    plain, turned = (measures(probed(each)) for each in (bulk("Al"), other))
    assert turned["log_kappa_300nm"] == pytest.approx(plain["log_kappa_300nm"], abs=0.15)
    assert turned["log_shear_modulus"] == pytest.approx(plain["log_shear_modulus"], abs=0.05)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.dictionaries(
        st.sampled_from(["H", "He", "O", "S", "C", "I", "Au", "Na", "Fr", "La", "U", "Zr", "Rf"]),
        st.sampled_from([0.25, 1, 2, 7]),
        min_size=1,
    )
)
def test_element_predictors_are_finite_however_a_formula_is_written(amounts):
    found = element_predictors("".join(f"{s}{n}" for s, n in amounts.items()))
    assert tuple(found) == ELEMENTS and np.isfinite(list(found.values())).all()
    again = element_predictors("".join(f"{s}{2 * n}" for s, n in reversed(amounts.items())))
    assert again == pytest.approx(found)
