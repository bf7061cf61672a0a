"""Turns exceptions and error messages into failures, each with an error code."""

import re
import sys
import traceback
from dataclasses import replace

from pipeledger.model.error_lines import EXIT_STATUS, dbt_error_starts, dbt_errors, without_dbt_json
from pipeledger.model.events import Failure
from pipeledger.model.terminal import plain_text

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
# The pod's whole definition follows.
_FAILED_POD = r"Pod \S+ returned a failure\."
# Far more than is kept, so that redaction sees the start of a secret that spans lines.
_OUTPUT_LIMIT = 20_000
_LONG_LINE = 2_000
#: How much of a text is searched for its error.
SEARCHED_LIMIT = 1_000_000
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
    is_bare = message.count("\n") < 2 and re.search(EXIT_STATUS, message[-2_000:], re.IGNORECASE)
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
    reason = next((error[1] for error in dbt_errors(tail)), tail.rstrip().splitlines()[-1])
    code = error_code("", reason) or failure.code
    return replace(failure, message=f"{message}{OUTPUT_HEADING}{tail}", code=code)


def output_tail(output: str) -> str:
    """Return the end of an output as plain text. Of dbt's it is the end of the errors, which warnings follow."""
    output = plain_text(without_dbt_json(_last_of(output, SEARCHED_LIMIT)))
    if len(output) > _OUTPUT_LIMIT and (starts := dbt_error_starts(output)):
        output = up_to(output, starts[-1] + _OUTPUT_LIMIT // 2)
    return _last_of(output, _OUTPUT_LIMIT)


def _last_of(output: str, limit: int) -> str:
    """Return the end of an output from the start of a line: half a secret would not be found."""
    if len(output) <= limit:
        return output
    output = output.rstrip()
    from_end = len(output) - limit
    start = 0 if from_end <= 0 else output.find("\n", from_end) + 1 or output.rfind("\n") + 1
    return up_to(output, start + limit)[start:] + "\n"


def up_to(text: str, end: int) -> str:
    """Return the start of a text that is not redacted yet, ending with a whole line or else a whole word."""
    if len(text) <= end:
        return text
    earliest = max(0, end - _LONG_LINE)
    return text[: text.rfind("\n", earliest, end) + 1 or text.rfind(" ", earliest, end) + 1 or end]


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
