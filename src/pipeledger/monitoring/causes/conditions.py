"""Reads what the rules about causes need to know of pipelines and datasets."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents.causes import Anomaly, Condition, LatestRun
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_in
from pipeledger.store.slas.dataset_refreshes import of_last_write
from pipeledger.store.slas.refreshes import last_refreshes, refreshes_before_last
from pipeledger.store.slas.subjects import BOTH, PIPELINE, Subject

# Bounds what is read of a pipeline that has failed for months.
_LONGEST_STREAK = timedelta(days=7)
_RUN, _HEALTH, _PIPELINE = tables.runs.c, tables.health.c, tables.pipelines.c


def load_conditions(
    connection: Connection, subjects: Mapping[str, Subject], downstream: Mapping[str, set[str]], now: datetime
) -> dict[str, Condition]:
    last, previous = last_refreshes(connection, subjects), refreshes_before_last(connection, subjects)
    dues = _dues(connection, subjects)
    conditions = {
        key: Condition(
            subject.type,
            subject.name,
            last[key].at if key in last else None,
            last[key].at - previous[key] if key in last and key in previous else None,
            dues.get(key),
        )
        for key, subject in subjects.items()
    }
    pipelines = _pipelines(connection, [key for key, one in subjects.items() if one.type == PIPELINE])
    running = _running(connection, pipelines)
    for key, row in pipelines.items():
        conditions[key] = _with_runs(conditions[key], row, running.get(key))
    failing = {key: pipelines[key] for key, one in conditions.items() if one.failed_runs}
    streaks, spared = _streaks(connection, failing, conditions, now), _spared(connection, failing, downstream)
    for key in failing:
        failed_runs = streaks.get(key) or conditions[key].failed_runs
        conditions[key] = replace(conditions[key], failed_runs=failed_runs, spared=spared.get(key, frozenset()))
    return conditions


def load_latest_anomalies(connection: Connection, keys: Collection[str]) -> dict[str, Anomaly]:
    """Return the anomalies in these datasets' latest writes. A lost column counts before a volume."""
    anomaly, write = tables.anomalies.c, tables.dataset_metrics.c
    last_write = select(func.max(write.observed_at)).where(write.dataset_key == anomaly.dataset_key)
    query = (
        select(anomaly.dataset_key, anomaly.kind, anomaly.observed_at, anomaly.detail, _RUN.url)
        .outerjoin_from(tables.anomalies, tables.runs, _RUN.run_id == anomaly.run_id)
        .where(anomaly.observed_at >= last_write.scalar_subquery())
        .order_by(anomaly.kind.desc())
    )
    return {
        row["dataset_key"]: Anomaly(row["kind"], row["observed_at"], row["detail"], row["url"])
        for row in fetch_in(connection, query, anomaly.dataset_key, keys)
    }


def _dues(connection: Connection, subjects: Mapping[str, Subject]) -> dict[str, datetime]:
    dues: dict[str, datetime] = {}
    for kind in BOTH:
        key = kind.status.c[kind.key]
        wanted = [one.key for one in subjects.values() if one.type == kind.type and one.sla_json]
        rows = fetch_in(connection, select(key, kind.status.c.due_at), key, wanted)
        dues |= {row[kind.key]: row["due_at"] for row in rows}
    return dues


def _pipelines(connection: Connection, keys: Collection[str]) -> dict[str, Row]:
    of_run = ("run_id", "orchestrator", "status", "native_status", "run_start_at", "run_end_at", "url")
    query = select(
        _PIPELINE.pipeline_key,
        _PIPELINE.presence,
        _HEALTH.avg_duration_ms_7d,
        *(_RUN[name] for name in (*of_run, "nodes_failed", "error_summary")),
    ).select_from(
        tables.pipelines.outerjoin(tables.health, _HEALTH.pipeline_key == _PIPELINE.pipeline_key).outerjoin(
            tables.runs, _RUN.run_id == _HEALTH.latest_run_id
        )
    )
    return {row["pipeline_key"]: row for row in fetch_in(connection, query, _PIPELINE.pipeline_key, keys)}


def _running(connection: Connection, keys: Collection[str]) -> dict[str, Row]:
    """Return the newest run in flight."""
    active = tables.active_runs.c
    query = select(active.pipeline_key, active.run_start_at, active.url).order_by(active.run_start_at)
    return {row["pipeline_key"]: row for row in fetch_in(connection, query, active.pipeline_key, keys)}


def _with_runs(condition: Condition, row: Row, active: Row | None) -> Condition:
    latest = None
    if row["run_id"]:
        started_at = row["run_start_at"] or row["run_end_at"]
        rest = (row[name] for name in ("run_end_at", "nodes_failed", "error_summary", "url"))
        latest = LatestRun(row["status"], row["native_status"], started_at, *rest)
    # A run that a later one has outlived was most likely killed before it could say so.
    if active and latest and active["run_start_at"] < latest.started_at:
        active = None
    has_failed = (
        latest
        and (latest.status == "FAILURE" or latest.nodes_failed)
        and latest.ended_at > (condition.refreshed_at or EARLIEST)
    )
    usual_ms = row["avg_duration_ms_7d"]
    return replace(
        condition,
        presence=row["presence"],
        latest=latest,
        failed_runs=((latest.started_at, latest.ended_at),) if latest and has_failed else (),
        running_since=active["run_start_at"] if active else None,
        running_url=active["url"] if active else None,
        usual_duration=None if usual_ms is None else timedelta(milliseconds=usual_ms),
    )


def _streaks(
    connection: Connection, failing: Collection[str], conditions: Mapping[str, Condition], now: datetime
) -> dict[str, tuple[tuple[datetime, datetime], ...]]:
    query = (
        select(_RUN.pipeline_key, _RUN.run_start_at, _RUN.run_end_at)
        .where(_RUN.run_end_at > now - _LONGEST_STREAK, or_(_RUN.status == "FAILURE", _RUN.nodes_failed > 0))
        .order_by(_RUN.run_end_at)
    )
    streaks: dict[str, list[tuple[datetime, datetime]]] = {}
    for row in fetch_in(connection, query, _RUN.pipeline_key, failing):
        key, ended_at = row["pipeline_key"], row["run_end_at"]
        if ended_at > (conditions[key].refreshed_at or EARLIEST):
            streaks.setdefault(key, []).append((row["run_start_at"] or ended_at, ended_at))
    return {key: tuple(runs) for key, runs in streaks.items()}


def _spared(
    connection: Connection, failing: Mapping[str, Row], downstream: Mapping[str, set[str]]
) -> dict[str, frozenset[str]]:
    """Dagster runs of one name select different assets, and each lists all its steps."""
    runs = {row["run_id"]: key for key, row in failing.items() if row["orchestrator"] == "dagster"}
    node, dataset = tables.nodes.c, tables.datasets.c
    steps: dict[str, set[str]] = {}
    for row in fetch_in(connection, select(node.run_id, node.node_name), node.run_id, runs):
        steps.setdefault(runs[row["run_id"]], set()).add(row["node_name"])
    last_step = of_last_write("node_name")
    below = {other for key in steps for other in downstream.get(key, ())}
    rows = fetch_in(connection, select(dataset.dataset_key, last_step.label("step")), dataset.dataset_key, below)
    written_by = {row["dataset_key"]: row["step"] for row in rows if row["step"]}
    return {
        key: frozenset(one for one in downstream.get(key, ()) if one in written_by and written_by[one] not in names)
        for key, names in steps.items()
    }
