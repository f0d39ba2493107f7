"""Fortran's namelists, through f90nml."""

import re
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import f90nml

from thermaflow.errors import InputError

_LARGEST_COUNT = re.compile(r"\d{5,}\s*\*|\([^)]*\d{4,}")  # as a repeat or an index


def read_namelists(text: str) -> Any:
    """Each group by its name. An array is a list from its index 1, with None in any gaps."""
    if _LARGEST_COUNT.search(re.sub("!.*", "", text)):
        raise InputError("an index or a repeat count is larger than any cell needs")
    parser = f90nml.Parser()
    parser.global_start_index = 1
    try:
        with redirect_stdout(StringIO()):  # where it prints its tables on an open quote
            return parser.reads(text)
    except (AssertionError, ValueError, StopIteration) as error:
        cause = str(error) or "a quote or a group is not closed"
        raise InputError(f"a namelist is not valid Fortran ({cause[:100]})") from None
