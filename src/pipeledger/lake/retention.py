"""Deletes a lake's old rows. Each step can be repeated, so a cleanup that was killed is just run again."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date, datetime

from sqlalchemy import Table

from pipeledger.common.batching import chunks
from pipeledger.lake import expected, queries, summaries
from pipeledger.lake.declarations import load_pipelines, load_projects, rows_by_pipeline, within
from pipeledger.lake.engine import Engine, literal, rows_of, write_changes
from pipeledger.model.times import latest, start_of
from pipeledger.recorder.recorder import logger
from pipeledger.rules.retention import StoreAge, horizons_of, store_age
from pipeledger.store import tables
from pipeledger.store.clock import STORED_AT
from pipeledger.store.projects import ProjectId, project_key
from pipeledger.store.rows import Row
from pipeledger.summaries.error_text import DETAIL_MARKS, without_errors
from pipeledger.summaries.horizons import clock_warnings, horizons_to_record
from pipeledger.summaries.retention import ABANDONED_DAYS

_NOTES_AT_ONCE = 10_000
# A lake of the first release lacks these, and Spark does not create tables.
_NEWER_TABLES = (tables.checks, tables.asset_failures, tables.shared_details, tables.active_days)


def clean_up(engine: Engine, now: datetime, *, dry_run: bool, trust_clock: bool) -> dict[str, int]:
    """Delete expired rows. Return how many of each documented table were deleted, or would be."""
    counts: Counter[str] = Counter()
    keys: dict[ProjectId, list[str]] = {}
    for key, pipeline in load_pipelines(engine).items():
        keys.setdefault(pipeline.id.scope, []).append(key)
    absent = [table for table in _NEWER_TABLES if not engine.exists(table)]
    age = _age(engine, now.date(), absent, dry_run=dry_run, trust_clock=trust_clock)
    projects = load_projects(engine, keys)
    for warning in clock_warnings(age, projects):
        logger.warning("pipeledger: %s", warning)
    for project_id, project in projects.items():
        horizons = horizons_of(project.config.retention, age)
        expired = {table: query for table, query in _expired(project_id, horizons, age).items() if table not in absent}
        for table, query in expired.items():
            if table is not tables.shared_details:
                counts[table.name] += engine.query(f"SELECT count(*) AS found FROM ({query}) e")[0]["found"]
        if not dry_run:
            # The horizon comes first, so that no replay brings a deleted row back.
            _record_horizons(engine, project_id, project.horizons, horizons_to_record(project, horizons, age))
            _delete(engine, project_id, keys[project_id], horizons, expired, now)
    return dict(counts)


def _age(engine: Engine, today: date, absent: Collection[Table], *, dry_run: bool, trust_clock: bool) -> StoreAge:
    """Find the days on which the lake was in use, and store them: the rows that show some are about to be deleted."""
    has_table = tables.active_days not in absent
    stored = {row["day"]: row["is_confirmed"] for row in rows_of(engine, tables.active_days)} if has_table else {}
    days: dict[date, bool] = {}
    for column in STORED_AT:
        query = f"SELECT DISTINCT {engine.utc_date(f'`{column.name}`')} AS used_on FROM {{{column.table.name}}}"
        days |= {row["used_on"]: False for row in engine.query(query)}
    days |= {today: False} | stored | ({today: True} if trust_clock else {})
    if has_table and not dry_run:
        rows = [{"day": day, "is_confirmed": days[day]} for day in days if days[day] != stored.get(day)]
        engine.merge(tables.active_days, "upsert", rows)
    return store_age([today], days, trust_clock=trust_clock)


def _record_horizons(engine: Engine, project: ProjectId, before: Mapping[str, date], after: Mapping[str, date]) -> None:
    def rows(horizons: Mapping[str, date]) -> dict[str, Row]:
        key = project_key(project)
        return {kind: {"project_key": key, "retained": kind, "kept_from": day} for kind, day in horizons.items()}

    write_changes(engine, tables.horizons, rows(after), rows(before))


def _expired(project: ProjectId, horizons: Mapping[str, date], age: StoreAge) -> dict[Table, str]:
    """Return the query for the keys of each table's expired rows, in the order in which they can be deleted."""

    def keys_of(table: Table, condition: str, joined: str = "") -> str:
        listed = ", ".join(f"t.`{column.name}`" for column in table.primary_key)
        return f"SELECT {listed} FROM {{{table.name}}} t {joined} WHERE {within(project)} AND {condition}"

    # A dataset keeps its last refresh, however old: its SLA counts from there. So it does a last drop.
    last_refresh = """LEFT JOIN (
        SELECT dataset_key, max(observed_at) AS last_event_at,
            max(CASE WHEN backfill_lag_seconds = 0 THEN refreshed_at END) AS last_at,
            max(CASE WHEN backfill_lag_seconds = 0 AND coalesce(row_count, 1) <> 0 THEN refreshed_at END) AS filled_at
        FROM {meta_dataset_metrics} GROUP BY dataset_key
    ) l ON l.dataset_key = t.dataset_key"""
    of_run = "LEFT JOIN {meta_pipeline_runs} r ON r.run_id = t.run_id"
    rules = [
        ("daily_stats", tables.daily_stats, "t.`date` < {day}", ""),
        ("failures", tables.failures, "t.`timestamp` < {at}", ""),
        ("observability_errors", tables.own_errors, "t.`timestamp` < {at}", ""),
        (
            "metrics",
            tables.dataset_metrics,
            "t.observed_at < {at} AND (t.refreshed_at < l.filled_at"
            " OR (t.refreshed_at IS NULL AND (t.kind <> 'drop' OR t.observed_at < l.last_event_at))"
            " OR (t.row_count = 0 AND t.refreshed_at < l.last_at))",
            last_refresh,
        ),
        ("checks", tables.checks, "t.checked_at < {at} AND NOT t.is_open", ""),
        ("nodes", tables.nodes, "coalesce(r.run_end_at, t.reported_at) < {at}", of_run),
        ("nodes", tables.shared_details, "t.needed_until < {at}", ""),
        ("runs", tables.asset_failures, "t.failed_at < {at} AND NOT t.is_open", ""),
        ("runs", tables.runs, "t.run_end_at < {at}", ""),
    ]
    queries = {
        table: keys_of(table, rule.format(day=literal(horizons[kind]), at=literal(start_of(horizons[kind]))), joined)
        for kind, table, rule, joined in rules
        if kind in horizons
    }
    abandoned = f"t.run_start_at < {literal(start_of(age.days_ago(ABANDONED_DAYS)))}"
    return queries | {tables.active_runs: keys_of(tables.active_runs, abandoned)}


