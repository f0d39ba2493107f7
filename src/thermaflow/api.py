"""Run, submit and read campaigns from Python. The commands are thin layers over this."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from thermaflow.engines.weights import send_weights
from thermaflow.errors import InputError
from thermaflow.runners.local import LostJob, core_count, run_flow
from thermaflow.storage.config import (
    NoResultsError,
    StoreLike,
    as_store,
    remember_store,
    store_errors,
)
from thermaflow.storage.paths import as_path, path_errors
from thermaflow.storage.results import ResultStore
from thermaflow.structures.reader import StructureReader
from thermaflow.workflow.campaign import Campaign
from thermaflow.workflow.graph import build_graph
from thermaflow.workflow.preview import preview

CampaignLike = Campaign | Mapping[str, Any] | str | Path

BATCH_MATERIALS = 20  # per FireWorks workflow, once a campaign is split
SPLIT_ABOVE = 100  # materials; a launch takes time in proportion to its workflow's size


@dataclass(frozen=True)
class Run:
    """A campaign that has been run."""

    campaign: Campaign
    store: ResultStore
    rows: list[dict[str, Any]]  # one for each of its materials that was computed
    learning: list[dict[str, Any]]  # one for each learning step
    jobs_run: int
    lost: list[LostJob]


@path_errors()
def run(
    campaign: CampaignLike,
    out: str | Path | None = None,
    store: StoreLike | None = None,
    workers: int | None = None,
    retry_failed: bool = False,
    on_progress: Callable[[int, int], None] | None = None,
    on_reading: Callable[[int, int], None] | None = None,
    on_running: Callable[[list[str]], None] | None = None,
) -> Run:
    """Compute what the store lacks, on this machine.

    campaign: its file, its keys as a dict, or a `Campaign`.
    out: the folder for the logs and, unless `store` is given, the results. By default it is
        NAME.thermaflow in the current folder.
    store: a run's folder, a store file or a jobflow `JobStore`.
    workers: the number of cores to use; by default all.
    retry_failed: compute again whatever did not end as `ok`.
    on_progress, on_reading: get the finished and the total number of jobs, and of batches of
        structure files.
    on_running: gets the names of the running jobs.
    """
    folder = _folder(campaign, out)
    # A new store is made only once the input has proved good.
    reader = _reader(_existing_store(folder, store), core_count(workers), on_reading)
    campaign = _as_campaign(campaign, reader)
    for needed in (campaign.engine, *campaign.learning):
        needed.check_installed()
    results = as_store(folder if store is None else store)
    remember_store(folder, results, store)

    ended = 0

    def progress(done: int, total: int) -> None:
        nonlocal ended
        ended = done
        if on_progress is not None:
            on_progress(done, total)

    with store_errors(results.job_store.docs_store):
        results.put("inputs", reader.documents())
        graph = build_graph(campaign, results, retry_failed)
        graph.declare(results)
        lost = run_flow(graph.jobs, results.job_store, workers, folder, progress, on_running)
        return Run(graph.campaign, results, *graph.results(results), ended, lost)


def predict(
    model: str, inputs: Any, level: float = 0.9, tdep: bool = False, **kwargs: Any
) -> list[dict[str, Any]]:
    """Predict with a shipped model. It gives a row for each material, and takes `run`'s options.

    model: "melting" or "conductivity".
    inputs: one of a campaign's `materials`, or a list of them.
    level: the probability of the intervals, as a fraction.
    tdep: also compute the conductivity, which the half-Heuslers' model then takes as a feature.
    """
    from thermaflow.studies import predictions

    inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
    return predictions.predict(model, inputs, level, tdep, lambda each: run(each, **kwargs).rows)


@path_errors()
def dry_run(
    campaign: CampaignLike,
    out: str | Path | None = None,
    store: StoreLike | None = None,
    workers: int | None = None,
    retry_failed: bool = False,
    on_reading: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """The jobs that `run` would start, their order, and an estimate of time. It writes nothing.

    campaign, out, store, workers, retry_failed, on_reading: as for `run`.
    """
    results = _existing_store(_folder(campaign, out), store)
    campaign = _as_campaign(campaign, _reader(results, core_count(workers), on_reading))
    return preview(build_graph(campaign, results, retry_failed), core_count(workers))


@path_errors()
def submit(
    campaign: CampaignLike,
    launchpad: Any,
    store: StoreLike,
    retry_failed: bool = False,
    recover: bool = False,
    split_above: int = SPLIT_ABOVE,
) -> dict[str, Any]:
    """Put what the store lacks on a FireWorks launchpad.

    campaign: its file, its keys as a dict, or a `Campaign`.
    launchpad: a `LaunchPad`, or its file.
    store: a store file or a jobflow `JobStore`, which the workers can reach.
    retry_failed: compute again whatever did not end as `ok`.
    recover: withdraw an unfinished earlier submission. Without this, nothing is added beside one.
    split_above: the most materials that stay in one workflow.
    """
    from thermaflow.runners.fireworks import Submission

    results = as_store(store)
    reader = _reader(results)
    campaign = _as_campaign(campaign, reader)
    submission = Submission(launchpad, results, campaign.name, campaign.key())
    with store_errors(results.job_store.docs_store):
        if recover:
            submission.withdraw()
        if waiting := submission.unfinished():
            return {"campaign": campaign.name, "workflows": 0, "jobs": 0, "unfinished": waiting}
        weights = campaign.engine.weights
        potential = None if weights is None else send_weights(weights, results.put_blob)
        results.put("inputs", reader.documents())
        if len(campaign.materials) <= split_above:
            graph = build_graph(campaign, results, retry_failed)
            stages = [[graph.jobs]]
        else:
            graph = build_graph(campaign, results, retry_failed, BATCH_MATERIALS)
            stages = [[graph.shared], graph.batches, [graph.learning]]
        graph.declare(results)
    return {"campaign": campaign.name, **submission.add(stages, potential), "unfinished": 0}


def _reader(store: ResultStore | None, *options: Any) -> StructureReader:
    return StructureReader(store and partial(store.among, "inputs"), *options)  # type: ignore[arg-type]


def _as_campaign(campaign: CampaignLike, reader: StructureReader) -> Campaign:
    if isinstance(campaign, Campaign):
        return campaign
    if isinstance(campaign, Mapping):
        return Campaign.from_dict(campaign, reader=reader)
    return Campaign.from_file(as_path(campaign), reader)


def _folder(campaign: CampaignLike, out: str | Path | None) -> Path:
    if isinstance(campaign, str | Path):
        name = Path(campaign).stem
    else:
        name = campaign.name if isinstance(campaign, Campaign) else campaign.get("name", "campaign")
    folder = as_path(out or f"{Path(str(name)).name}.thermaflow")
    if folder.is_file():
        raise InputError(f"{folder} is a file, and results need a folder")
    return folder


def _existing_store(folder: Path, store: StoreLike | None) -> ResultStore | None:
    with suppress(NoResultsError):
        return as_store(folder if store is None else store, create=False)
    return None
