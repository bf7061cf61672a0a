"""Reads the writes, failures, checks, anomalies, marks and runs of some datasets and pipelines."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar

from sqlalchemy import and_, bindparam, false, func, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import LOOK_BACK_SECONDS
from pipeledger.model.events import CANCELLED
from pipeledger.model.times import EPOCH
from pipeledger.repair.catalog import Catalog
from pipeledger.repair.runs import failed_by_tables, load_runs
from pipeledger.rules.incidents.detection import NEWS_AGE
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.periods import Periods
from pipeledger.rules.repair.facts import Failure, History, Pipeline, Run, Verdict, Write
from pipeledger.rules.repair.run_failures import BY_TABLE, add_runs
from pipeledger.rules.slas.freshness import horizon_of
from pipeledger.store import tables
from pipeledger.store.datasets.marks import load_marks
from pipeledger.store.incidents.reviews import upgraded_at
from pipeledger.store.pipelines.declared_columns import decode_grid, decode_rerun
from pipeledger.store.rows import execute_in
from pipeledger.store.types import Timestamp

LOOK_BACK = timedelta(seconds=LOOK_BACK_SECONDS)
_ROUTINE_PERIODS = 3

_Report = TypeVar("_Report", Write, Failure, Run)
_WRITE, _NODE, _RUN, _DATASET = tables.dataset_metrics.c, tables.nodes.c, tables.runs.c, tables.datasets.c
_FAILURE, _CHECK, _ANOMALY = tables.asset_failures.c, tables.checks.c, tables.anomalies.c
_SKIP = tables.asset_skips.c
_SINCE, _UNTIL = bindparam("since", type_=Timestamp), bindparam("until", type_=Timestamp)
_WRITES = (
    select(_WRITE.dataset_key, _WRITE.kind, _WRITE.observed_at, _NODE.run_start_at, _WRITE.period_end)
    .add_columns(_WRITE.partition, _WRITE.run_id, _WRITE.pipeline_key, _WRITE.node_name, _NODE.map_key, _WRITE.run_type)
    .outerjoin_from(tables.dataset_metrics, tables.nodes, _NODE.node_id == _WRITE.node_id)
    .where(_WRITE.kind != "observation")
)
_RECENT = _WRITES.where(_WRITE.observed_at >= _SINCE, _WRITE.observed_at <= _UNTIL)
_EARLIER = _WRITES.where(_WRITE.observed_at < _SINCE)
_LAST_BEFORE = select(
    select(_WRITE.metric_id)
    .where(_WRITE.dataset_key == _DATASET.dataset_key, _WRITE.refreshed_at < _SINCE)
    .order_by(_WRITE.refreshed_at.desc(), _WRITE.metric_id)
    .limit(1)
    .correlate(tables.datasets)
    .scalar_subquery()
).select_from(tables.datasets)
_FAILURES = (
    select(_FAILURE.dataset_key, _FAILURE.failed_at, func.coalesce(_FAILURE.period_end, _RUN.period_end))
    .add_columns(_FAILURE.partition, _FAILURE.run_id, _FAILURE.pipeline_key, func.coalesce(_FAILURE.node_name, ""))
    .join_from(tables.asset_failures, tables.runs, _RUN.run_id == _FAILURE.run_id)
    # A model's failure stands even in a run that went on to succeed.
    .where(_RUN.native_status != CANCELLED, or_(_RUN.status == "FAILURE", _FAILURE.node_id.is_not(None)))
    .where(_FAILURE.failed_at >= _SINCE, _FAILURE.failed_at <= _UNTIL)
)
# Dagster counts these as failed too.
_SKIPS = (
    select(_SKIP.dataset_key, _SKIP.skipped_at, _SKIP.period_end, _SKIP.partition, _SKIP.run_id, _SKIP.pipeline_key)
    .join_from(tables.asset_skips, tables.runs, _RUN.run_id == _SKIP.run_id)
    .where(_RUN.native_status != CANCELLED, _RUN.status == "FAILURE")
    .where(_SKIP.skipped_at >= _SINCE, _SKIP.skipped_at <= _UNTIL)
)
_FAILED_CHECKS = select(_CHECK.dataset_key, _CHECK.check_name).where(
    _CHECK.passed == false(), _CHECK.checked_at >= _SINCE, _CHECK.severity == "error"
)
_CHECKS = (
    select(_CHECK.dataset_key, _CHECK.checked_at, _CHECK.check_name, _CHECK.passed, _CHECK.partition, _CHECK.run_id)
    .add_columns(_CHECK.node_name, _RUN.period_end)
    .outerjoin_from(tables.checks, tables.runs, _RUN.run_id == _CHECK.run_id)
    .where(_CHECK.checked_at >= _SINCE, _CHECK.checked_at <= _UNTIL)
    .where(or_(_CHECK.severity == "error", _CHECK.passed == true()))
)
_ANOMALIES = select(
    _ANOMALY.dataset_key, _ANOMALY.observed_at, _ANOMALY.partition, _ANOMALY.run_id, _ANOMALY.node_name
).where(and_(_ANOMALY.kind == "volume", _ANOMALY.observed_at >= _SINCE))


class Histories:
    """Reads each history once, as it is asked for."""

    def __init__(
        self, connection: Connection, catalog: Catalog, now: datetime, since: datetime | None, *, only_since: bool
    ) -> None:
        self._only_since = only_since
        self._connection, self._catalog, self._now, self._since = connection, catalog, now, since
        self._read: dict[str, History] = {}

    def of(self, keys: Collection[str]) -> dict[str, History]:
        catalog, new = self._catalog, [key for key in keys if key in self._catalog.datasets and key not in self._read]
        for since, own in self._by_start(map(self._blank_dataset, new)).items():
            self._read_datasets(own, since)
            self._read |= own
        # What the runs say is added to copies, since it depends on which tables are asked for together.
        found = {key: self._read[key] for key in keys if key in self._read}
        pipelines = {key for key in keys if key in catalog.pipelines}
        written: dict[str, list[History]] = {}
        for key, history in found.items() if catalog.judged else ():
            if writers := {one.pipeline_key for one in history.writes} & catalog.judged:
                found[key] = replace(history, failures=list(history.failures))
                for writer in writers:
                    written.setdefault(writer, []).append(found[key])
        runs_of = {key: self._blank_pipeline(key) for key in pipelines | written.keys()}
        for since, own in self._by_start(runs_of.values()).items():
            self._read_runs(own, since, written)
        for history in (one for own in written.values() for one in own):
            history.failures.sort(key=_failure_order)
        return found | {key: runs_of[key] for key in pipelines}

    def _by_start(self, histories: Iterable[History]) -> dict[datetime, dict[str, History]]:
        groups: dict[datetime, dict[str, History]] = {}
        for history in histories:
            groups.setdefault(self._start_of(history), {})[history.key] = history
        return groups

    def _read_runs(
        self, histories: Mapping[str, History], since: datetime, written: Mapping[str, list[History]]
    ) -> None:
        pipelines, runs = self._catalog.pipelines, load_runs(self._connection, histories, since, horizon_of(self._now))
        by_table = (run for key, own in runs.items() if pipelines[key].orchestrator in BY_TABLE for run in own)
        explained = failed_by_tables(self._connection, [run.run_id for run in by_table if run.has_failed])
        for key, history in histories.items():
            add_runs(history, pipelines[key], _by_key(history.grid, runs.get(key, [])), written.get(key, ()), explained)

    def _blank_dataset(self, key: str) -> History:
        dataset = self._catalog.datasets[key]
        grid = decode_grid(dataset.partitions_json) if dataset.partitions_json else None
        writer, rerun = self._catalog.pipelines.get(dataset.writer_key or ""), decode_rerun(dataset.rerun_json)
        since = self._window(key, grid or (writer.grid if writer else None), writer)
        return History(key, dataset.name, True, since, dataset.owner, grid, rerun.launch, rerun.is_whole, writer=writer)

    def _blank_pipeline(self, key: str) -> History:
        one = self._catalog.pipelines[key]
        return History(
            key, one.name, False, self._window(key, one.grid, one), one.owner, one.grid, one.launch, writer=one
        )

    def _window(self, key: str, grid: Grid | None, writer: Pipeline | None) -> datetime:
        since = self._now - (grid.look_back if grid else self._catalog.longer_look_backs.get(key, LOOK_BACK))
        if self._since:
            since = self._since if self._only_since else min(since, self._since)
        # What cleanup has deleted is not missing.
        return max(since, writer.kept_from) if writer else since

    def _start_of(self, history: History) -> datetime:
        """Return the time of the oldest write to read. A period may be written from its start on, or even before."""
        grid = history.grid or (history.writer.grid if history.writer else None)
        if grid is None:
            return history.since
        if grid.periods is None:
            return EPOCH
        # A few periods more show its routine.
        earlier = _ROUTINE_PERIODS + max(0, grid.partitions.end_offset)
        return _periods_before(grid.periods, history.since, earlier)

    def _read_datasets(self, histories: Mapping[str, History], since: datetime) -> None:
        def rows(query: Any, column: Any, keys: Iterable[str]) -> Iterable[Any]:
            results = execute_in(self._connection, query, column, keys, **times)
            return (row for result in results for row in result.all())

        times = {"since": since, "until": horizon_of(self._now)}
        before = [metric_id for (metric_id,) in rows(_LAST_BEFORE, _DATASET.dataset_key, histories) if metric_id]
        dropped: dict[str, datetime] = {}
        for found in (rows(_EARLIER, _WRITE.metric_id, before), rows(_RECENT, _WRITE.dataset_key, histories)):
            for key, kind, at, started_at, end, partition, run, pipeline, node, map_key, run_type in found:
                if kind == "drop":
                    dropped[key] = max(at, dropped.get(key, at))
                    continue
                who = run or "", pipeline or "", node or "", map_key
                histories[key].writes.append(Write(at, min(started_at or at, at), end, partition, *who, run_type))
        for key, *failure in (row for one in (_FAILURES, _SKIPS) for row in self._connection.execute(one, times).all()):
            if key in histories:
                histories[key].failures.append(Failure(*failure))
        failed = {(key, name) for key, name in self._connection.execute(_FAILED_CHECKS, times) if key in histories}
        for key, at, name, *result in rows(_CHECKS, _CHECK.dataset_key, {key for key, _ in failed}):
            if (key, name) in failed:
                histories[key].verdicts.append(Verdict(at, name, *result))
        # One that had run its course before the upgrade could not be closed as expected when it was news.
        upgraded = upgraded_at(self._connection)
        news_since = max(since, upgraded - NEWS_AGE) if upgraded else since
        for key, at, *load in self._connection.execute(_ANOMALIES, {"since": news_since}):
            if key in histories:
                histories[key].verdicts.append(Verdict(at, None, False, *load))
        for key, mark in load_marks(self._connection):
            if key in histories:
                histories[key].marks.append(mark)
        for key, history in histories.items():
            history.writes = _by_key(history.grid, history.writes)
            history.failures = _by_key(history.grid, history.failures)
            history.writes.sort(key=_write_order)
            history.failures.sort(key=_failure_order)
            history.verdicts.sort(key=lambda one: (one.at, one.is_good, one.check_name or "", one.partition or ""))
            history.is_dropped = key in dropped and all(one.at < dropped[key] for one in history.writes)
            if history.writer is None:
                writers = (one.pipeline_key for one in reversed(history.attempts))
                history.writer = next(filter(None, map(self._catalog.pipelines.get, writers)), None)


@lru_cache(maxsize=256)
def _periods_before(periods: Periods, moment: datetime, count: int) -> datetime:
    return periods.moved(periods.floor(moment), -count)


def _by_key(grid: Grid | None, reports: list[_Report]) -> list[_Report]:
    """Give each the period that its key names. One location can only guess the periods of another's."""
    if grid is None or grid.periods is None or grid.partitions.style != "dagster":
        return reports
    return [
        one if (end := grid.end_named(one.partition)) in (None, one.period_end) else one._replace(period_end=end)
        for one in reports
    ]


def _write_order(write: Write) -> tuple[object, ...]:
    return (
        write.at,
        write.period_end or write.at,
        write.run_id,
        write.node_name,
        write.partition or "",
        write.map_key or "",
    )


def _failure_order(failure: Failure) -> tuple[object, ...]:
    return failure.at, failure.run_id, failure.node_name, failure.partition or ""
