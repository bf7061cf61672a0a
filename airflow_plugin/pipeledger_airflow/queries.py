"""Reads runs and DAGs from Airflow's own database, and never writes it."""

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from sqlalchemy import and_, func, literal_column, or_, select, union_all
from sqlalchemy.engine import Connection

from pipeledger.model.events import Presence
from pipeledger.model.times import EARLIEST
from pipeledger_airflow.asset_schedules import read_asset_schedules
from pipeledger_airflow.dags import Dag, Definition
from pipeledger_airflow.definitions import definition_from_json
from pipeledger_airflow.records import FINISHED_RUN_STATES, RUNNING_TASK_STATES, DagRun, TaskRow
from pipeledger_airflow.regions import Region, locate
from pipeledger_airflow.tables import (
    DAG_COLUMNS,
    DAGS,
    HISTORY,
    IMPORT_ERRORS,
    REGIONS,
    RUNS,
    SERIALIZED,
    TAGS,
    TASK_COLUMNS,
    TASK_INDEX,
    TASKS,
    with_runs,
)
from pipeledger_airflow.unstarted_tries import StoredTry, renumber_unstarted
from pipeledger_airflow.versions import HAS_REGIONS, IS_AIRFLOW_2

# The DAGs of one file are stamped one by one, and the file is parsed again after 30 seconds at the soonest by default.
_ONE_PARSE = timedelta(seconds=15)


def read_runs(connection: Connection, ids: Collection[int]) -> list[DagRun]:
    query = select(RUNS).where(RUNS.c.id.in_(ids)).order_by(RUNS.c.id.desc())
    return [DagRun(*row) for row in connection.execute(query)]


def read_tasks(connection: Connection, run_ids: Collection[int]) -> dict[int, list[TaskRow]]:
    """Read the runs' tries in one statement, so that one that moves to the history meanwhile is seen exactly once."""
    if HAS_REGIONS:
        return _read_tasks_in_regions(connection, run_ids)
    parts = [
        select(RUNS.c.id, *(source.c[name] for name in TASK_COLUMNS), literal_column(is_history))
        .select_from(with_runs(source))
        .where(RUNS.c.id.in_(run_ids))
        for source, is_history in ((TASKS, "0"), (HISTORY, "1"))
    ]
    rows: dict[int, list[TaskRow]] = defaultdict(list)
    for run_id, *values in connection.execute(union_all(*parts)).all():
        rows[run_id].append(TaskRow(*values))
    return rows


def _read_tasks_in_regions(connection: Connection, run_ids: Collection[int]) -> dict[int, list[TaskRow]]:
    task, is_wanted = TASKS.c, RUNS.c.id.in_(run_ids)
    extras = task.region_id, task.working_set, func.coalesce(task.scheduled_dttm, task.queued_dttm), task.operator
    query = select(RUNS.c.id, *extras, *(task[name] for name in TASK_COLUMNS)).select_from(with_runs(TASKS))
    found = connection.execute(query.where(is_wanted)).all()
    regions = read_regions(connection, is_wanted)
    stored: dict[int, list[StoredTry]] = defaultdict(list)
    for run_id, region_id, is_current, scheduled_at, operator, task_id, index, *values in found:
        map_index, loop_pass = locate(task_id, region_id, index, regions)
        row = TaskRow._make([task_id, map_index, *values, not is_current, loop_pass])
        # dag.test() overwrites the state with which a try was archived.
        if row.is_history and row.state == "up_for_retry":
            row = row._replace(state="failed")
        stored[run_id].append(StoredTry(row, scheduled_at, operator))
    return defaultdict(list, {run_id: list(renumber_unstarted(tries)) for run_id, tries in stored.items()})


def read_regions(connection: Connection, *of_runs: Any) -> dict[UUID, Region]:
    """Read the regions of the runs that meet these conditions. None ever changes, so read them after their tasks."""
    if not HAS_REGIONS:
        return {}
    query = select(REGIONS.c.id, *(REGIONS.c[name] for name in Region._fields)).select_from(with_runs(REGIONS))
    return {region_id: Region(*values) for region_id, *values in connection.execute(query.where(*of_runs)).all()}


