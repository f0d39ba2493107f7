import numpy as np
import pytest
from ase.data import atomic_numbers
from ase.spacegroup import crystal
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.core import Element
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from thermaflow.errors import InputError
from thermaflow.learning.active_sampling import Components, Coverage
from thermaflow.learning.dataset import Sample, build_dataset
from thermaflow.learning.elements import element_predictors
from thermaflow.properties.features import features_of
from thermaflow.structures.prototypes import build_prototype
from thermaflow.studies.half_heusler.allen import ALLEN
from thermaflow.studies.half_heusler.campaign import Candidates
from thermaflow.studies.half_heusler.features import tabulated_features
from thermaflow.studies.half_heusler.sites import (
    arrangements,
    canonical,
    sites_in,
    sites_of,
    valence_electrons,
)
from thermaflow.workflow.campaign import Campaign

three_elements = st.lists(st.sampled_from(sorted(ALLEN)), min_size=3, max_size=3, unique=True)


def test_the_allen_table_is_not_shifted():
    # Configuration energies in eV, as the mendeleev package quotes them from Allen's papers.
    energies = {
        "H": 13.61,
        "Ti": 8.17,
        "Sn": 10.79,
        "Ba": 5.21,
        "Hf": 6.83,
        "Pt": 10.16,
        "Bi": 11.9,
    }
    for symbol, energy in energies.items():
        assert ALLEN[symbol] == pytest.approx(0.169 * energy, abs=0.01)
    assert sorted(atomic_numbers[symbol] for symbol in ALLEN) == list(range(1, 87))
    assert ALLEN["La"] == ALLEN["Lu"]
    both = [
        (ALLEN[s], Element(s).X) for s in ALLEN if Element(s).block in "sp" and s in "LiNaKBCOF"
    ]
    assert np.abs(np.diff(both)).max() < 0.25


def test_the_features_of_zrnisn():
    row = {"volume_per_atom": 19.0, "density": 7.8, "kappa_slack": 20.0}
    row |= {"debye_temperature_voigt": 380.0, "bulk_modulus_hill": 130.0}
    samples = [Sample(name, name, row, None) for name in ("ZrNiSn", "NaCl", "UNiSn")]
    data = build_dataset(samples, "kappa", ["tier1"])
    masses, allen, radii = (
        [0.4944, 89.543, 14.163],
        [0.7021, 1.6747, 0.1454],
        [0.7086, 1.46, 0.1236],
    )
    assert data.X[0] == pytest.approx([*masses, *allen, *radii, 57, 7.8, 20, 380, 130], rel=1e-3)
    assert build_dataset(samples, "kappa", ["tier0"]).X.tolist() == [data.X[0, :11].tolist()]
    assert "1:1:1" in data.left_out[0]["reason"]
    assert "no electronegativity for U" in data.left_out[1]["reason"]


@given(three_elements, st.sampled_from([1, (2, 1, 1), (1, 2, 3)]))
def test_the_4c_site_is_found_in_any_cell(elements, repeats):
    name, crystal = build_prototype(f"half-heusler:{''.join(elements)}")
    crystal = crystal.repeat(repeats)[::-1]
    crystal.translate([0.3, 1.1, -2.0])
    assert sites_in(crystal) == canonical(elements) == canonical(elements[::-1])
    assert sorted(sites[1] for sites in arrangements(elements)) == sorted(elements)
    assert tabulated_features(name) == tabulated_features("".join(sorted(elements)))


def test_electron_counts():
    counts = {"ZrNiSn": 18, "LiZnSb": 18, "LaPtSb": 18, "HfAuAl": 18, "BaBiK": 8, "LiBSi": 8}
    assert {name: sum(map(valence_electrons, sites_of(name))) for name in counts} == counts


def test_candidates_are_filtered_and_listed_once():
    lists = [["Ti", "Zr", "Sn"], ["Ni", "Co"], ["Sn", "Sb", "Ti"]]
    names = [text.split(":")[1] for text in Candidates(elements=lists).inputs()]
    assert names == ["TiNiSn", "TiCoSb", "ZrNiSn", "ZrNiTi", "ZrCoSb", "SnCoSb"]
    assert len(Candidates(elements=lists, electrons="any").inputs()) == 12
    both = {"names": "SnNiZr, NiZrSn, ScPtBi", "exclude": "tranas2022"}
    assert Candidates(**both).inputs() == ["half-heusler:NiZrSn", "half-heusler:ScPtBi"]
    assert Candidates(**both, site="energy").inputs() == ["ScPtBi"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({}, "give `names`"),
        (None, "give `names`"),
        ({"names": ["ZrNi2Sn"]}, "not a half-Heusler's name"),
        ({"names": ["ZrZrSn"]}, "not a half-Heusler's name"),
        ({"elements": [["Zr"], ["Ni"]]}, "at least 3"),
        ({"elements": [["Zr"], ["ni"], ["Sn"]]}, "'ni' is not an element"),
        ({"elements": [["Zr"], ["Ni"], ["Sb"]]}, "none has 8 or 18 valence electrons"),
        ({"names": "ZrNiSn", "exclude": "tranas2022"}, "all are excluded"),
        ({"names": "ZrNiSn", "site": "4c"}, "'given' or 'energy'"),
    ],
)
def test_bad_candidates_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        Campaign.from_dict({"half_heuslers": spec, "properties": ["elasticity"]})


def test_components_are_scikit_learns():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(50, 6)) @ generator.normal(size=(6, 6)) * [1, 1e3, 1, 1, 1e-3, 1]
    ours, theirs = Components.of(X), PCA().fit(scale(X))
    points = theirs.transform(scale(X))[:, :2]
    assert ours.explained_variance == pytest.approx(theirs.explained_variance_ratio_)
    assert np.abs(ours.coordinates(X)) == pytest.approx(np.abs(points) * np.sqrt(49 / 50))
    assert ours.explained_by_feature == pytest.approx((points @ theirs.components_[:2]).var(axis=0))


def test_one_pick_covers_its_neighbours():
    points = np.array([0, 1, 2, 3, 4.5, 20, 21, -6.0])[:, None]
    coverage = Coverage(points, np.arange(4))
    assert coverage.radius == 2
    assert coverage.picks() == [(6, 18), (7, 6)]
    assert coverage.covered.tolist() == [True] * 5 + [False] * 3
    assert [doubt is None for doubt in coverage.doubts()] == coverage.covered.tolist()


@given(st.integers(0, 1000), st.integers(2, 20))
def test_picks_get_nearer_and_end_once_all_is_covered(seed, known):
    points = np.random.default_rng(seed).standard_t(2, (40, 2))
    coverage = Coverage(points, np.arange(known))
    rows, distances = zip(*coverage.farthest_first(), strict=True)
    assert sorted(rows) == list(range(known, 40))
    assert list(distances) == sorted(distances, reverse=True)
    after = Coverage(points, np.array([*range(known), *(row for row, _ in coverage.picks())]))
    assert after.distances.max() <= coverage.radius


def test_an_element_with_twenty_atoms_in_its_cell_is_no_mistyped_oxide():
    sites, cellpar = [(0.0636,) * 3, (0.125, 0.2022, 0.4522)], [6.0] * 3 + [90] * 3
    found = features_of(crystal("Mn2", sites, spacegroup=213, cellpar=cellpar))
    assert found.probe["log_atoms"] == pytest.approx(np.log(20))
    assert element_predictors(found.formula) == element_predictors("Mn")
