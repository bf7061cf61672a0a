"""Deletes old rows, by each project's stored retention, without changing a lifetime total.

The horizon is recorded first, so that from then on no replay can bring a deleted row back.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import and_, exists, func, select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import Retention
from pipeledger.model.times import latest, start_of
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.datasets.current_edges import EDGE_TABLES
from pipeledger.store.projects import Project, ProjectId, all_projects, load_projects, project_key
from pipeledger.store.records import count_rows
from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, save
from pipeledger.store.runs.openlineage_families import delete_events
from pipeledger.store.slas.pipeline_refreshes import last_refreshes, last_runs

# Rows for each transaction, so that live writers never wait long.
_BATCH = 900
# A run that is still active after this long was killed without reporting its end.
ABANDONED = timedelta(days=30)
# The run behind an open alert stays, or its failure would be taken for over.
_STILL_FAILED = select(tables.alerts.c.evidence).where(
    tables.alerts.c.resolved_at.is_(None), tables.alerts.c.evidence.is_not(None)
)


def clean_up(store: Store, now: datetime, *, dry_run: bool, retention: Mapping[ProjectId, Retention]) -> dict[str, int]:
    """Return how many rows of each table were deleted, or would be. `retention` overrides the stored one."""
    counts: Counter[str] = Counter()
    projects = store.read(lambda connection: load_projects(connection, all_projects(connection)))
    for project_id, project in projects.items():
        horizons = horizons_of(project, retention.get(project_id, project.config.retention), now.date())
        expired = _expired(project_id, horizons, now)
        counts.update(store.read(partial(_count, expired), deadline=None))
        if dry_run:
            continue
        store.write(partial(_record_horizons, project_id, horizons), deadline=None)
        for table, condition in expired.items():
            while store.write(partial(_delete_batch, table, condition), deadline=None):
                pass
        store.write(partial(_clean_internal_tables, project_id, horizons), deadline=None)
    return dict(counts)


def horizons_of(project: Project, retention: Retention, today: date) -> dict[str, date]:
    """Return the first day to keep of each kind. A horizon never moves back."""
    wanted = {kind: today - timedelta(days) for kind, days in asdict(retention).items() if days}
    if "runs" in wanted:
        wanted["nodes"] = max(wanted["runs"], wanted.get("nodes", date.min))
    return {kind: max(day, project.horizons.get(kind, day)) for kind, day in wanted.items()}


def _within(table: Any, project: ProjectId) -> Any:
    return and_(table.c.project == project[0], table.c.environment == project[1])


def _expired(project: ProjectId, horizons: dict[str, date], now: datetime) -> dict[Any, Any]:
    """Return the condition on each table's expired rows, in the order in which they can be deleted."""
    runs, nodes, writes = tables.runs, tables.nodes, tables.dataset_metrics

    def write_is_before(moment: datetime) -> Any:
        """Match old writes, except a dataset's last refresh, however old: its SLA counts from there."""
        later = writes.alias("later")
        is_outdated = exists().where(
            later.c.dataset_key == writes.c.dataset_key,
            later.c.refreshed_at > writes.c.refreshed_at,
            later.c.backfill_lag_seconds == 0,
        )
        return and_(writes.c.observed_at < moment, writes.c.refreshed_at.is_(None) | is_outdated)

    def node_is_before(moment: datetime) -> Any:
        run_end = select(runs.c.run_end_at).where(runs.c.run_id == nodes.c.run_id).scalar_subquery()
        return func.coalesce(run_end, nodes.c.reported_at) < moment

    rules: dict[str, tuple[Any, Callable[[datetime], Any]]] = {
        "daily_stats": (tables.daily_stats, lambda moment: tables.daily_stats.c.date < moment.date()),
        "failures": (tables.failures, lambda moment: tables.failures.c.timestamp < moment),
        "observability_errors": (tables.own_errors, lambda moment: tables.own_errors.c.timestamp < moment),
        "metrics": (writes, write_is_before),
        "nodes": (nodes, node_is_before),
        "runs": (runs, lambda moment: and_(runs.c.run_end_at < moment, runs.c.run_id.not_in(_STILL_FAILED))),
    }
    conditions = {table: rule(start_of(horizons[kind])) for kind, (table, rule) in rules.items() if kind in horizons}
    for kind, time in (("metrics", tables.checks.c.checked_at), ("runs", tables.asset_failures.c.failed_at)):
        if kind in horizons:
            # An open row says what is wrong now, however old it is.
            conditions[time.table] = and_(time < start_of(horizons[kind]), ~time.table.c.is_open)
    conditions[tables.active_runs] = tables.active_runs.c.run_start_at < now - ABANDONED
    return {table: and_(_within(table, project), condition) for table, condition in conditions.items()}


def _count(expired: dict[Any, Any], connection: Connection) -> dict[str, int]:
    return {table.name: count_rows(connection, table, condition) for table, condition in expired.items()}


def _pipelines_of(project: ProjectId) -> Any:
    return select(tables.pipelines.c.pipeline_key).where(_within(tables.pipelines, project))


