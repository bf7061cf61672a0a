"""Queues an execution's steps, and lists the pending ones."""

from datetime import date
from typing import Any

from sqlalchemy import false, func, select

from pipeledger.control import requests
from pipeledger.control.lookups import by_key, find_process, find_tasks, process_label
from pipeledger.control.parameters import as_text, historic_date, value_of
from pipeledger.control.periods import full_file_name, period_of
from pipeledger.control.runs import settle
from pipeledger.control.session import Session
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import stable_id
from pipeledger.store.rows import Row, insert
from pipeledger.store.tables.control import control_executions, etl_parameters, etl_steps, etl_tasks
from pipeledger.store.views.control import (
    IS_ACTIVE,
    IS_WANTED,
    PARAMETER,
    SEQUENCE,
    STEP,
    STEP_COLUMNS,
    STEPS,
    TASK,
    flag,
    with_switches,
)

#: The status of a task that has nothing to do. It is text, since Data Factory cannot compare with a null.
NOTHING_TO_DO = "NULL"
STEP_ORDER = (STEP.WorkFlowID, STEP.SequenceID, STEP.TaskID)
_IS_DUE = (STEP.Status != "DONE") & IS_WANTED & (STEP.IsSuperseded == false())
_PUBLIC = (*(str(column.name) for column in STEP_COLUMNS), "SourceIdentifier")
_COPIED_FROM_TASK = (
    "ProcessKey", "ProjectCode", "ProcessLoad", "TaskKey", "WorkFlowID", "TaskID", "SequenceID", "SequenceCode",
    "TaskName", "TaskMandatory", "SourceSystemCode", "SourceType", "InFilePath", "OutFilePath",
)  # fmt: skip


def generate_execution_steps(session: Session, request: requests.Execution) -> Row:
    process = find_process(session, request)
    execution = stored_execution(session, process, request.execution_id, request.processing_date)
    queued = 0
    if execution is None:
        execution = _create(session, process, request)
        queued = _queue(session, execution)
    return {"ExecutionID": request.execution_id, "ProcessingDate": execution["processing_date"], "Queued": queued}


def get_pending_tasks(session: Session, request: requests.GetPendingTasks) -> Row:
    process = find_process(session, request)
    execution = open_execution(session, process, request)
    # A task may have been switched off by plain SQL.
    settle(session, execution)
    if request.task_id is None:
        rows = public_rows(session, process, load_steps(session, execution, _IS_DUE, *task_filters(request)))
    else:
        tasks = find_tasks(session, process, request.task_id, request.workflow_id)
        task = _only_one(tasks, request.sequence_id)
        step = step_of(session, execution, task, request.sequence_id)
        rows = public_rows(session, process, [step]) if step and step["is_due"] else [idle_row(execution, task)]
    return {"count": len(rows), "value": rows} | ({"firstRow": rows[0]} if rows else {})


def stored_execution(session: Session, process: Row, execution_id: str, day: date | None) -> Row | None:
    execution = by_key(session, control_executions.c.execution_key, _execution_key(process, execution_id))
    if execution and day and day != execution["processing_date"]:
        raise ConfigError(
            f'Execution "{execution_id}" of {process_label(process)} is for {execution["processing_date"]}, '
            f"not {day}. Leave the date out, or use a new execution id for each date."
        )
    return execution


def find_execution(session: Session, process: Row, execution_id: str, day: date | None) -> Row:
    if execution := stored_execution(session, process, execution_id, day):
        return execution
    raise ConfigError(
        f'There is no execution "{execution_id}" of {process_label(process)}. Check the id, or generate its steps.'
    )


def open_execution(session: Session, process: Row, request: requests.Execution) -> Row:
    """Return the execution, generating its steps if it has none."""
    execution = stored_execution(session, process, request.execution_id, request.processing_date)
    execution = execution or _create(session, process, request)
    any_step = select(STEP.StepKey).where(STEP.ExecutionKey == execution["execution_key"]).limit(1)
    if session.first(any_step) is None:
        _queue(session, execution)
    return execution


def task_filters(request: requests.TaskFilter) -> list[Any]:
    wanted = (request.workflow_id, request.sequence_id, request.task_id)
    return [column == value for column, value in zip(STEP_ORDER, wanted, strict=True) if value is not None]


def load_steps(session: Session, execution: Row, *conditions: Any) -> list[Row]:
    query = select(etl_steps, TASK.SourceIdentifier, flag(_IS_DUE).label("is_due")).select_from(STEPS)
    query = query.where(STEP.ExecutionKey == execution["execution_key"], *conditions)
    return session.rows(query.order_by(*STEP_ORDER))


def step_of(session: Session, execution: Row, task: Row, sequence_id: int | None) -> Row | None:
    """Return the task's step in this execution, if it has one."""
    steps = load_steps(session, execution, STEP.StepKey == _step_key(execution, task))
    # The task may have moved to another stage since it was queued.
    if sequence_id not in (None, task["SequenceID"], *(step["SequenceID"] for step in steps)):
        raise ConfigError(
            f'Task {task["TaskID"]} ("{task["TaskName"]}") of {process_label(task)} is in sequence '
            f"{task['SequenceID']}, not {sequence_id}."
        )
    return steps[0] if steps else None


