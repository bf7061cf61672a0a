"""The control tables, for their page."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.store.rows import Row, fetch
from pipeledger.store.tables.control import etl_processes
from pipeledger.store.views import control
from pipeledger.store.views.control import STEP

_DAYS_BACK = 62
_MAX_BLOCKERS = 200


@dataclass(frozen=True)
class ProcessStatus:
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
class Processes:
    statuses: list[ProcessStatus]
    #: Rows of v_mandatoryBlockers and v_watermarks.
    blockers: list[Row]
    watermarks: list[Row]


def read_processes(connection: Connection, project: str | None, now: datetime) -> Processes:
    def rows_of(view: Any, *order: str, limit: int | None = None) -> list[Row]:
        column = view.subquery().c
        query = select(*column).where(*([column.ProjectCode == project] if project else []))
        return fetch(connection, query.order_by(*(column[name].desc() for name in order)).limit(limit))

    recent = control.process_status(STEP.QueuedOn >= now - timedelta(_DAYS_BACK))
    newest = {(row["ProjectCode"], row["ProcessLoad"]): row for row in reversed(rows_of(recent, "ProcessingDate"))}
    statuses = [
        ProcessStatus(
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
    return Processes(
        sorted(statuses, key=lambda status: (status.state != "FAILED", status.project, status.process)),
        rows_of(control.mandatory_blockers(), "ProcessingDate", limit=_MAX_BLOCKERS),
        rows_of(control.watermarks(), "ProjectCode", "ProcessLoad", "ParameterName")[::-1],
    )
