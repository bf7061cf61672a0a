"""Reads the runs of the pipelines that states and plans are about."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from statistics import median

from sqlalchemy import bindparam, func, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.events import CANCELLED
from pipeledger.rules.repair.facts import Pipeline, Run
from pipeledger.rules.repair.steps import RunRecords
from pipeledger.rules.slas.freshness import horizon_of
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import execute_in
from pipeledger.store.runs.durations import recent_successes
from pipeledger.store.types import Timestamp

# A run that has been active for longer was most likely killed without reporting.
_LONGEST_RUN = timedelta(days=1)
_RUN, _PIPELINE, _ACTIVE = tables.runs.c, tables.pipelines.c, tables.active_runs.c
_SINCE, _UNTIL = bindparam("since", type_=Timestamp), bindparam("until", type_=Timestamp)
_RUNS = (
    select(_RUN.pipeline_key, _RUN.run_id, _RUN.native_key, _RUN.execution, _RUN.status)
    .add_columns(func.coalesce(_RUN.run_start_at, _RUN.run_end_at), _RUN.run_end_at, _RUN.period_end, _RUN.partition)
    .add_columns(_RUN.run_type, _RUN.native_run_id, _RUN.logical_date, _RUN.failed_node_id)
    .where(_RUN.native_status != CANCELLED)
)
_RECENT = _RUNS.where(_RUN.run_end_at >= _SINCE, _RUN.run_end_at <= _UNTIL)
_LAST_BEFORE = select(
    select(_RUN.run_id)
    .where(_RUN.pipeline_key == _PIPELINE.pipeline_key, _RUN.status == "SUCCESS", _RUN.run_end_at < _SINCE)
    .order_by(_RUN.run_end_at.desc())
    .limit(1)
    .correlate(tables.pipelines)
    .scalar_subquery()
).select_from(tables.pipelines)


def load_runs(
    connection: Connection, keys: Collection[str], since: datetime, until: datetime, also: Iterable[str] = ()
) -> dict[str, list[Run]]:
    """Return these pipelines' runs, oldest first, with the last success before them and the runs in `also`."""
    times = {"since": since, "until": until}
    before = execute_in(connection, _LAST_BEFORE, _PIPELINE.pipeline_key, keys, **times)
    ids = {run_id for result in before for run_id in result.scalars() if run_id}
    rows = [row for result in execute_in(connection, _RECENT, _RUN.pipeline_key, keys, **times) for row in result]
    rows += read_tuples_in(connection, _RUNS, _RUN.run_id, ids.union(also) - {row[1] for row in rows})
    runs: dict[str, list[Run]] = {}
    for key, run_id, native_key, execution, status, *rest in sorted(rows, key=lambda row: (row[6], row[3], row[1])):
        runs.setdefault(key, []).append(Run(run_id, native_key, execution, status == "FAILURE", *rest))
    return runs


def failed_by_tables(connection: Connection, run_ids: Collection[str]) -> set[str]:
    """Return those of these runs in which an asset, a model or one of their checks failed."""
    failure, node, check = tables.asset_failures.c, tables.nodes.c, tables.checks.c
    checked = select(node.run_id).join_from(tables.nodes, tables.checks, check.node_id == node.node_id)
    checked = checked.where(check.passed != true(), check.severity == "error", node.status == "FAILURE")
    found = read_tuples_in(connection, select(failure.run_id), failure.run_id, run_ids)
    return {run_id for (run_id,) in (*found, *read_tuples_in(connection, checked, node.run_id, run_ids))}


def load_records(
    connection: Connection, pipelines: Collection[Pipeline], run_ids: Iterable[str], since: datetime, now: datetime
) -> RunRecords:
    of_airflow = {one.key for one in pipelines if one.orchestrator == "airflow"}
    finished = load_runs(connection, of_airflow, since, horizon_of(now), run_ids) if of_airflow else {}
    times: dict[str, list[float]] = {}
    for run in recent_successes(connection, {one.key for one in pipelines if one.orchestrator != "dbt"}):
        times.setdefault(run.pipeline_key, []).append((run.run_end_at - run.run_start_at).total_seconds())
    active: dict[str, list[tuple[datetime, datetime | None]]] = {}
    query = select(_ACTIVE.pipeline_key, _ACTIVE.run_start_at, _ACTIVE.period_end)
    for key, started_at, period_end in connection.execute(query.where(_ACTIVE.run_start_at > now - _LONGEST_RUN)):
        active.setdefault(key, []).append((started_at, period_end))
    return RunRecords(finished, {key: median(own) for key, own in times.items()}, active)
