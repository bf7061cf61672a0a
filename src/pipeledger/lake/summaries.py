"""Recomputes a lake's derived tables: to repair them, or only to verify them.

No total is ever incremented, so work that is repeated or cut short cannot count a run twice.
"""

from collections.abc import Collection, Mapping
from datetime import date, datetime, timedelta

from pipeledger.lake import expected, guard
from pipeledger.lake.declarations import load_pipelines, load_projects, rows_by_pipeline
from pipeledger.lake.engine import Engine, literal, rows_of, sql_in, write_changes
from pipeledger.model.results import Difference, RebuildResult
from pipeledger.model.times import EPOCH, start_of
from pipeledger.monitoring.recompute import compare, difference_in, is_retained
from pipeledger.store import tables
from pipeledger.store.guard import CLAIM_LIFETIME
from pipeledger.store.pipelines.declarations import StoredPipeline
from pipeledger.store.projects import Project
from pipeledger.store.rows import Row
from pipeledger.summaries.daily import Day, days_by_pipeline
from pipeledger.summaries.health import windows

#: Pipelines for each round of queries. Their days' totals are in memory together.
BATCH = 200


def rebuild(
    engine: Engine, keys: Collection[str], now: datetime, since: date, claim_lifetime: timedelta = CLAIM_LIFETIME
) -> RebuildResult:
    runs = f"{sql_in('pipeline_key', keys)} AND run_end_at >= {literal(start_of(since))}"
    token = guard.claim(engine, runs, now, claim_lifetime)
    _reprice(engine, keys, runs)
    recompute(engine, keys, now, since)
    guard.settle(engine, token, now)
    [counted] = engine.query(f"SELECT count(*) AS runs FROM {{meta_pipeline_runs}} WHERE {runs}")
    return RebuildResult(counted["runs"], sum(row["runs"] for row in guard.unapplied(engine, runs)))


def recompute(engine: Engine, keys: Collection[str], now: datetime, since: date) -> None:
    def write_days() -> None:
        pipelines = load_pipelines(engine, keys)
        projects = _projects_of(engine, pipelines)
        rows, stored = expected.days(engine, pipelines, since), _stored_days(engine, keys, since)
        rows, stored = ({day: side[day] for day in side if is_retained(day, projects)} for side in (rows, stored))
        write_changes(engine, tables.daily_stats, rows, stored)

    def write_health() -> None:
        days = days_by_pipeline(_stored_days(engine, keys, now.date() - timedelta(days=29)))
        rows = {
            key: row | windows(days.get(key, []), now.date()) | {"updated_at": now}
            for key, row in expected.lifetime_totals(engine, load_pipelines(engine, keys)).items()
        }
        write_changes(engine, tables.health, rows, rows_by_pipeline(engine, tables.health, keys))

    def write_verdicts() -> None:
        pipelines = load_pipelines(engine, keys)
        stored = rows_by_pipeline(engine, tables.sla_status, keys)
        rows = expected.verdicts(engine, pipelines, stored, dict.fromkeys(keys, now))
        blank = dict.fromkeys(tables.sla_status.c.keys())
        write_changes(engine, tables.sla_status, {key: blank | row for key, row in rows.items()}, stored)

    engine.rewrite([tables.daily_stats], write_days)
    engine.rewrite([tables.health], write_health)
    engine.rewrite([tables.sla_status], write_verdicts)


def verify(engine: Engine, keys: Collection[str], now: datetime) -> list[Difference]:
    """Compare the derived tables with the facts. Time-dependent values are taken as of when their row was written."""
    pipelines = load_pipelines(engine, keys)
    projects = _projects_of(engine, pipelines)
    stored_days = _stored_days(engine, keys, EPOCH.date())
    days = {
        day: row for day, row in expected.days(engine, pipelines, EPOCH.date()).items() if is_retained(day, projects)
    }
    days |= {day: row for day, row in stored_days.items() if not is_retained(day, projects)}

    stored_health, health = (rows_by_pipeline(engine, tables.health, keys), expected.lifetime_totals(engine, pipelines))
    pipeline_days = days_by_pipeline(days)
    for key, row in health.items():
        row |= windows(pipeline_days.get(key, []), stored_health.get(key, {}).get("window_date", now.date()))

    stored_slas = rows_by_pipeline(engine, tables.sla_status, keys)
    judged_at = {key: stored_slas.get(key, {}).get("updated_at", now) for key in keys}
    slas = expected.verdicts(engine, pipelines, stored_slas, judged_at)

    found = [
        difference_in(tables.daily_stats, pipelines[key], day, *rest)
        for (key, day), *rest in compare(stored_days, days)
    ]
    for table, stored, rows in ((tables.health, stored_health, health), (tables.sla_status, stored_slas, slas)):
        found += [difference_in(table, pipelines[key], None, *rest) for key, *rest in compare(stored, rows)]
    for row in guard.unapplied(engine, sql_in("pipeline_key", keys)):
        which = row["run_id"] + (f" and {row['runs'] - 1} more" if row["runs"] > 1 else "")
        pipeline = pipelines[row["pipeline_key"]]
        found.append(difference_in(tables.guard, pipeline, which, row["derived_table"], row["status"], "APPLIED"))
    return found


def _reprice(engine: Engine, keys: Collection[str], runs: str) -> None:
    by_rate: dict[float | None, list[str]] = {}
    for key, project in _projects_of(engine, load_pipelines(engine, keys)).items():
        by_rate.setdefault(project.config.cost_per_compute_hour, []).append(key)
    for rate, rate_keys in by_rate.items():
        cost = f"round(CAST(duration_ms AS DOUBLE) / 3600000 * {literal(rate)}, 8)"
        # Engines round a half in different ways, which is no change of rate.
        differs = f"abs(coalesce({cost}, -1) - coalesce(estimated_cost_usd, -1)) > 0.00000002"
        repriced = f"""SELECT run_id, {cost} AS estimated_cost_usd FROM {{meta_pipeline_runs}}
            WHERE {runs} AND {sql_in("pipeline_key", rate_keys)} AND {differs}"""
        engine.merge(tables.runs, "update", repriced)


def _projects_of(engine: Engine, pipelines: Mapping[str, StoredPipeline]) -> dict[str, Project]:
    projects = load_projects(engine, {pipeline.id.scope for pipeline in pipelines.values()})
    return {key: projects[pipeline.id.scope] for key, pipeline in pipelines.items()}


def _stored_days(engine: Engine, keys: Collection[str], since: date) -> dict[Day, Row]:
    rows = rows_of(engine, tables.daily_stats, f"{sql_in('pipeline_key', keys)} AND `date` >= {literal(since)}")
    return {(row["pipeline_key"], row["date"]): row for row in rows}
