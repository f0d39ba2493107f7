import shutil
import subprocess
import sys

import numpy as np
import pytest
from tdep.crystals import COPPER, emt_force_set

from thermaflow.cli.main import main
from thermaflow.formats import tdep

QUICK = ["--mesh", "7", "--temperature", "300"]


@pytest.fixture(scope="module")
def copper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copper")
    tdep.write_force_set(folder, emt_force_set(COPPER, 3, 6))
    return folder


@pytest.fixture
def folder(copper, tmp_path):
    return shutil.copytree(copper, tmp_path / "forces")


@pytest.mark.parametrize(
    ("where", "options", "tolerance"),
    [("reference", [], 0.002), (".", [], 0.03), (".", ["--cutoffs", 7, 6.1], 0.03)],
)
def test_zrnisn_gives_phono3pys_value(shared_data, kappa, where, options, tolerance):
    settings = "--mesh 11 --temperature 500 --solver rta --smearing 0.1 --no-isotopes --tolerance 0"
    found = kappa(shared_data / "force_sets" / "ZrNiSn" / where, *settings.split(), *options)
    assert found["kappa_particle"] == pytest.approx([4.0511], rel=tolerance)
    total = found["kappa_particle"][0] + found["kappa_coherent"][0]
    assert found["kappa"] == pytest.approx([total]) == [np.trace(found["kappa_tensor"][0]) / 3]


@pytest.mark.parametrize(("options", "expected"), [(["--no-polar"], 62.306), ([], 62.468)])
def test_mgo_forces_give_tdeps_value(shared_data, kappa, options, expected):
    settings = ["--mesh", 15, "--temperature", 300, "--cutoffs", 6, 4, "--convention", "tdep"]
    found = kappa(shared_data / "force_sets" / "MgO", *settings, *options)
    assert found["kappa_particle"] == pytest.approx([expected], rel=0.04)
    assert found["polar"] == (not options)


def test_written_folders_give_the_same_answer_from_their_constants(folder, tmp_path, kappa):
    exact = [*QUICK, "--tolerance", 0]
    writes = {"tdep": "a", "phono3py": "b", "shengbte": "c"}
    first = kappa(folder, *exact, *(f"--write-{k}={tmp_path / v}" for k, v in writes.items()))
    assert first["source"] == "tdep-forces"
    assert first["kappa_error"][0] >= first["kappa_error_parts"]["configurations"][0] > 0
    for words, source in [
        ([tmp_path / "a"], "tdep-constants"),
        ([tmp_path / "a", "--cutoffs", 3.6, 3.6], "tdep-forces"),
        ([tmp_path / "b"], "phono3py-constants"),
        ([tmp_path / "b", "--cutoffs", 3.6, 3.6], "phono3py-forces"),
        ([tmp_path / "c"], "shengbte-constants"),
        ([tmp_path / "c" / "CONTROL"], "shengbte-constants"),
        ([tmp_path / "a" / "infile.forces"], "tdep-forces"),
    ]:
        again = kappa(*words, *exact)
        assert again["source"] == source
        assert again["kappa"] == pytest.approx(first["kappa"], rel=1e-4)


def test_boundaries_and_heavier_mixtures_lower_the_conductivity(folder, kappa):
    pure = kappa(folder, *QUICK, "--no-isotopes")["kappa"][0]
    assert kappa(folder, *QUICK, "--no-isotopes", "--boundary", 0.002)["kappa"][0] < 0.9 * pure
    assert kappa(folder, *QUICK, "--isotopes", '{"Cu": 0.05}')["kappa"][0] < 0.9 * pure


def test_tdeps_file_of_isotopes_is_read(folder, kappa, refusal):
    expected = kappa(folder, *QUICK, "--isotopes", '{"Cu": {"59": 0.25, "67": 0.75}}')["kappa"]
    (folder / "infile.isotopes").write_text("2 # isotopes\n25 58.9395\n75 66.9277\n")
    assert kappa(folder, *QUICK)["kappa"] == pytest.approx(expected, rel=1e-4)
    (folder / "infile.isotopes").write_text("1\n63.5 0.5\n")
    assert "infile.isotopes, line 2: expected a concentration" in refusal(folder)


