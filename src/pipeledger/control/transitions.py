"""Starts, ends, fails, skips and resets steps. Repeating a call changes nothing more."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import false, select

from pipeledger.control import executions, requests, runs
from pipeledger.control.executions import NOTHING_TO_DO, idle_row, public_rows
from pipeledger.control.lookups import by_key, find_process, find_tasks
from pipeledger.control.parameters import advance_step_watermark, current_date, parameter_of
from pipeledger.control.periods import period_of
from pipeledger.control.session import Session
from pipeledger.control.values import CLOCK_SKEW
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import Failure
from pipeledger.model.failures import failure_from_text
from pipeledger.model.times import format_time
from pipeledger.store.rows import Row
from pipeledger.store.tables.control import control_executions, etl_steps, etl_tasks
from pipeledger.store.views.control import QUEUED, STEP, TASK

_NO_OUTCOME = dict.fromkeys(("EndTime", "DurationSeconds", "LogMessage", "LogType", "LogCode"))


@dataclass(frozen=True)
class _Target:
    """The rows that a request for one step refers to. A task that is done for its period has no step."""

    process: Row
    execution: Row
    task: Row
    step: Row | None

    @property
    def status(self) -> str:
        step = self.step
        return step["Status"] if step and (step["is_due"] or step["Status"] not in QUEUED) else NOTHING_TO_DO

    def response(self, session: Session, *, is_active: bool) -> Row:
        row = public_rows(session, self.process, [self.step])[0] if self.step else idle_row(self.execution, self.task)
        return row | {"Status": self.status, "Active": is_active}


def task_status(session: Session, request: requests.Step) -> Row:
    return {"Status": _find(session, request).status}


def start_task(session: Session, request: requests.StartTask) -> Row:
    target = _find(session, request, generate=True)
    step, started_at = target.step, request.timestamp or session.now
    if step is None or not step["is_due"]:
        return target.response(session, is_active=False)
    changes = _source(request)
    if runs.is_running(step):
        # The first starter may be the one that ends, and the watermark must not pass what it has read.
        started_at = min(started_at, step["StartTime"])
    else:
        changes |= _NO_OUTCOME | {"WatermarkRevision": _revision(session, step)}
    if not runs.is_running(step) or started_at != step["StartTime"]:
        run_number = runs.join_run(session, target.execution, step, started_at)
        session.update(etl_steps, step, **changes, StartTime=started_at, RunNumber=run_number)
        session.log_step(step, "START", f"Started at {format_time(started_at)}.")
    return target.response(session, is_active=True)


def end_task(session: Session, request: requests.EndTask) -> Row:
    target = _find(session, request)
    step = target.step
    if step is None or not (step["is_due"] or runs.is_running(step)):
        return target.response(session, is_active=False)
    outcome = {"Status": "DONE", "LogType": "INFO", "LogMessage": request.log_message, "IsSuperseded": False}
    _finish(session, target.execution, step, request, **outcome, LogCode=request.log_code)
    session.log_step(step, "DONE", request.log_message or "Done.")
    advance_step_watermark(session, step, request.watermark, is_historic=target.execution["is_historic"])
    runs.record_step(session, target.execution, step, None)
    _supersede_others(session, step, target.task)
    return target.response(session, is_active=True)


def fail_task(session: Session, request: requests.FailTask) -> Row:
    target = _find(session, request)
    step = target.step
    # A step that has failed and was not started again can only be the same failure, reported twice.
    if step is None or not (runs.is_running(step) or (step["is_due"] and step["Status"] != "FAIL")):
        return target.response(session, is_active=False)
    failure = _failure(request)
    message = f"{request.error_type}: {failure.message}" if request.error_type else failure.message
    outcome = {"Status": "FAIL", "LogType": "ERROR", "LogMessage": session.preparer.text(message)}
    _finish(session, target.execution, step, request, **outcome, LogCode=request.log_code or failure.code)
    session.log_step(step, "FAIL", step["LogMessage"], "ERROR")
    runs.record_step(session, target.execution, step, failure)
    return target.response(session, is_active=True)


def skip_task(session: Session, request: requests.Step) -> Row:
    return _set_skip(session, request, is_skipped=True)


def unskip_task(session: Session, request: requests.Step) -> Row:
    return _set_skip(session, request, is_skipped=False)


def status_reset(session: Session, request: requests.StatusReset) -> Row:
    process = find_process(session, request)
    conditions = [STEP.Status == "DONE", *executions.task_filters(request)]
    if request.task_id is not None:
        find_tasks(session, process, request.task_id, request.workflow_id)
    if request.execution_id:
        execution = executions.find_execution(session, process, request.execution_id, request.processing_date)
        day = execution["processing_date"]
        conditions.append(STEP.ExecutionKey == execution["execution_key"])
    else:
        day = request.processing_date or current_date(session, process["ProcessKey"])
    steps = _steps_to_reset(session, process, day, conditions, names_a_task=request.task_id is not None)
    for step in steps:
        queued = {"Status": "RQUE", "StartTime": None, "QueuedOn": session.now, "ForceSkip": False}
        session.update(etl_steps, step, **queued, **_NO_OUTCOME, WatermarkRevision=_revision(session, step))
        session.log_step(step, "RESET", "Reset from DONE to RQUE.")
    return {"ProcessingDate": day, "Reset": len(steps)}


def _find(session: Session, request: requests.Step, *, generate: bool = False) -> _Target:
    process = find_process(session, request)
    [task] = find_tasks(session, process, request.task_id, request.workflow_id)
    if generate:
        execution = executions.open_execution(session, process, request)
    else:
        execution = executions.find_execution(session, process, request.execution_id, request.processing_date)
    return _Target(process, execution, task, executions.step_of(session, execution, task, request.sequence_id))


def _finish(session: Session, execution: Row, step: Row, request: requests.FinishTask, **outcome: Any) -> None:
    ended_at = request.timestamp or session.now
    started_at: datetime | None = request.started_at or (step["StartTime"] if runs.is_running(step) else None)
    if started_at and started_at > ended_at + CLOCK_SKEW:
        raise ConfigError(
            f'Task "{step["TaskName"]}" cannot end at {format_time(ended_at)}, since it started at '
            f"{format_time(started_at)}. A time with no zone is taken as UTC."
        )
    ended_at = max(ended_at, started_at or ended_at)
    session.update(
        etl_steps,
        step,
        **outcome,
        **_source(request),
        RunNumber=runs.join_run(session, execution, step, started_at or ended_at),
        Tries=step["Tries"] + 1,
        StartTime=started_at,
        EndTime=ended_at,
        DurationSeconds=round((ended_at - started_at).total_seconds()) if started_at else None,
    )


def _supersede_others(session: Session, done: Row, task: Row) -> None:
    """Supersede the task's failed or queued steps in other executions, now that it is done for its period."""
    others = select(etl_steps).where(
        STEP.TaskKey == done["TaskKey"],
        STEP.ProcessingDate.between(*period_of(done["ProcessingDate"], task["LoadFrequency"])),
        STEP.Status != "DONE",
        STEP.IsSuperseded == false(),
    )
    for step in session.rows(others):
        # A step that was waiting before this one was queued was abandoned by a caller that failed or died,
        # and its execution never completes. Any other execution just has one step less to do.
        was_abandoned = step["Status"] == "NQUE" and step["QueuedOn"] <= done["QueuedOn"]
        is_spared = step["Status"] in QUEUED and not was_abandoned and not runs.is_running(step)
        session.update(etl_steps, step, IsSuperseded=True, ForceSkip=step["ForceSkip"] or is_spared)
        session.log_step(step, "SUPERSEDE", f"Done by execution {done['ExecutionID']}.")
        if is_spared and (execution := by_key(session, control_executions.c.execution_key, step["ExecutionKey"])):
            runs.settle(session, execution)


