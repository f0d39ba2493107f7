"""Open the store that a user names: a run folder, a store file, or an embedded database."""

import difflib
import inspect
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

from jobflow import JobStore
from maggma.core import Store
from maggma.stores import MemoryStore, MongoStore
from pymongo import timeout
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure, PyMongoError

from thermaflow.errors import InputError, ThermaflowError
from thermaflow.formats.yaml_files import read_yaml
from thermaflow.storage.logins import check_login, server_name
from thermaflow.storage.paths import as_path, path_errors
from thermaflow.storage.results import ResultStore
from thermaflow.storage.sqlite import SQLiteStore

DATABASE_NAME = "store.sqlite"
POINTER_NAME = "store.txt"  # in a run folder whose store is elsewhere: the store file's path
CONNECT_SECONDS = 5

_AUTHENTICATION_CODES = (13, 18)  # MongoDB's Unauthorized and AuthenticationFailed

StoreLike: TypeAlias = ResultStore | JobStore | str | Path


class NoResultsError(InputError):
    """The embedded store that was asked for has not been created."""


def as_store(store: StoreLike, create: bool = True) -> ResultStore:
    if isinstance(store, ResultStore):
        store = store.job_store
    return connect(store, create) if isinstance(store, JobStore) else open_store(store, create)


@path_errors()
def open_store(location: str | Path, create: bool = True) -> ResultStore:
    """Connect to a store of results.

    location: a run's folder, a jobflow store file (YAML or JSON) or a `.sqlite` file.
    create: False opens it for reading, and raises InputError if an embedded one does not exist.
    """
    path = _followed(as_path(location))
    if path.suffix.lower() in (".yaml", ".yml", ".json") and not path.is_dir():
        job_store = _from_file(path)
    else:
        is_database = path.is_file() or path.suffix.lower() in (".sqlite", ".db")
        job_store = JobStore(SQLiteStore(str(path if is_database else path / DATABASE_NAME)))
    jobs = job_store.docs_store
    if not create and isinstance(jobs, SQLiteStore):
        if not Path(jobs.path).is_file():
            raise NoResultsError(f"there are no results at {location}: {jobs.path} does not exist")
        jobs.read_only = True
    return connect(job_store, write=create)


def connect(job_store: JobStore, write: bool = True) -> ResultStore:
    """Connect, or fail within seconds and say what to fix."""
    jobs = job_store.docs_store
    for each in (jobs, *job_store.additional_stores.values()):
        if hasattr(each, "password"):
            _check_login(vars(each), "the store")
    with store_errors(jobs):
        try:
            store = ResultStore.of(job_store)
        except (ValueError, TypeError):  # pymongo's, for a port or an option that it cannot read
            raise ConfigurationError from None
        with timeout(CONNECT_SECONDS):
            store.check_format()
        if write:
            with store.deferred():
                store.prepare()
        else:
            store.prepare_to_read()
        job_store.additional_stores.setdefault("data", store.blobs)  # for the flows' large arrays
    return store


def remember_store(folder: Path, store: ResultStore, location: StoreLike | None) -> None:
    """Let later commands find a run's store from its folder."""
    jobs, own = store.job_store.docs_store, (folder / DATABASE_NAME).resolve()
    if isinstance(jobs, SQLiteStore) and Path(jobs.path) == own:
        (folder / POINTER_NAME).unlink(missing_ok=True)
    elif isinstance(location, str | Path) or isinstance(jobs, SQLiteStore):
        target = jobs.path if isinstance(jobs, SQLiteStore) else _followed(as_path(location))  # type: ignore[arg-type]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / POINTER_NAME).write_text(f"{Path(target).resolve()}\n", "utf-8")


def is_shared(jobs: Store) -> TypeGuard[MongoStore]:
    """Whether workers on other machines would see the same results."""
    return isinstance(jobs, MongoStore) and not isinstance(jobs, MemoryStore)


def describe(jobs: Store) -> str:
    """Where a store is, without its password."""
    if isinstance(jobs, SQLiteStore):
        return jobs.path
    if not is_shared(jobs):
        return type(jobs).__name__
    server = server_name(jobs.uri) if jobs.uri else server_name(jobs.host, jobs.port)
    return f"MongoDB database {jobs.database} at {server}" if server else "MongoDB database"


@contextmanager
def store_errors(jobs: Store | str) -> Iterator[None]:
    """Turn a database's errors into messages that say what to fix and hold no password."""
    where = jobs if isinstance(jobs, str) else describe(jobs)
    try:
        yield
    except ConnectionFailure:
        raise ThermaflowError(
            f"cannot reach the {where}. Check that the server is running, and its host and port"
        ) from None
    except ConfigurationError:
        raise InputError(
            f"the connection settings of the {where} are not valid. Check the port, the options, "
            "and that a password is in quotes or, in a URI, percent-encoded"
        ) from None
    except PyMongoError as error:
        if isinstance(error, OperationFailure) and error.code in _AUTHENTICATION_CODES:
            raise ThermaflowError(
                f"the {where} refused the login. Check the username, password and auth source"
            ) from None
        raise ThermaflowError(f"the {where} gave an error: {error}") from None
    except sqlite3.Error as error:
        kind = InputError if "not a database" in str(error) else ThermaflowError
        raise kind(f"cannot use the store {where}: {error}") from None


def _followed(path: Path) -> Path:
    pointer = path / POINTER_NAME
    return Path(pointer.read_text("utf-8").strip()) if pointer.is_file() else path


def _from_file(path: Path) -> JobStore:
    content = read_yaml(path)
    spec = content.get("JOB_STORE", content) if isinstance(content, Mapping) else None
    if not isinstance(spec, Mapping) or not isinstance(spec.get("docs_store"), Mapping):
        raise InputError(f"{path} is not a store file: it has no docs_store. See stores/store.yaml")
    additional = spec.get("additional_stores") or {}
    try:
        for each in (spec["docs_store"], *additional.values()):
            _anchor_path(each, path.parent)
            _check_login(each, str(path))
        job_store = JobStore.from_dict_spec({**spec, "additional_stores": additional})
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path}: a store's type is missing or unknown ({error})") from None
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path}: a store's settings are wrong ({_mistake(error)})") from None
    except (ValueError, PyMongoError):  # their messages may quote the address with its password
        raise InputError(f"{path}: a store's database or uri is missing or not valid") from None
    jobs = job_store.docs_store
    if not (is_shared(jobs) or isinstance(jobs, SQLiteStore)):
        raise InputError(
            f"{path}: a {type(jobs).__name__} can lose results. Use MongoStore or SQLiteStore"
        )
    return job_store


def _check_login(settings: Mapping[str, Any], where: str) -> None:
    address = settings.get("uri") or settings.get("host")
    check_login(address, settings.get("username"), settings.get("password"), where)


def _mistake(error: Exception) -> str:
    """An unknown key is not repeated: `{password:secret}`, with no space, is one."""
    if (unknown := re.search("unexpected keyword argument (.*)", str(error), re.DOTALL)) is None:
        return str(error)
    known = [*inspect.signature(MongoStore).parameters, "path", "compression"]
    near = difflib.get_close_matches(unknown[1], known, n=1, cutoff=0.5)
    return f"one is unknown; did you mean {near[0]!r}?" if near else "one is unknown"


def _anchor_path(spec: dict[str, Any], folder: Path) -> None:
    if spec.get("type") == "SQLiteStore" and "path" in spec:
        spec["path"] = str(folder / Path(spec["path"]).expanduser())
