"""The writes that refresh each dataset."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import bindparam, case, exists, func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import NEVER, latest, start_of
from pipeledger.rules.slas.periods import PeriodWrite, WrittenPeriods
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_in
from pipeledger.store.runs.stream_spans import progress_times
from pipeledger.store.seeks import exists_by, may_have_rows, row_filter

_DATASETS = tables.datasets
_KEY, _WRITE = _DATASETS.c.dataset_key, tables.dataset_metrics.c


def last_write_column(column: str) -> Any:
    """Return a subquery, for a query of datasets: a column of the write that last refreshed each."""
    return (
        select(_WRITE[column])
        .where(_WRITE.dataset_key == _KEY, _WRITE.refreshed_at.is_not(None))
        .order_by(_WRITE.refreshed_at.desc())
        .limit(1)
        .correlate(_DATASETS)
        .scalar_subquery()
    )


def last_refreshes(
    connection: Connection, keys: Iterable[str], until: datetime | None = None, *, needs_rows: bool = False
) -> dict[str, datetime | None]:
    found = _newest(connection, keys, until, _newest_query(0, needs_rows))
    # A stream's write shows only its latest progress.
    for key, at in progress_times(connection, found, until, until) if until else ():
        found[key] = latest(found[key], at)
    return found


def refreshes_before_last(
    connection: Connection, keys: Iterable[str], *, needs_rows: bool
) -> dict[str, datetime | None]:
    return _newest(connection, keys, None, _newest_query(1, needs_rows))


def refreshes_between(
    connection: Connection, keys: Collection[str], since: datetime, until: datetime | None, *, needs_rows: bool
) -> list[Row]:
    """Return `key`, `at` and `is_rerun` of each refresh after `since`."""
    writes = fetch_in(connection, _between_query(needs_rows), _KEY, keys, since=since, until=until or NEVER)
    # Periods are compared here: in SQL each write would be compared with every other.
    periods, refreshes = _written_periods(connection, writes, needs_rows=False), []
    # A rerun that brings the rows which the first try lacked is no repeat.
    refreshed = _written_periods(connection, writes, needs_rows=True) if needs_rows else periods
    for row in writes:
        if row["period_end"]:
            own, write = periods[row["key"]], PeriodWrite(row["period_end"], row["at"], row["run_id"])
            if own.is_overtaken(write):
                continue
            row["is_rerun"] = row["is_rerun"] or refreshed[row["key"]].is_repeat(write)
        refreshes.append(row)
    progress = set(progress_times(connection, keys, since, until or NEVER)) - {
        (row["key"], row["at"]) for row in writes
    }
    return refreshes + [{"key": key, "at": at, "is_rerun": False} for key, at in progress if at > since]


def _written_periods(connection: Connection, writes: Iterable[Row], *, needs_rows: bool) -> dict[str, WrittenPeriods]:
    """Load each dataset's periods, from the oldest that is among these writes."""
    dated = sorted(((row["period_end"], row["key"]) for row in writes if row["period_end"]), reverse=True)
    oldest = {key: start_of(period_end.date()) for period_end, key in dated}
    keys_by_day = defaultdict(list)
    for key, day in oldest.items():
        keys_by_day[day].append(key)
    firsts: dict[str, list[PeriodWrite]] = {key: [] for key in oldest}
    for day, keys in keys_by_day.items():
        for row in fetch_in(connection, _first_writes_query(needs_rows), _WRITE.dataset_key, keys, since=day):
            firsts[row.pop("dataset_key")].append(PeriodWrite(**row))
    return {key: WrittenPeriods(own) for key, own in firsts.items()}


def _newest(
    connection: Connection, keys: Iterable[str], until: datetime | None, query: Any
) -> dict[str, datetime | None]:
    rows = fetch_in(connection, query, _KEY, keys, until=until or NEVER)
    return {row["dataset_key"]: row["at"] for row in rows}


def _with_rows(write: Any, needs_rows: bool) -> list[Any]:
    return [may_have_rows(write.row_count)] if needs_rows else []


def refreshing_writes(needs_rows: bool) -> Any:
    """Select the times of a dataset's writes up to `until`, except those of a backfill that came too late."""
    return select(_WRITE.refreshed_at.label("at")).where(
        _WRITE.dataset_key == _KEY,
        _WRITE.refreshed_at <= bindparam("until"),
        row_filter(_WRITE.backfill_lag_seconds <= func.coalesce(_DATASETS.c.sla_window_seconds, 0)),
        *_with_rows(_WRITE, needs_rows),
    )


@cache
def _newest_query(skip: int, needs_rows: bool) -> Any:
    earlier = tables.dataset_metrics.alias("earlier").c
    is_overtaken = exists_by(
        earlier.period_end,
        earlier.dataset_key == _WRITE.dataset_key,
        earlier.period_end > _WRITE.period_end,
        row_filter(earlier.kind == "write", earlier.refreshed_at < _WRITE.refreshed_at),
    )
    refreshes = refreshing_writes(needs_rows).where(row_filter(or_(_WRITE.period_end.is_(None), ~is_overtaken)))
    newest = refreshes.order_by(_WRITE.refreshed_at.desc()).limit(1).offset(skip or None)
    return select(_KEY, newest.correlate(_DATASETS).scalar_subquery().label("at"))


@cache
def _between_query(needs_rows: bool) -> Any:
    run, first = tables.runs.alias("run"), tables.runs.alias("first_run")
    earlier = tables.dataset_metrics.alias("earlier")
    repeats_run = (
        exists()
        .where(run.c.run_id == _WRITE.run_id, first.c.native_key == run.c.native_key)
        .where(first.c.execution < run.c.execution, earlier.c.run_id == first.c.run_id)
        .where(case((earlier.c.kind == "write", earlier.c.dataset_key)) == _WRITE.dataset_key)
        .where(*_with_rows(earlier.c, needs_rows))
        .correlate(tables.dataset_metrics)
    )
    columns = _KEY.label("key"), _WRITE.period_end, _WRITE.run_id, case((repeats_run, 1), else_=0).label("is_rerun")
    return refreshing_writes(needs_rows).where(_WRITE.refreshed_at > bindparam("since")).add_columns(*columns)


@cache
def _first_writes_query(needs_rows: bool) -> Any:
    group = _WRITE.dataset_key, _WRITE.period_end, _WRITE.run_id
    query = select(*group, func.min(_WRITE.refreshed_at).label("at")).group_by(*group)
    return query.where(_WRITE.kind == "write", _WRITE.period_end >= bindparam("since"), *_with_rows(_WRITE, needs_rows))
