"""Typed reads of finished and active runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.records import read_records_in, select_for
from pipeledger.store.rows import Row, fetch, fetch_in

_RUN, _ACTIVE, _HEALTH = tables.runs.c, tables.active_runs.c, tables.health.c
_METRICS = ("run_id", "pipeline_key", "run_end_at", "status", "rows_processed", "duration_ms", "estimated_cost_usd")


@dataclass(frozen=True)
class RunMetrics:
    """The values of a run that the derived tables add up."""

    run_id: str
    pipeline_key: str
    day: date
    succeeded: bool
    rows: int | None
    duration_ms: int | None
    estimated_cost: float | None


@dataclass(frozen=True)
class FinishedRun:
    run_id: str
    pipeline_key: str
    orchestrator: str
    status: str
    native_status: str
    run_start_at: datetime | None
    run_end_at: datetime
    created_at: datetime
    #: Without the teardowns that the orchestrator disregards.
    nodes_failed: int
    error_summary: str | None
    #: Of the failed attempt's log if there is one, else of the run's page.
    url: str | None
    owner: str | None


@dataclass(frozen=True)
class ActiveRun:
    run_id: str
    pipeline_key: str
    native_key: str
    run_type: str
    run_start_at: datetime
    url: str | None


def work_failed(run: Any) -> Any:
    """Return the SQL for how many of a run's nodes failed, teardowns aside. `run` has the columns of its table."""
    return run.nodes_failed - func.coalesce(run.teardowns_failed, 0)


_FAILED = tables.nodes.alias("failed_node").c
_FAILED_URL = select(_FAILED.url).where(_FAILED.node_id == _RUN.failed_node_id).correlate(tables.runs)
_FAILURE_URL = func.coalesce(_FAILED_URL.scalar_subquery(), _RUN.url)
_LATEST = select_for(FinishedRun, tables.runs, url=_FAILURE_URL, nodes_failed=work_failed(_RUN)).join_from(
    tables.health, tables.runs, _RUN.run_id == _HEALTH.latest_run_id
)


def run_metrics_in(row: Row) -> RunMetrics:
    run_id, key, ended_at, status, *amounts = (row[name] for name in _METRICS)
    return RunMetrics(run_id, key, ended_at.date(), status == "SUCCESS", *amounts)


def load_run_metrics(connection: Connection, condition: Any, keys: Iterable[str] | None = None) -> list[RunMetrics]:
    query = select(*(_RUN[name] for name in _METRICS)).where(condition)
    rows = fetch(connection, query) if keys is None else fetch_in(connection, query, _RUN.pipeline_key, keys)
    return list(map(run_metrics_in, rows))


def latest_runs(connection: Connection, pipeline_keys: Iterable[str]) -> dict[str, FinishedRun]:
    runs = read_records_in(connection, FinishedRun, _LATEST, _HEALTH.pipeline_key, pipeline_keys)
    return {run.pipeline_key: run for run in runs}


def active_runs(connection: Connection, pipeline_keys: Iterable[str]) -> list[ActiveRun]:
    """Return the runs in flight, each pipeline's oldest first."""
    query = select_for(ActiveRun, tables.active_runs).order_by(_ACTIVE.run_start_at)
    return read_records_in(connection, ActiveRun, query, _ACTIVE.pipeline_key, pipeline_keys)
