"""Deletes a lake's old rows. Each step can be repeated, so a cleanup that was killed is just run again."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date, datetime

from sqlalchemy import Table

from pipeledger.common.batching import chunks
from pipeledger.lake import expected, queries, summaries
from pipeledger.lake.declarations import load_pipelines, load_projects, rows_by_pipeline
from pipeledger.lake.engine import Engine, literal
from pipeledger.model.times import latest, start_of
from pipeledger.store import tables
from pipeledger.store.projects import ProjectId, project_key
from pipeledger.summaries.retention import ABANDONED, horizons_of


def clean_up(engine: Engine, now: datetime, *, dry_run: bool) -> dict[str, int]:
    """Delete expired rows. Return how many of each table were deleted, or would be."""
    counts: Counter[str] = Counter()
    keys: dict[ProjectId, list[str]] = {}
    for key, pipeline in load_pipelines(engine).items():
        keys.setdefault(pipeline.id.scope, []).append(key)
    # A lake of the first release lacks these, and Spark does not create tables.
    absent = [table for table in (tables.checks, tables.asset_failures) if not engine.exists(table)]
    for project_id, project in load_projects(engine, keys).items():
        horizons = horizons_of(project, project.config.retention, now.date())
        expired = {table: query for table, query in _expired(project_id, horizons, now).items() if table not in absent}
        for table, query in expired.items():
            counts[table.name] += engine.query(f"SELECT count(*) AS found FROM ({query}) e")[0]["found"]
        if not dry_run:
            _delete(engine, project_id, keys[project_id], horizons, expired, now)
    return dict(counts)


def _within(project: ProjectId, alias: str = "t") -> str:
    return f"{alias}.project = {literal(project[0])} AND {alias}.environment = {literal(project[1])}"


def _expired(project: ProjectId, horizons: Mapping[str, date], now: datetime) -> dict[Table, str]:
    """Return the query for the keys of each table's expired rows, in the order in which they can be deleted."""

    def keys_of(table: Table, condition: str, joined: str = "") -> str:
        listed = ", ".join(f"t.`{column.name}`" for column in table.primary_key)
        return f"SELECT {listed} FROM {{{table.name}}} t {joined} WHERE {_within(project)} AND {condition}"

    # A dataset keeps its last refresh, however old: its SLA counts from there.
    last_refresh = """LEFT JOIN (
        SELECT dataset_key, max(refreshed_at) AS last_at FROM {meta_dataset_metrics}
        WHERE backfill_lag_seconds = 0 GROUP BY dataset_key
    ) l ON l.dataset_key = t.dataset_key"""
    of_run = "LEFT JOIN {meta_pipeline_runs} r ON r.run_id = t.run_id"
    rules = [
        ("daily_stats", tables.daily_stats, "t.`date` < {day}", ""),
        ("failures", tables.failures, "t.`timestamp` < {at}", ""),
        ("observability_errors", tables.own_errors, "t.`timestamp` < {at}", ""),
        (
            "metrics",
            tables.dataset_metrics,
            "t.observed_at < {at} AND (t.refreshed_at IS NULL OR t.refreshed_at < l.last_at)",
            last_refresh,
        ),
        ("metrics", tables.checks, "t.checked_at < {at} AND NOT t.is_open", ""),
        ("nodes", tables.nodes, "coalesce(r.run_end_at, t.reported_at) < {at}", of_run),
        ("runs", tables.asset_failures, "t.failed_at < {at} AND NOT t.is_open", ""),
        ("runs", tables.runs, "t.run_end_at < {at}", ""),
    ]
    queries = {
        table: keys_of(table, rule.format(day=literal(horizons[kind]), at=literal(start_of(horizons[kind]))), joined)
        for kind, table, rule, joined in rules
        if kind in horizons
    }
    return queries | {tables.active_runs: keys_of(tables.active_runs, f"t.run_start_at < {literal(now - ABANDONED)}")}


def _delete(
    engine: Engine,
    project: ProjectId,
    keys: Collection[str],
    horizons: Mapping[str, date],
    expired: Mapping[Table, str],
    now: datetime,
) -> None:
    # The horizon comes first, so that no replay brings a deleted row back.
    rows = [{"project_key": project_key(project), "retained": kind, "kept_from": day} for kind, day in horizons.items()]
    engine.merge(tables.horizons, "upsert", rows)
    if "nodes" in horizons:
        for batch in chunks(keys, summaries.BATCH):
            _archive(engine, batch, horizons)
    if "failures" in horizons:
        _erase_private_copies(engine, project, start_of(horizons["failures"]))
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


def _erase_private_copies(engine: Engine, project: ProjectId, before: datetime) -> None:
    erased = "nullif(t.failure_json, t.failure_json) AS failure_json"
    notes = f"""SELECT t.note_id, {erased} FROM {{meta_node_notes}} t
        JOIN {{meta_pipelines}} p ON p.pipeline_key = t.pipeline_key
        WHERE {_within(project, "p")} AND t.reported_at < {literal(before)} AND t.failure_json IS NOT NULL"""
    engine.merge(tables.notes, "update", notes)
    runs = f"""SELECT t.run_id, {erased} FROM {{meta_pipeline_runs}} t
        WHERE {_within(project)} AND t.run_end_at < {literal(before)} AND t.failure_json IS NOT NULL"""
    engine.merge(tables.runs, "update", runs)
