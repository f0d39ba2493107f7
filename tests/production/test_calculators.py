"""An ASE calculator's id follows its files and code, and so do its numbers in a live process."""

import os
import sys
from pathlib import Path

import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.calculators.mixing import SumCalculator
from helpers import write_yaml

import thermaflow as tf
from thermaflow.errors import SetupError

COPPER = bulk("Cu", a=3.6)
MODULE = """
from functools import cache
from pathlib import Path
from ase.calculators.emt import EMT
import my_offsets

LOADS = []

class Shifted(EMT):
    def calculate(self, *args, **kwargs):
        super().calculate(*args, **kwargs)
        self.results["energy"] = self.parameters["shift"] + my_offsets.OFFSET + 10

def read(value):
    if isinstance(value, dict | list):
        return sum(map(read, value.values() if isinstance(value, dict) else value))
    path = Path(value.split()[-1])
    return read([str(each) for each in path.iterdir()]) if path.is_dir() else int(path.read_text())

def load(model=(), **others):
    LOADS.append(model)
    return Shifted(shift=read(model or []))

cached = cache(load)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_calculator.py").write_text(MODULE)
    (tmp_path / "my_offsets.py").write_text("OFFSET = 100")
    (tmp_path / "weights").mkdir()
    for name in ("weights/a.pt", "best"):
        (tmp_path / name).write_text("1")
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    monkeypatch.chdir(tmp_path)


def engine_of(factory="load", **arguments):
    return tf.as_engine({"calculator": f"my_calculator.{factory}", "arguments": arguments})


def state(engine):
    return engine.id, engine.evaluate([COPPER])[0].energy


def edit(name, old, new):
    """In a way that leaves the file's size and date as they were."""
    before = Path(name).stat()
    Path(name).write_text(Path(name).read_text().replace(old, new))
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("model", "file"),
    [
        (["weights/a.pt"], "weights/a.pt"),
        ({"committee": [{"file": Path("weights/a.pt")}]}, "weights/a.pt"),
        ("weights", "weights/a.pt"),
        ("best", "best"),
        ("pair_coeff * * HERE/best", "best"),
    ],
)
def test_new_weights_give_a_new_id_and_new_numbers(model, file, tmp_path):
    model = model.replace("HERE", str(tmp_path)) if isinstance(model, str) else model
    engine = engine_of("cached" if isinstance(model, str) else "load", model=model)
    first = state(engine)
    assert state(engine) == first
    edit(file, "1", "2")
    second = state(engine)
    assert (first[1], second[1], first[0] != second[0]) == (111, 112, True)
    edit(file, "2", "1")
    assert state(engine) == first


def test_edited_code_gives_a_new_id_and_new_numbers():
    states = [state(engine_of())]
    for change in [("my_calculator.py", "+ 10", "+ 20"), ("my_offsets.py", "100", "200")]:
        edit(*change)
        states.append(state(engine_of()))
    ids, energies = zip(*states, strict=True)
    assert (len(set(ids)), energies) == (3, (110, 120, 220))


def test_weights_that_change_under_a_running_job_are_refused():
    engine = engine_of(model="best")
    state(engine)
    edit("best", "1", "2")
    with pytest.raises(SetupError, match="changed during the run"):
        engine.evaluate([COPPER])


def test_words_and_work_folders_do_not_count(tmp_path):
    work = str(tmp_path / "work")
    arguments = {"device": "cpu", "directory": work, "scratch_dir": work, "logfile": f"{work}/log"}
    given = {"calculator": "my_calculator.load", "arguments": arguments | {"place": work}}
    before = tf.as_engine(given | {"scratch": ["place"]}).id
    for name in ("cpu", "work"):
        Path(name).mkdir()
        Path(name, "log").write_text("written")
    after = tf.as_engine(given | {"scratch": ["place"]})
    assert (after.id, after.arguments["device"]) == (before, "cpu")


def test_an_installed_calculator_counts_by_its_release():
    from ase import __version__

    assert tf.as_engine(LennardJones).identity()["code"] == {"ase": __version__}
    assert tf.as_engine("emt").id == "657dd8b1a37e7a35d4959a2252c6ccdd"  # as in stored results


def test_a_force_field_maker_loads_its_model_once_and_follows_it():
    from atomate2.forcefields.jobs import ForceFieldRelaxMaker, ForceFieldStaticMaker
    from monty.json import MontyDecoder, jsanitize

    chosen = {"calculator_meta": "my_calculator.load", "calculator_kwargs": {"model": "best"}}
    pair = {"static": ForceFieldStaticMaker(**chosen), "relax": ForceFieldRelaxMaker(**chosen)}
    engine = tf.as_engine(pair)
    sent = jsanitize(engine, strict=True)
    assert sent["maker"]["@class"] == "ForceFieldStaticMaker"
    first = state(engine)
    assert [state(MontyDecoder().process_decoded(sent)) for _ in range(2)] == [first] * 2
    assert len(sys.modules["my_calculator"].LOADS) == 1
    assert tf.as_engine(ForceFieldStaticMaker(name="mine", **chosen)).id == first[0]
    edit("best", "1", "2")
    second = state(MontyDecoder().process_decoded(sent))
    assert (first[1], second[1], first[0] != second[0]) == (111, 112, True)
    named = tf.as_engine(ForceFieldRelaxMaker(force_field_name="SevenNet"))
    assert MontyDecoder().process_decoded(jsanitize(named, strict=True)).id == named.id
    assert (named.label, list(named.identity()["packages"])) == ("SevenNet", ["sevenn"])


@pytest.mark.parametrize("calculator", [EMT(), EMT(asap_cutoff=True), LennardJones(sigma=2.3)])
def test_a_calculator_object_is_built_again(calculator):
    fresh = tf.as_engine(calculator)
    expected = calculator.get_potential_energy(COPPER)
    assert state(tf.as_engine(calculator)) == state(fresh) == (fresh.id, expected)


def test_a_calculator_that_cannot_be_built_again_gets_a_hint():
    class Local(EMT):
        pass

    altered = EMT()
    altered.ignored_changes = {"cell"}
    for given, hint in [
        (SumCalculator([EMT()]), '"calculator": "ase.calculators.mixing.SumCalculator"'),
        (altered, '"calculator": "ase.calculators.emt.EMT"'),
        (Local(), "from my_calculator import Local"),
        ("my_calculator.py", "as in my_calculator.MyCalculator"),
        ("absent.Calculator", "beside the campaign file"),
    ]:
        with pytest.raises(tf.InputError, match=hint):
            tf.as_engine(given).check_installed()


def test_workers_find_a_module_beside_the_campaign(tmp_path, monkeypatch):
    engine = {"calculator": "my_calculator.load", "arguments": {"model": "weights"}}
    campaign = {"materials": ["fcc:Cu"], "engine": engine, "properties": ["relaxation"]}
    monkeypatch.chdir(tmp_path / "weights")
    [row] = tf.run(write_yaml(tmp_path / "c.yaml", campaign), tmp_path / "out", workers=1).rows
    assert row["energy_per_atom"] == 111
