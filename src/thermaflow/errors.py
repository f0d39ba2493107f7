"""The errors that thermaflow raises on purpose."""

from typing import Any


class ThermaflowError(Exception):
    """A failure whose message is written for the user."""


class InputError(ThermaflowError, ValueError):
    """Bad input. The message names the file, key or value, and the cause."""


class SetupError(InputError):
    """This machine lacks a program or a file. That is never remembered as a material's result."""


class CalculationError(ThermaflowError):
    """A calculation that gave no usable number. Jobs store it as a status and a reason."""

    status = "failed"

    def __init__(self, reason: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.details = details or {}  # evidence for the record; never shown as a result


class UnconvergedError(CalculationError):
    """An iteration that stopped before it met its tolerance."""

    status = "unconverged"


class UnstableError(CalculationError):
    """A crystal that is mechanically or dynamically unstable."""

    status = "unstable"
