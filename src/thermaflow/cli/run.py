"""`thermaflow run`"""

import argparse
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from thermaflow.cli.arguments import add_dry_run, add_run_options
from thermaflow.cli.output import duration, note, print_json, print_table, progress_bar
from thermaflow.cli.tables import print_learning, print_rows

if TYPE_CHECKING:
    from thermaflow.api import Run

READING = "batches of files"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN.yaml")
    add_run_options(parser)
    add_dry_run(parser)


def run(args: argparse.Namespace) -> int:
    return run_campaign(args.campaign, args)


def run_campaign(campaign: Any, args: argparse.Namespace) -> int:
    from thermaflow import api
    from thermaflow.storage.config import describe

    if args.dry_run:
        with progress_bar(READING) as show:
            planned = api.dry_run(campaign, *_options(args), show)
        (print_json if args.json else _print_plan)(planned)
        return 0
    started = time.perf_counter()
    done = run_with_progress(campaign, args)
    if args.json:
        print_json(done.rows)
    else:
        print_rows(done.rows)
        print_learning(done.learning)
    for lost in done.lost:
        note(f"The job {lost.job.name!r} did not finish: {lost.reason}. Run again to retry it.")
    where = describe(done.store.job_store.docs_store)
    note(f"Ran {done.jobs_run} jobs in {time.perf_counter() - started:.1f} s. Results: {where}")
    failed = [row["status"] == "failed" for row in done.rows]
    if any(failed):
        note("Failures are remembered. Once you have fixed the cause, add --retry-failed.")
    learned = sum(each["status"] == "ok" for each in done.learning)
    return int(learned < len(done.campaign.learning) or not any(map(_has_a_result, done.rows)))


def run_with_progress(campaign: Any, args: argparse.Namespace) -> "Run":
    from thermaflow import api

    with progress_bar("jobs") as show:
        return api.run(campaign, *_options(args), show, partial(show, unit=READING), show.running)


def _options(args: argparse.Namespace) -> tuple[Any, Any, Any, Any]:
    return args.out, args.store, args.workers, args.retry_failed


def _print_plan(planned: dict[str, Any]) -> None:
    if not planned["jobs"]:
        print("Nothing to do: the store has every result.")
        return
    print_table(
        ["step", "jobs", "core time", "waits for"],
        (
            [s["step"], s["jobs"], duration(s["seconds"]), ", ".join(s["after"])]
            for s in planned["steps"]
        ),
    )
    more = ", which add more as they run" if planned["adds_jobs"] else ""
    print(f"\n{planned['jobs']} jobs for {planned['materials']} materials{more}.")
    cores = f"{planned['cores']} core{'s' * (planned['cores'] > 1)}"
    print(f"Roughly {duration(planned['estimated_seconds'])} on {cores}.")


def _has_a_result(row: dict[str, Any]) -> bool:
    """Instability is a finding. A relaxed cell alone is no result if more was asked for."""
    from thermaflow.storage.rows import computed

    steps = computed(row)
    asked = [each for name, each in steps.items() if name not in ("relaxation", "polymorph")]
    return any(each["status"] in ("ok", "unstable") for each in asked or steps.values())
