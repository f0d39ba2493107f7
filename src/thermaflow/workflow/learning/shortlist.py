"""What a finished search reports."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from thermaflow.documents import Record
from thermaflow.engines.base import Engine
from thermaflow.learning.active_sampling import component_map
from thermaflow.learning.base import MIN_FIT_ROWS, spread
from thermaflow.learning.summaries import Summary, left_out_summary, table
from thermaflow.workflow.learning.choices import Standing
from thermaflow.workflow.learning.search_settings import ANCHORED, FULL

MOST_LISTED = 10_000  # in each list of the stored result, which MongoDB limits to 16 MB


def conclusion(standing: Standing, engine: Engine) -> Record:
    """The fields of the result, with the `reason` if the search failed."""
    step, pool = standing.step, standing.pool
    dropped = [
        (p["index"], p["name"], p["reason"]) for p in standing.latest.values() if p["reason"]
    ]
    left_out = [*sorted(dropped), *sorted(pool.left_out)]
    leader = next((row for row in standing.ranking if standing.admitted[row]), None)
    result: Record = {
        "reason": _failure(standing),
        "goal": step.goal,
        "log": step.log,
        "predictors": step.predictors,
        "estimate": step.estimate,
        "where": step.where,
        "best": None if leader is None else standing.searched[leader] | _found(standing, leader),
        "observations": [each for each in standing.observed if each["stage"] == standing.first],
        "confirmations": [each for each in standing.observed if each["stage"] != standing.first],
        "left_out": [{"name": name, "reason": why} for _, name, why in left_out[:MOST_LISTED]],
    }
    tried = f"{len(standing.searched)} of {len(pool.indices) + len(pool.left_out)} materials"
    which = f"{'lowest' if step.goal == 'min' else 'highest'} {step.target}"
    which += f" with {' and '.join(step.where)}" * bool(step.where)
    if result["reason"]:
        summary: Summary = [f"{step.name}: the search found nothing, as {result['reason']}."]
    elif step.shortlist:
        result |= _ranked(standing, engine)
        summary = [f"{step.name}: {tried} were tried. The {which}:", ""]
        summary += _shortlist_summary(result, step.target, engine)
    else:
        best, shown = result["best"], ["round", "name", "prediction", "std", "value", "stage"]
        shown = shown if result["confirmations"] or standing.first != FULL else shown[:-1]
        headers = ["round", "name", "predicted", "±1σ", "computed", "stage"][: len(shown)]
        summary = [
            f"{step.name}: kriging computed {tried}. The {which} among them is "
            f"{best['value']:.4g}, for {best['name']}.",
            "",
            table(headers, ([each[name] for name in shown] for each in standing.observed)),
        ]
    return result | {"summary": summary + left_out_summary(result["left_out"])}


def _found(standing: Standing, row: int) -> Record:
    return {name: standing.latest[row][name] for name in ("value", "error", "stage")}


def _failure(standing: Standing) -> str | None:
    step = standing.step
    if not standing.pool.indices:
        return "every material was left out"
    if not standing.valued:
        return f"no material gave a value of {step.target}"
    if not standing.admitted.any():
        return f"each of the {len(standing.searched)} materials that it tried was left out"
    return None


def _ranked(standing: Standing, engine: Engine) -> Record:
    step, pool = standing.step, standing.pool
    ranking = list(_ranking(standing, engine))
    ranked = {"level": step.level, "shortlist": ranking[: step.shortlist], "ranking": ranking}
    if _has_map(standing):
        known = np.flatnonzero(np.isfinite(standing.progress.y))
        ranked["pca"] = component_map(pool.X, step.components, known, pool.names, pool.predictors)
    return ranked


def _has_map(standing: Standing) -> bool:
    return standing.valued >= MIN_FIT_ROWS and bool(np.isfinite(spread(standing.pool.X)).any())


def _ranking(standing: Standing, engine: Engine) -> Iterator[Record]:
    pool, progress = standing.pool, standing.progress
    if standing.valued >= MIN_FIT_ROWS:
        low, high = progress.model.interval(standing.step.level)
    doubts = progress.coverage.doubts() if _has_map(standing) else [None] * len(pool.names)
    for row in standing.ranking[:MOST_LISTED]:
        value, pick = float(standing.values[row]), standing.latest.get(row)
        later = {k: standing.picks[k][row] for k in (FULL, ANCHORED) if row in standing.picks[k]}
        if pick is None:
            interval, doubt = [low[row], high[row]], doubts[row]
        else:
            interval = pick["error"] and [value - pick["error"], value + pick["error"]]
            failed = [(k, each["reason"]) for k, each in later.items() if each["value"] is None]
            doubt = "; ".join(f"when {stage}, {reason}" for stage, reason in failed) or None
        yield {
            "name": pool.names[row],
            "material_id": pool.material_ids[row],
            "value": value,
            "interval": interval or None,
            "source": pick["stage"] if pick else "predicted",
            "estimate": None if pool.estimate is None else pool.estimate[row],
            "anchored": later.get(ANCHORED, {}).get("value"),
            "doubt": doubt,
            "fidelity": engine.fidelity,
        }


def _shortlist_summary(result: Record, target: str, engine: Engine) -> Summary:
    shortlist = result["shortlist"]
    more = [k for k in ("estimate", "anchored") if any(each[k] is not None for each in shortlist)]

    def line(rank: int, each: Record) -> list[Any]:
        trusted = "no" if each["doubt"] else "yes" if each["source"] == "predicted" else ""
        numbers = [each["value"], *(each["interval"] or [None, None])]
        return [rank, each["name"], *numbers, each["source"], *(each[k] for k in more), trusted]

    unconfirmed = [each for each in shortlist if each["doubt"] and each["source"] != "predicted"]
    return [
        table(
            ["rank", "name", target, "from", "to", "source", *more, "trusted"],
            (line(rank, each) for rank, each in enumerate(shortlist, 1)),
        ),
        "",
        f"A prediction has a {result['level']:.0%} interval; a computed value has its 95% "
        f"numerical one. Neither holds the error of the engine, {engine.label}.",
        *(f"{each['name']} is not confirmed: {each['doubt']}." for each in unconfirmed),
    ]
