from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from types import SimpleNamespace
from typing import Literal, cast, get_args
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.engine import Connection

from pipeledger.common.users import login_name
from pipeledger.model.errors import ConfigError
from pipeledger.model.repairs import start_by_in_words
from pipeledger.model.responses import Action, IncidentResponse
from pipeledger.model.results import IncidentSummary
from pipeledger.monitoring.incidents.responding import store_response
from pipeledger.reports.incident_list import IncidentSearch, count_open_incidents, incident_rows, owners_of_incidents
from pipeledger.reports.incident_view import Members, concerns_only, load_members, repair_of, view_incident
from pipeledger.reports.namesakes import full_names
from pipeledger.reports.selection import selection_of_dags
from pipeledger.rules.incidents.repairs import repair_command
from pipeledger.store.database import LONG_READ_SECONDS
from pipeledger.web.access import current_user
from pipeledger.web.api.reports import unknown_as_404
from pipeledger.web.listing import ListParams, export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Body, Context, RequestContext

router = APIRouter()
_EXPORTED = [field.name for field in fields(IncidentSummary) if field.name != "incident_id"]
_FORM_LIMIT = 64 * 1024


@router.get("/incidents")
def incidents(context: Context, listing: ListParams, state: Literal["", "open", "closed"] = "") -> Response:
    within, wanted = (
        context.within,
        IncidentSearch(state == "open" if state else None, listing.search, worst_first=True),
    )
    read = partial(incident_rows, within=within, wanted=wanted, now=context.now)
    found = listing.fetch(lambda part: context.read(partial(read, part=part)), 25)
    if listing.is_export:
        names = context.read(partial(full_names, within=context.allowed))
        rows = (
            SimpleNamespace(
                **vars(row.summary)
                | {name: ", ".join(getattr(row.summary, name)) for name in ("owners", "cause_owners")},
                full_name=names.get(row.lead.subject_key if row.lead else "", row.summary.subject),
            )
            for row in found.rows
        )
        return export("incidents", [*_EXPORTED, "full_name"], rows)
    return page(
        context,
        "incidents.html",
        listing=listing,
        page=found,
        open_count=context.read(partial(count_open_incidents, within=within, wanted=wanted)),
        owners=context.read(partial(owners_of_incidents, within=context.allowed)),
        is_empty=not (found.rows or context.request.query_params.keys() - {"project", "env"}),
    )


@router.get("/incidents/{number}")
def incident(context: Context, number: str) -> Response:
    return _incident_page(context, number)


@router.get("/incidents/{number}/repair")
def repair(context: Context, number: str) -> Response:
    """A plan can take seconds, so the incident's page fetches this one once it has loaded."""
    allowed, members = context.allowed, find_members(context, number)
    work = partial(repair_of, members=members, allowed=allowed, now=context.now)
    found = context.store.read(work, deadline=LONG_READ_SECONDS)
    return page(
        context,
        "incident_repair.html",
        number=members.incident.number,
        repair=found,
        start_by=start_by_in_words(found.plan, context.now),
        command=repair_command(members.incident.number),
    )


@router.post("/incidents/{number}")
def respond(context: Context, number: str, body: Body) -> Response:
    """The middleware has checked that one of our own pages sent this."""
    members, user = find_members(context, number), current_user(context.request)
    if refusal := _refusal(context, members):
        raise HTTPException(403, refusal)
    if len(body) > _FORM_LIMIT:
        raise HTTPException(413, "The form is over the limit of 64 KiB. Shorten the note.")
    form = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
    if (action := form.get("action")) not in get_args(Action):
        return _incident_page(context, number, form, "Choose what to do with one of the buttons.")
    response = IncidentResponse(
        members.incident.number,
        cast(Action, action),
        user.name or form.get("by", ""),
        to=form.get("to") if action == "assign" else None,
        duration=form.get("for") if action == "snooze" else None,
        text=form.get("text", "").replace("\r\n", "\n"),
        expected=action == "close" and "expected" in form,
        token_name=user.token_name,
    )
    try:
        store_response(context.store, response, context.settings)
    except ConfigError as error:
        return _incident_page(context, number, form, _in_the_forms_words(str(error)))
    return RedirectResponse(context.link(f"/incidents/{response.number}"), 303)


def find_members(context: RequestContext, number: str) -> Members:
    if not (number.isascii() and number.isdecimal() and len(number) < 20):
        raise HTTPException(404, "An incident's address ends with its number.")
    with unknown_as_404():
        return context.read(partial(load_members, allowed=context.allowed, number=int(number)))


def _incident_page(
    context: RequestContext, number: str, form: Mapping[str, str] | None = None, problem: str | None = None
) -> Response:
    """Show an incident. With a `problem`, its form is filled in again."""
    members, user = find_members(context, number), current_user(context.request)
    view = context.read(
        partial(view_incident, members=members, allowed=context.allowed, now=context.now, reader=user.name)
    )
    response = page(
        context,
        "incident.html",
        view=view,
        command=repair_command(members.incident.number),
        refusal=_refusal(context, members),
        form={"by": "" if user.can_sign_out else user.token_name or login_name(), **(form or {})},
        problem=problem,
    )
    response.status_code = 422 if problem else 200
    return response


def _refusal(context: RequestContext, members: Members) -> str | None:
    """Say why this user may not act on an incident, or return None if they may."""
    user = current_user(context.request)
    if not user.has_scope("respond"):
        return "To act on an incident, sign in with a token that has the respond scope."
    editor = user.as_editor() if user.as_editor else user
    if (dag_ids := editor.dag_ids) is None:
        return None

    def is_theirs(connection: Connection) -> bool:
        own = selection_of_dags(connection, context.settings.scope, dag_ids, are_all=editor.reads_every_dag)
        return concerns_only(connection, members, own, has_source=editor.reads_every_dag)

    if len(dag_ids) > 0 and context.read(is_theirs):
        return None
    return "To act on an incident, you need Airflow's permission to edit every DAG that it concerns."


def _in_the_forms_words(problem: str) -> str:
    """The checks name the fields as the API does."""
    for field, label in (("by", "Your name"), ("to", "Assignee"), ("for", "Snooze for"), ("text", "Note")):
        problem = problem.replace(f'"{field}"', f'"{label}"')
    return problem.replace('needs "Note"', "needs some text").replace('"Assignee": a', "a")