def _delete(
    engine: Engine,
    project: ProjectId,
    keys: Collection[str],
    horizons: Mapping[str, date],
    expired: Mapping[Table, str],
    now: datetime,
) -> None:
    if "nodes" in horizons:
        for batch in chunks(keys, summaries.BATCH):
            _archive(engine, batch, horizons)
    if "failures" in horizons:
        _erase_error_text(engine, project, start_of(horizons["failures"]))
    for table, query in expired.items():
        if table is tables.nodes:
            notes = f"SELECT n.note_id FROM {{meta_node_notes}} n JOIN ({query}) e ON e.node_id = n.node_id"
            engine.merge(tables.notes, "delete", notes)
        elif table is tables.runs:
            claims = f"""SELECT g.run_id, g.derived_table FROM {{meta_derived_applied_runs}} g
                JOIN ({query}) e ON e.run_id = g.run_id"""
            engine.merge(tables.guard, "delete", claims)
        engine.merge(table, "delete", query)
    if "runs" in horizons:
        for batch in chunks(keys, summaries.BATCH):
            summaries.recompute(engine, batch, now, now.date())


def _archive(engine: Engine, keys: Collection[str], horizons: Mapping[str, date]) -> None:
    """Add expiring runs to the archived totals. Totals and cutoff are one row, so no run is counted twice."""
    folded_until = start_of(horizons["runs"]) if "runs" in horizons else None

    def archive() -> None:
        stored = rows_by_pipeline(engine, tables.archived_totals, keys)
        refreshes = queries.last_refreshes(engine, keys, start_of(horizons["nodes"]))
        old = queries.run_totals(engine, keys, folded_until) if folded_until else []
        totals = {row["pipeline_key"]: row for row in old}
        rows = []
        for key in {*totals, *refreshes}:
            before = stored.get(key, {})
            row = expected.sum_totals(before, totals.get(key, {})) | {"pipeline_key": key}
            row["last_refresh_at"] = latest(before.get("last_refresh_at"), refreshes.get(key))
            row["folded_until"] = latest(before.get("folded_until"), folded_until)
            rows.append(row)
        engine.merge(tables.archived_totals, "upsert", rows)

    engine.rewrite([tables.archived_totals], archive)


def _erase_error_text(engine: Engine, project: ProjectId, before: datetime) -> None:
    def erase(table: Table, name: str, rows: str) -> None:
        [key] = table.primary_key
        erased = f"SELECT t.{key.name}, nullif(t.{name}, t.{name}) AS {name} FROM {rows} AND t.{name} IS NOT NULL"
        engine.merge(table, "update", erased)

    notes = f"""{{meta_node_notes}} t JOIN {{meta_pipelines}} p ON p.pipeline_key = t.pipeline_key
        WHERE {within(project, "p")} AND t.reported_at < {literal(before)}"""
    erase(tables.notes, "failure_json", notes)
    has_errors = " OR ".join(f"t.detail_json LIKE '%{mark}%'" for mark in DETAIL_MARKS)
    details = f"SELECT t.note_id, t.detail_json FROM {notes} AND ({has_errors}) LIMIT {_NOTES_AT_ONCE}"
    while found := engine.query(details):
        engine.merge(tables.notes, "update", [note | without_errors(note) for note in found])
    for name in ("failure_json", "error_summary"):
        erase(
            tables.runs, name, f"{{meta_pipeline_runs}} t WHERE {within(project)} AND t.run_end_at < {literal(before)}"
        )
    if engine.exists(tables.checks):
        mended = f"t.checked_at < {literal(before)} AND NOT t.passed AND NOT t.is_open"
        erase(tables.checks, "detail", f"{{meta_checks}} t WHERE {within(project)} AND {mended}")
