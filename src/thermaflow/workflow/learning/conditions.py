"""A search's `where:`, such as "bulk_modulus > 100"."""

import operator
import re
from typing import NamedTuple, Self

from thermaflow.errors import InputError

_SIGNS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class Condition(NamedTuple):
    column: str
    sign: str
    bound: float

    @classmethod
    def read(cls, text: str) -> Self:
        plain = text.replace("≥", ">=").replace("≤", "<=")
        if not (found := re.fullmatch(rf"\s*([\w.]+)\s*([<>]=?)\s*({_NUMBER})\s*", plain)):
            raise InputError(
                f"cannot read the condition {text!r}; write a column, one of <, <=, > and >=, and "
                "a number without its unit, as in 'bulk_modulus > 100'. List several under `where`"
            )
        return cls(found[1], found[2], float(found[3]))

    def breach(self, value: float | None) -> str | None:
        """Why a material with this value is out, or None."""
        if value is None:
            return f"it has no {self.column}"
        if _SIGNS[self.sign](value, self.bound):
            return None
        return f"its {self.column} is {value:.4g}, not {self.sign} {self.bound:g}"
