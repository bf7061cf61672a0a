"""Recomputes the derived tables from the facts: to mend them, or only to compare."""

import math
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Table, select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.results import Difference, RebuildResult
from pipeledger.model.times import EPOCH, start_of
from pipeledger.monitoring.slas import status as sla
from pipeledger.monitoring.slas.evaluation import judge_subjects
from pipeledger.rules.cost import estimate_cost
from pipeledger.store import guard, tables
from pipeledger.store.pipelines.declarations import load_pipelines, pipeline_in
from pipeledger.store.projects import Project, load_projects
from pipeledger.store.rows import Row, fetch_in, save
from pipeledger.store.runs.pipeline_runs import FIGURE_COLUMNS, figures_in
from pipeledger.store.slas import terms as sla_terms
from pipeledger.store.slas.subjects import PIPELINE, Subject, subject_in
from pipeledger.store.slas.verdicts import status_row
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
        stored = {run["run_id"]: dict(run) for run in runs}
        for run in runs:
            rate = projects[run["pipeline_key"]].config.cost_per_compute_hour
            run["estimated_cost_usd"] = estimate_cost(run["duration_ms"], rate)
        save(connection, tables.runs, runs, stored)
    expected, stored_days = _days(connection, runs, pipelines, projects, since)
    write_days(connection, expected, {day: stored_days[day] for day in stored_days if is_open(day, projects)})
    health.update_health(connection, keys, pipelines, [], keys, now)
    sla.update_slas(connection, sla.follow_declarations(connection, keys, now), now)
    sla_terms.invalidate_history(connection, keys, max(since, EPOCH.date()))
    return RebuildResult(
        len(runs), guard.mark_recomputed(connection, [run["run_id"] for run in runs], claim_lifetime, now)
    )


def verify(connection: Connection, keys: Collection[str], now: datetime) -> list[Difference]:
    """Figures that move with the clock are compared as of the time at which their row was written."""
    pipelines = load_pipelines(connection, keys)
    projects = _projects_of(connection, pipelines)
    runs = _runs_since(connection, keys, date.min)
    expected_days, stored_days = _days(connection, runs, pipelines, projects, date.min)
    # Days whose runs were deleted cannot be checked, but the windows still count them.
    expected_days |= {day: row for day, row in stored_days.items() if not is_open(day, projects)}

    stored_health = health.load_health(connection, keys)
    expected_health = health.lifetime_figures(connection, pipelines, health.count_runs(connection, keys))
    own_days = days_by_pipeline(expected_days)
    for key, row in expected_health.items():
        today = stored_health[key]["window_date"] if key in stored_health else now.date()
        row |= health.windows(own_days.get(key, []), today)

    subjects = {key: subject_in(PIPELINE, row) for key, row in pipelines.items()}
    stored_slas = sla.load_verdicts(connection, subjects)
    expected_slas = _verdicts(connection, subjects, stored_slas, now)

    found = [
        difference_in(tables.daily_stats, pipelines[key], day, *rest)
        for (key, day), *rest in compare(stored_days, expected_days)
    ]
    for table, stored, expected in (
        (tables.health, stored_health, expected_health),
        (tables.sla_status, stored_slas, expected_slas),
    ):
        found += [difference_in(table, pipelines[key], None, *rest) for key, *rest in compare(stored, expected)]
    owners = {run["run_id"]: pipelines[run["pipeline_key"]] for run in runs}
    for run_id, derived_table, status in guard.unapplied(connection, owners):
        found.append(difference_in(tables.guard, owners[run_id], run_id, derived_table, status, "APPLIED"))
    return found


def difference_in(table: Table, of: Row, row: object, column: str, stored: Any, expected: Any) -> Difference:
    pipeline = pipeline_in(of)
    return Difference(table.name, *pipeline.scope, pipeline.name, str(row) if row else None, column, stored, expected)


def _verdicts(
    connection: Connection, subjects: Mapping[str, Subject], stored: Mapping[str, Row], now: datetime
) -> dict[str, Row]:
    rows = {}
    for key, subject in subjects.items():
        at = stored.get(key, {}).get("updated_at", now)
        for one in judge_subjects(connection, {key: subject}, stored, at).values() if subject.sla_json else ():
            row = status_row(subject, one.refreshed_at, one.verdict, at)
            # A watermark moves between ticks, with no run to bring its verdict along.
            rows[key] = row if row["freshness_anchor"] == RUN_COMPLETION else {"sla_json": row["sla_json"]}
    return rows


def _projects_of(connection: Connection, pipelines: Mapping[str, Row]) -> dict[str, Project]:
    scopes = {key: pipeline_in(row).scope for key, row in pipelines.items()}
    projects = load_projects(connection, scopes.values())
    return {key: projects[scope] for key, scope in scopes.items()}


def _runs_since(connection: Connection, keys: Collection[str], since: date) -> list[Row]:
    query = select(*FIGURE_COLUMNS).where(tables.runs.c.run_end_at >= start_of(since))
    return fetch_in(connection, query, tables.runs.c.pipeline_key, keys)


def is_open(day: Day, projects: Mapping[str, Project]) -> bool:
    """Tell whether a day still has both its runs and its row."""
    return start_of(day[1]) >= projects[day[0]].kept_from("runs", "daily_stats")


def _days(
    connection: Connection, runs: list[Row], pipelines: Mapping[str, Row], projects: Mapping[str, Project], since: date
) -> tuple[dict[Day, Row], dict[Day, Row]]:
    """Return the open days as the facts make them, and all days as they are stored."""
    expected = recount(connection, list(map(figures_in, runs)), pipelines)
    open_days = {day: row for day, row in expected.items() if is_open(day, projects)}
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
