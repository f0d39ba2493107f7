"""VASP's real Makers, POTCAR files and custodian, around a stand-in for the program."""

import shlex
import signal
import sys
from pathlib import Path

import psutil
import pytest
from helpers import is_alive, start, wait_until, write_yaml

import thermaflow as tf

pytestmark = pytest.mark.custodian

PROGRAM = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in_vasp.py"))])
ALUMINIUM = {"materials": ["fcc:Al"], "properties": ["relaxation"]}


@pytest.fixture(autouse=True)
def add_paw_set(tmp_path, monkeypatch):
    from pymatgen.core import SETTINGS

    def add(element):
        (folder / f"POTCAR.{element}").write_text(
            f"  PAW_PBE {element} 01Jan2000\n 3.0\n parameters from PSCTR are:\n"
            f"   VRHFIN ={element}: s2p1\n   LEXCH  = PE\n   TITEL  = PAW_PBE {element} 01Jan2000\n"
            "   POMASS = 27.0; ZVAL   = 3.0 mass and valenz\n   ENMAX  = 240.0; ENMIN  = 180.0 eV\n"
            "   LPAW   = T\n END of PSCTR-controll parameters\n 1.0 2.0\n End of Dataset\n"
        )

    folder = tmp_path / "paw" / "POT_PAW_PBE_64"
    folder.mkdir(parents=True)
    monkeypatch.setenv("PMG_VASP_PSP_DIR", str(folder.parent))
    monkeypatch.setitem(SETTINGS, "PMG_VASP_PSP_DIR", str(folder.parent))
    add("Al")
    return add


def vasp(words=""):
    return {"engine": {"name": "vasp", "command": f"{PROGRAM} {words}", "potcar_set": "PBE_64"}}


def test_a_whole_conductivity_equals_that_of_the_forces_behind_the_program(tmp_path):
    sampling = {"supercell": [3, 3, 3], "configurations": 4, "error_target": None}
    sampling["self_consistent"] = False
    campaign = ALUMINIUM | {"properties": ["conductivity"]}
    campaign["settings"] = {
        "conductivity": {"sampling": sampling, "mesh": 8, "temperatures": [300]}
    }
    [row] = tf.run(campaign | vasp(), tmp_path / "out", workers=1).rows
    [direct] = tf.run(campaign | {"engine": "emt"}, tmp_path / "out", workers=1).rows
    assert (row["status"], row["fidelity"], row["polar"]) == ("ok", "dft", False), row["reason"]
    assert row["volume_per_atom"] == pytest.approx(direct["volume_per_atom"], rel=1e-3)
    assert row["kappa"] == pytest.approx(direct["kappa"], rel=0.01)
    runs = list(tmp_path.glob("out/jobs/*static*/vasp-Al27-*/custodian.json*"))
    assert len(runs) == row["configurations"] == direct["configurations"]


def test_a_users_maker_gives_a_campaigns_row(tmp_path):
    from atomate2.vasp.jobs.matpes import MatPesGGAStaticMaker

    maker = MatPesGGAStaticMaker(run_vasp_kwargs={"vasp_cmd": PROGRAM, "handlers": []})
    [row] = tf.run(ALUMINIUM | {"engine": maker}, tmp_path / "out", workers=1).rows
    assert (row["status"], row["fidelity"], row["functional"]) == ("ok", "dft", "PBE")
    assert row["volume_per_atom"] == pytest.approx(15.93, abs=0.01)  # EMT's


def test_a_crash_is_reported_with_its_last_words_and_its_folder(tmp_path):
    [row] = tf.run(ALUMINIUM | vasp("crash"), tmp_path / "out", workers=1).rows
    assert (row["status"], "severe (174): SIGSEGV" in row["reason"]) == ("failed", True)
    assert (Path(row["reason"].rpartition("see ")[2]) / "INCAR").is_file()


def test_a_missing_paw_set_is_named_and_not_held_against_the_material(tmp_path, add_paw_set):
    campaign = ALUMINIUM | vasp() | {"materials": ["fcc:Au"]}
    with pytest.raises(tf.InputError, match="`potcar_set` to PBE_64"):
        tf.run(campaign | {"engine": {"name": "vasp", "command": PROGRAM}}, tmp_path / "out")
    [lost] = tf.run(campaign, tmp_path / "out", workers=1).lost
    assert "POTCAR.Au" in lost.reason
    add_paw_set("Au")
    assert tf.run(campaign, tmp_path / "out", workers=1).rows[0]["status"] == "ok"


def test_ctrl_c_stops_the_program_that_custodian_started(tmp_path):
    file = write_yaml(tmp_path / "c.yaml", ALUMINIUM | vasp("hang"))
    run = start("thermaflow", "run", file, "--workers", 1, cwd=tmp_path)
    [started] = wait_until(lambda: [t for f in tmp_path.rglob("started") if (t := f.read_text())])
    program = psutil.Process(int(started.split()[0]))
    run.send_signal(signal.SIGINT)
    assert (run.wait(), is_alive(program)) == (1, False)
