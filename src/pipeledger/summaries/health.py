"""meta_pipeline_health. Totals are incremental, and the windows are computed from the daily stats."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import latest
from pipeledger.rules.cost import sum_costs
from pipeledger.rules.rollup import sum_known
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import StoredPipeline, pipeline_columns
from pipeledger.store.rows import Row, delete_in, fetch_by, fetch_in, save
from pipeledger.store.runs.queries import RunMetrics
from pipeledger.store.slas.pipeline_refreshes import LastRuns
from pipeledger.store.slas.standings import Standing, load_standings
from pipeledger.summaries.daily import Day, days_by_pipeline, load_days_between

_TABLE = tables.health
#: Runs by (pipeline key, succeeded).
Totals = Counter[tuple[str, bool]]


def load_health(connection: Connection, keys: Iterable[str]) -> dict[str, Row]:
    return fetch_by(connection, _TABLE.c.pipeline_key, keys)


def update_health(
    connection: Connection,
    keys: Collection[str],
    pipelines: Mapping[str, StoredPipeline],
    added: Iterable[RunMetrics],
    recount: Collection[str],
    recent_days: Mapping[Day, Row],
    now: datetime,
) -> dict[str, Standing]:
    """Bring these pipelines' rows up to date, and return their standings from before.

    Those in `recount`, or with no row, count their whole history.
    """
    standings = load_standings(connection, pipelines)
    stored = {key: standing.health for key, standing in standings.items() if standing.health}
    stored |= load_health(connection, set(keys) - standings.keys())
    recount = {key for key in pipelines if key in recount or key not in stored}
    totals = count_runs(connection, recount)
    totals.update((run.pipeline_key, run.succeeded) for run in added if run.pipeline_key not in recount)
    for key in stored.keys() - recount:
        totals.update({(key, True): stored[key]["total_successes"], (key, False): stored[key]["total_failures"]})
    days, last = days_by_pipeline(recent_days), {key: standing.last_runs for key, standing in standings.items()}
    rows = [
        row | windows(days.get(key, []), now.date()) | {"updated_at": now}
        for key, row in lifetime_totals(pipelines, totals, last).items()
    ]
    save(connection, _TABLE, rows, stored)
    delete_in(connection, _TABLE.c.pipeline_key, stored.keys() - {row["pipeline_key"] for row in rows})
    return standings


def windows_behind(connection: Connection, now: datetime) -> list[str]:
    """Return the pipelines that have not run today, and whose windows have not been advanced."""
    return list(connection.execute(select(_TABLE.c.pipeline_key).where(_TABLE.c.window_date != now.date())).scalars())


def slide_windows(connection: Connection, keys: Iterable[str], now: datetime) -> None:
    """Advance these pipelines' 7- and 30-day windows."""
    today, stored = now.date(), load_health(connection, keys)
    days = days_by_pipeline(load_recent_days(connection, stored, today))
    rows = [windows(days.get(key, []), today) | {"pipeline_key": key, "updated_at": now} for key in stored]
    save(connection, _TABLE, rows, stored)


def count_runs(connection: Connection, keys: Collection[str]) -> Totals:
    """Count every run that these pipelines ever had, the archived ones too."""
    totals: Totals = Counter()
    if not keys:
        return totals
    run = tables.runs.c
    query = select(run.pipeline_key, run.status, func.count().label("runs")).group_by(run.pipeline_key, run.status)
    for row in fetch_in(connection, query, run.pipeline_key, keys):
        totals[row["pipeline_key"], row["status"] == "SUCCESS"] += row["runs"]
    for key, row in fetch_by(connection, tables.archived_totals.c.pipeline_key, keys).items():
        totals.update({(key, True): row["successes"], (key, False): row["failures"]})
    return totals


def lifetime_totals(
    pipelines: Mapping[str, StoredPipeline], totals: Totals, last_runs: Mapping[str, LastRuns]
) -> dict[str, Row]:
    """Return the columns that do not move with the date, for the pipelines that have run."""
    rows = {}
    for key, last in last_runs.items():
        if last_run_at := latest(last.last_success_at, last.last_failure_at):
            rows[key] = pipeline_columns(pipelines[key].id) | {
                "owner": pipelines[key].owner,
                "layer": pipelines[key].layer,
                "total_runs": totals[key, True] + totals[key, False],
                "total_successes": totals[key, True],
                "total_failures": totals[key, False],
                "last_success_at": last.last_success_at,
                "last_failure_at": last.last_failure_at,
                "last_run_at": last_run_at,
                "latest_run_id": last.latest_run_id,
            }
    return rows


def load_recent_days(connection: Connection, keys: Iterable[str], today: date) -> dict[Day, Row]:
    return load_days_between(connection, keys, today - timedelta(days=29), today)


def windows(days: Iterable[Row], today: date) -> Row:
    """Return the 7- and 30-day metrics. A 7-day window is today's UTC date and the six before it."""
    month = [row for row in days if 0 <= (today - row["date"]).days < 30]
    week = [row for row in month if (today - row["date"]).days < 7]
    return {
        "success_rate_7d": _ratio(week, "successes", "runs"),
        "success_rate_30d": _ratio(month, "successes", "runs"),
        "avg_duration_ms_7d": _ratio(week, "total_duration_ms", "timed_runs"),
        "total_rows_30d": sum_known(row["total_rows"] for row in month),
        "estimated_cost_30d": sum_costs(row["estimated_cost_usd"] for row in month),
        "window_date": today,
    }


def _ratio(days: list[Row], part: str, whole: str) -> float | None:
    total = sum(row[whole] for row in days)
    return sum(row[part] for row in days) / total if total else None