def _set_skip(session: Session, request: requests.Step, *, is_skipped: bool) -> Row:
    target = _find(session, request)
    step = target.step
    if step and step["Status"] != "DONE" and not step["IsSuperseded"] and step["ForceSkip"] != is_skipped:
        session.update(etl_steps, step, ForceSkip=is_skipped)
        session.log_step(step, *(("SKIP", "Skipped.") if is_skipped else ("UNSKIP", "No longer skipped.")))
        runs.settle(session, target.execution)
    return {"ForceSkip": bool(step and step["ForceSkip"])}


def _steps_to_reset(
    session: Session, process: Row, day: date, conditions: list[Any], *, names_a_task: bool
) -> list[Row]:
    """Return the steps to reset. Replaying a day of a daily process spares a monthly file loaded on another day."""
    of_process = STEP.ProcessKey == process["ProcessKey"]
    in_own_period = STEP.ProcessingDate.between(*period_of(day, process["LoadFrequency"]))
    if not names_a_task and session.first(select(STEP.StepKey).where(of_process, in_own_period).limit(1)):
        conditions = [*conditions, in_own_period]
    frequencies = select(TASK.LoadFrequency).where(TASK.ProcessKey == process["ProcessKey"]).distinct()
    query = select(etl_steps).join_from(etl_steps, etl_tasks, TASK.TaskKey == STEP.TaskKey)
    steps = []
    for frequency in session.scalars(frequencies):
        in_period = STEP.ProcessingDate.between(*period_of(day, frequency))
        steps += session.rows(query.where(of_process, TASK.LoadFrequency == frequency, *conditions, in_period))
    return steps


def _failure(request: requests.FailTask) -> Failure:
    message = request.log_message or "The task failed, and gave no message."
    return failure_from_text(request.error_type or request.log_code or "TaskFailed", message, request.stack_trace)


def _source(request: requests.StartTask) -> Row:
    given = {"SourceType": request.source_type, "SourceRunID": request.source_run_id}
    return {name: value for name, value in given.items() if value}


def _revision(session: Session, step: Row) -> int | None:
    parameter = parameter_of(session, step)
    return parameter["Revision"] if parameter else None
