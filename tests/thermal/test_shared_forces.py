import pytest
from ase.build import bulk
from jobflow import JobStore
from maggma.stores import MemoryStore

import thermaflow
from thermaflow import api
from thermaflow.engines.registry import as_engine
from thermaflow.errors import InputError
from thermaflow.properties import progress
from thermaflow.storage.results import ResultStore

SMALL = {"mesh": 5, "sampling": {"supercell": 32, "error_target": None}}


def run(out, properties, **settings):
    campaign = {"materials": ["fcc:Cu"], "engine": "emt", "properties": properties}
    return api.run(campaign | {"settings": settings}, out=out, workers=1)


def test_three_properties_share_their_forces_and_temperatures(tmp_path):
    names = ["conductivity", "phonons", "thermal_expansion"]
    found = run(tmp_path, names, conductivity=SMALL | {"temperatures": [400, 250]})
    [row] = found.rows
    assert found.jobs_run == 2 + len(names)
    assert row["temperatures"] == [400, 250]
    assert row["kappa"][0] < row["kappa"][1]
    assert row["entropy"][0] > row["entropy"][1]
    assert row["thermal_volume"][0] > row["thermal_volume"][1]
    assert "probably a metal" in row["kappa_warnings"][-1]


def test_different_temperatures_in_one_campaign_are_refused(tmp_path):
    settings = {"phonons": {"temperatures": [100]}, "conductivity": {"temperatures": [200]}}
    with pytest.raises(InputError, match="different temperatures"):
        run(tmp_path, list(settings), **settings)


def test_a_row_never_lists_values_under_other_temperatures(tmp_path):
    run(tmp_path, ["conductivity"], conductivity=SMALL | {"temperatures": [300]})
    later = {"temperatures": [100, 200], "sampling": SMALL["sampling"]}
    run(tmp_path, ["phonons"], phonons=later)
    [row] = thermaflow.results(tmp_path)
    assert (row["temperatures"], len(row["entropy"])) == ([100, 200], 2)
    assert row.get("kappa") is None


def test_ten_temperatures_take_about_the_forces_of_three(tmp_path):
    three, ten = (
        run(
            tmp_path / str(len(each)), ["conductivity"], conductivity=SMALL | {"temperatures": each}
        )
        for each in ([250, 450, 700], list(range(250, 701, 50)))
    )
    assert ten.rows[0]["configurations"] == three.rows[0]["configurations"]
    assert ten.rows[0]["kappa"][::9] == pytest.approx(three.rows[0]["kappa"][::2], rel=0.05)


def test_an_interrupted_sampling_repeats_no_saved_forces(monkeypatch):
    monkeypatch.setattr(progress, "SAVING_SECONDS", 0)
    cells, store, asked = (
        [bulk("Cu", a=3.5 + i / 20) for i in range(4)],
        ResultStore.of(JobStore(MemoryStore())),
        [],
    )

    def evaluate(some):
        asked.extend(some)
        return as_engine("emt").evaluate(some)

    progress.Progress(evaluate, store, "step")(cells[:3])
    resumed = progress.Progress(evaluate, store, "step")
    found = resumed(cells)
    assert asked == cells
    for ours, direct in zip(found, as_engine("emt").evaluate(cells), strict=True):
        assert ours.energy == direct.energy
        assert (ours.stress == direct.stress).all()
    resumed.discard()
    assert store.get_blob(resumed.key) is None
