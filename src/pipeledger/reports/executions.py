"""One execution of a run, finished or not, with its other executions and its incidents."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, literal, null, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.events import CANCELLED
from pipeledger.model.ids import EXECUTIONS_PER_GENERATION, Orchestrator, PipelineId, RunKey, stable_id
from pipeledger.model.times import elapsed_ms
from pipeledger.reports.selection import Selection, is_among
from pipeledger.rules.incidents.detection import NEWS_AGE
from pipeledger.store import tables
from pipeledger.store.records import read_records, select_for

RUNNING = "RUNNING"
#: How many of the newest runs are searched for one that was renumbered.
_RENUMBERED_AMONG = 20_000


@dataclass(frozen=True)
class Execution:
    run_id: str
    pipeline_key: str
    pipeline_name: str
    project: str
    environment: str
    orchestrator: Orchestrator
    source: str
    native_run_id: str
    execution: int
    run_type: str
    status: str
    native_status: str | None
    run_start_at: datetime | None
    run_end_at: datetime | None
    partition: str | None
    period_end: datetime | None
    url: str | None
    rows_processed: int | None
    estimated_cost_usd: float | None
    error_summary: str | None
    rerun_of: str | None

    @property
    def state(self) -> str:
        return "CANCELLED" if self.native_status == CANCELLED else self.status

    @property
    def generation(self) -> int:
        return self.execution // EXECUTIONS_PER_GENERATION

    def duration_ms(self, now: datetime) -> int | None:
        return elapsed_ms(self.run_start_at, self.run_end_at or now)


@dataclass(frozen=True)
class RunIncident:
    number: int
    closed_at: datetime | None


_UNKNOWN_YET = ("native_status", "run_end_at", "rows_processed", "estimated_cost_usd", "error_summary")
_FINISHED = select_for(Execution, tables.runs)
_ACTIVE = select_for(Execution, tables.active_runs, status=literal(RUNNING), **{name: null() for name in _UNKNOWN_YET})
_SOURCES = ((tables.runs, _FINISHED), (tables.active_runs, _ACTIVE))


def find_execution(connection: Connection, within: Selection, run_id: str) -> Execution | None:
    """Find a run by its id, or by the one that it had until it was cleared in flight."""
    found = _where(connection, within, "run_id", run_id)
    if not found and (renumbered := _renumbered(connection, run_id)):
        found = _where(connection, within, "run_id", renumbered)
    return found[0] if found else None


def running_executions(connection: Connection, within: Selection) -> list[Execution]:
    """Return the runs in flight, oldest first."""
    query = _ACTIVE.where(*within.conditions(tables.active_runs))
    return read_records(connection, Execution, query.order_by(tables.active_runs.c.run_start_at))


def executions_of(connection: Connection, within: Selection, run: Execution) -> list[Execution]:
    """Return this run and those that it repeats or that repeat it, oldest first."""
    pipeline, first_id = PipelineId(run.pipeline_name, run.project, run.environment), run.rerun_of or run.native_run_id
    first = RunKey(pipeline, run.orchestrator, first_id, source=run.source)
    found = [run, *_where(connection, within, "native_key", first.native_key)]
    found += _where(connection, within, "rerun_key", first.rerun_key(first_id))
    return sorted({one.run_id: one for one in found}.values(), key=_order)


def incidents_of(
    connection: Connection, within: Selection, run: Execution, dataset_keys: Collection[str], now: datetime
) -> list[RunIncident]:
    """Return the incidents with an alert about this run, or about a streak of failures that it is part of."""
    alert, incident = tables.alerts.c, tables.incidents.c
    ended_at = run.run_end_at or now
    began_at = run.run_start_at or ended_at
    is_shown = alert.evidence == run.run_id
    if run.status == "FAILURE" or dataset_keys:
        subjects = [*dataset_keys, *[run.pipeline_key] * (run.status == "FAILURE")]
        streak = is_among(alert.subject_key, subjects) & (alert.began_at <= ended_at) & (alert.happened_at >= began_at)
        streak &= alert.kind.in_(["run_failure", "check_failed", "volume_anomaly"])
        if run.partition:
            streak &= func.coalesce(alert.partition, run.partition) == run.partition
        is_shown |= streak
    query = select_for(RunIncident, tables.incidents)
    own = select(alert.incident_id).where(
        is_shown,
        or_(alert.resolved_at.is_(None), alert.resolved_at >= began_at),
        alert.opened_at <= ended_at + NEWS_AGE,
        *within.conditions(tables.alerts, "subject_key"),
    )
    return read_records(connection, RunIncident, query.where(incident.incident_id.in_(own)).order_by(incident.number))


def _where(connection: Connection, within: Selection, column: str, value: str) -> list[Execution]:
    found: dict[str, Execution] = {}
    for table, query in _SOURCES:
        for one in read_records(
            connection, Execution, query.where(table.c[column] == value, *within.conditions(table))
        ):
            found.setdefault(one.run_id, one)
    return list(found.values())


def _renumbered(connection: Connection, run_id: str) -> str | None:
    """Airflow 3.2 raises a running run's number when one of its tasks is cleared, which changes its id."""
    runs, active = tables.runs.c, tables.active_runs.c
    newest = select(runs.run_id, runs.native_key, runs.execution).order_by(runs.run_end_at.desc())
    recent: Any = newest.limit(_RENUMBERED_AMONG).subquery().c
    for row in (active, recent):
        query = select(row.run_id, row.native_key, row.execution).where(row.execution > 0).order_by(row.execution)
        for current_id, native_key, execution in connection.execute(query).all():
            earlier = range(execution - execution % EXECUTIONS_PER_GENERATION, execution)
            if any(stable_id("run", native_key, number) == run_id for number in earlier):
                return str(current_id)
    return None


def _order(run: Execution) -> tuple[object, ...]:
    return run.run_start_at or run.run_end_at, run.execution, run.run_id
