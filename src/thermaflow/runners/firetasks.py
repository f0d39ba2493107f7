"""What a FireWorks worker runs. Workers import these by name, so the names are a stored format."""

import os
import sys
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from fireworks import FiretaskBase, FWAction, Workflow, explicit_serialize
from jobflow.managers.fireworks import JobFiretask
from pymongo import timeout
from pymongo.errors import ConnectionFailure, PyMongoError

from thermaflow.documents import SCHEMA_VERSION
from thermaflow.engines.weights import receive_weights
from thermaflow.errors import InputError, ThermaflowError
from thermaflow.runners.programs import guarding_children
from thermaflow.storage.config import (
    CONNECT_SECONDS,
    connect,
    describe,
    is_shared,
    open_store,
    store_errors,
)
from thermaflow.storage.results import ResultStore

TAG = "thermaflow"  # in each firework's spec: its campaign, submission and store
NOT_STARTED = ["PAUSED", "WAITING", "READY", "RESERVED"]

_SET_UP = (
    "Put `env: {store: FILE}` in the worker file, or set JOBFLOW_CONFIG_FILE=FILE, where FILE is "
    "the store file that the campaign was submitted with"
)


@explicit_serialize
class RunJob(JobFiretask):
    """jobflow's task, with the store taken from the worker and never from the firework."""

    def run_task(self, fw_spec: dict[str, Any]) -> FWAction:
        tag, job = fw_spec[TAG], self["job"]
        if tag.get("format") != SCHEMA_VERSION:
            self._give_back(
                "an earlier release submitted its job. Submit that campaign with --recover"
            )
        is_dft = fw_spec.get("_category") == "dft"
        try:
            store = _worker_store(fw_spec.get("_fw_env", {}).get("store"), tag["store_id"])
            if is_dft:
                job.function_args[0].check_installed()
            elif tag.get("potential"):
                with store_errors(store.job_store.docs_store):
                    receive_weights(tag["potential"], store.get_blob)
        except ThermaflowError as error:
            self._give_back(error)
        runner = JobFiretask(job=job, store=store.job_store)
        try:
            with guarding_children() if is_dft else nullcontext():
                action = runner.run_task(fw_spec)
        except ConnectionFailure:
            self._give_back(f"lost the connection to the {describe(store.job_store.docs_store)}")
        for workflow in action.detours + action.additions:
            adopt(workflow, tag)
        return action

    def _give_back(self, problem: object) -> NoReturn:
        """Stop the worker and leave the job ready. Fizzling would spoil every job in turn."""
        message = f"thermaflow: this worker cannot go on: {problem}"
        if not Path(sys.argv[0]).name.startswith("rlaunch"):
            raise ThermaflowError(message) from None  # someone else's program is not ours to end
        with suppress(PyMongoError), timeout(CONNECT_SECONDS):
            self.launchpad.rerun_fw(self.fw_id)
        print(message, file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(1)  # FireWorks would catch SystemExit and take the next job


@explicit_serialize
class StartStage(FiretaskBase):
    """The paused first firework of a workflow that waits for other workflows."""

    def run_task(self, fw_spec: dict[str, Any]) -> None:
        return None


@explicit_serialize
class EndStage(FiretaskBase):
    """The last firework of a workflow. The last one of its stage starts the next stage."""

    def run_task(self, fw_spec: dict[str, Any]) -> None:
        tag = fw_spec[TAG]
        # Each of these is RUNNING before it looks, so the last to start sees all the others.
        others = in_stage(tag["submission"], tag["stage"], "end") | {"state": {"$in": NOT_STARTED}}
        if self.launchpad.fireworks.find_one(others, ["_id"]) is None:
            start_stage(self.launchpad, tag["submission"], tag["stage"] + 1)


def in_stage(submission: str, stage: int, role: str) -> dict[str, Any]:
    wanted = {"submission": submission, "stage": stage, "role": role}
    return {f"spec.{TAG}.{name}": value for name, value in wanted.items()}


def start_stage(launchpad: Any, submission: str, stage: int) -> None:
    for firework in list(launchpad.fireworks.find(in_stage(submission, stage, "start"), ["fw_id"])):
        launchpad.resume_fw(firework["fw_id"])


def adopt(workflow: Workflow, tag: dict[str, Any]) -> Workflow:
    """Replace jobflow's tasks, which would carry the store and its password, with RunJob."""
    for firework in workflow.fws:
        firework.tasks = [RunJob(job=task["job"], store=None) for task in firework.tasks]
        firework.spec[TAG] = tag
    return workflow


@cache
def _worker_store(store_file: str | None, store_id: str) -> ResultStore:
    from jobflow import SETTINGS

    if store_file is None and not is_shared(SETTINGS.JOB_STORE.docs_store):
        raise InputError(f"it has no shared store, so its results would be lost. {_SET_UP}")
    store = (
        open_store(store_file, create=False) if store_file else connect(SETTINGS.JOB_STORE, False)
    )
    jobs = store.job_store.docs_store
    with store_errors(jobs):
        if store.identity != store_id:
            raise InputError(f"its store, {describe(jobs)}, is not the campaign's. {_SET_UP}")
    return store
