"""Turns exceptions and error messages into failures, each with an error code."""

import re
import sys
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
_EXIT_STATUS = (
    r"(exit(ed)?( with)?|return(ed)?)[ _-]?(a )?(non-zero )?(exit )?(code|status)\W{0,4}\d+"
    r"|^Docker container failed: |\bError code is: -?\d+|^Command .* died with "
)
# The pod's whole definition follows.
_FAILED_POD = r"Pod \S+ returned a failure\."
_ANSI_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"
# Far more than is kept, so that redaction sees the start of a secret that spans lines.
_OUTPUT_LIMIT = 20_000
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
    message = failure.message.strip()
    if OUTPUT_HEADING in message:
        return False
    is_bare = message.count("\n") < 2 and re.search(_EXIT_STATUS, message[-2_000:], re.IGNORECASE)
    return bool(is_bare or re.match(_FAILED_POD, message))


def with_output(failure: Failure, output: str) -> Failure:
    """Add the end of a command's output, which may also give the error a code.

    Preparing the event redacts it, and only then cuts it to its last lines.
    """
    tail = output_tail(output)
    if not tail.strip():
        return failure
    # A pod's definition holds its environment, and says nothing of why it failed.
    message = failure.message.partition("\nremote_pod: ")[0].strip()
    code = error_code("", tail.rstrip().splitlines()[-1]) or failure.code
    return replace(failure, message=f"{message}{OUTPUT_HEADING}{tail}", code=code)


def without_colours(text: str) -> str:
    return re.sub(_ANSI_CODE, "", text)


def output_tail(output: str) -> str:
    """Return the end of an output without colours, from the start of a line: half a secret would not be found."""
    if len(output) > _OUTPUT_LIMIT:
        output = output.rstrip()
        from_end = len(output) - _OUTPUT_LIMIT
        start = 0 if from_end <= 0 else output.find("\n", from_end) + 1 or output.rfind("\n") + 1
        output = output[start : start + _OUTPUT_LIMIT] + "\n"
    return without_colours(output)


def failure_from_exception(error: BaseException) -> Failure:
    try:
        message = str(error)
    except Exception:
        message = "(the exception's __str__ failed)"
    failure = failure_from_text(type(error).__name__, message, "".join(traceback.format_exception(error)))
    return with_output(failure, _captured_output(error))


def _captured_output(error: BaseException) -> str:
    """Return what `subprocess.run` captured of a failed command, since its error leaves that out."""
    subprocess = sys.modules.get("subprocess")
    if subprocess is None or not isinstance(error, subprocess.CalledProcessError):
        return ""
    streams = (one.decode(errors="replace") if isinstance(one, bytes) else one for one in (error.stdout, error.stderr))
    return "\n".join(text for text in streams if isinstance(text, str) and text)
