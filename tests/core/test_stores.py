"""The same tests on mongomock, the embedded store and MongoDB."""

import random
from concurrent.futures import ThreadPoolExecutor

import mongomock
import pytest
from helpers import write_yaml
from hypothesis import given
from hypothesis import strategies as st
from jobflow import JobStore
from maggma.stores import MemoryStore

import thermaflow as tf
from thermaflow.storage.config import connect
from thermaflow.storage.rows import make_entry, make_slot, new_request

CAMPAIGN = {"materials": ["fcc:Al", "bcc:Cu"], "engine": "emt", "properties": ["elasticity"]}


@pytest.fixture(
    params=["mongomock", "embedded", pytest.param("mongodb", marks=pytest.mark.mongodb)]
)
def store(request, tmp_path):
    if request.param == "mongomock":
        return connect(JobStore(MemoryStore()))
    if request.param == "mongodb":
        request.getfixturevalue("mongod").write_files(tmp_path)
        return tf.open_store(tmp_path / "store.yaml")
    return tf.open_store(tmp_path / "run")


def entry(name, kind, status="ok", **values):
    header = {"material_id": name, "name": name, "engine_label": "emt", "elements": [name, "O"]}
    record = {"status": status, "reason": f"{status} {kind}", "values": values}
    return [make_entry(make_slot(kind, header, {}, new_request()), record)]


def test_a_row_has_every_property_and_its_worst_status(store):
    store.publish(entry("Al", "conductivity", "unstable"))
    store.publish(entry("Al", "bulk_modulus", bulk_modulus=70.0))
    store.publish(entry("Al", "bulk_modulus", bulk_modulus=76.0))
    [row] = tf.results(store)
    assert (row["status"], row["bulk_modulus"]) == ("unstable", 76.0)
    store.publish(entry("Al", "elasticity", "failed"))
    assert tf.results(store)[0]["reason"] == "elasticity: failed elasticity"


def test_queries(store):
    for number, name in enumerate(["Al", "$ne", "a.b", "Cu'--"]):
        store.publish(entry(name, "conductivity", kappa=[number, number + 0.5]))
    for query, expected in [
        ({"name": "$ne"}, ["$ne"]),
        ({"name": {"$in": ["a.b", "Cu'--", "x"]}}, ["Cu'--", "a.b"]),
        ({"elements": "Al"}, ["Al"]),
        ({"elements": "O", "kappa.1": {"$gt": 2}}, ["Cu'--", "a.b"]),
        ({"$or": [{"name": {"$regex": "^A"}}, {"kappa": 1.5}]}, ["$ne", "Al"]),
        ({"properties.conductivity.status": "failed"}, []),
    ]:
        assert [row["name"] for row in tf.results(store, query)] == expected
    with pytest.raises(tf.InputError, match="query is not valid"):
        tf.results(store, {"kappa": {"$above": 1}})


def test_a_blob_may_be_larger_than_a_mongodb_document(store):
    data = {"text": "x" * 17_000_000, "numbers": [[0.1, 1e-300]]}
    store.put_blob("big", {"old": 1})
    store.put_blob("big", data)
    assert store.get_blob("big") == data
    assert store.get_blob("absent") is None


def test_a_campaign_runs_resumes_and_copies_both_ways(store, tmp_path):
    done = tf.run(CAMPAIGN, tmp_path / "logs", store, workers=1)
    assert [row["status"] for row in done.rows] == ["ok", "unstable"]
    store.put_blob("arrays", [1.5])
    tf.run(CAMPAIGN | {"properties": ["bulk_modulus"]}, tmp_path / "laptop", workers=1)
    tf.copy_results(store, tmp_path / "laptop")
    tf.copy_results(tmp_path / "laptop", store)
    rows = tf.results(store)
    assert rows == tf.results(tmp_path / "laptop")
    assert rows[0]["bulk_modulus"] == pytest.approx(rows[0]["bulk_modulus_hill"], rel=0.02)
    assert tf.open_store(tmp_path / "laptop").get_blob("arrays") == [1.5]
    assert tf.run(CAMPAIGN, tmp_path / "laptop").jobs_run == 0


def test_a_later_format_is_refused(store):
    store.put("records", {"key": "format", "schema_version": 99})
    with pytest.raises(tf.InputError, match="Upgrade thermaflow"):
        connect(store.job_store)


@pytest.mark.parametrize("kind", ["embedded", pytest.param("mongodb", marks=pytest.mark.mongodb)])
def test_writers_that_race_on_one_row_lose_nothing(kind, request, tmp_path):
    location = tmp_path / "run"
    if kind == "mongodb":
        request.getfixturevalue("mongod").write_files(tmp_path)
        location = tmp_path / "store.yaml"
    writers = [tf.open_store(location) for _ in range(3)]

    def publish(number, name):
        writers[number].publish(entry(name, f"p{number}", **{f"v{number}": number}))

    with ThreadPoolExecutor(3) as pool:
        for name in map(str, range(15)):
            list(pool.map(publish, range(3), [name] * 3))
    assert len(tf.results(location, {"v0": 0, "v1": 1, "v2": 2})) == 15


@given(st.integers(0, 2**31))
def test_the_embedded_store_answers_as_mongomock_does(tmp_path_factory, seed):
    rng = random.Random(seed)
    ours = tf.SQLiteStore(str(tmp_path_factory.mktemp("db") / "a.sqlite"), key="id")
    ours.database.deferring = True
    ours.ensure_index("tag")
    peer = mongomock.MongoClient().db.documents
    tags = ["a", "b", "é'\"", ["a", "c"], [], None, 1, {"a": 1}, '{"a":1}']
    for number in rng.sample(range(99), 30):
        document = {"id": str(rng.randrange(20)), "tag": rng.choice(tags), "n": number}
        ours.update(document)
        peer.replace_one({"id": document["id"]}, document, upsert=True)
    ours.remove_docs({"tag": "b", "n": {"$lt": 50}})
    peer.delete_many({"tag": "b", "n": {"$lt": 50}})
    for query in [{}, {"tag": {"$in": ["c", "b"]}, "n": {"$gt": 9}}, *({"tag": t} for t in tags)]:
        expected = peer.find(query, {"_id": 0, "id": 1, "n": 1}, sort=[("n", -1)], skip=1, limit=5)
        assert list(ours.query(query, ["id", "n"], {"n": -1}, 1, 5)) == list(expected)
        assert ours.count(query) == peer.count_documents(query)


def test_a_store_that_could_lose_results_is_refused(tmp_path):
    file = write_yaml(tmp_path / "s.yaml", {"docs_store": {"type": "JSONStore", "paths": "a.json"}})
    with pytest.raises(tf.InputError, match="JSONStore can lose results"):
        tf.open_store(file)
