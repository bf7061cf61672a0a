"""Adds a step's last output, from Dagster's compute logs, to an error that gives only an exit status."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import dagster as dg
from dagster import DagsterEventType as Kind

from pipeledger.common.threads import BackgroundCall
from pipeledger.model.events import Failure
from pipeledger.model.failures import only_gives_exit_status, with_output
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder
from pipeledger_dagster import storage
from pipeledger_dagster.plans import split_step_key
from pipeledger_dagster.steps import STARTS, StepAttempt, event_in, time_of

# The logs may be in a bucket. A tick spends no longer than this on all of them.
_SECONDS = 5.0
_EVENTS = (*STARTS, Kind.LOGS_CAPTURED)
_TAIL_BYTES = 1_000_000
_PIPES_EXIT = re.compile(r"process failed with code -?\d+\s*$")
# How Dagster's console logger begins an entry. The rest may be in colour.
_LOG_ENTRY = re.compile(r"(?:\x1b\[[\d;]*m)*\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [+-]\d{4}\S* - \S*dagster\S* - \S+ - (.*)")
_EVENT = re.compile(r"\S+ - [\w-]+ - \d+ - (?:(\S+) - )?([A-Z_]+) - ")
_RUN_PREFIX = re.compile(r"^\S+ - [\w-]{36} - (?:\S+ - )?")
_STEP_STARTS = ("STEP_START", "STEP_RESTARTED")
_STEP_ENDS = ("STEP_FAILURE", "STEP_UP_FOR_RETRY")


@dataclass
class StepOutputs:
    """Reads the output of failed steps, in one tick."""

    instance: dg.DagsterInstance
    recorder: Recorder
    _seconds_left: float = _SECONDS

    def of_run(self, run_id: str) -> Callable[[Failure, str, StepAttempt], Failure]:
        """Return a function that adds the output of one of this run's attempts to its failure, if that needs it."""
        return partial(self._add, cache(lambda: storage.run_events(self.instance, run_id, _EVENTS)))

    def _add(
        self, records: Callable[[], Sequence[dg.EventLogRecord]], failure: Failure, step_key: str, attempt: StepAttempt
    ) -> Failure:
        if self._seconds_left > 0 and (only_gives_exit_status(failure) or _PIPES_EXIT.search(failure.message)):
            with never_raises("dagster_run", lambda: self.recorder):
                return with_output(failure, self._in_time(lambda: self._output(step_key, attempt, records())))
        return failure

    def _in_time(self, read: Callable[[], str]) -> str:
        call = BackgroundCall(read, "pipeledger-compute-logs")
        has_ended = call.wait(self._seconds_left)
        self._seconds_left -= time.monotonic() - call.started_at
        return call.result() if has_ended else ""

    def _output(self, step_key: str, attempt: StepAttempt, records: Sequence[dg.EventLogRecord]) -> str:
        capture, starts = _capture_of(step_key, attempt, records)
        if capture is None:
            return ""
        file_key = event_in(capture).logs_captured_data.file_key
        stdout, stderr = storage.compute_log_tails(self.instance, capture.run_id, file_key, _TAIL_BYTES)
        own = [start for start in starts if event_in(start).step_key == step_key]
        later = sum(attempt.started_at is not None and time_of(one.timestamp) > attempt.started_at for one in own)
        # Only stderr shows where a step begins, so stdout counts only if no other step wrote to it.
        if len(own) == len(starts) and not later:
            return "\n".join([stdout, *_sections(stderr, step_key, is_alone=True)[-1:]])
        sections = _sections(stderr, step_key, is_alone=False)
        return sections[-1 - later] if len(sections) == len(own) else ""


def _capture_of(
    step_key: str, attempt: StepAttempt, records: Sequence[dg.EventLogRecord]
) -> tuple[dg.EventLogRecord | None, list[dg.EventLogRecord]]:
    """Return the event that names the attempt's log files, and the start of each attempt that wrote to them."""
    starts = [record for record in records if event_in(record).event_type in STARTS]
    own = (one for one in starts if event_in(one).step_key == step_key and time_of(one.timestamp) == attempt.started_at)
    if (start := next(own, None)) is None:
        return None, []
    # A process has one pair of files, whether it runs one step or all of them.
    pid = event_in(start).pid
    captures = [one for one in records if (event_in(one).event_type, event_in(one).pid) == (Kind.LOGS_CAPTURED, pid)]
    # Steps in containers of their own may all have the same process id.
    captures = [one for one in captures if _may_hold(one, step_key)]
    capture = next((one for one in reversed(captures) if one.storage_id < start.storage_id), None)
    if capture is None:
        return None, []
    end = next((one.storage_id for one in captures if one.storage_id > start.storage_id), float("inf"))
    starts = [one for one in starts if capture.storage_id < one.storage_id < end and event_in(one).pid == pid]
    return capture, [one for one in starts if _may_hold(capture, event_in(one).step_key or "")]


def _may_hold(capture: dg.EventLogRecord, step_key: str) -> bool:
    keys = event_in(capture).logs_captured_data.step_keys
    # A capture of a whole run begins before the keys of its dynamic steps are known.
    return step_key in keys or f"{split_step_key(step_key)[0]}[?]" in keys


def _sections(stderr: str, step_key: str, *, is_alone: bool) -> list[str]:
    """Return what each attempt of the step wrote, without Dagster's own events.

    A log level above DEBUG hides where an attempt begins, which matters only if others share the file.
    """
    sections: list[list[str]] = [[]] if is_alone else []
    is_open = is_alone
    for line in stderr.splitlines():
        entry = _LOG_ENTRY.match(line)
        event = entry and _EVENT.search(entry[1])
        if not event:
            if is_open:
                sections[-1].append(_RUN_PREFIX.sub("", entry[1]) if entry else line)
        elif event[1] == step_key and event[2] in _STEP_STARTS:
            sections.append([])
            is_open = True
        elif event[1] == step_key and event[2] in _STEP_ENDS:
            is_open = False
    return ["\n".join(lines) for lines in sections]
