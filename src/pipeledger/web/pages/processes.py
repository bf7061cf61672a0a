from functools import partial

from fastapi import APIRouter, HTTPException, Response

from pipeledger.model.ids import PipelineId
from pipeledger.reports.processes import read_processes
from pipeledger.web.listing import ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
_FIELDS = ("project", "process", "owner", "frequency", "state", "day", "done", "failed", "pending", "ended_at")


@router.get("/processes")
def processes(context: Context, listing: ListParams) -> Response:
    if context.allowed.is_limited:
        raise HTTPException(404, "Processes belong to no DAG. See them with: pipeledger serve")
    found = context.read(partial(read_processes, project=context.project, now=context.now))
    matching = [row for row in found.statuses if listing.matches(row.project, row.process, row.owner)]
    rows = listing.ordered(matching, _FIELDS)
    if listing.is_export:
        return export("processes", _FIELDS, rows)
    shown = listing.page_of(rows)
    environment = context.env or context.settings.scope.environment
    keys = {(row.project, row.process): PipelineId(row.process, row.project, environment).key for row in shown.rows}
    return page(
        context,
        "processes.html",
        listing=listing,
        page=shown,
        keys=keys,
        is_empty=not found.statuses,
        blockers=[row for row in found.blockers if (row["ProjectCode"], row["ProcessLoad"]) in keys],
        watermarks=[row for row in found.watermarks if (row["ProjectCode"], row["ProcessLoad"]) in keys],
    )
