from dataclasses import replace
from functools import partial

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.owners import list_owners
from pipeledger.reports.teams import list_teams
from pipeledger.web.listing import ListParams, export
from pipeledger.web.pages.overview import read_overview
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
_FIELDS = ("owner", "open_incidents", "breached", "slas", "pipelines", "datasets")


@router.get("/teams")
def teams(context: Context, listing: ListParams) -> Response:
    everything = context.read(partial(list_teams, within=replace(context.within, owner=None), now=context.now))
    rows = listing.ordered([row for row in everything if listing.matches(row.owner)], _FIELDS)
    if listing.is_export:
        return export("teams", _FIELDS, rows)
    has_owners = any(row.owner for row in everything)
    return page(context, "teams.html", listing=listing, page=listing.page_of(rows), has_owners=has_owners)


@router.get("/team")
def team(context: Context) -> Response:
    if not context.owner:
        return RedirectResponse(context.link("/teams"))
    known = context.read(partial(list_owners, within=context.allowed))
    owner = next((one for one in known if one.lower() == context.owner.lower()), None)
    if owner is None:
        raise HTTPException(404, "Nothing that you may see has this owner.")
    overview = context.read(partial(read_overview, context))
    troubles = overview["status"].troubles
    datasets = context.read(partial(dataset_statuses, within=context.within, now=context.now, troubles=troubles))
    return page(context, "team.html", owner=owner, datasets=datasets, **overview)
