"""Records executions as runs in the ledger.

An execution is one run, unless work in it is redone after that run has its final status. That starts its next run.
"""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import and_, false, func, or_, select, true

from pipeledger.control.lookups import by_key
from pipeledger.control.session import Session
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import (
    AttemptReported,
    Failure,
    Outcome,
    PipelineDeclared,
    Presence,
    RunFinished,
    RunStarted,
    RunStatus,
    RunType,
    pipeline_of,
)
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.preparation import Preparer
from pipeledger.model.times import start_of, utc_now
from pipeledger.store import tables
from pipeledger.store.rows import Row
from pipeledger.store.tables.control import control_executions, etl_steps
from pipeledger.store.views.control import IS_PENDING, IS_WANTED, PROCESS, QUEUED, STEP, STEPS, count_of

_EXECUTION = control_executions.c


def pipeline_keys(preparer: Preparer, project_code: str, process_load: str) -> list[str]:
    """Return the process's key in the ledger, unless the config ignores it."""
    sample = RunStarted(RunKey(PipelineId(process_load, project_code), "control", ""), utc_now())
    return [pipeline.key for event in preparer.prepare([sample]) if (pipeline := pipeline_of(event))]


def is_running(step: Row) -> bool:
    return step["StartTime"] is not None and step["EndTime"] is None


def declare(session: Session, process: Row) -> None:
    pipeline = PipelineId(process["ProcessLoad"], process["ProjectCode"])
    declaration = Declaration(owner=process["ProcessOwner"], description=process["ProcessDescription"])
    presence: Presence = "active" if process["IsActive"] else "paused"
    session.events.append(PipelineDeclared(pipeline, "control", session.now, declaration, presence=presence))


def join_run(session: Session, execution: Row, step: Row, started_at: datetime) -> int:
    """Return the number of the run that a step takes part in. Call it before the step changes."""
    status, number = execution["run_status"], execution["run_number"]
    # A step that merely ends after its neighbour failed still belongs to the run that failed.
    if status and not is_running(step) and (status == "SUCCESS" or step["RunNumber"] == number):
        _update(session, execution, run_number=number + 1, run_status=None, run_start_at=None, run_end_at=None)
    _update(session, execution, run_start_at=min(execution["run_start_at"] or started_at, started_at))
    if execution["run_status"] is None:
        session.events.append(
            RunStarted(_run_key(execution), execution["run_start_at"], *_run_type_and_period(execution))
        )
    return int(execution["run_number"])


def record_step(session: Session, execution: Row, step: Row, failure: Failure | None) -> None:
    """Record the attempt that has just ended, and the run if that decides its status."""
    ended_at = step["EndTime"]
    outcome = Outcome("FAILURE" if failure else "SUCCESS", step["Status"], step["StartTime"], ended_at)
    _update(session, execution, run_end_at=max(execution["run_end_at"] or ended_at, ended_at))
    _report(session, execution, [(step, step["Tries"], outcome, failure)])
    settle(session, execution, is_changed=True)


def settle(session: Session, execution: Row, *, is_changed: bool = False) -> None:
    """Record the current run if it has a final status that the ledger lacks."""
    was_open = execution["run_status"] is None
    status = _final_status(session, execution) if was_open or is_changed else None
    if status is None:
        return
    # Never the current time: closing an old execution must not look like fresh data.
    ended_at = execution["run_end_at"] or execution["run_start_at"] or execution["created_at"]
    _update(session, execution, run_status=status)
    if was_open:
        _report_unfinished(session, execution)
        _delete_abandoned_runs(session, execution)
    process = by_key(session, PROCESS.ProcessKey, execution["process_key"]) or {}
    run_type, period_end = _run_type_and_period(execution)
    session.events.append(
        RunFinished(
            _run_key(execution),
            status,
            "COMPLETE" if status == "SUCCESS" else "FAILED",
            execution["run_start_at"],
            ended_at,
            reported_at=execution["updated_at"],
            run_type=run_type,
            period_end=period_end,
            owner=process.get("ProcessOwner"),
        )
    )


