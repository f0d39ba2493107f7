"""No form of a store or launchpad file gets its password printed."""

import traceback

import mongomock_ng.gridfs
import pytest
from helpers import call
from hypothesis import given
from hypothesis import strategies as st
from mongo import free_port

import thermaflow as tf
from thermaflow.cli.main import main
from thermaflow.errors import ThermaflowError
from thermaflow.formats.yaml_files import read_yaml
from thermaflow.runners.fireworks import _load
from thermaflow.storage.config import describe
from thermaflow.storage.logins import server_name

STORE = "docs_store:\n  type: MongoStore\n  database: db\n  collection_name: jobs\n"
WORDS = ["Secr", "Hidd", "4711"]


def assert_hidden(text):
    assert not [word for word in WORDS if word in text], text


def refusal(function, *args):
    with pytest.raises(ThermaflowError) as raised:
        function(*args)
    # Without the source lines of this file, but with every error that a traceback would chain.
    assert_hidden("".join(traceback.format_exception(raised.value, limit=0)))
    return str(raised.value)


@pytest.mark.parametrize("key", ["host", "uri"])
def test_a_uri_is_shown_without_its_login(key, tmp_path, monkeypatch):
    monkeypatch.setattr("thermaflow.storage.config.CONNECT_SECONDS", 0.05)
    server = f"127.0.0.1:{free_port()}"
    (file := tmp_path / "s.yaml").write_text(f"{STORE}  {key}: mongodb://u:Secr%2F@{server}/db\n")
    assert f"cannot reach the MongoDB database db at {server}." in refusal(tf.open_store, file)
    client = mongomock_ng.MongoClient()
    monkeypatch.setattr("maggma.stores.mongolike.MongoClient", lambda *_, **__: client)
    assert describe(tf.open_store(file).job_store.docs_store) == f"MongoDB database db at {server}"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("host: mongodb://u:Secr/Hidd@127.0.0.1/db", "%2F"),
        ("host: mongodb://u:4711/Hidd@127.0.0.1", "%2F"),
        ("host: mongodb://u:4711?Hidd=@127.0.0.1", "%3F"),
        ("host: mongodb://u:Secr@Hidd/@127.0.0.1", "%40"),
        ("host: mongodb://u:Secr%Hidd@127.0.0.1", "not valid"),
        ("host: mongodb://u:Secr", "not valid"),
        ("password: 4711", "in quotes"),
        ("password: *Secr", "in quotes"),
        ("password: 4711-13-45", "in quotes"),
        ("password: !Secr", "in quotes"),
        ("password: !Secr!Hidd", "in quotes"),
        ("password: !!int Secr", "in quotes"),
        ("password: @Secr", "in quotes"),
        ("password: [Secr]", "in quotes"),
        ('password: "Secr\\Hidd"', "not valid YAML"),
        ("password: Secr: Hidd", "not valid YAML"),
        ("password: Secr\n{indent}password: Hidd", 'duplicate key "password"'),
    ],
)
def test_a_mistyped_login_is_named_but_not_quoted(line, advice, tmp_path, monkeypatch):
    monkeypatch.setattr("thermaflow.storage.config.CONNECT_SECONDS", 0.05)
    host = "" if line.startswith("host") else "{indent}host: 127.0.0.1\n"
    text = f"{{indent}}port: {free_port()}\n{host}{{indent}}{line}\n"
    (tmp_path / "s.yaml").write_text(STORE + text.replace("{indent}", "  "))
    (tmp_path / "l.yaml").write_text(text.replace("{indent}", ""))
    assert advice in refusal(tf.open_store, tmp_path / "s.yaml")
    assert advice in refusal(_load, tmp_path / "l.yaml")


def test_a_missing_space_makes_a_key_of_the_password(tmp_path):
    text = "docs_store: {type: MongoStore, database: db, collection_name: jobs, password:Secr}"
    (tmp_path / "s.yaml").write_text(text)
    assert "did you mean 'password'" in refusal(tf.open_store, tmp_path / "s.yaml")


@pytest.mark.parametrize("_", range(5))
@given(st.lists(st.sampled_from([*"*!&%@/?#:,[]{}'\"\\|>=` ", *WORDS]), min_size=1, max_size=5))
def test_no_password_gets_out_through_yaml_or_an_address(tmp_path_factory, _, parts):
    password, file = "".join(parts), tmp_path_factory.getbasetemp() / "login.yaml"
    assert server_name(f"mongodb://u:{password}@server:1/db") in (None, "server:1")
    file.write_text(f"password: {password}\nhost: server\n")
    try:
        read_yaml(file)
    except tf.InputError as error:
        assert_hidden(str(error))


@pytest.mark.parametrize(
    "words",
    [
        "status {uri}",
        "compute fcc:Al --properties relaxation --engine emt --store {uri}",
        "compute fcc:Al --properties relaxation --engine emt --out {uri}",
    ],
)
def test_a_uri_is_not_taken_for_a_folder(words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(words.format(uri="mongodb://u:Secr@127.0.0.1/db").split()) == 2
    assert_hidden(capsys.readouterr().err)
    assert not list(tmp_path.iterdir())


def test_jobflows_own_file_is_not_quoted_either(tmp_path):
    (tmp_path / "jobflow.yaml").write_text("JOB_STORE:\n  password: *Secr\n")
    env = {"JOBFLOW_CONFIG_FILE": str(tmp_path / "jobflow.yaml")}
    done = call("thermaflow", "status", tmp_path, env=env)
    assert (done.returncode, "jobflow cannot read its settings" in done.stderr) == (2, True)
    assert_hidden(done.stderr)


@pytest.mark.parametrize(("out", "cause"), [("x" * 5000, "too long"), ("file/out", "Not a dir")])
def test_a_folder_that_cannot_be_made_is_named(out, cause, tmp_path):
    (tmp_path / "file").touch()
    campaign = {"materials": ["fcc:Al"], "engine": "emt", "properties": "relaxation"}
    with pytest.raises(tf.InputError, match=f"cannot use .{{1,200}}: .*{cause}"):
        tf.run(campaign, tmp_path / out)
