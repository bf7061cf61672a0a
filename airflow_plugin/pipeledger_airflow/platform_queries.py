"""Reads Airflow's own condition: the files that fail to import, what waits for a worker, and what is running."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import case, func, null, select
from sqlalchemy.engine import Connection

from pipeledger.model.redaction.redactor import masker_of
from pipeledger.model.times import latest, utc_now
from pipeledger_airflow import queries
from pipeledger_airflow.regions import LoopPass, locate
from pipeledger_airflow.stored_secrets import read_secrets
from pipeledger_airflow.tables import (
    DAGS,
    IMPORT_ERRORS,
    IS_CURRENT_TRY,
    IS_POKE_OF_TRY,
    RESCHEDULES,
    RUNS,
    TASK_INDEX,
    TASK_REGION,
    TASKS,
    with_runs,
)
from pipeledger_airflow.versions import HAS_REGIONS, IS_AIRFLOW_2

WAITING_STATES = ("deferred", "up_for_reschedule", "awaiting_input")
_IN_FLIGHT = ("running", *WAITING_STATES)
#: The oldest runs and the oldest tasks that are held to their time limits.
MAX_IN_FLIGHT = 1_000
_NEWEST_RUNS = 200
_RUN, _TASK = RUNS.c, TASKS.c


class BrokenFile(NamedTuple):
    filename: str
    bundle: str | None
    stacktrace: str
    #: That, with the secrets of Airflow's database masked.
    masked: str
    dag_ids: Collection[str]


class Backlog(NamedTuple):
    """The tasks of one DAG that are queued in one queue, or scheduled for it."""

    queue: str
    dag_id: str
    state: str
    tasks: int
    since: datetime | None
    run_id: str


class Work(NamedTuple):
    """A running run, or one of its tasks."""

    dag_id: str
    run_id: str
    clear_number: int
    started_at: datetime
    task_id: str | None = None
    map_index: int = -1
    rendered_map_index: str | None = None
    try_number: int = 0
    state: str = "running"
    loop_pass: LoopPass | None = None


@dataclass(frozen=True)
class Snapshot:
    taken_at: datetime
    broken_files: Sequence[BrokenFile]
    backlogs: Sequence[Backlog]
    #: When a worker last took a task, by queue.
    moved_at: Mapping[str, datetime]
    #: Oldest first.
    work: Sequence[Work]
    running_run_ids: frozenset[int]


def take_snapshot(connection: Connection, last: Snapshot | None) -> Snapshot:
    taken_at, running = utc_now(), frozenset(queries.running_run_ids(connection))
    # Before the starts: a task that has left its queue meanwhile must be seen to have started.
    backlogs = _backlogs(connection)
    recent = queries.newest_run_ids(connection, _NEWEST_RUNS).union(running, last.running_run_ids if last else ())
    moved_at = dict(last.moved_at) if last else {}
    for queue, *times in connection.execute(_STARTS.where(_RUN.id.in_(recent))).all():
        if at := latest(moved_at.get(queue), *times):
            moved_at[queue] = at
    broken_files = _broken_files(connection, last.broken_files if last else ())
    return Snapshot(taken_at, broken_files, backlogs, moved_at, _work(connection), running)


# A task that resumes keeps its first start, so its time in the queue is all that shows it was taken.
_WAS_TAKEN = _TASK.state.in_(["running", "success", *WAITING_STATES])
# The scheduler gives a start to tasks that never ran. Only a worker gives a host.
_STARTS = (
    select(_TASK.queue, func.max(_TASK.start_date), func.max(case((_WAS_TAKEN, _TASK.queued_dttm))))
    .select_from(with_runs(TASKS))
    .where(_TASK.hostname != "", _TASK.queue.is_not(None))
    .group_by(_TASK.queue)
)


def _broken_files(connection: Connection, known: Iterable[BrokenFile]) -> list[BrokenFile]:
    error = IMPORT_ERRORS.c
    query = select(
        error.id, error.filename, null() if IS_AIRFLOW_2 else error.bundle_name, func.coalesce(error.stacktrace, "")
    )
    rows = connection.execute(query.where(error.filename.is_not(None)).order_by(error.filename)).all()
    held = queries.dags_of_broken_files(connection) if rows else {}
    masked = {one.stacktrace: one.masked for one in known}
    if new := {trace for *_, trace in rows} - masked.keys():
        mask = masker_of(read_secrets(connection))
        masked |= {trace: mask(trace) for trace in new}
    return [
        BrokenFile(name, bundle, trace, masked[trace], held.get(number, ())) for number, name, bundle, trace in rows
    ]


def _backlogs(connection: Connection) -> list[Backlog]:
    groups = _TASK.queue, _TASK.dag_id, _TASK.state
    is_waiting = (_TASK.state == "queued") | ((_TASK.state == "scheduled") & (DAGS.c.is_paused == False))  # noqa: E712
    query = (
        select(*groups, func.count(), func.min(_TASK.queued_dttm), func.min(_TASK.run_id))
        .select_from(with_runs(TASKS).join(DAGS, DAGS.c.dag_id == _TASK.dag_id))
        .where(_TASK.state.in_(["queued", "scheduled"]), is_waiting, _RUN.state == "running", _TASK.queue.is_not(None))
        .where(IS_CURRENT_TRY)
        .group_by(*groups)
        .order_by(*groups)
    )
    return [Backlog(*row) for row in connection.execute(query).all()]


def _work(connection: Connection) -> list[Work]:
    run, is_running = (_RUN.dag_id, _RUN.run_id, _RUN.clear_number), _RUN.state == "running"
    runs = select(*run, _RUN.start_date).where(is_running, _RUN.start_date.is_not(None))
    task = _TASK.start_date, _TASK.task_id, TASK_INDEX, _TASK.rendered_map_index, _TASK.try_number, _TASK.state
    tasks = (
        select(TASK_REGION, *run, *task)
        .select_from(with_runs(TASKS))
        .where(is_running, _TASK.state.in_(_IN_FLIGHT), _TASK.start_date.is_not(None))
    )
    oldest = runs.order_by(_RUN.start_date, _RUN.id), tasks.order_by(_TASK.start_date, _TASK.task_id, TASK_INDEX)
    run_rows, task_rows = (connection.execute(query.limit(MAX_IN_FLIGHT)).all() for query in oldest)
    work = list(starmap(Work, run_rows))
    first, regions = (_first_pokes(connection), queries.read_regions(connection, is_running)) if task_rows else ({}, {})
    for region_id, *values in task_rows:
        one = Work(*values)
        started_at = first.get((*one[:2], one.task_id, one.map_index, region_id), one.started_at)
        index, loop_pass = locate(one.task_id or "", region_id, one.map_index, regions)
        work.append(one._replace(started_at=started_at, map_index=index, loop_pass=loop_pass))
    return sorted(work, key=lambda one: one.started_at)


def _first_pokes(connection: Connection) -> dict[tuple[object, ...], datetime]:
    """Return when each rescheduled sensor began. Airflow may give it a new start at each poke."""
    instance = _TASK.dag_id, _TASK.run_id, _TASK.task_id, TASK_INDEX
    query = (
        select(*instance, TASK_REGION, func.min(RESCHEDULES.c.start_date))
        .join_from(TASKS, RESCHEDULES, IS_POKE_OF_TRY)
        .where(_TASK.state.in_(_IN_FLIGHT))
        .group_by(*instance, *[TASK_REGION] * HAS_REGIONS)
    )
    return {tuple(key): at for *key, at in connection.execute(query).all()}