def settle_switched_off(session: Session) -> None:
    """Complete the executions whose last pending task has been switched off."""
    dropped = select(STEP.ExecutionKey).select_from(STEPS).where(STEP.Status.in_([*QUEUED, "FAIL"]), ~IS_WANTED)
    waiting = select(control_executions).where(_EXECUTION.run_status.is_(None))
    for execution in session.rows(waiting.where(_EXECUTION.execution_key.in_(dropped))):
        settle(session, execution)


def _final_status(session: Session, execution: Row) -> RunStatus | None:
    failed = and_(STEP.Status == "FAIL", STEP.TaskMandatory == true())
    in_this_run = and_(STEP.RunNumber == execution["run_number"], STEP.EndTime.is_not(None))
    awaits_retry = and_(failed, IS_WANTED, STEP.IsSuperseded == false())
    is_retrying = and_(STEP.Status == "FAIL", STEP.EndTime.is_(None), IS_WANTED)
    counts = func.count(), count_of(and_(failed, in_this_run)), count_of(or_(IS_PENDING, awaits_retry, is_retrying))
    query = select(*counts).select_from(STEPS).where(STEP.ExecutionKey == execution["execution_key"])
    total, failures, waiting = session.connection.execute(query).one()
    if failures:
        return "FAILURE"
    return "SUCCESS" if total and not waiting else None


def _report_unfinished(session: Session, execution: Row) -> None:
    query = select(etl_steps).where(
        STEP.ExecutionKey == execution["execution_key"],
        STEP.Status != "DONE",
        or_(STEP.RunNumber.is_(None), STEP.RunNumber != execution["run_number"], STEP.EndTime.is_(None)),
    )
    left = [step for step in session.rows(query) if execution["run_status"] == "SUCCESS" or not is_running(step)]
    _report(session, execution, [(step, 0, Outcome("SKIPPED", step["Status"]), None) for step in left])


def _report(session: Session, execution: Row, attempts: list[tuple[Row, int, Outcome, Failure | None]]) -> None:
    if not attempts:
        return
    names = select(STEP.TaskName).where(STEP.ExecutionKey == execution["execution_key"])
    shared = set(session.scalars(names.group_by(STEP.TaskName).having(func.count() > 1)))
    session.events.extend(
        AttemptReported(
            _run_key(execution),
            step["TaskName"],
            attempt,
            "orchestrator",
            execution["updated_at"],
            outcome,
            map_key=f"{step['WorkFlowID']}.{step['TaskID']}" if step["TaskName"] in shared else None,
            failure=failure,
        )
        for step, attempt, outcome, failure in attempts
    )


def _delete_abandoned_runs(session: Session, execution: Row) -> None:
    """Delete older active runs, since a killed caller never reports. A live one's next step adds its run again."""
    active = tables.active_runs.c
    keys = pipeline_keys(session.preparer, execution["project_code"], execution["process_load"])
    is_older = active.run_start_at < (execution["run_start_at"] or execution["created_at"])
    abandoned = and_(active.pipeline_key.in_(keys), active.orchestrator == "control", is_older)
    session.connection.execute(tables.active_runs.delete().where(abandoned))


def _run_key(execution: Row) -> RunKey:
    pipeline = PipelineId(execution["process_load"], execution["project_code"])
    # The source is fixed, since callers with different configs share one execution.
    return RunKey(pipeline, "control", execution["execution_id"], execution["run_number"], "control")


def _run_type_and_period(execution: Row) -> tuple[RunType, datetime]:
    period_end = start_of(execution["processing_date"] + timedelta(days=1))
    return "backfill" if execution["is_historic"] else "triggered", period_end


def _update(session: Session, execution: Row, **changes: Any) -> None:
    # The later of two reports wins in the ledger, so this time must increase whatever the callers' clocks say.
    changes["updated_at"] = max(session.now, execution["updated_at"] + timedelta(microseconds=1))
    where = _EXECUTION.execution_key == execution["execution_key"]
    session.connection.execute(control_executions.update().where(where).values(changes))
    execution.update(changes)