def _record_horizons(project: ProjectId, horizons: dict[str, date], connection: Connection) -> None:
    key = project_key(project)
    stored = fetch(connection, select(tables.horizons).where(tables.horizons.c.project_key == key))
    rows = [{"project_key": key, "retained": kind, "kept_from": day} for kind, day in horizons.items()]
    save(connection, tables.horizons, rows, {(key, row["retained"]): row for row in stored})
    if "nodes" in horizons:
        # A pipeline's last refresh may come from a run or a node that is about to be deleted.
        keys = connection.execute(_pipelines_of(project)).scalars().all()
        refreshes = last_refreshes(connection, keys, start_of(horizons["nodes"]))
        archive = _load_archive(connection, keys)
        changed = [row | {"last_refresh_at": refreshes[key]} for key, row in archive.items() if refreshes[key]]
        _save_archive(connection, changed)


def _delete_batch(table: Any, condition: Any, connection: Connection) -> bool:
    """Delete one batch of expired rows. Return whether there may be more."""
    if table is tables.daily_stats:
        connection.execute(table.delete().where(condition))
        return False
    (key,) = table.primary_key
    run = tables.runs.c
    archived = [run.pipeline_key, run.status, run.run_end_at, run.period_end] if table is tables.runs else []
    rows = connection.execute(select(key, *archived).where(condition).limit(_BATCH)).all()
    ids = [row[0] for row in rows]
    delete_in(connection, key, ids)
    if table is tables.nodes:
        delete_in(connection, tables.notes.c.node_id, ids)
    elif table is tables.runs:
        delete_in(connection, tables.guard.c.run_id, ids)
        delete_in(connection, tables.run_links.c.run_id, ids)
        _archive(connection, rows)
    return len(rows) == _BATCH


def _archive(connection: Connection, runs: Sequence[Any]) -> None:
    archive = _load_archive(connection, {key for _, key, *_ in runs})
    for _, key, status, ended_at, period_end in runs:
        row = archive[key]
        if status == "SUCCESS":
            row["successes"] += 1
            row["last_success_at"] = latest(row["last_success_at"], ended_at)
            row["latest_period_end"] = latest(row["latest_period_end"], period_end)
        else:
            row["failures"] += 1
            row["last_failure_at"] = latest(row["last_failure_at"], ended_at)
    _save_archive(connection, archive.values())
    health = fetch_by(connection, tables.health.c.pipeline_key, archive)
    last = last_runs(connection, health)
    rows = [{"pipeline_key": key, "latest_run_id": last[key].latest_run_id} for key in health]
    save(connection, tables.health, rows, health)


def _load_archive(connection: Connection, keys: Iterable[str]) -> dict[str, Row]:
    blank = dict.fromkeys(tables.archived_totals.c.keys()) | {"successes": 0, "failures": 0}
    rows = {key: blank | {"pipeline_key": key} for key in keys}
    return rows | fetch_by(connection, tables.archived_totals.c.pipeline_key, rows)


def _save_archive(connection: Connection, rows: Iterable[Row]) -> None:
    by_key = {row["pipeline_key"]: row for row in rows}
    stored = fetch_by(connection, tables.archived_totals.c.pipeline_key, by_key)
    save(connection, tables.archived_totals, by_key.values(), stored)


def _clean_internal_tables(project: ProjectId, horizons: dict[str, date], connection: Connection) -> None:
    notes, runs = tables.notes, tables.runs
    own_notes = notes.c.pipeline_key.in_(_pipelines_of(project))
    if "failures" in horizons:
        moment = start_of(horizons["failures"])
        old_notes = and_(own_notes, notes.c.reported_at < moment, notes.c.failure_json.is_not(None))
        connection.execute(notes.update().where(old_notes).values(failure_json=None))
        old_runs = and_(_within(runs, project), runs.c.run_end_at < moment, runs.c.failure_json.is_not(None))
        connection.execute(runs.update().where(old_runs).values(failure_json=None))
        # OpenLineage events hold errors too, and by now no related event is still to come.
        events = tables.openlineage_runs
        delete_events(connection, _within(events, project), events.c.last_at < moment)
    if "metrics" in horizons:
        checks, moment = tables.volume_checks, start_of(horizons["metrics"])
        connection.execute(checks.delete().where(_within(checks, project), checks.c.observed_at < moment))
    if "nodes" in horizons:
        moment = start_of(horizons["nodes"])
        is_orphan = ~exists().where(tables.nodes.c.node_id == notes.c.node_id)
        connection.execute(notes.delete().where(own_notes, notes.c.reported_at < moment, is_orphan))
        shared, events = tables.shared_details, tables.openlineage_runs
        # OpenLineage events use them too, and may be kept for longer than nodes.
        oldest_event = connection.scalar(select(func.min(events.c.last_at)).where(_within(events, project)))
        is_unused = shared.c.needed_until < min(moment, oldest_event or moment)
        connection.execute(shared.delete().where(_within(shared, project), is_unused))
        # The run that expired these edges may be gone, and then nothing would keep them expired.
        for edges in EDGE_TABLES:
            ended = and_(_within(edges, project), ~edges.c.is_current, edges.c.last_seen_at < moment)
            connection.execute(edges.delete().where(ended))
