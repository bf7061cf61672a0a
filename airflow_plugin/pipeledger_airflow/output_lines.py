"""Picks what a failed command printed out of its task's log."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

#: What the task runner logs once the task has raised. Only callbacks come after it.
FAILED = "Task failed with exception"
_STREAMS = ("task.stdout", "task.stderr", "stdout", "stderr")
_FRAMEWORK = (
    r"(task|supervisor|py\.warnings)$|pipeledger"
    r"|airflow\.(sdk|_shared|models|dag_processing|listeners|plugins_manager|serialization|providers\.openlineage)"
)
_BEGINS = r"Output:$|Running command: |Starting docker container from image "
_NOISE = r"::(end)?group::|Command exited with return code -?\d+$"


class LogEntry(NamedTuple):
    logger: str
    text: str


def entries_in(json_lines: Iterable[str]) -> Iterator[LogEntry]:
    """Parse a log file of Airflow 3. A line that is cut off is skipped."""
    for line in json_lines:
        try:
            entry = json.loads(line)
            yield LogEntry(str(entry.get("chan") or entry.get("logger") or ""), str(entry["event"]))
        except (ValueError, KeyError, AttributeError):
            continue


def command_output(entries: Sequence[LogEntry]) -> str:
    """Return the last command's output, without the lines of Airflow itself."""
    end = next((at for at in reversed(range(len(entries))) if entries[at].text == FAILED), len(entries))
    # Standard output reaches the log by another socket, and may be written after the error.
    own = [*entries[:end], *(entry for entry in entries[end:] if entry.logger in _STREAMS)]
    own = [entry for entry in own if not (re.match(_FRAMEWORK, entry.logger) or re.match(_NOISE, entry.text))]
    # KubernetesPodOperator logs its clean-up after the container's lines, which have the container's name.
    if of_pod := [entry for entry in own if "pod_manager" in entry.logger and re.match(r"\[[\w-]+\] ", entry.text)]:
        return "".join(f"{entry.text.partition(' ')[2]}\n" for entry in of_pod)
    begins = (at for at, entry in enumerate(own) if entry.logger not in _STREAMS and re.match(_BEGINS, entry.text))
    return "".join(f"{entry.text}\n" for entry in own[max(begins, default=-1) + 1 :])