def read_changes(connection: Connection, since: datetime, among: Collection[int] | None) -> set[tuple[int, Hashable]]:
    """Return (run id, what changed). Airflow has no index on these times, so `among` is what makes it cheap."""
    run, task = RUNS.c, TASKS.c
    within = [] if among is None else [run.id.in_(among)]
    runs = select(run.id, run.state, run.clear_number, run.start_date, run.end_date).where(
        or_(run.updated_at >= since, run.end_date >= since, run.state == "running"), *within
    )
    tasks = (
        select(run.id, task.task_id, TASK_INDEX, task.try_number, task.state, task.updated_at)
        .select_from(with_runs(TASKS))
        .where(task.updated_at >= since, task.state.not_in([*RUNNING_TASK_STATES, "scheduled", "queued"]), *within)
    )
    return {(row[0], tuple(row)) for query in (runs, tasks) for row in connection.execute(query).all()}


def running_run_ids(connection: Connection) -> set[int]:
    return set(connection.execute(select(RUNS.c.id).where(RUNS.c.state == "running")).scalars())


def newest_run_ids(connection: Connection, count: int) -> set[int]:
    return set(connection.execute(select(RUNS.c.id).order_by(RUNS.c.id.desc()).limit(count)).scalars())


def finished_run_ids(connection: Connection, since: datetime | None) -> Sequence[int]:
    """Return the ids of the finished runs, newest first."""
    query = select(RUNS.c.id).where(RUNS.c.state.in_(FINISHED_RUN_STATES)).order_by(RUNS.c.id.desc())
    if since:
        query = query.where(func.coalesce(RUNS.c.end_date, RUNS.c.updated_at) >= since)
    return connection.execute(query).scalars().all()


def read_dags(connection: Connection) -> dict[str, Dag]:
    columns = (DAGS.c[name] for name in DAG_COLUMNS)
    query = select(*columns, TAGS.c.name).select_from(DAGS.outerjoin(TAGS, TAGS.c.dag_id == DAGS.c.dag_id))
    tags: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for *dag, tag in connection.execute(query).all():
        tags[tuple(dag)] += [tag] if tag else []
    broken, dags = set().union(*dags_of_broken_files(connection).values()), {}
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


def dags_of_broken_files(connection: Connection) -> dict[int, set[str]]:
    """Return the DAGs that each file held when it last imported, by the id of the import error that it has now."""
    dag, error = DAGS.c, IMPORT_ERRORS.c
    if IS_AIRFLOW_2:
        is_its_file = [error.filename == dag.fileloc]
    else:
        is_its_file = [error.filename.in_([dag.relative_fileloc, dag.fileloc]), error.bundle_name == dag.bundle_name]
    query = select(error.id, dag.dag_id, dag.last_parsed_time).join_from(IMPORT_ERRORS, DAGS, and_(*is_its_file))
    rows = sorted((at or EARLIEST, file, dag_id) for file, dag_id, at in connection.execute(query).all())
    last_parsed = {file: at for at, file, _ in rows}
    held: dict[int, set[str]] = {}
    for at, file, dag_id in rows:
        # Airflow flags every DAG that the file ever held, also one that was removed long ago.
        if last_parsed[file] - at < _ONE_PARSE:
            held.setdefault(file, set()).add(dag_id)
    return held


def newest_versions(connection: Connection, dag_ids: Collection[str] | None) -> dict[str, str]:
    """Return the hash of each DAG's newest serialized form. None stands for all DAGs."""
    stored = SERIALIZED.c
    among = [] if dag_ids is None else [stored.dag_id.in_(dag_ids)]
    newest = select(stored.dag_id, func.max(stored.last_updated).label("at")).where(*among).group_by(stored.dag_id)
    times = newest.subquery("newest")
    is_newest = and_(stored.dag_id == times.c.dag_id, stored.last_updated == times.c.at)
    query = select(stored.dag_id, stored.dag_hash).join_from(SERIALIZED, times, is_newest).where(*among)
    return {dag_id: dag_hash for dag_id, dag_hash in connection.execute(query).all()}  # noqa: C416


def read_definitions(connection: Connection, versions: Mapping[str, str]) -> dict[str, Definition]:
    """Read the serialized DAGs that have these hashes."""
    stored, definitions = SERIALIZED.c, {}
    query = select(stored.dag_id, stored.data, stored.data_compressed).where(
        stored.dag_id.in_(list(versions)), stored.dag_hash.in_(list(versions.values()))
    )
    for dag_id, plain, compressed in connection.execute(query).all():
        data = zlib.decompress(compressed) if compressed else plain
        # Whether JSON arrives parsed depends on the driver.
        if serialized := json.loads(data) if isinstance(data, str | bytes) else data:
            definitions[dag_id] = definition_from_json(serialized)
    return definitions


def _presence(is_paused: bool, is_present: bool) -> Presence:
    if not is_present:
        return "missing"
    return "paused" if is_paused else "active"
