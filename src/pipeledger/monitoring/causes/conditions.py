"""Reads the condition of pipelines and datasets, as input to the root-cause rules."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import EARLIEST
from pipeledger.rules.incidents.causes import Anomaly, Condition, LatestRun
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.runs.queries import ActiveRun, FinishedRun, active_runs, latest_runs
from pipeledger.store.slas.dataset_refreshes import last_write_column
from pipeledger.store.slas.refreshes import last_refreshes, refreshes_before_last
from pipeledger.store.slas.subjects import PIPELINE, Subject
from pipeledger.store.slas.verdicts import load_verdicts

# Bounds what is read of a pipeline that has failed for months.
_MAX_STREAK = timedelta(days=7)
_RUN, _HEALTH, _PIPELINE = tables.runs.c, tables.health.c, tables.pipelines.c
_PIPELINES = select(_PIPELINE.pipeline_key, _PIPELINE.presence, _HEALTH.avg_duration_ms_7d).outerjoin_from(
    tables.pipelines, tables.health, _HEALTH.pipeline_key == _PIPELINE.pipeline_key
)


def load_conditions(
    connection: Connection, subjects: Mapping[str, Subject], downstream: Mapping[str, set[str]], now: datetime
) -> dict[str, Condition]:
    last, previous = last_refreshes(connection, subjects), refreshes_before_last(connection, subjects)
    verdicts = load_verdicts(connection, {key: subject for key, subject in subjects.items() if subject.sla_json})
    conditions = {
        key: Condition(
            subject.type,
            subject.name,
            last[key].at if key in last else None,
            last[key].at - previous[key] if key in last and key in previous else None,
            verdicts[key].due_at if key in verdicts else None,
        )
        for key, subject in subjects.items()
    }
    keys = [key for key, subject in subjects.items() if subject.type == PIPELINE]
    latest = latest_runs(connection, keys)
    running = {run.pipeline_key: run for run in active_runs(connection, keys)}
    for key, presence, usual_ms in read_tuples_in(connection, _PIPELINES, _PIPELINE.pipeline_key, keys):
        usual = None if usual_ms is None else timedelta(milliseconds=usual_ms)
        condition = replace(conditions[key], presence=presence, usual_duration=usual)
        conditions[key] = _with_runs(condition, latest.get(key), running.get(key))
    failing = {key: latest[key] for key, condition in conditions.items() if condition.failed_runs}
    streaks, spared = _streaks(connection, failing, conditions, now), _spared_datasets(connection, failing, downstream)
    for key in failing:
        failed_runs = streaks.get(key) or conditions[key].failed_runs
        conditions[key] = replace(conditions[key], failed_runs=failed_runs, spared=spared.get(key, frozenset()))
    return conditions


def load_latest_anomalies(connection: Connection, keys: Collection[str]) -> dict[str, Anomaly]:
    """Return the anomalies in these datasets' latest writes. A schema change takes priority over a volume anomaly."""
    anomaly, write = tables.anomalies.c, tables.dataset_metrics.c
    last_write = select(func.max(write.observed_at)).where(write.dataset_key == anomaly.dataset_key)
    query = (
        select(anomaly.dataset_key, anomaly.kind, anomaly.observed_at, anomaly.detail, _RUN.url)
        .outerjoin_from(tables.anomalies, tables.runs, _RUN.run_id == anomaly.run_id)
        .where(anomaly.observed_at >= last_write.scalar_subquery())
        .order_by(anomaly.kind.desc())
    )
    return {key: Anomaly(*found) for key, *found in read_tuples_in(connection, query, anomaly.dataset_key, keys)}


def _with_runs(condition: Condition, run: FinishedRun | None, active: ActiveRun | None) -> Condition:
    if run:
        times = run.run_start_at or run.run_end_at, run.run_end_at
        latest = LatestRun(run.status, run.native_status, *times, run.nodes_failed, run.error_summary, run.url)
        is_failure = run.status == "FAILURE" or run.nodes_failed
        has_failed = is_failure and run.run_end_at > (condition.refreshed_at or EARLIEST)
        condition = replace(condition, latest=latest, failed_runs=(times,) if has_failed else ())
        # An active run that started before the latest finished one was most likely killed without reporting.
        if active and active.run_start_at < latest.started_at:
            active = None
    return replace(condition, running_since=active.run_start_at, running_url=active.url) if active else condition


def _streaks(
    connection: Connection, failing: Collection[str], conditions: Mapping[str, Condition], now: datetime
) -> dict[str, tuple[tuple[datetime, datetime], ...]]:
    query = (
        select(_RUN.pipeline_key, _RUN.run_start_at, _RUN.run_end_at)
        .where(_RUN.run_end_at > now - _MAX_STREAK, or_(_RUN.status == "FAILURE", _RUN.nodes_failed > 0))
        .order_by(_RUN.run_end_at)
    )
    streaks: dict[str, list[tuple[datetime, datetime]]] = {}
    for key, started_at, ended_at in read_tuples_in(connection, query, _RUN.pipeline_key, failing):
        if ended_at > (conditions[key].refreshed_at or EARLIEST):
            streaks.setdefault(key, []).append((started_at or ended_at, ended_at))
    return {key: tuple(runs) for key, runs in streaks.items()}


def _spared_datasets(
    connection: Connection, failing: Mapping[str, FinishedRun], downstream: Mapping[str, set[str]]
) -> dict[str, frozenset[str]]:
    """Return the datasets that each failed Dagster run left out. Runs of one job can select different assets."""
    runs = {run.run_id: key for key, run in failing.items() if run.orchestrator == "dagster"}
    node, dataset = tables.nodes.c, tables.datasets.c
    steps: dict[str, set[str]] = {}
    for run_id, step in read_tuples_in(connection, select(node.run_id, node.node_name), node.run_id, runs):
        steps.setdefault(runs[run_id], set()).add(step)
    last_step = last_write_column("node_name")
    below = {other for key in steps for other in downstream.get(key, ())}
    rows = read_tuples_in(connection, select(dataset.dataset_key, last_step.label("step")), dataset.dataset_key, below)
    written_by = {key: step for key, step in rows if step}
    return {
        key: frozenset(other for other in written_by.keys() & downstream.get(key, ()) if written_by[other] not in names)
        for key, names in steps.items()
    }
