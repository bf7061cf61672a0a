from functools import partial

from fastapi import APIRouter, HTTPException, Response

from pipeledger.model.ids import PipelineId
from pipeledger.reports.processes import read_processes
from pipeledger.web.listing import Listed, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Visiting

router = APIRouter()
_FIELDS = ("project", "process", "owner", "frequency", "state", "day", "done", "failed", "pending", "ended_at")


@router.get("/processes")
def processes(visit: Visiting, listing: Listed) -> Response:
    if visit.allowed.is_limited:
        raise HTTPException(404, "Processes belong to no DAG. See them with: pipeledger serve")
    found = visit.read(partial(read_processes, project=visit.project, now=visit.now))
    matching = [one for one in found.standings if listing.matches(one.project, one.process, one.owner)]
    rows = listing.ordered(matching, _FIELDS)
    if listing.is_export:
        return export("processes", _FIELDS, rows)
    shown = listing.page_of(rows)
    environment = visit.env or visit.settings.scope.environment
    keys = {(one.project, one.process): PipelineId(one.process, one.project, environment).key for one in shown.rows}
    return page(
        visit,
        "processes.html",
        listing=listing,
        page=shown,
        keys=keys,
        is_empty=not found.standings,
        blockers=[row for row in found.blockers if (row["ProjectCode"], row["ProcessLoad"]) in keys],
        watermarks=[row for row in found.watermarks if (row["ProjectCode"], row["ProcessLoad"]) in keys],
    )
