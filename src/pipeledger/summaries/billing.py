"""Applies the imported bills of meta_costs to the rows of meta_daily_stats."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date

from sqlalchemy import bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.rules.billing import BilledRun, Charge, price_day
from pipeledger.store.rows import Row, fetch_in, select_all
from pipeledger.store.runs.queries import RunMetrics
from pipeledger.store.tables.costs import costs

_Day = tuple[str, date]
_BETWEEN = select(costs).where(costs.c.date.between(bindparam("first"), bindparam("last")))


def billed_days(connection: Connection, days: Collection[_Day]) -> set[_Day]:
    """Return those of these days that have an amount. A new run changes the other runs' shares of it."""
    return {(row["pipeline_key"], row["date"]) for row in _amounts_on(connection, days)} & set(days)


def with_bills(connection: Connection, rows: Mapping[_Day, Row], runs: Iterable[RunMetrics]) -> dict[_Day, Row]:
    """Return these days with their actual costs. `runs` must hold every run of each of them."""
    runs_of: dict[_Day, list[RunMetrics]] = defaultdict(list)
    for run in runs:
        runs_of[run.pipeline_key, run.day].append(run)
    charges: dict[str | _Day, list[Charge]] = defaultdict(list)
    for row in _amounts_on(connection, rows):
        if row["run_id"] is None:
            charges[row["pipeline_key"], row["date"]].append(Charge(row["source"], row["amount_usd"]))
    # By id and not by date, since a corrected end can move a run to another day.
    run_ids = [run.run_id for day in rows for run in runs_of[day]]
    for row in fetch_in(connection, select_all(costs), costs.c.run_id, run_ids):
        charges[row["run_id"]].append(Charge(row["source"], row["amount_usd"]))

    priced = dict(rows)
    for day, row in rows.items():
        if day in charges or any(run.run_id in charges for run in runs_of[day]):
            cost = price_day(
                [BilledRun(run.duration_ms, run.estimated_cost, charges.get(run.run_id, ())) for run in runs_of[day]],
                charges.get(day, ()),
            )
            priced[day] = row | {
                "actual_cost_usd": cost.actual,
                "cost_usd": cost.total,
                "cost_source": cost.source,
                "cost_is_actual": cost.is_actual,
            }
    return priced


def _amounts_on(connection: Connection, days: Collection[_Day]) -> list[Row]:
    if not days:
        return []
    dates = [day for _, day in days]
    keys = {key for key, _ in days}
    return fetch_in(connection, _BETWEEN, costs.c.pipeline_key, keys, first=min(dates), last=max(dates))
