"""Recomputes the derived tables from the facts, to repair or to verify them."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Table
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.results import Difference, RebuildResult
from pipeledger.model.times import EPOCH, start_of
from pipeledger.monitoring.slas.evaluation import judge_subjects
from pipeledger.monitoring.slas.status import apply_declarations, update_slas
from pipeledger.rules.cost import estimate_cost
from pipeledger.store import guard, tables
from pipeledger.store.owners import update_owners
from pipeledger.store.pipelines.declarations import StoredPipeline, load_pipelines
from pipeledger.store.projects import Project, load_projects
from pipeledger.store.rows import Row, fetch_by, update
from pipeledger.store.runs.queries import RunMetrics, load_run_metrics
from pipeledger.store.slas.pipeline_refreshes import last_runs
from pipeledger.store.slas.subjects import subject_of
from pipeledger.store.slas.terms import invalidate_history
from pipeledger.store.slas.verdicts import load_verdicts, status_row
from pipeledger.summaries import health
from pipeledger.summaries.daily import Day, days_by_pipeline, load_days_between, recount, write_days

#: Pipelines for each transaction: few enough that live writers never wait long.
BATCH = 10


def rebuild(
    connection: Connection,
    keys: Collection[str],
    now: datetime,
    *,
    since: date = date.min,
    claim_lifetime: timedelta = guard.CLAIM_LIFETIME,
    reprice: bool = False,
) -> RebuildResult:
    pipelines = load_pipelines(connection, keys)
    projects = _projects_of(connection, pipelines)
    runs = _runs_since(connection, keys, since)
    if reprice:
        runs = _reprice(connection, runs, projects)
    expected, stored_days = _days(connection, runs, pipelines, projects, since)
    write_days(connection, expected, {day: stored_days[day] for day in stored_days if is_retained(day, projects)})
    recent_days = health.load_recent_days(connection, keys, now.date())
    health.update_health(connection, keys, pipelines, [], keys, recent_days, now)
    update_owners(connection, keys)
    update_slas(connection, apply_declarations(connection, keys, now), now)
    invalidate_history(connection, keys, max(since, EPOCH.date()))
    live_claims = guard.mark_recomputed(connection, [run.run_id for run in runs], claim_lifetime, now)
    return RebuildResult(len(runs), live_claims)


def verify(connection: Connection, keys: Collection[str], now: datetime) -> list[Difference]:
    """Compare the derived tables with the facts. Time-dependent values are compared as of their row's last update."""
    pipelines = load_pipelines(connection, keys)
    projects = _projects_of(connection, pipelines)
    runs = _runs_since(connection, keys, date.min)
    expected_days, stored_days = _days(connection, runs, pipelines, projects, date.min)
    # Days whose runs were deleted cannot be checked, but the windows still count them.
    expected_days |= {day: row for day, row in stored_days.items() if not is_retained(day, projects)}

    stored_health = health.load_health(connection, keys)
    totals = health.count_runs(connection, keys)
    expected_health = health.lifetime_totals(pipelines, totals, last_runs(connection, pipelines))
    own_days = days_by_pipeline(expected_days)
    for key, row in expected_health.items():
        today = stored_health[key]["window_date"] if key in stored_health else now.date()
        row |= health.windows(own_days.get(key, []), today)

    stored_slas = fetch_by(connection, tables.sla_status.c.pipeline_key, pipelines)
    expected_slas = _expected_verdicts(connection, pipelines, stored_slas, now)

    found = [
        difference_in(tables.daily_stats, pipelines[key], day, *rest)
        for (key, day), *rest in compare(stored_days, expected_days)
    ]
    for table, stored, expected in (
        (tables.health, stored_health, expected_health),
        (tables.sla_status, stored_slas, expected_slas),
    ):
        found += [difference_in(table, pipelines[key], None, *rest) for key, *rest in compare(stored, expected)]
    owners = {run.run_id: pipelines[run.pipeline_key] for run in runs}
    for run_id, derived_table, status in guard.unapplied(connection, owners):
        found.append(difference_in(tables.guard, owners[run_id], run_id, derived_table, status, "APPLIED"))
    return found


def difference_in(table: Table, of: StoredPipeline, row: object, column: str, stored: Any, expected: Any) -> Difference:
    return Difference(table.name, *of.id.scope, of.id.name, str(row) if row else None, column, stored, expected)


def _expected_verdicts(
    connection: Connection, pipelines: Mapping[str, StoredPipeline], stored: Mapping[str, Row], now: datetime
) -> dict[str, Row]:
    subjects = {key: subject_of(pipeline) for key, pipeline in pipelines.items() if pipeline.sla_json}
    verdicts, rows = load_verdicts(connection, subjects), {}
    for key, subject in subjects.items():
        at = stored.get(key, {}).get("updated_at", now)
        row = status_row(judge_subjects(connection, {key: subject}, verdicts, at)[key], at)
        # A watermark moves between ticks, with no run to update its verdict.
        rows[key] = row if row["freshness_anchor"] == RUN_COMPLETION else {"sla_json": row["sla_json"]}
    return rows


def _projects_of(connection: Connection, pipelines: Mapping[str, StoredPipeline]) -> dict[str, Project]:
    projects = load_projects(connection, [pipeline.id.scope for pipeline in pipelines.values()])
    return {key: projects[pipeline.id.scope] for key, pipeline in pipelines.items()}


def _runs_since(connection: Connection, keys: Collection[str], since: date) -> list[RunMetrics]:
    return load_run_metrics(connection, tables.runs.c.run_end_at >= start_of(since), keys)


def _reprice(connection: Connection, runs: list[RunMetrics], projects: Mapping[str, Project]) -> list[RunMetrics]:
    rates = {key: project.config.cost_per_compute_hour for key, project in projects.items()}
    priced = [replace(run, estimated_cost=estimate_cost(run.duration_ms, rates[run.pipeline_key])) for run in runs]
    changed = (run for run, before in zip(priced, runs, strict=True) if run != before)
    rows = [{"run_id": run.run_id, "estimated_cost_usd": run.estimated_cost} for run in changed]
    update(connection, tables.runs, rows)
    return priced


def is_retained(day: Day, projects: Mapping[str, Project]) -> bool:
    """Return whether a day still has its runs, its bills and its row."""
    return start_of(day[1]) >= projects[day[0]].kept_from("runs", "costs", "daily_stats")


def _days(
    connection: Connection,
    runs: list[RunMetrics],
    pipelines: Mapping[str, StoredPipeline],
    projects: Mapping[str, Project],
    since: date,
) -> tuple[dict[Day, Row], dict[Day, Row]]:
    """Return the open days as computed from the facts, and all days as they are stored."""
    expected = recount(connection, runs, pipelines)
    open_days = {day: row for day, row in expected.items() if is_retained(day, projects)}
    return open_days, load_days_between(connection, pipelines, since)


def compare(stored: Mapping[Any, Row], expected: Mapping[Any, Row]) -> Iterator[tuple[Any, str, Any, Any]]:
    for key in sorted(stored.keys() | expected.keys()):
        if key not in stored:
            yield key, "(row)", "missing", "present"
        elif key not in expected:
            yield key, "(row)", "present", "missing"
        else:
            for column, value in expected[key].items():
                found = stored[key][column]
                are_floats = isinstance(found, float) and isinstance(value, float)
                if not (math.isclose(found, value, abs_tol=1e-9) if are_floats else found == value):
                    yield key, column, found, value
