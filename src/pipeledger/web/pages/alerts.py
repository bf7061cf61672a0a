from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from pipeledger.reports.alerts import AlertFilter, list_alerts
from pipeledger.rules.incidents.routing import ALERT_KINDS
from pipeledger.web.listing import ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
_EXPORTED = (
    *("kind", "severity", "project", "environment", "subject_type", "subject", "owner"),
    *("opened_at", "resolved_at", "message", "cause", "delivery"),
)


@router.get("/alerts")
def alerts(
    context: Context,
    listing: ListParams,
    state: Literal["", "open", "closed"] = "",
    kind: str = "",
    subject: str = "",
    incident: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
) -> Response:
    wanted = AlertFilter(
        is_open=state == "open" if state else None,
        kind=kind,
        subject_keys=(subject,) if subject else None,
        search=listing.search,
        incident=incident,
    )
    within = context.within
    found = listing.fetch(lambda part: context.read(partial(list_alerts, within=within, part=part, wanted=wanted)), 25)
    if listing.is_export:
        return export("alerts", _EXPORTED, found.rows)
    is_empty = not (found.rows or found.skipped or state or kind or subject or incident or listing.search)
    # A timeline names every team's pipelines.
    detail = context.backend.incident(incident) if incident and found.rows and not within.is_limited else None
    values = {"kinds": ALERT_KINDS, "is_empty": is_empty, "incident": detail}
    return page(context, "alerts.html", listing=listing, page=found, **values)