def test_files_saved_on_windows_with_comments_give_the_same_answer(folder, kappa):
    clean = kappa(folder, *QUICK)
    for name in ("infile.forces", "infile.positions", "infile.meta"):
        lines = (folder / name).read_text().replace("e-", "D-").splitlines()
        text = "\ufeff# made by hand\r\n" + "".join(f"{line} note\r\n\r\n" for line in lines)
        (folder / name).write_bytes(text.encode())
    assert kappa(folder, *QUICK) == clean


def first_configurations(folder, count):
    (folder / "infile.meta").unlink()
    for name in ("infile.forces", "infile.positions"):
        np.savetxt(folder / name, np.loadtxt(folder / name)[: 27 * count])


def edit(name, change):
    return lambda folder: np.savetxt(folder / name, change(np.loadtxt(folder / name)))


def rewrite(name, old, new):
    return lambda folder: (folder / name).write_text((folder / name).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (edit("infile.forces", lambda a: a[:-1]), "infile.forces: 161 lines"),
        (edit("infile.positions", lambda a: a[:-27]), "infile.positions: 135 lines"),
        (edit("infile.forces", lambda a: np.where(a == a[4, 1], np.nan, a)), "forces, line 5"),
        (edit("infile.forces", lambda a: a[:, :2]), "expected 3 numbers"),
        (edit("infile.forces", lambda a: np.insert(a, 0, 1, axis=1)), "more than 3 numbers"),
        (edit("infile.forces", lambda a: np.roll(a, 27, axis=0)), "do not match"),
        (edit("infile.forces", lambda a: 0 * a), "all zero"),
        (edit("infile.positions", lambda a: np.roll(a, 1, axis=0)), "from its site"),
        (rewrite("infile.meta", "27", "28"), "infile.meta, line 1"),
        (rewrite("infile.ucposcar", "Cu", "Ag"), "infile.ssposcar does not match"),
        (rewrite("infile.forces", ".", ","), "infile.forces, line 1"),
        (lambda folder: (folder / "infile.ucposcar").unlink(), "infile.ucposcar"),
        (lambda folder: first_configurations(folder, 1), "too few configurations"),
        (shutil.rmtree, "not a folder"),
    ],
)
def test_bad_files_are_named(folder, capsys, damage, expected):
    damage(folder)
    assert main(["kappa", str(folder), *QUICK]) == 2
    assert expected in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--polar", "infile.lotosplitting"),
        ("--calculator qe", "applies to phono3py's files"),
        ("--mesh 5000", "points, the limit"),
        ("--mesh 3 3", "--mesh"),
        ("--temperature -5", "temperature"),
        ("--isotopes {Cu}", "JSON"),
        ("--write-tdep .", "in use"),
    ],
)
def test_bad_options_are_named(folder, capsys, monkeypatch, options, expected):
    monkeypatch.chdir(folder)
    assert main(["kappa", ".", *options.split()]) == 2
    assert expected in capsys.readouterr().err


def test_a_truncated_constants_file_is_named(folder, tmp_path, kappa, capsys):
    kappa(folder, *QUICK, "--write-tdep", tmp_path / "out")
    path = tmp_path / "out" / "outfile.forceconstant_thirdorder"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-7]))
    assert main(["kappa", str(tmp_path / "out")]) == 2
    assert "outfile.forceconstant_thirdorder: the file is cut short" in capsys.readouterr().err


def test_the_command_imports_nothing_slow(copper):
    script = (
        "import sys; from thermaflow.cli.main import main; main(sys.argv[1:]);"
        "slow = {'torch', 'pymatgen', 'jobflow', 'pandas', 'ase.io', 'phonopy'};"
        "print(sorted(slow & set(sys.modules)))"
    )
    words = [sys.executable, "-c", script, "kappa", str(copper), *QUICK]
    assert subprocess.check_output(words, text=True).splitlines()[-1] == "[]"
