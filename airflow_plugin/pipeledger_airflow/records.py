"""Translates Airflow's own record of a run into events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from pipeledger.model.durations import format_duration
from pipeledger.model.events import (
    AttemptReported,
    Event,
    Failure,
    NodeStatus,
    Outcome,
    RunFinished,
    RunStarted,
    RunType,
)
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.times import EARLIEST, latest
from pipeledger_airflow.dags import Dag, TaskGraph
from pipeledger_airflow.regions import LoopPass, map_key
from pipeledger_airflow.versions import log_url, run_url

FINISHED_RUN_STATES = ("success", "failed")
RUNNING_TASK_STATES = ("running", "restarting")
_FINAL_TASK_STATES = ("success", "failed", "skipped", "upstream_failed", "removed")
_STATUSES: dict[str | None, NodeStatus] = {"success": "SUCCESS", "failed": "FAILURE"}
_RUN_TYPES: dict[str, RunType] = {"scheduled": "scheduled", "backfill": "backfill"}


@dataclass(frozen=True)
class DagRun:
    id: int
    dag_id: str
    run_id: str
    state: str
    run_type: str
    clear_number: int
    queued_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    data_interval_end: datetime | None
    updated_at: datetime | None
    logical_date: datetime | None
    # From Airflow 3.2.
    partition_key: str | None = None
    partition_date: datetime | None = None
    run_after: datetime | None = None

    @property
    def is_finished(self) -> bool:
        return self.state in FINISHED_RUN_STATES

    @property
    def period_end(self) -> datetime | None:
        # Airflow 3.2 gives a backfill's partitions no date, but each run has the time that it was once due.
        due_at = self.run_after if self.partition_key and self.run_type == "backfill" else None
        return self.partition_date or self.data_interval_end or due_at

    @property
    def was_cleared_in_flight(self) -> bool:
        """From Airflow 3.2, that raises `clear_number` and `queued_at`, and leaves the start as it was."""
        return bool(self.clear_number and self.start_date and self.queued_at and self.queued_at > self.start_date)


class TaskRow(NamedTuple):
    """A task instance, or one of its earlier tries."""

    task_id: str
    map_index: int
    try_number: int
    state: str | None
    start_date: datetime | None
    end_date: datetime | None
    updated_at: datetime | None
    rendered_map_index: str | None
    is_history: bool
    loop_pass: LoopPass | None = None

    @property
    def instance(self) -> tuple[str, str | None]:
        return self.task_id, map_key(self.map_index, self.loop_pass)

    @property
    def changed_at(self) -> datetime:
        return latest(self.updated_at, self.end_date) or EARLIEST


def run_key(dag_id: str, run_id: str, clear_number: int | None) -> RunKey:
    return RunKey(PipelineId(dag_id), "airflow", run_id, clear_number or 0)


def map_label(map_index: int, rendered: str | None) -> str | None:
    """Return what `map_index_template` gave. With no template, Airflow 3 may give the index itself."""
    label = (rendered or "").strip()
    return label if label and map_index >= 0 and label != str(map_index) else None


def run_started(run: DagRun) -> list[Event]:
    if run.state != "running" or run.start_date is None:
        return []
    key, url = run_key(run.dag_id, run.run_id, run.clear_number), run_url(run.dag_id, run.run_id)
    return [RunStarted(key, run.start_date, _run_type(run), run.period_end, url, run.start_date)]


def reconcile(
    run: DagRun, rows: Sequence[TaskRow], dag: Dag, graph: TaskGraph | None, changed_since: datetime | None = None
) -> list[Event]:
    """Return all the events of a finished run, or the tries that have ended in a running one.

    With `changed_since`, tries of earlier executions that were marked since then are corrected too.
    """
    key, url = run_key(run.dag_id, run.run_id, run.clear_number), run_url(run.dag_id, run.run_id)
    earlier_key = run_key(run.dag_id, run.run_id, run.clear_number - 1)
    began_at = _execution_began_at(run)
    # One timestamp for the whole record, so that a later read replaces all of it.
    reported_at = latest(run.updated_at, run.end_date, *(row.changed_at for row in rows)) or EARLIEST
    run_began_at = run.start_date or run.queued_at or reported_at
    # The tries that ended before such a clear move to the run's new key.
    is_renumbered = bool(changed_since and run.was_cleared_in_flight and (run.queued_at or EARLIEST) >= changed_since)
    events, completed = run_started(run), {} if run.is_finished else _last_instances(rows)
    for row, attempt in _attempts(rows, began_at, run.is_finished):
        is_own = (row.changed_at if attempt == 0 else row.start_date or row.changed_at) >= began_at
        has_changed = changed_since is not None and completed.get(row, row.changed_at) >= changed_since
        if is_own and run.is_finished:
            events.append(_report(key, url, row, attempt, reported_at, run_began_at))
        # Until its run ends, a state that was given without a try can be cleared with no trace.
        elif is_own and attempt > 0 and (has_changed or is_renumbered):
            report = _report(key, url, row, attempt, row.changed_at, run_began_at, is_last=row in completed)
            events.append(replace(report, execution_may_rise=True))
        elif not is_own and has_changed and not row.is_history and (attempt > 0 or run.clear_number == 1):
            report = _report(earlier_key, url, row, attempt, row.changed_at, run_began_at)
            events.append(replace(report, execution_is_guess=True))
    if run.is_finished:
        events += (_report(key, url, row, 0, reported_at, run_began_at) for row in _withdrawn_failures(rows, began_at))
        record = _finished(run, key, url, reported_at, dag, graph, {row.task_id for row in rows})
        events.append(replace(record, run_began_at=min(run_began_at, record.ended_at)))
    return events


def _execution_began_at(run: DagRun) -> datetime:
    """Return when the run's latest execution began."""
    # Clearing a finished run resets its start. The tasks that were not cleared stay with the old execution.
    if run.clear_number == 0 or (run.clear_number == 1 and run.was_cleared_in_flight):
        return EARLIEST
    return min(filter(None, (run.queued_at, run.start_date)), default=EARLIEST)


