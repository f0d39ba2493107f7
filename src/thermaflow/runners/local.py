"""Run a jobflow flow on all cores of this machine."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, Any

import cloudpickle
from jobflow import Flow, Job, JobStore
from jobflow.core.flow import get_flow
from joblib import cpu_count

from thermaflow.errors import InputError
from thermaflow.runners.programs import guarded, new_mark, stop_programs
from thermaflow.runners.schedule import Node, Schedule
from thermaflow.runners.worker import JOBS_FOLDER, THREAD_VARIABLES
from thermaflow.storage.config import connect
from thermaflow.storage.results import STORE_ERRORS, ResultStore

MAX_WORKERS = 512

# Finished jobs are committed at once, unless they come faster than the disk can sync. Then they
# share a commit, which keeps syncing to a small part of the time.
WORK_PER_COMMIT = 8  # times the last commit's duration
LONGEST_COMMIT_DELAY = 0.2  # s
QUIET = 0.02  # s without a message, after which nothing is left uncommitted


@dataclass(frozen=True)
class LostJob:
    """A job that raised, or whose process died."""

    job: Job
    reason: str


class Worker:
    """A process that stays warm between jobs."""

    def __init__(self, cores: int, folder: Path, log: IO[bytes], run_mark: str) -> None:
        self.mark = new_mark()
        ours, theirs = socket.socketpair()
        # A fresh interpreter: a fork is unsafe after threads, and multiprocessing's spawn would
        # run the user's script again.
        self.process = subprocess.Popen(
            [sys.executable, "-Pum", "thermaflow.runners.worker", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            cwd=folder,
            env=os.environ
            | dict.fromkeys([*THREAD_VARIABLES, run_mark, self.mark], "1")
            | {"NUMBA_NUM_THREADS": str(cores), "PYTHONPATH": _import_path()},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,  # Ctrl-C goes to the runner alone
        )
        theirs.close()
        self.connection = Connection(ours.detach())
        self.node: Node | None = None
        self.threads = 0
        self.remark = ""  # on what its job is doing

    def start(self, node: Node, threads: int, store_id: str | None) -> None:
        self.node, self.threads = node, threads
        self.send((threads, store_id, cloudpickle.dumps(node.job)))

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # its death is noticed at the next read
            self.connection.send(message)

    def stop(self) -> int:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.connection.close()
        return self.process.wait()


def core_count(workers: int | None) -> int:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers = {workers}: it must be from 1 to {MAX_WORKERS}")
    return workers or cpu_count()


def run_flow(
    flow: Flow | Job | list[Job],
    store: JobStore,
    workers: int | None = None,
    folder: Path | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    on_running: Callable[[list[str]], None] | None = None,
) -> list[LostJob]:
    """Run every job on this machine, and return those that left no output.

    flow: a jobflow flow, a job, or a list of jobs.
    store: a jobflow `JobStore`, for their outputs.
    workers: the number of cores to use; by default all.
    folder: each job runs in a folder of its own under `folder`/jobs, and prints to
        `folder`/workers.log.
    on_progress: gets the ended and the total number of jobs.
    on_running: gets the names of the running jobs.
    """
    cores = core_count(workers)
    results = connect(store)
    schedule = Schedule(get_flow(flow, allow_external_references=True))
    del flow
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        log = stack.enter_context((folder / "workers.log").open("ab"))
        stack.enter_context(results.deferred())
        pool = _Pool(schedule, results, cores, on_progress, on_running)
        stack.callback(pool.stop)
        mark = stack.enter_context(guarded())  # left first, so that programs get time to end
        while pool.dispatch(lambda: Worker(min(cores, cpu_count()), folder, log, mark)):
            pool.serve_until_a_job_ends()
        pool.commit()
    for unused in [*(folder / JOBS_FOLDER).glob(".spare-*"), folder / JOBS_FOLDER]:
        with suppress(OSError):
            unused.rmdir()  # the last one only if no job left a file
    return pool.lost


class _Pool:
    def __init__(
        self,
        schedule: Schedule,
        results: ResultStore,
        cores: int,
        on_progress: Callable[[int, int], None] | None,
        on_running: Callable[[list[str]], None] | None,
    ) -> None:
        self.schedule = schedule
        self.results = results
        self.cores, self.most_threads = cores, cpu_count()
        self.workers: list[Worker] = []
        self.lost: list[LostJob] = []
        self.on_progress, self.on_running = on_progress, on_running
        self.commit_due = 0.0

    def dispatch(self, new_worker: Callable[[], Worker]) -> bool:
        """Start what can start. False when nothing is left to wait for."""
        while self.schedule.ready and (free := self.cores - sum(w.threads for w in self.workers)):
            worker = next((each for each in self.workers if each.node is None), None)
            if worker is None:
                self.workers.append(worker := new_worker())
            # With fewer jobs than cores, the jobs get the spare cores as threads.
            threads = max(1, min(free // len(self.schedule.ready), self.most_threads))
            worker.start(self.schedule.take(), threads, self.results.identity)
        if time.monotonic() >= self.commit_due:
            self.commit()  # after the start, so that the disk's wait overlaps with work
        return any(worker.node for worker in self.workers)

    def serve_until_a_job_ends(self) -> None:
        busy = {worker.connection: worker for worker in self.workers if worker.node}
        while True:
            speaking = wait(list(busy), QUIET)
            if not speaking:
                self.commit()
                speaking = wait(list(busy))
            if any([self._handle(busy[connection]) for connection in speaking]):  # type: ignore[index]  # noqa: C419
                return

    def commit(self) -> None:
        """Progress is reported only here, so a job that counts as finished is on disk."""
        started = time.monotonic()
        self.results.commit()
        now = time.monotonic()
        self.commit_due = now + min(WORK_PER_COMMIT * (now - started), LONGEST_COMMIT_DELAY)
        if self.on_progress is not None:
            self.on_progress(self.schedule.ended, self.schedule.total)
        if self.on_running is not None:
            self.on_running([w.node.job.name + w.remark for w in self.workers if w.node])

    def stop(self) -> None:
        for worker in self.workers:
            worker.stop()

    def _handle(self, worker: Worker) -> bool:
        """Act on one message. True if it ended the worker's job."""
        try:
            kind, content = worker.connection.recv()
        except (EOFError, ConnectionError):
            self.workers.remove(worker)
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(1)
            stop_programs(worker.mark)
            kind, content = "error", _describe_exit(worker.stop())
        if kind == "store":
            answers = [self._store_call(*call) for call in content]
            worker.send(next((each for each in answers if each[0] is not None), answers[-1]))
            return False
        if kind == "remark":
            worker.remark = content
            return False
        node, worker.node, worker.threads = worker.node, None, 0
        assert node is not None
        if kind == "done":
            self.schedule.finish(node, pickle.loads(content))
        else:
            self.lost.append(LostJob(node.job, content))
            if loss := getattr(node.job.maker, "loss", None):  # so that its row says why
                with suppress(InputError):
                    self.results.file(loss(node.job, content))
            self.schedule.lose(node)
        return True

    def _store_call(
        self, address: tuple[str, str], method: str, args: tuple, kwargs: dict
    ) -> tuple[Exception | None, Any]:
        kind, name = address
        try:
            store: Any = self.results
            if kind == "jobs":
                store = self.results.job_store.docs_store
            elif kind == "additional":
                store = self.results.job_store.additional_stores[name]
            elif kind == "sibling":
                store = self.results.blobs if name == "blobs" else self.results.collection(name)
            value = getattr(store, method)(*args, **kwargs)
            return None, list(value) if isinstance(value, Iterator) else value
        except STORE_ERRORS:
            raise  # without a store, further work would be thrown away
        except Exception as error:
            return error, None


def _import_path() -> str:
    """Workers can import what the runner can, such as a user's own calculator."""
    return os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code}"
    hint = ", which often means that memory ran out" if code == -signal.SIGKILL else ""
    return f"its process was killed by {signal.Signals(-code).name}{hint}"
