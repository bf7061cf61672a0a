"""The server side of the HTTP backend: the routes that remote workers call."""

import json
import time
from dataclasses import replace
from io import BytesIO
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException

from pipeledger.common.batching import chunks_by_size
from pipeledger.delivery.backends.http_messages import (
    REQUEST_EVENTS,
    TOO_MANY_EVENTS,
    WORKER_PATH,
    CheckIn,
    ConfigRequest,
    FreshnessRequest,
    Receipt,
    SchemasRequest,
    TickAge,
    TickRequest,
)
from pipeledger.delivery.backends.sla_states import SlaState, SlaStatesRequest
from pipeledger.delivery.backends.sql import SqlBackend
from pipeledger.delivery.batches import BATCH_BYTES
from pipeledger.delivery.channel import TICK_DRAIN_SECONDS
from pipeledger.delivery.ingestion import refuse_future
from pipeledger.model import codec
from pipeledger.model.cursors import CursorRequest, CursorResponse
from pipeledger.model.declarations import ProjectConfig
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import Event
from pipeledger.model.gates import GateRequest, GateResult
from pipeledger.model.oversize import EVENT_LIMIT
from pipeledger.model.results import SlaStatus, TickResult
from pipeledger.model.ticks import Backlog, SendCounts
from pipeledger.model.times import as_utc
from pipeledger.web.access import FULL, current_user
from pipeledger.web.request_context import Body, Context, RequestContext

router = APIRouter(prefix=WORKER_PATH, include_in_schema=False)
_ANY_ORCHESTRATOR = ""


async def _project(pipeledger_project: Annotated[str, Header()]) -> tuple[str, str]:
    try:
        project, environment = json.loads(pipeledger_project)
    except (ValueError, TypeError, RecursionError):
        raise HTTPException(400, 'Pipeledger-Project must be ["project", "environment"].') from None
    return str(project), str(environment)


Project = Annotated[tuple[str, str], Depends(_project)]


@router.post("/deliver")
def deliver(context: Context, body: Body) -> dict[str, int]:
    """Commit the events before responding. The caller has its own spool, and sets rejected events aside."""
    recorder = context.channel.recorder
    count = body.count(b"\n") + (body[-1:] not in (b"", b"\n"))
    if count > REQUEST_EVENTS:
        raise HTTPException(413, TOO_MANY_EVENTS)
    if any(len(line) > EVENT_LIMIT + 1 for line in BytesIO(body)):
        raise HTTPException(413, "An event is over the limit of 16 MiB.")
    try:
        for lines in chunks_by_size(BytesIO(body), len, BATCH_BYTES):
            events = [codec.decode(line) for line in lines]
            if not all(isinstance(event, Event) for event in events):
                raise ValueError("a line is not an event")
            # The caller has checked too, but a host cannot see that its own clock is wrong.
            refuse_future(events, context.channel)
            if prepared := recorder.preparer.prepare(events):
                context.backend.deliver(prepared)
        if not count:
            context.backend.deliver([])  # the caller asks whether the store answers
    except PipeledgerError:
        raise
    except Exception as error:
        raise HTTPException(422, recorder.describe(error)) from None
    return {"committed": count}


@router.post("/tick")
def tick(context: Context, request: TickRequest) -> TickResult:
    is_behind = request.is_behind or not context.channel.drain_all(time.monotonic() + TICK_DRAIN_SECONDS)
    backlog = Backlog(request.saw_outage, is_behind)
    return context.backend.tick(backlog, request.now and as_utc(request.now))


@router.post("/tick-age")
def tick_age(context: Context) -> TickAge:
    return TickAge(context.backend.seconds_since_tick())


@router.post("/alert-failures")
def alert_failures(context: Context) -> SendCounts:
    return context.backend.alert_failures()


@router.post("/freshness")
def freshness(context: Context, project: Project, request: FreshnessRequest) -> list[SlaStatus]:
    return _backend_of(context, project).freshness(request.at and as_utc(request.at))


@router.post("/sla-states")
def sla_states(context: Context, project: Project, request: SlaStatesRequest) -> list[SlaState]:
    return _backend_of(context, project).sla_states(request)


@router.post("/schemas")
def schemas(context: Context, project: Project, request: SchemasRequest) -> list[list[str] | None]:
    return _backend_of(context, project).schemas(request.datasets)


@router.post("/gate")
def gate(context: Context, project: Project, request: GateRequest) -> GateResult:
    context.channel.drain_all()
    return _backend_of(context, project).gate(request)


@router.post("/bookmarks")
def cursors(context: Context, request: CursorRequest) -> CursorResponse:
    return context.backend.cursors(request)


@router.post("/cursor")
def cursor(context: Context, project: Project, reader: CheckIn) -> CheckIn:
    return CheckIn(reader.source, _backend_of(context, project, reader.source).read_cursor(_ANY_ORCHESTRATOR))


@router.post("/check-in")
def check_in(context: Context, project: Project, reader: CheckIn) -> Receipt:
    _backend_of(context, project, reader.source).check_in(_ANY_ORCHESTRATOR, reader.cursor)
    return Receipt(None)


@router.post("/config")
def push_config(context: Context, project: Project, request: ConfigRequest) -> Receipt:
    """Store a project's config. A worker's token may not, since a config can end an SLA or shorten a retention."""
    try:
        declared = codec.decode(request.declared)
    except ValueError:
        declared = None
    if not isinstance(declared, ProjectConfig):
        raise HTTPException(422, "That is not a project's config.")
    ours = context.settings.file.declared
    if ours and project == context.settings.scope.project_id:
        is_same = (ours.pipelines, ours.datasets) == (declared.pipelines, declared.datasets)
        return Receipt(None if is_same else "The server has a config of its own for this project.")
    if current_user(context.request).has_scope(FULL):
        # The caller's routes stay with it, so the server's must be free to take this project's incidents.
        _backend_of(context, project, declared=replace(declared, has_routes=False, routes_id=None)).push_config()
    elif _backend_of(context, project, declared=declared).config_state() == "new":
        return Receipt("A worker's token cannot change them. Run: pipeledger config apply --db DATABASE_URL")
    return Receipt(None)


def _backend_of(
    context: RequestContext, project: tuple[str, str], source: str | None = None, declared: ProjectConfig | None = None
) -> SqlBackend:
    """Return a backend for the caller's project that uses the server's connections."""
    settings = context.settings
    scope = replace(settings.scope, project=project[0], environment=project[1], source=source)
    theirs = replace(settings, scope=scope, file=replace(settings.file, declared=declared))
    return SqlBackend(theirs, "migrate", context.channel.recorder.describe, store=context.store)
