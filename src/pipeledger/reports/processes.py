"""The control tables, for their page."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import and_, case, false, func, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.search import folded
from pipeledger.reports.selection import is_among
from pipeledger.store.records import Slice, count_rows, read_records
from pipeledger.store.rows import Row, fetch
from pipeledger.store.tables.control import etl_processes
from pipeledger.store.views import control
from pipeledger.store.views.control import STEP

_RECENT = timedelta(days=62)
_STAGES = ("FAILED", "RUNNING", "QUEUED")


@dataclass(frozen=True)
class ProcessStatus:
    key: str
    project: str
    process: str
    owner: str | None
    frequency: str
    #: The status on its newest date; OFF if it is inactive, or IDLE if it has no date.
    state: str
    day: date | None
    done: int | None
    failed: int | None
    pending: int | None
    ended_at: datetime | None


@dataclass(frozen=True)
class OpenTask:
    """A task that has failed, is running, or holds its process up, by its newest step for a period."""

    project: str
    process: str
    task: str
    #: FAILED, RUNNING or QUEUED.
    state: str
    is_mandatory: bool
    is_switched_off: bool
    day: date
    started_at: datetime | None
    message: str | None


@dataclass(frozen=True)
class Watermark:
    project: str
    process: str
    parameter: str
    state: str
    value: str | None


def process_statuses(connection: Connection, project: str | None, now: datetime) -> list[ProcessStatus]:
    """Return every process, the failed ones first."""

    def rows_of(view: Any) -> list[Row]:
        column = view.subquery().c
        return fetch(connection, select(*column).where(*([column.ProjectCode == project] if project else [])))

    days = rows_of(control.process_status(STEP.QueuedOn >= now - _RECENT))
    days.sort(key=lambda row: row["ProcessingDate"])
    newest = {(row["ProjectCode"], row["ProcessLoad"]): row for row in days}
    statuses = [
        ProcessStatus(
            process["ProcessKey"],
            process["ProjectCode"],
            process["ProcessLoad"],
            process["ProcessOwner"],
            process["LoadFrequency"],
            day.get("OverallStatus", "IDLE") if process["IsActive"] else "OFF",
            *(day.get(name) for name in ("ProcessingDate", "Done", "Failed", "Pending", "RunEnd")),
        )
        for process in rows_of(select(etl_processes))
        for day in [newest.get((process["ProjectCode"], process["ProcessLoad"]), {})]
    ]
    return sorted(
        statuses, key=lambda one: (one.state != "FAILED", not one.failed, folded(one.process), folded(one.project))
    )


def open_tasks(
    connection: Connection, processes: Collection[ProcessStatus], now: datetime, part: Slice
) -> tuple[list[OpenTask], int]:
    """Return a part of these processes' open tasks, worst first, and how many there are in all."""
    if not processes:
        return [], 0
    is_running = and_(STEP.StartTime.is_not(None), STEP.EndTime.is_(None))
    blocks = and_(STEP.TaskMandatory == true(), control.IS_WANTED)
    # A failure that blocks nothing is never retried, so it would otherwise be listed for ever.
    is_news = and_(STEP.QueuedOn >= now - _RECENT, or_(STEP.Status == "FAIL", is_running))
    newest_first = STEP.QueuedOn.desc(), STEP.Attempts.desc(), STEP.StepKey
    ranked = (
        select(STEP.ProjectCode, STEP.ProcessLoad, STEP.TaskName, STEP.TaskMandatory, STEP.ProcessingDate)
        .add_columns(STEP.StartTime, STEP.LogMessage, STEP.WorkFlowID, STEP.SequenceID, STEP.TaskID, STEP.StepKey)
        .add_columns(
            case((is_running, 1), (STEP.Status == "FAIL", 0), else_=2).label("stage"),
            control.flag(control.IS_WANTED).label("is_wanted"),
            control.flag(blocks).label("blocks"),
            control.flag(is_news).label("is_news"),
            func.row_number().over(partition_by=(STEP.TaskKey, STEP.PeriodStart), order_by=newest_first).label("place"),
        )
        .select_from(control.STEPS)
        .where(STEP.Status.in_([*control.QUEUED, "FAIL"]), STEP.IsSuperseded == false())
        .where(is_among(STEP.ProcessKey, [one.key for one in processes]))
        .subquery("steps")
    )
    step = ranked.c
    is_open = step.place == 1, or_(step.blocks == 1, step.is_news == 1)
    worst_first = step.stage, step.blocks.desc(), step.ProcessingDate.desc(), step.ProjectCode, step.ProcessLoad
    query = select(ranked).where(*is_open)
    query = query.order_by(*worst_first, step.WorkFlowID, step.SequenceID, step.TaskID, step.StepKey)
    tasks = [
        OpenTask(
            row["ProjectCode"],
            row["ProcessLoad"],
            row["TaskName"],
            _STAGES[row["stage"]],
            row["TaskMandatory"],
            not row["is_wanted"],
            row["ProcessingDate"],
            row["StartTime"],
            row["LogMessage"],
        )
        for row in fetch(connection, query.limit(part.limit).offset(part.offset))
    ]
    return tasks, count_rows(connection, ranked, *is_open)


def list_watermarks(connection: Connection, processes: Collection[ProcessStatus]) -> list[Watermark]:
    names, column = {(one.project, one.process) for one in processes}, control.watermarks().subquery().c
    query = select(
        column.ProjectCode, column.ProcessLoad, column.ParameterName, column.WatermarkState, column.ActiveValue
    )
    found = [one for one in read_records(connection, Watermark, query) if (one.project, one.process) in names]
    return sorted(found, key=lambda one: (folded(one.process), folded(one.project), folded(one.parameter)))
