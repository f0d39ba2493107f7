"""Put jobs on a FireWorks launchpad."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fireworks import Firework, LaunchPad, Workflow
from jobflow import Job
from jobflow.managers.fireworks import job_to_firework
from pymongo import timeout
from pymongo.errors import PyMongoError

from thermaflow.documents import SCHEMA_VERSION
from thermaflow.errors import InputError
from thermaflow.formats.yaml_files import read_yaml
from thermaflow.runners.firetasks import NOT_STARTED, TAG, EndStage, StartStage, adopt, start_stage
from thermaflow.storage.config import CONNECT_SECONDS, is_shared, store_errors
from thermaflow.storage.logins import check_login
from thermaflow.storage.paths import as_path
from thermaflow.storage.results import ResultStore

_LAUNCHPAD = "launchpad's MongoDB database"
_MARK = {"thermaflow_format": SCHEMA_VERSION}
_UNMARKED = {"metadata.thermaflow_format": {"$ne": SCHEMA_VERSION}}


class _HeldWorkflow(Workflow):
    """The launchpad makes a new workflow's roots READY. This one shows it none."""

    @property
    def root_fw_ids(self) -> list[int]:
        return []


class Submission:
    """One campaign on one launchpad."""

    def __init__(self, launchpad: Any, store: ResultStore, name: str, campaign_key: str) -> None:
        if not is_shared(store.job_store.docs_store):
            raise InputError(
                "FireWorks workers need a store that they all reach. Give a MongoDB store file, "
                "such as stores/store.yaml; `thermaflow copy` brings local results over"
            )
        self.launchpad = launchpad if isinstance(launchpad, LaunchPad) else _load(launchpad)
        self.name = name
        self.tag: dict[str, Any] = {
            "campaign": campaign_key,
            "store_id": store.identity,
            "format": SCHEMA_VERSION,
        }
        with store_errors(_LAUNCHPAD):
            with timeout(CONNECT_SECONDS):
                is_new = self.launchpad.fw_id_assigner.find_one() is None
            if is_new:  # what `lpad reset` would do, without deleting anything
                counters = {"next_fw_id": 1, "next_launch_id": 1}
                self.launchpad.fw_id_assigner.update_one(
                    {}, {"$setOnInsert": counters}, upsert=True
                )
                self.launchpad.tuneup()
            self.launchpad.fireworks.create_index(f"spec.{TAG}.campaign")
            self.launchpad.fireworks.create_index(f"spec.{TAG}.role", sparse=True)

    def unfinished(self) -> int:
        """How many jobs of an earlier submission of this campaign have yet to end."""
        with store_errors(_LAUNCHPAD):
            return self.launchpad.fireworks.count_documents(self._unfinished_query())

    def withdraw(self) -> None:
        """Archive those jobs. The store knows what is finished, so nothing needs repairing.

        This takes no workflow lock, since a killed worker may have left one set.
        """
        fireworks, archived = self.launchpad.fireworks, {"$set": {"state": "ARCHIVED"}}
        with store_errors(_LAUNCHPAD):
            ids = fireworks.distinct("fw_id", self._unfinished_query())
            fireworks.update_many({"fw_id": {"$in": ids}}, archived)
            self.launchpad.workflows.update_many(
                {"nodes": {"$in": ids}}, archived | {"$unset": {"locked": True}}
            )

    def add(
        self, stages: Sequence[Sequence[Sequence[Job]]], potential: dict[str, str] | None
    ) -> dict[str, int]:
        """Add one workflow for each list of jobs. A stage starts when the one before has ended."""
        stages = [kept for stage in stages if (kept := [jobs for jobs in stage if jobs])]
        workflows = sum(map(len, stages))
        tag: dict[str, Any] = self.tag | {"submission": uuid.uuid4().hex, "potential": potential}
        with store_errors(_LAUNCHPAD):
            for number, stage in enumerate(stages):
                for jobs in stage:
                    workflow = adopt(self._workflow(jobs), tag)
                    if workflows > 1:
                        workflow = _gated(workflow, tag | {"stage": number})
                    self.launchpad.add_wf(workflow)
            start_stage(self.launchpad, tag["submission"], 0)
        return {"workflows": workflows, "jobs": sum(len(jobs) for s in stages for jobs in s)}

    def _workflow(self, jobs: Sequence[Job]) -> Workflow:
        """Jobs come in the order that they were planned, so parents are first."""
        fireworks: dict[str, Firework] = {}
        for job in jobs:
            parents = sorted(fireworks.keys() & job.input_uuids)  # any other is of an earlier stage
            job_to_firework(job, None, parents=parents, parent_mapping=fireworks)
        return Workflow(list(fireworks.values()), name=f"thermaflow {self.name}", metadata=_MARK)

    def _unfinished_query(self) -> dict[str, Any]:
        ours = {f"spec.{TAG}.{name}": value for name, value in self.tag.items()}
        # An earlier release's keys differ, and its jobs cannot run, so they are known by name.
        named = {"name": f"thermaflow {self.name}", "state": {"$nin": ["COMPLETED", "ARCHIVED"]}}
        earlier = {
            "fw_id": {"$in": self.launchpad.workflows.distinct("nodes", named | _UNMARKED)},
            f"spec.{TAG}.store_id": self.tag["store_id"],
        }
        return {"$or": [ours, earlier], "state": {"$in": [*NOT_STARTED, "RUNNING"]}}


def _gated(workflow: Workflow, tag: dict[str, Any]) -> Workflow:
    spec = {"_add_launchpad_and_fw_id": True, "_allow_fizzled_parents": True}
    start = Firework(StartStage(), {TAG: tag | {"role": "start"}}, "start", state="PAUSED")
    end = Firework(EndStage(), spec | {TAG: tag | {"role": "end"}}, "end")
    # Every job is a parent of the end, so that it waits for whatever any of them adds.
    links = {fw_id: [*children, end.fw_id] for fw_id, children in workflow.links.items()}
    links |= {start.fw_id: workflow.root_fw_ids, end.fw_id: []}
    for firework in workflow.fws:
        firework.parents = []
    return _HeldWorkflow([start, *workflow.fws, end], links, name=workflow.name, metadata=_MARK)


def _load(file: str | Path) -> LaunchPad:
    path = as_path(file)
    content = read_yaml(path)
    if not isinstance(content, Mapping) or "host" not in content:
        raise InputError(
            f"{path} is not a launchpad file: it has no host. See stores/launchpad.yaml"
        )
    check_login(content["host"], content.get("username"), content.get("password"), str(path))
    try:
        # FireWorks logs to standard output, which is for results.
        return LaunchPad.from_dict({**content, "strm_lvl": "ERROR"})
    except (ValueError, TypeError, PyMongoError):  # the message may quote the password
        raise InputError(f"{path}: the launchpad's host, port or name is not valid") from None
