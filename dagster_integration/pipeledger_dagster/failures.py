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
    "DagsterMaxRetriesExceededError",
    "DagsterResourceFunctionError",
    "DagsterTypeCheckError",
    "DagsterTypeLoadingError",
    "DagsterUserCodeLoadError",
    "RetryRequested",
    "RetryRequestedFromPolicy",
}


def failure_from_error(error: SerializableErrorInfo) -> Failure:
    while error.cls_name in _WRAPPERS and error.cause:
        error = error.cause
    error_type = error.cls_name or "UnknownError"
    message = re.sub(rf"^[\w.<>]*\b{re.escape(error_type)}(: |$)", "", error.message.strip())
    trace = f"Traceback (most recent call last):\n{''.join(error.stack)}{error.message}"
    return failure_from_text(error_type, message, trace if error.stack else None)