def public_rows(session: Session, process: Row, steps: list[Row]) -> list[Row]:
    """Return the public columns of steps, each with its watermark."""
    parameters = _parameters(session, process["ProcessKey"])
    return [{name: step[name] for name in _PUBLIC} | {"WatermarkValue": _watermark(parameters, step)} for step in steps]


def idle_row(execution: Row, task: Row) -> Row:
    """Return the row for a task with nothing to do. It has every key, since Data Factory fails on a missing one."""
    row: Row = dict.fromkeys([*_PUBLIC, "WatermarkValue"])
    row |= {name: task[name] for name in ("ProjectCode", "ProcessLoad", "WorkFlowID", "TaskID", "SequenceID")}
    return row | {
        "ProcessingDate": execution["processing_date"],
        "ExecutionID": execution["execution_id"],
        "TaskName": task["TaskName"],
        "Status": NOTHING_TO_DO,
    }


def _only_one(tasks: list[Row], sequence_id: int | None) -> Row:
    candidates = [task for task in tasks if task["SequenceID"] == sequence_id] or tasks
    if len(candidates) > 1:
        workflows = " and ".join(str(task["WorkFlowID"]) for task in candidates)
        raise ConfigError(
            f"Task {tasks[0]['TaskID']} of {process_label(tasks[0])} is in workflows {workflows}. Give workflow_id."
        )
    return candidates[0]


def _execution_key(process: Row, execution_id: str) -> str:
    return stable_id("execution", process["ProcessKey"], execution_id)


def _step_key(execution: Row, task: Row) -> str:
    return stable_id("step", execution["execution_key"], task["TaskKey"])


def _create(session: Session, process: Row, request: requests.Execution) -> Row:
    sysdt = historic_date(session, process["ProcessKey"])
    execution: Row = dict.fromkeys(control_executions.c.keys()) | {
        "execution_key": _execution_key(process, request.execution_id),
        "process_key": process["ProcessKey"],
        "project_code": request.project_code,
        "process_load": request.process_load,
        "execution_id": request.execution_id,
        "processing_date": request.processing_date or sysdt or session.now.date(),
        "is_historic": sysdt is not None,
        "run_number": 0,
        "created_at": session.now,
        "updated_at": session.now,
    }
    insert(session.connection, control_executions, [execution])
    return execution


def _queue(session: Session, execution: Row) -> int:
    key, day = execution["process_key"], execution["processing_date"]
    active = select(etl_tasks, SEQUENCE.SequenceCode).select_from(with_switches(etl_tasks)).where(IS_ACTIVE)
    tasks = session.rows(active.where(TASK.ProcessKey == key).order_by(TASK.WorkFlowID, TASK.SequenceID, TASK.TaskID))
    done: set[str] = set()
    for frequency in {task["LoadFrequency"] for task in tasks}:
        query = select(STEP.TaskKey).join_from(etl_tasks, etl_steps, STEP.TaskKey == TASK.TaskKey)
        query = query.where(TASK.ProcessKey == key, TASK.LoadFrequency == frequency, STEP.Status == "DONE")
        in_period = STEP.ProcessingDate.between(*period_of(day, frequency))
        done.update(session.scalars(query.where(STEP.ProcessKey == key, in_period)))
    [last] = session.scalars(select(func.max(STEP.Attempts)).where(STEP.ProcessKey == key, STEP.ProcessingDate == day))
    attempt, parameters = 0 if last is None else last + 1, _parameters(session, key)
    steps = [
        _new_step(session, execution, task, attempt, parameters.get(task["SourceSystemCode"], {}))
        for task in tasks
        if task["TaskKey"] not in done
    ]
    insert(session.connection, etl_steps, steps)
    for step in steps:
        session.log_step(step, "QUEUE", f"Queued at attempt {attempt}.")
    return len(steps)


def _new_step(session: Session, execution: Row, task: Row, attempt: int, parameter: Row) -> Row:
    day, frequency = execution["processing_date"], task["LoadFrequency"]
    blank: Row = dict.fromkeys(etl_steps.c.keys())
    return (blank | session.audit() | {name: task[name] for name in _COPIED_FROM_TASK}) | {
        "StepKey": _step_key(execution, task),
        "ExecutionKey": execution["execution_key"],
        "ExecutionID": execution["execution_id"],
        "ProcessingDate": day,
        "PeriodStart": period_of(day, frequency)[0],
        "FullFileName": full_file_name(task["FileNameMask"], task["FileExtension"], day, frequency),
        "Attempts": attempt,
        "Status": "NQUE",
        "ForceSkip": False,
        "IsSuperseded": False,
        "QueuedOn": session.now,
        "Tries": 0,
        "WatermarkRevision": parameter.get("Revision"),
    }


def _parameters(session: Session, process: str) -> dict[str, Row]:
    rows = session.rows(select(etl_parameters).where(PARAMETER.ProcessKey == process))
    return {row["ParameterName"]: row for row in rows}


def _watermark(parameters: dict[str, Row], step: Row) -> str | None:
    parameter = parameters.get(step["SourceSystemCode"])
    return as_text(value_of(parameter)) if parameter else None
