"""meta_daily_stats. A new run is added to its day; any other change recomputes the day, with the same arithmetic."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, timedelta

from sqlalchemy import and_, bindparam, or_, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.times import start_of
from pipeledger.rules.billing import ESTIMATED, NO_COST
from pipeledger.rules.cost import sum_costs
from pipeledger.rules.rollup import sum_known
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import StoredPipeline, pipeline_columns
from pipeledger.store.rows import Row, fetch_in, save
from pipeledger.store.runs.queries import RunMetrics, load_run_metrics
from pipeledger.summaries.billing import billed_days, with_bills

#: (pipeline key, date)
Day = tuple[str, date]
_TABLE, _RUNS = tables.daily_stats, tables.runs
_BETWEEN = select(_TABLE).where(_TABLE.c.date.between(bindparam("first"), bindparam("last")))
_EMPTY: Row = {
    "runs": 0,
    "successes": 0,
    "failures": 0,
    "total_rows": None,
    "total_duration_ms": 0,
    "timed_runs": 0,
    "estimated_cost_usd": None,
    "actual_cost_usd": None,
    "cost_is_actual": False,
}


def day_of(run: RunMetrics) -> Day:
    return run.pipeline_key, run.day


def days_by_pipeline(days: Mapping[Day, Row]) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for (key, _), row in days.items():
        grouped.setdefault(key, []).append(row)
    return grouped


def update_days(
    connection: Connection,
    added: Collection[RunMetrics],
    stale: Collection[Day],
    pipelines: Mapping[str, StoredPipeline],
    loaded: dict[Day, Row],
) -> None:
    """Add new runs to their days, and recompute the stale days from the facts.

    `loaded` has rows that were read already, and is kept up to date.
    """
    growing = set(map(day_of, added))
    stored = {day: loaded[day] for day in {*stale, *growing} & loaded.keys()}
    stored |= _load_days(connection, {*stale, *growing} - stored.keys())
    billed = {day for day in growing & stored.keys() if stored[day]["actual_cost_usd"] is not None}
    stale = {*stale, *billed, *billed_days(connection, growing - stored.keys())}
    added = [run for run in added if day_of(run) not in stale]
    rows = tally(added, pipelines, stored) | recount(connection, list(_runs_on(connection, stale)), pipelines)
    write_days(connection, rows, stored)
    for day in stored.keys() - rows.keys():
        loaded.pop(day, None)
    loaded.update(rows)


def recount(
    connection: Connection, runs: Collection[RunMetrics], pipelines: Mapping[str, StoredPipeline]
) -> dict[Day, Row]:
    """Return the rows of some days, given all their runs."""
    return with_bills(connection, tally(runs, pipelines, {}), runs)


def tally(
    runs: Iterable[RunMetrics], pipelines: Mapping[str, StoredPipeline], base: Mapping[Day, Row]
) -> dict[Day, Row]:
    """Return the rows of the days on which these runs ended, counting on from `base`."""
    days: dict[Day, Row] = {}
    for run in runs:
        day = day_of(run)
        if day not in days:
            blank = pipeline_columns(pipelines[run.pipeline_key].id) | {"date": run.day} | _EMPTY
            days[day] = dict(base.get(day, blank))
        row = days[day]
        row["runs"] += 1
        row["successes" if run.succeeded else "failures"] += 1
        row["total_rows"] = sum_known([row["total_rows"], run.rows])
        row["total_duration_ms"] += run.duration_ms or 0
        row["timed_runs"] += run.duration_ms is not None
        row["estimated_cost_usd"] = sum_costs([row["estimated_cost_usd"], run.estimated_cost])
        row["cost_usd"] = row["estimated_cost_usd"]
        row["cost_source"] = NO_COST if row["cost_usd"] is None else ESTIMATED
    return days


def write_days(connection: Connection, rows: Mapping[Day, Row], stored: Mapping[Day, Row]) -> None:
    """Make the stored days equal to `rows`, deleting those that no longer have a run."""
    save(connection, _TABLE, rows.values(), stored)
    for key, day in stored.keys() - rows.keys():
        connection.execute(_TABLE.delete().where(_TABLE.c.pipeline_key == key, _TABLE.c.date == day))


def load_days_between(
    connection: Connection, keys: Iterable[str], first: date, last: date = date.max
) -> dict[Day, Row]:
    rows = fetch_in(connection, _BETWEEN, _TABLE.c.pipeline_key, keys, first=first, last=last)
    return {(row["pipeline_key"], row["date"]): row for row in rows}


def _load_days(connection: Connection, days: Collection[Day]) -> dict[Day, Row]:
    if not days:
        return {}
    dates = [day for _, day in days]
    between = load_days_between(connection, {key for key, _ in days}, min(dates), max(dates))
    return {day: row for day, row in between.items() if day in days}


def _runs_on(connection: Connection, days: Iterable[Day]) -> Iterator[RunMetrics]:
    for chunk in chunks(days, 100):
        ranges = [
            and_(
                _RUNS.c.pipeline_key == key,
                _RUNS.c.run_end_at >= start_of(day),
                _RUNS.c.run_end_at < start_of(day + timedelta(days=1)),
            )
            for key, day in chunk
        ]
        yield from load_run_metrics(connection, or_(*ranges))
