"""Anchoring through the campaign's graph, with EMT scheduled as if it were DFT."""

import dataclasses

import pytest
from ase.build import bulk
from fakes import PretendDft
from helpers import alloy
from jobflow import JobStore, run_locally
from maggma.stores import MemoryStore

from thermaflow import api
from thermaflow.engines.calculator import EmtEngine
from thermaflow.engines.potential import PotentialEngine
from thermaflow.errors import InputError, UnconvergedError
from thermaflow.physics.anchoring.cells import displaced_cell
from thermaflow.physics.relaxation import Convergence
from thermaflow.storage.results import ResultStore
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.graph import build_flow

SMALL = {"cell_atoms": 4, "max_cells": 3}
PBE = {"functional": "PBE"}
UNDISPLACED = 3  # EMT's gold is so much denser than PBE's that two do not bracket its volume


def run(campaign, store=None):
    store = store or JobStore(MemoryStore())
    campaign = Campaign.from_dict(campaign)
    results = ResultStore.of(store)
    results.prepare()
    run_locally(build_flow(campaign, results), store=store, log=False, raise_immediately=True)
    return results.rows(campaign.material_ids)


def anchored(*materials, properties="relaxation", **settings):
    anchoring = {"dft": PretendDft(), **SMALL, **settings}
    return {
        "materials": [*materials],
        "properties": properties,
        "anchoring": anchoring,
        "engine": PBE,
    }


@pytest.fixture
def calls(monkeypatch):
    """The cells that the DFT engine has finished; `calls.before(n)` may raise."""

    class Calls(list):
        def before(self, number):
            pass

    done, started = Calls(), []

    def calculate(engine, cells):
        started.append(cells)
        done.before(len(started))
        done.extend(cells)
        return EmtEngine.calculate(engine, cells)

    monkeypatch.setattr(PretendDft, "calculate", calculate)
    return done


def test_a_compound_gets_the_volume_and_modulus_of_its_dft(tmp_path):
    plain = {"materials": ["fcc:Au"], "properties": "bulk_modulus,cohesive_energy"}
    [teacher], [untuned] = run(plain | {"engine": "emt"}), run(plain)
    campaign = anchored("fcc:Au", properties=plain["properties"], max_cells=5, target=0.001)
    [row] = api.run(campaign, out=tmp_path, workers=1).rows
    assert (row["status"], row["fidelity"], untuned["fidelity"]) == ("ok", "anchored", "potential")
    assert row["volume_per_atom"] == pytest.approx(teacher["volume_per_atom"], rel=0.005)
    assert row["bulk_modulus"] == pytest.approx(teacher["bulk_modulus"], rel=0.1)
    assert row["cohesive_energy"] == pytest.approx(untuned["cohesive_energy"], abs=1e-3)
    assert (row["anchor_cells"], row["anchor_target_met"]) == (5, False)
    assert row["anchor_force_error"] < row["anchor_force_error_untuned"] / 2
    assert api.run(campaign, out=tmp_path, workers=1).jobs_run == 0


def test_cells_stop_at_the_target(calls):
    [row] = run(anchored("fcc:Au", max_cells=8, target=0.5))
    assert (row["anchor_cells"], row["anchor_target_met"], len(calls)) == (3, True, UNDISPLACED + 3)


def test_a_family_shares_one_model_and_marks_what_it_lacks(calls):
    materials = [alloy("Cu", "Au"), alloy("Au", "Cu"), "fcc:Ag", "fcc:Pt", "fcc:Pd"]
    rows = run(anchored(*materials, scope="family"))
    assert len(calls) == 3
    assert len({row["volume_per_atom"] for row in rows}) == 5
    seen = {symbol for cell in calls for symbol in cell.symbols}
    assert len(seen) == 4
    for row in rows:
        assert row["fidelity"] == ("anchored" if seen >= set(row["elements"]) else "unanchored")


def test_an_unconverged_cell_is_left_out_and_reported(calls):
    def before(number):
        if number == UNDISPLACED + 2:
            raise UnconvergedError("no self-consistency")

    calls.before = before
    [row] = run(anchored("fcc:Au", max_cells=4))
    assert (row["status"], row["anchor_cells"]) == ("ok", 3)
    [reason] = row["anchor_cells_left_out"]
    assert "no self-consistency" in reason


def test_too_few_cells_fail_with_the_reason(calls):
    def before(number):
        raise UnconvergedError("no self-consistency")

    calls.before = before
    [row] = run(anchored("fcc:Au"))
    assert row["status"] == "failed"
    assert "only 0 of 3" in row["reason"]
    assert "no self-consistency" in row["reason"]


def test_tuning_that_does_harm_is_refused(monkeypatch):
    gold = PotentialEngine(**PBE).relax([bulk("Au")], "cell", Convergence())[0].atoms
    last = displaced_cell(gold, 2, atoms=4).cell.angles()

    def calculate(engine, cells):
        # The held-back cell agrees with the untuned model; the others say twice its forces.
        [found] = PotentialEngine(**PBE).calculate(cells)
        held_back = cells[0].cell.angles() == pytest.approx(last)
        return [dataclasses.replace(found, forces=found.forces * (1.01 if held_back else 2))]

    monkeypatch.setattr(PretendDft, "calculate", calculate)
    [row] = run(anchored("fcc:Au"))
    assert (row["status"], row["volume_per_atom"]) == ("failed", None)
    assert "tuning is refused" in row["reason"]


def test_an_interrupted_run_repeats_no_dft(calls):
    def before(number):
        if number == 3:
            raise KeyboardInterrupt

    calls.before = before
    store = JobStore(MemoryStore())
    with pytest.raises(KeyboardInterrupt):
        run(anchored("fcc:Au"), store)
    assert len(calls) == 2
    [row] = run(anchored("fcc:Au"), store)
    assert (row["status"], len(calls)) == ("ok", UNDISPLACED + 3)
    run(anchored("fcc:Au", max_cells=4, target=0.001), store)
    assert len(calls) == UNDISPLACED + 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"anchoring": {"scope": "famly"}}, "Did you mean 'family'"),
        ({"anchoring": {"cells": 3}}, "unknown anchoring setting 'cells'"),
        ({"anchoring": {"max_cells": 2}}, "max_cells"),
        ({"anchoring": "gpaw"}, "true or a mapping"),
        ({"anchoring": True, "engine": "emt"}, "tunes the engines sevennet and nequix"),
        (
            {"anchoring": {"dft": "gpaw"}, "engine": {"functional": "PBEsol"}},
            "functional is PBEsol",
        ),
        ({"anchoring": {"dft": "emt"}, "materials": ["diamond:Si"]}, "Si: .*does not support Si"),
        ({"anchoring": {"scope": "family"}, "materials": ["NaCl"]}, "NaCl is a bare formula"),
    ],
)
def test_bad_settings_are_named(change, message):
    with pytest.raises(InputError, match=message):
        Campaign.from_dict({"materials": ["fcc:Au"], "properties": "relaxation"} | change)
