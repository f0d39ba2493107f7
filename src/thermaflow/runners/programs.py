"""Stop every program that a job started, also one in a session of its own or without its parent.

A mark is an environment variable, which programs inherit wherever they go.
"""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

GRACE = 3.0  # s between SIGTERM, which lets mpirun stop its ranks on other nodes, and SIGKILL
ROUNDS = 5  # a program may start another as it ends


def new_mark() -> str:
    return f"THERMAFLOW_JOB_{uuid.uuid4().hex}"


@contextmanager
def guarded() -> Iterator[str]:
    """Give a mark whose programs end with the block, or with this process if it is killed."""
    mark = new_mark()
    # The shell reads until our end of the pipe closes, which even SIGKILL brings about.
    guard = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; exec "$@"', "guard", sys.executable, "-P", __file__, mark],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with guard:  # if a second Ctrl-C cuts the stopping short, the guard completes it
        try:
            yield mark
        finally:
            stop_programs(mark)
            guard.kill()


@contextmanager
def guarding_children() -> Iterator[None]:
    """The same for the programs that this process starts within the block."""
    with guarded() as mark:
        os.environ[mark] = "1"
        try:
            yield
        finally:
            del os.environ[mark]


def stop_programs(mark: str) -> None:
    for _ in range(ROUNDS):
        if not (programs := _marked(mark)):
            return
        for stop in (psutil.Process.terminate, psutil.Process.kill):
            for program in programs:
                with suppress(psutil.Error):
                    stop(program)
            deadline = time.monotonic() + GRACE
            while (programs := list(filter(_is_alive, programs))) and time.monotonic() < deadline:
                time.sleep(0.002)


def _marked(mark: str) -> list[psutil.Process]:
    """With their descendants, since a program may give its own children a clean environment."""
    found: dict[int, psutil.Process] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid not in found and mark in process.environ():
                found |= {each.pid: each for each in [process, *process.children(recursive=True)]}
    return list(found.values())


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    stop_programs(sys.argv[1])
