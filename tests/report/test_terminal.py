import json
import time

import pytest

import thermaflow as tf
from thermaflow.cli import output
from thermaflow.cli.main import main
from thermaflow.cli.tables import print_rows

COMPUTE = ["compute", "fcc:Al", "--engine", "emt", "--properties", "conductivity"]


def printed(capsys):
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 120
    assert text.replace("\n", "").isprintable()
    return " ".join(text.split())


@pytest.mark.parametrize("command", ["results", "status"])
def test_every_status_fits_120_columns_and_says_what_to_try(varied, capsys, command):
    assert main([command, str(varied)]) == 0
    assert "What to try: The crystal lowers its energy" in printed(capsys)


def test_each_temperature_has_a_line_with_the_tensor(aluminium, capsys):
    lists = ("temperatures", "kappa", "kappa_error", "kappa_interval", "kappa_tensor")
    lists += ("kappa_reasons",)
    print_rows([aluminium | {name: aluminium[name] * 2 for name in lists} | {"name": "x" * 300}])
    text = printed(capsys)
    assert text.count("500 4.335 1.6–11 4.335 4.335 4.335") == 2
    assert "probably a metal" in text


def test_a_log_names_the_running_job_while_none_ends(capsys, monkeypatch):
    monkeypatch.setattr(output, "LOG_SECONDS", 0.01)
    with output.progress_bar("jobs") as show:
        show(1, 2)
        show.running(["Si force constants"])
        logged = ""
        while "Si force constants" not in logged:
            time.sleep(0.01)
            logged += capsys.readouterr().err
    assert "1/2 jobs" in logged


def test_compute_reaches_any_setting_and_reports_each_stage(tmp_path, capsys, monkeypatch):
    stages = set()
    monkeypatch.setattr(output.Progress, "running", lambda _, names: stages.update(names))
    settings = [
        "conductivity.sampling.temperature=500",
        "conductivity.sampling.supercell = [3, 3, 3]",
        "conductivity.sampling.error_target=null",
        "conductivity.isotopes=false",
        "conductivity.mesh=7",
        "relaxation.force_tolerance=2e-3",
    ]
    words = [*COMPUTE, "--temperature", "400", "--out", str(tmp_path), "--workers", "1", "--json"]
    assert main([*words, *(f"--set={each}" for each in settings)]) == 0
    [row] = json.loads(capsys.readouterr().out)
    assert (row["sampling_temperature"], row["supercell_atoms"], row["mesh"]) == (500, 27, [7] * 3)
    assert row["properties"]["relaxation"]["settings"]["convergence"]["force_tolerance"] == 0.002
    assert "Al force constants" in stages
    modes = tf.curves(tmp_path, "Al")["modes"]
    assert 3 < modes["speed_km_s"].max() < 7  # the speed of sound in aluminium is 6.4 km/s


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("conductivity.mesh", "write KEY=VALUE"),
        ("conductivity..mesh=3", "write KEY=VALUE"),
        ("conductivty.mesh=3", "Did you mean 'conductivity'"),
        ("conductivity.sampling.temperatur=3", "Did you mean 'temperature'"),
        ("conductivity.mesh=[3, 3", "not valid YAML"),
        ("conductivity.mesh=many", "mesh = 'many'"),
        ("engine.name=gpaw", "clashes"),
        ("materials.x=1", "clashes"),
    ],
)
def test_a_bad_setting_is_named(setting, message, tmp_path, capsys):
    assert main([*COMPUTE, "--out", str(tmp_path / "out"), "--set", setting]) == 2
    assert message in capsys.readouterr().err


def test_the_estimate_counts_shared_forces_once_and_quick_as_less(tmp_path):
    def steps(properties, material="diamond:Si", **conductivity):
        campaign = {"materials": [material], "engine": "gpaw", "properties": properties}
        planned = tf.dry_run(campaign | {"settings": {"conductivity": conductivity}}, tmp_path)
        return {each["step"]: (each["jobs"], each["seconds"]) for each in planned["steps"]}

    alone, quick = steps("conductivity"), steps("conductivity", preset="quick")
    together = steps("phonons,thermal_expansion,conductivity")
    assert together["force_constants"] == alone["force_constants"]
    assert together["phonons"][1] < 1 > together["thermal_expansion"][1]
    assert all(quick[step][1] < alone[step][1] / 3 for step in ("force_constants", "conductivity"))
    apart = quick["force_constants"][1] + steps("phonons")["force_constants"][1]
    both = steps("phonons,conductivity", preset="quick")
    assert both["force_constants"] == (2, pytest.approx(apart))


def test_the_estimate_follows_the_work_that_is_asked_for(tmp_path):
    def seconds(**sampling):
        settings = {"conductivity": {"sampling": sampling}}
        campaign = {"materials": ["diamond:Si"], "engine": "gpaw", "properties": ["conductivity"]}
        steps = tf.dry_run(campaign | {"settings": settings}, tmp_path)["steps"]
        return next(each["seconds"] for each in steps if each["step"] == "force_constants")

    fixed = {"error_target": None, "supercell": [3, 3, 3]}
    few, many = (seconds(configurations=count, **fixed) for count in (20, 100))
    assert 4 < many / few <= 5
    assert seconds(error_target=None) > 4 * few  # in over three times as many atoms
