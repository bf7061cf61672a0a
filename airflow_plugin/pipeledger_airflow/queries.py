"""Reads Airflow's own database, and never writes it.

The tables are named here rather than imported: plain rows stay out of the scheduler's session, and
these columns are the same from 2.11 to 3.x.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from airflow.utils.sqlalchemy import UtcDateTime
from sqlalchemy import and_, column, func, literal_column, or_, select, table, union_all
from sqlalchemy.engine import Connection

from pipeledger.model.events import Presence
from pipeledger_airflow.dags import Dag, TaskGraph, graph_from_json
from pipeledger_airflow.records import FINISHED_RUN_STATES, RUNNING_TASK_STATES, DagRun, TaskRow
from pipeledger_airflow.versions import IS_AIRFLOW_2


def _table(name: str, *columns: str) -> Any:
    times = ("_at", "_date", "_end", "_updated")
    return table(name, *(column(field, UtcDateTime if field.endswith(times) else None) for field in columns))


_TASK_COLUMNS = TaskRow._fields[:-1]
_IN_USE = "is_active" if IS_AIRFLOW_2 else "is_stale"
_RUNS = _table("dag_run", *(field.name for field in fields(DagRun)))
_TASKS = _table("task_instance", "dag_id", "run_id", *_TASK_COLUMNS)
_HISTORY = _table("task_instance_history", "dag_id", "run_id", *_TASK_COLUMNS)
_DAGS = _table("dag", "dag_id", "owners", "description", "is_paused", _IN_USE)
_TAGS = _table("dag_tag", "dag_id", "name")
_SERIALIZED = _table("serialized_dag", "dag_id", "dag_hash", "last_updated", "data", "data_compressed")


def read_runs(connection: Connection, ids: Collection[int]) -> list[DagRun]:
    query = select(_RUNS).where(_RUNS.c.id.in_(ids)).order_by(_RUNS.c.id.desc())
    return [DagRun(*row) for row in connection.execute(query)]


def read_tasks(connection: Connection, run_ids: Collection[int]) -> dict[int, list[TaskRow]]:
    """Read the runs' tries in one statement, so that one that moves to the history meanwhile is seen exactly once."""
    parts = [
        select(_RUNS.c.id, *(source.c[name] for name in _TASK_COLUMNS), literal_column(is_history))
        .select_from(_joined(source))
        .where(_RUNS.c.id.in_(run_ids))
        for source, is_history in ((_TASKS, "0"), (_HISTORY, "1"))
    ]
    rows: dict[int, list[TaskRow]] = defaultdict(list)
    for run_id, *values in connection.execute(union_all(*parts)).all():
        rows[run_id].append(TaskRow(*values))
    return rows


def read_changes(connection: Connection, since: datetime, among: Collection[int] | None) -> set[tuple[int, Hashable]]:
    """Return (run id, what changed). Airflow has no index on these times, so `among` is what makes it cheap."""
    run, task = _RUNS.c, _TASKS.c
    within = [] if among is None else [run.id.in_(among)]
    runs = select(run.id, run.state, run.clear_number, run.start_date, run.end_date).where(
        or_(run.updated_at >= since, run.end_date >= since, run.state == "running"), *within
    )
    tasks = (
        select(run.id, task.task_id, task.map_index, task.try_number, task.state, task.updated_at)
        .select_from(_joined(_TASKS))
        .where(task.updated_at >= since, task.state.not_in([*RUNNING_TASK_STATES, "scheduled", "queued"]), *within)
    )
    return {(row[0], tuple(row)) for query in (runs, tasks) for row in connection.execute(query).all()}


def running_run_ids(connection: Connection) -> set[int]:
    return set(connection.execute(select(_RUNS.c.id).where(_RUNS.c.state == "running")).scalars())


def newest_run_ids(connection: Connection, count: int) -> set[int]:
    return set(connection.execute(select(_RUNS.c.id).order_by(_RUNS.c.id.desc()).limit(count)).scalars())


def finished_run_ids(connection: Connection, since: datetime | None) -> Sequence[int]:
    """Return the ids of the finished runs, newest first."""
    query = select(_RUNS.c.id).where(_RUNS.c.state.in_(FINISHED_RUN_STATES)).order_by(_RUNS.c.id.desc())
    if since:
        query = query.where(func.coalesce(_RUNS.c.end_date, _RUNS.c.updated_at) >= since)
    return connection.execute(query).scalars().all()


def read_dags(connection: Connection) -> dict[str, Dag]:
    query = select(_DAGS, _TAGS.c.name).select_from(_DAGS.outerjoin(_TAGS, _TAGS.c.dag_id == _DAGS.c.dag_id))
    tags: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for *dag, tag in connection.execute(query).all():
        tags[tuple(dag)] += [tag] if tag else []
    return {
        dag_id: Dag(dag_id, owners or "", tuple(sorted(names)), description, _presence(is_paused, in_use))
        for (dag_id, owners, description, is_paused, in_use), names in tags.items()
    }


def newest_versions(connection: Connection, dag_ids: Collection[str]) -> dict[str, str]:
    """Return the hash of each DAG's newest serialized form."""
    stored = _SERIALIZED.c
    query = select(stored.dag_id, stored.dag_hash).where(stored.dag_id.in_(dag_ids)).order_by(stored.last_updated)
    return {dag_id: dag_hash for dag_id, dag_hash in connection.execute(query).all()}  # noqa: C416


def read_graph(connection: Connection, dag_id: str, dag_hash: str) -> TaskGraph | None:
    stored = _SERIALIZED.c
    query = select(stored.data, stored.data_compressed).where(stored.dag_id == dag_id, stored.dag_hash == dag_hash)
    plain, compressed = connection.execute(query.limit(1)).first() or (None, None)
    data = zlib.decompress(compressed) if compressed else plain
    # Whether JSON arrives parsed depends on the driver.
    serialized = json.loads(data) if isinstance(data, str | bytes) else data
    return graph_from_json(serialized) if serialized else None


def _joined(tasks: Any) -> Any:
    return _RUNS.join(tasks, and_(tasks.c.dag_id == _RUNS.c.dag_id, tasks.c.run_id == _RUNS.c.run_id))


def _presence(is_paused: bool, in_use: bool) -> Presence:
    if bool(in_use) != IS_AIRFLOW_2:
        return "missing"
    return "paused" if is_paused else "active"
