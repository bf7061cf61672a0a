from collections import Counter

from fastapi import APIRouter, Response

from pipeledger.model.search import alphabetical
from pipeledger.reports.pipelines import STATES
from pipeledger.web.found import find_pipelines, owner_choices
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
    everything, matching = find_pipelines(context, listing)
    found = [row for row in matching if layer in ("", row.layer)]
    rows = listing.ordered([row for row in found if state in ("", row.state)], _SORTABLE)
    if listing.is_export:
        return export("pipelines", _EXPORTED, rows)
    counts = Counter(row.state for row in found)
    return page(
        context,
        "pipelines.html",
        listing=listing,
        page=listing.page_of(rows),
        is_empty=not (everything or context.owner),
        states={name: counts[name] for name in STATES if counts[name]},
        owners=owner_choices(context),
        layers=sorted({row.layer for row in everything if row.layer}, key=alphabetical),
    )
