import json

import pytest
from ase import Atoms
from ase.build import bulk
from fakes import PretendDft
from jobflow import JobStore, run_locally
from maggma.stores import MemoryStore
from monty.json import MontyDecoder, MontyEncoder

from thermaflow import api
from thermaflow.cli.main import main
from thermaflow.errors import InputError
from thermaflow.formats.force_folders import FORMATS, load_folder
from thermaflow.properties.conductivity import ConductivityMaker

QUICK = {"mesh": 7, "sampling": {"supercell": 32, "configurations": 6, "error_target": None}}


def campaign(materials, **settings):
    return {
        "materials": materials,
        "engine": "emt",
        "properties": ["conductivity"],
        "settings": {"conductivity": QUICK | settings},
    }


def test_a_new_mesh_repeats_no_forces_and_the_export_gives_the_stored_value(tmp_path, capsys):
    first = api.run(campaign(["fcc:Cu"]), out=tmp_path, workers=1)
    [row] = first.rows
    assert (row["status"], row["temperatures"]) == ("ok", [300, 500, 700])
    # Expansion and four-phonon scattering make the fall steeper than 1/T.
    assert 7 / 3 < row["kappa"][0] / row["kappa"][2] < (7 / 3) ** 1.5
    assert first.store.get_blob(row["properties"]["conductivity"]["key"])["dispersion"]

    finer = api.run(campaign(["fcc:Cu"], mesh=9), out=tmp_path, workers=1)
    # An export holds one temperature's forces, and a fit over several shares theirs.
    second = api.run(campaign(["fcc:Cu"], mesh=9, temperatures=[300]), out=tmp_path, workers=1)
    assert (first.jobs_run, finer.jobs_run, second.jobs_run) == (3, 1, 2)

    assert main(["export", str(tmp_path), "--material", "Cu", "--to", str(tmp_path / "Cu")]) == 0
    [kappa], [noise] = (
        second.rows[0]["kappa"],
        second.rows[0]["kappa_error_parts"]["configurations"],
    )
    # The files hold nothing of the crystal at rest, so their forces are fitted without a prior.
    for source, error in [("tdep-constants", 1e-3 * kappa), ("tdep-forces", noise)]:
        words = ["--mesh", "9", "--temperature", "300", "--tolerance", "0.02", "--four-phonon"]
        assert main(["kappa", str(tmp_path / "Cu"), *words, "--source", source, "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert found["kappa"] == pytest.approx([kappa], abs=error)
    assert main(["export", str(tmp_path), "--material", "Ag", "--to", str(tmp_path / "Ag")]) == 2


def test_masses_reach_the_conductivity_and_every_export(tmp_path, kappa):
    """Two isotopes of copper on their own sites, and gold whose mixture is a setting."""
    alloy = Atoms("AuCu3", bulk("Cu", a=3.7, cubic=True).positions, cell=[3.7] * 3, pbc=True)
    alloy.set_masses([None, 63, 63, 80])
    alloy.write(path := tmp_path / "alloy.extxyz")
    settings = {"mesh": 5, "tolerance": 0, "isotopes": {"Au": {195: 0.5, 199: 0.5}}}
    settings["sampling"] = QUICK["sampling"] | {"supercell": [2, 2, 2], "configurations": 12}
    settings["sampling"] |= {"temperature": 300, "fourth_order": False}  # phono3py has none
    [row] = api.run(campaign([str(path)], **settings), out=tmp_path / "run", workers=1).rows
    for name in FORMATS:
        words = ["--material", "alloy", "--to", str(tmp_path / name), "--format", name]
        assert main(["export", str(tmp_path / "run"), *words]) == 0
        cell = load_folder(tmp_path / name, f"{name}-constants").constants.cell
        assert sorted(cell.masses) == pytest.approx([63, 63, 80, 196.967], abs=0.01)
        # phono3py's files hold no variances.
        given = ["--isotopes", json.dumps(settings["isotopes"])] * (name == "phono3py")
        found = kappa(tmp_path / name, "--mesh", 5, "--tolerance", 0, *given)
        assert found["kappa"] == pytest.approx(row["kappa"], rel=1e-3)


def test_an_unstable_crystal_has_a_reason_and_no_number(tmp_path):
    [row] = api.run(campaign(["diamond:Cu"]), out=tmp_path, workers=1).rows
    assert (row["status"], row["kappa"]) == ("unstable", None)
    assert "THz at q" in row["reason"]


def test_a_serialised_maker_runs_alone_with_given_born_charges():
    charges = {"CuAu": {"dielectric": 20, "charges": {"Cu": 0.5, "Au": -0.5}}}
    settings = QUICK | {"sampling": QUICK["sampling"] | {"supercell": [3, 3, 3]}}
    maker = ConductivityMaker(
        engine="emt", born_charges=charges, isotopes={"Cu": {63: 1.0}}, **settings
    )
    flow = maker.make("cesium-chloride:CuAu")
    flow = json.loads(json.dumps(flow, cls=MontyEncoder), cls=MontyDecoder)
    responses = run_locally(flow, store=JobStore(MemoryStore()), ensure_success=True, log=False)
    record = responses[flow.output.uuid][1].output
    assert (record["status"], record["reason"]) == ("ok", None)
    assert record["values"]["polar"] is True


def test_dft_gets_one_job_a_configuration_and_the_same_answer():
    records, counts = [], []
    for engine in ("emt", PretendDft()):
        flow = ConductivityMaker(engine=engine, **QUICK).make("fcc:Cu")
        responses = run_locally(flow, store=JobStore(MemoryStore()), ensure_success=True, log=False)
        records.append(responses[flow.output.uuid][1].output)
        counts.append(len(responses))
    assert records[1]["values"]["kappa"] == pytest.approx(records[0]["values"]["kappa"], rel=1e-3)
    assert counts[1] >= counts[0] + records[1]["values"]["configurations"]


def test_the_paper_preset_is_the_papers_protocol(tmp_path):
    [row] = api.run(campaign(["fcc:Cu"], preset="paper", sampling={}), out=tmp_path, workers=1).rows
    assert (row["configurations"], row["supercell_atoms"]) == (50, 27)
    assert row["cutoffs"] == pytest.approx([3.59, 3.59], abs=0.01)
    assert ConductivityMaker(preset="paper").solver_settings().mesh == 35


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"sampling": {"temprature": 3}}, "temperature"),
        ({"sampling": {"configurations": "many"}}, "many"),
        ({"sampling": {"temperature": -1}}, "temperature"),
        ({"mesh": 0}, "mesh"),
        ({"preset": "best"}, "preset"),
    ],
)
def test_bad_settings_are_named_before_anything_runs(settings, name):
    with pytest.raises(InputError, match=name):
        ConductivityMaker(engine="emt", **settings)
