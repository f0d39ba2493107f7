"""A worker process of the local runner. It reaches the store only through the runner."""

import os
import pickle
import re
import sys
import traceback
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from multiprocessing.connection import Connection
from operator import itemgetter
from pathlib import Path
from typing import Any

import cloudpickle
import orjson
from jobflow import CURRENT_JOB, Job, JobStore, OutputReference
from jobflow.core.schemas import JobStoreDocument
from maggma.core import Store
from maggma.stores import MemoryStore
from threadpoolctl import threadpool_limits

from thermaflow.storage.results import ResultStore

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
JOBS_FOLDER = "jobs"
_POINTS_ON = re.compile(b"OutputReference|blob_uuid")

_unsent: list[tuple] = []


class RemoteStore(Store):
    """Forwards to the runner, so that one process alone opens the file or knows the password."""

    def __init__(self, connection: Connection, address: tuple[str, str]) -> None:
        super().__init__()
        self.connection = connection
        self.address = address

    @property
    def name(self) -> str:
        return "/".join(self.address)

    @property
    def _collection(self) -> None:
        return None

    def connect(self, force_reset: bool = False) -> None:
        """The runner is connected."""

    def close(self) -> None:
        """The runner closes."""

    def sibling(self, collection_name: str) -> "RemoteStore":
        return RemoteStore(self.connection, ("sibling", collection_name))

    def count(self, *args: Any, **kwargs: Any) -> int:
        return self._ask("count", args, kwargs)

    def query(self, *args: Any, **kwargs: Any) -> Iterator[dict]:
        return iter(self._ask("query", args, kwargs))

    def update(self, *args: Any, **kwargs: Any) -> None:
        self._ask("update", args, kwargs)

    def ensure_index(self, *args: Any, **kwargs: Any) -> bool:
        return self._ask("ensure_index", args, kwargs)

    def remove_docs(self, *args: Any, **kwargs: Any) -> None:
        self._ask("remove_docs", args, kwargs)

    groupby = MemoryStore.groupby

    def _ask(self, method: str, args: tuple, kwargs: dict) -> Any:
        calls, _unsent[:] = [*_unsent, (self.address, method, args, kwargs)], []
        self.connection.send(("store", calls))
        error, value = self.connection.recv()
        if error is not None:
            raise error
        return value


class RemoteResults(ResultStore):
    """The runner has prepared the store, and gets a job's filing along with the next message."""

    def prepare(self) -> None:
        pass

    def file(self, output: dict[str, Any]) -> None:
        _unsent.append((("results", ""), "file", (dict(output),), {}))


class WorkerJobStore(JobStore):
    """Skips work that jobflow repeats, which would be most of a quick job's time."""

    def resolve_ours(self, job: Job) -> None:
        """thermaflow's own jobs take their inputs as plain values, so one query does for all."""
        if not (job.config.expose_store and job.function.__module__.startswith("thermaflow.")):
            return
        uuids: list[str] = []
        arguments = [job.function_args, job.function_kwargs]
        _over_references(arguments, lambda reference: uuids.append(reference.uuid))
        stored = (
            self.docs_store.query({"uuid": {"$in": uuids}}, ["uuid", "index", "output"])
            if uuids
            else ()
        )
        outputs = {each["uuid"]: each["output"] for each in sorted(stored, key=itemgetter("index"))}

        def resolved(reference: OutputReference) -> Any:
            output = outputs.get(reference.uuid)
            if reference.attributes or _POINTS_ON.search(orjson.dumps(output, str)):
                return reference.resolve(self, on_missing=job.config.on_missing_references)
            return output

        job.function_args, job.function_kwargs = _over_references(arguments, resolved)
        job.config.resolve_references = False

    def update(self, docs: Any, key: Any = None, save: Any = None) -> None:
        if isinstance(docs, JobStoreDocument) and not (save or self.save or docs.metadata):
            self.docs_store.update(dict(docs), key=key)  # the job has made its output plain
        else:
            super().update(docs, key, save)


def _over_references(value: Any, change: Callable[[OutputReference], Any]) -> Any:
    if isinstance(value, OutputReference):
        return change(value)
    if isinstance(value, list | tuple):
        return [_over_references(each, change) for each in value]
    if isinstance(value, dict):
        return {name: _over_references(each, change) for name, each in value.items()}
    return value


class _AdditionalStores(dict):
    """Asks the runner which stores exist, since jobflow's default makes them on demand."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def __missing__(self, name: str) -> RemoteStore:
        store = RemoteStore(self.connection, ("additional", name))
        store.ensure_index("blob_uuid")  # KeyError if there is no such store
        return self.setdefault(name, store)

    def get(self, name: str, default: Any = None) -> RemoteStore:
        return self[name]


def _announce_compiling(connection: Connection) -> None:
    from numba.core import event

    class Announcer(event.Listener):
        depth = 0  # numba compiles under one lock, and a function's callees inside it

        def on_start(self, _: Any, step: int = 1) -> None:
            self.depth += step
            connection.send(("remark", " (compiling, on first use)" if self.depth else ""))

        def on_end(self, _: Any) -> None:
            self.on_start(_, -1)

    event.register("numba:compile", Announcer())


def serve(connection: Connection) -> None:
    _announce_compiling(connection)
    store = WorkerJobStore(RemoteStore(connection, ("jobs", "")), _AdditionalStores(connection))
    store.thermaflow_results = results = RemoteResults(store)
    limit, jobs_folder = 0, Path.cwd() / JOBS_FOLDER
    while True:
        threads, results.identity, payload = connection.recv()
        if threads != limit:
            _limit_threads(limit := threads)
        try:
            job = pickle.loads(payload)
            store.resolve_ours(job)
            with _own_folder(jobs_folder, job.name) as folder:
                response = job.run(store, job_dir=folder)
            response.output = None  # it is in the store
            message = ("done", cloudpickle.dumps(response))
        except Exception as error:
            traceback.print_exc()
            CURRENT_JOB.reset()
            message = ("error", f"{type(error).__name__}: {error}")  # type: ignore[assignment]
        connection.send(message)


@contextmanager
def _own_folder(parent: Path, name: str) -> Iterator[Path]:
    """Work in a new folder, which is kept if the job leaves files in it."""
    prefix = re.sub(r"\W+", "-", name, flags=re.ASCII).strip("-")[:60]
    folder = parent / f"{prefix}-{uuid.uuid4().hex[:8]}"
    spare = parent / f".spare-{os.getpid()}"
    try:
        spare.rename(folder)
    except FileNotFoundError:
        folder.mkdir(parents=True)
    try:
        with chdir(folder):
            yield folder
    finally:
        with suppress(OSError):
            if not os.listdir(folder):  # noqa: PTH208
                folder.rename(spare)  # which is quicker than to make one for every job


def _limit_threads(count: int) -> None:
    """Libraries that are loaded already are told; the others read the environment later."""
    import numba

    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(count)))
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    threadpool_limits(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    warnings.simplefilter("ignore")
    try:
        serve(Connection(descriptor))
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    main()
