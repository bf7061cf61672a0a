"""The other end of the HTTP backend."""

import json
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Request

from pipeledger.delivery.backends.http_messages import (
    WORKER_PATH,
    CheckIn,
    ConfigRequest,
    FreshnessRequest,
    Receipt,
    TickRequest,
)
from pipeledger.delivery.backends.sql import SqlBackend
from pipeledger.model import codec
from pipeledger.model.cursors import CursorRequest, CursorResponse
from pipeledger.model.declarations import ProjectConfig
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import Event
from pipeledger.model.gates import GateRequest, GateResult
from pipeledger.model.results import SlaStatus, TickResult
from pipeledger.model.ticks import Backlog, SendCounts
from pipeledger.model.times import as_utc
from pipeledger.web.access import FULL, visitor_of
from pipeledger.web.request_context import Visit, Visiting

router = APIRouter(prefix=WORKER_PATH, include_in_schema=False)
_ANY_ORCHESTRATOR = ""


async def _project(pipeledger_project: Annotated[str, Header()]) -> tuple[str, str]:
    try:
        project, environment = json.loads(pipeledger_project)
    except (ValueError, TypeError, RecursionError):
        raise HTTPException(400, 'Pipeledger-Project must be ["project", "environment"].') from None
    return str(project), str(environment)


async def _body(request: Request) -> bytes:
    return await request.body()


Project = Annotated[tuple[str, str], Depends(_project)]
Body = Annotated[bytes, Depends(_body)]


@router.post("/deliver")
def deliver(visit: Visiting, body: Body) -> dict[str, int]:
    """Commit before answering. The caller has a spool of its own, and sets aside what is refused."""
    recorder = visit.channel.recorder
    try:
        events = [codec.decode(line) for line in body.splitlines()]
        if not all(isinstance(event, Event) for event in events):
            raise ValueError("a line is not an event")
        if prepared := recorder.preparer.prepare(events):
            visit.backend.deliver(prepared)
    except PipeledgerError:
        raise
    except Exception as error:
        raise HTTPException(422, recorder.describe(error)) from None
    return {"committed": len(events)}


@router.post("/tick")
def tick(visit: Visiting, order: TickRequest) -> TickResult:
    backlog = Backlog(order.saw_outage, order.is_behind or not visit.channel.collect())
    return visit.backend.tick(backlog, order.now and as_utc(order.now))


@router.post("/alert-failures")
def alert_failures(visit: Visiting) -> SendCounts:
    return visit.backend.alert_failures()


@router.post("/freshness")
def freshness(visit: Visiting, project: Project, question: FreshnessRequest) -> list[SlaStatus]:
    return _backend_of(visit, project).freshness(question.at and as_utc(question.at))


@router.post("/gate")
def gate(visit: Visiting, project: Project, request: GateRequest) -> GateResult:
    visit.channel.collect()
    return _backend_of(visit, project).gate(request)


@router.post("/bookmarks")
def cursors(visit: Visiting, request: CursorRequest) -> CursorResponse:
    return visit.backend.cursors(request)


@router.post("/cursor")
def cursor(visit: Visiting, project: Project, reader: CheckIn) -> CheckIn:
    return CheckIn(reader.source, _backend_of(visit, project, reader.source).read_cursor(_ANY_ORCHESTRATOR))


@router.post("/check-in")
def check_in(visit: Visiting, project: Project, reader: CheckIn) -> Receipt:
    _backend_of(visit, project, reader.source).check_in(_ANY_ORCHESTRATOR, reader.cursor)
    return Receipt(None)


@router.post("/config")
def push_config(visit: Visiting, project: Project, offer: ConfigRequest) -> Receipt:
    """Declarations can end an SLA or shorten a retention, which is more than a worker's token allows."""
    try:
        declared = codec.decode(offer.declared)
    except ValueError:
        declared = None
    if not isinstance(declared, ProjectConfig):
        raise HTTPException(422, "That is not a project's config.")
    ours = visit.settings.file.declared
    if ours and _is_own(visit, project):
        is_same = (ours.pipelines, ours.datasets) == (declared.pipelines, declared.datasets)
        return Receipt(None if is_same else "The server has a config of its own for this project.")
    if visitor_of(visit.request).may(FULL):
        # The caller's routes stay with it, so the server's must be free to take this project's incidents.
        _backend_of(visit, project, declared=replace(declared, has_routes=False)).push_config()
    elif _backend_of(visit, project, declared=declared).config_state() == "new":
        return Receipt("A worker's token cannot change them. Run: pipeledger config apply --db DATABASE_URL")
    return Receipt(None)


def _is_own(visit: Visit, project: tuple[str, str]) -> bool:
    return project == visit.settings.scope.project_id


def _backend_of(
    visit: Visit, project: tuple[str, str], source: str | None = None, declared: ProjectConfig | None = None
) -> SqlBackend:
    """Act for the caller's project, on the server's connections."""
    settings = visit.settings
    scope = replace(settings.scope, project=project[0], environment=project[1], source=source)
    theirs = replace(settings, scope=scope, file=replace(settings.file, declared=declared))
    return SqlBackend(theirs, "migrate", visit.channel.recorder.describe, store=visit.store)