def _attempts(rows: Sequence[TaskRow], began_at: datetime, is_finished: bool) -> Iterator[tuple[TaskRow, int]]:
    """Pair each row that has ended with its attempt number."""
    # A history row with no try is a state that a clear has since withdrawn.
    history = {(row.instance, row.try_number): row for row in rows if row.is_history and row.try_number}
    for row in history.values():
        yield row, row.try_number
    for row in rows:
        has_ended = row.state in _FINAL_TASK_STATES or (is_finished and row.state not in RUNNING_TASK_STATES)
        if row.is_history or not has_ended:
            continue
        same_try = history.get((row.instance, row.try_number))
        if same_try is None:
            yield row, row.try_number or 0
        elif row.state != same_try.state or same_try.changed_at < began_at:
            # It waited for a retry or was cleared, and then got its state without starting again.
            yield row._replace(start_date=None, end_date=row.changed_at), 0


def _withdrawn_failures(rows: Sequence[TaskRow], began_at: datetime) -> Iterator[TaskRow]:
    """From Airflow 3.4, a clear can take an instance out of its run, which its failure then no longer affects."""
    current = {row.instance for row in rows if not row.is_history}
    gone = sorted((row for row in rows if row.instance not in current), key=lambda row: row.try_number)
    for row in {row.instance: row for row in gone}.values():
        if row.try_number and row.state == "failed" and (row.start_date or row.changed_at) >= began_at:
            yield row._replace(state="removed", start_date=None, end_date=row.changed_at)


def _last_instances(rows: Sequence[TaskRow]) -> dict[TaskRow, datetime]:
    """Return the last success of each mapped task that is done, with when the task was done."""
    by_task: dict[str, list[TaskRow]] = {}
    for row in rows:
        # A loop may yet have another pass.
        if row.map_index >= 0 and not row.is_history and row.loop_pass is None:
            by_task.setdefault(row.task_id, []).append(row)
    found = {}
    for own in by_task.values():
        successes = [row for row in own if row.state == "success"]
        if successes and all(row.state in ("success", "skipped", "removed") for row in own):
            last = max(successes, key=lambda row: row.end_date or EARLIEST)
            found[last] = max(row.changed_at for row in own)
    return found


def _report(
    key: RunKey, url: str, row: TaskRow, attempt: int, at: datetime, run_began_at: datetime, *, is_last: bool = False
) -> AttemptReported:
    status, link = _STATUSES.get(row.state, "SKIPPED"), log_url(url, row.task_id, row.map_index, attempt, row.loop_pass)
    label = map_label(row.map_index, row.rendered_map_index)
    outcome = Outcome(status, row.state or "none", row.start_date, row.end_date, link, label, is_last or None)
    task_id, item = row.instance
    return AttemptReported(key, task_id, attempt, "orchestrator", at, outcome, item, run_began_at=run_began_at)


def _finished(
    run: DagRun, key: RunKey, url: str, reported_at: datetime, dag: Dag, graph: TaskGraph | None, tasks: set[str]
) -> RunFinished:
    declaration, _ = dag.declaration()
    return RunFinished(
        key,
        "SUCCESS" if run.state == "success" else "FAILURE",
        run.state,
        run.start_date,
        run.end_date or run.updated_at or reported_at,
        reported_at,
        _run_type(run),
        run.period_end,
        url,
        terminal_nodes=graph.terminal_among(tasks) if graph else None,
        owner=declaration.owner,
        layer=declaration.layer,
        failure=_timeout_failure(run, graph),
        partition=run.partition_key,
        teardown_nodes=graph.teardowns_among(tasks) if graph else (),
        logical_date=run.logical_date,
    )


def _timeout_failure(run: DagRun, graph: TaskGraph | None) -> Failure | None:
    # Airflow keeps no reason for a run's failure, but this one can be worked out.
    if run.state != "failed" or not (graph and graph.timeout and run.start_date and run.end_date):
        return None
    if run.end_date - run.start_date < graph.timeout:
        return None
    message = f"The run went past its dagrun_timeout of {format_duration(graph.timeout)}."
    return Failure("DagRunTimeout", message, "timeout")


def _run_type(run: DagRun) -> RunType:
    return "triggered" if run.run_type.endswith("_triggered") else _RUN_TYPES.get(run.run_type, "manual")
