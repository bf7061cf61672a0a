"""The writes that refresh each dataset."""

from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import case, exists, func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_in
from pipeledger.store.slas.refresh_query import RefreshSource

_DATASETS = tables.datasets
_KEY = _DATASETS.c.dataset_key


def last_write_column(column: str) -> Any:
    """Return a subquery, for a query of datasets: a column of the write that last refreshed each."""
    write = tables.dataset_metrics.c
    return (
        select(write[column])
        .where(write.dataset_key == _KEY, write.refreshed_at.is_not(None))
        .order_by(write.refreshed_at.desc())
        .limit(1)
        .correlate(_DATASETS)
        .scalar_subquery()
    )


def last_refreshes(
    connection: Connection, keys: Iterable[str], until: datetime | None = None
) -> dict[str, datetime | None]:
    return _newest(connection, keys, until, 0)


def refreshes_before_last(connection: Connection, keys: Iterable[str]) -> dict[str, datetime | None]:
    return _newest(connection, keys, None, 1)


def refreshes_between(
    connection: Connection, keys: Collection[str], since: datetime, until: datetime | None
) -> list[Row]:
    """Return `key`, `at` and `is_rerun` of each refresh after `since`."""
    return fetch_in(connection, _writes().between(_KEY, since, until), _KEY, keys)


def _newest(
    connection: Connection, keys: Iterable[str], until: datetime | None, skip: int
) -> dict[str, datetime | None]:
    query = select(_KEY, _writes().newest(until, skip, _DATASETS).label("at"))
    return {row["dataset_key"]: row["at"] for row in fetch_in(connection, query, _KEY, keys)}


@cache
def _writes() -> RefreshSource:
    write, earlier = tables.dataset_metrics.alias("this_write"), tables.dataset_metrics.alias("earlier")
    # The CASE hides the time from the planner, which leaves it the index on periods.
    came_before = case((earlier.c.kind == "write", earlier.c.refreshed_at)) < write.c.refreshed_at
    of_dataset = exists().where(earlier.c.dataset_key == write.c.dataset_key, came_before)
    is_overtaken = of_dataset.where(earlier.c.period_end > write.c.period_end).correlate_except(earlier)
    query = select(write.c.refreshed_at.label("at")).where(
        write.c.dataset_key == _KEY,
        write.c.refreshed_at.is_not(None),
        write.c.backfill_lag_seconds <= func.coalesce(_DATASETS.c.sla_window_seconds, 0),
        or_(write.c.period_end.is_(None), ~is_overtaken),
    )
    repeats_period = of_dataset.where(
        earlier.c.period_end == write.c.period_end,
        or_(write.c.run_id.is_(None), earlier.c.run_id.is_(None), earlier.c.run_id != write.c.run_id),
    ).correlate_except(earlier)
    run, first = tables.runs.alias("run"), tables.runs.alias("first_run")
    repeats_run = (
        exists()
        .where(run.c.run_id == write.c.run_id, first.c.native_key == run.c.native_key)
        .where(first.c.execution < run.c.execution, earlier.c.run_id == first.c.run_id)
        .where(case((earlier.c.kind == "write", earlier.c.dataset_key)) == write.c.dataset_key)
        .correlate(write)
    )
    return RefreshSource(query, write.c.refreshed_at, or_(repeats_period, repeats_run))
