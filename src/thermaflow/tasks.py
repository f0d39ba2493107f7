"""Independent pieces of work that are not stored as jobs, on all cores."""

from collections.abc import Callable, Mapping
from typing import Any

from joblib import Parallel, delayed


def run_tasks(
    tasks: Mapping[Any, Callable[[], Any]],
    on_progress: Callable[[int, int], None] | None,
    workers: int | None = None,
) -> dict[Any, Any]:
    """Each task's result, under its key."""
    done = {}
    parallel = Parallel(n_jobs=workers or -1, return_as="generator")
    finished = parallel(delayed(task)() for task in tasks.values())
    for key, result in zip(tasks, finished, strict=True):
        done[key] = result
        if on_progress is not None:
            on_progress(len(done), len(tasks))
    return done
