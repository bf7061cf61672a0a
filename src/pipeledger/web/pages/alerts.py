from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Literal

from fastapi import APIRouter, Response

from pipeledger.reports.alerts import AlertFilter, list_alerts
from pipeledger.reports.incident_list import incident_row, owners_of_incidents
from pipeledger.reports.namesakes import full_names
from pipeledger.rules.incidents.routing import ALERT_KINDS
from pipeledger.web.api.reports import unknown_as_404
from pipeledger.web.listing import ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
_EXPORTED = (
    *("kind", "severity", "project", "environment", "subject_type", "subject", "owner"),
    *("opened_at", "resolved_at", "message", "cause", "delivery", "incident", "full_name"),
)


@router.get("/alerts")
def alerts(
    context: Context,
    listing: ListParams,
    state: Literal["", "open", "closed"] = "",
    kind: str = "",
    subject: str = "",
    incident: int | None = None,
) -> Response:
    wanted = AlertFilter(
        is_open=state == "open" if state else None,
        kind=kind,
        subject_keys=(subject,) if subject else None,
        search=listing.search,
        incident=incident,
    )
    within, row = context.within, None
    if incident is not None:
        with unknown_as_404():
            row = context.read(partial(incident_row, allowed=context.allowed, number=incident, now=context.now))
    found = listing.fetch(lambda part: context.read(partial(list_alerts, within=within, part=part, wanted=wanted)), 25)
    if listing.is_export:
        names = context.read(partial(full_names, within=context.allowed))
        rows = (SimpleNamespace(**vars(one), full_name=names.get(one.subject_key, one.subject)) for one in found.rows)
        return export("alerts", _EXPORTED, rows)
    is_empty = not (
        found.rows or found.skipped or state or kind or subject or incident or listing.search or context.owner
    )
    owners = context.read(partial(owners_of_incidents, within=replace(within, owner=None)))
    values = {"owners": owners, "kinds": ALERT_KINDS, "is_empty": is_empty, "incident": row}
    return page(context, "alerts.html", listing=listing, page=found, **values)
