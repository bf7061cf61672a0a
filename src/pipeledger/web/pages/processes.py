from dataclasses import replace
from functools import partial
from typing import Literal

from fastapi import APIRouter, HTTPException, Response

from pipeledger.model.ids import PipelineId
from pipeledger.model.owners import split_owners
from pipeledger.model.search import alphabetical
from pipeledger.reports.processes import OpenTask, list_watermarks, open_tasks, process_statuses
from pipeledger.store.records import Slice
from pipeledger.web.listing import ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
_FIELDS = ("project", "process", "owner", "frequency", "state", "day", "done", "failed", "pending", "ended_at")
_TASK_FIELDS = (
    "project",
    "process",
    "task",
    "state",
    "is_mandatory",
    "is_switched_off",
    "day",
    "started_at",
    "message",
)
_WATERMARK_FIELDS = ("project", "process", "parameter", "state", "value")
_FIRST_ROWS = 10


@router.get("/processes")
def processes(context: Context, listing: ListParams, show: Literal["", "tasks", "watermarks"] = "") -> Response:
    if context.allowed.is_limited:
        raise HTTPException(404, "Processes belong to no DAG. See them with: pipeledger serve")
    everything = context.read(partial(process_statuses, project=context.project, now=context.now))
    owned = filter(lambda row: context.within.has_owner(row.owner), everything)
    found = [row for row in owned if listing.matches(row.project, row.process, row.owner)]
    environment = context.env or context.settings.scope.environment
    render = partial(
        page,
        context,
        "processes.html",
        listing=listing,
        show=show,
        is_empty=not everything,
        owners=sorted({owner for row in everything for owner in split_owners(row.owner)}, key=alphabetical),
        key_of=lambda row: PipelineId(row.process, row.project, environment).key,
    )
    task_count = 0

    def read_tasks(part: Slice) -> list[OpenTask]:
        nonlocal task_count
        tasks, task_count = context.read(partial(open_tasks, processes=found, now=context.now, part=part))
        return tasks

    if show == "tasks":
        tasks = listing.fetch(read_tasks)
        if listing.is_export:
            return export("tasks", _TASK_FIELDS, tasks.rows)
        return render(page=replace(tasks, total=task_count))
    watermarks = context.read(partial(list_watermarks, processes=found))
    if show == "watermarks":
        if listing.is_export:
            return export("watermarks", _WATERMARK_FIELDS, watermarks)
        return render(page=listing.page_of(watermarks))
    rows = listing.ordered(found, _FIELDS)
    if listing.is_export:
        return export("processes", _FIELDS, rows)
    first_tasks = read_tasks(Slice(_FIRST_ROWS))
    return render(page=listing.page_of(rows), tasks=first_tasks, task_count=task_count, watermarks=watermarks)
