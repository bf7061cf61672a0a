"""The views of the control tables."""

from typing import Any

from sqlalchemy import Text, and_, case, false, func, or_, select, true

from pipeledger.store.tables.control import (
    etl_organisations,
    etl_parameters,
    etl_processes,
    etl_projects,
    etl_sequences,
    etl_steps,
    etl_tasks,
    unquoted,
)
from pipeledger.store.views.dialects import hours_between, rounded_down, sql_function

STEP, TASK, PARAMETER = etl_steps.c, etl_tasks.c, etl_parameters.c
PROCESS, PROJECT, ORGANISATION = etl_processes.c, etl_projects.c, etl_organisations.c
SEQUENCE = etl_sequences.c

QUEUED = ("NQUE", "RQUE")
#: The columns of a step that users may rely on.
STEP_COLUMNS = tuple(etl_steps.columns)[1 : list(STEP.keys()).index("IsSuperseded") + 1]
_PARAMETER_COLUMNS = tuple(etl_parameters.columns)[1 : list(PARAMETER.keys()).index("LastUpdatedBy") + 1]

#: A task is switched off by its own IsActive, or by that of anything that it belongs to.
IS_ACTIVE = and_(*(part.IsActive == true() for part in (TASK, SEQUENCE, PROCESS, PROJECT, ORGANISATION)))
IS_WANTED = and_(IS_ACTIVE, STEP.ForceSkip == false())
IS_PENDING = and_(STEP.Status.in_(QUEUED), IS_WANTED)

_iso_time = sql_function(
    "iso_time",
    Text(),
    default="""to_char({0} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')""",
    sqlite="strftime('%Y-%m-%dT%H:%M:%S', substr({0}, 1, 19)) || '.' "
    "|| substr(substr({0}, 21) || '000000', 1, 6) || 'Z'",
    mysql="DATE_FORMAT({0}, '%Y-%m-%dT%H:%i:%s.%fZ')",
    mssql="STUFF(CONVERT(CHAR(26), CAST({0} AS DATETIME2(6)), 121), 11, 1, 'T') + 'Z'",
    spark="replace(date_format(to_utc_timestamp({0}, current_timezone()), 'yyyy-MM-dd HH:mm:ss.SSSSSS'), "
    "' ', 'T') || 'Z'",
)
_digits = sql_function(
    "digits", Text(), default="CAST({0} AS VARCHAR(20))", mysql="CAST({0} AS CHAR)", spark="CAST({0} AS STRING)"
)


def with_switches(tasks: Any) -> Any:
    """Join what IS_ACTIVE reads. With inner joins, a row deleted by hand would hide history."""
    return (
        tasks.outerjoin(etl_sequences, SEQUENCE.SequenceID == TASK.SequenceID)
        .outerjoin(etl_processes, PROCESS.ProcessKey == TASK.ProcessKey)
        .outerjoin(etl_projects, PROJECT.ProjectKey == PROCESS.ProjectKey)
        .outerjoin(etl_organisations, ORGANISATION.OrganisationKey == PROJECT.OrganisationKey)
    )


STEPS = with_switches(etl_steps.outerjoin(etl_tasks, TASK.TaskKey == STEP.TaskKey))


def count_of(condition: Any) -> Any:
    return func.count(case((condition, 1)))


def flag(condition: Any) -> Any:
    return case((condition, 1), else_=0)


def task_detail(*conditions: Any) -> Any:
    return select(*STEP_COLUMNS).where(*conditions)


def current_failures() -> Any:
    return _newest_of_each_task(STEP.Status == "FAIL")


def mandatory_blockers() -> Any:
    return _newest_of_each_task(STEP.Status.in_([*QUEUED, "FAIL"]), shown=and_(STEP.TaskMandatory == true(), IS_WANTED))


def run_summary(*conditions: Any) -> Any:
    failed = STEP.Status == "FAIL"
    group = (STEP.ProcessingDate, STEP.ProjectCode, STEP.ProcessLoad, STEP.ExecutionID, STEP.Attempts)
    columns = _named(
        TotalTasks=func.count(),
        Done=count_of(STEP.Status == "DONE"),
        Failed=count_of(failed),
        Pending=count_of(IS_PENDING),
        **_times(STEP),
        TotalDurationSeconds=func.sum(STEP.DurationSeconds),
        OverallStatus=_overall(and_(failed, STEP.TaskMandatory == true()), IS_PENDING),
    )
    return select(*group, *columns).select_from(STEPS).where(*conditions).group_by(STEP.ExecutionKey, *group)


