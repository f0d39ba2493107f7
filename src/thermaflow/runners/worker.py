"""A worker process of the local runner. It reaches the store only through the runner."""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
from jobflow import CURRENT_JOB, JobStore
from maggma.core import Store
from maggma.stores import MemoryStore
from threadpoolctl import threadpool_limits

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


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
        self.connection.send(("store", (self.address, method, args, kwargs)))
        error, value = self.connection.recv()
        if error is not None:
            raise error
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


def serve(connection: Connection) -> None:
    store = JobStore(RemoteStore(connection, ("jobs", "")), _AdditionalStores(connection))
    limit, home = 0, os.getcwd()  # noqa: PTH109
    while True:
        threads, payload = connection.recv()
        if threads != limit:
            _limit_threads(limit := threads)
        try:
            response = pickle.loads(payload).run(store)
            response.output = None  # it is in the store
            message = ("done", cloudpickle.dumps(response))
        except Exception as error:
            traceback.print_exc()
            CURRENT_JOB.reset()
            message = ("error", f"{type(error).__name__}: {error}")  # type: ignore[assignment]
        os.chdir(home)
        connection.send(message)


def _limit_threads(count: int) -> None:
    """Libraries that are loaded already are told; the others read the environment later."""
    import numba

    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(count)))
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    threadpool_limits(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)


def _end_with(parent: int) -> None:
    """A killed runner cannot stop its workers, and they would compute for nobody."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)  # this worker leads its own group, with any DFT program in it


def main() -> None:
    descriptor, parent = map(int, sys.argv[1:])
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    warnings.simplefilter("ignore")
    try:
        serve(Connection(descriptor))
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    main()
