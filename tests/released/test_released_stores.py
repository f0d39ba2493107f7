"""A store of each released format opens whole. make_store.py wrote them; they never change."""

import itertools
import json
import lzma
import runpy
from pathlib import Path

import pytest
from jobflow import JobStore
from maggma.stores import MemoryStore
from pymatgen.core import Structure

import thermaflow as tf
from thermaflow.cli.main import main
from thermaflow.documents import SCHEMA_VERSION
from thermaflow.material import as_plain
from thermaflow.storage.results import ResultStore


def stored(kind, version=1):
    return lzma.decompress(Path(__file__).with_name(f"format{version}.{kind}.xz").read_bytes())


def assert_holds(new, old):
    for name, value in old.items():
        if name == "structure" and value:
            assert as_plain(new[name]) == as_plain(value)
            assert len(Structure.from_dict(new[name])) == new["primitive_atoms"]
        elif isinstance(value, dict):
            assert_holds(new[name], value)
        elif name != "schema_version":
            assert new[name] == value


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_rows_learning_curves_and_constants_open(version, tmp_path, capsys):
    (tmp_path / "old.sqlite").write_bytes(stored("sqlite", version))
    tf.copy_results(tmp_path / "old.sqlite", tmp_path / "new")
    then = json.loads(stored("json", version))
    for store in (tmp_path / "old.sqlite", tmp_path / "new"):
        now = {"rows": tf.results(store), "learning": tf.learning_results(store)}
        for kind, documents in then.items():
            for old, new in zip(documents, now[kind], strict=True):
                assert_holds(new, old)
        assert "Parity" in tf.write_report(store, tmp_path / "report.html").read_text("utf-8")

    files = str(tmp_path / "files")
    assert main(["export", str(tmp_path / "new"), "--material", "Al", "--to", files]) == 0
    assert main(["kappa", files, "--mesh", "9", "--json"]) == 0
    [aluminium] = [row for row in then["rows"] if row["name"] == "Al"]
    found = json.loads(capsys.readouterr().out)
    particle = aluminium.get("kappa_particle", aluminium["kappa"])
    # The export is of the coolest temperature, whose constants served them all in format 1.
    served = 3 if aluminium["sampling_temperature"] else 1
    assert found["kappa_particle"][:served] == pytest.approx(particle[:served], 0.03)
    assert (tmp_path / "old.sqlite").read_bytes() == stored("sqlite", version)  # it was only read


def on_mongomock(file):
    """Where each document is written by itself, as on a server, and not in one transaction."""
    source, job_store = tf.SQLiteStore(str(file)), JobStore(MemoryStore())
    store = ResultStore.of(job_store)
    for name in ("materials", "records", "entries", "plans", "learning"):
        store._sibling(name)._collection.insert_many(list(source.sibling(name).query()))
    return job_store


def test_a_migration_that_is_cut_off_at_any_write_ends_whole_the_next_time(tmp_path, monkeypatch):
    (tmp_path / "old.sqlite").write_bytes(stored("sqlite"))
    expected, put = tf.results(tmp_path / "old.sqlite"), ResultStore.put
    for last in range(1, 200, 7):
        job_store, writes = on_mongomock(tmp_path / "old.sqlite"), itertools.count()

        def put_singly(store, name, documents, writes=writes, last=last):
            for document in documents if isinstance(documents, list) else [documents]:
                if next(writes) == last:
                    raise KeyboardInterrupt
                put(store, name, document)

        with monkeypatch.context() as patch:
            patch.setattr(ResultStore, "put", put_singly)
            try:
                ResultStore(job_store).prepare()
                break
            except KeyboardInterrupt:
                pass
        reader, writer = ResultStore(job_store), ResultStore(job_store)
        reader.prepare_to_read()
        writer.prepare()
        for store in (reader, writer):
            assert store.rows(row["material_id"] for row in expected) == expected
        assert writer.check_format() == SCHEMA_VERSION
    assert 50 < last < 190


def test_a_new_run_on_an_old_store_replaces_its_learning_and_keeps_the_rest(tmp_path):
    (tmp_path / "store.sqlite").write_bytes(stored("sqlite"))
    [before] = tf.learning_results(tmp_path)
    campaign = runpy.run_path(str(Path(__file__).with_name("make_store.py")))["CAMPAIGN"]
    done = tf.run(campaign | {"materials": campaign["materials"][:7]}, tmp_path, workers=1)
    assert [each["key"] for each in tf.learning_results(tmp_path)] == [done.learning[0]["key"]]
    assert done.store.get("records", before["key"]) == before
    [untouched] = tf.results(tmp_path, {"space_group": "Fd-3m"})
    assert untouched["bulk_modulus"] > 0
    assert "predicted_bulk_modulus" not in untouched
