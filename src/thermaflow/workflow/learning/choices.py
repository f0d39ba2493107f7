"""A search's picks so far, and from those the next ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from thermaflow.learning.base import MIN_FIT_ROWS
from thermaflow.learning.discovery import Choice, Discovery, Limit, Progress
from thermaflow.storage.rows import Row
from thermaflow.workflow.learning.conditions import Condition
from thermaflow.workflow.learning.pool import Pool
from thermaflow.workflow.learning.search_settings import ANCHORED, FULL, QUICK, Search
from thermaflow.workflow.learning.table import Columns

# A leader can fall back once it is computed in full, and then the next has its turn.
TRIES_PER_LEADER = 2

# One chosen material: its `index` in the campaign, `round`, `stage`, and the `prediction` then.
Pick = dict[str, Any]


def observe(
    pick: Pick, row: Row | None, step: Search, columns: Columns, limits: Sequence[Condition]
) -> Pick:
    """The pick with its `value`, and the `reason` if it has none or breaks a condition."""

    def read(name: str) -> float | None:
        return None if columns.problem(row, [name]) else columns.read(row, [name])[name]

    value, limited = read(step.target), [read(each.column) for each in limits]
    reason = columns.problem(row, [step.target, *(each.column for each in limits)])
    if value is None:
        reason = reason or f"it has no {step.target}"
    elif step.log and value <= 0:
        value, reason = None, f"its {step.target} is {value:g}, which has no logarithm"
    reason = reason or next(filter(None, map(Condition.breach, limits, limited)), None)
    maker, name, place = columns[step.target]
    error = None if value is None or row is None else row.get(f"{name}_error")
    return pick | {
        "status": row and row["properties"].get(maker.kind, {}).get("status"),
        "value": value,
        "error": error if error is None or place is None else error[place],
        "limited": limited,
        "reason": reason,
    }


class Standing:
    """`observed` holds every pick, of all stages; `limits` are the conditions on what they give."""

    def __init__(
        self, step: Search, pool: Pool, observed: Sequence[Pick], limits: Sequence[Condition]
    ) -> None:
        self.step, self.pool, self.observed = step, pool, observed
        self.first = FULL if step.quick is False else QUICK
        rows = {index: row for row, index in enumerate(pool.indices)}
        # By stage, and then by row of the pool.
        self.picks: dict[str, dict[int, Pick]] = {QUICK: {}, FULL: {}, ANCHORED: {}}
        for pick in observed:
            self.picks[pick["stage"]][rows[pick["index"]]] = pick
        self.searched = self.picks[self.first]
        # A full calculation that merely fails says nothing against the quick one.
        telling = {
            row: pick
            for row, pick in self.picks[FULL].items()
            if pick["value"] is not None or pick["status"] == "unstable"
        }
        self.latest = self.searched | telling
        self.admitted = self._mask([row for row, pick in self.latest.items() if not pick["reason"]])
        bounds = [
            Limit(self._column({r: p["limited"][i] for r, p in self.searched.items()}), b, ">" in s)
            for i, (_, s, b) in enumerate(limits)
        ]
        self.discovery = Discovery(
            step.sampling, step.goal, step.acquisition, step.components, step.log
        )
        y = self._column({row: pick["value"] for row, pick in self.searched.items()})
        tried = self._mask(list(self.searched))
        self.progress = Progress(self.discovery, pool.X, y, tried, pool.estimate, bounds)
        self.valued = int(np.isfinite(y).sum())

    @cached_property
    def values(self) -> np.ndarray:
        """Each row's best value so far: a full one, a quick one, or a prediction."""
        latest = self._column({row: pick["value"] for row, pick in self.latest.items()})
        if self.valued < MIN_FIT_ROWS:
            return latest
        return np.where(np.isfinite(latest), latest, self.progress.model.value())

    @cached_property
    def ranking(self) -> list[int]:
        among = self.admitted | ((self.progress.chances > 0.5) & np.isfinite(self.values))
        return self.discovery.order(self.values, among).tolist()

    def next_batch(self) -> list[Pick]:
        """The search's next picks; after those the leaders in full; after those, anchored."""
        step, progress = self.step, self.progress
        is_searching = not self.observed or self.observed[-1]["stage"] == self.first
        room = step.budget - len(self.searched) if is_searching else 0
        stage, expected, spread = self.first, self.pool.estimate, None
        choices = self._starting(room) if self.valued < step.start else []
        if not choices and room and self.valued >= MIN_FIT_ROWS:
            choices, expected = self._promising(room), self.values
            spread = (progress.model.value(1) - progress.model.value(-1)) / 2
        if not choices:
            (stage, choices), expected, spread = self._confirming(), self.values, None
        return [
            {
                "round": self.observed[-1]["round"] + 1 if self.observed else 0,
                "stage": stage,
                "index": self.pool.indices[row],
                "name": self.pool.names[row],
                "chosen_by": why,
                "prediction": None if expected is None else float(expected[row]),
                "std": None if spread is None else float(spread[row]),
            }
            for row, why in choices
        ]

    def _starting(self, room: int) -> list[Choice]:
        untried, count = ~self.progress.tried, min(self.step.start - self.valued, room)
        if self.pool.estimate is not None:
            rows, why = self.discovery.order(self.pool.estimate, untried), "estimate"
        else:
            rows, why = np.random.default_rng(self.step.seed).permutation(len(untried)), "random"
        return [Choice(int(row), why) for row in rows[untried[rows]][:count]]

    def _promising(self, room: int) -> list[Choice]:
        """The end of the budget goes to any leader that is only predicted."""
        count, leaders = min(self.step.batch, room), self.ranking[: self.step.confirm]
        choices = [Choice(row, "shortlist") for row in leaders if row not in self.searched][:count]
        if not choices or room > self.step.confirm:
            return self.progress.choose(count, self.admitted) or choices
        return choices

    def _confirming(self) -> tuple[str, list[Choice]]:
        wanted, full = self.step.confirm, self.picks[FULL]
        computed = [row for row in self.ranking if self.admitted[row]]
        if self.first == QUICK and not self.picks[ANCHORED]:
            rows = [row for row in computed[:wanted] if row not in full]
            if rows := rows[: TRIES_PER_LEADER * wanted - len(full)]:
                return FULL, [Choice(row, "leader") for row in rows]
        if self.step.anchoring is None or self.picks[ANCHORED]:
            return ANCHORED, []
        confirmed = [row for row in computed if self.latest[row]["stage"] == FULL]
        return ANCHORED, [Choice(row, "leader") for row in confirmed[:wanted]]

    def _mask(self, rows: list[int]) -> np.ndarray:
        mask = np.zeros(len(self.pool.indices), bool)
        mask[rows] = True
        return mask

    def _column(self, values: Mapping[int, float | None]) -> np.ndarray:
        column = np.full(len(self.pool.indices), np.nan)
        column[list(values)] = np.array(list(values.values()), dtype=float)
        return column
