"""How jobs are configured, and how their errors become a status and a reason."""

import traceback
from typing import Any

from jobflow import JobConfig, OnMissing
from monty.json import jsanitize

from thermaflow.documents import Document, Record
from thermaflow.errors import CalculationError, SetupError, ThermaflowError
from thermaflow.storage.results import STORE_ERRORS

LONGEST_REASON = 500


def job_config(**changes: Any) -> JobConfig:
    """A job sees the store, and runs even if a parent was lost, so that no campaign stalls."""
    return JobConfig(expose_store=True, on_missing_references=OnMissing.NONE, **changes)


def as_record(output: Document | Record) -> Record:
    return output.model_dump() if isinstance(output, Document) else output


def failure(error: Exception) -> dict[str, Any]:
    """The status, reason and details to store for an error."""
    # These say nothing about the material, so they must not be remembered as its result.
    if isinstance(error, (*STORE_ERRORS, MemoryError, SetupError)):
        raise error
    if isinstance(error, CalculationError):
        return {"status": error.status, "reason": str(error), "details": jsanitize(error.details)}
    reason = (
        str(error) if isinstance(error, ThermaflowError) else f"{type(error).__name__}: {error}"
    )
    return {
        "status": "failed",
        "reason": " ".join(reason.split())[:LONGEST_REASON],
        "details": {"traceback": "".join(traceback.format_exception(error))[-8000:]},
    }
