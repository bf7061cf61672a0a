"""Each pipeline's latest run and last refresh. Subqueries walk an index back from the newest run."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import and_, case, exists, func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import latest
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_in
from pipeledger.store.runs.queries import work_failed
from pipeledger.store.seeks import exists_by, has_row, may_have_rows, row_filter
from pipeledger.store.slas.refresh_query import RefreshSource

_PIPELINES, _ARCHIVE = tables.pipelines, tables.archived_totals
WITH_ARCHIVE = _PIPELINES.outerjoin(_ARCHIVE, _ARCHIVE.c.pipeline_key == _PIPELINES.c.pipeline_key)


@dataclass(frozen=True)
class LastRuns:
    last_success_at: datetime | None
    last_failure_at: datetime | None
    #: The newest run that is not of an older period.
    latest_run_id: str | None


def last_runs(connection: Connection, keys: Iterable[str]) -> dict[str, LastRuns]:
    query = last_runs_query(connection.dialect.name == "mysql")
    return {
        row["pipeline_key"]: last_runs_in(row) for row in fetch_in(connection, query, _PIPELINES.c.pipeline_key, keys)
    }


def last_runs_in(row: Row) -> LastRuns:
    ends = latest(row["success"], row["last_success_at"]), latest(row["failure"], row["last_failure_at"])
    return LastRuns(*ends, row["latest"])


def last_refreshes(
    connection: Connection, keys: Iterable[str], until: datetime | None = None, *, needs_rows: bool = False
) -> dict[str, datetime | None]:
    """Return when each pipeline last did what its SLA asks for, by `until` if that is given."""
    return {row["pipeline_key"]: last_refresh_in(row, until) for row in _newest(connection, keys, until, 0, needs_rows)}


def last_refresh_in(row: Row, until: datetime | None) -> datetime | None:
    kept = [row["last_refresh_at"], row["inherited_refresh_at"]]
    return latest(row["refreshed_at"], *(moment for moment in kept if moment and (until is None or moment <= until)))


def refreshes_before_last(
    connection: Connection, keys: Iterable[str], *, needs_rows: bool
) -> dict[str, datetime | None]:
    return {row["pipeline_key"]: row["refreshed_at"] for row in _newest(connection, keys, None, 1, needs_rows)}


def refreshes_between(
    connection: Connection, keys: Collection[str], since: datetime, until: datetime | None, *, needs_rows: bool
) -> list[Row]:
    """Return `key`, `at` and `is_rerun` of each refresh after `since`."""
    key, by_node = _PIPELINES.c.pipeline_key, _PIPELINES.c.sla_node_key.is_not(None)
    with_node = {row["pipeline_key"] for row in fetch_in(connection, select(key).where(by_node), key, keys)}
    rows = []
    for source, wanted in ((_by_run(needs_rows), set(keys) - with_node), (_by_node(needs_rows), with_node)):
        query = source.between(key, since, until).select_from(WITH_ARCHIVE)
        rows += fetch_in(connection, query, key, wanted)
    return rows


def _newest(
    connection: Connection, keys: Iterable[str], until: datetime | None, skip: int, needs_rows: bool
) -> list[Row]:
    """Ask by run, and only then by node for those with an `sla_node`: that query takes long to plan."""
    key = _PIPELINES.c.pipeline_key
    rows = fetch_in(connection, _refresh_query(_by_run, until, skip, needs_rows), key, keys)
    if with_node := [row["pipeline_key"] for row in rows if row["sla_node_key"]]:
        rows = [row for row in rows if not row["sla_node_key"]]
        rows += fetch_in(connection, _refresh_query(_by_node, until, skip, needs_rows), key, with_node)
    return rows


@cache
def last_runs_query(is_mysql: bool, *, with_refresh: bool = False) -> Any:
    """Select what `last_runs_in` reads, and `with_refresh` what `last_refresh_in` does where there is no `sla_node`."""
    run, tied = tables.runs.alias("run"), tables.runs.alias("tied")

    def first(query: Any) -> Any:
        return query.limit(1).correlate(_PIPELINES, _ARCHIVE).scalar_subquery()

    def newest_end(condition: Any) -> Any:
        query = select(run.c.run_end_at).where(run.c.pipeline_key == _PIPELINES.c.pipeline_key, condition)
        return first(query.order_by(run.c.run_end_at.desc()))

    latest = (
        select(tied.c.run_id)
        .where(tied.c.pipeline_key == _PIPELINES.c.pipeline_key)
        .where(_is_of_newest_period(tied.c.period_end, tied.c.run_end_at))
        .order_by(tied.c.run_end_at.desc(), tied.c.status, tied.c.run_id)
    )
    if is_mysql:
        # To break a tie it would sort the whole history, where the others sort only the runs that ended together.
        latest = latest.where(tied.c.run_end_at == newest_end(_is_of_newest_period(run.c.period_end, run.c.run_end_at)))
    query = (
        _refresh_query(_by_run, None, 0)
        if with_refresh
        else select(_PIPELINES.c.pipeline_key).select_from(WITH_ARCHIVE)
    )
    return query.add_columns(
        _ARCHIVE.c.last_success_at,
        _ARCHIVE.c.last_failure_at,
        newest_end(run.c.status == "SUCCESS").label("success"),
        newest_end(run.c.status == "FAILURE").label("failure"),
        first(latest).label("latest"),
    )


@lru_cache(maxsize=16)
def _refresh_query(
    source: Callable[[bool], RefreshSource], until: datetime | None, skip: int, needs_rows: bool = False
) -> Any:
    has_node = _PIPELINES.c.sla_node_key.is_not(None)
    newest = source(needs_rows).newest(until, skip, _PIPELINES, _ARCHIVE)
    return select(
        _PIPELINES.c.pipeline_key,
        _PIPELINES.c.sla_node_key,
        _PIPELINES.c.inherited_refresh_at,
        _ARCHIVE.c.last_refresh_at,
        case((has_node if source is _by_node else ~has_node, newest)).label("refreshed_at"),
    ).select_from(WITH_ARCHIVE)


@cache
def _by_run(needs_rows: bool) -> RefreshSource:
    def succeeded(one: Any) -> list[Any]:
        return [one.c.status == "SUCCESS", *([may_have_rows(one.c.rows_processed)] if needs_rows else [])]

    run = tables.runs.alias("run")
    query = select(run.c.run_end_at.label("at")).where(
        run.c.pipeline_key == _PIPELINES.c.pipeline_key,
        *succeeded(run),
        row_filter(work_failed(run.c) == 0, _is_recent_period(run)),
        _is_of_newest_period(run.c.period_end, run.c.run_end_at),
    )

    def success_end(earlier: Any) -> Any:
        return case((and_(*succeeded(earlier), work_failed(earlier.c) == 0), earlier.c.run_end_at))

    is_rerun = _is_rerun(run.c.native_key, run.c.period_end, lambda first: success_end(first) < run.c.run_end_at)
    return RefreshSource(query, run.c.run_end_at, is_rerun, query)


@cache
def _by_node(needs_rows: bool) -> RefreshSource:
    return by_node_key(_PIPELINES.c.sla_node_key, needs_rows)


def by_node_key(node_key: Any, needs_rows: bool) -> RefreshSource:
    """Return the successes of the node that this expression names for each pipeline of WITH_ARCHIVE."""
    node, own = tables.nodes.alias("node"), tables.nodes.alias("own")
    run, active = tables.runs.alias("run"), tables.active_runs.alias("active")
    period_end = func.coalesce(run.c.period_end, active.c.period_end)
    successes = select(node.c.run_end_at.label("at")).where(
        node.c.node_key == node_key,
        node.c.run_end_at.is_not(None),
        row_filter(node.c.status == "SUCCESS"),
    )
    # Only the end of its run shows how late a backfill is or, unless the sweep says so, that a mapped node is done.
    in_finished_run = and_(run.c.run_id.is_not(None), _is_recent_period(run))
    in_active_run = and_(
        active.c.run_type != "backfill", or_(node.c.map_key.is_(None), node.c.completes_node.is_not(None))
    )
    is_refresh = and_(
        or_(in_finished_run, in_active_run),
        _completes_node(node, run),
        *([_node_may_have_rows(node)] if needs_rows else []),
        _is_of_newest_period(period_end, node.c.run_end_at),
    )

    def with_run(table: Any) -> Any:
        return table.outerjoin(run, run.c.run_id == node.c.run_id).outerjoin(active, active.c.run_id == node.c.run_id)

    def node_succeeded_in(earlier: Any) -> Any:
        same = tables.nodes.alias("same")
        return (
            exists()
            .where(same.c.run_id == earlier.c.run_id, same.c.run_id != node.c.run_id)
            .where(same.c.node_name == node.c.node_name, same.c.status == "SUCCESS")
            .where(same.c.run_end_at < node.c.run_end_at)
            .where(_completes_node(same, earlier), *([_node_may_have_rows(same)] if needs_rows else []))
            .correlate_except(same)
        )

    is_rerun = _is_rerun(func.coalesce(run.c.native_key, active.c.native_key), period_end, node_succeeded_in)
    itself = select(own.c.node_id).select_from(with_run(own)).where(own.c.node_id == node.c.node_id, is_refresh)
    unjoined = successes.where(row_filter(has_row(itself, own, run, active)))
    return RefreshSource(successes.select_from(with_run(node)).where(is_refresh), node.c.run_end_at, is_rerun, unjoined)


def _is_rerun(native_key: Any, period_end: Any, had_succeeded: Callable[[Any], Any]) -> Any:
    """Return the SQL for a rerun: the same native run, or another of the same period, had already succeeded."""
    first = tables.runs.alias("first_run")
    same_run = [first.c.native_key == native_key]
    same_period = [first.c.pipeline_key == _PIPELINES.c.pipeline_key, first.c.period_end == period_end]
    return or_(
        *(exists().where(*same, had_succeeded(first)).correlate_except(first) for same in (same_run, same_period))
    )


def _completes_node(node: Any, run: Any) -> Any:
    """Return the SQL for a success that completes its node: of a mapped node the last, if no instance stayed failed."""
    later, failed = tables.nodes.alias("later"), tables.nodes.alias("failed")
    is_later = or_(later.c.run_end_at > node.c.run_end_at, later.c.node_id > node.c.node_id)
    is_not_last = exists_by(
        later.c.run_end_at,
        later.c.node_key == node.c.node_key,
        later.c.run_end_at >= node.c.run_end_at,
        row_filter(later.c.run_id == node.c.run_id, later.c.status == "SUCCESS", is_later),
    )
    retry = tables.nodes.alias("retry")
    retried = (
        select(retry.c.node_id)
        .where(retry.c.run_id == failed.c.run_id, retry.c.node_name == failed.c.node_name)
        .where(retry.c.map_key == failed.c.map_key, retry.c.status == "SUCCESS")
    )
    # The hash finds a retry without reading the run, but the first release's rows have none.
    was_retried = or_(
        has_row(retried.where(retry.c.instance_hash == failed.c.instance_hash), retry), has_row(retried, retry)
    )
    stayed_failed = (
        select(failed.c.node_id)
        .where(failed.c.run_id == node.c.run_id, failed.c.node_name == node.c.node_name)
        .where(case((failed.c.status != "FAILURE", 0), (was_retried, 0), else_=1) == 1)
    )
    has_failed = has_row(stayed_failed, failed)
    # The CASE fixes the order, so that a run's instances are read once and not once for each of them.
    verdicts = (node.c.map_key.is_(None), 1), (is_not_last, 0), (run.c.nodes_failed == 0, 1), (has_failed, 0)
    return case(*verdicts, else_=1) == 1


def _node_may_have_rows(node: Any) -> Any:
    """Return the SQL for a success that was not empty. A mapped node was only if each of its instances was."""
    other = tables.nodes.alias("instance")
    filled = select(other.c.node_id).where(
        other.c.run_id == node.c.run_id,
        row_filter(other.c.node_key == node.c.node_key, other.c.status == "SUCCESS"),
        may_have_rows(other.c.rows_processed),
    )
    verdicts = (may_have_rows(node.c.rows_processed), 1), (node.c.map_key.is_(None), 0), (has_row(filled, other), 1)
    return case(*verdicts, else_=0) == 1


def _is_recent_period(run: Any) -> Any:
    """Exclude a backfill whose period ended more than one SLA window before it finished: it refreshes nothing."""
    return run.c.backfill_lag_seconds <= func.coalesce(_PIPELINES.c.sla_window_seconds, 0)


def _is_of_newest_period(period_end: Any, ended_at: Any) -> Any:
    """Exclude a run of an older period: one for which an earlier success has a later period."""
    earlier = tables.runs.alias("earlier").c
    # By period there are no rows to read for the usual run. By status or end it would be the whole history.
    is_overtaken = exists_by(
        earlier.period_end,
        earlier.pipeline_key == _PIPELINES.c.pipeline_key,
        earlier.period_end > period_end,
        row_filter(earlier.status == "SUCCESS", earlier.run_end_at < ended_at),
    )
    is_past_archive = period_end >= func.coalesce(_ARCHIVE.c.latest_period_end, period_end)
    return row_filter(or_(period_end.is_(None), and_(is_past_archive, ~is_overtaken)))
