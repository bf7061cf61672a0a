"""Cuts texts to a length. An error keeps the part that says what went wrong."""

from collections.abc import Sequence

from pipeledger.model.error_lines import dbt_error_starts, dbt_errors, last_cause_start
from pipeledger.model.failures import OUTPUT_HEADING, SEARCHED_LIMIT, up_to

_OUTPUT_LINES = 10


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def cut_error(text: str, limit: int) -> str:
    """Cut a redacted error. A command's output gets most of the room."""
    message, heading, output = text.partition(OUTPUT_HEADING)
    if not output.strip():
        return _cut_message(message, limit)
    room = limit - len(heading) - min(len(message), limit // 3)
    tail = heading + (_dbt_report(output, room) or _last_lines(output, room))
    return cut(message, limit - len(tail)) + tail


def worth_redacting(text: str, limit: int) -> str:
    """Return a long text's start, and what surrounds its error if that comes later. It is not redacted yet."""
    if len(text) <= limit:
        return text
    searched = text[:SEARCHED_LIMIT]
    start = next(iter(dbt_error_starts(searched)), None) or last_cause_start(searched) or 0
    end = max(limit, start + limit // 2)
    if start < 2 * limit:
        return up_to(text, end)
    return up_to(text, limit) + up_to(text, end)[len(up_to(text, start - limit // 2)) :]


def _cut_message(message: str, limit: int) -> str:
    if len(message) <= limit:
        return message
    if starts := dbt_error_starts(message):
        lead = cut(" ".join(message[: starts[0]].split()), limit // 3)
        if report := _dbt_report(message[starts[0] :], limit - len(lead) - 1):
            return f"{lead}\n{report}".lstrip()
    start = last_cause_start(message)
    if start is None or start < limit // 2:
        return cut(message, limit)
    cause = cut(message[start:], limit // 2)
    return f"{cut(message[:start].rstrip(), limit - len(cause) - 1)}\n{cause}"


def _dbt_report(text: str, room: int) -> str | None:
    """Return dbt's first errors, and the error of whatever ran after it."""
    if not (errors := dbt_errors(text)):
        return None
    later = _cause_line(text[text.rfind(errors[-1][-1].strip()) :].partition("\n")[2])
    ending = f"\n{cut(later.strip(), room // 3)}" if later and not later.startswith(" ") else ""
    room -= len(ending)
    report = cut("\n".join(errors[0]), room)
    for error in map("\n".join, errors[1:]):
        if len(report) + 1 + len(error) > room:
            break
        report += f"\n{error}"
    return report + ending


def _last_lines(output: str, room: int) -> str:
    """Return the last lines, after the one with the cause if a stack or a summary has pushed that out."""
    lines = [line.rstrip() for line in output.splitlines() if line.strip()]
    kept, cause = _ending(lines[-_OUTPUT_LINES:], room), _cause_line(output)
    if not cause or cause[: room // 2] in kept:
        return kept
    cause = cut(cause, 2 * room // 3)
    if cause.rstrip("…") in lines[-1]:
        return cause
    return f"{cause}\n{_ending(lines[1 - _OUTPUT_LINES :], room - len(cause) - 1)}"


def _ending(lines: Sequence[str], room: int) -> str:
    while len(lines) > 1 and len("\n".join(lines)) > room:
        lines = lines[1:]
    return cut("\n".join(lines), room)


def _cause_line(text: str) -> str | None:
    start = last_cause_start(text)
    return None if start is None else text[start:].splitlines()[0].rstrip()
