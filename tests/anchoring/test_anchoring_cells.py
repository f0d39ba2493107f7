import itertools

import numpy as np
import pytest
from ase.build import bulk
from hypothesis import given, settings
from hypothesis import strategies as st

from thermaflow.engines.gpaw import GpawEngine
from thermaflow.engines.quick_gpaw import QuickGpawEngine
from thermaflow.physics.anchoring.cells import displaced_cell, superlattices
from thermaflow.physics.anchoring.coverage import covering_order
from thermaflow.physics.anchoring.kpoints import even_kpoints
from thermaflow.physics.geometry import nearest_neighbor_distance
from thermaflow.structures.prototypes import build_prototype

CRYSTALS = ["half-heusler:ZrNiSn", "wurtzite:AlN", "rocksalt:NaCl", "fluorite:CaF2"]


def crystal(text):
    return build_prototype(text)[1]


def test_superlattices_of_fcc():
    lattice = bulk("Cu", a=1).cell.array
    assert len(superlattices(lattice, 2)) == 2  # those of L1₀ and L1₁
    cube = superlattices(lattice, 4)[0] @ lattice
    assert cube @ cube.T == pytest.approx(np.eye(3))


@given(st.sampled_from(CRYSTALS), st.integers(0, 500))
def test_a_displaced_cell_is_small_sound_and_repeatable(text, number):
    start = crystal(text)
    cell = displaced_cell(start, number)
    assert len(cell) == 12
    assert cell.symbols.formula.reduce()[0] == start.symbols.formula.reduce()[0]
    assert cell.get_volume() / 12 == pytest.approx(start.get_volume() / len(start), rel=0.08)
    assert 0.8 < nearest_neighbor_distance(cell) / nearest_neighbor_distance(start) < 1
    assert cell == displaced_cell(start, number)
    assert cell != displaced_cell(start, number + 3)


@settings(max_examples=8)
@given(st.sampled_from(CRYSTALS), st.integers(0, 2), st.integers(2, 24))
def test_kpoints_come_in_pairs_and_integrate_short_waves(text, number, count):
    cell = displaced_cell(crystal(text), number)
    points = even_kpoints(cell, count)
    assert len(points) <= count
    sums = points[:, None] + points
    assert (np.abs(sums - sums.round()).max(axis=2) < 1e-9).sum() == len(points)
    if count >= 12:
        shortest = np.eye(3)[cell.cell.lengths().argmin()]
        assert abs(np.exp(2j * np.pi * points @ shortest).mean()) < 1e-9


def test_the_fewest_crystals_cover_the_elements():
    names = ["ZrNiSn", "ZrNiPb", "ZrCoSb", "TiCoSb", "HfPtPb", "TiNiSn"]
    order = covering_order([crystal(f"half-heusler:{name}") for name in names], 8)
    elements = {s for index in order[:3] for s in crystal(f"half-heusler:{names[index]}").symbols}
    assert len(elements) == 9
    assert sorted(order[:6]) == list(range(6))


def test_a_long_order_returns_to_a_rare_element_and_a_longer_one_only_adds():
    sites = [["Ti", "Zr", "Hf", "Nb"], ["Co", "Ni", "Pd", "Pt"], ["Sn", "Sb", "Ge", "Bi"]]
    names = ["KMgP", *map("".join, itertools.product(*sites))]
    crystals = [crystal(f"half-heusler:{name}") for name in names]
    order = covering_order(crystals, 60)
    assert (order.count(0), len(set(order))) == (3, 58)
    assert covering_order(crystals, 46) == order[:46]


@pytest.mark.gpaw
def test_quick_gpaw_gives_the_forces_and_pressure_of_a_high_cutoff():
    cell = crystal("half-heusler:ZrNiSn")
    cell.positions[1] += 0.05
    shared = {"functional": "PBEsol", "kpoints": (3, 3, 3), "magnetic": False}
    [quick] = QuickGpawEngine(**shared).evaluate([cell])
    [careful] = GpawEngine(cutoff=900, **shared).evaluate([cell])
    assert quick.forces == pytest.approx(careful.forces, abs=0.01)
    assert quick.stress == pytest.approx(careful.stress, abs=0.6 / 160.2)  # 4.6 GPa uncorrected


@pytest.mark.parametrize("crystal", [bulk("Au"), bulk("W"), bulk("Mg"), bulk("Si")], ids=str)
def test_rounding_does_not_change_the_cells(crystal):
    rng = np.random.default_rng(0)
    for number in range(3):
        nudged = crystal.copy()
        nudged.set_cell(crystal.cell * (1 + 1e-7) + rng.normal(0, 1e-12, (3, 3)), scale_atoms=True)
        ours, theirs = (displaced_cell(each, number, atoms=8) for each in (crystal, nudged))
        np.testing.assert_allclose(ours.cell, theirs.cell, atol=1e-4)
        np.testing.assert_allclose(ours.positions, theirs.positions, atol=1e-4)
