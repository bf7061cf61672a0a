"""Finds the runs that are new, have progressed, or have been corrected.

New runs are found by their place in Dagster's list, and followed by their id until they end. So no clock,
time zone or reused row id can lose one. Times are used only to notice that a finished run ended again.
"""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta

import dagster as dg

from pipeledger_dagster import storage
from pipeledger_dagster.cursor import Gap, RecordingCursor, WatchedRun
from pipeledger_dagster.runs import FINISHED, RUN_EVENTS, RUNNING
from pipeledger_dagster.steps import time_of

BATCH_RUNS = 100
#: A row is stamped before its commit, and by a host whose clock may be behind ours.
OVERLAP_SECONDS = 120.0
#: How long the steps of a run that has ended may still write events.
GRACE_SECONDS = 600.0

_NEWEST = 100
# A run may become visible after a newer one, so a scan goes this far into the runs that it already knows.
_OVERLAP_RUNS = 50
_MARKERS = 20
# A run whose process was killed can stay STARTED for years. Its end is noticed all the same.
_ABANDONED = timedelta(days=1).total_seconds()
_ABANDONED_PAUSE = timedelta(hours=1).total_seconds()
_RECENT = timedelta(days=7)
_WAITING = [status for status in dg.DagsterRunStatus if status not in (*FINISHED, *RUNNING)]


def note_new_runs(instance: dg.DagsterInstance, cursor: RecordingCursor) -> None:
    newest = list(storage.run_ids(instance, limit=_NEWEST))
    if not set(newest) <= set(cursor.newest):
        cursor.gaps.insert(0, Gap(known=cursor.newest, is_history=cursor.changes_read_to is None))
        cursor.newest = newest


def recent_failures() -> dg.RunsFilter:
    return dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], updated_after=time_of(time.time()) - _RECENT)


def next_in_gap(instance: dg.DagsterInstance, gap: Gap, filters: dg.RunsFilter | None = None) -> list[str]:
    """Return the next runs to read, or an empty list once the gap is closed."""
    known, floor = set(gap.known), set(gap.known[_OVERLAP_RUNS:])
    while True:
        marker = gap.passed[-1] if gap.passed else None
        page = storage.run_ids(instance, filters, before=marker, limit=BATCH_RUNS)
        if not page:
            # If the cursor names a deleted run, Dagster returns an empty page.
            if marker is None or storage.run_ids(instance, dg.RunsFilter(run_ids=[marker])):
                return []
            gap.passed.pop()
            continue
        end = next((index for index, run_id in enumerate(page) if run_id in floor), None)
        unknown = [run_id for run_id in page[:end] if run_id not in known]
        if unknown or end is not None:
            return unknown
        mark_passed(gap, page)


def mark_passed(gap: Gap, run_ids: Sequence[str]) -> None:
    gap.passed = [*gap.passed, *run_ids][-_MARKERS:]


def changed_runs(instance: dg.DagsterInstance, cursor: RecordingCursor) -> Sequence[str]:
    """List the finished runs that existed at the last check, and have changed since shortly before it."""
    if cursor.changes_read_to is None:
        return []
    filters = dg.RunsFilter(
        statuses=list(FINISHED),
        updated_after=time_of(cursor.changes_read_to - OVERLAP_SECONDS),
        created_before=time_of(cursor.changes_read_to),
    )
    return storage.run_ids(instance, filters)


def close_changes(cursor: RecordingCursor, listed_at: float) -> None:
    cursor.changes_read_to = listed_at
    cursor.seen = {key: at for key, at in cursor.seen.items() if at >= listed_at - OVERLAP_SECONDS}


def moved_runs(instance: dg.DagsterInstance, cursor: RecordingCursor, has_time: Callable[[], bool]) -> list[str]:
    """List the watched runs that have started, ended, vanished or got new events."""
    if not cursor.watched:
        return []
    waiting = set(storage.run_ids(instance, dg.RunsFilter(statuses=_WAITING)))
    running = set(storage.run_ids(instance, dg.RunsFilter(statuses=list(RUNNING))))
    now, moved = time.time(), []
    # The run that was checked longest ago comes first, in case there is no time for all.
    for run_id, watch in sorted(cursor.watched.items(), key=lambda pair: pair[1].due_at):
        if run_id in waiting:
            continue
        if watch.state == "open" and run_id not in running:
            cursor.seen.pop(run_id, None)
            moved.append(run_id)
        elif watch.due_at > now or not has_time():
            continue
        elif _is_incomplete(watch) or _has_new_events(instance, run_id, watch):
            cursor.seen.pop(run_id, None)
            moved.append(run_id)
        elif watch.state == "ended" and now - watch.quiet_since > GRACE_SECONDS:
            del cursor.watched[run_id]
        else:
            watch.due_at = now + _ABANDONED_PAUSE * (now - watch.quiet_since > _ABANDONED)
    return moved


def _is_incomplete(watch: WatchedRun) -> bool:
    return watch.state == "unreadable" or not watch.quiet_since or (watch.state == "open" and watch.steps is None)


def _has_new_events(instance: dg.DagsterInstance, run_id: str, watch: WatchedRun) -> bool:
    try:
        return bool(storage.run_events(instance, run_id, RUN_EVENTS, beyond=watch.after_id, limit=1))
    except Exception:
        return True  # reading the run hits the same error, and reports it
