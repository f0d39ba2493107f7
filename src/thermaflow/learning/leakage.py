"""Columns that were worked out from the target, and so would predict it for nothing."""

import re
from decimal import Decimal

import numpy as np

FEWEST_ROWS = 6
MOST_ROWS = 300
# The rounding of a column, over its range, up to which a fit within that rounding means something.
FINE_FOR_A_LINE, FINE_FOR_A_CURVE = 0.002, 0.05
_TRANSFORM = re.compile(r"(?i)(^|[^a-z])(log|ln|lg|sqrt|inv|rank|norm|scaled)|\d ?/|\^")


def is_named_after(title: str, target_name: str) -> bool:
    """Such as log_Tm, ln(Tm), logTm or 1000/Tm."""
    name = "[ _,-]*".join(map(re.escape, target_name.split("_")))
    return bool(re.search(rf"(^|[^a-z]|log|ln|sqrt|inv){name}(?![a-z])", title.casefold()))


def is_transform(title: str, column: np.ndarray, target_name: str, target: np.ndarray) -> bool:
    """Whether the column is the target rescaled, or its logarithm, exponential or a power of it.

    A column that is titled as one need only keep the target's order. NaN is a missing value.
    """
    rows = np.flatnonzero(np.isfinite(column + target))[:MOST_ROWS]
    column, target = column[rows], target[rows]
    if min(len(set(column)), len(set(target))) < FEWEST_ROWS:
        return False
    if is_named_after(title, target_name) and _TRANSFORM.search(title):
        steps = np.diff(column[np.lexsort([column, target])])[np.diff(np.sort(target)) > 0]
        if (steps >= 0).all() or (steps <= 0).all():
            return True
    for x, x_rounding, x_curved in _scales(target):
        for y, y_rounding, y_curved in _scales(column):
            slope, offset = np.polyfit(x - x.mean(), y, 1)
            slack = y_rounding + abs(slope) * x_rounding + 1e-9 * np.ptp(y)
            straight = x_curved == y_curved and (not x_curved or abs(slope - 1) < 0.2)
            fine = FINE_FOR_A_LINE if straight else FINE_FOR_A_CURVE
            fits = (np.abs(slope * (x - x.mean()) + offset - y) <= slack).all()
            if fits and np.median(slack) <= fine * np.ptp(y):
                return True
    return False


def _scales(values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, bool]]:
    """The values and their logarithms, each with a unit of its last digit."""
    exponents = [Decimal(f"{each:.12g}").as_tuple().exponent for each in values]
    last_digit = 10.0 ** np.array(exponents, dtype=float)
    last_digit = np.maximum(last_digit, np.median(last_digit))
    logs = [(np.log(values), last_digit / values, True)] if values.min() > 0 else []
    return [(values, last_digit, False), *logs]
