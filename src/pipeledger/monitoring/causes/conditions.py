"""Reads the condition of pipelines and datasets, as input to the root-cause rules."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import EARLIEST
from pipeledger.monitoring.causes.platform import Platform
from pipeledger.rules.incidents.conditions import Condition, LatestRun
from pipeledger.rules.incidents.overruns import describe_node
from pipeledger.rules.slas.freshness import horizon_of
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.runs.queries import ActiveRun, FinishedRun, active_runs, latest_runs
from pipeledger.store.slas.dataset_refreshes import last_write_column
from pipeledger.store.slas.refreshes import last_refreshes, refreshes_before_last, refreshes_since
from pipeledger.store.slas.subjects import PIPELINE, Subject
from pipeledger.store.slas.verdicts import load_verdicts

_LOOK_BACK, _MOST_REFRESHES = timedelta(days=2), 200
_HEALTH, _PIPELINE, _NAME = tables.health.c, tables.pipelines.c, tables.dataset_names.c
_PIPELINES = select(
    _PIPELINE.pipeline_key,
    _PIPELINE.presence,
    _PIPELINE.orchestrator,
    _HEALTH.avg_duration_ms_7d,
    _HEALTH.last_failure_at,
).outerjoin_from(tables.pipelines, tables.health, _HEALTH.pipeline_key == _PIPELINE.pipeline_key)
_FAILURE = tables.asset_failures.c
_LAST_FAILURES = select(_FAILURE.dataset_key, func.max(_FAILURE.failed_at)).group_by(_FAILURE.dataset_key)
_DECLARED = select(_NAME.dataset_key).join_from(
    tables.dataset_declarations, tables.dataset_names, _NAME.name_key == tables.dataset_declarations.c.name_key
)


def load_conditions(
    connection: Connection, subjects: Mapping[str, Subject], downstream: Mapping[str, set[str]], now: datetime
) -> dict[str, Condition]:
    verdicts = load_verdicts(connection, {key: subject for key, subject in subjects.items() if subject.sla_json})
    last = {key: verdict.last_success_at for key, verdict in verdicts.items()}
    last |= _last_refreshes(connection, {key: one for key, one in subjects.items() if key not in verdicts}, now)
    previous = refreshes_before_last(connection, subjects)
    keys = [key for key, subject in subjects.items() if subject.type == PIPELINE]
    latest, running = latest_runs(connection, keys), {run.pipeline_key: run for run in active_runs(connection, keys)}
    particulars: dict[str, dict[str, Any]] = {}
    platform = cache(partial(Platform, connection, now))
    rows = read_tuples_in(connection, _PIPELINES, _PIPELINE.pipeline_key, keys)
    for key, presence, orchestrator, usual_ms, failed_at in rows:
        is_asset_based = (latest[key].orchestrator if key in latest else orchestrator) == "dagster"
        particulars[key] = _of_runs(latest.get(key), running.get(key), last.get(key), platform) | {
            "presence": presence,
            "usual_duration": None if usual_ms is None else timedelta(milliseconds=usual_ms),
            "is_asset_based": is_asset_based,
            # A Dagster job's failures may be those of unrelated assets.
            "last_failed_at": None if is_asset_based else failed_at,
        }
    failing = {key: latest[key] for key, one in particulars.items() if "failed_runs" in one}
    for key, spared in _spared_datasets(connection, failing, downstream).items():
        particulars[key]["spared"] = spared
    datasets = subjects.keys() - particulars.keys()
    failed = dict(read_tuples_in(connection, _LAST_FAILURES, _FAILURE.dataset_key, datasets))
    assets = _assets(connection, datasets).union(failed)
    particulars |= {key: {"is_asset_based": True, "last_failed_at": failed.get(key)} for key in assets}
    conditions = {
        key: Condition(
            subject.type,
            subject.name,
            at := last.get(key),
            at - previous[key] if at and previous.get(key, at) < at else None,
            verdicts[key].due_at if key in verdicts else None,
            empty_load_at=verdicts[key].empty_load_at if key in verdicts else None,
            late_parts=verdicts[key].late_parts if key in verdicts else None,
            **particulars.get(key, {}),
        )
        for key, subject in subjects.items()
    }
    return conditions | _with_refreshes(connection, subjects, conditions, now)


def _with_refreshes(
    connection: Connection, subjects: Mapping[str, Subject], conditions: Mapping[str, Condition], now: datetime
) -> dict[str, Condition]:
    """Add the recent refreshes of whatever has refreshed since something else missed its turn."""
    missed = [
        (turn, turn - 2 * one.interval)
        for one in conditions.values()
        if one.interval and (turn := one.next_turn) and now - _LOOK_BACK < turn < now
    ]
    if not missed:
        return {}
    first_turn, since = min(missed)[0], max(min(start for _, start in missed), now - 2 * _LOOK_BACK)
    # What refreshes very often is never late by much, and would be a great deal to read.
    shortest = (now - since) / _MOST_REFRESHES
    newer = {
        key: subjects[key]
        for key, one in conditions.items()
        if (one.refreshed_at or EARLIEST) > first_turn and (one.interval or shortest) >= shortest
    }
    return {
        key: replace(conditions[key], refreshes=tuple(refresh.at for refresh in refreshes))
        for key, refreshes in refreshes_since(connection, newer, since, horizon_of(now)).items()
    }


def _last_refreshes(connection: Connection, subjects: Mapping[str, Subject], now: datetime) -> dict[str, datetime]:
    found, horizon = last_refreshes(connection, subjects), horizon_of(now)
    early = {key: subjects[key] for key, refresh in found.items() if refresh.at > horizon}
    found = {key: refresh for key, refresh in found.items() if key not in early}
    return {key: refresh.at for key, refresh in (found | last_refreshes(connection, early, horizon)).items()}


def _assets(connection: Connection, keys: Collection[str]) -> set[str]:
    return {key for (key,) in read_tuples_in(connection, _DECLARED, _NAME.dataset_key, keys)}


def _of_runs(
    run: FinishedRun | None, active: ActiveRun | None, refreshed_at: datetime | None, platform: Callable[[], Platform]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if run:
        times = run.run_start_at or run.run_end_at, run.run_end_at
        found["latest"] = LatestRun(run.status, run.native_status, *times, run.nodes_failed, run.error_summary, run.url)
        if (run.status == "FAILURE" or run.nodes_failed) and run.run_end_at > (refreshed_at or EARLIEST):
            found["failed_runs"] = (times,)
        # An active run that started before the latest finished one was most likely killed without reporting.
        if active and active.run_start_at < times[0]:
            active = None
    if active:
        found |= {"running_since": active.run_start_at, "running_url": active.url}
        if node := platform().busy_node(active.native_key):
            found |= {"running_node": describe_node(node), "running_url": node.url or active.url}
    return found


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
