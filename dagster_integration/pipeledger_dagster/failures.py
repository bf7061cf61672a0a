"""Translates Dagster's errors into failures."""

import re

from pipeledger.model.events import Failure
from pipeledger.model.failures import failure_from_text
from pipeledger_dagster.storage import SerializableErrorInfo

# What Dagster puts around a user's exception. Below that, a cause is the user's own chain.
_WRAPPERS = {
    "DagsterConfigMappingFunctionError",
    "DagsterExecutionHandleOutputError",
    "DagsterExecutionLoadInputError",
    "DagsterExecutionStepExecutionError",
    "DagsterImportError",
    "DagsterMaxRetriesExceededError",
    "DagsterResourceFunctionError",
    "DagsterTypeCheckError",
    "DagsterTypeLoadingError",
    "DagsterUserCodeLoadError",
    "DagsterUserCodeProcessError",
    "RetryRequested",
    "RetryRequestedFromPolicy",
    "RunStatusSensorExecutionError",
    "ScheduleExecutionError",
    "SensorExecutionError",
}
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_LIBRARY = re.compile(r"[/\\](site|dist)-packages[/\\]|[/\\]lib[/\\]python[\d.]+[/\\]|^<")


def describe_error(error: SerializableErrorInfo) -> str:
    """Return the user's exception, and the innermost line of their code that it passed through."""
    failure = failure_from_error(error)
    frames = [frame for frame in map(_FRAME.search, _unwrapped(error).stack) if frame]
    own = [frame for frame in frames if not _LIBRARY.search(frame[1])]
    place = f" ({own[-1][1]}, line {own[-1][2]})" if own else ""
    return f"{failure.error_type}: {failure.message}{place}"


def failure_from_error(error: SerializableErrorInfo) -> Failure:
    error = _unwrapped(error)
    error_type = error.cls_name or "UnknownError"
    message = re.sub(rf"^[\w.<>]*\b{re.escape(error_type)}(: |$)", "", error.message.strip())
    trace = f"Traceback (most recent call last):\n{''.join(error.stack)}{error.message}"
    return failure_from_text(error_type, message, trace if error.stack else None)


def _unwrapped(error: SerializableErrorInfo) -> SerializableErrorInfo:
    while error.cls_name in _WRAPPERS and error.cause:
        error = error.cause
    return error
