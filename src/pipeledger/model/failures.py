"""Turns exceptions and error messages into failures, each with an error code."""

import re
import traceback
from dataclasses import replace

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
_EXIT_STATUS = re.compile(
    r"(exit(ed)?( with)?|return(ed)?)[ _-]?(a )?(non-zero )?(exit )?(code|status)\W{0,4}\d+", re.I
)
_OUTPUT_LINES, _OUTPUT_LINE_LENGTH = 10, 2_000
_ANSI_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
#: What comes between an error's own message and the last lines of output.
OUTPUT_HEADING = "\nLast output:\n"


def error_code(error_type: str, message: str) -> str | None:
    for text in (error_type, message[:2_000]):
        for code, pattern in _CODES.items():
            if re.search(pattern, text, re.IGNORECASE):
                return code
    return None


def failure_from_text(error_type: str, message: str, stack_trace: str | None = None) -> Failure:
    return Failure(error_type, message, error_code(error_type, message), stack_trace)


def only_gives_exit_status(failure: Failure) -> bool:
    """Tell whether an error says how a command exited, and too little else to say why."""
    return bool(_EXIT_STATUS.search(failure.message[:2_000])) and failure.message.strip().count("\n") < 2


def with_output(failure: Failure, output: str) -> Failure:
    """Add the last lines of a command's output, which may also give the error a code. They are redacted later."""
    lines = [line.rstrip() for line in _ANSI_CODE.sub("", output).splitlines() if line.strip()][-_OUTPUT_LINES:]
    if not lines:
        return failure
    tail = "\n".join(line[:_OUTPUT_LINE_LENGTH] for line in lines)
    code = error_code("", lines[-1]) or failure.code
    return replace(failure, message=f"{failure.message.strip()}{OUTPUT_HEADING}{tail}", code=code)


def failure_from_exception(error: BaseException) -> Failure:
    try:
        message = str(error)
    except Exception:
        message = "(the exception's __str__ failed)"
    return failure_from_text(type(error).__name__, message, "".join(traceback.format_exception(error)))
