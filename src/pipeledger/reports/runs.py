"""Runs, their attempts and their failures, newest first."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Table, case, func, null, select
from sqlalchemy.engine import Connection

from pipeledger.model.formatting import instance_name
from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_records, read_records_in, read_tuples_in, select_for


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    pipeline_key: str
    project: str
    environment: str
    pipeline_name: str
    status: str
    native_status: str
    run_start_at: datetime | None
    run_end_at: datetime
    duration_ms: int | None
    nodes_total: int
    nodes_succeeded: int
    nodes_failed: int
    nodes_skipped: int
    rows_processed: int | None
    error_summary: str | None
    owner: str | None
    orchestrator: str
    source: str
    native_run_id: str
    run_type: str
    period_end: datetime | None
    estimated_cost_usd: float | None
    url: str | None
    partition: str | None = None
    #: In place of `partition`, for a run of several.
    partitions: list[str] | None = None


@dataclass(frozen=True)
class AttemptRecord:
    node_id: str
    node_name: str
    map_key: str | None
    attempt: int
    status: str
    native_status: str
    run_start_at: datetime | None
    run_end_at: datetime | None
    duration_ms: int | None
    rows_processed: int | None
    metrics_json: str
    url: str | None


@dataclass(frozen=True)
class FailureRecord:
    failure_id: str
    run_id: str
    node_id: str | None
    pipeline_key: str
    project: str
    environment: str
    pipeline_name: str
    node_name: str | None
    error_type: str
    error_message: str
    error_code: str | None
    stack_trace: str | None
    timestamp: datetime
    #: These three are of its run.
    partition: str | None = None
    partitions: list[str] | None = None
    period_end: datetime | None = None
    #: These four are of its attempt. The try is 0 for a node that failed without starting.
    attempt: int | None = None
    map_key: str | None = None
    map_label: str | None = None
    url: str | None = None

    @property
    def task(self) -> str | None:
        return self.node_name and instance_name(self.node_name, self.map_key, self.map_label)

    @property
    def place(self) -> str | None:
        return f"{self.task}, try {self.attempt}" if self.attempt else self.task


_RUNS = select_for(RunRecord, tables.runs, partitions=null())


def list_runs(
    connection: Connection, within: Selection, part: Slice, *, status: str | None = None, since: datetime | None = None
) -> list[RunRecord]:
    runs = tables.runs
    query = _RUNS.where(*within.conditions(runs))
    if status:
        query = query.where(runs.c.status == status)
    if since:
        query = query.where(runs.c.run_end_at >= since)
    return read_records(connection, RunRecord, query.order_by(runs.c.run_end_at.desc(), runs.c.run_id), part)


def with_written_partitions(connection: Connection, runs: list[RunRecord]) -> list[RunRecord]:
    """Give the runs that have no key of their own, as for a range of partitions, those of their writes."""
    unnamed = [run.run_id for run in runs if run.partition is None]
    keys = _partitions_in(connection, unnamed, tables.dataset_metrics, tables.asset_failures)
    return [replace(run, **keys[run.run_id]) if run.run_id in keys else run for run in runs]


def _partitions_in(connection: Connection, run_ids: Collection[str], *sources: Table) -> dict[str, dict[str, Any]]:
    """Return, by run, its `partition` or its `partitions`."""
    found: dict[str, set[str]] = defaultdict(set)
    for row in (source.c for source in sources):
        query = select(row.run_id, row.partition).where(row.partition.is_not(None))
        for run_id, partition in read_tuples_in(connection, query, row.run_id, run_ids):
            found[run_id].add(partition)
    return {
        run_id: {"partition": min(keys)} if len(keys) == 1 else {"partitions": sorted(keys)}
        for run_id, keys in found.items()
    }


def find_run(connection: Connection, within: Selection, run_id: str) -> RunRecord | None:
    query = _RUNS.where(tables.runs.c.run_id == run_id, *within.conditions(tables.runs))
    return next(iter(read_records(connection, RunRecord, query)), None)


def list_attempts(connection: Connection, run: RunRecord, part: Slice) -> list[AttemptRecord]:
    """Return a run's attempts by start time, with those that never started last."""
    node = tables.nodes.c
    order = (
        case((node.run_start_at.is_(None), 1), else_=0),
        node.run_start_at,
        node.node_name,
        func.char_length(node.map_key),
        node.map_key,
        node.attempt,
    )
    query = select_for(AttemptRecord, tables.nodes).where(node.run_id == run.run_id).order_by(*order)
    return read_records(connection, AttemptRecord, query, part)


def list_failures(
    connection: Connection, within: Selection, part: Slice, *, since: datetime | None = None
) -> list[FailureRecord]:
    failures = tables.failures
    query = _failures().where(*within.conditions(failures))
    if since:
        query = query.where(failures.c.timestamp >= since)
    ordered = query.order_by(failures.c.timestamp.desc(), failures.c.failure_id)
    found = read_records(connection, FailureRecord, ordered, part)
    keys = _partitions_in(connection, {one.run_id for one in found if one.partition is None}, tables.asset_failures)
    return [replace(one, **keys[one.run_id]) if one.run_id in keys else one for one in found]


def failures_of(connection: Connection, run_id: str, node_ids: Collection[str]) -> list[FailureRecord]:
    """Return the errors of these attempts of a run, each one's own before those of its checks."""
    failure = tables.failures.c
    query = _failures().where(failure.run_id == run_id)
    found = read_records_in(connection, FailureRecord, query, failure.node_id, node_ids)
    return sorted(found, key=lambda one: (one.failure_id != one.node_id, one.error_message))


def own_failure(connection: Connection, run_id: str) -> FailureRecord | None:
    """Return the error of a run that failed although none of its attempts did."""
    query = _failures().where(tables.failures.c.failure_id == run_id)
    return next(iter(read_records(connection, FailureRecord, query)), None)


def _failures() -> Any:
    failures, node = tables.failures, tables.nodes.c
    of_run = {name: _of_run(name) for name in ("partition", "period_end")}
    of_attempt = {name: node[name] for name in ("attempt", "map_key", "map_label", "url")}
    query = select_for(FailureRecord, failures, partitions=null(), **of_run, **of_attempt)
    return query.outerjoin_from(failures, tables.nodes, node.node_id == failures.c.node_id)


def _of_run(name: str) -> Any:
    """Return the SQL for a column of a failure's run, which may still be going."""
    runs = (table.c for table in (tables.runs, tables.active_runs))
    return func.coalesce(
        *(select(run[name]).where(run.run_id == tables.failures.c.run_id).scalar_subquery() for run in runs)
    )
