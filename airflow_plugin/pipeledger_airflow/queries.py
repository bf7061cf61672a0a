"""Reads Airflow's own database, and never writes it.

The tables are named here rather than imported: plain rows stay out of the scheduler's session, and
these columns are the same from 2.10 to 3.x, except where a version is named.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import fields, replace
from datetime import datetime, timedelta
from typing import Any

import airflow
from airflow.utils.sqlalchemy import UtcDateTime
from sqlalchemy import and_, column, func, literal_column, or_, select, table, union_all
from sqlalchemy.engine import Connection

from pipeledger.model.events import Presence
from pipeledger.model.times import EARLIEST
from pipeledger_airflow.asset_schedules import read_asset_schedules
from pipeledger_airflow.dags import Dag, TaskGraph, graph_from_json
from pipeledger_airflow.records import FINISHED_RUN_STATES, RUNNING_TASK_STATES, DagRun, TaskRow
from pipeledger_airflow.versions import IS_AIRFLOW_2


def _table(name: str, *columns: str) -> Any:
    times = ("_at", "_date", "_end", "_updated", "_time")
    return table(name, *(column(field, UtcDateTime if field.endswith(times) else None) for field in columns))


_TASK_COLUMNS = TaskRow._fields[:-1]
_IN_USE = "is_active" if IS_AIRFLOW_2 else "is_stale"
_HAS_PARTITIONS = not airflow.__version__.startswith(("2.", "3.0.", "3.1."))
_RUNS = _table("dag_run", *(one.name for one in fields(DagRun) if _HAS_PARTITIONS or "partition" not in one.name))
_TASKS = _table("task_instance", "dag_id", "run_id", *_TASK_COLUMNS)
_HISTORY = _table("task_instance_history", "dag_id", "run_id", *_TASK_COLUMNS)
_DAG_COLUMNS = "dag_id", "owners", "description", "is_paused", _IN_USE
_DAGS = _table("dag", *_DAG_COLUMNS, "fileloc", "relative_fileloc", "bundle_name", "last_parsed_time")
_IMPORT_ERRORS = _table("import_error", "filename", "bundle_name")
# The DAGs of one file are stamped one by one, and the file is parsed again after 30 seconds at the soonest by default.
_ONE_PARSE = timedelta(seconds=15)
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
    columns = (_DAGS.c[name] for name in _DAG_COLUMNS)
    query = select(*columns, _TAGS.c.name).select_from(_DAGS.outerjoin(_TAGS, _TAGS.c.dag_id == _DAGS.c.dag_id))
    tags: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for *dag, tag in connection.execute(query).all():
        tags[tuple(dag)] += [tag] if tag else []
    broken, dags = _lost_to_import_errors(connection), {}
    for (dag_id, owners, description, is_paused, in_use), names in tags.items():
        presence = _presence(is_paused, bool(in_use) == IS_AIRFLOW_2 or dag_id in broken)
        dags[dag_id] = Dag(dag_id, owners or "", tuple(sorted(names)), description, presence)
    present = {dag_id for dag_id, dag in dags.items() if dag.presence != "missing" and not dag.is_ignored}
    for dag_id, pairs in read_asset_schedules(connection).items():
        if dag_id in dags:
            producers = {producer for _, producer in pairs if producer and producer in present} - {dag_id}
            assets = tuple(sorted({uri for uri, _ in pairs}))
            dags[dag_id] = replace(dags[dag_id], assets=assets, producers=tuple(sorted(producers)))
    return dags


def _lost_to_import_errors(connection: Connection) -> set[str]:
    """Return the DAGs that a file held when it last imported, if it fails to now."""
    dag, error = _DAGS.c, _IMPORT_ERRORS.c
    if IS_AIRFLOW_2:
        is_its_file = [error.filename == dag.fileloc]
    else:
        is_its_file = [error.filename.in_([dag.relative_fileloc, dag.fileloc]), error.bundle_name == dag.bundle_name]
    query = select(dag.fileloc, dag.dag_id, dag.last_parsed_time).join_from(_IMPORT_ERRORS, _DAGS, and_(*is_its_file))
    rows = sorted((at or EARLIEST, file, dag_id) for file, dag_id, at in connection.execute(query).all())
    last_parsed = {file: at for at, file, _ in rows}
    # Airflow flags every DAG that the file ever held, also one that was removed long ago.
    return {dag_id for at, file, dag_id in rows if last_parsed[file] - at < _ONE_PARSE}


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


def _presence(is_paused: bool, is_present: bool) -> Presence:
    if not is_present:
        return "missing"
    return "paused" if is_paused else "active"
