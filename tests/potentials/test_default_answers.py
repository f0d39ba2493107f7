"""The shipped weights, through whole campaigns, against DFT."""

import json
from importlib.resources import files

import ase.io
import numpy as np
import pandas as pd
import pytest
from ase.build import bulk
from jobflow import JobStore, run_locally
from maggma.stores import MemoryStore

from thermaflow.engines.accuracy import kappa_interval
from thermaflow.engines.potential import PotentialEngine
from thermaflow.engines.weights import EMBEDDED
from thermaflow.physics.anchoring.errors import errors
from thermaflow.records import Evaluation
from thermaflow.storage.results import ResultStore
from thermaflow.structures.prototypes import build_prototype
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.graph import build_flow

DATA = files("thermaflow") / "data"
PBE = {"functional": "PBE"}
# Hill's bulk and shear moduli in GPa: PBE, from the Materials Project.
MODULI = {
    "diamond:C": (435, 520),
    "zincblende:BAs": (132, 125),
    "zincblende:GaSb": (45, 29),
    "bcc:Mo": (262, 124),
    "bcc:W": (304, 148),
}


def rows(materials, properties, **more):
    campaign = Campaign.from_dict({"materials": materials, "properties": properties, **more})
    store = JobStore(MemoryStore())
    run_locally(build_flow(campaign), store=store, log=False, raise_immediately=True)
    return ResultStore.of(store).rows(campaign.material_ids)


def test_covalent_crystals_and_refractory_metals_have_pbes_moduli():
    found = rows([*MODULI], "elasticity", engine=PBE)
    for row, expected in zip(found, MODULI.values(), strict=True):
        assert (row["bulk_modulus_hill"], row["shear_modulus"]) == pytest.approx(expected, rel=0.2)


def test_soft_bcc_metals_are_stable_and_have_pbes_bulk_moduli():
    expected = {"Li": 14.0, "Na": 7.5, "K": 3.6, "Rb": 2.8, "Cs": 2.0, "Ba": 8.9}
    for row in rows([f"bcc:{name}" for name in expected], "elasticity", engine=PBE):
        assert row["status"] == "ok", row["reason"]
        assert row["bulk_modulus_hill"] == pytest.approx(expected[row["name"]], rel=0.2)


def test_nudging_and_alloying_change_no_model():
    crystal = build_prototype("half-heusler:ZrNiSn")[1]
    nudged, alloy = crystal.copy(), crystal.repeat((2, 1, 1))
    nudged.positions[1, 0] += 0.02
    alloy[list(alloy.symbols).index("Zr")].symbol = "Hf"
    found = rows([crystal, nudged, alloy, "half-heusler:HfNiSn"], "elasticity")
    for field in ("volume_per_atom", "bulk_modulus_hill", "shear_modulus"):
        parent, moved, mixed, other = (row[field] for row in found)
        assert moved == pytest.approx(parent, rel=2e-3)
        assert mixed == pytest.approx((parent + other) / 2, rel=0.1)
    table = pd.read_csv(DATA / "half_heusler" / "computed.csv", index_col="name")
    for field in ("volume_per_atom", "bulk_modulus_hill", "debye_temperature"):
        assert found[3][field] == pytest.approx(table.loc["HfNiSn", field], rel=2e-3)


def test_pbesol_shrinks_crystals_as_dft_does_and_leaves_energies_with_pbe():
    """Lattice constants of PBE and PBEsol, from all-electron calculations."""
    lattices = {"diamond:Si": (5.47, 5.43), "rocksalt:NaCl": (5.70, 5.60), "fcc:Cu": (3.63, 3.57)}
    plain, default = (rows([*lattices], "cohesive_energy", engine=each) for each in (PBE, None))
    for before, after, (pbe, pbesol) in zip(plain, default, lattices.values(), strict=True):
        ratio = after["volume_per_atom"] / before["volume_per_atom"]
        assert ratio == pytest.approx((pbesol / pbe) ** 3, abs=0.012)
        assert after["cohesive_energy"] == pytest.approx(before["cohesive_energy"], abs=1e-3)
        assert (before["functional"], before["energy_functional"]) == ("PBE", "PBE")
        assert (after["functional"], after["energy_functional"]) == ("PBEsol", "PBE")
        assert after["engine_id"] != before["engine_id"]


def test_a_conductivity_is_near_dfts_and_its_interval_holds_it():
    """NaCl with PBE, on the footing of PhononDB, which has 7.2 W/(m K)."""
    settings = {"preset": "three_phonon", "mesh": 19, "temperatures": [300]}
    [row] = rows(["rocksalt:NaCl"], "conductivity", engine=PBE, settings={"conductivity": settings})
    [[low, high]] = row["kappa_interval"]
    assert row["kappa"] == pytest.approx([7.2], rel=0.25)
    assert low < 7.2 < high < 4 * low
    assert row["kappa_interval_calibrated"]
    assert row["sampling_temperature"] == 0


@pytest.mark.parametrize(
    ("change", "elements"),
    [
        ({"fit_residual": 0.5}, []),
        ({"softness": 12}, []),
        ({"kappa_error": [4]}, []),
        ({}, ["Pu"]),
        ({"sampling_temperature": 300}, []),
    ],
)
def test_the_interval_widens_with_each_reason_to_doubt(change, elements):
    plain = {"kappa": [10], "kappa_error": [0.2], "fit_residual": 0.05, "softness": 1.5}
    [narrow], [wide] = (
        kappa_interval(*given, EMBEDDED, is_dft=False)["kappa_interval"]
        for given in [(plain, ["Si"]), (plain | change, ["Si", *elements])]
    )
    assert 1.05 * wide[0] < narrow[0] < 10 < narrow[1] < wide[1] / 1.05


def test_rows_give_the_errors_that_were_measured_for_their_model():
    measured = json.loads((DATA / "typical_errors.json").read_text())[EMBEDDED]
    [ours], [other] = (rows([bulk("Al")], "relaxation", engine=each) for each in (None, "emt"))
    assert (
        ours["kappa_typical_error"]
        == measured.get("kappa", measured["kappa_development"])["median"]
    )
    assert ours["shear_modulus_typical_error"] == measured["shear_modulus"]["median"]
    assert (other["kappa_typical_error"], other["functional"]) == (None, None)


def test_the_shipped_half_heuslers_rank_as_the_papers_do():
    ours, theirs = (
        pd.read_csv(DATA / "half_heusler" / name)
        for name in ("computed.csv", "tranas2022_kappa_500K.csv")
    )
    table = ours.merge(theirs)
    assert len(table) == 119
    assert np.median(np.abs(table["kappa_500K"] / table["kappa_500K_W_mK"] - 1)) < 0.25
    assert table["kappa_500K"].corr(table["kappa_500K_W_mK"], "spearman") > 0.85


def test_forces_on_independent_dft_cells(shared_data):
    """NbIrSn has no DFT cell in the training set, and these are twice the size of its cells."""
    cells = ase.io.read(shared_data / "half_heusler" / "dft_cells" / "NbIrSn.extxyz", ":")
    dft = [Evaluation(each, 0.0, each.get_forces(), 0.0) for each in cells]
    published, ours = (
        errors(engine.evaluate(cells), dft).force
        for engine in (PotentialEngine("7net-l3i5"), PotentialEngine())
    )
    assert ours < published / 2
