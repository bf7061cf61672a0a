"""Deletes old rows, by each project's stored retention, without changing a lifetime total.

The horizon is recorded first, so that from then on no replay can bring a deleted row back.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import and_, bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.declarations import Retention
from pipeledger.model.times import format_time, latest, start_of
from pipeledger.rules.anomalies.volume.series import MEMORY
from pipeledger.rules.retention import StoreAge, horizons_of, longest, store_age
from pipeledger.store import clock, tables
from pipeledger.store.database import Store
from pipeledger.store.datasets.baselines import delete_baselines, outdated_baselines
from pipeledger.store.projects import (
    ProjectId,
    all_projects,
    configured_projects,
    load_projects,
    project_key,
)
from pipeledger.store.records import count_rows
from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, insert, save, update
from pipeledger.store.runs.openlineage_families import expire_events
from pipeledger.store.slas.pipeline_refreshes import last_refreshes, last_runs
from pipeledger.store.slas.subjects import load_subjects
from pipeledger.summaries import error_text, retention
from pipeledger.summaries.error_text import Erasure
from pipeledger.summaries.horizons import clock_warnings, horizons_to_record

# Rows for each transaction, so that live writers never wait long.
_BATCH = 900
# Keys for each search, which holds no lock.
_PAGE = 50 * _BATCH
_BASELINES_AT_ONCE = 5
_SKEW = timedelta(days=1)


def clean_up(
    store: Store,
    now: datetime,
    warn: Callable[[str], None],
    *,
    dry_run: bool,
    trust_clock: bool,
    overrides: Mapping[ProjectId, Retention],
) -> dict[str, int]:
    """Return how many rows of each documented table were deleted, or would be. `overrides` beat stored configs."""
    active_days = store.read(clock.load_active_days, deadline=None)
    server_now = store.read(clock.server_time) or now
    if abs(server_now - now) > _SKEW:
        times = f"This host's clock says {format_time(now)}, and the database's {format_time(server_now)}."
        warn(f"{times} Going by the earlier.")
    age = store_age([now.date(), server_now.date()], active_days, trust_clock=trust_clock)
    projects = store.read(lambda connection: load_projects(connection, all_projects(connection)), deadline=None)
    for warning in clock_warnings(age, projects):
        warn(warning)
    if not dry_run:
        # The rows that show some of these days are about to be deleted.
        store.write(partial(clock.save_active_days, days=active_days | {age.today: trust_clock}))

    counts: Counter[str] = Counter()
    retentions = {key: project.config.retention for key, project in projects.items()} | dict(overrides)
    for project_id, project in projects.items():
        horizons = horizons_of(retentions[project_id], age)
        expired = retention.expired_rows(project_id, horizons, age)
        counts.update(store.read(partial(_count, expired), deadline=None))
        if not dry_run:
            recorded = horizons_to_record(project, horizons, age)
            store.write(partial(_record_horizons, project_id, recorded), deadline=None)
            _delete(store, expired)
            _erase(store, _erasures(project_id, horizons))
            _delete(store, retention.expired_private_rows(project_id, horizons))

    configured = store.read(configured_projects) | overrides.keys()
    shared = horizons_of(longest(retentions[key] for key in configured if key in retentions), age)
    counts.update(store.read(partial(_count, retention.expired_control_rows(shared)), deadline=None))
    if not dry_run:
        _clean_shared_tables(store, shared, age)
    return dict(counts)


def _erasures(project: ProjectId, horizons: Mapping[str, date]) -> Iterable[Erasure]:
    if "failures" in horizons:
        yield from error_text.old_errors(project, start_of(horizons["failures"]))
    if "schemas" in horizons:
        writes, is_outdated = tables.dataset_metrics, retention.outdated_schema(start_of(horizons["schemas"]))
        yield error_text.nulling(and_(retention.within(writes, project), is_outdated), writes.c.schema_id)


def _clean_shared_tables(store: Store, horizons: Mapping[str, date], age: StoreAge) -> None:
    _delete(store, retention.expired_control_rows(horizons) | retention.expired_shared_rows(horizons, age))
    if "failures" in horizons:
        _erase(store, error_text.old_shared_errors(start_of(horizons["failures"])))
    is_new = tables.run_names.c.pinned_on.is_(None)
    _erase(store, [Erasure(tables.run_names, is_new, lambda _: {"pinned_on": age.today})])
    unused_before = start_of(age.days_ago(MEMORY.days))
    outdated = chunks(store.read(partial(outdated_baselines, unused_before=unused_before)), _BASELINES_AT_ONCE)
    store.write_each((partial(delete_baselines, dataset_keys=keys) for keys in outdated), [tables.anomalies.name])


def _count(expired: retention.Conditions, connection: Connection) -> dict[str, int]:
    return {str(table.name): count_rows(connection, table, condition) for table, condition in expired.items()}


def _record_horizons(project: ProjectId, horizons: Mapping[str, date], connection: Connection) -> None:
    key = project_key(project)
    delete_in(connection, tables.horizons.c.project_key, [key])
    rows = [{"project_key": key, "retained": kind, "kept_from": day} for kind, day in horizons.items()]
    insert(connection, tables.horizons, rows)
    if "nodes" in horizons:
        # A pipeline's last refresh may come from a run or a node that is about to be deleted.
        keys = connection.execute(retention.pipelines_of(project)).scalars().all()
        strict = [key for key, subject in load_subjects(connection, keys).items() if subject.needs_rows]
        refreshes = last_refreshes(connection, keys, start_of(horizons["nodes"]))
        refreshes |= last_refreshes(connection, strict, start_of(horizons["nodes"]), needs_rows=True)
        archive = _load_archive(connection, keys)
        changed = [row | {"last_refresh_at": refreshes[key]} for key, row in archive.items() if refreshes[key]]
        _save_archive(connection, changed)


def _delete(store: Store, expired: retention.Conditions) -> None:
    for table, condition in expired.items():
        _in_batches(store, table, condition, partial(_delete_batch, table, condition))


def _erase(store: Store, erasures: Iterable[Erasure]) -> None:
    for erasure in erasures:
        _in_batches(store, erasure.table, erasure.condition, partial(_erase_batch, erasure))


def _in_batches(store: Store, table: Any, condition: Any, work: Callable[[list[Row], Connection], None]) -> None:
    """Find the keys of the rows that meet a condition, and give them to `work`, which must end that."""
    query = select(*table.primary_key).where(condition).limit(_PAGE)
    while True:
        keys = store.read(partial(fetch, query=query), deadline=None)
        store.write_each((partial(work, batch) for batch in chunks(keys, _BATCH)), keys=None)
        if len(keys) < _PAGE:
            return


def _read_again(connection: Connection, table: Any, condition: Any, keys: list[Row], more: Sequence[str]) -> list[Row]:
    """Return those of the rows that still meet the condition, now that no writer can change them."""
    key, *others = table.primary_key
    if others:
        return keys  # these tables expire by their dates alone
    query = select(key, *(table.c[name] for name in more))
    return fetch(connection, query.where(key.in_([row[key.name] for row in keys]), condition))


def _erase_batch(erasure: Erasure, keys: list[Row], connection: Connection) -> None:
    rows = _read_again(connection, erasure.table, erasure.condition, keys, erasure.reads)
    update(connection, erasure.table, [row | erasure.values(row) for row in rows])


def _delete_batch(table: Any, condition: Any, keys: list[Row], connection: Connection) -> None:
    archived = ("pipeline_key", "status", "run_end_at", "period_end") if table is tables.runs else ()
    rows = _read_again(connection, table, condition, keys, archived)
    key, *others = table.primary_key
    if others:
        connection.execute(table.delete().where(*(column == bindparam(column.name) for column in (key, *others))), rows)
        return
    ids = [row[key.name] for row in rows]
    if table is tables.openlineage_runs:
        expire_events(connection, ids)
        return
    for column in (key, *retention.DELETED_WITH.get(table, ())):
        delete_in(connection, column, ids)
    if archived:
        _archive(connection, [tuple(row.values()) for row in rows])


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
