"""Runs, their attempts and their failures, newest first."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import case, func
from sqlalchemy.engine import Connection

from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_records, select_for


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


def list_runs(
    connection: Connection, within: Selection, part: Slice, *, status: str | None = None, since: datetime | None = None
) -> list[RunRecord]:
    runs = tables.runs
    query = select_for(RunRecord, runs).where(*within.conditions(runs))
    if status:
        query = query.where(runs.c.status == status)
    if since:
        query = query.where(runs.c.run_end_at >= since)
    return read_records(connection, RunRecord, query.order_by(runs.c.run_end_at.desc(), runs.c.run_id), part)


def find_run(connection: Connection, within: Selection, run_id: str) -> RunRecord | None:
    query = select_for(RunRecord, tables.runs).where(tables.runs.c.run_id == run_id, *within.conditions(tables.runs))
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
    connection: Connection, within: Selection, part: Slice, *, since: datetime | None = None, run_id: str | None = None
) -> list[FailureRecord]:
    failures = tables.failures
    query = select_for(FailureRecord, failures).where(*within.conditions(failures))
    if since:
        query = query.where(failures.c.timestamp >= since)
    if run_id:
        query = query.where(failures.c.run_id == run_id)
    ordered = query.order_by(failures.c.timestamp.desc(), failures.c.failure_id)
    return read_records(connection, FailureRecord, ordered, part)
