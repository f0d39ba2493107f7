import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import thermaflow
from thermaflow import extensions
from thermaflow.formats.training_tables import labels_path, read_labels
from thermaflow.learning.dataset import Sample, build_dataset, source_columns
from thermaflow.learning.predictors import Predictors
from thermaflow.material import to_atoms

SOURCE = Path(thermaflow.__file__).parent
# The two interfaces offer the shipped models, and an element's own melting point is no study.
MAY_NAME_A_STUDY = (
    "studies/",
    "cli/",
    "api.py",
    "structures/prototypes.py",
    "learning/elements.py",
)


def test_general_code_names_no_study():
    naming = [
        name
        for path in SOURCE.rglob("*")
        if path.suffix in (".py", ".js", ".html", ".css")
        and not (name := path.relative_to(SOURCE).as_posix()).startswith(MAY_NAME_A_STUDY)
        and re.search("heusler|melt", name + path.read_text("utf-8"), re.IGNORECASE)
    ]
    assert naming == []


def test_any_import_registers_the_studies_and_loads_no_library():
    code = (
        "import sys; from thermaflow.extensions import LABEL_TABLES;"
        "print(*sorted(LABEL_TABLES), *{'numpy', 'pydantic', 'ase', 'jobflow'} & {*sys.modules})"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["seko2014", "tranas2022"]


def test_labels_are_a_shipped_table_or_a_file_beside_the_campaign(tmp_path):
    assert len(read_labels(labels_path("seko2014", tmp_path), "melting_temperature")) == 248
    assert labels_path("mine.csv", tmp_path) == tmp_path / "mine.csv"
    assert labels_path("~/mine.csv", tmp_path) == Path.home() / "mine.csv"


@pytest.mark.parametrize(("listed", "kept"), [(None, []), ("Si", ["Si"]), (("Si",), ["Si"])])
def test_a_campaign_key_becomes_general_keys(listed, kept):
    content = {"materials": listed, "half_heuslers": {"names": "ZrNiSn", "site": "energy"}}
    assert resolve_name(extensions.CAMPAIGN_KEYS["half_heuslers"])(content) == {
        "materials": [*kept, "ZrNiSn"],
        "structure_search": {"half_heusler": True},
    }
    assert "half_heuslers" in content


def test_a_family_gives_and_names_only_its_own_crystals():
    family = resolve_name(extensions.CANDIDATE_FAMILIES["half_heusler"])
    assert family({"Cl": 1, "Na": 1}) == family({"Ni": 2, "Sn": 1, "Zr": 1}) == []
    candidates = family({"Ni": 1, "Sn": 1, "Zr": 1})
    assert [len(to_atoms(candidate["structure"])) for candidate in candidates] == [3, 3, 3]
    names = {extensions.crystal_name(c | {"space_group_number": 216}) for c in candidates}
    assert names == {"ZrNiSn", "ZrSnNi", "SnZrNi"}
    assert extensions.crystal_name(candidates[0] | {"space_group_number": 160}) is None
    assert extensions.crystal_name(None) is None


def test_a_new_study_adds_predictors(monkeypatch):
    added = Predictors(sets={"own": ("twice", "b")}, derived={"twice": (lambda a: 2 * a, ("a",))})
    monkeypatch.setattr(extensions, "ADDED", added, raising=False)
    extensions.PREDICTORS.append("thermaflow.extensions:ADDED")
    try:
        assert source_columns(["own"]) == ["a", "b"]
        data = build_dataset([Sample("x", None, {"a": 3, "b": 1}, None)], "y", ["own"])
        assert data.X.tolist() == [[6, 1]]
    finally:
        extensions.PREDICTORS.pop()