def process_status(*conditions: Any) -> Any:
    """Select each process's status by date, counting each task once, by its last attempt."""
    day = (STEP.ProcessKey, STEP.ProcessingDate)
    is_superseded = flag(STEP.IsSuperseded == true())
    ranked = select(
        *day,
        *(STEP.ProjectCode, STEP.ProcessLoad, STEP.Attempts, STEP.Status, STEP.TaskMandatory),
        *(STEP.StartTime, STEP.EndTime),
        is_superseded.label("is_superseded"),
        flag(IS_ACTIVE).label("is_active"),
        flag(IS_PENDING).label("is_pending"),
        func.max(STEP.Attempts).over(partition_by=day).label("last_attempt"),
        func.row_number()
        .over(partition_by=(*day, STEP.TaskKey), order_by=(is_superseded, STEP.Attempts.desc()))
        .label("place"),
    )
    steps = ranked.select_from(STEPS).where(*conditions).subquery("steps")
    step = steps.c
    is_latest = and_(step.place == 1, step.is_superseded == 0)
    # A retry leaves out a task that was switched off, and with it goes its failure.
    failed = and_(is_latest, step.Status == "FAIL", or_(step.is_active == 1, step.Attempts == step.last_attempt))
    pending = and_(is_latest, step.is_pending == 1)
    group = (step.ProcessingDate, step.ProjectCode, step.ProcessLoad, PROCESS.ProcessName, PROCESS.ProcessOwner)
    columns = _named(
        LatestAttempt=func.max(step.Attempts),
        Done=count_of(and_(step.place == 1, or_(step.Status == "DONE", step.is_superseded == 1))),
        Failed=count_of(failed),
        Pending=count_of(pending),
        **_times(step),
        OverallStatus=_overall(and_(failed, step.TaskMandatory == true()), pending),
    )
    source = steps.outerjoin(etl_processes, PROCESS.ProcessKey == step.ProcessKey)
    return select(*group, *columns).select_from(source).group_by(step.ProcessKey, *group)


def watermarks() -> Any:
    linked = (
        select(TASK.ParameterKey, func.min(TASK.TaskName).label("task_name"))
        .group_by(TASK.ParameterKey)
        .subquery("linked")
    )
    values = (PARAMETER.ValueDateTime, PARAMETER.ValueINT, PARAMETER.ValueBIT)
    is_empty = and_(*(value.is_(None) for value in values))
    is_delta = PARAMETER.ParameterType.in_(["DELTA_DATE", "DELTA_ID"])
    columns = _named(
        ActiveValue=case(
            (PARAMETER.ValueDateTime.is_not(None), _iso_time(PARAMETER.ValueDateTime)),
            (PARAMETER.ValueINT.is_not(None), _digits(PARAMETER.ValueINT)),
            (PARAMETER.ValueBIT == true(), "true"),
            (PARAMETER.ValueBIT == false(), "false"),
        ),
        WatermarkState=case(
            (is_delta, case((is_empty, "BULK"), else_="INCREMENTAL")),
            (PARAMETER.ParameterName == "SYSDT", case((is_empty, "LIVE"), else_="HISTORIC")),
            (is_empty, "NOT_SET"),
            else_="SET",
        ),
        LinkedTaskName=linked.c.task_name,
    )
    source = etl_parameters.outerjoin(linked, linked.c.ParameterKey == PARAMETER.ParameterKey)
    return select(*_PARAMETER_COLUMNS, *columns).select_from(source)


def _newest_of_each_task(condition: Any, shown: Any = None) -> Any:
    """Select one row for each task and period, however often it was tried, until an attempt succeeds."""
    place = func.row_number().over(
        partition_by=(STEP.TaskKey, STEP.PeriodStart), order_by=(STEP.QueuedOn.desc(), STEP.StepKey)
    )
    ranked = select(*STEP_COLUMNS, place.label("place")).where(condition, STEP.IsSuperseded == false())
    if shown is not None:
        ranked = ranked.add_columns(flag(shown).label("is_shown")).select_from(STEPS)
    step = ranked.subquery("steps").c
    newest = select(*(step[column.name] for column in STEP_COLUMNS)).where(step.place == 1)
    return newest if shown is None else newest.where(step.is_shown == 1)


def _times(step: Any) -> dict[str, Any]:
    start, end = func.min(func.coalesce(step.StartTime, step.EndTime)), func.max(step.EndTime)
    seconds = rounded_down(hours_between(start, end) * 3_600 + 0.5)
    return {"RunStart": start, "RunEnd": end, "WallClockSeconds": seconds}


def _overall(blocks: Any, is_pending: Any) -> Any:
    return case((count_of(blocks) > 0, "FAILED"), (count_of(is_pending) > 0, "RUNNING"), else_="COMPLETE")


def _named(**columns: Any) -> list[Any]:
    return [column.label(unquoted(name)) for name, column in columns.items()]


VIEWS = {
    unquoted("v_processStatus"): process_status,
    unquoted("v_runSummary"): run_summary,
    unquoted("v_taskDetail"): task_detail,
    unquoted("v_mandatoryBlockers"): mandatory_blockers,
    unquoted("v_currentFailures"): current_failures,
    unquoted("v_watermarks"): watermarks,
}
