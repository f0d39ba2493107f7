"""A store of each released format opens whole. make_store.py wrote them; they never change."""

import json
import lzma
from pathlib import Path

import pytest

import thermaflow as tf
from thermaflow.cli.main import main
from thermaflow.storage.rows import SCHEMA_VERSION


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_rows_learning_curves_and_constants_open(version, tmp_path, capsys):
    def stored(kind):
        return lzma.decompress(Path(__file__).with_name(f"format{version}.{kind}.xz").read_bytes())

    (tmp_path / "old.sqlite").write_bytes(stored("sqlite"))
    tf.copy_results(tmp_path / "old.sqlite", tmp_path / "new")
    then = json.loads(stored("json"))
    for store in (tmp_path / "old.sqlite", tmp_path / "new"):
        now = {"rows": tf.results(store), "learning": tf.learning_results(store)}
        for kind, documents in then.items():
            for old, new in zip(documents, now[kind], strict=True):
                assert new | old | {"schema_version": new["schema_version"]} == new
        assert "Parity" in tf.write_report(store, tmp_path / "report.html").read_text("utf-8")

    files = str(tmp_path / "files")
    assert main(["export", str(tmp_path / "new"), "--material", "Al", "--to", files]) == 0
    assert main(["kappa", files, "--mesh", "9", "--json"]) == 0
    [aluminium] = [row for row in then["rows"] if row["name"] == "Al"]
    found = json.loads(capsys.readouterr().out)
    assert found["kappa_particle"] == pytest.approx(aluminium["kappa"], 0.03)
