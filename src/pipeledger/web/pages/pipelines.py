from collections import Counter
from dataclasses import replace
from functools import partial

from fastapi import APIRouter, Response

from pipeledger.reports.owners import list_owners
from pipeledger.reports.pipelines import STATES, pipeline_statuses
from pipeledger.web.listing import ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
_SORTABLE = ("pipeline_name", "last_run_at", "success_rate_7d", "runs_7d", "sla.due_at", "owner")
_EXPORTED = (
    *("project", "environment", "pipeline_name", "state", "owner", "layer", "business_criticality"),
    *("orchestrator", "last_run_at", "last_run_status", "error_summary", "runs_7d", "success_rate_7d"),
    *("sla.promise", "sla.state", "sla.due_at"),
)


@router.get("/pipelines")
def pipelines(context: Context, listing: ListParams, state: str = "", layer: str = "") -> Response:
    everything = context.read(partial(pipeline_statuses, within=context.within, now=context.now))
    found = [
        row
        for row in everything
        if listing.matches(row.pipeline_name, row.owner, row.layer, row.orchestrator, row.error_summary)
        and layer in ("", row.layer)
    ]
    rows = listing.ordered([row for row in found if state in ("", row.state)], _SORTABLE)
    if listing.is_export:
        return export("pipelines", _EXPORTED, rows)
    counts = Counter(row.state for row in found)
    return page(
        context,
        "pipelines.html",
        listing=listing,
        page=listing.page_of(rows),
        is_empty=not everything,
        states={name: counts[name] for name in STATES if counts[name]},
        owners=context.read(partial(list_owners, within=replace(context.within, owner=None))),
        layers=sorted({row.layer for row in everything if row.layer}),
    )
