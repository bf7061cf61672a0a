"""The tasks of one run, worst first. A task is a node, or one instance of a mapped node, with all its tries."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import case, func, select
from sqlalchemy.engine import Connection

from pipeledger.common.collector import gc_paused
from pipeledger.model.formatting import instance_name
from pipeledger.reports.executions import RUNNING, Execution
from pipeledger.reports.runs import AttemptRecord, FailureRecord, failures_of
from pipeledger.rules.monthly.usage import queued_ms
from pipeledger.store import tables
from pipeledger.store.records import read_records_in, read_tuples_in, select_for

FAILED, RETRYING, UPSTREAM_FAILED, SUCCESS, SKIPPED = "FAILED", "RETRYING", "UPSTREAM_FAILED", "SUCCESS", "SKIPPED"
TASK_STATES = (FAILED, RETRYING, UPSTREAM_FAILED, SUCCESS, SKIPPED)
#: More instances of a node than this share a row, if they ended alike and with no error.
_MOST_APART = 10
_NODE = tables.nodes.c
_ATTEMPT = attrgetter("attempt")


class _Try(NamedTuple):
    node_id: str
    node_name: str
    map_key: str | None
    map_label: str | None
    attempt: int
    status: str
    native_status: str


class TaskEntry(NamedTuple):
    """What it takes to count, filter and order a task, which is cheap enough to read for every one."""

    state: str
    last: _Try
    node_ids: list[str]
    has_errors: bool
    #: Above 1, it stands for that many instances of its node.
    instances: int = 1

    @property
    def name(self) -> str:
        return instance_name(self.last.node_name, self.last.map_key, self.last.map_label)


@dataclass(frozen=True)
class Task:
    name: str
    node_name: str
    state: str
    #: The orchestrator's own word for that.
    native_status: str
    #: In order. Empty for a row of several instances.
    tries: list[AttemptRecord]
    #: Those of its last try come first.
    errors: list[FailureRecord]
    instances: int = 1
    #: From the first start of several instances to their last end.
    span: tuple[datetime | None, datetime | None] = (None, None)

    @property
    def last(self) -> AttemptRecord | None:
        return self.tries[-1] if self.tries else None


@gc_paused()
def list_tasks(connection: Connection, run: Execution) -> list[TaskEntry]:
    """Return the failed tasks, then the others that had an error, then the rest by state. Each kind is by start."""
    order = case((_NODE.run_start_at.is_(None), 1), else_=0), _NODE.run_start_at, _NODE.node_name
    query = select(*(_NODE[name] for name in _Try._fields)).where(_NODE.run_id == run.run_id)
    by_task: dict[tuple[str, str | None], list[_Try]] = defaultdict(list)
    for one in map(
        _Try._make, connection.execute(query.order_by(*order, func.char_length(_NODE.map_key), _NODE.map_key))
    ):
        by_task[one.node_name, one.map_key].append(one)
    failure = tables.failures.c
    # Only a failed check gives an error to a try that did not fail.
    of_checks = select(failure.node_id).where(failure.run_id == run.run_id, failure.failure_id != failure.node_id)
    checked = set(connection.execute(of_checks).scalars())
    reported_at = _report_times(connection, by_task.values())
    entries = []
    for tries in by_task.values():
        if len(tries) > 1:
            tries.sort(key=_ATTEMPT)
            # A state that was given without a start, such as a skip while a retry waited, comes after the tries.
            if tries[0].attempt == 0 and reported_at[tries[0].node_id] >= reported_at[tries[-1].node_id]:
                tries.append(tries.pop(0))
        has_errors = any(one.status == "FAILURE" or one.node_id in checked for one in tries)
        entries.append(TaskEntry(_state(tries[-1], run), tries[-1], [one.node_id for one in tries], has_errors))
    ranks = {state: rank for rank, state in enumerate(TASK_STATES)}
    return sorted(entries, key=lambda one: (not one.has_errors, ranks[one.state]))


def folded(entries: Sequence[TaskEntry]) -> list[TaskEntry]:
    """Give one entry to the many instances of a node that ended alike, so that they hide no other task."""
    sizes = Counter((one.last.node_name, one.last.native_status) for one in entries if not one.has_errors)
    shown = []
    for one in entries:
        kind = one.last.node_name, one.last.native_status
        if one.has_errors or 0 < sizes[kind] <= _MOST_APART:
            shown.append(one)
        elif count := sizes.pop(kind, 0):
            shown.append(one._replace(instances=count))
    return shown


def load_tasks(connection: Connection, run: Execution, entries: Sequence[TaskEntry]) -> list[Task]:
    """Read the tries and errors of these tasks."""
    single = [one for one in entries if one.instances == 1]
    query = select_for(AttemptRecord, tables.nodes)
    node_ids = [node_id for one in single for node_id in one.node_ids]
    tries = {one.node_id: one for one in read_records_in(connection, AttemptRecord, query, _NODE.node_id, node_ids)}
    errors: dict[str | None, list[FailureRecord]] = defaultdict(list)
    for error in failures_of(connection, run.run_id, [key for one in single if one.has_errors for key in one.node_ids]):
        errors[error.node_id].append(error)
    spans = _spans(connection, run) if len(single) < len(entries) else {}

    def task(entry: TaskEntry) -> Task:
        name, native = entry.last.node_name, entry.last.native_status
        if entry.instances > 1:
            return Task(
                name, name, entry.state, native, [], [], entry.instances, spans.get((name, native), (None, None))
            )
        own_errors = [error for key in reversed(entry.node_ids) for error in errors.get(key, ())]
        return Task(entry.name, name, entry.state, native, [tries[key] for key in entry.node_ids], own_errors)

    return list(map(task, entries))


def attempt_span(connection: Connection, run: Execution) -> tuple[datetime | None, datetime | None]:
    """Return when the first try started, and when the last one ended."""
    query = select(func.min(_NODE.run_start_at), func.max(_NODE.run_end_at)).where(_NODE.run_id == run.run_id)
    first, last = connection.execute(query).one()
    return first, last


def queue_time_ms(connection: Connection, run: Execution, last_end: datetime | None) -> int | None:
    """Return for how long none of a finished run's tries was running, as the monthly report counts it."""
    if not (run.run_start_at and run.run_end_at and last_end):
        return None
    busy_until = func.max(_NODE.run_end_at).over(order_by=_NODE.run_start_at, rows=(None, -1)).label("busy_until")
    timed = select(_NODE.run_start_at, busy_until).where(_NODE.run_id == run.run_id, _NODE.duration_ms.is_not(None))
    one = timed.subquery("timed").c
    # Only the tries that end a pause are read.
    query = select(*one).where(one.busy_until.is_(None) | (one.run_start_at > one.busy_until))
    if not (rows := connection.execute(query.order_by(one.run_start_at)).all()):
        return None
    ends = [*(until for _, until in rows[1:]), last_end]
    return queued_ms((run.run_start_at, run.run_end_at), zip((start for start, _ in rows), ends, strict=True))


def _state(last: _Try, run: Execution) -> str:
    if last.status == "FAILURE":
        return RETRYING if run.status == RUNNING and last.native_status == "up_for_retry" else FAILED
    return UPSTREAM_FAILED if last.native_status == "upstream_failed" else last.status


def _report_times(connection: Connection, tasks: Iterable[list[_Try]]) -> dict[str, datetime]:
    unclear = (tries for tries in tasks if len(tries) > 1 and 0 in map(_ATTEMPT, tries))
    node_ids = [one.node_id for tries in unclear for one in tries]
    return dict(read_tuples_in(connection, select(_NODE.node_id, _NODE.reported_at), _NODE.node_id, node_ids))


def _spans(connection: Connection, run: Execution) -> dict[tuple[str, str], tuple[datetime | None, datetime | None]]:
    group = _NODE.node_name, _NODE.native_status
    query = select(*group, func.min(_NODE.run_start_at), func.max(_NODE.run_end_at)).where(_NODE.run_id == run.run_id)
    return {(name, native): (first, last) for name, native, first, last in connection.execute(query.group_by(*group))}
