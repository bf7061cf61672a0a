"""Turns exceptions and error messages into failures, each with an error code."""

import re
import traceback

from pipeledger.model.events import Failure

# The first match wins, and the exception's class is tried before its message.
_CODES = {
    "timeout": r"time[ds]? ?out|deadline ?exceeded",
    "out_of_memory": r"memoryerror|out ?of ?memory|oomkilled",
    "killed": r"killed|sigkill|sigterm|terminated|interrupt(ed)?(error)?$|zombie|crash|state attribute is running",
    "permission": r"permission|access ?denied|forbidden|unauthori[sz]ed|authentication",
    "connection": r"connect|unreachable|broken ?pipe|name or service not known",
    "not_found": r"not ?found|no ?such|does not exist",
    "data": r"integrity|constraint|duplicate key|validation|dataerror|decodeerror",
}


def error_code(error_type: str, message: str) -> str | None:
    for text in (error_type, message[:2_000]):
        for code, pattern in _CODES.items():
            if re.search(pattern, text, re.IGNORECASE):
                return code
    return None


def failure_from_text(error_type: str, message: str, stack_trace: str | None = None) -> Failure:
    return Failure(error_type, message, error_code(error_type, message), stack_trace)


def failure_from_exception(error: BaseException) -> Failure:
    try:
        message = str(error)
    except Exception:
        message = "(the exception's __str__ failed)"
    return failure_from_text(type(error).__name__, message, "".join(traceback.format_exception(error)))
