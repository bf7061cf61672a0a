"""Incidents over HTTP. Reading takes the read scope, and acting the respond scope."""

from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pipeledger.delivery.backends.http_messages import INCIDENTS_PATH
from pipeledger.model.errors import ConfigError
from pipeledger.model.responses import Action, IncidentFilter, IncidentResponse
from pipeledger.model.results import IncidentDetail, IncidentSummary
from pipeledger.rules.incidents.responses import checked
from pipeledger.web.access import current_user
from pipeledger.web.api.reports import Part, unknown_as_404
from pipeledger.web.request_context import Body, Context, RequestContext

reading = APIRouter(prefix=INCIDENTS_PATH, tags=["Incidents"])
responding = APIRouter(prefix=INCIDENTS_PATH, tags=["Incidents"])
_BODY_LIMIT = 64 * 1024


class _Fields(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: Annotated[str | None, Field(description="Who acts. Default: the token's name.")] = None
    text: str | None = None


class _Assignment(_Fields):
    to: str


class _Snooze(_Fields):
    duration: Annotated[str, Field(alias="for", description="Such as 2h.")]


class _Closing(_Fields):
    expected: Annotated[bool, Field(description="The unusual volume was expected.")] = False


@reading.get("")
def incidents(
    context: Context, part: Part, is_open: bool | None = None, owner: str | None = None
) -> list[IncidentSummary]:
    """The open ones first, then newest first."""
    return context.backend.incidents(
        IncidentFilter(is_open, owner, context.project, context.env, part.limit, part.offset)
    )


@reading.get("/{number}")
def incident(context: Context, number: int) -> IncidentDetail:
    """One incident, with its alerts and its timeline."""
    with unknown_as_404():
        return context.backend.incident(number)


def _add_route(action: Action, kind: type[_Fields], description: str) -> None:
    def route(context: Context, number: int, body: Body) -> IncidentDetail:
        with unknown_as_404():
            return context.backend.respond(_response_in(context, number, action, kind, body))

    schema = {"requestBody": {"content": {"application/json": {"schema": kind.model_json_schema()}}}}
    responding.post(f"/{{number}}/{action}", name=action, description=description, openapi_extra=schema)(route)


def _response_in(
    context: RequestContext, number: int, action: Action, kind: type[_Fields], body: bytes
) -> IncidentResponse:
    """Read the body as JSON, whatever its declared type."""
    if len(body) > _BODY_LIMIT:
        raise HTTPException(413, "The request is over the limit of 64 KiB.")
    token = current_user(context.request).token_name
    try:
        values = kind.model_validate_json(body.strip() or b"{}").model_dump()
        by = values.pop("by")
        return checked(
            IncidentResponse(number, action, (token or "api") if by is None else by, **values, token_name=token)
        )
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, one['loc']))[:80] or 'The body'}: {one['msg']}." for one in error.errors()[:10]
        )
        raise HTTPException(422, " ".join(problems)) from None
    except ConfigError as error:
        raise HTTPException(422, str(error)) from None


_add_route("ack", _Fields, "Take an incident, which stops its reminders and its escalation.")
_add_route("assign", _Assignment, "Name who should deal with an incident.")
_add_route("snooze", _Snooze, "Hold back an incident's updates, reminders and escalation for a time.")
_add_route("note", _Fields, "Add to an incident's timeline.")
_add_route("close", _Closing, "Dismiss an incident's present failures and missed deadlines.")
